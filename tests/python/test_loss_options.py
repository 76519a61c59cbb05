"""Label smoothing, the soft cap and the z-loss, and a residual stream in f32."""

import functools

import pytest

import normcheck

torch = pytest.importorskip("torch")
functional = torch.nn.functional


def loss(logits, target, reduction="mean", ignore_index=-100, weight=None, label_smoothing=0.0, softcap=None, z_loss=0):
    z = logits if logits.dtype == torch.float64 else logits.float()
    z = z if softcap is None else softcap * torch.tanh(z / softcap)
    options = {"reduction": reduction, "ignore_index": ignore_index, "label_smoothing": label_smoothing}
    total = functional.cross_entropy(z, target, None if weight is None else weight.to(z.dtype), **options)
    if z_loss:
        counts = target != ignore_index
        terms = torch.where(counts, z_loss * z.logsumexp(-1) ** 2, 0)
        total = total + (terms if reduction == "none" else terms.sum() / (counts.sum() if reduction == "mean" else 1))
    return total.to(logits.dtype)


def verdicts(report):
    return {row["verdict"] for row in report.rows}


def passed_with(report, option):
    return {row["op"] for row in report.rows if row["verdict"] == "pass" and f"/{option}=" in row["case"]}


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize(
    "options",
    [
        {"label_smoothing": 0.1},
        {"softcap": 2.5},
        {"z_loss": 0.01},
        {"label_smoothing": 0.3, "softcap": 5, "z_loss": 0.1},
    ],
)
def test_the_reference_is_pytorch_in_float64(options, reduction):
    torch.manual_seed(1)
    logits, target, weight = 3 * torch.randn(4, 11), torch.tensor([3, -100, 0, 10]), torch.rand(11) + 0.5
    leaf = logits.double().requires_grad_()
    exact = loss(leaf, target, reduction, weight=weight, **options)
    dloss = torch.full(exact.shape, -1.5)
    exact.backward(dloss.double())
    given = dict(logits=logits, target=target, weight=weight, reduction=reduction, **options)
    for factor, verdict in [(1, "pass"), (1 + 1e-4, "fail")]:
        forward = normcheck.judge("cross_entropy", loss=(factor * exact.detach()).float(), **given)
        backward = normcheck.judge("cross_entropy_backward", dloss=dloss, dlogits=(factor * leaf.grad).float(), **given)
        assert verdicts(forward) == verdicts(backward) == {verdict}


def test_a_function_gets_the_options_that_it_has_parameters_for():
    report = normcheck.check(loss, "cross_entropy", backward=True, dtypes=["f32", "bf16"], suite="jit")
    assert report.ok, report
    for option in ("label_smoothing", "softcap", "z_loss"):
        assert passed_with(report, option) == {"cross_entropy", "cross_entropy_backward"}

    def smooths(logits, target, label_smoothing):
        return loss(logits, target, label_smoothing=label_smoothing)

    report = normcheck.check(smooths, "cross_entropy", dtypes="f32", suite="jit")
    assert report.ok, report
    assert passed_with(report, "label_smoothing")
    assert not passed_with(report, "softcap")


def test_options_go_by_ligers_names_and_may_be_preset():
    def liger(logits, target, lse_square_scale=0.0, softcap=None):
        return loss(logits, target, softcap=softcap, z_loss=lse_square_scale)

    report = normcheck.check(functools.partial(liger, softcap=None), "cross_entropy", dtypes="f32", suite="jit")
    assert report.ok, report
    assert passed_with(report, "z_loss")
    assert not passed_with(report, "softcap")


def test_a_cap_in_16_bits_is_named_and_passes_as_eager():
    def gemma(logits, target):
        return functional.cross_entropy((30 * torch.tanh(logits / 30)).float(), target).to(logits.dtype)

    arguments = {"options": "softcap=30", "dtypes": "bf16", "suite": "jit", "backward": True}
    report = normcheck.check(gemma, "cross_entropy", **arguments)
    assert {failure["likely_cause"] for failure in report.failures} == {"narrow_softcap"}
    assert normcheck.check(gemma, "cross_entropy", contract="eager", **arguments).ok


def add_norm(x, residual, gamma, eps=1e-5):
    total = x + residual
    return functional.rms_norm(total, total.shape[1:], gamma.to(total.dtype), eps).to(x.dtype), total


def test_an_f32_residual_is_declared_by_its_type():
    arguments = {"types": "residual=f32", "dtypes": "bf16", "suite": "jit"}
    report = normcheck.check(add_norm, "rms_norm", backward=True, **arguments)
    assert report.ok, report
    assert passed_with(report, "residual_type") == {"rms_norm", "rms_norm_backward"}

    def narrows(x, residual, gamma, eps):
        return add_norm(x, residual.to(x.dtype).float(), gamma, eps)

    report = normcheck.check(narrows, "rms_norm", **arguments)
    assert {failure["likely_cause"] for failure in report.failures} == {"narrow_residual"}


def test_a_saved_f32_sum_does_not_make_the_dtype_f32():
    torch.manual_seed(1)
    total, more, dy, gamma = torch.randn(3, 8), torch.randn(3, 8), torch.randn(3, 8).half(), torch.randn(8).half()
    leaves = [one.double().requires_grad_() for one in (total, gamma)]
    torch.autograd.backward(add_norm(leaves[0], 0, leaves[1]), [dy.double(), more.double()])
    rstd = (total.double().square().mean(-1) + 1e-5).rsqrt().float()
    gradients = {"dx": leaves[0].grad.half(), "dresidual": leaves[0].grad.float(), "dgamma": leaves[1].grad.half()}
    inputs = {"residual_out": total, "dresidual_out": more, "dy": dy, "gamma": gamma, "rstd": rstd}
    report = normcheck.judge("rms_norm_backward", **inputs, **gradients)
    assert {(row["dtype"], row["verdict"]) for row in report.rows} == {("f16", "pass")}
