"""Intercepts the calls of a model's modules, and records each."""

import functools
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import torch

from normcheck._tracing.tracer import place_of_call, tensors_in
from normcheck._watching.judge import Judge, Site
from normcheck._watching.own_code import OwnCode
from normcheck._watching.pairs import Pair, pairs_in
from normcheck._watching.records import Record, chance
from normcheck._watching.snapshots import Copies, freeze


class _Stack(threading.local):
    def __init__(self) -> None:
        self.records: list[Record] = []


class Modules:
    """With no reference, it intercepts the classes that have a formula. `name_of` then knows their modules."""

    def __init__(
        self,
        judge: Judge,
        model: Any,
        reference: Any,
        formulas: tuple[Mapping[Any, Any], Mapping[type, Any]],
        name_of: Callable[[Any], str] | None = None,
    ) -> None:
        self._judge, self._model, self._reference, self._name_of = judge, model, reference, name_of
        of_operators, self._of_classes = formulas
        self._stack = _Stack()
        self._copies = Copies()
        self._own_code = OwnCode(judge, self._copies, of_operators)
        self._restorers: list[Callable[[], Any]] = []

    def start(self) -> None:
        if self._reference is None:
            return self._intercept_classes()
        with self._judge.at_work():
            pairs = pairs_in(self._model, self._reference, self._of_classes)
        self._judge.follow([pair.name for pair in pairs])
        for pair in (pair for pair in pairs if pair.is_seen):
            # A hook would send some modules of PyTorch down another path.
            name = "_call_impl" if pair.wrapper._compiled_call_impl is None else "_compiled_call_impl"
            own = vars(pair.wrapper)
            self._restorers.append(
                functools.partial(own.update, {name: own[name]}) if name in own else functools.partial(own.pop, name)
            )
            own[name] = functools.partial(self._call, pair, getattr(pair.wrapper, name))

    def _intercept_classes(self) -> None:
        pairs: weakref.WeakKeyDictionary[Any, Pair] = weakref.WeakKeyDictionary()

        def call(module: Any, /, *args: Any, **kwargs: Any) -> Any:
            original = functools.partial(torch.nn.Module._call_impl, module)
            if torch.compiler.is_compiling() or self._judge.state.is_busy or self._judge.state.is_covered:
                return original(*args, **kwargs)
            if module not in pairs:
                with self._judge.at_work():
                    pairs[module] = pairs_in(module, module, self._of_classes)[0]
            return self._call(pairs[module], original, *args, **kwargs)

        self._restorers.append(pairs.clear)
        for kind in self._of_classes:
            kind._call_impl = call  # type: ignore[attr-defined]
            self._restorers.append(functools.partial(delattr, kind, "_call_impl"))

    def stop(self) -> None:
        while self._restorers:
            self._restorers.pop()()

    def _call(self, pair: Pair, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():
            return original(*args, **kwargs)
        state, records = self._judge.state, self._stack.records
        if state.is_busy or not self._judge.is_on:
            return original(*args, **kwargs)
        site = Site(
            pair.name if self._name_of is None else self._name_of(pair.module), pair.op, pair.place or place_of_call()
        )
        with self._judge.at_work():
            before = freeze((args, kwargs, [one.state_of(one.module) for one in pair.inner]), self._copies.hold)
        is_in_function = not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()
        record = Record(
            pair,
            site,
            before,
            chance(),
            torch.autograd._get_sequence_nr(),
            is_in_function,
            not records,
            len(self._judge.calls),
        )
        if records and any(one.is_nested for one in tensors_in([*args, *kwargs.values()])):
            records[-1].hands_nested = True
        records.append(record)
        was_covered, state.is_covered = state.is_covered, True
        try:
            result = original(*args, **kwargs)
        finally:
            records.pop()
            state.is_covered = was_covered
        with self._judge.at_work():
            self._own_code.end(record, result, (args, kwargs), records[-1] if records else None)
        return result
