"""A function of tensors, and the ways to run it: for its trace, for its recording, and for its values in float64."""

import contextlib
import csv
import dataclasses
import io
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from normcheck import _core
from normcheck._arrays import THEIRS, describe, formula_type
from normcheck._core import InputError
from normcheck._names import formula_name, free_name
from normcheck._recorders import Unrecorded
from normcheck._tracing.autocast import as_on
from normcheck._tracing.file import Trace, file_of
from normcheck._tracing.recording import NeedsExactValues, Recording
from normcheck._tracing.sizes import Sizes, to_formula
from normcheck._tracing.state import untouched
from normcheck._tracing.symbolic import SymbolicTracer
from normcheck._tracing.tracer import UNAVAILABLE, explained
from normcheck._tracing.values import ExactValues, Reading, Running, Values, key_of


class Raised(Unrecorded):
    """The code itself raises on these arguments."""


@dataclasses.dataclass
class Input:
    name: str
    shape: Sequence[Any]
    dtype: Any  # None for the case's
    traits: str = ""

    def line(self, axes: Sequence[Any]) -> str:
        traits = ", ".join(filter(None, [self.dtype and formula_type(self.dtype), self.traits]))
        return f"{self.name} = {json.dumps(' '.join(map(str, axes)) + ': ' * bool(traits) + traits)}"


def torch_type(name: str) -> Any:
    return torch.bool if name == "bool" else getattr(torch, THEIRS[name][0])


def fixed_input(name: str, tensor: Any, base: Any, has_gradient: bool = False) -> Input:
    traits = ["index(1)"] * (tensor.dtype == torch.int64) + ["constant"] * (not has_gradient)
    return Input(name, tensor.shape, None if tensor.dtype == base else tensor.dtype, ", ".join(traits))


def named_outputs(result: Any, updated: Mapping[str, Any], taken: set[str]) -> tuple[dict[str, Any], dict[str, str]]:
    """Also gives the inputs by the outputs that are their new values."""
    tensors = [one for one in tree_leaves(result) if one is not None]
    if not (tensors or updated) or not all(isinstance(one, torch.Tensor) for one in tensors):
        raise InputError("a formula returns a tensor, or a tuple or a dict of tensors; or it writes to its arguments")
    is_named = isinstance(result, Mapping) and len(result) == len(tensors)
    outputs: dict[str, Any] = {}
    for key, tensor in zip(
        result if is_named else "y" if len(tensors) == 1 else range(len(tensors)), tensors, strict=True
    ):
        name = formula_name(key)
        outputs[free_name(name + "_out" * (name in taken), taken | {*outputs})] = tensor
    updates = {f"{name}_out": name for name in updated if f"{name}_out" not in taken | {*outputs}}
    return outputs | {new: updated[old] for new, old in updates.items()}, updates


@contextlib.contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except (NeedsExactValues, InterruptedError):
        raise
    except Exception as error:
        place, cause = explained(error)
        if isinstance(error, InputError) and not isinstance(error, Unrecorded):
            raise InputError(f"{place}{': ' * bool(place)}the formula cannot be traced: {cause}") from error
        raise Raised(
            f"{place}{': ' * bool(place)}{'' if isinstance(error, Unrecorded) else 'the formula raises '}{cause}"
        ) from error


def _finished(
    tracer: Any, ran: tuple[Any, dict[str, Any], list[str]], inputs: list[Input], sizes: Sizes | None, more: set[str]
) -> Trace:
    result, changed, returned = ran
    taken = {one.name for one in inputs} | set(sizes.named if sizes else ()) | more
    outputs, updates = named_outputs(
        result, {name: one for name, one in changed.items() if name not in returned}, taken
    )
    resolved = sizes.resolved if sizes else str
    # Of an empty tensor there is only its shape to know.
    texts = {name: tracer.text(one) if sizes or one.numel() else tracer.step("i64(0)") for name, one in outputs.items()}
    lines = tracer.lines.written(texts, taken | {*outputs})
    for line in (line for line in lines if UNAVAILABLE in line):
        raise InputError(f"{line.rpartition('# ')[2]}: a formula does not have a norm's saved statistics")
    declared = [one.line([resolved(to_formula(size)).replace(" ", "") for size in one.shape]) for one in inputs]
    views = {name: base for name, tensor in outputs.items() if (base := tracer.input_behind(tensor))}
    conditions = sizes.conditions() if sizes else []
    return Trace(declared, conditions, outputs, list(map(resolved, lines)), result, views, updates, list(changed))


def disagreement(text: str, tensors: Mapping[str, Any]) -> str:
    """Why a formula does not give these outputs from these inputs. Empty if it does."""
    described = [describe(name, one, as_is=True) for name, one in tensors.items()]
    try:
        reply = _core.call("judge", formula=text, tensors=[entry for entry, _ in described], only_verdicts=True)
    except InputError as error:
        return str(error)
    wrong = [
        row["output"] for row in csv.DictReader(io.StringIO(reply["files"]["accuracy.csv"])) if row["verdict"] == "fail"
    ]
    return f"its trace gives another {wrong[0]} than the code does in float64" if wrong else ""


class Code:
    """`function` takes the tensors by position. `roots` lead to all that it may store something in. `device` is the
    kind that the tensors stand for, if that is known."""

    def __init__(
        self, function: Callable[..., Any], roots: Any, dtype: Any, device: str, names: set[str] | None = None
    ) -> None:
        self.function = as_on(device)(function)
        self.dtype = dtype
        self._roots = roots
        self._names = names or set()  # that its lines and its outputs cannot have, beside those of the inputs

    def traced(self, tracer: SymbolicTracer, inputs: list[Input], sizes: Sizes | None = None) -> Trace:
        """The tracer's `capture` may add to the inputs meanwhile."""
        fakes = {one.name: tracer.input(one.name, one.shape, one.dtype or self.dtype) for one in inputs}
        with _explaining(), untouched(self._roots):
            ran = tracer.run(self.function, fakes)
        return _finished(tracer, ran, inputs, sizes, self._names)

    def recorded(
        self,
        inputs: list[Input],
        tensors: Mapping[str, Any],
        capture: Callable[[Any], str] | None = None,
        is_exact: bool = False,
        forced: Any = None,
    ) -> tuple[Trace, Recording]:
        recording = Recording(self.dtype, is_exact, capture, forced)
        learning = {one.name for one in inputs if "constant" not in one.traits}
        own = {
            name: recording.input(name, one, name in learning and one.is_floating_point())
            for name, one in tensors.items()
        }
        try:
            with _explaining(), untouched(self._roots):
                ran = recording.run(self.function, own)
        except NeedsExactValues:
            return self.recorded(inputs, tensors, capture, True)
        return _finished(recording, ran, inputs, None, self._names | {*tensors}), recording

    def add_sides(
        self,
        trace: Trace,
        recording: Recording,
        again: Callable[[Any], Trace],
        inputs: Mapping[str, Any],
        contract: str,
    ) -> None:
        """Records the code `again` for each other way in which its near ties may go."""
        if not recording.assumed:
            return
        described = [describe(name, one, as_is=True) for name, one in inputs.items()]
        text = file_of("recorded", {formula_type(self.dtype): trace})
        found = _core.call("other_sides", formula=text, contract=contract, tensors=[entry for entry, _ in described])
        keys = [recording.assumed[number] for number in sorted(recording.assumed)]
        trace.sides_cover = found["cover"]
        for side in found["sides"]:
            try:
                other = again({keys[number]: values for number, values in side})
            except Raised:
                continue  # no kernel can take that side
            if [one.shape for one in other.outputs.values()] != [
                one.shape for one in trace.outputs.values()
            ] or other.inputs != trace.inputs:
                trace.sides_cover = "some"
            elif other.lines not in trace.sides:
                trace.sides.append(other.lines)
        vars(trace).pop("words", None)

    def run(
        self,
        tensors: Mapping[str, Any],
        is_exact: bool = True,
        note: Any = None,
        foreign: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Its outputs. `foreign` are the tensors that it has from elsewhere, by their names as inputs."""
        values = ExactValues() if is_exact else Values()
        own = {name: values.copy_of(one) for name, one in tensors.items()}
        running, reading = Running(values, note), Reading(lambda tensor: values.exact(values.own(tensor)))
        with _explaining(), untouched(self._roots), torch.inference_mode(False), torch.enable_grad(), running, reading:
            result = self.function(*own.values())
        own |= {name: values.own(one) for name, one in (foreign or {}).items() if result is None}
        changed = {name: one for name, one in own.items() if one.numel() and key_of(one) in running.written}
        updated = {name: one for name, one in changed.items() if not any(one is leaf for leaf in tree_leaves(result))}
        outputs, _ = named_outputs(result, updated, {*tensors, *(foreign or ())} | self._names)
        outputs = {name: values.own(one).detach() for name, one in outputs.items()}
        return {name: one.float() if one.dtype == torch.float64 else one for name, one in outputs.items()}
