"""Measures the bounds derived from formulas: sound kernels must never fail, and faulty ones should.

PYTHONPATH=build/python python scripts/formula_audit/audit.py --formula attention --dtype f32 --suite quick
"""

import argparse
import collections
import inspect
import sys
from typing import Any

import torch
from specimens import FAMILIES, Family, Function, Unwidened

import normcheck

DTYPES = ["f32", "bf16", "f16"]


def kernel_of(family: Family, body: Function) -> Function:
    """It has the formula's parameters, works in f32, and rounds its result once."""
    signature = inspect.signature(family.formula)

    def kernel(*arguments: Any, **keywords: Any) -> Any:
        inputs = signature.bind(*arguments, **keywords).args
        if isinstance(body, Unwidened):
            return body(*inputs)
        result = body(*(one.float() if one.is_floating_point() else one for one in inputs))
        if isinstance(result, tuple):
            return result
        return result.to(torch.float32 if family.is_result_f32 else inputs[0].dtype)

    kernel.__signature__ = signature  # type: ignore[attr-defined]
    return kernel


def operator_of(family: Family) -> Any:
    fields: dict[str, Any] = {"where": family.where, **family.inputs}
    return normcheck.formula(family.formula, **fields)


def check(family: Family, op: Any, body: Function, dtypes: list[str], suite: str) -> Any:
    kernel = kernel_of(family, body)
    return normcheck.check(kernel, op, dtypes=dtypes, suite=suite, backward=family.has_gradient, arrays="torch")


def cases_with(report: Any, *verdicts: str) -> set[str]:
    return {row["case"] for row in report.rows if row["verdict"] in verdicts}


def audit(name: str, dtypes: list[str], suite: str) -> collections.Counter[str]:
    family = FAMILIES[name]
    op = operator_of(family)
    counts: collections.Counter[str] = collections.Counter()
    for title, body in (family.sound | {"the formula itself": Unwidened(family.formula)}).items():
        report = check(family, op, body, dtypes, suite)
        alarms = cases_with(report, "fail", "crash")
        counts.update(
            sound=1,
            cases=len(cases_with(report, "pass", "undecided") | alarms),
            alarms=len(alarms),
            undecided=len(cases_with(report, "undecided") - alarms),
        )
        if not report.ok:
            counts.update(refused=1)
            print(f"FALSE ALARM: {name}, {title}\n{report}\n", flush=True)
    for title, body in family.faulty.items():
        # A crash is a mistake in the specimen, and does not count.
        is_caught = any(cases_with(check(family, op, body, [dtype], suite), "fail") for dtype in dtypes)
        counts.update(faulty=1, caught=is_caught)
        if not is_caught:
            print(f"MISSED: {name}, {title}", flush=True)
    return counts


def summary(counts: collections.Counter[str]) -> str:
    return (
        f"{counts['sound']} sound kernels on {counts['cases']} cases: {counts['alarms']} false alarms, "
        f"{counts['undecided']} undecided; {counts['caught']} of {counts['faulty']} faults caught"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--formula", nargs="+", choices=list(FAMILIES), default=list(FAMILIES))
    parser.add_argument("--dtype", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--suite", default="quick")
    flags = parser.parse_args()
    torch.set_num_threads(1)
    totals: collections.Counter[str] = collections.Counter()
    for name in flags.formula:
        try:
            counts = audit(name, flags.dtype, flags.suite)
        except normcheck.InputError as error:
            counts = collections.Counter(refused=1)
            print(f"ERROR: {name}: {error}")
        print(f"{name}: {summary(counts)}", flush=True)
        totals += counts
    print(f"In all, {summary(totals)}")
    return int(totals["refused"] > 0 or totals["caught"] < 0.97 * totals["faulty"])


if __name__ == "__main__":
    sys.exit(main())
