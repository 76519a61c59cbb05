from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from normcheck import _core
from normcheck._arrays import require_state
from normcheck._core import InputError
from normcheck._kernel import Fields, Kernel, declaration_in, of_function, texts_of, with_fields
from normcheck._names import formula_name
from normcheck._operator import ROW_DIMS, Op, Operator, Option, name_of, operator, operator_names
from normcheck._signature import taking

if TYPE_CHECKING:
    from typing_extensions import Unpack

_WIDTH = "width"


def roles_of(layer: Any, op: Operator) -> dict[str, str]:
    """The names of a layer's parameters, and of those of its buffers that are inputs, by ours."""
    roles: dict[str, str] = {name: name for name, _ in layer.named_buffers() if name in op.updates}
    for name, _ in layer.named_parameters():
        short = name.rpartition(".")[2]
        role = op.aliases_among([short], shortest=1).get(short, short)
        if role not in op.inputs or not op.inputs[role].is_weight or role in roles:
            raise InputError(f"the parameter {name} of {type(layer).__name__} has no weight of its own in {op.name}")
        roles[role] = name
    return roles


def _with_parameters(layer: Any, op: Operator) -> Callable[..., Any]:
    """A module as a function of a formula's inputs, whose last ones are its parameters: by name, or else in order."""
    import torch

    plain = getattr(layer, "_orig_mod", layer)  # of a compiled one
    names = [name for name, _ in layer.named_parameters()]
    require_state(layer)
    if len(names) >= len(op.inputs):
        raise InputError(
            f"{type(plain).__name__} has {len(names)} parameters, and its formula has only {len(op.inputs)} inputs"
        )
    given, weights = list(op.inputs)[: len(op.inputs) - len(names)], list(op.inputs)[len(op.inputs) - len(names) :]
    own = [formula_name(name) for name, _ in plain.named_parameters()]
    roles = dict(zip(names, own if {*own} == {*weights} else weights, strict=True))
    copies: dict[Any, Any] = {}

    def run(**tensors: Any) -> Any:
        main = tensors[op.main_input]
        if main.dtype not in copies:
            copies[main.dtype] = copy.deepcopy(layer).to(main.device, main.dtype if main.is_floating_point() else None)
        parameters = {name: tensors[role] for name, role in roles.items()}
        return torch.func.functional_call(copies[main.dtype], parameters, tuple(tensors[name] for name in given))

    return taking(op.inputs, run)


def as_built(layer: Any, op: Operator) -> Kernel:
    """One module as a kernel. A norm layer is held to its own width, and to the options that it has as attributes."""
    if not op.is_layer:
        return Kernel(_with_parameters(layer, op), op.name, _class_of(layer))
    values = {
        one.name: getattr(layer, name, None)
        for one in _settable(op)
        for name in (*one.aliases, one.name)
        if hasattr(layer, name)
    }
    options = {name: value for name, value in values.items() if isinstance(value, int | float)}
    require_state(layer)
    state = layer.state_dict()
    where = sorted(
        {f"{op.widths[role]}=={state[name].numel()}" for role, name in roles_of(layer, op).items() if role in op.widths}
    )
    return with_fields(
        _as_kernel(lambda _: copy.deepcopy(layer), [], layer, op, []), {"options": options, "where": where}
    )


def module(make: Callable[..., Any], op: Op, **fields: Unpack[Fields]) -> Kernel:
    """A PyTorch norm layer as a kernel. `make(cols, eps)` builds it, and its parameters are filled in.

    `make` may take further options by name, as in make(num_groups, channels, eps). With the option residual built in,
    the layer is called as layer(x, residual), and gives y and the sum.
    """
    import torch

    described = operator(name_of(op))
    _require_layer(described)
    if isinstance(make, torch.nn.Module):
        raise InputError("give a function that builds the module, as in lambda cols, eps: LayerNorm(cols, eps)")
    by_position, by_name = _arguments_of(make, described)
    takes = [*by_position, *by_name.values()]

    def build(values: Mapping[str, Any]) -> Any:
        return make(*(values[name] for name in by_position), **{key: values[name] for key, name in by_name.items()})

    # At a width and with options that it takes.
    declared = declaration_in(fields)
    example = _core.call("example_layer", op=described.name, width=_width_of(described), **declared)
    values = {one.name: one.value_of(example[one.name]) for one in _settable(described)} | {_WIDTH: example[_WIDTH]}
    try:
        probe = build(values)
    except (TypeError, AttributeError) as error:  # it lacks an argument, or takes a config
        given = ", ".join(takes)
        raise InputError(f"the module cannot be built from ({given}): {error}; give a lambda that builds it") from error
    return with_fields(_as_kernel(build, takes, probe, described, texts_of(declared.get("options", ""))), fields)


def _require_layer(op: Operator) -> None:
    if not op.is_layer:
        layers = ", ".join(name for name in operator_names() if operator(name).is_layer)
        raise InputError(
            f"a module is for one of {layers}, or a formula with layer = true; for {op.name}, call it from a function"
        )


def _class_of(layer: Any) -> str:
    return type(getattr(layer, "_orig_mod", layer)).__name__


def _width_of(op: Operator) -> str:
    """The dimension along which the weights lie."""
    return next(iter(op.widths.values()), "cols")


def _settable(op: Operator) -> list[Option]:
    """The options that a layer may be built with."""
    return [one for one in op.options.values() if one.is_told and one.name not in (*op.inputs, ROW_DIMS)]


def _arguments_of(make: Callable[..., Any], op: Operator) -> tuple[list[str], dict[str, str]]:
    """What `make` gets by position, and what by name, after a parameter that keeps its default.

    Options go to the parameters of their names, the width to the first other one, and else eps to the second.
    """
    signature = inspect.signature(make)
    names = {name: one for one in _settable(op) for name in (one.name, *one.aliases)}
    lacks_eps = "eps" in names and all(names.get(name) != names["eps"] for name in signature.parameters)
    takes: list[str] = []
    by_name: dict[str, str] = {}
    has_skipped = False
    for one in signature.parameters.values():
        if one.kind == one.VAR_KEYWORD or one.name in getattr(make, "keywords", ()):  # a partial has settled those
            continue
        has_skipped |= one.kind == one.KEYWORD_ONLY
        is_option = one.name in names and (one.default is one.empty or not names[one.name].feature)
        if has_skipped:
            by_name |= {one.name: names[one.name].name} if is_option else {}
        elif one.kind == one.VAR_POSITIONAL:
            takes += [name for name in ([_WIDTH, "eps"] if lacks_eps else [_WIDTH]) if name not in takes]
        elif is_option:
            takes.append(names[one.name].name)
        elif _WIDTH not in takes:
            takes.append(_WIDTH)
        elif takes == [_WIDTH] and lacks_eps and one.name != "bias" and not isinstance(one.default, int | str):
            takes.append("eps")
        else:
            has_skipped = True
    return takes, by_name


def _as_kernel(
    build: Callable[[Mapping[str, Any]], Any], takes: list[str], probe: Any, op: Operator, built_in: list[str]
) -> Kernel:
    """`build` makes a layer like `probe` from the values of `takes`."""
    import torch

    roles = roles_of(probe, op)
    activations = [one for one in op.inputs.values() if not one.is_weight]
    given = [one.name for one in activations if one.is_usual or f"{one.name}=true" in built_in]
    axes, width = op.inputs[op.main_input].axes, _width_of(op)
    # PyTorch's mode is no argument of a layer. One that is given as it is keeps its own.
    modes = ["training"] if takes and "training" in op.options else []
    built: dict[tuple[Any, ...], Any] = {}

    def run(**values: Any) -> Any:
        x = values[op.main_input]
        widths = [values[role].numel() for role in roles if op.widths.get(role) == width]
        values[_WIDTH] = widths[0] if widths else x.shape[axes.index(width) if width in axes else -1]
        key = (*(values[name] for name in takes), x.dtype)
        if key not in built:
            built.clear()
            built[key] = build(values).to(x.device, x.dtype)
        layer = built[key].train(values["training"]) if modes else built[key]
        updated = {role: values[role].clone() for role in roles if role in op.updates}
        state = {name: (values | updated)[role].view_as(attrgetter(name)(layer)) for role, name in roles.items()}
        result = torch.func.functional_call(layer, state, tuple(values[name] for name in given))
        return (
            {op.main_output: result, **{op.updates[role]: new for role, new in updated.items()}} if updated else result
        )

    options = [name for name in (*takes, *modes) if name != _WIDTH]
    return with_fields(of_function(taking([*given, *roles, *options], run), op.name), {"name": _class_of(probe)})
