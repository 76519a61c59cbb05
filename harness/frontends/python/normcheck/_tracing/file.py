"""The text of a formula's file. It needs no PyTorch, and serves ONNX graphs too."""

import dataclasses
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

    def reads(self, name: str) -> bool:
        return any(re.search(rf"\b{name}\b(?!\()", line.partition("#")[0].partition("=")[2]) for line in self.lines)

    def skeleton(self) -> list[str]:
        """What it computes, whatever its casts and its lines."""
        words = re.findall(r"[\w.]+|[-+*/@<>]", re.sub(r"#.*", "", "\n".join(self.lines)))
        return sorted(word for word in words if not re.fullmatch(r"t\d+|dtype|f32", word))


def file_of(name: str, traces: dict[str, Trace], where: Sequence[str] = ()) -> str:
    """One text serves all dtypes if they differ only in the casts that f32 does not need."""
    narrow = [trace for dtype, trace in traces.items() if dtype != "f32"] or list(traces.values())
    first = narrow[0]
    is_shared = all(one.lines == first.lines for one in narrow) and (len(narrow) > 1 or len(traces) == 1)
    is_shared = is_shared and all(one.skeleton() == first.skeleton() for one in traces.values())
    conditions = list(dict.fromkeys([*where, *(one for trace in traces.values() for one in trace.where)]))
    head = {"name": identifier(name), "dtypes": list(traces), "where": conditions, "outputs": list(first.outputs)}
    keys = {"formula": first} if is_shared else {f"formula.{dtype}": trace for dtype, trace in traces.items()}
    parts = ["version = 1", *(f"{key} = {json.dumps(value)}" for key, value in head.items() if value)]
    for key, trace in keys.items():
        parts += [f"{key} = '''", *(line.replace("'", "") for line in trace.lines), "'''"]
    return "\n".join([*parts, "", "[inputs]", *first.inputs, ""])
