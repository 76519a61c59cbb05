from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from normcheck import _core
from normcheck._core import InputError
from normcheck._kernel import Fields, Kernel, declaration_in, kernel, texts_of
from normcheck._operator import Operator, operator, operator_names
from normcheck._signature import taking
from normcheck._tracing.file import identifier

if TYPE_CHECKING:
    from typing_extensions import Unpack


def roles_of(layer: Any, op: Operator) -> dict[str, str]:
    """The names of a layer's parameters, by ours."""
    roles: dict[str, str] = {}
    for name, _ in layer.named_parameters():
        short = name.rpartition(".")[2]
        role = op.aliases_among([short], shortest=1).get(short, short)
        if role not in op.inputs or not op.inputs[role].is_weight or role in roles:
            raise InputError(f"the parameter {name} of {type(layer).__name__} is neither its one gain nor its one bias")
        roles[role] = name
    return roles


def with_parameters(layer: Any, op: Operator) -> Callable[..., Any]:
    """A module as a function of a formula's inputs, whose last ones are its parameters: by name, or else in order."""
    import torch

    plain = getattr(layer, "_orig_mod", layer)  # of a compiled one
    names = [name for name, _ in layer.named_parameters()]
    if len(names) >= len(op.inputs):
        raise InputError(
            f"{type(plain).__name__} has {len(names)} parameters, and its formula has only {len(op.inputs)} inputs"
        )
    given, weights = list(op.inputs)[: len(op.inputs) - len(names)], list(op.inputs)[len(op.inputs) - len(names) :]
    own = [identifier(name) for name, _ in plain.named_parameters()]
    roles = dict(zip(names, own if {*own} == {*weights} else weights, strict=True))
    copies: dict[Any, Any] = {}

    def run(**tensors: Any) -> Any:
        main = tensors[op.main_input]
        if main.dtype not in copies:
            copies[main.dtype] = copy.deepcopy(layer).to(main.device, main.dtype if main.is_floating_point() else None)
        parameters = {name: tensors[role] for name, role in roles.items()}
        return torch.func.functional_call(copies[main.dtype], parameters, tuple(tensors[name] for name in given))

    return taking(op.inputs, run)


def module(make: Callable[..., Any], op: str, **fields: Unpack[Fields]) -> Kernel:
    """A PyTorch norm layer as a kernel. `make(cols, eps)` builds it, and its parameters are filled in.

    With the option residual built in, it is called as layer(x, residual), and gives y and the sum.
    """
    import torch

    described = operator(op)
    if not described.is_layer:
        layers = " or ".join(name for name in operator_names() if operator(name).is_layer)
        raise InputError(f"a module is for {layers}; for {op}, call it from a function")
    if isinstance(make, torch.nn.Module):
        raise InputError("give a function that builds the module, as in lambda cols, eps: LayerNorm(cols, eps)")
    try:
        inspect.signature(make).bind(1, 1)
        takes = ["eps"]
    except TypeError:
        takes = []
    if takes and list(inspect.signature(make).parameters)[1:2] == ["bias"]:
        raise InputError("the module's second argument is its bias, not eps; give lambda cols: Module(cols, bias=...)")
    # At a width that it takes.
    domain = declaration_in(fields).get("where", "")
    probe = make(*(_core.call("nearest_width", op=op, where=domain, cols=64)["cols"], 1e-5)[: 1 + len(takes)])
    roles = roles_of(probe, described)
    built: dict[tuple[Any, ...], Any] = {}

    def run(eps: float | None = None, **tensors: Any) -> Any:
        x = tensors[described.main_input]
        arguments = (x.shape[-1], eps)[: 1 + len(takes)]
        key = (*arguments, x.dtype)
        if key not in built:
            built.clear()
            built[key] = make(*arguments).to(x.device, x.dtype)
        layer = built[key]
        parameters = {name: tensors[role].view_as(layer.get_parameter(name)) for role, name in roles.items()}
        return torch.func.functional_call(layer, parameters, tuple(tensors[name] for name in given))

    built_in = texts_of(declaration_in(fields).get("options", ""))
    more = [name for name, one in described.inputs.items() if not one.is_weight and f"{name}=true" in built_in]
    given = [described.main_input, *more]
    named: Any = {"name": type(getattr(probe, "_orig_mod", probe)).__name__, **fields}
    return kernel(taking([*given, *roles, *takes], run), op, **named)
