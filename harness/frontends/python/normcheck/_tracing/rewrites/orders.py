"""Medians, running extremes, searches and adaptive pooling."""

import math
from collections.abc import Callable
from typing import Any

import torch


def _in_lines(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function works along the last axis."""

    def rewrite(self: Any, dim: int, **more: Any) -> Any:
        found = function(torch.atleast_1d(self).transpose(dim, -1), **more)
        results = [
            one.transpose(dim, -1) if self.ndim else one[0] for one in (found if isinstance(found, tuple) else [found])
        ]
        results = [one.squeeze(dim) if more.get("keepdim") is False and self.ndim else one for one in results]
        return tuple(results) if isinstance(found, tuple) else results[0]

    return rewrite


def _kth(x: Any, k: int, **_: Any) -> Any:
    return tuple(one.narrow(-1, k - 1, 1) for one in x.sort())


def _median(self: Any, dim: int | None = None, keepdim: bool = False) -> Any:
    middle = _in_lines(lambda x, **_: _kth(x, (x.shape[-1] + 1) // 2))
    return middle(self.flatten(), 0, keepdim=False)[0] if dim is None else middle(self, dim, keepdim=keepdim)


def _shifted(x: Any, steps: int) -> Any:
    """Its first elements stay."""
    return torch.cat([x[..., :steps], x[..., :-steps]], -1)


def _running_extreme(is_ahead: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def scan(x: Any) -> Any:
        places = torch.arange(x.shape[-1]).expand(x.shape)
        for steps in (1 << level for level in range((int(x.shape[-1]) - 1).bit_length())):
            earlier = _shifted(x, steps)
            is_earlier = is_ahead(earlier, x)
            places = torch.where(is_earlier, _shifted(places, steps), places)
            x = torch.maximum(earlier, x) if is_ahead is torch.gt else torch.minimum(earlier, x)
        return x.clone(), places.clone()

    return _in_lines(scan)


def _logcumsumexp(x: Any) -> Any:
    total = x.float()
    for steps in (1 << level for level in range((int(x.shape[-1]) - 1).bit_length())):
        total = torch.cat([total[..., :steps], torch.logaddexp(total[..., :-steps], total[..., steps:])], -1)
    return total.to(x.dtype, copy=True)


def _searchsorted(sorted_sequence: Any, self: Any, out_int32: bool, right: bool, side: str | None, sorter: Any) -> Any:
    values = self if isinstance(self, torch.Tensor) else torch.full((), self)
    edges = sorted_sequence if sorted_sequence.ndim == 1 else sorted_sequence.unsqueeze(-2)
    are_below = edges <= values.unsqueeze(-1) if right or side == "right" else edges < values.unsqueeze(-1)
    return are_below.sum(-1).to(torch.int32 if out_int32 else torch.int64)


def _adaptive_pool(is_maximum: bool) -> Callable[..., Any]:
    """Each window is padded to the largest with its own last element, or for a mean with weights of 0."""

    def rewrite(self: Any, output_size: Any) -> Any:
        plane, count = self.shape[-len(output_size) :], len(output_size)
        places, is_inside = torch.zeros((), dtype=torch.int64), torch.ones((), dtype=torch.bool)
        for axis, (size, results) in enumerate(zip(plane, output_size, strict=True)):
            starts, ends = (
                torch.arange(results) * size // results,
                ((torch.arange(results) + 1) * size + results - 1) // results,
            )
            within = starts[:, None] + torch.arange((size + results - 1) // results + 1)
            shape = [n if i == axis else 1 for n in within.shape for i in range(count)]
            places = places * size + torch.minimum(within, ends[:, None] - 1).reshape(shape)
            is_inside = is_inside & (within < ends[:, None]).reshape(shape)
        places, is_inside = places.flatten(count), is_inside.flatten(count)
        windows = self.flatten(-count)[..., places]
        if not is_maximum:
            return (torch.where(is_inside, windows.float(), 0).sum(-1) / is_inside.sum(-1)).to(self.dtype)
        largest, first = torch.where(is_inside, windows, -math.inf).max(-1, keepdim=True)
        return largest.squeeze(-1), places.expand(windows.shape).gather(-1, first).squeeze(-1)

    return rewrite


REWRITES: dict[str, Callable[..., Any]] = {
    "_adaptive_avg_pool3d": _adaptive_pool(False),
    **dict.fromkeys(("adaptive_max_pool2d", "adaptive_max_pool3d"), _adaptive_pool(True)),
    "kthvalue": _in_lines(_kth),
    "median": _median,
    "cummax": _running_extreme(torch.gt),
    "cummin": _running_extreme(torch.lt),
    "logcumsumexp": _in_lines(_logcumsumexp),
    "searchsorted": _searchsorted,
}
