"""a @ b.T in Triton, for 64 rows each and a depth that is a multiple of 64. The result is f32."""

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
    c = a.new_empty((64, 64), dtype=torch.float32)
    multiply[(1,)](a, b, c, a.shape[1])
    return c
