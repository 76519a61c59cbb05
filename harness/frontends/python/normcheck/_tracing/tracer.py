"""Writes down each operator that a function calls. Its two kinds differ in the tensors that the function gets."""

import contextlib
import contextvars
import functools
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from normcheck._arrays import THEIRS, formula_type, require_values
from normcheck._core import InputError
from normcheck._tracing.call import Call, Rule, arguments_of, shaped
from normcheck._tracing.chance import INSTEAD_OF_CHANCE, is_random
from normcheck._tracing.file import LARGEST_TABLE
from normcheck._tracing.lines import Lines, integers, table
from normcheck._tracing.rewrites import SPELT_OUT, own_rewrite, rewrite_of
from normcheck._tracing.rules import RULES
from normcheck._tracing.sizes import to_formula

_LIBRARIES = (str(Path(torch.__file__).parent), str(Path(__file__).parents[1]), contextlib.__file__, "<frozen")
_ADD_UP = {"sum", "prod", "cumsum", "cumprod", "mm", "bmm", "mv", "dot"}  # a formula does so in 64 bits
_PROMOTE = {"cat", "masked_fill", "slice_scatter", "select_scatter", "constant_pad_nd"}  # a formula widens fp8 there
UNAVAILABLE = "unavailable()"  # a further result of an operator, which is no harm unless it is used
# Of a step that is replayed, far from the code that made it.
given_place: contextvars.ContextVar[str | None] = contextvars.ContextVar("given_place", default=None)


class Lacking(InputError):
    """The language has no such operator."""


@functools.lru_cache(1024)
def _file_name(path: str) -> str:
    return "" if path.startswith(_LIBRARIES) else Path(path).name


def place_in(frames: Iterable[tuple[FrameType, int]]) -> str:
    """The first line of the user's own code, of frames that go from the innermost outwards."""
    for frame, line in frames:
        if name := _file_name(frame.f_code.co_filename):
            return f"{name}:{line}"
    return ""


def place_of_call() -> str:
    given = given_place.get()
    return place_in(traceback.walk_stack(sys._getframe(1))) if given is None else given


def explained(error: Exception) -> tuple[str, str]:
    """Where in the user's code it was raised, and what it says."""
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return place_in(list(traceback.walk_tb(error.__traceback__))[::-1]), cause.splitlines()[0]


def tensors_in(values: Iterable[Any]) -> list[Any]:
    """Of an operator's arguments or results."""
    flat = (part for value in values for part in (value if isinstance(value, list | tuple) else [value]))
    return [one for one in flat if isinstance(one, torch.Tensor)]


@functools.cache
def rule_for(func: Any) -> Rule | None:
    plain = plain_name(func)
    is_ours = func.namespace == "aten" or plain in ("convert_element_type", "broadcast_in_dim")
    if not is_ours or own_rewrite(func):
        return None
    stem = plain.removesuffix("_copy")
    return RULES.get(f"{stem}.{func._overloadname}", RULES.get(plain, RULES.get(stem) if stem != "index" else None))


@functools.cache
def plain_name(func: Any) -> str:
    name: str = func.overloadpacket.__name__
    return name if name.endswith("__") else name.removesuffix("_")


def has_mask(func: Any, args: Any) -> bool:
    is_indexing = plain_name(func) in ("index", "index_put", "_index_put_impl")
    return is_indexing and any(one.dtype in (torch.bool, torch.uint8) for one in tensors_in(args[1:2]))


class Decomposed(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if kwargs and kwargs.get("training") and kwargs.get("p") and "dropout" in getattr(func, "__name__", ""):
            raise InputError(f"{func.__name__} is random; {INSTEAD_OF_CHANCE}")
        return SPELT_OUT.get(func, func)(*args, **(kwargs or {}))


class Tracer(TorchDispatchMode):
    """`capture` may name an input for a tensor that the function has from elsewhere; else it is written out."""

    def __init__(self, dtype: Any, capture: Callable[[Any], str] | None, options: Mapping[float, str]) -> None:
        super().__init__()
        self.lines = Lines()
        self.is_all_set = False
        self.operators: set[Any] = set()
        self._dtype = dtype
        self._capture = capture
        self._options = options  # by the values that stand for them
        self._place = ""

    def text_of_tensor(self, tensor: Any) -> str:
        raise NotImplementedError

    def text(self, value: Any) -> str:
        if isinstance(value, torch.Tensor):
            return self.text_of_tensor(value)
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self.text, value))}]"
        return self._options[value] if type(value) is float and value in self._options else to_formula(value)

    def step(self, text: str) -> str:
        return self.lines.add(text, self._place)

    def cast(self, text: str, dtype: Any) -> str:
        if formula_type(dtype) not in THEIRS and dtype != torch.bool:
            raise InputError(f"a formula does not have the type {dtype}")
        return f"{'dtype' if dtype == self._dtype != torch.float32 else formula_type(dtype)}({text})"

    def zeros_like(self, tensor: Any) -> str:
        return shaped(self.cast("0", tensor.dtype), tensor, "broadcast")

    def table(self, values: Any, dtype: Any) -> str:
        numbers = values.detach().cpu().double().flatten().tolist()
        is_held = dtype.is_floating_point or max(map(abs, numbers), default=0) <= 1 << 24
        return self.cast((table if is_held else integers)(numbers, self.text(list(values.shape))), dtype)

    def text_of_foreign(self, tensor: Any) -> str:
        if tensor.numel() == 0:
            return self.step(self.zeros_like(tensor))
        if self._capture:
            return self._capture(tensor)
        if tensor.numel() > LARGEST_TABLE:
            raise InputError(f"it uses a tensor of {tensor.numel()} elements that is none of its inputs")
        require_values("a tensor that it uses", tensor)
        return self.step(self.table(tensor, tensor.dtype))

    def begin(self, func: Any, args: Any, kwargs: dict[str, Any]) -> None:
        if is_random(func, args, kwargs):
            raise InputError(f"{func} is random; {INSTEAD_OF_CHANCE}")
        self._place = place_of_call()
        self.operators.add(func)

    def texts_of(self, func: Any, rule: Rule, args: Any, kwargs: dict[str, Any], results: list[Any]) -> list[str]:
        if results[0].is_complex():
            raise InputError("a formula has no complex numbers")
        call = Call(self, func, args, kwargs, results)
        texts = call.fill(rule) if isinstance(rule, str) else rule(call)
        pairs = zip(results, [texts] if isinstance(texts, str) else texts, strict=False)
        return [self.cast(text, one.dtype) if _needs_cast(func, one.dtype, args) else text for one, text in pairs]

    def filled_by_mask(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """x[mask] = number needs no values. None for any other use of a mask."""
        given = arguments_of(func, args, kwargs)
        indices, values = given["indices"], given.get("values")
        if func._schema.is_mutable or values is None or values.ndim > 0 or given["accumulate"]:
            return None
        if any(one is not None for one in indices[:-1]):
            return None
        with self:
            after = args[0].ndim - len(indices) + 1 - indices[-1].ndim
            return torch.where(indices[-1].bool().reshape([*indices[-1].shape, *[1] * after]), values, args[0])

    def rewritten(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        with self:
            result = rewrite_of(func)(*args, **kwargs)
        if result is NotImplemented:
            raise Lacking(f"a formula does not have {func}")
        return result


def _needs_cast(func: Any, dtype: Any, args: Any) -> bool:
    """The rule's text may have another type than the result."""
    if func.overloadpacket.__name__ in ("where", "leaky_relu", "pow"):  # a plain number would not give it that type
        return dtype not in (torch.float32, torch.int64)
    if dtype.is_floating_point:
        return dtype.itemsize == 1 and plain_name(func) in _PROMOTE
    if dtype.itemsize == 8 or dtype == torch.bool:
        return False
    return plain_name(func) in _ADD_UP or {one.dtype for one in tensors_in(args)} >= {torch.int8, torch.uint8}
