"""Calls a twin in its module's state and under a tape, and leaves no trace of that."""

import contextlib
import contextvars
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from normcheck._tracing.tracer import place_in
from normcheck._tracing.values import Reading
from normcheck._watching.formulas import state_for
from normcheck._watching.pairs import Pair
from normcheck._watching.records import Record, chance, set_chance
from normcheck._watching.tape import Tape

_PRODUCTS = {torch.ops.aten.mm.default, torch.ops.aten.addmm.default, torch.ops.aten.bmm.default}


def call_twin(pair: Pair, args: Any, kwargs: dict[str, Any]) -> Any:
    """In a context of its own, since the model may collect things in a context variable."""
    if pair.formula is None:
        return contextvars.Context().run(call_inlined, pair, *args, **kwargs)
    state = state_for(pair.formula, pair.module, args, kwargs)
    return pair.formula(pair.module, *args, **kwargs) if state is None else pair.formula(*args, **kwargs, **state)


def call_inlined(pair: Pair, /, *args: Any, **kwargs: Any) -> Any:
    return torch.nn.Module._call_impl(pair.twin, *args, **kwargs)


def _frames_of_twin() -> Iterator[tuple[Any, int]]:
    frame = sys._getframe(2)
    while frame is not None and frame.f_code is not call_twin.__code__:
        yield frame, frame.f_lineno
        frame = frame.f_back  # type: ignore[assignment]


class NeedsValues(BaseException):
    """The twin reads what hangs on a product. No handler of its own is to catch this."""


class _Taping(TorchDispatchMode):
    """Most of a twin's time would go into products whose values nobody reads, so at first they give zeros."""

    def __init__(self, tape: Tape, has_values: bool) -> None:
        super().__init__()
        self._tape, self._has_values = tape, has_values
        self._has_skipped = False

    def read(self, tensor: Any = None) -> Any:
        if tensor is not None:
            self._tape.note_reading(tensor)
        if self._has_skipped and self._tape.reads_floats:
            raise NeedsValues
        return tensor

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.namespace == "prim":
            return func(*args, **kwargs)
        step = self._tape.before(func, args, kwargs, place_in(_frames_of_twin()))
        if func in _PRODUCTS and not self._has_values and args[-2].shape[-1] == args[-1].shape[-2]:
            result, self._has_skipped = args[-1].new_zeros(*args[-2].shape[:-1], args[-1].shape[-1]), True
        else:
            result = func(*args, **kwargs)
        self._tape.after(step, args, kwargs, result)
        self.read()
        return result


@contextlib.contextmanager
def dressed(record: Record, states: Any, on_call: Callable[..., Any]) -> Iterator[None]:
    """The twin has what the model had. It leaves no trace on the generators, on the weights that autocast keeps, or
    among the tensors that a checkpoint counts."""
    with contextlib.ExitStack() as stack:
        stack.callback(set_chance, chance())
        stack.callback(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
        stack.enter_context(torch.autograd.graph.saved_tensors_hooks(lambda _: None, lambda _: None))
        for inner, state in zip(record.pair.inner, states, strict=True):
            stack.callback(inner.dress(state, _call_impl=functools.partial(on_call, inner)))
        set_chance(record.chance_before)
        torch.set_autocast_cache_enabled(False)
        yield


@contextlib.contextmanager
def taped(tape: Tape, has_values: bool) -> Iterator[None]:
    with _Taping(tape, has_values) as taping, Reading(taping.read, is_on_host=False):
        yield
