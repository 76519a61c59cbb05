"""An operator as the core describes it. Nothing in this package knows one by its name."""

import dataclasses
import os
from collections.abc import Collection
from typing import Any, TypeAlias

from normcheck import _core, _recorders
from normcheck._core import InputError

ROW_DIMS = "dims"  # the option that tells a row from the rest of a shape


@dataclasses.dataclass(frozen=True)
class Tensor:
    name: str
    is_output: bool
    is_main: bool
    is_saved: bool
    is_boolean: bool
    holds_integers: bool  # under the default options
    is_weight: bool
    is_usual: bool  # it is there under the default options
    feature: str  # of an optional output
    gradient_of: str
    view_of: str
    aliases: list[str]
    axes: list[str]  # if the operator names its dimensions


@dataclasses.dataclass(frozen=True)
class Option:
    name: str
    kind: str
    default: str
    feature: str
    is_told: bool
    aliases: list[str]

    def value_of(self, text: str) -> Any:
        """As a function gets it."""
        if self.kind == "flag":
            return text == "true"
        return float(text) if self.kind == "number" else int(text) if self.kind == "integer" else text


@dataclasses.dataclass(frozen=True)
class Formula:
    """An operator that `formula` has made. Printing it gives its file."""

    name: str
    """With a hash of the content, as case ids have it."""
    text: str
    _recorder: _recorders.Recorder | None = dataclasses.field(default=None, compare=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the file that the command's --op takes."""
        if self._recorder is not None and self._recorder.is_needed_because:
            raise InputError(
                f"no file holds all cases of {self.name}, since {self._recorder.is_needed_because}. Check from Python, "
                "where a kernel may also be a library; a saved run replays its failures with no Python"
            )
        _core.call("save_text", path=os.fspath(path), text=self.text)

    def __repr__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[Any, ...]:
        return added, (self.text, "the traced formula", self._recorder)


def added(text: str, file: str = "the traced formula", recorder: _recorders.Recorder | None = None) -> Formula:
    """Tells the core of a formula."""
    formula = Formula(_core.call("add_formula", text=text, file=file)["name"], text, recorder)
    name_of(formula)
    return formula


Op: TypeAlias = str | os.PathLike[str] | Formula


def name_of(op: Op) -> str:
    """A formula may also be given by its file."""
    if isinstance(op, Formula) and op._recorder is not None:
        _recorders.serve(op.name, op._recorder)
    return op.name if isinstance(op, Formula) else operator(os.fspath(op)).name


class Operator:
    def __init__(self, described: dict[str, Any]) -> None:
        self.name: str = described["name"]
        self.forward: str = described["forward"]
        self.backward: str = described["backward"]
        self.by_position: list[str] = described["by_position"]
        self.recomputing: str = described["recomputing"]
        self.autograd_contract: str = described["autograd_contract"]
        self.is_layer: bool = described["is_layer"]
        self.formula: str = described["formula"]
        self.overwrites: list[str] = described["overwrites"]
        tensors = [Tensor(**one) for one in described["tensors"]]
        self.inputs = {one.name: one for one in tensors if not one.is_output}
        # The weights that show how wide a layer is, each with that dimension.
        self.widths: dict[str, str] = {
            name: axis
            for name, axis in described["widths"].items()
            if name in self.inputs and self.inputs[name].is_weight
        }
        # In the order of a tuple: the main one, those that are due, and the optional ones.
        ranked = sorted(tensors, key=lambda one: (not one.is_main, bool(one.feature)))
        self.outputs = {one.name: one for one in ranked if one.is_output}
        self.options = {one["name"]: Option(**one) for one in described["options"]}
        self.main_input = next(one.name for one in self.inputs.values() if one.is_main)
        self.main_output = next(iter(self.outputs))
        self.views = {name: one.view_of for name, one in self.outputs.items() if one.view_of}
        # The outputs that are an input's new value, by that input.
        self.updates = {name: f"{name}_out" for name in self.inputs if f"{name}_out" in self.outputs}

    def aliases_among(self, names: Collection[str], shortest: int = 2) -> dict[str, str]:
        """Our name for each of `names` that is another name for something, such as weight for gamma."""
        found: dict[str, str] = {}
        described: list[Tensor | Option] = [*self.inputs.values(), *self.outputs.values(), *self.options.values()]
        for one in described:
            alias = next((alias for alias in one.aliases if alias in names and len(alias) >= shortest), None)
            if alias and one.name not in names:
                found[alias] = one.name
        return found


_described: dict[str, Operator] = {}


def operator(name: str) -> Operator:
    """A file, or a formula's name without its hash, is looked up each time, since it may stand for another by then."""
    if name not in _described:
        found = Operator(_core.call("operator", op=name))
        return _described.setdefault(found.name, found)
    return _described[name]


def operator_names() -> list[str]:
    return list(_core.call("operators")["names"])
