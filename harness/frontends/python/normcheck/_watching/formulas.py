"""From a program, or from what the user gives, to its formula."""

import collections
import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch

from normcheck._arrays import formula_type
from normcheck._core import InputError
from normcheck._dispatch import host_as_default
from normcheck._match import given_by_name
from normcheck._operator import Formula, name_of, operator
from normcheck._pairing import outputs_in
from normcheck._tracing.autocast import device_of
from normcheck._tracing.code import torch_type
from normcheck._tracing.in_hand import CallInHand
from normcheck._watching.program import Program
from normcheck._watching.statement import Stated

_MOST_KEPT = 1024


@dataclasses.dataclass
class _Traced:
    """It has none of a call's own tensors."""

    text_for: Callable[..., str]
    inputs: dict[str, Any]  # None for those that each call has its own of
    outputs: dict[str, tuple[str, Any]]
    shapes: dict[str, Any]


_known: collections.OrderedDict[Any, _Traced | str] = collections.OrderedDict()


def _traced(call: CallInHand, contract: str, own: Collection[str], needs_values: bool = False) -> _Traced:
    """It is not checked against the code in float64, since the kernel that is in doubt might run there too."""
    with host_as_default():
        trace = call.traced(contract, is_checked=False, needs_values=needs_values)
    inputs, file = call.inputs_of(trace), call.file_for(trace)
    inputs = {name: one for name, one in inputs.items() if trace.reads(name)} or dict([*inputs.items()][:1])
    lines = {name: line for line in call.declared(trace).inputs if (name := line.partition(" ")[0]) in inputs}

    steps, sides = trace.lines, trace.sides

    @functools.cache
    def text_for(outputs: tuple[str, ...], learning: tuple[str, ...], wide: tuple[str, ...]) -> str:
        declared = [
            line
            if name in learning or "constant" in line
            else line[:-1] + (", " if ":" in line else ": ") + 'constant"'
            for name, line in lines.items()
        ]
        casts = [f"{name} = f32({name})" for name in wide]
        return file(outputs, inputs=declared, lines=steps + casts, sides=[side + casts for side in sides])

    # A result that is empty is one that the formula leaves out, such as a kernel's seed.
    given = [(key, *one) for key, one in zip(trace.result, trace.outputs.items(), strict=False) if one[1].numel()]
    return _Traced(
        text_for,
        {name: None if name in own else one for name, one in inputs.items()},
        {
            key: (name, torch_type("bool" if one.dtype == torch.bool else formula_type(one.dtype)))
            for key, name, one in given
        },
        {key: tuple(one.shape) for key, _, one in given},
    )


def _stated(traced: _Traced, tensors: Mapping[str, Any], got: Mapping[str, Any]) -> Stated:
    inputs = {name: tensors[name] if one is None else one for name, one in traced.inputs.items()}
    inputs = {name: one.float() if one.dtype == torch.float64 else one for name, one in inputs.items()}
    outputs = {key: one for key, one in traced.outputs.items() if traced.shapes[key] == got[key].shape}
    first = next(iter(got))
    if first not in outputs:
        raise InputError(f"{first} has the shape {tuple(got[first].shape)}, and its formula gives another")
    return Stated(traced.text_for, inputs, outputs)


def formula_of(program: Program, got: Mapping[str, Any], contract: str, learning: Collection[str] = ()) -> Stated:
    """`learning` are the inputs that may have a gradient."""
    tensors = {one.name: one.value for one in program.inputs}
    key = (*program.key(), *learning)
    traced = _known.pop(key, None)
    is_lasting = True
    if traced is None:
        given = {name: one.detach().requires_grad_() if name in learning else one for name, one in tensors.items()}
        # A user's function may read other things the next time.
        is_lasting = all(_is_ours(step.function) for step in program.steps)
        try:
            call = CallInHand(program, (), given, has_gradients=True)
            needs_values = any(step.writes and not step.is_seen for step in program.steps)
            with torch._C._DisableAutocast():  # whose casts are among the steps
                traced = _traced(call, contract, tensors, needs_values)
            is_lasting = is_lasting and not call.is_recorded
        except InputError as error:
            traced = str(error)
    if is_lasting:
        _known[key] = traced
    if len(_known) > _MOST_KEPT:
        _known.popitem(last=False)
    if isinstance(traced, str):
        raise InputError(traced)
    return _stated(traced, tensors, got)


def _is_ours(function: Any) -> bool:
    module = str(getattr(function, "__module__", ""))
    return isinstance(function, torch._ops.OpOverload) or module.startswith("normcheck.")


def formula_of_code(function: Callable[[], Mapping[str, Any]], got: Mapping[str, Any], contract: str) -> Stated:
    """Of code that branches on its floats, with the other sides of its near ties."""
    call = CallInHand(function, (), {}, has_gradients=True, device=device_of(got.values()))
    traced = _traced(call, contract, (), needs_values=True)
    if traced.outputs.keys() != got.keys():
        raise InputError("it takes other branches on exact values")
    return _stated(traced, {}, got)


def formula_as_given(
    op: Formula, arguments: Sequence[Any], keywords: Mapping[str, Any], result: Any
) -> tuple[Stated, dict[str, Any]]:
    """Also gives the outputs in `result` by their names."""
    described = operator(name_of(op))
    inputs, options = given_by_name(op, arguments, keywords)
    got = outputs_in(result, list(described.outputs))
    return Stated(lambda *_: op.text, inputs, {name: (name, one.dtype) for name, one in got.items()}, options), got


def state_for(formula: Any, module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any] | None:
    """The module's attributes that the formula has further parameters for. None if it takes the module itself."""
    if isinstance(formula, Formula):
        names = operator(name_of(formula)).by_position
    else:
        parameters = inspect.signature(formula).parameters.values()
        names = [one.name for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
        if names[:1] in (["self"], ["module"], ["mod"], ["layer"], ["m"]):
            return None
    return {name: getattr(module, name) for name in names[len(args) :] if name not in kwargs and hasattr(module, name)}


def split(formulas: Mapping[Any, Any]) -> tuple[dict[Any, Any], dict[type, Any]]:
    """Those of operators, by each overload, and those of classes of modules."""
    of_operators: dict[Any, Any] = {}
    of_classes = {}
    for key, formula in formulas.items():
        if not callable(formula) and not isinstance(formula, Formula):
            raise InputError(f"formulas: that of {key} is neither a function nor a Formula")
        op = getattr(key, "_opoverload", key)
        if isinstance(key, str) and "::" in key:
            op = functools.reduce(
                lambda at, name: getattr(at, name, None), key.replace("::", ".").split("."), torch.ops
            )
        if isinstance(key, type) and issubclass(key, torch.nn.Module):
            of_classes[key] = formula
        elif isinstance(op, torch._ops.OpOverloadPacket):
            of_operators |= {getattr(op, name): formula for name in op.overloads()}
        elif isinstance(op, torch._ops.OpOverload):
            of_operators[op] = formula
        else:
            raise InputError(
                f"formulas: {key!r} is neither an operator, as torch.ops.mine.rms_norm, nor a class of modules"
            )
    return of_operators, of_classes
