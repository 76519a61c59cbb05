"""Formulas: a few lines that are both the operator and the contract."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from normcheck import _core
from normcheck._arrays import describe, is_torch, type_name
from normcheck._core import InputError
from normcheck._kernel import Listed, declaration_in, texts_of
from normcheck._operator import Formula, added, operator
from normcheck._report import Report


def formula(
    function: Callable[..., Any] | str | os.PathLike[str],
    /,
    *,
    example: Sequence[Any] | Any = None,
    dtypes: str | Iterable[Any] = ("f32", "bf16", "f16"),
    where: Listed = (),
    name: str | None = None,
    **inputs: str,
) -> Formula:
    """An operator for `check`, from PyTorch code, a formula's file or an ONNX model.

    Each input is described as in x="rows cols" or target="rows: index(cols)"; or else `example` holds arguments for a
    call. A module's parameters are inputs too.
    """
    if isinstance(function, str | os.PathLike) and os.fspath(function).lower().endswith(".onnx"):
        from normcheck._onnx_formula import formula_in

        return formula_in(Path(function), name)
    if isinstance(function, str | os.PathLike):
        described = operator(os.fspath(function))
        if not described.formula:
            raise InputError(f"{function} is a stock operator; a formula's file ends in .toml")
        return Formula(described.name, described.formula)
    if (example is None) == (not inputs) or not all(isinstance(one, str) for one in inputs.values()):
        raise InputError('give either the dimensions of each input, as in x="rows cols", or example=(x,)')
    types, conditions = texts_of(dtypes), texts_of(where)
    if not types or {*types} - {"f32", "bf16", "f16"}:
        raise InputError(f"dtypes are some of f32, bf16 and f16, not {types}")
    from normcheck._tracing import writing

    if example is None:
        return added(writing.from_dimensions(function, inputs, types, conditions, name))
    if conditions:
        raise InputError("where goes with named dimensions; with an example, declare it for the kernel")
    return added(writing.from_example(function, [example] if is_torch(example) else list(example), types, name))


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
    likes: Mapping[str, Any] = {}
    if isinstance(function, Formula):
        op = function
        if len(arguments) > len(operator(op.name).by_position):
            raise InputError(f"{op.name} takes ({', '.join(operator(op.name).by_position)})")
        given = dict(zip(operator(op.name).by_position, arguments, strict=False)) | keywords
    else:
        from normcheck._tracing import writing

        text, given, likes = writing.from_tensors(function, arguments, keywords)
        op = added(text)
    described = operator(op.name)
    outputs = _outputs_in(got, list(described.outputs))
    for name, like in likes.items():
        if tuple(outputs[name].shape) != tuple(like.shape):
            raise InputError(
                f"{name} has the shape {tuple(outputs[name].shape)}, and the formula gives {tuple(like.shape)}"
            )
        if type_name(outputs[name].dtype) != type_name(like.dtype).replace("f64", "f32"):
            raise InputError(
                f"{name} is in {type_name(outputs[name].dtype)}, and the formula gives {type_name(like.dtype)}"
            )
    options = {name: given.pop(name) for name in list(given) if name not in described.inputs}
    order: dict[str, Any] = declaration_in({"contract": contract, "options": options})
    tensors = {name: describe(name, value, has_flags=True) for name, value in (given | outputs).items()}

    def judged(*names: str) -> dict[str, Any]:
        return _core.call("judge", ops=[op.name], tensors=[tensors[name][0] for name in (*given, *names)], **order)

    reply = judged(*outputs)
    # A run tells of outputs that fail alike only once.
    text = _summary(Report(reply), op, outputs, lambda name: Report(judged(name) if len(outputs) > 1 else reply))
    return Report(reply | {"text": text})


def assert_matches(got: Any, function: Callable[..., Any] | Formula, /, *arguments: Any, **keywords: Any) -> Report:
    """`match`, in the place of assert_close: raises AssertionError with the report unless that is ok."""
    __tracebackhide__ = True
    report = match(got, function, *arguments, **keywords)
    if not report.ok:
        raise AssertionError(f"\n{report}")
    return report


def _summary(report: Report, op: Formula, outputs: Mapping[str, Any], alone: Callable[[str], Report]) -> str:
    """A sweep's summary counts cases and kernels, and here there is one of each."""
    formula = op.name.rpartition("-")[0]
    lines = []
    for row in report.rows:
        got = outputs[row["output"]]
        title = f"{row['output']} ({type_name(got.dtype)}, {'x'.join(map(str, got.shape)) or 'a scalar'})"
        if row["verdict"] == "pass":
            lines.append(f"{title} matches {formula}")
        elif row["verdict"] == "undecided":
            lines.append(f"{title} is undecided: the bounds of {formula} are so wide here that {row['cause']}")
        else:
            lines += [
                f"{title} does not match {formula}: {row['cause']}",
                *_details(row, alone(row["output"]).failures[0]),
            ]
    if not report.ok and all(row["verdict"] == "pass" for row in report.rows):
        lines.append(f"Nothing was judged: no element of {formula} is finite and has a bound for these arguments")
    lines += [f"WARN  {warning}" for warning in report.warnings if report.ok]
    return "\n".join([*lines, "PASSED" if report.ok else "FAILED"])


def _details(row: Mapping[str, Any], failure: Mapping[str, Any]) -> list[str]:
    is_measured = bool(row["max_abs"]) and math.isfinite(row["max_abs"]) and math.isfinite(row["score"])
    found = {
        "worst element": failure.get("worst"),
        "greatest absolute difference": is_measured and f"{row['max_abs']:g}",
        "likely cause": failure["likely_cause"],
        "if that is meant, add": failure["advice"],
    }
    return [f"  {label}: {text}" for label, text in found.items() if text]


def _outputs_in(got: Any, names: list[str]) -> dict[str, Any]:
    values = list(got.values()) if isinstance(got, Mapping) else list(got) if isinstance(got, tuple | list) else [got]
    values = [value for value in values if value is not None]
    if len(values) != len(names) or not all(hasattr(value, "shape") for value in values):
        raise InputError(f"the formula gives ({', '.join(names)}), so give a tensor for each")
    return dict(got) if isinstance(got, Mapping) and got.keys() == {*names} else dict(zip(names, values, strict=True))
