"""Products in wider types, with scales or in groups."""

import itertools
from collections.abc import Callable
from typing import Any

import torch

from normcheck._core import InputError


def _wider_product(self: Any, mat2: Any, out_dtype: Any = torch.int32) -> Any:
    return self.to(out_dtype) @ mat2.to(out_dtype)


def _wider_addmm(self: Any, out_dtype: Any, beta: float, alpha: float, **factors: Any) -> Any:
    left, right = factors.values()
    product = _wider_product(left, right, out_dtype) * alpha
    return product + self.to(out_dtype) * beta if beta else product


def _scaled_mm(self: Any, mat2: Any, scale_a: Any, scale_b: Any, bias: Any, out_dtype: Any, **_: Any) -> Any:
    if scale_a.numel() not in (1, self.shape[0]) or scale_b.numel() not in (1, mat2.shape[1]):
        raise InputError("a formula takes _scaled_mm with scales for tensors or rows; write those for blocks out")
    product = self.float() @ mat2.float() * scale_a.reshape(-1, 1) * scale_b.reshape(1, -1)
    return (product if bias is None else product + bias.float()).to(out_dtype or self.dtype)


def _triangular_solve(self: Any, A: Any, upper: bool, transpose: bool, unitriangular: bool) -> Any:
    x = torch.linalg.solve_triangular(
        A.mT if transpose else A, self, upper=upper != transpose, unitriangular=unitriangular
    )
    return x, A.expand(*x.shape[:-2], *A.shape[-2:]).clone()


def _grouped_mm(self: Any, mat2: Any, offs: Any, bias: Any, out_dtype: Any) -> Any:
    if offs is None:
        return self @ mat2
    parts = [slice(start, end) for start, end in itertools.pairwise([0, *offs.tolist()])]
    if self.ndim == mat2.ndim:
        return torch.stack([self[:, part] @ mat2[part] for part in parts])
    axis = 0 if self.ndim == 2 else 1
    products = [self[part] @ mat2[i] if axis == 0 else self[i] @ mat2[:, part] for i, part in enumerate(parts)]
    rest = [self.shape[-2], mat2.shape[-1]]
    rest[axis] -= parts[-1].stop
    return torch.cat([*products, self.new_empty(rest)], axis)


REWRITES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("mm.dtype", "bmm.dtype", "_int_mm"), _wider_product),
    **dict.fromkeys(("addmm.dtype", "baddbmm.dtype"), _wider_addmm),
    "_scaled_mm": _scaled_mm,
    "triangular_solve": _triangular_solve,
    "addbmm": lambda self, batch1, batch2, **how: torch.addmm(
        self, batch1.transpose(0, 1).flatten(1), batch2.flatten(0, 1), **how
    ),
    "_cdist_forward": lambda x1, x2, p, **_: torch.linalg.vector_norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), p, -1),
    "_grouped_mm": _grouped_mm,
}
