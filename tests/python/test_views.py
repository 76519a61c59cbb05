"""What any caller may pass in PyTorch: views, and inputs that need no gradient. And passes that deserve a warning."""

import numpy
import pytest

import normcheck

torch = pytest.importorskip("torch")
ARGUMENTS = {"op": "rms_norm", "dtypes": "f32", "suite": "jit", "where": "rows<=8,cols<=64"}


def rms_norm(x, weight, eps):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + eps) * weight


def as_dense(tensor):
    """As a kernel reads it that is given only the pointer."""
    return tensor.as_strided(tensor.shape, torch.empty(tensor.shape).stride())


def on_views(report):
    return {row["verdict"] for row in report.rows if "view=" in row["case"] and row["output"] in ("y", "dx")}


def test_a_sound_kernel_passes_on_each_view():
    report = normcheck.check(rms_norm, **ARGUMENTS, backward=True, strict=True)
    assert report.ok, report
    assert on_views(report) == {"pass"}
    views = {row["case"].partition("view=")[2].partition("/")[0] for row in report.rows}
    assert views == {"", "transposed", "sliced", "whole", "broadcast"}


@pytest.mark.parametrize("isolate", [False, True])
def test_a_silently_wrong_value_is_a_warning(isolate):
    report = normcheck.check(lambda x, weight, eps: rms_norm(as_dense(x), weight, eps), **ARGUMENTS, isolate=isolate)
    (warning,) = report.warnings
    assert report.ok
    assert all(view in warning for view in ("a transposed tensor", "a sliced tensor", "a sliced 3-D tensor"))
    assert on_views(report) == {"pass", "unsupported"}


def test_it_is_a_failure_for_a_kernel_that_declares_strides():
    def by_rows(x, weight, eps):
        return rms_norm(x.as_strided(x.shape, (*x.stride()[:-1], 1)), weight, eps)

    report = normcheck.check(by_rows, **ARGUMENTS, supports="strides")
    (failure,) = report.failures
    assert "view=transposed" in failure["smallest"]
    assert not normcheck.check(by_rows, "rms_norm", suite=failure["smallest"]).ok


def test_strides_promise_nothing_about_rank():
    def on_matrices(x, weight, eps):
        return x * torch.rsqrt(x.pow(2).mean(1, keepdim=True) + eps) * weight

    report = normcheck.check(on_matrices, **ARGUMENTS, supports="strides")
    assert report.ok
    assert "a 3-D tensor" in report.warnings[0]


def test_an_exception_is_a_refusal_and_no_warning():
    def careful(x, weight, eps):
        assert x.is_contiguous()
        assert x.ndim == 2
        return rms_norm(as_dense(x), weight, eps)

    report = normcheck.check(careful, **ARGUMENTS, strict=True)
    assert report.ok
    assert on_views(report) == {"unsupported"}


def test_arrays_get_views_too():
    def dense(x, weight, eps):
        x = numpy.lib.stride_tricks.as_strided(x, strides=numpy.empty(x.shape, x.dtype).strides)
        return x / numpy.sqrt((x * x).mean(-1, keepdims=True) + numpy.float32(eps)) * weight

    assert "a transposed tensor" in normcheck.check(dense, **ARGUMENTS, arrays="numpy").warnings[0]


def with_gradients(change):
    class Function(torch.autograd.Function):
        @staticmethod
        def forward(context, x, weight, eps):
            context.saved = (x.detach(), weight.detach(), eps)
            return rms_norm(x, weight, eps)

        @staticmethod
        def backward(context, dy):
            x, weight, eps = context.saved
            _, pull = torch.func.vjp(lambda x, weight: rms_norm(x, weight, eps), x, weight)
            return (*pull(change(context, dy)), None)

    return lambda x, weight, eps: Function.apply(x, weight, eps)


def test_a_gradient_with_stride_0_is_tried():
    report = normcheck.check(with_gradients(lambda _, dy: as_dense(dy)), **ARGUMENTS, backward=True)
    assert "a gradient with stride 0" in report.warnings[0]


def test_a_frozen_input_is_tried():
    kernel = with_gradients(lambda context, dy: dy if context.needs_input_grad[0] else 2 * dy)
    (failure,) = normcheck.check(kernel, **ARGUMENTS, backward=True).failures
    assert "frozen=main" in failure["smallest"]
    assert failure["outputs"] == ["dgamma"]


def test_a_pass_that_needs_a_lax_default_is_a_warning_until_that_is_declared():
    def warnings(kernel, **fields):
        report = normcheck.check(kernel, "log_softmax", dtypes="f32", suite="jit", where="rows<=8,cols<=64", **fields)
        assert report.ok
        return report.warnings

    (warning,) = warnings(lambda x: x - x.logsumexp(-1, keepdim=True))
    assert "offset=-10000000" in warning
    assert not warnings(lambda x: x - x.logsumexp(-1, keepdim=True), contract="lse_formed")
    assert not warnings(lambda x: x.log_softmax(-1))


def test_check_can_search():
    def hidden(x, weight, eps):
        return rms_norm(x, weight, eps) * (1.01 if x.shape[0] in (6, 7) and x.shape[-1] % 2 == 1 else 1)

    assert normcheck.check(hidden, **ARGUMENTS).ok
    # The cases follow from the seed, and the machine's speed only decides how many a second brings.
    reports = (normcheck.check(hidden, **ARGUMENTS, search=seconds, seed=3) for seconds in (6, 30))
    report = next(one for one in reports if not one.ok)
    assert report.failures[0]["smallest"].startswith("rms_norm/f32/6x")
    with pytest.raises(normcheck.InputError, match="search"):
        normcheck.check(hidden, **ARGUMENTS, search=-1)
