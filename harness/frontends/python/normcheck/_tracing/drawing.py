"""The inputs of a case as tensors: those that the core draws, and those that the user's function makes."""

import ctypes
import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy
import torch

from normcheck import _core
from normcheck._core import InputError
from normcheck._names import formula_name
from normcheck._tracing.code import Raised, torch_type
from normcheck._tracing.file import Trace, file_of
from normcheck._tracing.signatures import Declared, size_of
from normcheck._tracing.tracer import explained


def tensors_in_case(declared: Declared, case: Mapping[str, Any]) -> dict[str, Any]:
    entries = {entry["name"]: entry for entry in case["tensors"]}
    tensors = {}
    for one in declared.inputs:
        entry = entries[one.name]
        memory = torch.frombuffer(bytearray(ctypes.string_at(entry["data"], entry["size"])), dtype=torch.uint8)
        tensors[one.name] = memory.view(one.dtype or torch_type(case["dtype"])).reshape(entry["shape"])
    return tensors


def _arguments_for(make: Any, known: Mapping[str, Any]) -> dict[str, Any]:
    parameters = list(inspect.signature(make).parameters.values())[1:]
    if any(one.kind == one.VAR_KEYWORD for one in parameters):
        return {name: one for name, one in known.items() if name != "dtype" or "dtype" in (p.name for p in parameters)}
    for one in (one for one in parameters if formula_name(one.name) not in known and one.default is one.empty):
        raise InputError(f"inputs: after the generator it may take {', '.join(known)}, but not {one.name}")
    return {one.name: known[formula_name(one.name)] for one in parameters if formula_name(one.name) in known}


def made(declared: Declared, case: Mapping[str, Any]) -> dict[str, Any]:
    """PyTorch's own generator is seeded too, in case the function draws from that."""
    if declared.make is None:
        return {}
    sizes = {name: case["sizes"][name] for name in declared.examples}
    arguments = _arguments_for(declared.make, sizes | {"dtype": torch_type(case["dtype"])})
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(case["seed"])
            given = declared.make(numpy.random.default_rng(case["seed"]), **arguments)
    except Exception as error:
        place, cause = explained(error)
        raise Raised(f"{place}{': ' * bool(place)}the function for inputs raises {cause}") from error
    inputs = {one.name: one for one in declared.inputs}
    if not isinstance(given, Mapping) or not given or not {*map(formula_name, given)} <= inputs.keys():
        found = f"the keys {list(given)}" if isinstance(given, Mapping) else f"a {type(given).__name__}"
        raise InputError(f"inputs: the function gives {found}, but must give some of {', '.join(inputs)} by name")
    tensors = {}
    for name, value in given.items():
        due = inputs[formula_name(name)]
        tensor, dtype = _as_torch(value), due.dtype or torch_type(case["dtype"])
        if list(tensor.shape) != (shape := [size_of(axis, sizes) for axis in due.shape]):
            raise Raised(f"the function for inputs gives {name} the shape {list(tensor.shape)}, but {shape} is due")
        tensors[due.name] = tensor.view(dtype) if "x2" in str(dtype) else tensor.to(dtype)
    return tensors


def _as_torch(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.detach().cpu()
    array = numpy.array(value, order="C")
    return torch.from_numpy(array if array.dtype.isbuiltin == 1 else array.astype("float64"))


def draw(
    declared: Declared, conditions: Sequence[str], sizes: Mapping[str, int], dtype: str, seed: int
) -> dict[str, Any]:
    """A case at the nearest sizes that meet the conditions. Its memory holds until the next."""
    lines = [dataclasses.replace(one, traits=f"{one.traits}, constant").line(one.shape) for one in declared.inputs]
    text = file_of("drawn", {dtype: Trace(lines, [], {"nothing_": None}, ["nothing_ = f32(0)"])}, conditions)
    return _core.call("draw", formula=text, sizes=sizes, dtype=dtype, seed=seed)
