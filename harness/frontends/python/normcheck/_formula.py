"""Formulas: a few lines that are both the operator and the contract."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from normcheck import _core
from normcheck._arrays import describe, is_torch, type_name
from normcheck._core import InputError
from normcheck._kernel import Listed, declaration_in, texts_of
from normcheck._operator import Formula, operator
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
    """An operator for `check`, from PyTorch code or from a formula's file.

    Each input is described as in x="rows cols" or target="rows: index(cols)"; or else `example` holds arguments for a
    call. A module's parameters are inputs too.
    """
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
        return _added(writing.from_dimensions(function, inputs, types, conditions, name))
    if conditions:
        raise InputError("where goes with named dimensions; with an example, declare it for the kernel")
    return _added(writing.from_example(function, [example] if is_torch(example) else list(example), types, name))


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
        op = _added(text)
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
    tensors = [describe(name, value, has_flags=True) for name, value in (given | outputs).items()]
    order: dict[str, Any] = declaration_in({"contract": contract, "options": options})
    return Report(_core.call("judge", ops=[op.name], tensors=[saved for saved, _ in tensors], **order))


def assert_matches(got: Any, function: Callable[..., Any] | Formula, /, *arguments: Any, **keywords: Any) -> Report:
    """`match`, in the place of assert_close: raises AssertionError with the report unless that is ok."""
    __tracebackhide__ = True
    report = match(got, function, *arguments, **keywords)
    if not report.ok:
        raise AssertionError(f"\n{report}")
    return report


def _added(text: str) -> Formula:
    return Formula(_core.call("add_formula", text=text, file="the traced formula")["name"], text)


def _outputs_in(got: Any, names: list[str]) -> dict[str, Any]:
    values = list(got.values()) if isinstance(got, Mapping) else list(got) if isinstance(got, tuple | list) else [got]
    values = [value for value in values if value is not None]
    if len(values) != len(names) or not all(hasattr(value, "shape") for value in values):
        raise InputError(f"the formula gives ({', '.join(names)}), so give a tensor for each")
    return dict(got) if isinstance(got, Mapping) and got.keys() == {*names} else dict(zip(names, values, strict=True))
