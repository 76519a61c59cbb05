"""Makes Triton's interpreter compute as a GPU does, so that kernels can be checked on a CPU. It needs ml_dtypes.

Import this before Triton, and before any module with kernels.
"""

import os
from collections.abc import Callable
from typing import Any

os.environ["TRITON_INTERPRET"] = "1"

import ml_dtypes
import numpy as np
import triton.language as tl
from triton.language.extra import libdevice
from triton.runtime import Autotuner, interpreter

# The interpreter keeps these types as integers, and computes with their bits.
TYPES = {
    tl.bfloat16: ml_dtypes.bfloat16,
    tl.float8e4nv: ml_dtypes.float8_e4m3fn,
    tl.float8e5: ml_dtypes.float8_e5m2,
    tl.float8e4b8: ml_dtypes.float8_e4m3fnuz,
    tl.float8e5b16: ml_dtypes.float8_e5m2fnuz,
}
stock_type, stock_argument = interpreter._get_np_dtype, interpreter._implicit_cvt
memory = interpreter._interpreter  # which is compiled, and takes only NumPy's own types
stock_load, stock_store, stock_atomic = memory.load, memory.store, memory.atomic_rmw
stock_extreme = interpreter.ReduceOps.min_max


def numpy_type(dtype: tl.dtype) -> np.dtype:
    return np.dtype(TYPES[dtype.scalar]) if dtype.scalar in list(TYPES) else stock_type(dtype)


def bits(data: np.ndarray) -> np.ndarray:
    return data.view(f"u{data.itemsize}")


def convert(data: np.ndarray, source: tl.dtype, target: tl.dtype, rounding: Any) -> np.ndarray:
    """Its own casts truncate to bf16, and lose the carry in fp8. A GPU's casts to fp8 saturate."""
    exact, due = data.astype(np.float32), numpy_type(target)
    most = float(ml_dtypes.finfo(due).max) if target.is_fp8() else np.inf
    result = exact.clip(-most, most).astype(due)
    if rounding == interpreter._ir.ROUNDING_MODE.RTZ:
        bits(result)[abs(result.astype(np.float32)) > abs(exact)] -= 1
    return result


def tree_sum(reduction: Any, x: tl.tensor) -> tl.tensor:
    """NumPy would add bf16 numbers one after the other, and stall."""
    terms = x.handle.data.ravel() if reduction.axis is None else np.moveaxis(x.handle.data, reduction.axis, 0)
    while len(terms) > 1:
        terms = terms[::2] + terms[1::2]
    shape = x.handle.data.sum(reduction.axis, keepdims=reduction.keep_dims).shape
    return reduction.to_tensor(terms.reshape(shape), x.dtype)


def extreme(reduction: Any, x: tl.tensor, val_reduce_op: Any, idx_reduce_op: Any = None) -> Any:
    """NumPy refuses to place the maximum of nothing but NaNs."""

    def place(data: np.ndarray, axis: int, keepdims: bool) -> np.ndarray:
        return idx_reduce_op(np.where(np.isnan(data).all(axis, keepdims=True), 0, data), axis, keepdims=keepdims)

    return stock_extreme(reduction, x, val_reduce_op, idx_reduce_op and place)


def atomic(operation: Any, places: np.ndarray, values: np.ndarray, mask: np.ndarray, order: Any) -> np.ndarray:
    """In bf16, Triton has only the atomic sum."""
    if values.dtype != ml_dtypes.bfloat16:
        return stock_atomic(operation, places, values, mask, order)
    old = np.zeros_like(values)
    for index in np.ndindex(places.shape):
        one = (*index, None)
        old[one] = memory.load(places[one], mask[one], values[one], values.dtype)
        memory.store(places[one], old[one] + values[one], mask[one])
    return old


def argument(value: Any) -> Any:
    """A float reaches a compiled kernel as an f32 tensor."""
    if not isinstance(value, float):
        return stock_argument(value)
    return tl.tensor(interpreter.interpreter_builder.get_fp32(value), tl.float32)


def elementwise(function: Callable[..., np.ndarray]) -> Callable[[tl.tensor], tl.tensor]:
    return lambda x: tl.tensor(interpreter.interpreter_builder.unary_op(x.handle, function), x.type)


interpreter._get_np_dtype, interpreter._convert_float, interpreter._implicit_cvt = numpy_type, convert, argument
memory.load = lambda places, mask, other, dtype: stock_load(places, mask, bits(other), bits(other).dtype).view(dtype)
memory.store = lambda places, values, mask: stock_store(places, bits(values), mask)
memory.atomic_rmw = atomic
interpreter.ReduceOps.sum, interpreter.ReduceOps.min_max = tree_sum, extreme
np.seterr(all="ignore")  # a GPU overflows in silence
Autotuner.do_bench = staticmethod(lambda *_, **__: [0.0])  # there is nothing to time, so the first config wins
libdevice.rsqrt = elementwise(lambda x: 1 / np.sqrt(x))
for name in ("exp", "exp2", "expm1", "log", "log2", "log1p", "rint", "tanh"):  # add what your kernels need
    setattr(libdevice, name, elementwise(getattr(np, name)))
