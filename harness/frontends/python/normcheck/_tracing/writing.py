"""The file of a formula, from a function with named dimensions, from an example, or for tensors in hand."""

import copy
import dataclasses
import inspect
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from normcheck._arrays import THEIRS, formula_type, on_host, require_state, require_values
from normcheck._core import InputError
from normcheck._names import formula_name, free_name
from normcheck._tracing.file import Trace, file_of
from normcheck._tracing.sizes import Sizes, spelt
from normcheck._tracing.tracer import UNAVAILABLE, Tracer

_FLOATS = (torch.float32, torch.bfloat16, torch.float16)
_MOST_DIMENSIONS = 8
_WORD = re.compile(r"(?:\([^()]*\)|[^\s,(])+")  # with what it has in brackets
_NAME = re.compile(r"\b[^\W\d]\w*")


@dataclasses.dataclass
class Input:
    name: str
    shape: Sequence[Any]
    dtype: Any  # None for the case's
    traits: str = ""


def torch_type(name: str) -> Any:
    return torch.bool if name == "bool" else getattr(torch, THEIRS[name][0])


def _trace(
    function: Callable[..., Any],
    inputs: list[Input],
    dtype: Any,
    sizes: Sizes | None,
    capture: Callable[[Any], str] | None = None,
) -> Trace:
    tracer = Tracer(dtype, sizes, capture)
    taken = {one.name for one in inputs} | set(sizes.named if sizes else ())
    fakes = {one.name: tracer.input(one.name, one.shape, one.dtype or dtype) for one in inputs}
    if len(fakes) < len(inputs):
        raise InputError(f"two of its inputs have one name in a formula: {', '.join(one.name for one in inputs)}")
    result = tracer.run(function, list(fakes.values()))
    tensors = [tracer.fake(one) for one in tree_leaves(result) if one is not None]
    if not tensors or not all(isinstance(one, torch.Tensor) for one in tensors):
        raise InputError("a formula returns a tensor, or a tuple or a dict of tensors")
    taken |= {one.name for one in inputs}  # with those that it has from elsewhere
    is_named = isinstance(result, Mapping) and len(result) == len(tensors)
    outputs: dict[str, Any] = {}
    for key, tensor in zip(result if is_named else range(len(tensors)) if tensors[1:] else "y", tensors, strict=True):
        name = formula_name(key)
        outputs[free_name(name + "_out" * (name in taken), taken | {*outputs})] = tensor
    resolved = sizes.resolved if sizes else str
    lines = tracer.lines.written({name: tracer.text(one) for name, one in outputs.items()}, taken | {*outputs})
    for line in (line for line in lines if UNAVAILABLE in line):
        raise InputError(
            f"{line.rpartition('# ')[2]}: a formula has neither the places of a pooling nor a norm's saved statistics"
        )
    declared = []
    for one in inputs:
        axes = " ".join(resolved(spelt(size)).replace(" ", "") for size in one.shape)
        traits = ", ".join(filter(None, [one.dtype and formula_type(one.dtype), one.traits]))
        declared.append(f"{one.name} = {json.dumps(axes + ': ' * bool(traits) + traits)}")
    views = {name: base for name, tensor in outputs.items() if (base := tracer.input_behind(tensor))}
    return Trace(declared, sizes.conditions() if sizes else [], outputs, list(map(resolved, lines)), result, views)


def _name_of(function: Any) -> str:
    return str(getattr(getattr(function, "func", function), "__name__", type(function).__name__).strip("<>"))


def _parameter_names(function: Any, count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(getattr(function, "forward", function)).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [one.name for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)][:count]
    return names + [f"x{i}" for i in range(len(names), count)]


def _example_size(name: str, index: int, count: int, where: Sequence[str]) -> int:
    """One that many numbers divide, and that differs from the others."""
    step, least, most = (384 if count <= 3 else 48), 1, 1 << 40
    asked = 1
    for condition in where:
        found = re.fullmatch(rf"{name}(%|==|>=|<=|>|<)(\d+)(==0)?", condition.replace(" ", ""))
        relation, number = (found[1], int(found[2])) if found else ("", 0)
        asked = math.lcm(asked, max(number, 1)) if relation == "%" else asked
        least = max(least, number + (relation == ">")) if relation in ("==", ">=", ">") else least
        most = min(most, number - (relation == "<")) if relation in ("==", "<=", "<") else most
    step = math.lcm(step, asked)
    size = step * max((5, 7, 11, 13, 17, 19, 23, 29)[index % _MOST_DIMENSIONS], math.ceil(least / step))
    return size if size <= most else most // asked * asked


def _weights_of(module: Any, base: Any) -> list[Input]:
    """They are drawn about as the module's own are; in round numbers, so that another seed gives the same formula."""
    inputs = []
    for name, tensor in module.named_parameters():
        values = tensor.detach().double()
        deviation = float(values.std()) if values.numel() > 8 else 0
        spread = 2.0 ** round(math.log2(deviation)) if deviation > 0 else 0.25
        mean = round(float(values.mean()) / spread / 2) * spread * 2 + 0
        traits = f"normal({mean!r}, {spread!r})" + ", constant" * (not tensor.requires_grad)
        inputs.append(Input(formula_name(name), tensor.shape, None if tensor.dtype == base else tensor.dtype, traits))
    return inputs


def _with_weights(function: Any, inputs: list[Input], dtype: Any, base: Any) -> tuple[Callable[..., Any], list[Input]]:
    """A module becomes a function of its inputs and then its parameters."""
    if not isinstance(function, torch.nn.Module):
        return function, inputs
    require_state(function)
    names = [name for name, _ in function.named_parameters()]
    module = copy.deepcopy(function).to(dtype)

    def run(*tensors: Any) -> Any:
        return torch.func.functional_call(
            module, dict(zip(names, tensors[len(inputs) :], strict=True)), tensors[: len(inputs)]
        )

    return run, inputs + _weights_of(function, base)


def from_dimensions(
    function: Any, described: Mapping[str, str], dtypes: Sequence[str], where: Sequence[str], name: str | None
) -> str:
    sized = {word for text in described.values() for word in _NAME.findall(text.partition(":")[0])}

    def renamed(text: str) -> str:
        return _NAME.sub(lambda found: formula_name(found[0]) if found[0] in sized else found[0], text)

    described, where = {one: renamed(text) for one, text in described.items()}, list(map(renamed, where))
    order = [one for one in _parameter_names(function, len(described) + 64) if one in described]
    by_keyword = order != _parameter_names(function, len(described)) and len(order) == len(described)
    order = order if len(order) == len(described) else list(described)
    axes = {one: _WORD.findall(described[one].partition(":")[0]) for one in order}
    for axis in (axis for one in order for axis in axes[one] if not re.fullmatch(r"[\w()+*/ -]+", axis)):
        raise InputError(f'\'{axis}\' is no size; write sizes as in "rows cols" or "rows cols//2: f32"')
    dimensions = list(dict.fromkeys(re.findall(r"[A-Za-z_]\w*", " ".join(" ".join(one) for one in axes.values()))))
    traces = {}
    for dtype in dtypes:
        sizes = Sizes()
        for index, one in enumerate(dimensions):
            sizes.add(one, _example_size(one, index, len(dimensions), where))
        inputs = []
        for one in order:
            traits = _WORD.findall(described[one].partition(":")[2])
            types = [part for part in traits if part in THEIRS or part == "bool"]
            implied = ["i64"] * any(part.startswith("index") for part in traits) + ["bool"] * (
                "mask" in traits and "dtype" not in traits
            )
            shape = [eval(re.sub("/+", "//", axis), {"__builtins__": {}}, dict(sizes.named)) for axis in axes[one]]
            own_type = torch_type((types or implied)[0]) if types or implied else None
            others = ", ".join(part for part in traits if part not in types)
            inputs.append(Input(formula_name(one), shape, own_type, others))
        called = (lambda *tensors: function(**dict(zip(order, tensors, strict=True)))) if by_keyword else function
        base = next((one.dtype for one in getattr(function, "parameters", list)()), None)
        traces[dtype] = _trace(*_with_weights(called, inputs, torch_type(dtype), base), torch_type(dtype), sizes)
    # A dimension that has one size is written as that number.
    gone = {*dimensions} - {
        word for line in traces[dtypes[0]].inputs for word in re.findall(r"\w+", line.partition("=")[2])
    }
    kept = [one for one in where if re.split(r"\W", one)[0] not in gone]
    return file_of(name or _name_of(function), traces, kept)


def _traits_of(name: str, tensor: Any) -> str:
    require_values(name, tensor)
    if tensor.dtype in (torch.int64, torch.int32):
        return f"index({max(int(tensor.max()), 0) + 1 if tensor.numel() else 1})"
    if tensor.dtype not in _FLOATS or tensor.numel() < 64:
        return ""
    return "mask, dtype" if bool(((tensor == 0) | (tensor == 1)).all()) and 0 < tensor.sum() < tensor.numel() else ""


def _base_type(tensors: Sequence[Any]) -> Any:
    for tensor in tensors:
        if tensor.dtype == torch.float64:
            raise InputError("a tensor is in float64, and kernels that compute in that are out of scope")
    return next((one.dtype for one in tensors if one.dtype in _FLOATS), torch.float32)


def from_example(function: Any, example: Sequence[Any], dtypes: Sequence[str], name: str | None) -> str:
    """The sizes that the code leaves open become dimensions."""
    names = dict(enumerate(map(formula_name, _parameter_names(function, len(example)))))
    tensors = {i: one for i, one in enumerate(example) if isinstance(one, torch.Tensor)}
    base = _base_type([*tensors.values(), *getattr(function, "parameters", list)()])
    # What an index may be is known only for these sizes.
    has_indices = any(not one.is_floating_point() and one.dtype != torch.bool for one in tensors.values())
    room = _MOST_DIMENSIONS - max((one.ndim for one in tensors.values()), default=0) // 2  # fixed sizes count too

    def traced(dtype: Any, open_axes: int) -> Trace:
        sizes = Sizes()
        inputs = []
        for i, tensor in tensors.items():
            shape = list(tensor.shape)
            for axis in range(min(open_axes, tensor.ndim)):
                # Sizes that are equal in the example are taken to be one.
                key = free_name(f"n{shape[axis]}", names.values())
                if shape[axis] > 1 and key not in sizes.named and len(sizes.named) < room:
                    sizes.add(key, shape[axis])
                shape[axis] = sizes.named.get(key, shape[axis])
            own_type = None if tensor.dtype == base else tensor.dtype
            inputs.append(Input(names[i], shape, own_type, _traits_of(names[i], tensor)))
        module, all_inputs = _with_weights(function, [Input(name, (), None) for name in names.values()], dtype, base)

        def run(*given: Any) -> Any:
            fakes = iter(given)
            return module(*[next(fakes) if i in tensors else one for i, one in enumerate(example)], *fakes)

        return _trace(run, inputs + all_inputs[len(example) :], dtype, sizes if open_axes else None)

    try:
        traces = {dtype: traced(torch_type(dtype), 1 if has_indices else _MOST_DIMENSIONS) for dtype in dtypes}
    except InputError:  # some of PyTorch's operators take only sizes that are numbers
        traces = {dtype: traced(torch_type(dtype), 0) for dtype in dtypes}
    return file_of(name or _name_of(function), traces)


def _as_tensor(argument: Any) -> Any:
    """Another library's array as PyTorch's, and anything else as it is."""
    if isinstance(argument, torch.Tensor) or not hasattr(argument, "dtype") or not getattr(argument, "ndim", 0):
        return argument
    array = on_host(argument)
    array = array.astype(array.dtype.name, order="C")
    return torch.from_numpy(array.view("uint8")).view(getattr(torch, array.dtype.name))


def from_tensors(
    function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> tuple[str, dict[str, Any], Trace]:
    """Also gives the inputs, with those that the function has from elsewhere, and the trace."""
    named = dict(zip(_parameter_names(function, len(arguments)), arguments, strict=True)) | dict(keywords)
    leaves, structure = tree_flatten(named)
    originals, leaves = leaves, list(map(_as_tensor, leaves))
    owners = [name for name, value in named.items() for _ in tree_leaves([value])]
    tensors = {i: one for i, one in enumerate(leaves) if isinstance(one, torch.Tensor)}
    base = _base_type([*tensors.values(), *getattr(function, "parameters", list)()])
    given: dict[str, Any] = {}
    inputs: list[Input] = []

    def add(name: str, tensor: Any, original: Any) -> str:
        require_values(name, tensor)
        name = formula_name(name)
        name = free_name(name + f"_{len(given)}" * (name in given), given)
        given[name] = tensor.float() if tensor.dtype == torch.float64 else original
        is_index = formula_type(tensor.dtype) == "i64"
        inputs.append(
            Input(
                name, tensor.shape, None if tensor.dtype == base else tensor.dtype, "index(1), " * is_index + "constant"
            )
        )
        return name

    def run(*fakes: Any) -> Any:
        filled = iter(fakes)
        values = tree_unflatten([next(filled) if i in tensors else one for i, one in enumerate(leaves)], structure)
        return function(*list(values.values())[: len(arguments)], **{name: values[name] for name in keywords})

    for i, tensor in tensors.items():
        add(owners[i], tensor, originals[i])
    trace = _trace(run, inputs, base, None, lambda tensor: add("captured", tensor, tensor))
    return file_of(_name_of(function), {formula_type(base): trace}), given, trace
