"""Tiny kernels that show what Triton's interpreter gets wrong in a type. PyTorch gives the right answers."""

import contextlib
from collections.abc import Callable

import torch
import triton.language as tl
from triton.runtime.interpreter import InterpretedFunction

from normcheck._arrays import THEIRS


def _cast(x: tl.tensor, y: tl.tensor) -> None:
    place = tl.arange(0, 256)
    tl.store(y + place, tl.load(x + place).to(y.dtype.element_ty))


def _double(x: tl.tensor, y: tl.tensor) -> None:
    place = tl.arange(0, 256)
    tl.store(y + place, tl.load(x + place) + tl.load(x + place))


def _square_matrix(x: tl.tensor, y: tl.tensor) -> None:
    place = 16 * tl.arange(0, 16)[:, None] + tl.arange(0, 16)[None, :]
    tl.store(y + place, tl.dot(tl.load(x + place), tl.load(x + place)))


def _is_wrong(probe: Callable[..., None], x: torch.Tensor, due: torch.Tensor) -> bool:
    got = torch.zeros_like(due)
    with contextlib.suppress(Exception):  # what the interpreter refuses to run cannot mislead
        InterpretedFunction(probe)[(1,)](x, got)
        return not torch.equal(got.float(), due.float())
    return False


def faults_in(type_name: str) -> list[str]:
    dtype = getattr(torch, THEIRS[type_name][0])
    counts = torch.arange(256, dtype=torch.float32, device="cpu")
    # In quarters of the last place around 2, and of the least subnormal: with ties, and carries into the exponent.
    quarters = (counts[:128] - 64) * torch.finfo(dtype).eps / 4
    awkward = torch.cat([2 + quarters.clamp(min=-1), quarters * torch.finfo(dtype).tiny])
    rounded = awkward.to(dtype)
    whole = (counts % 5 - 2).view(16, 16)  # whose sums and products are exact
    faults = {
        "casts": _is_wrong(_cast, awkward, rounded) or _is_wrong(_cast, rounded, rounded.float()),
        "arithmetic": type_name == "bf16" and _is_wrong(_double, whole.to(dtype), (2 * whole).to(dtype)),
        "tl.dot": _is_wrong(_square_matrix, whole.to(dtype), whole @ whole),
    }
    return [name for name, is_wrong in faults.items() if is_wrong]
