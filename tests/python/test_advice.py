"""A contract is offered, and a rounding is named, only where imitating it gives the very errors of the result."""

import re

import pytest

import normcheck

torch = pytest.importorskip("torch")
F = torch.nn.functional

from test_formulas import TorchOnDevice  # noqa: E402 - it needs PyTorch


def told(got, formula, *arguments):
    """The likely cause and the advice."""
    report = normcheck.match(got, formula, *arguments)
    (failure,) = report.failures
    assert "does not match" in str(report)
    return failure["likely_cause"], failure["advice"]


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def cut(x):
    return (x.view(torch.int32) & -(1 << 13)).view(torch.float32)


def nearest(x):
    return cut((x.view(torch.int32) + (1 << 12)).view(torch.float32))


X, W = normal(24, 512), normal(40, 512, seed=1)
# Where the result lies decides whether TF32 can be the cause.
PLACES = pytest.mark.parametrize("placed", [torch.clone, TorchOnDevice], ids=["cpu", "gpu"])


def with_bf16_accumulator(x, w):
    total = torch.zeros(len(x), len(w), dtype=torch.bfloat16)
    for left, right in zip(x.split(128, 1), w.split(128, 1), strict=True):
        total = (total + left @ right.T).bfloat16()
    return total.float()


@PLACES
def test_a_layer_that_ran_in_f16_is_not_taken_for_tf32(placed):
    cause, advice = told(placed((X.half().float() @ W.half().float().T).half().float()), F.linear, X, W)
    assert ("runs in f16" in cause, advice) == (True, "")


@PLACES
def test_a_small_lost_term_gets_no_contract(placed):
    x = torch.cat([X[:, :-1], X[:, -1:] / 50], 1)
    got = x[:, :-1] @ W[:, :-1].T
    assert normcheck.match(got, F.linear, x, W, contract="tf32").ok
    cause, advice = told(placed(got), F.linear, x, W)
    assert (re.search("TF32|rounded|bits", cause), advice) == (None, "")


@PLACES
def test_where_only_the_size_fits_the_good_bits_are_counted(placed):
    got = with_bf16_accumulator(X, W)
    assert told(placed(got), F.linear, X, W) == ("", "")
    exact = X.double() @ W.double().T
    bits = (exact.norm() / (got - exact).norm()).log2().item()
    assert f"about {bits:.0f} bits are good" in str(normcheck.match(placed(got), F.linear, X, W))


@pytest.mark.parametrize("rounded", [cut, nearest])
def test_tf32_is_offered_for_tf32_from_a_gpu_alone(rounded):
    got = rounded(X) @ rounded(W).T
    cause, advice = told(TorchOnDevice(got), F.linear, X, W)
    assert ("TF32" in cause, advice) == (True, 'contract="tf32"')
    cause, advice = told(got, F.linear, X, W)
    assert (bool(re.search("operands .* (11 bits|f16)", cause)), advice) == (True, "")


def gated(gate, up):
    return (F.gelu(gate.float()) * up.float()).to(gate.dtype)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_eager_is_offered_for_eager_code_and_not_for_another_gelu(dtype):
    gate, up = X.clamp(min=-1.5).to(dtype), normal(24, 512, seed=2).to(dtype)
    cause, advice = told(F.gelu(gate.float()).to(dtype) * up, gated, gate, up)
    assert ("is rounded to" in cause, advice) == (True, 'contract="eager"')
    other = (F.gelu(gate.float(), approximate="tanh") * up).to(dtype)
    cause, advice = told(other, gated, gate, up)
    assert ("GELU" in cause, advice) == (True, "")


def scan(decay, x):
    state, states = 0, []
    for step in x.float().unbind(-1):
        state = decay.float() * state + step
        states.append(state)
    return torch.stack(states, -1).to(x.dtype)


def test_a_scan_that_is_cut_short_gets_no_contract():
    decay, x = torch.full((64,), 0.25).bfloat16(), (normal(64, 16) + 4).bfloat16()
    got = torch.stack([scan(decay, x[:, max(i - 4, 0) : i + 1])[:, -1] for i in range(16)], -1)
    assert normcheck.match(got, scan, decay, x, contract="eager").ok
    assert told(got, scan, decay, x) == ("", "")


def projected(x, w):
    return (x.float() @ w.float().T).sin().to(x.dtype)


@pytest.mark.parametrize(("block", "advice"), [(32, ""), (10**6, 'contract="eager"')])
def test_a_short_sum_does_not_make_a_habit_of_a_narrow_accumulator(block, advice):
    """Up to one block, both kernels give the same bits."""

    def kernel(x, w):
        total = torch.zeros(len(x), len(w), dtype=x.dtype)
        for left, right in zip(x.float().split(block, 1), w.float().split(block, 1), strict=True):
            total = (total + left @ right.T).to(x.dtype)
        return total.float().sin().to(x.dtype)

    op = normcheck.formula(projected, x="rows depth", w="cols depth")
    report = normcheck.check(kernel, op=op, dtypes=["bf16"], suite=f"{op.name}/bf16/24x16x24")
    assert [failure["advice"] for failure in report.failures] == [advice]
