"""The node cases that ONNX publishes for its casts pass, and fail with one element changed."""

import numpy
import pytest

import normcheck

pytest.importorskip("onnx")

from onnx_node_cases import node_cases  # noqa: E402 - it needs onnx


@pytest.mark.parametrize(
    "name",
    [f"{op}linear{codes}" for op in ("quantize", "dequantize") for codes in ("", "_e4m3fn", "_e5m2", "_float4e2m1")],
)
def test_a_node_case(name):
    case = node_cases()[name]
    x, scale, *zero, y = map(numpy.asarray, case.inputs + case.outputs)
    op = name.partition("linear")[0]
    options = {"y_zero" if op == "quantize" else "x_zero": int(zero[0].flat[0]) if zero else 0}
    options |= {"y_type": "u8"} if y.dtype == "uint8" else {}
    # Only ONNX gives quantize a scale for each row, so those rows go one by one.
    for row, own, due in zip(numpy.atleast_2d(x), numpy.atleast_1d(scale), numpy.atleast_2d(y), strict=True):
        assert normcheck.judge(op, x=row, scale=own, y=due, **options).ok
        assert not normcheck.judge(op, x=row, scale=own, y=numpy.r_[due[-1:], due[1:]], **options).ok
