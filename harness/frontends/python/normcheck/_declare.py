from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from normcheck._core import InputError
from normcheck._kernel import Fields, Kernel, of_function, require_fields, with_fields
from normcheck._module import as_built
from normcheck._operator import Op, name_of, operator

if TYPE_CHECKING:
    from typing_extensions import Unpack


def kernel(function: Callable[..., Any], op: Op | None = None, **fields: Unpack[Fields]) -> Kernel:
    """Declares what a function computes, and its limits and habits, for `check` or for `--impl python:...`.

    Given a Kernel, it adds to that one's declaration.
    """
    require_fields(fields)
    op = None if op is None else name_of(op)
    base = function if isinstance(function, Kernel) else _plain(function, op)
    if op not in (None, base.op):
        raise InputError(f"{base.name} is a kernel for {base.op}, not for {op}")
    return with_fields(base, fields)


def _plain(function: Callable[..., Any], op: str | None) -> Kernel:
    if not callable(function):
        raise InputError(f"a kernel is a function, and this is a {type(function).__name__}")
    if op is None:
        raise InputError('say what the function computes, as in op="rms_norm"')
    if not hasattr(function, "named_parameters"):
        return of_function(function, op)
    if isinstance(function, type):
        raise InputError(f"{function.__name__} is a class; check normcheck.module({function.__name__}, op={op!r})")
    return as_built(function, operator(op))
