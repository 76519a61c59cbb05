"""Operators that write or read where indices or a mask say."""

import math
from collections.abc import Callable
from typing import Any

import torch


def _scatter_reduce(self: Any, dim: int, index: Any, reduce: str, include_self: bool = True, **source: Any) -> Any:
    src = source["src"] if "src" in source else torch.full(index.shape, source["value"], dtype=self.dtype)
    if self.ndim == 0 or index.ndim == 0:
        return _scatter_reduce(
            self.reshape(self.shape or 1), 0, index.flatten(), reduce, include_self, src=src.flatten()
        ).reshape(self.shape)
    counts = torch.zeros(self.shape, dtype=torch.int64).scatter_add(
        dim, index, torch.ones_like(index, dtype=torch.int64)
    )
    if reduce in ("sum", "add", "mean"):
        total = (self if include_self else torch.where(counts > 0, 0, self)).scatter_add(dim, index, src)
        rounding = None if self.is_floating_point() else "floor"
        return total.div((counts + include_self).clamp(min=1), rounding_mode=rounding) if reduce == "mean" else total
    # Each term gets a copy of the result to itself.
    limits = (
        (math.inf, -math.inf)
        if self.is_floating_point()
        else (torch.iinfo(self.dtype).max, torch.iinfo(self.dtype).min)
    )
    neutral = {"amin": limits[0], "amax": limits[1]}.get(reduce, 1)
    dim %= self.ndim
    apart = torch.full((*self.shape[: dim + 1], index.shape[dim], *self.shape[dim + 1 :]), neutral, dtype=self.dtype)
    apart = apart.scatter(dim, index.unsqueeze(dim), src.unsqueeze(dim))
    start = self if include_self else torch.where(counts > 0, neutral, self)
    combine = {"amin": torch.amin, "amax": torch.amax}.get(reduce, torch.prod)
    return combine(torch.cat([start.unsqueeze(dim + 1), apart], dim + 1), dim + 1).to(self.dtype)


def _index_reduce(self: Any, dim: int, index: Any, source: Any, reduce: str, include_self: bool) -> Any:
    source = torch.atleast_1d(source)
    spread = index.reshape([-1 if axis == dim % source.ndim else 1 for axis in range(source.ndim)]).expand(source.shape)
    return _scatter_reduce(self, dim, spread, reduce, include_self, src=source)


def _put(self: Any, index: Any, source: Any, accumulate: bool) -> Any:
    return self.flatten().index_put([index.flatten()], source.flatten(), accumulate).reshape(self.shape)


def _written_into(view: Callable[..., Any]) -> Callable[..., Any]:
    def rewrite(self: Any, src: Any, **how: Any) -> Any:
        view(result := self.clone(), *how.values()).copy_(src)
        return result

    return rewrite


def _masked_scatter(self: Any, mask: Any, source: Any) -> Any:
    self, mask = torch.broadcast_tensors(self, mask)
    places = (mask.flatten().cumsum(0) - 1).clamp(min=0).reshape(mask.shape)
    return torch.where(mask, source.flatten()[places], self) if source.numel() else self.clone()


def _embedding_bag(
    weight: Any,
    indices: Any,
    offsets: Any,
    mode: int,
    per_sample_weights: Any,
    include_last_offset: bool,
    padding_idx: int,
    **_: Any,
) -> Any:
    bags = len(offsets) - include_last_offset
    owners = (offsets <= torch.arange(len(indices))[:, None]).sum(-1) - 1
    owners = torch.where(indices == padding_idx, bags, owners)  # one more bag takes what does not count
    rows = (
        weight[indices].float()
        if per_sample_weights is None
        else weight[indices].float() * per_sample_weights.float()[:, None]
    )
    total = _index_reduce(torch.zeros(bags + 1, weight.shape[1]), 0, owners, rows, ("sum", "mean", "amax")[mode], False)
    return total[:bags].to(weight.dtype), *(torch.empty(0, dtype=indices.dtype) for _ in range(3))


REWRITES: dict[str, Callable[..., Any]] = {
    "diagonal_scatter": _written_into(torch.diagonal),
    "as_strided_scatter": _written_into(torch.as_strided),
    "masked_scatter": _masked_scatter,
    **dict.fromkeys(("_embedding_bag", "_embedding_bag_forward_only"), _embedding_bag),
    **dict.fromkeys(("scatter_reduce", "scatter.reduce", "scatter.value_reduce"), _scatter_reduce),
    "index_reduce": _index_reduce,
    "put": _put,
    "masked_select": lambda self, mask: torch.ops.aten.index(
        *(lambda x, m: (x.flatten(), [m.flatten()]))(*torch.broadcast_tensors(self, mask))
    ),
}
