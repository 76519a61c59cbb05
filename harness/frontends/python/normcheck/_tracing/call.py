"""One call of an operator, as a rule sees it."""

import functools
import string
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from normcheck._tracing.sizes import to_formula


class Writer(Protocol):
    is_all_set: bool  # no element of an empty tensor reaches an output, so zeros may stand for them

    def text(self, value: Any) -> str: ...
    def step(self, text: str) -> str: ...
    def cast(self, text: str, dtype: Any) -> str: ...


@functools.cache
def _defaults_of(operator: Any) -> dict[str, Any]:
    return {one.name: one.default_value for one in operator._schema.arguments}


@functools.lru_cache(1024)
def _fields_of(template: str) -> set[str]:
    return {name for _, name, _, _ in string.Formatter().parse(template) if name}


def arguments_of(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    defaults = _defaults_of(operator)
    return defaults | kwargs | dict(zip(defaults, args, strict=False))


class Call:
    """Its attributes are the operator's arguments by name, and `out`, which is the result or the first of them."""

    def __init__(
        self, writer: Writer, operator: Any, args: Sequence[Any], kwargs: dict[str, Any], results: list[Any]
    ) -> None:
        given = arguments_of(operator, args, kwargs)
        if operator.namespace == "prims":
            given |= zip(("self", "other"), args, strict=False)
        self.results, self.is_all_set = results, writer.is_all_set
        self._given = given | {"out": results[0], "step_": given.get("step")}
        self.text, self.step, self.cast = writer.text, writer.step, writer.cast

    def __getattr__(self, name: str) -> Any:
        return self._given.get(name)

    def fill(self, template: str) -> str:
        return template.format(**{name: self.text(self._given[name]) for name in _fields_of(template)})


Rule = str | Callable[[Call], str | tuple[str, ...]]


def shaped(text: str, like: Any, how: str = "reshape") -> str:
    return f"{how}({text}, [{', '.join(map(to_formula, like.shape))}])"


def as_result(call: Call, value: Any) -> str:
    """A tensor or a number, in the type of the result."""
    text = call.text(value)
    return text if getattr(value, "dtype", None) == call.out.dtype else call.cast(text, call.out.dtype)
