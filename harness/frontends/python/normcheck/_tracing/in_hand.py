"""The formula of one call whose arguments are at hand."""

import collections
import contextlib
import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from normcheck._arrays import THEIRS, formula_type, on_host, require_values
from normcheck._core import InputError
from normcheck._names import formula_name, free_name
from normcheck._tracing.autocast import device_of
from normcheck._tracing.code import Code, Input, disagreement, fixed_input
from normcheck._tracing.file import Trace, file_of
from normcheck._tracing.signatures import base_type, name_of, parameter_names
from normcheck._tracing.symbolic import SymbolicTracer, unlogged

_LARGE = 1 << 20  # elements of a tensor, from which on a trace is checked on a smaller call
_checked: collections.OrderedDict[int, None] = collections.OrderedDict()  # the hashes of traces that were right


def _as_tensor(argument: Any) -> Any:
    """Another library's array as PyTorch's, and anything else as it is."""
    if isinstance(argument, torch.Tensor) or not hasattr(argument, "dtype") or not getattr(argument, "ndim", 0):
        return argument
    array = on_host(argument)
    array = array.astype(array.dtype.name, order="C")
    return torch.from_numpy(array.view("uint8")).view(getattr(torch, array.dtype.name))


def in_place_of_empty(outputs: Mapping[str, Any]) -> dict[str, Any]:
    """The formula has 0 for an output with no elements."""
    return {name: torch.zeros((), dtype=torch.int64) if 0 in one.shape else one for name, one in outputs.items()}


def _shrunk(tensor: Any, sizes: Mapping[int, int]) -> Any:
    if not isinstance(tensor, torch.Tensor):
        return tensor
    small = on_host(tensor)[tuple(slice(sizes.get(size)) for size in tensor.shape)]
    is_index = small.dtype in (torch.int64, torch.int32) and small.numel() > 0
    return torch.where(small < 0, small, small % min(sizes.values())) if is_index else small


class CallInHand:
    """With `has_gradients`, a tensor that requires a gradient has one in the formula. `device` is the kind that the
    call runs on, if its tensors do not show that."""

    def __init__(
        self,
        function: Any,
        arguments: Sequence[Any],
        keywords: Mapping[str, Any],
        has_gradients: bool = False,
        device: str = "",
    ) -> None:
        self._has_gradients = has_gradients
        named = dict(zip(parameter_names(function, len(arguments)), arguments, strict=True)) | dict(keywords)
        self._function, self._count, self._keywords = function, len(arguments), list(keywords)
        originals, self._structure = tree_flatten(named)
        self._leaves = list(map(_as_tensor, originals))
        owners = [name for name, value in named.items() for _ in tree_leaves([value])]
        places = [i for i, one in enumerate(self._leaves) if isinstance(one, torch.Tensor)]
        own = [*(self._leaves[i] for i in places), *getattr(function, "parameters", list)()]
        self._base, self._device = base_type(own), device or device_of(own)
        self.given: dict[str, Any] = {}  # with those that the function has from elsewhere
        self._inputs: list[Input] = []
        self._tensors = {self._add(owners[i], self._leaves[i], originals[i]): self._leaves[i] for i in places}
        self._foreign: dict[str, Any] = {}
        self.is_recorded = False  # and so its trace holds for these values alone

        def run(*tensors: Any) -> Any:
            filled = dict(zip(places, tensors, strict=True))
            return function(
                *(parts := self._arguments([filled.get(i, one) for i, one in enumerate(self._leaves)]))[0], **parts[1]
            )

        self._code = Code(run, (function, named), self._base, self._device)

    def _arguments(self, leaves: list[Any]) -> tuple[list[Any], dict[str, Any]]:
        values = tree_unflatten(leaves, self._structure)
        return list(values.values())[: self._count], {name: values[name] for name in self._keywords}

    def _add(self, name: str, tensor: Any, original: Any) -> str:
        require_values(name, tensor)
        name = formula_name(name)
        name = free_name(name + f"_{len(self.given)}" * (name in self.given), self.given)
        self.given[name] = tensor.float() if tensor.dtype == torch.float64 else original
        self._inputs.append(fixed_input(name, tensor, self._base, self._has_gradients and tensor.requires_grad))
        return name

    def _capture(self, tensor: Any) -> str:
        known = next((name for name, one in self._foreign.items() if one is tensor), None)
        name = known or self._add("captured", tensor, tensor)
        self._foreign[name] = tensor
        return name

    def inputs_of(self, trace: Trace) -> dict[str, Any]:
        """A formula has at least one, and none that is empty or of a type that it lacks."""
        inputs: dict[str, Any] = {}
        for one in self._inputs:
            is_known = one.dtype in (None, torch.bool) or formula_type(one.dtype) in THEIRS
            if not is_known and trace.reads(one.name):
                raise InputError(f"{one.name} is in {one.dtype}, which a formula does not have")
            inputs |= {one.name: self.given[one.name]} if is_known and 0 not in one.shape else {}
        return inputs or {free_name("nothing", trace.outputs): torch.zeros((), dtype=self._base)}

    def declared(self, trace: Trace) -> Trace:
        inputs = self.inputs_of(trace)
        lines = [line for line in trace.inputs if line.partition(" ")[0] in inputs]
        return dataclasses.replace(trace, inputs=lines or [f'{name} = ": constant"' for name in inputs], overwrites=[])

    def file_for(self, trace: Trace) -> Callable[..., str]:
        """It takes the outputs, and any other changes to the trace. It keeps no tensor."""
        bare = dataclasses.replace(self.declared(trace), outputs={}, result=None)
        name, dtype = name_of(self._function), formula_type(self._base)
        return lambda outputs, **changes: file_of(
            name, {dtype: dataclasses.replace(bare, outputs=dict.fromkeys(outputs), **changes)}
        )

    def _is_wrong_because(self, trace: Trace) -> str:
        exact = self._code.run(self._tensors, foreign=self._foreign)
        if {name: one.shape for name, one in exact.items()} != {name: one.shape for name, one in trace.outputs.items()}:
            return "its trace gives other tensors than the code does"
        return disagreement(self.file_for(trace)(exact), self.inputs_of(trace) | in_place_of_empty(exact))

    def _smaller(self) -> tuple["CallInHand", Trace] | None:
        """The same call with its large sizes cut, as far as the code takes that."""
        large = sorted({size for one in self._tensors.values() for size in one.shape if size > 128}, reverse=True)
        found = None
        cut: dict[int, int] = {}
        for more in [large, *([size] for size in large)] if large else []:
            sizes = cut | {size: 64 + size % 64 for size in more}
            with contextlib.suppress(InputError):
                arguments = self._arguments([_shrunk(one, sizes) for one in self._leaves])
                call = CallInHand(self._function, *arguments, device=self._device)
                found, cut = (call, call._traced_symbolically()[0]), sizes
                if more is large:
                    break
        return found

    def _traced_symbolically(self) -> tuple[Trace, int]:
        tracer = SymbolicTracer(self._base, capture=self._capture)
        trace = self._code.traced(tracer, self._inputs)
        return trace, max(tracer.largest, *(one.numel() for one in self._tensors.values()), 0)

    def _check(self, trace: Trace, is_large: bool = False) -> None:
        """Each trace is checked once. Large ones count as the same where only their numbers differ."""
        text = "\n".join(trace.inputs + trace.lines)
        key = hash(re.sub(r"\b\d+\b", "", text) if is_large else text)
        if key not in _checked:
            call, smaller = (is_large and self._smaller()) or (self, trace)
            if cause := call._is_wrong_because(smaller):
                raise InputError(f"the formula cannot be traced: {cause}")
        _checked[key] = None
        _checked.move_to_end(key)
        if len(_checked) > 4096:
            _checked.popitem(last=False)

    def traced(self, contract: str, is_checked: bool = True, needs_values: bool = False) -> Trace:
        if not needs_values and all(one.numel() for one in self._tensors.values()):
            with contextlib.suppress(InputError), unlogged():
                trace, largest = self._traced_symbolically()
                if is_checked:
                    self._check(trace, largest > _LARGE)
                return trace
        self.is_recorded = True
        for name in self._foreign:
            del self.given[name], self._inputs[-1]
        self._foreign = {}
        trace, recording = self._code.recorded(self._inputs, self._tensors, self._capture)

        def again(forced: Any) -> Trace:
            return self.declared(self._code.recorded(self._inputs, self._tensors, self._capture, True, forced)[0])

        trace = self.declared(trace)
        self._code.add_sides(trace, recording, again, self.inputs_of(trace), contract)
        if is_checked:
            self._check(trace)
        return trace
