"""RMSNorm in Triton. With no GPU, Triton's interpreter runs it on the CPU, once mend_triton.py has mended that.

normcheck run jit --impl python:examples/triton_rms_norm.py:kernel
"""

import torch

import normcheck

if not torch.cuda.is_available():
    import mend_triton  # noqa: F401

import triton
import triton.language as tl


@triton.jit
def normalize_row(x: tl.tensor, gamma: tl.tensor, y: tl.tensor, cols: int, eps: float, width: tl.constexpr) -> None:
    col = tl.arange(0, width)
    place = tl.program_id(0).to(tl.int64) * cols + col
    row = tl.load(x + place, mask=col < cols, other=0).to(tl.float32)
    rstd = tl.rsqrt(tl.sum(row * row, axis=0) / cols + eps)
    tl.store(y + place, row * rstd * tl.load(gamma + col, mask=col < cols).to(tl.float32), mask=col < cols)


def rms_norm(x: torch.Tensor, gamma: torch.Tensor, eps: float) -> torch.Tensor:
    x, cols = x.contiguous(), x.shape[-1]
    y = torch.empty_like(x)
    launcher[(x.numel() // cols,)](x, gamma.contiguous(), y, cols, eps, width=triton.next_power_of_2(cols))
    return y


if torch.cuda.is_available():
    launcher = triton.autotune([triton.Config({}, num_warps=warps) for warps in (4, 8, 16)], key=["width"])(
        normalize_row
    )
    kernel = normcheck.kernel(rms_norm, op="rms_norm", name="triton", device="cuda", where="cols<=65536")
else:  # the interpreter takes milliseconds for a row
    launcher = normalize_row
    kernel = normcheck.kernel(rms_norm, op="rms_norm", name="triton", where="rows<=16")
