"""Measures the bounds derived from formulas: sound kernels must never fail, and faulty ones should.

PYTHONPATH=build/python python scripts/formula_audit/audit.py --formula attention --dtype f32 --suite quick
PYTHONPATH=build/python python scripts/formula_audit/audit.py --pairs 1000000
PYTHONPATH=build/python python scripts/formula_audit/audit.py --advice
"""

import argparse
import collections
import functools
import inspect
import itertools
import json
import random
import re
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import torch
from drawing import case_for
from specimens import FAMILIES, Family, Function, Unwidened, contracts_for

import normcheck
from normcheck import _core
from normcheck._library import Library
from normcheck._operator import operator

DTYPES = ["f32", "bf16", "f16"]
ITSELF = "the formula itself"
CASES_IN_A_RUN = 100
LONE_CASES = 8
# Of a case's outputs, the one that is latest here gives its verdict.
VERDICTS = ["pass", "undecided", "fail", "crash"]
Counts: TypeAlias = collections.Counter[str]


def kernel_of(family: Family, body: Function) -> Function:
    """It has the formula's parameters, works in f32, and rounds its result once."""

    def kernel(**named: Any) -> Any:
        inputs = [named[name] for name in family.inputs]
        if isinstance(body, Unwidened):
            return body(*inputs)
        result = body(*(one.float() if one.is_floating_point() else one for one in inputs))
        if isinstance(result, tuple):
            return result
        return result.to(torch.float32 if family.is_result_f32 else inputs[0].dtype)

    kernel.__signature__ = inspect.signature(family.formula)  # type: ignore[attr-defined]
    return kernel


@functools.cache
def passes_of(name: str) -> list[str]:
    family = FAMILIES[name]
    fields: dict[str, Any] = {"where": family.where, **family.inputs}
    op = normcheck.formula(family.formula, **fields).name
    return [op, operator(op).backward] if family.has_gradient else [op]


def reported(
    function: str, name: str, op: str, bodies: Mapping[str, Function], dtype: str, cases: str | list[str]
) -> normcheck.Report:
    """On a suite or a list of cases. In one run, the kernels share inputs and reference."""
    forward = passes_of(name)[0]
    kernels = [
        normcheck.kernel(kernel_of(FAMILIES[name], body), forward, name=f"audit/{title}", backward=op != forward)
        for title, body in bodies.items()
    ]
    with tempfile.TemporaryDirectory() as folder, Library(kernels, in_worker=True) as library:
        listed = Path(folder, "drawn.toml")
        listed.write_text(f"version = 1\ncases = {json.dumps(cases)}")
        suite = cases if isinstance(cases, str) else str(listed)
        # As if from a GPU, so that TF32 may be offered too.
        reply = _core.call(function, library=library.address, suite=suite, ops=[op], dtypes=[dtype], off_cpu=True)
    return normcheck.Report(reply)


def judged(
    name: str, op: str, bodies: Mapping[str, Function], dtype: str, cases: str | list[str]
) -> dict[tuple[str, str], str]:
    """The verdict for each kernel and case."""
    report = reported("survey", name, op, bodies, dtype, cases)
    # The views that every Python kernel gets are the same in each run, and would be counted again and again.
    rows = [one for one in report.rows if one["verdict"] in VERDICTS and "/view=" not in one["case"]]
    rows.sort(key=lambda one: VERDICTS.index(one["verdict"]))
    return {(row["impl"].removeprefix("audit/"), row["case"]): row["verdict"] for row in rows}


def try_sound(name: str, op: str, dtype: str, cases: str | list[str]) -> Counts:
    family = FAMILIES[name]
    verdicts = judged(name, op, family.sound | {ITSELF: Unwidened(family.formula)}, dtype, cases)
    counts = collections.Counter(pairs=len(verdicts), cases=len({case for _, case in verdicts}))
    for (title, case), verdict in verdicts.items():
        if verdict in ("pass", "undecided"):
            counts[verdict] += 1
        elif title == ITSELF and verdict == "fail" and re.search(family.faulty_in_pytorch, case):
            counts["of PyTorch"] += 1
        else:
            counts["alarms"] += 1
            print(f"FALSE ALARM: {title}: {case}", flush=True)
    return counts


def caught(name: str, dtype: str, suite: str) -> set[str]:
    """A crash is a mistake in the specimen, and does not count."""
    faulty = FAMILIES[name].faulty
    left = dict(faulty)
    for op in passes_of(name):
        verdicts = judged(name, op, left, dtype, suite) if left else {}
        for title in {title for (title, _), verdict in verdicts.items() if verdict == "fail"}:
            del left[title]
    for title in left:
        print(f"missed in {dtype}: {name}, {title}", flush=True)
    return {f"{name}, {title}" for title in faulty.keys() - left.keys()}


def summary(counts: Counts) -> str:
    return (
        f"{counts['pairs']} pairs of a sound kernel and one of {counts['cases']} cases: "
        f"{counts['alarms']} false alarms, {counts['of PyTorch']} faults of PyTorch, {counts['undecided']} undecided"
    )


def show(totals: Mapping[str, Counts]) -> Counts:
    overall: Counts = sum(totals.values(), collections.Counter())
    for dtype, counts in [*totals.items(), (f"all, after {time.process_time():.0f} s", overall)]:
        print(f"{dtype}: {summary(counts)}", flush=True)
    return overall


def runs_of(names: Iterable[str], dtypes: Iterable[str]) -> list[tuple[str, str, str]]:
    return [(name, op, dtype) for name in names for op in passes_of(name) for dtype in dtypes]


def on_suite(names: list[str], dtypes: list[str], suite: str) -> bool:
    faults = sum(len(FAMILIES[name].faulty) for name in names)
    found = {dtype: {one for name in names for one in caught(name, dtype, suite)} for dtype in dtypes}
    anywhere = set().union(*found.values())
    for dtype, titles in [*found.items(), ("any dtype", anywhere)]:
        print(f"{dtype}: {len(titles)} of {faults} faults caught", flush=True)
    totals: dict[str, Counts] = {dtype: collections.Counter() for dtype in dtypes}
    for name, op, dtype in runs_of(names, dtypes):
        totals[dtype] += try_sound(name, op, dtype, suite)
    return show(totals)["alarms"] == 0 and len(anywhere) >= 0.97 * faults


def on_drawn_cases(names: list[str], dtypes: list[str], pairs: int, first_round: int) -> bool:
    totals: dict[str, Counts] = {dtype: collections.Counter() for dtype in dtypes}
    for turn in itertools.count(first_round):
        for name, op, dtype in runs_of(names, dtypes):
            draw = random.Random(f"{turn} {op} {dtype}")
            cases = [case_for(FAMILIES[name], op, dtype, draw) for _ in range(CASES_IN_A_RUN)]
            totals[dtype] += try_sound(name, op, dtype, cases)
        print(f"Up to round {turn}:")
        if (overall := show(totals))["pairs"] >= pairs:
            break
    return overall["alarms"] == 0


def most_rows(report: normcheck.Report, failure: Mapping[str, Any]) -> int:
    """The first size of the largest case in which that kernel fails."""
    cases = (row["case"] for row in report.rows if (row["impl"], row["verdict"]) == (failure["impl"], "fail"))
    return max((int(case.split("/")[2].partition("x")[0]) for case in cases), default=0)


def on_advice(names: list[str], dtypes: list[str], suite: str) -> bool:
    """Advice is given only if it clears a failure, so any but that for the planted habit would hide a fault."""
    counts: Counts = collections.Counter()
    for name, op, dtype in runs_of(names, dtypes):
        draw = random.Random(f"{op} {dtype}")
        # A lone case is all that `match` has to go by.
        lone: list[str | list[str]] = [[case_for(FAMILIES[name], op, dtype, draw)] for _ in range(LONE_CASES)]
        for cases in [suite, *lone]:
            report = reported("check", name, op, FAMILIES[name].faulty, dtype, cases)
            for failure in report.failures:
                title, advice = failure["impl"].removeprefix("audit/"), failure["advice"]
                is_right = advice in [
                    f'contract="{one}"' for one in contracts_for(title, dtype, most_rows(report, failure))
                ]
                kind = "none" if not advice else "right" if is_right else "wrong"
                counts[kind] += 1
                if kind == "wrong":
                    print(f"BAD ADVICE: {title}: {advice}: {failure['smallest']}", flush=True)
    print(
        f"{counts.total()} failures: {counts['right']} with advice for the planted habit, {counts['wrong']} with other"
    )
    return counts["wrong"] == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--formula", nargs="+", choices=list(FAMILIES), default=list(FAMILIES))
    parser.add_argument("--dtype", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--suite", default="quick")
    parser.add_argument("--pairs", type=int, help="judge the sound kernels on drawn cases, up to so many verdicts")
    parser.add_argument("--round", type=int, default=1, help="the first round of those, which seeds its cases")
    parser.add_argument("--advice", action="store_true", help="see that no advice would hide a fault")
    flags = parser.parse_args()
    torch.set_num_threads(1)
    if flags.advice:
        return int(not on_advice(flags.formula, flags.dtype, flags.suite))
    if flags.pairs:
        return int(not on_drawn_cases(flags.formula, flags.dtype, flags.pairs, flags.round))
    return int(not on_suite(flags.formula, flags.dtype, flags.suite))


if __name__ == "__main__":
    sys.exit(main())
