"""Functions whose gradient PyTorch derives."""

import pytest

import normcheck

torch = pytest.importorskip("torch")


def rms_norm(x, weight, eps):
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + eps) * weight.float()).to(x.dtype)


def verdicts(report, op):
    return {row["verdict"] for row in report.rows if row["op"] == op} - {"unsupported"}


def test_a_case_id_of_the_forward_pass_stands_for_its_gradient_too():
    def detached(x, weight, eps):
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + eps).detach() * weight

    arguments = {"op": "rms_norm", "suite": "rms_norm/f32/3x8/eps=1e-3", "backward": True}
    assert verdicts(normcheck.check(rms_norm, **arguments), "rms_norm_backward") == {"pass"}
    report = normcheck.check(detached, **arguments)
    assert verdicts(report, "rms_norm") == {"pass"}
    assert "fail" in verdicts(report, "rms_norm_backward")
    assert not report.ok


def test_a_gradient_that_is_refused_leaves_the_check_without_evidence():
    class ForwardOnly(torch.autograd.Function):
        forward = staticmethod(lambda context, *inputs: rms_norm(*inputs))

    def kernel(x, weight, eps):
        return ForwardOnly.apply(x, weight, eps)

    report = normcheck.check(kernel, "rms_norm", suite="rms_norm/f32/3x8", backward=True)
    assert verdicts(report, "rms_norm") == {"pass"}
    assert not report.ok


def by_logsumexp(x):
    return x - x.logsumexp(-1, keepdim=True)


def spelt_out(x):
    shifted = x - x.max(-1, keepdim=True).values
    return shifted - shifted.exp().sum(-1, keepdim=True).log()


def by_amax(x):
    shifted = x - x.amax(-1, keepdim=True)
    return shifted - shifted.exp().sum(-1, keepdim=True).log()


def log_softmax_suite(command, inputs):
    ops = 'ops = ["log_softmax", "log_softmax_backward"]\ndtypes = ["f32"]'
    sizes = 'rows = [5]\ncols = [2, 33, 1003, 4096]\noptions = { dy = ["normal", "constant", "correlated"] }'
    return command.folder / command.write("suite.toml", f"[[sweep]]\n{ops}\n{sizes}\ninputs = {inputs}")


def test_log_softmax_by_logsumexp_passes_on_rows_with_infinity(command):
    suite = log_softmax_suite(command, ["normal", "inf"])
    normcheck.assert_correct(by_logsumexp, "log_softmax", suite=suite, backward=True)


@pytest.mark.parametrize("function", [spelt_out, by_amax])
def test_a_maximum_that_is_not_detached_passes_on_flat_rows(command, function):
    suite = log_softmax_suite(command, ["normal", "flat", "constant", "near_eps", "two_valued"])
    normcheck.assert_correct(function, "log_softmax", suite=suite, backward=True)


def test_a_wrong_gradient_still_fails_on_flat_rows(command):
    def kernel(x):
        y = spelt_out(x)
        return y + 1e-3 * (y - y.detach())

    report = normcheck.check(kernel, "log_softmax", suite=log_softmax_suite(command, ["flat"]), backward=True)
    assert verdicts(report, "log_softmax") == {"pass"}
    assert "fail" in verdicts(report, "log_softmax_backward")


def test_one_cause_is_printed_once_for_all_passes_and_dtypes(command):
    def eps_outside(x, weight, eps):
        wide = x.float()
        return (wide / (wide.pow(2).mean(-1, keepdim=True).sqrt() + eps) * weight.float()).to(x.dtype)

    ops, dtypes = ("rms_norm", "rms_norm_backward"), ("f32", "bf16", "f16")
    suite = command.suite(*(f"{op}/{dtype}/3x64/near_eps" for op in ops for dtype in dtypes))
    report = normcheck.check(eps_outside, "rms_norm", suite=command.folder / suite, backward=True)
    assert len({(row["impl"], row["op"], row["dtype"]) for row in report.rows if row["verdict"] == "fail"}) == 9
    assert str(report).count("\nFAIL  ") == 1, report
    assert str(report).count("likely cause") == 1


def test_native_layer_norm_passes_with_its_tuple_in_any_rank_and_layout(command):
    def kernel(x, weight, bias, eps, dims):
        return torch.native_layer_norm(x, x.shape[-dims:], weight, bias, eps)

    endings = ("dims=1", "dims=2", "layout=transposed", "dims=2/layout=stepped")
    suite = command.suite(
        *(f"{op}/f32/2x3x4x5/{one}" for op in ("layer_norm", "layer_norm_backward") for one in endings)
    )
    fields = {"backward": True, "supports": "any_strides"}
    report = normcheck.assert_correct(kernel, "layer_norm", suite=command.folder / suite, **fields)
    assert {row["verdict"] for row in report.rows} == {"pass"}
