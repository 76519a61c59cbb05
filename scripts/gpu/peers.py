"""Times PyTorch's norms, and a Triton RMSNorm, against a device copy of the same bytes.

Usage: peers.py OUT.csv. The method is that of bench, so vs_copy compares with that of speed.csv.
These kernels are not judged here, and the verdict column says so.
"""

import csv
import importlib.util
import os
import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial

import torch

# Large enough that the kernels take longer than Python needs to launch them.
SHAPES = [(16384, 4096), (16384, 8192)]
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
EPS = 1e-5
ROUNDS = 9
CALLS = 10

Launch = Callable[[], object]


def nanoseconds(launch: Launch) -> float:
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    launch()
    start.record()
    for _ in range(CALLS):
        launch()
    stop.record()
    stop.synchronize()
    return float(1e6 * start.elapsed_time(stop) / CALLS)


def contenders(x: torch.Tensor) -> Iterator[tuple[str, str, int, Launch]]:
    """Yields the kernel, the operator, how many tensors like x it moves, and its launch."""
    aten = torch.ops.aten
    cols = [x.shape[1]]
    gamma, beta, dy = torch.randn_like(x[0]), torch.randn_like(x[0]), torch.randn_like(x)
    _, mean, rstd = aten.native_layer_norm(x, cols, gamma, beta, EPS)
    yield "torch", "layer_norm", 2, lambda: aten.native_layer_norm(x, cols, gamma, beta, EPS)
    backward = aten.native_layer_norm_backward
    yield "torch", "layer_norm_backward", 3, lambda: backward(dy, x, cols, mean, rstd, gamma, beta, [True] * 3)
    if hasattr(torch, "rms_norm"):
        leaves = x.detach().requires_grad_(), gamma.detach().requires_grad_()
        y = torch.rms_norm(leaves[0], cols, leaves[1], EPS)
        yield "torch", "rms_norm", 2, lambda: torch.rms_norm(x, cols, gamma, EPS)
        yield "torch", "rms_norm_backward", 3, lambda: torch.autograd.grad(y, leaves, dy, retain_graph=True)
    if importlib.util.find_spec("triton"):
        from triton_rms_norm import rms_norm

        out = torch.empty_like(x)
        yield "triton", "rms_norm", 2, lambda: rms_norm(x, gamma, out, EPS)


def measure(dtype: str, rows: int, cols: int) -> Iterator[list[object]]:
    x = torch.randn(rows, cols, dtype=DTYPES[dtype], device="cuda")
    for impl, op, tensors, launch in contenders(x):
        moved = tensors * x.nbytes
        source, target = (x.new_zeros(moved // 2, dtype=torch.uint8) for _ in range(2))
        rounds = [(nanoseconds(launch), nanoseconds(partial(target.copy_, source))) for _ in range(ROUNDS)]
        time = statistics.median(own for own, _ in rounds)
        ratio = statistics.median(own / copy for own, copy in rounds)
        yield [
            impl,
            importlib.import_module(impl).__version__,
            op,
            dtype,
            rows,
            cols,
            f"{time:.1f}",
            f"{moved / time:.4g}",
            f"{ratio:.4g}",
            "not judged",
        ]


def main(path: str) -> None:
    draft = f"{path}.tmp"
    with open(draft, "w", newline="", buffering=1) as file:
        writer = csv.writer(file)
        writer.writerow(["impl", "version", "op", "dtype", "rows", "cols", "ns", "gb_per_s", "vs_copy", "verdict"])
        for dtype in DTYPES:
            for rows, cols in SHAPES:
                writer.writerows(measure(dtype, rows, cols))
    os.replace(draft, path)


if __name__ == "__main__":
    main(sys.argv[1])
