"""Each habit of GPU libraries is named with its switch. Its contract admits it, and still fails small faults."""

import re

import pytest

import normcheck

torch = pytest.importorskip("torch")
F = torch.nn.functional

import gpu_habits  # noqa: E402 - it needs PyTorch
from pretended_gpu import OnGpu  # noqa: E402

pytestmark = pytest.mark.usefixtures("seeded_torch")
BF16 = torch.bfloat16


def told(got, formula, *arguments):
    """The likely cause, and the contract that is offered."""
    (failure,) = normcheck.match(got, formula, *arguments).failures
    return failure["likely_cause"], failure["advice"].removeprefix("contract=").strip('"')


def verdict(got, formula, *arguments, contract):
    (row,) = normcheck.match(got, formula, *arguments, contract=contract).rows
    return row["verdict"]


def product(a, b):
    return a @ b


def product_in_f32(a, b):
    return (a.float() @ b.float()).to(a.dtype)


@pytest.mark.parametrize(
    ("dtype", "parts", "scheme", "formula", "offered"),
    [
        (BF16, 8, "workspace", product, 8),
        (BF16, 3, "in_place", product_in_f32, 3),
        (torch.float16, 4, "workspace", product, 4),
        # These cannot be imitated, and so their count is not known.
        (BF16, 7, "workspace", product, 16),
        (BF16, 8, "atomic", product, 16),
    ],
)
def test_split_k(dtype, parts, scheme, formula, offered):
    a, b = torch.randn(64, 2048).to(dtype), torch.randn(2048, 96).to(dtype)
    sums = gpu_habits.split_k(a, b, parts, scheme, step=64)
    cause, contract = told(sums.to(dtype), formula, a, b)
    assert "split-K" in cause
    assert "allow_bf16_reduced_precision_reduction = False" in cause
    assert contract == f"split_k={offered}"
    assert verdict(sums.to(dtype), formula, a, b, contract=contract) == "pass"
    for faulty in (sums * 1.005, sums * 0.995, sums - a[:, 700, None].float() * b[700].float()):
        assert verdict(faulty.to(dtype), formula, a, b, contract=contract) == "fail"
        assert told(faulty.to(dtype), formula, a, b)[1] == ""


def test_a_gain_that_each_element_hides_is_told_with_its_size():
    a, b = torch.randn(64, 1024).to(BF16), torch.randn(1024, 96).to(BF16)
    got = (gpu_habits.split_k(a, b, 16, "in_place") * 0.995).to(BF16)
    text = str(normcheck.match(got, product, a, b, contract="split_k=16"))
    assert re.search(r"off on average\n  gain: its elements are too small by 0\.[45]\d?% on average", text), text


def test_a_small_lost_term_in_16_bits_is_not_taken_for_split_k():
    a, b = torch.randn(64, 2048).to(BF16), torch.randn(2048, 96).to(BF16)
    a[:, 700] /= 8
    got = (a.float() @ b.float() - a[:, 700, None].float() * b[700].float()).to(BF16)
    assert verdict(got, product, a, b, contract="split_k=64") == "pass"
    assert told(got, product, a, b) == ("", "")


def test_a_contract_only_admits_more():
    """The formula rounds before it scales, so that a gain of less than that rounding passes."""
    a, b = torch.randn(64, 256).to(BF16), torch.randn(256, 96).to(BF16)
    got = (a.float() @ b.float() * 3 * 1.003).to(BF16)
    for contract in ("default", "split_k=2"):
        assert verdict(got, lambda a, b: a @ b * 3, a, b, contract=contract) == "pass"


def index_add(x, index, source):
    return x.index_add(0, index, source)


@pytest.mark.parametrize(("dtype", "rows", "start"), [(BF16, 256, 0), (BF16, 2048, 0), (torch.float16, 2048, 8)])
def test_atomic_additions(dtype, rows, start):
    x, index, source = (
        (start * torch.randn(48, 128)).to(dtype),
        torch.randint(48, [rows]),
        torch.randn(rows, 128).to(dtype),
    )
    got = gpu_habits.atomic_index_add(x, index, source)
    cause, contract = told(got, index_add, x, index, source)
    assert "atomic additions" in cause
    assert index.bincount().max() <= int(contract.removeprefix("atomics=")) < 4 * index.bincount().max()
    assert verdict(got, index_add, x, index, source, contract=contract) == "pass"
    lost = gpu_habits.atomic_index_add(x, index[1:], source[1:])
    for faulty in (lost, gpu_habits.atomic_index_add(x, index, source).float().mul(1.005).to(dtype)):
        assert verdict(faulty, index_add, x, index, source, contract=contract) == "fail"
        assert told(faulty, index_add, x, index, source)[1] == ""


def test_in_f32_each_addition_rounds_what_was_there():
    x, index, source = torch.full((4, 256), 1000.0), torch.randint(4, [2048]), torch.randn(2048, 256)
    assert verdict(gpu_habits.atomic_index_add(x, index, source), index_add, x, index, source, contract="") == "pass"


def test_atomics_hold_for_the_gradient_of_a_stock_norm_and_not_for_its_rows():
    x, dy, gamma = torch.randn(256, 1024).to(BF16), torch.randn(256, 1024).to(BF16), torch.ones(1024).to(BF16)
    xhat = F.rms_norm(x.float(), [1024], eps=1e-5)
    given = {"x": x, "dy": dy, "gamma": gamma, "eps": 1e-5, "recompute": True}
    dgamma = gpu_habits.atomic_column_sums(dy * xhat, 16, BF16)

    def dx_with(means):
        return ((dy - xhat * means) * (x.float().square().mean(1, True) + 1e-5).rsqrt()).to(BF16)

    sound = dx_with((dy * xhat).mean(1, True))
    assert not normcheck.judge("rms_norm_backward", **given, dx=sound, dgamma=dgamma).ok
    assert normcheck.judge("rms_norm_backward", **given, dx=sound, dgamma=dgamma, contract="atomics=16").ok
    narrow = dx_with(gpu_habits.atomic_column_sums((dy * xhat).T, 64, BF16)[:, None] / 1024)
    assert not normcheck.judge("rms_norm_backward", **given, dx=narrow, dgamma=dgamma, contract="atomics=16").ok


def gelu_with(tanh, x, cubic=0.044715):
    return 0.5 * x * (1 + tanh((2 / torch.pi) ** 0.5 * (x + cubic * x**3)))


USES = {
    "gelu": (lambda x: F.gelu(x, approximate="tanh"), gelu_with),
    "softcap": (lambda x: 30 * (x / 3).tanh(), lambda tanh, x: 30 * tanh(x / 3)),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("tanh", gpu_habits.TANHS)
def test_a_coarse_tanh(use, tanh):
    (formula, kernel), x = USES[use], 2 * torch.randn(32, 512)
    got = kernel(gpu_habits.TANHS[tanh], x)
    cause, contract = told(got, formula, x)
    assert ("tanh.approx" in cause, "--use_fast_math" in cause, contract) == (True, True, "tanh_ulps=4096")
    assert verdict(got, formula, x, contract=contract) == "pass"
    for faulty in (got * 1.005, gelu_with(gpu_habits.TANHS[tanh], x, cubic=0)):
        assert verdict(faulty, formula, x, contract=contract) == "fail"


@pytest.mark.parametrize("cubic", [0.0447, 0.045])
def test_a_wrong_constant_is_not_taken_for_it(cubic):
    formula, x = USES["gelu"][0], 2 * torch.randn(32, 512)
    assert verdict(gelu_with(torch.tanh, x, cubic), formula, x, contract="tanh_ulps=4096") == "pass"
    assert told(gelu_with(torch.tanh, x, cubic), formula, x) == ("", "")


def test_its_contract_holds_for_the_cap_of_the_stock_loss():
    logits, target = 10 * torch.randn(16, 300), torch.randint(300, [16])
    loss = F.cross_entropy(30 * gpu_habits.TANHS["rounded"](logits / 30), target, reduction="none")
    given = {"logits": logits, "target": target, "softcap": 30, "reduction": "none"}
    assert not normcheck.judge("cross_entropy", **given, loss=loss).ok
    assert normcheck.judge("cross_entropy", **given, loss=loss, contract="tanh_ulps=4096").ok
    assert not normcheck.judge("cross_entropy", **given, loss=loss * 1.005, contract="tanh_ulps=4096").ok


def convolution(x, weight):
    return F.conv2d(x, weight, padding=1)


def test_cudnns_tf32_is_named_with_its_switch():
    x, weight = torch.randn(2, 16, 12, 12), torch.randn(8, 16, 3, 3)
    got = convolution(gpu_habits.cut(x, 11), gpu_habits.cut(weight, 11))
    cause, contract = told(OnGpu(got), convolution, x, weight)
    assert ("torch.backends.cudnn.allow_tf32 = False" in cause, contract) == (True, "tf32")
    assert verdict(got * 1.005, convolution, x, weight, contract=contract) == "fail"
    assert verdict(got, convolution, x, weight, contract="winograd=6") == "fail"


@pytest.mark.parametrize(("tile", "channels"), [(2, 3), (4, 32), (6, 32)])
def test_winograd(tile, channels):
    x, weight = torch.randn(2, channels, 24, 24).relu(), torch.randn(16, channels, 3, 3)
    got = gpu_habits.winograd(x, weight, tile)
    cause, contract = told(OnGpu(got), convolution, x, weight)
    assert ("Winograd" in cause, "TF32" in cause, contract) == (True, False, f"winograd={tile}")
    assert verdict(got, convolution, x, weight, contract=contract) == "pass"
    fewer = weight.clone()
    fewer[5, 2, 1, 1] = 0
    for faulty in (got * 1.0005, gpu_habits.winograd(x, fewer, tile)):
        assert verdict(faulty, convolution, x, weight, contract=contract) == "fail"


def test_other_noise_of_its_size_is_not_taken_for_winograd():
    x, weight = torch.randn(2, 32, 24, 24), torch.randn(16, 32, 3, 3)
    got = convolution(x, weight) + 1e-4 * torch.randn(2, 16, 24, 24)
    assert verdict(got, convolution, x, weight, contract="winograd=4") == "pass"
    assert told(got, convolution, x, weight) == ("", "")


def test_a_tile_that_is_too_large_is_refused():
    with pytest.raises(normcheck.InputError, match="winograd: .* at most 6"):
        normcheck.match(torch.ones(3), torch.abs, torch.ones(3), contract="winograd=8")


SWEPT = {
    "split_k=8": (
        lambda a, b: gpu_habits.split_k(a, b, 8, "atomic").to(a.dtype),
        (product, {"a": "m k", "b": "k n", "dtypes": "bf16,f16"}),
    ),
    "atomics=65536": (
        gpu_habits.atomic_index_add,
        (index_add, {"x": "bins cols", "index": "rows: index(bins)", "source": "rows cols", "dtypes": "bf16,f16"}),
    ),
    "tanh_ulps=4096": (
        lambda x: gelu_with(gpu_habits.TANHS["cut"], x.float()).to(x.dtype),
        (USES["gelu"][0], {"x": "rows cols"}),
    ),
    "winograd=4": (
        lambda x, weight: gpu_habits.winograd(x, weight, 4),
        (convolution, {"x": "n c h w", "weight": "k c 3 3", "dtypes": "f32", "where": "c<=128"}),
    ),
}


@pytest.mark.parametrize("contract", SWEPT)
def test_a_sweep_raises_no_false_alarm(contract):
    kernel, (formula, described) = SWEPT[contract]
    report = normcheck.check(kernel, normcheck.formula(formula, **described), suite="jit", contract=contract)
    assert report.ok, str(report)


def test_a_sweep_offers_a_contract_under_which_it_passes():
    op = normcheck.formula(product, a="m k", b="k n", dtypes="bf16")
    kernel, suite = lambda a, b: gpu_habits.split_k(a, b, 4).to(a.dtype), f"{op.name}/bf16/24x512x40"
    assert [failure["advice"] for failure in normcheck.check(kernel, op, suite=suite).failures] == [
        'contract="split_k=4"'
    ]
