"""The text of a formula's file. It needs no PyTorch, and serves ONNX graphs too."""

import dataclasses
import functools
import json
import re
from collections.abc import Sequence
from typing import Any

from normcheck._names import identifier

LARGEST_TABLE = 1 << 17


@dataclasses.dataclass
class Trace:
    inputs: list[str]
    where: list[str]
    outputs: dict[str, Any]
    lines: list[str]
    result: Any = None  # as the function returned it
    views: dict[str, str] = dataclasses.field(default_factory=dict)  # the outputs that are one, with their inputs

    updates: dict[str, str] = dataclasses.field(default_factory=dict)  # the outputs that are an input's new value
    overwrites: list[str] = dataclasses.field(default_factory=list)  # the inputs that it writes to
    sides: list[list[str]] = dataclasses.field(default_factory=list)  # the lines on the other sides of near ties
    sides_cover: str = ""

    @functools.cached_property
    def words(self) -> set[str]:
        """The names and the functions that it uses; the latter with their bracket."""
        lines = [*self.lines, *(line for side in self.sides for line in side)]
        return set(re.findall(r"\b[a-zA-Z_]\w*\(?|@", re.sub(r"(?m)^\w+ =|#.*", "", "\n".join(lines))))

    def reads(self, name: str) -> bool:
        return name in self.words

    def skeleton(self) -> list[str]:
        """What it computes, whatever its casts and its lines."""
        words = re.findall(r"[\w.]+|[-+*/@<>]", re.sub(r"#.*", "", "\n".join(self.lines)))
        return sorted(word for word in words if not re.fullmatch(r"t\d+|dtype|f32", word))


def _quoted(lines: Sequence[str], before: str = "") -> list[str]:
    return [f"{before}'''", *(line.replace("'", "") for line in lines), "'''"]


def file_of(name: str, traces: dict[str, Trace], where: Sequence[str] = (), tables: Sequence[str] = ()) -> str:
    """One text serves all dtypes if they differ only in the casts that f32 does not need."""
    narrow = [trace for dtype, trace in traces.items() if dtype != "f32"] or list(traces.values())
    first = narrow[0]
    is_shared = all(one.lines == first.lines for one in narrow) and (len(narrow) > 1 or len(traces) == 1)
    is_shared = is_shared and all(one.skeleton() == first.skeleton() for one in traces.values())
    conditions = list(dict.fromkeys([*where, *(one for trace in traces.values() for one in trace.where)]))
    head = {"name": identifier(name), "dtypes": list(traces), "where": conditions, "outputs": list(first.outputs)}
    head |= {"overwrites": first.overwrites, "sides_cover": first.sides_cover}
    keys = {"formula": first} if is_shared else {f"formula.{dtype}": trace for dtype, trace in traces.items()}
    parts = ["version = 1", *(f"{key} = {json.dumps(value)}" for key, value in head.items() if value)]
    for key, trace in keys.items():
        parts += _quoted(trace.lines, f"{key} = ")
    if first.sides:
        parts += ["sides = [", *(part for side in first.sides for part in [*_quoted(side), ","]), "]"]
    return "\n".join([*parts, "", "[inputs]", *first.inputs, *tables, ""])
