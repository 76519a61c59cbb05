"""What the storages of a recording hold. A loop writes its result part by part, and each part is then written once."""

import dataclasses
import math
from typing import Any

import numpy

from normcheck._arrays import formula_type
from normcheck._tracing.call import Writer

# A shape, strides and an offset. An axis of one element has the stride 0.
Layout = tuple[tuple[int, ...], tuple[int, ...], int]


def layout_of(tensor: Any) -> Layout:
    shape = tuple(tensor.shape)
    return (
        shape,
        tuple([0 if size == 1 else step for size, step in zip(shape, tensor.stride(), strict=True)]),
        tensor.storage_offset(),
    )


def _is_dense(shape: Any, strides: Any) -> bool:
    """Its elements follow each other in the order of its rows."""
    due = 1
    for size, stride in zip(reversed(shape), reversed(strides), strict=True):
        if size != 1 and stride != due:
            return False
        due *= size
    return True


@dataclasses.dataclass
class Origin:
    """What a tensor is made from."""

    has_floats: bool = False  # of the inputs
    has_gradient: bool = False


class Storage:
    def __init__(self, writer: Writer, tensor: Any, text: str, origin: Origin) -> None:
        self.origin = origin
        self.is_written = False
        self._writer = writer
        self._start_with(tensor, text)

    def _start_with(self, tensor: Any, text: str) -> None:
        shape, strides, _ = layout = layout_of(tensor)
        self._dtype, self._size = tensor.dtype, tensor.untyped_storage().nbytes() // tensor.itemsize
        self._known = {layout: text}
        self._parts: dict[Layout, str] = {}  # that were written over the base, and do not overlap
        self._is_covered: Any = None
        self._base = text
        if _is_dense(shape, strides) and math.prod(shape) == self._size:
            return
        order = sorted(range(len(shape)), key=lambda axis: -strides[axis])
        if math.prod(shape) == self._size and _is_dense(*zip(*((shape[i], strides[i]) for i in order), strict=True)):
            self._base = self._writer.step(f"permute({text}, {order})")
        else:
            self._base = self._writer.step(f"unset([{self._size}], {self._writer.cast('0', self._dtype)})")
            self._add(layout, text)

    def _coverage(self, layout: Layout) -> Any:
        if self._is_covered is None:
            self._is_covered = numpy.zeros(self._size, bool)
        return numpy.ndarray(layout[0], bool, self._is_covered, layout[2], layout[1])

    def _add(self, layout: Layout, text: str) -> None:
        self._coverage(layout)[...] = True
        self._parts[layout] = text

    def _join_parts(self) -> None:
        by_strides: dict[tuple[int, ...], dict[Layout, str]] = {}
        for layout, text in self._parts.items():
            by_strides.setdefault(layout[1], {})[layout] = text
        for strides, parts in by_strides.items():
            offsets = [layout[2] for layout in parts]
            self._base = self._writer.step(
                f"overwrite({self._base}, [{', '.join(parts.values())}], {list(strides)}, {offsets})"
            )
        self._parts, self._is_covered = {}, None

    def _base_as(self, dtype: Any) -> str:
        self._join_parts()
        return self._writer.step(f"bitcast(reshape({self._base}, [-1]), {formula_type(dtype)})")

    def _view(self, base: str, size: int, layout: Layout) -> str:
        shape, strides, offset = layout
        if math.prod(shape) == size and _is_dense(shape, strides):
            return self._writer.step(f"reshape({base}, {list(shape)})")
        return self._writer.step(f"strided({base}, {list(shape)}, {list(strides)}, {offset})")

    def read(self, tensor: Any) -> str:
        layout = layout_of(tensor)
        if tensor.dtype != self._dtype:
            return self._view(self._base_as(tensor.dtype), self._size * self._dtype.itemsize // tensor.itemsize, layout)
        if text := self._parts.get(layout) or self._known.get(layout):
            return text
        if self._parts and self._coverage(layout).any():
            self._join_parts()
        text = self._known[layout] = self._view(self._base, self._size, layout)
        return text

    def write(self, tensor: Any, text: str) -> None:
        self.is_written = True
        if tensor.numel() * tensor.itemsize == self._size * self._dtype.itemsize:
            return self._start_with(tensor, text)
        if tensor.dtype != self._dtype:
            self._base = self._base_as(tensor.dtype)
            self._dtype, self._size = tensor.dtype, self._size * self._dtype.itemsize // tensor.itemsize
        layout = layout_of(tensor)
        if layout not in self._parts and self._parts and self._coverage(layout).any():
            self._join_parts()
        self._known = {}
        self._add(layout, text)
