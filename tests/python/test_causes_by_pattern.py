"""For the built-in operators too, a rounding is not named for a fault that only has its size."""

import pytest

import normcheck

torch = pytest.importorskip("torch")
F = torch.nn.functional
GAIN = "every element is off by the same factor"


def normal(*shape, seed=0, dtype=torch.bfloat16):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def cause_in(report):
    (failure,) = report.failures
    return failure["likely_cause"]


def swept(kernel, op, dtype):
    return cause_in(normcheck.check(kernel, op=op, dtypes=dtype, suite="jit"))


def rms_norm_with(rsqrt):
    def kernel(x, gamma, eps):
        wide = x.double()
        return (wide * rsqrt(wide.square().mean(-1, keepdim=True) + eps) * gamma).to(x.dtype)

    return kernel


@pytest.mark.parametrize(("dtype", "gain", "cause"), [("f32", 1e-4, GAIN), ("bf16", 1e-4, ""), ("bf16", 6e-3, "")])
def test_a_constant_gain_is_no_rounding(dtype, gain, cause):
    assert swept(rms_norm_with(lambda total: total.rsqrt() * (1 + gain)), "rms_norm", dtype) == cause


def test_an_rsqrt_that_always_errs_one_way_is_still_named():
    def cut_off(total):
        return (total.rsqrt().float().view(torch.int32) & -(1 << 11)).view(torch.float32)

    assert swept(rms_norm_with(cut_off), "rms_norm", "f32") == "unrefined_rsqrt"


@pytest.mark.parametrize(("dtype", "cause"), [("f32", "every element is off by the same amount"), ("bf16", "")])
def test_a_constant_shift_is_no_coarse_exp(dtype, cause):
    assert swept(lambda x: (x.double().log_softmax(-1) - 1e-4).to(x.dtype), "log_softmax", dtype) == cause


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_one_case_does_not_tell_a_lost_term_from_a_rounding(dtype):
    x, gamma = normal(16, 1000, dtype=dtype), torch.ones(1000, dtype=dtype)
    wide = x.double()
    y = wide - wide[:, 1:].logsumexp(-1, keepdim=True)
    assert cause_in(normcheck.judge("log_softmax", x=x, y=y.to(dtype))) == ""
    y = wide * (wide[:, 4:].square().sum(-1, keepdim=True) / 1000 + 1e-5).rsqrt()
    assert cause_in(normcheck.judge("rms_norm", x=x, gamma=gamma, eps=1e-5, y=y.to(dtype))) == ""


def in_bf16(terms):
    total = torch.zeros_like(terms[0]).bfloat16()
    for term in terms:
        total = (total + term).bfloat16()
    return total.float()


SUMS = {
    "row by row": (in_bf16, "narrow_column_sums"),
    "blocks added in turn": (lambda t: in_bf16([one.sum(0).bfloat16() for one in t.split(32)]), "narrow_column_sums"),
    "six threads": (lambda t: sum(map(in_bf16, t.chunk(6))), "narrow_column_sums"),
    "first row lost": (lambda t: t[1:].sum(0), ""),
    "every other row": (lambda t: t[::2].sum(0), ""),
    "a mean": (lambda t: t.mean(0), GAIN),
}


@pytest.mark.parametrize("name", SUMS)
def test_a_sum_over_rows_is_called_narrow_only_if_it_is(name):
    summed, cause = SUMS[name]
    x, dy, gamma = normal(1000, 64), normal(1000, 64, seed=1), torch.ones(64).bfloat16()
    dgamma = summed(dy.float() * F.rms_norm(x.float(), (64,), eps=1e-5)).bfloat16()
    assert cause_in(normcheck.judge("rms_norm_backward", x=x, dy=dy, gamma=gamma, eps=1e-5, dgamma=dgamma)) == cause


@pytest.mark.parametrize("gain", [0.5, 0.984, 1.01])
def test_a_lone_loss_gets_no_cause_by_luck(gain):
    logits, target = normal(512, 1000), torch.arange(512)
    loss = (F.cross_entropy(logits.float(), target) * gain).bfloat16()
    assert cause_in(normcheck.judge("cross_entropy", logits=logits, target=target, loss=loss)) == ""
