"""Tensors in hand, against a formula."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from normcheck import _core
from normcheck._arrays import copied, describe, formula_type, is_off_cpu, is_torch, title_of, type_name
from normcheck._core import InputError
from normcheck._dispatch import host_as_default, outside_callers_modes
from normcheck._kernel import Listed, declaration_in, texts_of
from normcheck._memory import require_apart
from normcheck._names import formula_name
from normcheck._operator import Formula, name_of, operator
from normcheck._pairing import flat, outputs_in
from normcheck._report import Report

# The formula's text; by name, all tensors as it takes them, the options, and the outputs as they came; and warnings.
_Parts = tuple[str, dict[str, Any], dict[str, Any], dict[str, Any], list[str]]
_MOST_COPIED = 128 << 20  # bytes

listeners: list[Callable[[Any], None]] = []  # each is given every report of `match`


class _Match(Report):
    """It has the verdicts. The causes are looked for when they are first asked for."""

    def __init__(
        self,
        order: dict[str, Any],
        tensors: dict[str, tuple[dict[str, Any], Any]],
        outputs: Mapping[str, Any],
        warnings: list[str],
    ):
        self._order = order
        self._tensors = tensors
        self._failures: dict[str, dict[str, Any]] = {}
        self._titles = {name: title_of(name, got) for name, got in outputs.items()}
        reply = self._judged(*outputs, only_verdicts=True)
        self._verdicts = Report(reply)
        self._has_causes = reply["has_causes"]
        self.ok, self.warnings = self._verdicts.ok, self._verdicts.warnings + warnings
        self._is_undecided = self._verdicts._is_undecided
        if self.ok:
            self._tensors = {}
        elif sum(entry["size"] for entry, _ in tensors.values()) <= _MOST_COPIED:  # the caller may write to them
            self._tensors = {name: copied(*described) for name, described in tensors.items()}

    def _judged(self, *outputs: str, **more: Any) -> dict[str, Any]:
        tensors = [entry for name, (entry, _) in self._tensors.items() if name in outputs or name not in self._titles]
        return _core.call("judge", tensors=tensors, **self._order, **more)

    @functools.cached_property
    def _examined(self) -> Report:
        """The verdicts alone, if the tensors are no longer those that were judged."""
        if self.ok or self._has_causes:
            return self._verdicts
        examined = Report(self._judged(*self._titles))
        bits = [[(row["case"], row["digest"]) for row in report.rows] for report in (examined, self._verdicts)]
        return examined if bits[0] == bits[1] else self._verdicts

    @property
    def rows(self) -> list[dict[str, Any]]:  # type: ignore[override]
        return self._verdicts.rows

    @property
    def _files(self) -> dict[str, str]:  # type: ignore[override]
        return self._examined._files

    @functools.cached_property
    def _text(self) -> str:  # type: ignore[override]
        """A sweep's summary counts cases and kernels, and here there is one of each."""
        formula = self.rows[0]["op"].rpartition("-")[0]
        lines = []
        for row in sorted(self.rows, key=lambda row: {"fail": 0, "undecided": 1}.get(row["verdict"], 2)):
            title = self._titles[row["output"]]
            if row["verdict"] == "pass":
                lines.append(f"{title} matches {formula}" + f"; {_decided(row)}" * (row["decided"] < 1))
            elif row["verdict"] == "undecided":
                reason = next(iter(self._examined._domains), row["cause"])
                lines.append(f"{title} is undecided against {formula}: {reason}; {_decided(row)}")
            else:
                lines += self._lines_of(row, f"{title} does not match {formula}: {row['cause']}")
        if not self.ok and all(row["verdict"] == "pass" for row in self.rows):
            lines.insert(
                0, f"Nothing was judged: no element of {formula} is finite and has a bound for these arguments"
            )
        lines += [f"WARN  {warning}" for warning in self.warnings if self.ok]
        return "\n".join([*lines, "PASSED" if self.ok else "FAILED"])

    @property
    def _told(self) -> str:
        return self._text

    def _failure_of(self, output: str) -> dict[str, Any]:
        """Empty if the tensors are no longer those that were judged."""
        if output not in self._failures and self._examined.failures:
            # A run tells of outputs that fail alike only once.
            alone = Report(self._judged(output)) if len(self._titles) > 1 else self._examined
            self._failures[output] = alone.failures[0]
        return self._failures.get(output, {})

    def _lines_of(self, row: Mapping[str, Any], start: str) -> list[str]:
        if not (failure := self._failure_of(row["output"])):
            return [start, "  its tensors have been written to since; print the report before that to see the cause"]
        details = details_of(row, failure)
        first = f"{start}; {details.pop('extent')}" if "extent" in details else start
        return [first, *(f"  {label}: {text}" for label, text in details.items())]

    def __reduce__(self) -> tuple[Any, ...]:
        return Report, ({"ok": self.ok, "warnings": self.warnings, "text": self._text, "files": self._files},)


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
    with outside_callers_modes(), host_as_default():
        text, given, options, outputs, warnings = (
            _parts_by_formula(got, function, arguments, keywords)
            if isinstance(function, Formula)
            else _parts_by_code(got, function, arguments, keywords, contract)
        )
        tensors = {name: describe(name, value, as_is=True) for name, value in given.items()}
    order: dict[str, Any] = declaration_in({"contract": contract, "options": options})
    order["off_cpu"] = any(map(is_off_cpu, given.values()))
    if isinstance(function, Formula):  # whose text may leave its name to its file
        order["file"] = function.name.rpartition("-")[0] + ".toml"
    report = _Match(order | {"formula": text}, tensors, outputs, warnings)
    for listener in listeners:
        listener(report)
    return report


def assert_matches(
    got: Any, function: Callable[..., Any] | Formula, /, *arguments: Any, msg: Any = None, **keywords: Any
) -> Report:
    """`match`, in the place of assert_close: raises AssertionError with the report unless that is ok.

    `msg` is a text to put before the report, or a function that is given the report's text and returns the message.
    """
    __tracebackhide__ = True
    if not (msg is None or isinstance(msg, str) or callable(msg)):  # it is the formula's, as in message passing
        keywords, msg = keywords | {"msg": msg}, None
    report = match(got, function, *arguments, **keywords)
    if not report.ok:
        raise report._error(msg)
    return report


def given_by_name(
    op: Formula, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The inputs, and the options."""
    described = operator(name_of(op))
    if len(arguments) > len(described.by_position):
        raise InputError(f"{op.name} takes ({', '.join(described.by_position)})")
    given = dict(zip(described.by_position, arguments, strict=False))
    given |= {name if name in described.by_position else formula_name(name): one for name, one in keywords.items()}
    inputs = {name: value for name, value in given.items() if name in described.inputs}
    return inputs, {name: value for name, value in given.items() if name not in inputs}


def _parts_by_formula(got: Any, op: Formula, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> _Parts:
    described = operator(name_of(op))
    inputs, options = given_by_name(op, arguments, keywords)
    outputs = outputs_in(got, list(described.outputs))
    require_apart(outputs, inputs, described.views)
    return op.text, inputs | outputs, options, outputs, []


def _parts_by_code(
    got: Any, function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any], contract: Listed | None
) -> _Parts:
    from normcheck._tracing.in_hand import CallInHand, in_place_of_empty

    call = CallInHand(function, arguments, keywords)
    trace = call.traced(",".join(texts_of(contract or "")))
    # An argument that the formula updates beside its result is judged if it is given too.
    unjudged = list(trace.updates) if len(flat(got)) == len(trace.outputs) - len(trace.updates) > 0 else []
    names = [name for name in trace.outputs if name not in unjudged]
    outputs = outputs_in(got, names, trace.result if unjudged or not trace.updates else None)
    for name in names:
        like = trace.outputs[name]
        shape, dtype = tuple(outputs[name].shape), type_name(outputs[name].dtype)
        if shape != tuple(like.shape):
            raise InputError(f"{name} has the shape {shape}, and the formula gives {tuple(like.shape)}")
        if dtype == type_name(like.dtype) == "f64":  # a formula computes in f32
            outputs[name] = outputs[name].float() if is_torch(outputs[name]) else outputs[name].astype("float32")
        elif dtype != formula_type(like.dtype):
            raise InputError(f"{name} is in {dtype}, and the formula gives {type_name(like.dtype)}")
    # An argument that is only written to, such as `out`, has lost nothing.
    require_apart(outputs, {name: value for name, value in call.given.items() if trace.reads(name)}, trace.views)
    warnings = [
        f"the formula also updates {trace.updates[name]}, which is judged only if it is given after the result"
        for name in unjudged
    ]
    return call.file_for(trace)(names), call.inputs_of(trace) | in_place_of_empty(outputs), {}, outputs, warnings


def _decided(row: Mapping[str, Any]) -> str:
    return f"{100 * row['decided']:.4g}% of its elements were decided"


def details_of(row: Mapping[str, Any], failure: Mapping[str, Any]) -> dict[str, str]:
    is_measured = bool(row["max_abs"]) and math.isfinite(row["max_abs"]) and math.isfinite(row["score"])
    harm = failure.get("severity", {}).get("worst", {})
    good_bits = harm.get("good_bits", 0)
    found = {
        "extent": harm.get("extent"),
        "gain" if row["cause"] == "off on average" else "worst element": failure.get("worst"),
        "greatest absolute difference": is_measured and f"{row['max_abs']:g}",
        "accuracy": not failure["likely_cause"] and good_bits >= 1 and f"about {good_bits:.0f} bits are good",
        "likely cause": failure["likely_cause"],
        "if that is meant, add": failure["advice"],
    }
    return {label: text for label, text in found.items() if text}
