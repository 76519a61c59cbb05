"""Sizes as symbols, so that one trace holds for all of them."""

import bisect
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch._dynamo.source import ConstantSource
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

from normcheck._core import InputError
from normcheck._tracing.lines import literal

_INFIX = {"Add": "+", "Mul": "*", "FloorDiv": "//", "CleanDiv": "//", "Mod": "%", "PythonMod": "%", "Pow": "**"}
_INFIX |= {"FloatPow": "**", "PowByNatural": "**", "IntTrueDiv": "/", "FloatTrueDiv": "/"}
_CALLS = {"Max": "maximum", "Min": "minimum", "FloorToInt": "floor", "CeilToInt": "ceil", "TruncToInt": "trunc"}
_CALLS |= {"floor": "floor", "ceiling": "ceil", "OpaqueUnaryFn_sqrt": "sqrt", "ToFloat": "", "Identity": ""}


def _to_formula(expression: Any) -> str:
    if expression.is_Symbol:
        return f"${expression}"
    if expression.is_Number:
        return str(expression) if expression.is_Integer else repr(float(expression))
    kind, parts = type(expression).__name__, [_to_formula(part) for part in expression.args]
    if kind in _INFIX:
        return "(" + f" {_INFIX[kind]} ".join(f"({part})" if part[0] == "-" else part for part in parts) + ")"
    if kind in _CALLS and len(parts) <= 2:
        return f"{_CALLS[kind]}({', '.join(parts)})"
    raise InputError(f"a size is worked out with {kind}, which a formula does not have")


def to_formula(number: Any) -> str:
    """A size, or any plain number. A symbol in it stands as $NAME until the trace has ended."""
    if isinstance(number, torch.SymInt | torch.SymFloat):
        return _to_formula(number.node.expr)
    return literal(number)


def _holds(guards: Iterable[Any], sizes: Mapping[Any, int]) -> bool:
    try:
        return all(guard.subs(sizes) for guard in guards)
    except (ZeroDivisionError, AssertionError, TypeError):
        return False


class Sizes:
    def __init__(self) -> None:
        self.environment = ShapeEnv(duck_shape=False)
        self.named: dict[str, Any] = {}
        self._examples: dict[Any, int] = {}
        self._names: dict[str, str] = {}

    def add(self, name: str, example: int) -> Any:
        if example < 2:
            return self.named.setdefault(name, example)
        symbol = self.environment.create_symbol(example, ConstantSource(name), DimDynamic.DYNAMIC)
        self._examples[symbol] = example
        self._names[str(symbol)] = name
        return self.named.setdefault(name, self.environment.create_symintnode(symbol, hint=example))

    def resolved(self, text: str) -> str:
        """With each symbol's name, or with what the code has tied it to."""
        tied = {str(symbol): _to_formula(self.environment.replace(symbol)) for symbol in self._examples}
        text = re.sub(r"\$(\w+)", lambda found: tied[found[1]], text)
        return re.sub(r"\$(\w+)", lambda found: self._names[found[1]], text)

    def is_free(self, name: str) -> bool:
        """The code has tied it neither to a number nor to another size."""
        return self.resolved(to_formula(self.named[name])) == name

    def unlike_examples(self, sizes: Mapping[str, int]) -> list[dict[str, int]]:
        """Sizes near these, at each of which a test of sizes that the code has made goes the other way."""
        values = {symbol: sizes[self._names[str(symbol)]] for symbol in self._examples}
        found = []
        for guard in dict.fromkeys(guard.expr for guard in self.environment.guards):
            numbers = {abs(int(one)) for one in guard.atoms() if one.is_Integer} | {*values.values()}
            near = sorted({max(number + step, 2) for number in numbers for step in (-1, 0, 1)})
            for symbol in sorted(guard.free_symbols & values.keys(), key=str):
                size = next((size for size in near if not _holds([guard], values | {symbol: size})), None)
                found += [] if size is None else [{**sizes, self._names[str(symbol)]: size}]
        return found

    def conditions(self) -> list[str]:
        """The sizes for which the code takes the same path as it has for the examples."""
        free = [symbol for symbol in self._examples if self.environment.replace(symbol) == symbol]
        return [condition for symbol in free for condition in self._conditions_on(symbol)]

    def _conditions_on(self, symbol: Any) -> list[str]:
        name, example = self._names[str(symbol)], self._examples[symbol]
        guards = [self.environment.replace(guard.expr) for guard in self.environment.guards]
        guards = [guard for guard in guards if symbol in guard.free_symbols]

        def holds(size: int) -> bool:
            return _holds(guards, self._examples | {symbol: size})

        divisors = (step for step in range(1, example + 1) if example % step == 0)
        steps = (s for s in divisors if any(all(holds(example + k * way * s) for k in (1, 2, 3)) for way in (1, -1)))
        step = next(steps, None)
        if step is None:
            return [f"{name}=={example}"]
        below = range(step * math.ceil(2 / step), example + 1, step)
        above = range(example, max(example, 1 << 20) + 1, step)
        least = below[0] if holds(below[0]) else below[bisect.bisect_left(below, True, key=holds)]
        limits = [f"{name}%{step}==0"] * (step > 1) + [f"{name}>={least}"] * (least > max(step, 2))
        if not holds(above[-1]):
            limits.append(f"{name}<={above[bisect.bisect_left(above, True, key=lambda size: not holds(size)) - 1]}")
        return limits
