"""An operator as the core describes it. Nothing in this package knows one by its name."""

import dataclasses
import functools
from collections.abc import Collection
from typing import Any

from normcheck import _core


@dataclasses.dataclass(frozen=True)
class Tensor:
    name: str
    is_output: bool
    is_main: bool
    is_saved: bool
    is_weight: bool
    is_usual: bool  # it is there under the default options
    feature: str  # of an optional output
    gradient_of: str
    aliases: list[str]


@dataclasses.dataclass(frozen=True)
class Option:
    name: str
    kind: str
    default: str
    feature: str
    is_told: bool
    aliases: list[str]


class Operator:
    def __init__(self, described: dict[str, Any]) -> None:
        self.name: str = described["name"]
        self.forward: str = described["forward"]
        self.backward: str = described["backward"]
        self.by_position: list[str] = described["by_position"]
        self.recomputing: str = described["recomputing"]
        self.autograd_contract: str = described["autograd_contract"]
        self.is_layer: bool = described["is_layer"]
        tensors = [Tensor(**one) for one in described["tensors"]]
        self.inputs = {one.name: one for one in tensors if not one.is_output}
        # In the order of a tuple: the main one, those that are due, and the optional ones.
        ranked = sorted(tensors, key=lambda one: (not one.is_main, bool(one.feature)))
        self.outputs = {one.name: one for one in ranked if one.is_output}
        self.options = {one["name"]: Option(**one) for one in described["options"]}
        self.main_input = next(one.name for one in self.inputs.values() if one.is_main)
        self.main_output = next(iter(self.outputs))

    def aliases_among(self, names: Collection[str], shortest: int = 2) -> dict[str, str]:
        """Our name for each of `names` that is another name for something, such as weight for gamma."""
        found: dict[str, str] = {}
        described: list[Tensor | Option] = [*self.inputs.values(), *self.outputs.values(), *self.options.values()]
        for one in described:
            alias = next((alias for alias in one.aliases if alias in names and len(alias) >= shortest), None)
            if alias and one.name not in names:
                found[alias] = one.name
        return found


@functools.cache
def operator(name: str) -> Operator:
    return Operator(_core.call("operator", op=name))


def operators() -> list[Operator]:
    return [operator(name) for name in _core.call("operators")["names"]]
