"""Inputs as any caller may pass them in PyTorch or NumPy: the same values, in other strides."""

import math
import re
from typing import Any

from normcheck._arrays import is_torch

_OFFSET = 64  # elements, which keeps the alignment


def view_in(case_id: str) -> str:
    found = re.search(r"/view=(\w+)", case_id)
    return found[1] if found else ""


def _dense_strides(shape: list[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _strides(view: str, shape: list[int], is_gradient: bool, on_gpu: bool) -> list[int]:
    if view == "broadcast" and is_gradient:
        return [0] * len(shape)
    if view == "transposed" and len(shape) > 1:
        *outer, across, along = _dense_strides([*shape[:-2], shape[-1], shape[-2]])
        return [*outer, along, across]
    if view == "sliced" and len(shape) > 1:
        # As x[:, 1:] is. A kernel may write with the pitch that it reads with, so rows are no farther apart than the
        # allocator leaves room for. A GPU's leaves more, and needs them aligned.
        gap = 8 if on_gpu and len(shape) == 2 else 1
        return _dense_strides([shape[0], shape[1] + gap, *shape[2:]])
    return _dense_strides(shape)


def as_view(view: str, array: Any, is_gradient: bool) -> Any:
    """It lies in zeros, and enough of them that reading it as if it were dense stays inside."""
    shape = list(array.shape)
    strides = _strides(view, shape, is_gradient, is_torch(array) and array.is_cuda)
    size = 2 * _OFFSET + 16 * math.prod(shape)
    # Elements that share their place are written once.
    first = tuple(slice(1) if stride == 0 else slice(None) for stride in strides)
    if is_torch(array):
        viewed = array.new_zeros(size).as_strided(shape, strides, _OFFSET)
    else:
        import numpy

        width = array.itemsize
        viewed = numpy.ndarray(
            shape, array.dtype, numpy.zeros(size * width, "uint8"), _OFFSET * width, [width * one for one in strides]
        )
    viewed[first] = array[first]
    return viewed
