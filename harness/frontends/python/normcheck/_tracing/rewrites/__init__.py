"""Operators in terms of others, where PyTorch has no decomposition, or one that does not serve a formula."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, decomposition_table

from normcheck._tracing.call import arguments_of
from normcheck._tracing.rewrites import attention, elementwise, gradients, orders, products, scatters


def _cosine(x1: Any, x2: Any, dim: int = 1, eps: float = 1e-8) -> Any:
    """PyTorch clamps the norms in place and unseen by autograd, which in a trace would cut their gradients off."""

    def unit(x: Any) -> Any:
        norm = torch.linalg.vector_norm(x, 2, dim, keepdim=True)
        return x / torch.where(norm < eps, norm - norm.detach() + eps, norm)

    a, b = map(unit, torch.broadcast_tensors(x1, x2))
    return (a * b).sum(dim)


def _pad(input: Any, pad: Any, mode: str = "constant", value: float | None = None) -> Any:
    """PyTorch writes a circular one into views of an empty tensor."""
    if mode != "circular" or min(pad) < 0:
        return torch._C._nn.pad(input, pad, mode, value)
    for axis, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True), 1):
        last = input.narrow(-axis, input.shape[-axis] - before, before)
        input = torch.cat([last, input, input.narrow(-axis, 0, after)], -axis)
    return input


# Functions that PyTorch takes apart before any operator is seen.
SPELT_OUT = {
    torch.nn.functional.scaled_dot_product_attention: attention.attention,
    torch.cosine_similarity: _cosine,
    torch.nn.functional.pad: _pad,
}


# By an operator's name, or by that with its overload. Each takes the operator's arguments by name.
_OWN = {
    name: rewrite
    for group in (attention, elementwise, gradients, orders, products, scatters)
    for name, rewrite in group.REWRITES.items()
}


@functools.cache
def own_rewrite(func: Any) -> Callable[..., Any] | None:
    rewrite = _OWN.get(func.__name__, _OWN.get(func.overloadpacket.__name__)) if func.namespace == "aten" else None
    return rewrite and (lambda *args, **kwargs: rewrite(**arguments_of(func, args, kwargs)))


@functools.cache
def _decompositions() -> dict[Any, Any]:
    return {**decomposition_table, **core_aten_decompositions()}


def rewrite_of(func: Any) -> Callable[..., Any]:
    """It gives NotImplemented if there is none."""
    return own_rewrite(func) or _decompositions().get(func, func.decompose)  # type: ignore[no-any-return]
