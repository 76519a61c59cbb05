"""A function's traces for each dtype, with symbols for its sizes and its options."""

import contextlib
import dataclasses
import re
from collections.abc import Mapping, Sequence

from normcheck._core import InputError
from normcheck._tracing.code import torch_type
from normcheck._tracing.drawing import draw
from normcheck._tracing.file import Trace
from normcheck._tracing.signatures import NAME, Declared
from normcheck._tracing.sizes import Sizes, to_formula
from normcheck._tracing.symbolic import SymbolicTracer


@dataclasses.dataclass
class Symbolic:
    """One trace for each dtype."""

    traces: dict[str, Trace]
    sizes: Sizes | None
    options: list[str]  # that its lines name
    has_empty: bool


def _trace(
    declared: Declared, dtype: str, examples: Mapping[str, int] | None, stand_ins: Mapping[str, float], is_all_set: bool
) -> tuple[Trace, Sizes | None, bool]:
    """Without `examples`, the sizes are those of the user's example. Some operators take only numbers."""
    sizes = None if examples is None else Sizes()
    named = (
        {name: sizes.add(name, size) for name, size in examples.items()} if sizes and examples else declared.examples
    )
    tracer = SymbolicTracer(torch_type(dtype), sizes, options={value: name for name, value in stand_ins.items()})
    tracer.is_all_set = is_all_set
    trace = declared.code(dtype, stand_ins).traced(tracer, declared.shaped(named), sizes)
    # A dimension that has one size is written as that number, in the domains too.
    spelling = {name: sizes.resolved(to_formula(size)) if sizes else str(size) for name, size in named.items()}

    def resolved(arguments: re.Match[str]) -> str:
        return NAME.sub(lambda one: spelling.get(one[0], one[0]), arguments[0])

    trace.inputs = [re.sub(r"(?<=\().*(?=\))", resolved, line) for line in trace.inputs]
    return trace, sizes, any("empty" in one.__name__ for one in tracer.operators)


def traced_for_each(
    declared: Declared, dtypes: Sequence[str], examples: Mapping[str, int] | None, is_all_set: bool = True
) -> Symbolic:
    """A number is an option of the lines if they are the same for two odd values of it."""
    numbers = [name for name, default in declared.options.items() if type(default) is float and default]

    def stand_ins(names: Sequence[str], factor: float) -> dict[str, float]:
        return {name: declared.options[name] * (factor + numbers.index(name) / 1009) for name in names}

    def is_option(name: str) -> bool:
        with contextlib.suppress(InputError):
            one, other = (
                _trace(declared, dtypes[0], examples, stand_ins([name], k), is_all_set)[0] for k in (0.137, 0.931)
            )
            return one.lines == other.lines and one.reads(name)
        return False

    options = list(filter(is_option, numbers))
    found = {dtype: _trace(declared, dtype, examples, stand_ins(options, 0.931), is_all_set) for dtype in dtypes}
    _, sizes, has_empty = found[dtypes[0]]
    return Symbolic({dtype: trace for dtype, (trace, *_) in found.items()}, sizes, options, has_empty)


def likely_sizes(declared: Declared, symbolic: Symbolic | None) -> dict[str, int]:
    """The least sizes from 4 on that meet what the trace asks for."""
    if symbolic is None or symbolic.sizes is None or declared.is_from_example:
        return declared.examples
    conditions = [*declared.where, *next(iter(symbolic.traces.values())).where]
    with contextlib.suppress(InputError):
        least = draw(declared, conditions, dict.fromkeys(declared.examples, 4), "f32", 1)["sizes"]
        return {name: least[name] if symbolic.sizes.is_free(name) else size for name, size in declared.examples.items()}
    return declared.examples


def related(examples: Mapping[str, int], conditions: Sequence[str]) -> dict[str, int]:
    """Raised to meet the conditions between dimensions."""
    sizes = dict(examples)
    for found in filter(
        None, (re.fullmatch(r"(\w+)(%|==|>=?|<=?)([^\W\d]\w*)(==0)?", one.replace(" ", "")) for one in conditions)
    ):
        large, small = (found[3], found[1]) if found[2][0] == "<" else (found[1], found[3])
        if {large, small} <= sizes.keys():
            sizes[large] = sizes[small] * (1 if found[2] == "==" else 3)
    return sizes
