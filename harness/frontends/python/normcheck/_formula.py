"""Formulas: a few lines that are both the operator and the contract."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from normcheck._arrays import is_torch
from normcheck._core import InputError
from normcheck._dispatch import host_as_default, outside_callers_modes
from normcheck._kernel import Listed, texts_of
from normcheck._operator import Formula, operator


def formula(
    function: Callable[..., Any] | str | os.PathLike[str],
    /,
    *,
    example: Sequence[Any] | Any = None,
    dtypes: str | Iterable[Any] = ("f32", "bf16", "f16"),
    where: Listed = (),
    name: str | None = None,
    inputs: Callable[..., Mapping[str, Any]] | str | None = None,
    **described: str,
) -> Formula:
    """An operator for `check`, from PyTorch code, a formula's file or an ONNX model.

    Each input is described as in x="rows cols" or target="rows: index(cols)"; or else `example` holds arguments for a
    call. A module's parameters are inputs too. `inputs(rng, sizes...)` may make some of them, and gives those by name.
    """
    if isinstance(function, str | os.PathLike) and os.fspath(function).lower().endswith(".onnx"):
        from normcheck._onnx_formula import formula_in

        return formula_in(Path(function), name)
    if isinstance(function, str | os.PathLike):
        if not os.fspath(function).lower().endswith(".toml"):
            raise InputError(f"{function} is no formula's file, which ends in .toml; give an operator's name as op=")
        found = operator(os.fspath(function))
        return Formula(found.name, found.formula)
    if isinstance(inputs, str):  # an input of that name
        described, inputs = described | {"inputs": inputs}, None
    if inputs is not None and (not callable(inputs) or example is not None):
        raise InputError("inputs is a function of a generator and of named dimensions, as in lambda rng, m, k: {...}")
    if (example is None) == (not described) or not all(isinstance(one, str) for one in described.values()):
        raise InputError('give either the dimensions of each input, as in x="rows cols", or example=(x,)')
    types, conditions = texts_of(dtypes), texts_of(where)
    if not types or {*types} - {"f32", "bf16", "f16"}:
        raise InputError(f"dtypes are some of f32, bf16 and f16, not {types}")
    from normcheck._tracing import examples, signatures, writing

    if example is not None and conditions:
        raise InputError("where goes with named dimensions; with an example, declare it for the kernel")
    with outside_callers_modes(), host_as_default():
        if example is None:
            declared = signatures.from_dimensions(function, described, conditions, inputs)
        else:
            declared = examples.from_example(function, [example] if is_torch(example) else list(example))
        return writing.formula_for(declared, types, name)
