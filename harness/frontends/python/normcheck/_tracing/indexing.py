"""The rules of the operators that move elements, and that read and write them by indices."""

import math
from typing import Any

import torch

from normcheck._tracing.call import Call, Rule, as_result, shaped
from normcheck._tracing.sizes import to_formula


def _range_of(c: Call) -> str:
    stop = "inf" if c.end is None or (isinstance(c.end, int) and c.end >= 1 << 62) else to_formula(c.end)
    return f"{c.dim}, {to_formula(0 if c.start is None else c.start)}, {stop}" + (
        f", {to_formula(c.step_)}" if c.step_ != 1 else ""
    )


def _one_index(c: Call) -> str:
    return f"{c.dim}, {to_formula(c.index)}, {'inf' if to_formula(c.index) == '(-1)' else to_formula(c.index + 1)}"


def _split(c: Call) -> tuple[str, ...]:
    ends = [sum(part.shape[c.dim] for part in c.results[:count]) for count in range(len(c.results) + 1)]
    return tuple(
        c.fill(f"slice({{self}}, {{dim}}, {to_formula(a)}, {to_formula(b)})")
        for a, b in zip(ends, ends[1:], strict=False)
    )


def _flip(c: Call) -> str:
    text = c.text(c.self)
    for axis in c.dims:
        text = f"flip({text}, {axis})"
    return text


def _concat(c: Call) -> str:
    parts = [part for part in c.tensors if all(not isinstance(size, int) or size > 0 for size in part.shape)]
    return f"concat({c.text(parts)}, {c.dim})"


def _gather(c: Call) -> str:
    text = c.text(c.self)
    if min(c.self.ndim, c.index.ndim) == 0:
        return c.fill("take(reshape({self}, [-1]), {index})")
    for axis, size in enumerate(c.index.shape):
        if axis != c.dim % c.self.ndim and to_formula(size) != to_formula(c.self.shape[axis]):
            text = f"slice({text}, {axis}, 0, {to_formula(size)})"
    return c.fill(f"gather({text}, {{index}}, {{dim}})")


class _Indexed:
    """Several indices are one into their axes together. As in NumPy, axes that are no neighbours go to the front."""

    def __init__(self, c: Call) -> None:
        axes = [axis for axis, index in enumerate(c.indices) if index is not None]
        self.order = list(range(c.self.ndim))
        self.tensor, self.axis, self.place = c.text(c.self), axes[0], c.text(c.indices[axes[0]])
        if axes != list(range(axes[0], axes[-1] + 1)):
            self.order, self.axis = axes + [axis for axis in self.order if axis not in axes], 0
            self.tensor = f"permute({self.tensor}, {self.order})"
        self.shape = [c.self.shape[axis] for axis in self.order]
        if len(axes) == 1:
            return
        self.place = "0"
        for axis in axes:
            size, index = to_formula(c.self.shape[axis]), c.text(c.indices[axis])
            index = index if c.indices[axis].dtype == torch.int64 else f"i64({index})"
            self.place = c.step(f"{self.place} * {size} + {index} % {size}")
        joined = list(self.shape)
        joined[self.axis : self.axis + len(axes)] = [math.prod(c.self.shape[axis] for axis in axes)]
        self.tensor = f"reshape({self.tensor}, {c.text(joined)})"


def _index(c: Call) -> str:
    indexed = _Indexed(c)
    return f"take({indexed.tensor}, {indexed.place}, {indexed.axis})"


def _index_put(c: Call) -> str:
    indexed = _Indexed(c)
    function = "index_add" if c.accumulate else "index_put"
    text = f"{function}({indexed.tensor}, {indexed.place}, {c.text(c.values)}, {indexed.axis})"
    text = f"reshape({text}, {c.text(indexed.shape)})"
    return f"permute({text}, {[indexed.order.index(axis) for axis in range(c.self.ndim)]})"


def _corner(text: str, shape: Any, like: Any, but: int | None = None) -> str:
    """The first elements along each axis, as many as `like` has."""
    for axis, size in enumerate(like):
        text = (
            text
            if axis == but or to_formula(size) == to_formula(shape[axis])
            else f"slice({text}, {axis}, 0, {to_formula(size)})"
        )
    return text


def _scatter(function: str) -> Rule:
    def rule(c: Call) -> str:
        shape, named = list(c.self.shape) or [1], list(c.index.shape) or [1]
        along = c.dim % len(shape)
        source = as_result(c, c.value) if c.src is None else _corner(c.text(c.src), list(c.src.shape) or [1], named)
        whole = c.step(f"reshape({c.text(c.self)}, {c.text(shape)})")
        index = f"reshape({c.text(c.index)}, {c.text(named)})"
        text = f"{function}({_corner(whole, shape, named, along)}, {index}, {source}, {along})"
        if _corner(whole, shape, named, along) != whole:
            strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
            text = f"overwrite({whole}, [{text}], {c.text(strides)}, [0])"
        return shaped(text, c.out)

    return rule


INDEXING: dict[str, Rule] = {
    "expand": lambda c: shaped(c.text(c.self), c.out, "broadcast"),
    "broadcast_in_dim": lambda c: shaped(
        f"reshape({c.text(c.self)}, "
        + c.text([dict(zip(c.broadcast_dimensions, c.self.shape, strict=True)).get(i, 1) for i in range(c.out.ndim)])
        + ")",
        c.out,
        "broadcast",
    ),
    "permute": "permute({self}, {dims})",
    "transpose": lambda c: c.fill("transpose({self}, {dim0}, {dim1})" if c.self.ndim else "{self}"),
    "t": lambda c: c.fill("transpose({self})" if c.self.ndim == 2 else "{self}"),
    "flip": _flip,
    "slice": lambda c: c.fill("{self}" if _range_of(c) == f"{c.dim}, 0, inf" else f"slice({{self}}, {_range_of(c)})"),
    "select": lambda c: f"squeeze(slice({c.text(c.self)}, {_one_index(c)}), {c.dim})",
    "slice_scatter": lambda c: c.fill(f"replace({{self}}, {{src}}, {_range_of(c)})"),
    "select_scatter": lambda c: c.fill(
        f"replace({{self}}, reshape({{src}}, "
        f"{c.text([1 if i == c.dim % c.self.ndim else size for i, size in enumerate(c.self.shape)])}), {_one_index(c)})"
    ),
    **dict.fromkeys(("split", "split_with_sizes", "unsafe_split"), _split),
    "cat": _concat,
    "constant_pad_nd": "pad({self}, {pad}, {value})",
    "gather": _gather,
    "index_select": lambda c: c.fill("take({self}, reshape({index}, [-1]), {dim})" if c.self.ndim else "{self}"),
    "embedding": lambda c: c.fill("take({weight}, {indices})")
    if c.padding_idx < 0
    else c.fill(
        f"where(reshape({{indices}}, {c.text([*c.indices.shape, 1])}) == {{padding_idx}}, "
        "detach(take({weight}, {indices})), take({weight}, {indices}))"
    ),
    **dict.fromkeys(("index", "_unsafe_index"), _index),
    **dict.fromkeys(("index_put", "_unsafe_index_put", "_index_put_impl"), _index_put),
    "scatter": _scatter("scatter"),
    "scatter_add": _scatter("scatter_add"),
}
