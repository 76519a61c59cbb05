#!/usr/bin/env python3
"""Prints how the `cpu` kernels stand against their speed targets, as Markdown tables.

It reads the speed.csv of the suites `peers` and `layers`. Warm times count, where the verdict is
pass or known. Of a peer's kernels for one case the fastest counts.
"""

import argparse
import csv
import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path

COLUMNS = {"impl", "op", "case", "dtype", "threads", "cache", "ns", "vs_copy", "verdict"}
PEERS = {"onednn": "oneDNN", "onnxruntime": "ONNX Runtime", "torch": "PyTorch", "inductor": "torch.compile"}
BEST = "the best peer"
LAYERS = ("softmax", "group_norm", "batch_norm", "l2_norm", "gated_rms_norm", "modulated_norm", "qk_norm_rope", "glu")
OUT_OF_CACHE = 8192 * 4096  # elements
LEVEL = 1 / 1.05  # of a peer's time over ours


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
    def options(self) -> str:
        usual = ("normal", "seed=1", "stats=false")
        return ", ".join(part for part in self.id.split("/")[3:] if part not in usual)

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
    or_copy: float = 0  # it is also met within so many times a copy
    is_of_median: bool = False

    def ratios(self, cases: list[Case]) -> Iterator[tuple[float, Case]]:
        for case in filter(self.covers, cases):
            if self.against == "copy" and case.vs_copy is not None:
                yield case.vs_copy, case
            elif self.against in case.ns and "cpu" in case.ns:
                yield case.ns[self.against] / case.ns["cpu"], case

    def is_met(self, ratio: float, case: Case) -> bool:
        if self.against == "copy":
            return ratio <= self.goal
        return ratio >= self.goal or (case.vs_copy or math.inf) <= self.or_copy

    def __str__(self) -> str:
        if self.against == "copy":
            return f"within {self.goal:g}× a copy"
        peer = PEERS.get(self.against, self.against)
        if self.goal == LEVEL:
            return f"at most 5% behind {peer}"
        return f"{self.goal:g}× {peer}" + f", or within {self.or_copy:g}× a copy" * bool(self.or_copy)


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


def is_gated_head(case: Case) -> bool:
    return case.op == "gated_rms_norm" and case.shape[-1] == 128


TARGETS = [
    Target("Every timing", bool, BEST, LEVEL),
    *(Target("Every timing", bool, peer, LEVEL) for peer in PEERS),
    Target("The median timing", bool, BEST, 2, is_of_median=True),
    Target("Layers backward", of_ops(*(f"{op}_backward" for op in LAYERS)), "torch", 2, or_copy=1.1),
    Target("Gated RMSNorm f32 on heads of 128, out of cache", out_of_cache(is_gated_head, "f32"), "copy", 1.3),
    Target("Gated RMSNorm bf16 on heads of 128, out of cache", out_of_cache(is_gated_head, "bf16"), "copy", 2),
    Target("Forward norms, out of cache", out_of_cache(is_forward, "f32", "bf16", "f16"), "copy", 1.1),
    Target("Log-softmax bf16 and its gradient, over a vocabulary", of_logits("log_softmax"), "copy", 1.8),
    Target("Cross-entropy bf16 and its gradient, over a vocabulary", of_logits("cross_entropy"), "copy", 3.5),
    Target("Layers forward f32, out of cache", out_of_cache(of_ops(*LAYERS), "f32"), "copy", 1.3),
    Target("Layers forward bf16, out of cache", out_of_cache(of_ops(*LAYERS), "bf16"), "copy", 2),
    Target("Norms backward", of_ops("layer_norm_backward", "rms_norm_backward"), "torch", 3),
    Target("Norm with fp8 output", is_fp8, "torch", 10),
    Target("Quantized LayerNorm", of_ops("quantized_layer_norm"), "torch", 3),
    Target("Quantized LayerNorm, out of cache", out_of_cache(of_ops("quantized_layer_norm"), "i8"), "copy", 1.6),
]


def read_run(path: Path) -> list[Case]:
    with path.open(newline="", encoding="utf-8") as file:
        reader = csv.DictReader(file, restval="")
        if missing := COLUMNS - set(reader.fieldnames or ()):
            raise ValueError(f"it is no speed.csv, since it lacks {', '.join(sorted(missing))}")
        rows = list(reader)
    if len({row["threads"] for row in rows}) != 1:
        raise ValueError("it must hold one run, on one number of threads")

    timed: dict[str, list[dict[str, str]]] = defaultdict(list)
    for row in rows:
        if row["cache"] == "warm" and row["ns"] and row["verdict"] in ("pass", "known"):
            timed[row["case"]].append(row)
    return [case_of(rows) for rows in timed.values()]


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
    pick = max if target.against == "copy" else min
    worst, where = pick(ratios, key=itemgetter(0))
    median = statistics.median(ratio for ratio, _ in ratios)
    missed = [pair for pair in ratios if not target.is_met(*pair)]
    result = f"met in all {len(ratios)}"
    if missed:
        result = f"**missed** in {len(missed)} of {len(ratios)}, worst at {pick(missed, key=itemgetter(0))[1]}"
    if target.is_of_median:
        result = f"{'met' if median >= target.goal else '**missed**'}, over {len(ratios)} cases"
    if target.against == "copy" and math.isfinite(where.peers_vs_copy):
        result += f"; the best peer has {where.peers_vs_copy:.2f} at our worst"
    return [f"{worst:.2f}", f"{median:.2f}", result]


def table(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in (head, ["---"] * len(head), *rows))


def of_targets(cases: list[Case]) -> str:
    """It has those that cover any case."""
    rows = [[one.name, str(one), *cells(one, cases)] for one in TARGETS if any(map(one.covers, cases))]
    return table(["What", "Target", "Worst", "Median", "Result"], rows)


def where_behind(cases: list[Case]) -> str:
    rows = []
    for ratio, case in sorted(TARGETS[0].ratios(cases), key=itemgetter(0)):
        peer = next(name for key, name in PEERS.items() if case.ns.get(key) == case.ns[BEST])
        if ratio < LEVEL:
            rows.append([str(case), case.options, peer, f"{ratio:.2f}", f"{case.vs_copy:.2f}"])
    return table(["Case", "Options", "Peer", "Its time over ours", "Ours over a copy"], rows) if rows else "Nowhere."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="SPEED_CSV")
    path = parser.parse_args().file
    try:
        cases = read_run(path)
    except (OSError, ValueError, csv.Error) as error:
        parser.error(f"{path}: {error}")
    print(f"{of_targets(cases)}\n\n## Where a peer leads by more than 5%\n\n{where_behind(cases)}")


if __name__ == "__main__":
    main()
