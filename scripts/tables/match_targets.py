"""How fast and how sharp `match` is, beside the formula in float64 with assert_close. It prints Markdown tables.

PYTHONPATH=build/python python scripts/tables/match_targets.py [--only NAME ...]
"""

import argparse
import dataclasses
import inspect
import math
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

# A warm allocator: float64 copies then cost the peer no page faults.
WARM = {"MALLOC_MMAP_THRESHOLD_": str(1 << 32), "MALLOC_TRIM_THRESHOLD_": str(1 << 32), "MALLOC_TOP_PAD_": str(1 << 28)}
if __name__ == "__main__" and "--memory" not in sys.argv and not WARM.items() <= os.environ.items():
    os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | WARM)

import torch  # noqa: E402
import torch.nn.functional as F  # noqa: E402

import normcheck  # noqa: E402
from normcheck._operator import operator  # noqa: E402

ROUNDS = 15
LEGEND = f"""The peer is the formula in float64 with `assert_close`, and a warm allocator. Times are on one core,
and each is the median of {ROUNDS} rounds in turns. "Two cores" is their speed over that of one, and "Failing" is the
time to a failing verdict over that to a pass. The least gain is the least g for which the exact result times 1 + g
fails, in f32 on normal inputs; for the product, at K = 4,096. Memory is what a pass takes beyond its tensors, on all
cores and with a batch ten times as large, forward and backward. Targets stand in brackets.
"""
Tensors = list[torch.Tensor]


@dataclasses.dataclass(frozen=True)
class Target:
    formula: Callable[..., torch.Tensor]
    shapes: list[tuple[int, ...]]
    most_time: float | None = None
    most_gain: float | None = None
    sharp_shapes: list[tuple[int, ...]] | None = None
    weights: tuple[int, ...] = ()  # the inputs that are scaled as a model's weights are

    def inputs(self, shapes: list[tuple[int, ...]] | None = None) -> Tensors:
        torch.manual_seed(0)
        tensors = [torch.randn(shape) for shape in shapes or self.shapes]
        for index in self.weights:
            tensors[index] /= math.sqrt(tensors[index][0].numel())
        return tensors


def mlp(x: Any, w1: Any, b1: Any, w2: Any, b2: Any) -> Any:
    return F.linear(F.gelu(F.linear(x, w1, b1)), w2, b2)


ROWS = (2048, 4096)
TARGETS = {
    "LayerNorm, 2048×4096": Target(lambda x, w, b: F.layer_norm(x, (4096,), w, b), [ROWS, (4096,), (4096,)], 0.5, 6e-6),
    "LayerNorm with no weights": Target(lambda x: F.layer_norm(x, (4096,)), [ROWS], 0.5, 6e-6),
    "RMSNorm, 2048×4096": Target(lambda x, w: F.rms_norm(x, (4096,), w, 1e-6), [ROWS, (4096,)], 0.5, 6e-6),
    "SwiGLU, 2048×4096": Target(lambda a, b: F.silu(a) * b, [ROWS, ROWS], 0.5),
    "a product, 1024³": Target(lambda a, b: a @ b, [(1024, 1024)] * 2, 2, 1e-5, [(256, 4096), (4096, 256)]),
    "a 3×3 convolution, 64 channels of 56×56": Target(
        lambda x, w: F.conv2d(x, w, padding=1), [(1, 64, 56, 56), (64, 64, 3, 3)], 3, 1e-5
    ),
    "an MLP, 128×768×3072": Target(mlp, [(128, 768), (3072, 768), (3072,), (768, 3072), (768,)], 3, 1e-5, None, (1, 3)),
    "causal attention, 4 heads of 512×64": Target(
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True), [(1, 4, 512, 64)] * 3, 4, 1e-5
    ),
    "a sum of two 8×8 tensors": Target(lambda a, b: a + b, [(8, 8)] * 2, 20),
    "`mse_loss`, 2048×4096": Target(lambda a, b: F.mse_loss(a, b), [ROWS, ROWS], None, 1e-3),
}


def medians(*calls: Callable[[], object]) -> list[float]:
    """In seconds. The calls take turns, after one round that warms them up."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS + 1):
        for call, its in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            its.append(time.perf_counter() - start)
    return [statistics.median(its[1:]) for its in times]


def on_cores(count: int, call: Callable[[], object]) -> Callable[[], object]:
    cores = sorted(ALL_CORES)[:count]

    def pinned() -> object:
        os.sched_setaffinity(0, cores)
        return call()

    return pinned


def exact(target: Target, inputs: Tensors) -> torch.Tensor:
    return target.formula(*(one.double() for one in inputs))


def least_gain(target: Target) -> float:
    """The least g, to a few percent, for which the exact result times 1 + g fails."""
    inputs = target.inputs(target.sharp_shapes)
    value = exact(target, inputs)
    low, high = 1e-7, 1.0
    while high > 1.05 * low:
        gain = math.sqrt(low * high)
        fails = normcheck.match((value * (1 + gain)).float(), target.formula, *inputs).rows[0]["verdict"] == "fail"
        low, high = (low, gain) if fails else (gain, high)
    return high


def mebibytes_for(call: Callable[[], object]) -> float:
    def kept(field: str) -> float:
        return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024

    Path("/proc/self/clear_refs").write_text("5")  # which resets the peak
    before = kept("VmRSS")
    assert call()
    return kept("VmHWM") - before


def memory_of(target: Target) -> tuple[float, float]:
    first = target.shapes[0]
    is_batched = [
        index == 0 or (shape == first and target.sharp_shapes is None) for index, shape in enumerate(target.shapes)
    ]
    inputs = target.inputs(
        [(10 * one[0], *one[1:]) if grows else one for one, grows in zip(target.shapes, is_batched, strict=True)]
    )
    op = normcheck.formula(target.formula, example=inputs, dtypes="f32")
    y = target.formula(*(one.requires_grad_() for one in inputs))
    dy = torch.randn_like(y)
    named = dict(zip(inspect.signature(target.formula).parameters, inputs, strict=True))
    gradients = {f"d{name}": one for name, one in zip(named, torch.autograd.grad(y, inputs, dy), strict=True)}
    gradients = {name: one.contiguous() for name, one in gradients.items()}
    forward = mebibytes_for(lambda: normcheck.match(y, target.formula, *inputs))
    return forward, mebibytes_for(lambda: normcheck.judge(operator(op.name).backward, dy=dy, **named, **gradients))


def memory_in_a_process(name: str) -> list[float]:
    """With the usual allocator, since one that keeps what is freed would hide it."""
    usual = {key: value for key, value in os.environ.items() if key not in WARM}
    os.sched_setaffinity(0, ALL_CORES)
    command = [sys.executable, __file__, "--memory", name]
    return list(map(float, subprocess.run(command, env=usual, stdout=subprocess.PIPE, check=True).stdout.split()))


def held(figure: float, most: float | None, text: str) -> str:
    return f"{figure:{text}}" + ("" if most is None else f" ({most:g}{'' if figure <= most else ', **missed**'})")


def row_of(name: str, target: Target) -> str:
    inputs = target.inputs()
    got = target.formula(*inputs)
    wrong = got * 1.01

    def peer() -> None:
        torch.testing.assert_close(got.double(), exact(target, inputs), rtol=1e-3, atol=1e-3)

    def passing() -> None:
        assert normcheck.match(got, target.formula, *inputs)

    def failing() -> None:
        assert not normcheck.match(wrong, target.formula, *inputs)

    base, one, two, failed = medians(
        on_cores(1, peer), on_cores(1, passing), on_cores(2, passing), on_cores(1, failing)
    )
    report = normcheck.match(wrong, target.formula, *inputs)
    start = time.perf_counter()
    str(report)
    cause = time.perf_counter() - start
    figures = [f"{1e3 * base:.3g}", f"{1e3 * one:.3g}", held(one / base, target.most_time, ".2f")]
    figures += [f"{one / two:.2f} (1.7{'' if one >= 1.7 * two else ', **missed**'})"]
    figures += [held(failed / one, 3, ".1f"), held(cause, 5, ".1f"), held(least_gain(target), target.most_gain, ".1e")]
    figures += [held(mebibytes, 256, ".0f") for mebibytes in memory_in_a_process(name)]
    return f"| {name} | {' | '.join(figures)} |"


ALL_CORES = os.sched_getaffinity(0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the names of formulas")
    parser.add_argument("--memory", choices=TARGETS, metavar="NAME", help="give only that formula's memory")
    flags = parser.parse_args()
    if flags.memory:
        return print(*memory_of(TARGETS[flags.memory]))
    torch.set_num_threads(1)
    chosen = {name: target for name, target in TARGETS.items() if any(part in name for part in flags.only)}
    print(LEGEND)
    print("| Formula | Peer, ms | `match`, ms | Ratio | Two cores | Failing | Cause, s | Least gain | MiB | Backward |")
    print("| --- |" + " ---: |" * 9)
    for name, target in chosen.items():
        print(row_of(name, target), flush=True)


if __name__ == "__main__":
    main()
