"""The Triton kernels of the check. A product is a @ b.T, for 64 rows each and a depth that is a multiple of 64."""

import torch

if not torch.cuda.is_available():
    import mend_triton  # noqa: F401

import triton
import triton.language as tl


@triton.jit
def multiply(a: tl.tensor, b: tl.tensor, c: tl.tensor, depth: tl.constexpr) -> None:
    index = tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, depth, 64):
        left = tl.load(a + index[:, None] * depth + start + index[None, :])
        right = tl.load(b + index[None, :] * depth + start + index[:, None])
        total = tl.dot(left, right, total)
    tl.store(c + index[:, None] * 64 + index[None, :], total)


def by_triton(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """The result is f32."""
    c = a.new_empty((64, 64), dtype=torch.float32)
    multiply[(1,)](a, b, c, a.shape[1])
    return c


@triton.jit
def add_part(a: tl.tensor, b: tl.tensor, c: tl.tensor, depth: tl.constexpr, parts: tl.constexpr) -> None:
    index = tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for turn in range(0, depth, 64 * parts):
        start = turn + 64 * tl.program_id(0)
        left = tl.load(a + index[:, None] * depth + start + index[None, :])
        right = tl.load(b + index[None, :] * depth + start + index[:, None])
        total = tl.dot(left, right, total)
    tl.atomic_add(c + index[:, None] * 64 + index[None, :], total.to(c.dtype.element_ty))


def by_atomics(a: torch.Tensor, b: torch.Tensor, parts: int) -> torch.Tensor:
    c = a.new_zeros((64, 64))
    add_part[(parts,)](a, b, c, a.shape[1], parts)
    return c


@triton.jit
def approximate(x: tl.tensor, y: tl.tensor) -> None:
    place = 1024 * tl.program_id(0) + tl.arange(0, 1024)
    result = tl.inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=r,r", [tl.load(x + place)], tl.float32, True, 1)
    tl.store(y + place, result)


def coarse_tanh(x: torch.Tensor) -> torch.Tensor:
    """Of a multiple of 1024 elements. The interpreter has no such instruction, so a rehearsal rounds to 11 bits."""
    if not x.is_cuda:
        return x.tanh().half().float()
    y = torch.empty_like(x)
    approximate[(x.numel() // 1024,)](x, y)
    return y


# The last config loses the end of a row.
@triton.autotune([triton.Config({"block": 32 << i, "has_tail": i < 2}) for i in range(3)], key=["cols"])
@triton.jit
def double_row(x: tl.tensor, y: tl.tensor, cols: int, block: tl.constexpr, has_tail: tl.constexpr) -> None:
    for start in range(0, cols if has_tail else cols // block * block, block):
        col = start + tl.arange(0, block)
        place = tl.program_id(0) * cols + col
        tl.store(y + place, 2 * tl.load(x + place, mask=col < cols), mask=col < cols)


def doubled_but_for_one_config(x: torch.Tensor) -> torch.Tensor:
    y = torch.zeros_like(x)
    double_row[(len(x),)](x, y, x.shape[1])
    return y
