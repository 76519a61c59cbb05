"""RMSNorm in Triton, a row to a program."""

import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({}, num_warps=warps) for warps in (2, 4, 8, 16)], key=["cols"])
@triton.jit
def kernel(x: tl.tensor, gamma: tl.tensor, y: tl.tensor, cols: int, eps: float, width: tl.constexpr) -> None:
    col = tl.arange(0, width)
    place = tl.program_id(0).to(tl.int64) * cols + col
    row = tl.load(x + place, mask=col < cols, other=0).to(tl.float32)
    rstd = tl.rsqrt(tl.sum(row * row, axis=0) / cols + eps)
    tl.store(y + place, row * rstd * tl.load(gamma + col, mask=col < cols).to(tl.float32), mask=col < cols)


def rms_norm(x: torch.Tensor, gamma: torch.Tensor, y: torch.Tensor, eps: float) -> None:
    rows, cols = x.shape
    kernel[(rows,)](x, gamma, y, cols, eps, width=triton.next_power_of_2(cols))
