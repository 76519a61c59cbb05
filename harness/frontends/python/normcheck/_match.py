"""Tensors in hand, against a formula."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from normcheck import _core
from normcheck._arrays import describe, is_off_cpu, type_name
from normcheck._core import InputError
from normcheck._dispatch import outside_callers_modes
from normcheck._kernel import Listed, declaration_in
from normcheck._memory import require_apart
from normcheck._names import formula_name
from normcheck._operator import Formula, operator
from normcheck._pairing import outputs_in
from normcheck._report import Report

# The formula's text, and its inputs, options and outputs by name.
_Parts = tuple[str, dict[str, Any], dict[str, Any], dict[str, Any]]


def match(
    got: Any,
    function: Callable[..., Any] | Formula,
    /,
    *arguments: Any,
    contract: Listed | None = None,
    **keywords: Any,
) -> Report:
    """Judges what a kernel gave for these arguments against a formula, or against PyTorch code that states one.

    The report is ok only if every output passes; one that is undecided does not.
    """
    with outside_callers_modes():
        text, inputs, options, outputs = (
            _parts_by_formula(got, function, arguments, keywords)
            if isinstance(function, Formula)
            else _parts_by_code(got, function, arguments, keywords)
        )
        tensors = {name: describe(name, value, has_flags=True) for name, value in (inputs | outputs).items()}
    order: dict[str, Any] = declaration_in({"contract": contract, "options": options})
    order["off_cpu"] = any(map(is_off_cpu, (inputs | outputs).values()))

    def judged(*names: str) -> dict[str, Any]:
        return _core.call("judge", formula=text, tensors=[tensors[name][0] for name in (*inputs, *names)], **order)

    reply = judged(*outputs)
    # A run tells of outputs that fail alike only once.
    summary = _summary(Report(reply), outputs, lambda name: Report(judged(name) if len(outputs) > 1 else reply))
    return Report(reply | {"text": summary})


def assert_matches(got: Any, function: Callable[..., Any] | Formula, /, *arguments: Any, **keywords: Any) -> Report:
    """`match`, in the place of assert_close: raises AssertionError with the report unless that is ok."""
    __tracebackhide__ = True
    report = match(got, function, *arguments, **keywords)
    if not report.ok:
        raise AssertionError(f"\n{report}")
    return report


def _parts_by_formula(got: Any, op: Formula, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> _Parts:
    described = operator(op.name)
    if len(arguments) > len(described.by_position):
        raise InputError(f"{op.name} takes ({', '.join(described.by_position)})")
    given = dict(zip(described.by_position, arguments, strict=False))
    given |= {name if name in described.by_position else formula_name(name): one for name, one in keywords.items()}
    inputs = {name: value for name, value in given.items() if name in described.inputs}
    outputs = outputs_in(got, list(described.outputs))
    require_apart(outputs, inputs, {})
    return op.text, inputs, {name: value for name, value in given.items() if name not in inputs}, outputs


def _parts_by_code(got: Any, function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> _Parts:
    from normcheck._tracing import writing

    text, inputs, trace = writing.from_tensors(function, arguments, keywords)
    outputs = outputs_in(got, list(trace.outputs), trace.result)
    for name, like in trace.outputs.items():
        shape, dtype = tuple(outputs[name].shape), type_name(outputs[name].dtype)
        if shape != tuple(like.shape):
            raise InputError(f"{name} has the shape {shape}, and the formula gives {tuple(like.shape)}")
        if dtype != type_name(like.dtype).replace("f64", "f32"):
            raise InputError(f"{name} is in {dtype}, and the formula gives {type_name(like.dtype)}")
    # An argument that is only written to, such as `out`, has lost nothing.
    require_apart(outputs, {name: value for name, value in inputs.items() if trace.reads(name)}, trace.views)
    return text, inputs, {}, outputs


def _summary(report: Report, outputs: Mapping[str, Any], alone: Callable[[str], Report]) -> str:
    """A sweep's summary counts cases and kernels, and here there is one of each."""
    formula = report.rows[0]["op"].rpartition("-")[0]
    lines = []
    for row in report.rows:
        got = outputs[row["output"]]
        title = f"{row['output']} ({type_name(got.dtype)}, {'x'.join(map(str, got.shape)) or 'a scalar'})"
        if row["verdict"] == "pass":
            lines.append(f"{title} matches {formula}" + f"; {_decided(row)}" * (row["decided"] < 1))
        elif row["verdict"] == "undecided":
            reason = report._domains[0] if report._domains else row["cause"]
            lines.append(f"{title} is undecided against {formula}: {reason}; {_decided(row)}")
        else:
            lines += [
                f"{title} does not match {formula}: {row['cause']}",
                *_details(row, alone(row["output"]).failures[0]),
            ]
    if not report.ok and all(row["verdict"] == "pass" for row in report.rows):
        lines.append(f"Nothing was judged: no element of {formula} is finite and has a bound for these arguments")
    lines += [f"WARN  {warning}" for warning in report.warnings if report.ok]
    return "\n".join([*lines, "PASSED" if report.ok else "FAILED"])


def _decided(row: Mapping[str, Any]) -> str:
    return f"{100 * row['decided']:.4g}% of its elements were decided"


def _details(row: Mapping[str, Any], failure: Mapping[str, Any]) -> list[str]:
    is_measured = bool(row["max_abs"]) and math.isfinite(row["max_abs"]) and math.isfinite(row["score"])
    good_bits = failure.get("severity", {}).get("worst", {}).get("good_bits", 0)
    found = {
        "worst element": failure.get("worst"),
        "greatest absolute difference": is_measured and f"{row['max_abs']:g}",
        "accuracy": not failure["likely_cause"] and good_bits >= 1 and f"about {good_bits:.0f} bits are good",
        "likely cause": failure["likely_cause"],
        "if that is meant, add": failure["advice"],
    }
    return [f"  {label}: {text}" for label, text in found.items() if text]
