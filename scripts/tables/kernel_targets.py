#!/usr/bin/env python3
"""Prints how the `cpu` kernels stand against their speed targets, as a Markdown table.

Each file is the speed.csv of `normcheck bench peers` on some number of threads. Warm times count, where the verdict is
pass or known. Of a peer's kernels for one case the fastest counts.
"""

import argparse
import csv
import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

COLUMNS = {"impl", "op", "case", "dtype", "threads", "cache", "ns", "vs_copy", "verdict"}
PEERS = {"onednn": "oneDNN", "onnxruntime": "ONNX Runtime", "torch": "PyTorch", "ggml": "ggml"}
BEST = "the best peer"
LAYERS = ("softmax", "group_norm", "batch_norm", "l2_norm", "gated_rms_norm", "modulated_norm", "qk_norm_rope", "glu")
OUT_OF_CACHE = 8192 * 4096  # elements


@dataclass
class Case:
    id: str
    op: str
    dtype: str
    shape: tuple[int, ...]
    ns: dict[str, float] = field(default_factory=dict)  # by back end
    vs_copy: float | None = None  # of cpu
    peers_vs_copy: float = math.inf  # the least

    def __str__(self) -> str:
        return f"{self.op} {self.dtype} {'×'.join(map(str, self.shape))}"

    @property
    def elements(self) -> int:
        if self.op.startswith("qk_norm_rope"):
            tokens, heads, head_size, kv_heads = self.shape
            return tokens * (heads + kv_heads) * head_size
        return math.prod(self.shape)


@dataclass(frozen=True)
class Target:
    name: str
    covers: Callable[[Case], bool]
    against: str  # a peer, or "copy"
    goal: float

    def ratios(self, cases: list[Case]) -> Iterator[tuple[float, Case]]:
        for case in filter(self.covers, cases):
            if self.against == "copy" and case.vs_copy is not None:
                yield case.vs_copy, case
            elif self.against in case.ns and "cpu" in case.ns:
                yield case.ns[self.against] / case.ns["cpu"], case

    def is_met(self, ratio: float) -> bool:
        return ratio <= self.goal if self.against == "copy" else ratio >= self.goal

    def __str__(self) -> str:
        if self.against == "copy":
            return f"within {self.goal:g}× a copy"
        peer = PEERS.get(self.against, self.against)
        return f"ahead of {peer}" if self.goal == 1 else f"{self.goal:g}× {peer}"


def of_ops(*ops: str) -> Callable[[Case], bool]:
    return lambda case: case.op in ops


def is_fp8(case: Case) -> bool:
    return case.op in ("layer_norm", "rms_norm") and "/y_type=e" in case.id


def is_forward(case: Case) -> bool:
    return case.op in ("layer_norm", "rms_norm") and "/y_type=" not in case.id


def of_logits(op: str) -> Callable[[Case], bool]:
    return lambda case: case.op in (op, f"{op}_backward") and case.dtype == "bf16" and case.shape[-1] > 30000


def out_of_cache(covers: Callable[[Case], bool], *dtypes: str) -> Callable[[Case], bool]:
    return lambda case: covers(case) and case.dtype in dtypes and case.elements >= OUT_OF_CACHE


TARGETS = [
    Target("Forward f32, out of cache", out_of_cache(is_forward, "f32"), "copy", 1.05),
    Target("Forward bf16 and f16, out of cache", out_of_cache(is_forward, "bf16", "f16"), "copy", 1.05),
    *(Target("Forward, models' shapes", is_forward, peer, 1) for peer in PEERS if peer != "ggml"),
    Target("Backward", of_ops("layer_norm_backward", "rms_norm_backward"), "torch", 3),
    Target("Backward", of_ops("layer_norm_backward", "rms_norm_backward"), "onednn", 1),
    Target("Quantized LayerNorm", of_ops("quantized_layer_norm"), "torch", 3),
    Target("Norm with fp8 output", is_fp8, "torch", 10),
    Target("Log-softmax and cross-entropy", of_ops("log_softmax", "cross_entropy"), "torch", 1.5),
    Target("Log-softmax bf16 and its gradient, over a vocabulary", of_logits("log_softmax"), "copy", 1.5),
    Target("Cross-entropy bf16 and its gradient, over a vocabulary", of_logits("cross_entropy"), "copy", 2.5),
    Target("Quantized LayerNorm, out of cache", out_of_cache(of_ops("quantized_layer_norm"), "i8"), "copy", 1.6),
    Target("Cast from f32 to i8", of_ops("quantize"), BEST, 1),
    Target("Norm and linear", of_ops("norm_linear"), BEST, 1),
    Target("Layers forward f32, out of cache", out_of_cache(of_ops(*LAYERS), "f32"), "copy", 1.3),
    Target("Layers forward bf16 and f16, out of cache", out_of_cache(of_ops(*LAYERS), "bf16", "f16"), "copy", 2),
    *(Target("Layers forward, models' shapes", of_ops(*LAYERS), peer, 1) for peer in PEERS),
    Target("Layers backward", of_ops(*(f"{op}_backward" for op in LAYERS)), "torch", 2),
]


def read_run(path: Path) -> tuple[int, list[Case]]:
    """The number of threads, and the cases."""
    with path.open(newline="", encoding="utf-8") as file:
        reader = csv.DictReader(file, restval="")
        if missing := COLUMNS - set(reader.fieldnames or ()):
            raise ValueError(f"it is no speed.csv, since it lacks {', '.join(sorted(missing))}")
        rows = list(reader)
    threads = {int(row["threads"]) for row in rows}
    if len(threads) != 1:
        raise ValueError("it must hold one run, on one number of threads")

    timed: dict[str, list[dict[str, str]]] = defaultdict(list)
    for row in rows:
        if row["cache"] == "warm" and row["ns"] and row["verdict"] in ("pass", "known"):
            timed[row["case"]].append(row)
    return threads.pop(), [case_of(rows) for rows in timed.values()]


def case_of(rows: list[dict[str, str]]) -> Case:
    first = rows[0]
    shape = tuple(map(int, first["case"].split("/")[2].split("x")))
    case = Case(first["case"], first["op"], first["dtype"], shape)
    for row in rows:
        backend, ns = row["impl"].partition("/")[0], float(row["ns"])
        if row["impl"] == "cpu":
            case.ns["cpu"], case.vs_copy = ns, float(row["vs_copy"])
        elif backend in PEERS:
            case.peers_vs_copy = min(case.peers_vs_copy, float(row["vs_copy"]))
            for name in (backend, BEST):
                case.ns[name] = min(ns, case.ns.get(name, ns))
    return case


def cells(target: Target, cases: list[Case]) -> list[str]:
    ratios = list(target.ratios(cases))
    if not ratios:
        return ["", "", "not measured"]
    worst, where = (max if target.against == "copy" else min)(ratios, key=lambda pair: pair[0])
    missed = sum(not target.is_met(ratio) for ratio, _ in ratios)
    result = f"**missed** in {missed} of {len(ratios)}, worst at {where}" if missed else f"met in all {len(ratios)}"
    if target.against == "copy" and math.isfinite(where.peers_vs_copy):
        result += f"; the best peer has {where.peers_vs_copy:.2f} at our worst"
    return [f"{worst:.2f}", f"{statistics.median(ratio for ratio, _ in ratios):.2f}", result]


def table(runs: list[tuple[int, list[Case]]]) -> str:
    """It has the targets that cover any case of the runs."""
    targets = [one for one in TARGETS if any(one.covers(case) for _, cases in runs for case in cases)]
    lines = [["What", "Target"], ["---", "---"], *([target.name, str(target)] for target in targets)]
    for threads, cases in runs:
        lines[0] += [f"{threads} thread{'s' if threads > 1 else ''}: worst", "median", "result"]
        lines[1] += ["---:", "---:", "---"]
        for line, target in zip(lines[2:], targets, strict=True):
            line += cells(target, cases)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="SPEED_CSV")
    runs = []
    for path in parser.parse_args().files:
        try:
            runs.append(read_run(path))
        except (OSError, ValueError, csv.Error) as error:
            parser.error(f"{path}: {error}")
    print(table(runs))


if __name__ == "__main__":
    main()
