"""Products by cuBLAS and Triton, and attention, against their formulas: the test of the contracts for tensor cores."""

import importlib.util
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

import normcheck

# At once, since its interpreter must be chosen before PyTorch imports it.
if HAS_TRITON := importlib.util.find_spec("triton") is not None:
    from in_triton import by_triton

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"  # for a rehearsal
DEPTHS = (64, 1024, 8192) if DEVICE == "cuda" else (64,)
Trial = tuple[str, Callable[[Tensor, Tensor], Tensor], torch.dtype, str]  # with a kernel, its dtype and its contract


def product(a: Tensor, b: Tensor) -> Tensor:
    return a.float() @ b.float().T


def rounded_product(a: Tensor, b: Tensor) -> Tensor:
    return product(a, b).to(a.dtype)


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    weights = (q.float() @ k.float().mT * 0.125).softmax(-1).to(q.dtype)
    return (weights.float() @ v.float()).to(q.dtype)


def by_cublas(a: Tensor, b: Tensor, tf32: bool = False) -> Tensor:
    torch.backends.cuda.matmul.allow_tf32 = tf32
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    return a @ b.T


def in_fp8(a: Tensor, b: Tensor, fast: bool) -> Tensor:
    one = torch.ones((), device=DEVICE)
    return torch._scaled_mm(a, b.T, one, one, out_dtype=torch.float32, use_fast_accum=fast)


def trials() -> Iterator[Trial]:
    yield "cuBLAS", by_cublas, torch.float32, "default"
    yield "cuBLAS in TF32", lambda a, b: by_cublas(a, b, tf32=True), torch.float32, "tf32,tensor_cores"
    for dtype in (torch.bfloat16, torch.float16):
        yield "cuBLAS", by_cublas, dtype, "tensor_cores"
    if DEVICE == "cuda" and torch.cuda.get_device_capability() >= (8, 9):
        yield "cuBLAS with fast sums", lambda a, b: in_fp8(a, b, fast=True), torch.float8_e4m3fn, "hopper_fp8"
        yield "cuBLAS", lambda a, b: in_fp8(a, b, fast=False), torch.float8_e4m3fn, "hopper_fp8,promote_every=128"
    if HAS_TRITON:
        yield "Triton", by_triton, torch.float32, "tf32,tensor_cores"
        yield "Triton", by_triton, torch.float16, "tensor_cores"


def show(title: str, report: Any) -> bool:
    score = max((row["score"] or 0) for row in report.rows)
    print(
        f"{'pass' if report.ok else 'FAIL'}  score {score:.3f}  {title}" + ("" if report.ok else f"\n{report}"),
        flush=True,
    )
    return bool(report.ok)


def main() -> int:
    torch.manual_seed(1)
    passed = []
    for name, kernel, dtype, contract in trials():
        # Terms of one sign show a sum that is cut off, not rounded.
        for depth, draw in ((depth, draw) for depth in DEPTHS for draw in (torch.randn, torch.rand)):
            a, b = (draw(64, depth, device=DEVICE).to(dtype) for _ in range(2))
            got = kernel(a, b)
            report = normcheck.match(
                got, product if got.dtype == torch.float32 else rounded_product, a, b, contract=contract
            )
            passed.append(show(f"{name}, {dtype}, {depth} terms of {draw.__name__}, under {contract}", report))
    q, k, v = (torch.randn(1, 2, 128, 64, device=DEVICE, dtype=torch.float16) for _ in range(3))
    got = torch.nn.functional.scaled_dot_product_attention(q, k, v)
    passed.append(show("attention", normcheck.match(got, attention, q, k, v, contract="tensor_cores")))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
