"""Traces on tensors that have values. What the code reads of them is a plain number, and holds for this case alone."""

import collections
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from normcheck._core import InputError
from normcheck._recorders import Unrecorded
from normcheck._tracing.call import arguments_of, shaped
from normcheck._tracing.lines import integers, table
from normcheck._tracing.memory import Origin, Storage
from normcheck._tracing.tracer import (
    UNAVAILABLE,
    Decomposed,
    Lacking,
    Tracer,
    has_mask,
    plain_name,
    rule_for,
    tensors_in,
)
from normcheck._tracing.values import (
    ExactValues,
    Reading,
    Values,
    is_view,
    key_of,
    mapped,
    may_copy,
    on_host,
    reads_floats,
    written_by,
)

MOST_STEPS = 300_000
_LARGEST_CHOICE = 1 << 18  # elements. Of a larger one, only what the code reads is assumed
_READ = {"_local_scalar_dense", "nonzero", "nonzero_static", "_unique2", "unique_dim", "unique_consecutive"}
# The place in the code, and how many choices were made there before.
ChoiceKey = tuple[str, int]


class NeedsExactValues(Exception):
    """The code reads what hangs on floats, and the recording has them only rounded."""


@functools.cache
def _functional(func: Any) -> Any:
    """The operator that gives what this one writes; None if there is none."""
    name = plain_name(func)
    packet = getattr(torch.ops.aten, "__" + name[3:] if name.startswith("__i") else name, None)
    names = [(one.name, str(one.type)) for one in func._schema.arguments if not one.is_out]
    for other in (getattr(packet, overload) for overload in (packet.overloads() if packet else ())):
        theirs = [(one.name, str(one.type)) for one in other._schema.arguments]
        if not other._schema.is_mutable and theirs[: len(names)] == names:
            return other
    return None


class Recording(Tracer):
    """`forced` has other results for some choices than the exact values give."""

    def __init__(
        self,
        dtype: Any,
        is_exact: bool,
        capture: Callable[[Any], str] | None = None,
        forced: Mapping[ChoiceKey, Sequence[float]] | None = None,
    ) -> None:
        super().__init__(dtype, capture, {})
        self.reads_floats = False
        self.has_own_gradient = False  # it calls an autograd.Function
        self.assumed: dict[int, ChoiceKey] = {}  # by the numbers of their steps
        self._values = ExactValues() if is_exact else Values()
        self._forced = forced or {}
        self._storages: dict[int, Storage] = {}
        self._inputs: dict[str, Any] = {}
        self._counts: collections.Counter[str] = collections.Counter()
        self._choices: dict[str, Callable[[], None]] = {}  # by their steps: what turns them into assumptions
        self._has_large_choice = False

    def input(self, name: str, tensor: Any, has_gradient: bool) -> Any:
        own = self._values.copy_of(tensor)
        self._note(own, name, Origin(own.is_floating_point(), has_gradient))
        return self._inputs.setdefault(name, own)

    def input_behind(self, tensor: Any) -> str | None:
        key = key_of(tensor)
        names = (name for name, one in self._inputs.items() if key_of(one) == key and one.numel())
        return None if key not in self._storages or self._storages[key].is_written else next(names, None)

    def run(self, function: Callable[..., Any], inputs: Mapping[str, Any]) -> tuple[Any, dict[str, Any], list[str]]:
        """Also gives the inputs that it has changed, and the names of those that it returns."""
        with torch.inference_mode(False), torch.enable_grad(), self, Reading(self._read_foreign), Decomposed():
            result = function(*inputs.values())
        result = tree_map_only(torch.Tensor, self._own, result)
        # A module's own state counts only where there is no other result.
        watched = self._inputs if result is None else inputs
        changed = {name: one for name, one in watched.items() if one.numel() and self._storages[key_of(one)].is_written}
        return (
            result,
            changed,
            [name for name, one in changed.items() if any(one is leaf for leaf in tree_leaves(result))],
        )

    def text_of_tensor(self, tensor: Any) -> str:
        if tensor.numel() == 0:
            return self.step(self.zeros_like(tensor))
        storage = self._storages[key_of(tensor)]
        text = storage.read(tensor)
        return self.step(f"detach({text})") if storage.origin.has_gradient and _is_detached(tensor) else text

    def _note(self, tensor: Any, text: str, origin: Origin) -> None:
        if tensor.numel():
            self._storages[key_of(tensor)] = Storage(self, tensor, text, origin)

    def _own(self, tensor: Any) -> Any:
        own = self._values.own(tensor)
        if own is not tensor and own.numel() and key_of(own) not in self._storages:
            name = self.text_of_foreign(tensor)
            self._note(own, name, Origin(self._capture is not None and own.is_floating_point()))
            self._inputs |= {name: own} if self._capture else {}
        return own

    def _origin_of(self, operands: list[Any]) -> Origin:
        origins = [self._storages[key_of(one)].origin for one in operands if one.numel()]
        return Origin(any(one.has_floats for one in origins), any(one.has_gradient for one in origins))

    def _need_exact_values(self) -> None:
        if not isinstance(self._values, ExactValues):
            raise NeedsExactValues

    def _next_key(self) -> ChoiceKey:
        self._counts[self._place] += 1
        return self._place, self._counts[self._place]

    def _as_forced(self, key: ChoiceKey, values: Any) -> Any:
        forced = self._forced.get(key, ())
        return (
            torch.tensor(forced, dtype=torch.float64).reshape(values.shape).to(values.dtype)
            if len(forced) == values.numel()
            else values
        )

    def _assume(self, mark: str, key: ChoiceKey, values: Any) -> None:
        self._need_exact_values()
        written = (table if values.is_floating_point() else integers)(values.flatten().tolist(), "[-1]")
        self.lines.change(mark, f"assume(@, {written})")
        self.lines.keep(mark)
        self.assumed[int(mark[1:])] = key

    def _read(self, tensor: Any) -> Any:
        """Its exact values. The choices that they come from stay as they are from now on."""
        if tensor.numel() == 0:
            return tensor
        text = self.text(tensor)
        for mark in self.lines.newly_behind(text):
            self._choices.pop(mark, lambda: None)()
        has_floats = self._origin_of([tensor]).has_floats
        self.reads_floats |= has_floats
        if not has_floats or not (tensor.is_floating_point() or self._has_large_choice):
            return self._values.exact(tensor)
        key = self._next_key()
        values = self._as_forced(key, self._values.exact(tensor))
        self._assume(self.step(shaped(text, tensor)), key, values)
        return values

    def _read_foreign(self, tensor: Any) -> Any:
        self.begin(torch.ops.aten._local_scalar_dense.default, (), {})
        return self._read(self._own(tensor))

    def _as_constants(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        operands = tensors_in([*args, *kwargs.values()])
        result = func(*mapped(self._read, args), **mapped(self._read, kwargs))

        def noted(values: Any) -> Any:
            if values.is_complex():
                raise InputError("a formula has no complex numbers")
            is_widened = values.dtype == torch.float64 and operands and operands[0].is_floating_point()
            own = self._values.copy_of(values.to(operands[0].dtype) if is_widened else values)
            text = (
                self.table(values, own.dtype)
                if own.is_floating_point()
                else self.cast(integers(values.flatten().tolist(), str(list(own.shape))), own.dtype)
            )
            self._note(own, self.step(text), Origin())
            return own

        return mapped(noted, result)

    def _write(self, target: Any, text: str, origin: Origin) -> None:
        storage = self._storages[key_of(target)]
        is_seen = torch.is_grad_enabled() and not _is_detached(target)
        if not is_seen and storage.origin.has_gradient:
            text = f"in_place_of({storage.read(target)}, {text})"
        elif not is_seen and origin.has_gradient:
            text = f"detach({text})"
        storage.origin.has_floats |= origin.has_floats
        storage.origin.has_gradient |= is_seen and origin.has_gradient and target.is_floating_point()
        storage.write(target, self.step(text))

    def _in_place(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """All but a copy are an operator that gives the result, and a copy."""
        if func is torch.ops.aten.copy_.default:
            target, source = args[:2]
            text = self.text(source) if source.dtype == target.dtype else self.cast(self.text(source), target.dtype)
            self._values.run(func, args, kwargs)
            if target.numel():
                self._write(
                    target,
                    text if source.shape == target.shape else shaped(text, target, "broadcast"),
                    self._origin_of([source]),
                )
            return target
        if (functional := _functional(func)) is None or "batch_norm" in func.__name__:
            return self.rewritten(func, args, kwargs)
        targets = written_by(func, args, kwargs)
        outs = {one.name for one in func._schema.arguments if one.is_out}
        with self:
            results = tensors_in([functional(*args, **{name: one for name, one in kwargs.items() if name not in outs})])
            for target, result in zip(targets, results, strict=False):
                (target if target.shape == result.shape else target.resize_(result.shape)).copy_(result)
        return targets[0] if len(func._schema.returns) == 1 else tuple(targets) or None

    def _viewed(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        result = self._values.run(func, args, kwargs)
        if plain_name(func) == "resize" and key_of(result) not in self._storages:
            self._note(result, self.step(f"unset({list(result.shape)}, {self.cast('0', result.dtype)})"), Origin())
        if plain_name(func) == "detach" or not torch.is_grad_enabled() or _is_detached(args[0]):
            for one in tensors_in([result]):
                one._normcheck_is_detached = True
        return result

    def _by_places(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """A mask among indices stands for the places at which it holds."""
        if (filled := self.filled_by_mask(func, args, kwargs)) is not None:
            return filled
        indices: list[Any] = []
        with self:
            for one in args[1]:
                indices += one.nonzero().unbind(1) if getattr(one, "dtype", 0) in (torch.bool, torch.uint8) else [one]
            return func(args[0], indices, *args[2:], **kwargs)

    def _choose(self, func: Any, args: Any, kwargs: dict[str, Any], results: list[Any], texts: list[str]) -> list[str]:
        """The last result is a choice among floats. Gives the steps of all."""
        choice, key = results[-1], self._next_key()
        if key in self._forced:
            choice.copy_(self._as_forced(key, choice))
        mark = self.step(shaped(texts[-1], choice))
        marks = [*map(self.step, texts[:-1]), mark]
        is_order = plain_name(func) in ("sort", "topk") and choice.ndim > 0
        axis = arguments_of(func, args, kwargs)["dim"] if is_order else 0
        picked = f"gather({self.text(args[0])}, {mark}, {axis})" if is_order else ""
        if is_order and key in self._forced:
            found = self._values.run(torch.ops.aten.gather.default, (args[0], axis, choice), {})
            self._values.run(torch.ops.aten.copy_.default, (results[0], found), {})
        if choice.numel() > _LARGEST_CHOICE:
            self._has_large_choice = True
            return marks
        values = choice.clone()

        def assume() -> None:
            self._assume(mark, key, values)
            if is_order:
                self.lines.change(marks[0], picked)

        self._choices[mark] = assume
        return marks

    def _by_rule(self, func: Any, rule: Any, args: Any, kwargs: dict[str, Any], operands: list[Any]) -> Any:
        result = self._values.run(func, args, kwargs)
        results = tensors_in([result])
        if not any(one.numel() for one in results):
            return result
        texts = self.texts_of(func, rule, args, kwargs, results)
        is_of_floats = reads_floats(func, operands)
        origin = self._origin_of([one for one in operands if is_of_floats or not one.is_floating_point()])
        if origin.has_gradient and not torch.is_grad_enabled():
            texts = [f"detach({text})" for text in texts]
        is_choice = is_of_floats and len(texts) == len(results) and not results[-1].is_floating_point()
        marks = self._choose(func, args, kwargs, results, texts) if is_choice else list(map(self.step, texts))
        for one, mark in zip(results, marks + [UNAVAILABLE] * len(results), strict=False):
            has_gradient = origin.has_gradient and torch.is_grad_enabled() and one.is_floating_point()
            self._note(one, mark, Origin(origin.has_floats, has_gradient))
        return result

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = plain_name(func), on_host(kwargs)
        if name == "lift_fresh" and args[0].numel() <= 4096:  # a literal of the code
            own = self._values.copy_of(args[0])
            self._note(own, self.step(self.table(own, own.dtype)), Origin())
            return own
        args, kwargs = mapped(self._own, (args, kwargs))
        if may_copy(func):
            with self:
                return func.decompose(*args, **kwargs)
        if is_view(func):
            return self._viewed(func, args, kwargs)
        self.begin(func, args, kwargs)
        self.has_own_gradient |= not torch._C._is_fwd_grad_enabled()
        if len(self.lines) > MOST_STEPS:
            raise Unrecorded(f"it takes more than {MOST_STEPS} steps")
        if func._schema.is_mutable:
            return self._in_place(func, args, kwargs)
        operands = tensors_in([*args, *kwargs.values()])
        is_of_nothing = operands and not any(one.numel() for one in operands) and reads_floats(func, operands)
        if name in _READ or is_of_nothing or not func._schema.returns:
            return self._as_constants(func, args, kwargs)
        if has_mask(func, args):
            return self._by_places(func, args, kwargs)
        if (rule := rule_for(func)) is not None:
            return self._by_rule(func, rule, args, kwargs, operands)
        try:
            return self.rewritten(func, args, kwargs)
        except Lacking as error:
            # What hangs on integers alone is known.
            if self._origin_of(operands).has_floats:
                raise InputError(
                    str(error) if func.namespace != "prims" else f"a formula does not have {name}"
                ) from None
            return self._as_constants(func, args, kwargs)


def _is_detached(tensor: Any) -> bool:
    return getattr(tensor, "_normcheck_is_detached", False)
