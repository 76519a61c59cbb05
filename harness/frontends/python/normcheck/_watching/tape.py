"""The operators that some code has called, as a function of the tensors that it has read.

The code runs once, on real tensors, whatever objects it goes through. Only the tape is traced, and a model has few
tapes that differ, so most calls need no tracing at all.
"""

import collections
import functools
from collections.abc import Mapping
from typing import Any

import torch

from normcheck._arrays import has_own_memory, require_values
from normcheck._core import InputError
from normcheck._names import formula_name, free_name
from normcheck._tracing.call import arguments_of
from normcheck._tracing.chance import is_random
from normcheck._tracing.tracer import has_mask, plain_name, tensors_in
from normcheck._tracing.values import key_of, mapped, on_host, reads_floats, written_by
from normcheck._watching.habits import Kernel
from normcheck._watching.program import Input, Program, Slot, Step

aten = torch.ops.aten
# A replayed tensor may have other strides.
_REPLAYED_AS = {aten.view.default: aten.reshape.default, aten._unsafe_view.default: aten.reshape.default}
_SHAPED_BY_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


def is_draw(func: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """It is random, and no float that it is given has a part in that."""
    is_of_floats = reads_floats(func, tensors_in([*args[func._schema.is_mutable :], *kwargs.values()]))
    return is_random(func, args, kwargs) and (not is_of_floats or plain_name(func).endswith("_like"))


def dropped(x: Any, mask: Any, p: float) -> Any:
    return x * mask * (1 / (1 - p) if p < 1 else 0.0)


@functools.cache
def _writes(func: Any) -> bool:
    return bool(func._schema.is_mutable or func is aten.native_batch_norm.default)


class Tape:
    """`formulas` has functions that stand for some operators."""

    def __init__(self, formulas: Mapping[Any, Any], is_of_twin: bool = False) -> None:
        self._is_of_twin = is_of_twin
        self.has_gradients = is_of_twin and torch.is_grad_enabled()
        self.names: dict[int, str] = {}  # for tensors that may become inputs
        self.inputs: list[Input] = []
        self.draws: list[Input] = []
        self.steps: list[Step] = []
        self.reads_floats = False  # so another rounding might have made another tape
        self.has_own_gradient = False
        self.gpu_kernels: set[Kernel] = set()
        self.refusal = ""
        self._formulas = formulas
        self._counts: collections.Counter[str] = collections.Counter()
        self._slots: dict[int, Slot] = {}
        self._tensors: list[Any] = []  # by slot. While they live, no other has their id
        self._of_floats: set[Slot] = set()
        self._written: set[int] = set()  # storages
        self._overwritten: list[tuple[Any, Any]] = []

    def _new_slot(self, tensor: Any, has_floats: bool) -> Slot:
        slot = self._slots[id(tensor)] = Slot(len(self._tensors))
        self._tensors.append(tensor)
        if has_floats:
            self._of_floats.add(slot)
        return slot

    def _free_name(self, wanted: str) -> str:
        stem = formula_name(wanted)
        self._counts[stem] += 1
        return free_name(stem + f"_{self._counts[stem]}" * (self._counts[stem] > 1), {one.name for one in self.inputs})

    def _add_input(self, tensor: Any, name: str) -> Input:
        """To copy a transposed weight would take longer than to judge its product."""
        require_values(name, tensor)
        value = tensor.detach().clone() if self.is_written(tensor) else tensor.detach()
        order = list(range(tensor.ndim))
        if not value.is_contiguous() and 0 not in value.stride():
            order.sort(key=lambda axis: -value.stride(axis))
        one = Input(self._free_name(name), self._new_slot(tensor, tensor.is_floating_point()), tensor, value, order)
        self.inputs.append(one)
        if order != sorted(order):
            one.value = value.permute(order)
            result = self._new_slot(tensor, tensor.is_floating_point())
            self.steps.append(Step(aten.permute.default, (one.slot, one.back), {}, [one.slot], [result]))
        return one

    def slot_of(self, tensor: Any) -> Slot:
        if id(tensor) not in self._slots and not tensor.numel():  # as a cache is at first
            empty = self._new_slot(tensor, False)
            self.steps.append(Step(aten.zeros.default, ([*tensor.shape],), {"dtype": tensor.dtype}, [], [empty]))
        elif id(tensor) not in self._slots:
            self._add_input(tensor, self.names.get(id(tensor), "captured"))
        return self._slots[id(tensor)]

    def is_written(self, tensor: Any) -> bool:
        return bool(self._written) and has_own_memory(tensor) and key_of(tensor) in self._written

    def note_reading(self, tensor: Any) -> None:
        slot = self._slots.get(id(tensor))
        self.reads_floats |= slot in self._of_floats and all(slot != one.slot for one in self.inputs)

    def _keep_from(self, targets: list[Any]) -> None:
        keys = {key_of(one) for one in targets if has_own_memory(one)} - self._written
        self._written |= keys
        for one in self.inputs if keys else ():
            if has_own_memory(one.value) and key_of(one.value) in keys:
                self._overwritten.append((one.value, before := one.value.clone()))
                one.value = before

    def undo(self) -> None:
        """Its writes to its inputs."""
        for tensor, before in reversed(self._overwritten):
            tensor.data.copy_(before)

    def before(self, func: Any, args: Any, kwargs: dict[str, Any], place: str = "") -> Step:
        """The operator is about to run."""
        reads = [self.slot_of(one) for one in tensors_in([*args, *kwargs.values()])]
        given, named = mapped(self.slot_of, (args, on_host(kwargs)))
        if _writes(func):
            self._keep_from(written_by(func, args, kwargs))
        is_seen = not self.has_gradients or torch.is_grad_enabled()
        return Step(func, given, named, reads, [], _writes(func), is_seen, place)

    def after(self, step: Step, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        func, given, reads, results = step.function, step.args, step.reads, tensors_in([result])
        function = self._formulas.get(func) or _REPLAYED_AS.get(func, func)
        if results and results[0].is_cuda:
            accumulates = "index_put" in func.__name__ and arguments_of(func, args, kwargs)["accumulate"]
            self.gpu_kernels.add(("accumulating index_put" if accumulates else plain_name(func), results[0].dtype))
        if is_draw(func, args, kwargs):
            self.draws += [self._take_as_given(one, "drawn") for one in results]
            return
        if self._is_of_twin and plain_name(func) in ("sort", "histc") and self._of_floats.isdisjoint(reads):
            for one in results:  # equal integers may come in any order, and later steps go by the one that fell
                self._take_as_given(one, plain_name(func))
            return
        if func is aten.detach.default and not args[0].requires_grad:
            function = aten.alias.default  # PyTorch detaches a new tensor that a mode has seen
        elif func is aten.native_dropout.default and is_random(func, args, kwargs):
            self.draws.append(self._add_input(results.pop(), "mask"))
            reads.append(self.slot_of(result[1]))
            function, given = dropped, (*reads, args[1])
        elif plain_name(func) == "as_strided":
            function, given = self._as_strided(arguments_of(func, args, kwargs), reads[0])
        if not _SHAPED_BY_VALUES.isdisjoint(func.tags) and (plain_name(func) != "index" or has_mask(func, args)):
            for one in tensors_in(args[1:2]) if plain_name(func) == "index" else tensors_in(args):
                self.note_reading(one)
        has_floats = not self._of_floats.isdisjoint(reads)
        self._of_floats.update(reads[:1] if step.writes and has_floats else ())
        self.has_own_gradient |= self.has_gradients and not torch._C._is_fwd_grad_enabled()
        slots = [self._new_slot(one, has_floats) for one in results]
        is_ours = function is func and isinstance(result, tuple)  # a user's formula may leave such results out
        absent = tuple(i for i, one in enumerate(result) if one is None) if is_ours else ()
        self.steps.append(step._replace(function=function, args=given, results=slots, absent=absent))

    def _take_as_given(self, result: Any, name: str) -> Input:
        given = self._add_input(result.clone(), name)
        slot = self.slot_of(given.original)
        self.steps.append(Step(aten.clone.default, (slot,), {}, [slot], [self._new_slot(result, False)]))
        return given

    def _as_strided(self, given: Mapping[str, Any], slot: Slot) -> tuple[Any, Any]:
        tensor = given["self"]
        if (
            list(tensor.shape) == list(given["size"])
            and all(
                size == 1 or ours == theirs
                for size, ours, theirs in zip(tensor.shape, tensor.stride(), given["stride"], strict=True)
            )
            and given["storage_offset"] in (None, tensor.storage_offset())
        ):
            return aten.alias.default, (slot,)
        if not tensor.is_contiguous() or tensor.storage_offset() or tensor.untyped_storage().nbytes() > tensor.nbytes:
            self.refusal = "it takes as_strided of a tensor that is not dense"
        return _strided, (slot, given["size"], given["stride"], given["storage_offset"] or 0)

    def program(self, name: str, outputs: Mapping[str, tuple[Any, Any]]) -> Program:
        """Of the steps that these tensors need. Each comes with the type that it is to have."""
        if self.refusal:
            raise InputError(self.refusal)
        results = {key: (self.slot_of(tensor), dtype) for key, (tensor, dtype) in outputs.items()}
        needed, steps = {slot for slot, _ in results.values()}, []
        for step in reversed(self.steps):
            if step.writes or not needed.isdisjoint(step.results):
                needed.update(step.reads)
                steps.append(step)
        return Program(name, [one for one in self.inputs if one.slot in needed], steps[::-1], results, self._is_of_twin)


def _strided(tensor: Any, size: Any, stride: Any, offset: int) -> Any:
    return tensor.contiguous().as_strided(size, stride, offset)
