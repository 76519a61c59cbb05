"""What the arguments of one call say of a function: its dimensions, and which integers its inputs may hold."""

import bisect
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from normcheck._arrays import require_values
from normcheck._core import InputError
from normcheck._names import formula_name, free_name
from normcheck._tracing.autocast import device_of
from normcheck._tracing.code import Code, Input
from normcheck._tracing.signatures import FLOATS, MOST_DIMENSIONS, Declared, base_type, defaults_of, parameter_names
from normcheck._tracing.state import tensors_of
from normcheck._tracing.tracer import plain_name


class _Integers:
    """Tries what the code does with other values in one input."""

    def __init__(self, code: Code, tensors: Mapping[str, Any], name: str, limits: Mapping[int, str]) -> None:
        self._code, self._tensors, self._name, self._limits = code, tensors, name, limits
        self._values = tensors[name].detach().cpu()
        self._writes = False

    def _note(self, func: Any, *_: Any) -> None:
        self._writes |= plain_name(func) in ("copy", "index_put", "index_copy", "scatter")

    def _outputs_at(self, value: int) -> list[Any] | None:
        filled = torch.where(self._values < 0, self._values, value)
        try:
            return list(self._code.run({**self._tensors, self._name: filled}, is_exact=False, note=self._note).values())
        except InputError:
            return None

    def _is_same_at(self, one: int, other: int) -> bool:
        ours, theirs = self._outputs_at(one), self._outputs_at(other)
        pairs = zip(ours or [], theirs or [], strict=False)
        return bool(ours and theirs) and all(
            torch.equal(a.double().nan_to_num(), b.double().nan_to_num()) for a, b in pairs
        )

    def domain(self) -> str:
        values = self._values
        least, most = int(values.min()), int(values.max())
        if values.dtype != torch.int64 and (most > 1 << 24 or least < -1000):
            return ""  # packed codes
        is_rising = values.ndim == 1 and values[0] == 0 and bool((values.diff() >= 0).all())
        if is_rising and most in self._limits and not self._indexes_beyond(most):
            return f"offsets({self._limits[most]})"
        pad = f", pad={least}" if least < 0 else ""
        limits = sorted(limit for limit in self._limits if limit >= most)
        refused = bisect.bisect_left(limits, True, key=lambda limit: self._outputs_at(limit + 1) is None)
        if refused < len(limits) and self._outputs_at(limits[refused]) is None:
            counted = values[values >= 0]
            are_distinct = self._writes and len(counted.unique()) == len(counted)
            return f"{'distinct' if are_distinct else 'index'}({self._limits[limits[refused]]}{pad})"
        # A length beyond what there is either fails, or counts as all of it.
        if refused == len(limits) and limits:
            refused = bisect.bisect_left(limits, True, key=lambda limit: self._is_same_at(limit, limits[-1] + 1))
            if refused < len(limits) and self._is_same_at(limits[refused] - 1, limits[refused]):
                refused = len(limits)
        if refused < len(limits) and least >= 0:
            return f"lengths({self._limits[limits[refused]]}{', least=0' * (least == 0)})"
        return f"index({max(most, 0) + 1}{pad})"

    def _indexes_beyond(self, most: int) -> bool:
        """It is an index into something larger than its last value, as 0, 1, 2 may be."""
        larger = sorted(limit for limit in self._limits if limit > most)
        refused = bisect.bisect_left(larger, True, key=lambda limit: self._outputs_at(limit) is None)
        return refused < len(larger) and self._outputs_at(larger[refused] - 1) is not None


def _traits_of(tensor: Any) -> str:
    if tensor.dtype not in FLOATS or tensor.numel() < 64:
        return ""
    return "mask, dtype" if bool(((tensor == 0) | (tensor == 1)).all()) and 0 < tensor.sum() < tensor.numel() else ""


def from_example(function: Any, example: Sequence[Any]) -> Declared:
    """Each size becomes a dimension, and those that are equal are taken to be one."""
    names = list(map(formula_name, parameter_names(function, len(example))))
    tensors = {names[i]: one for i, one in enumerate(example) if isinstance(one, torch.Tensor)}
    for name, tensor in tensors.items():
        require_values(name, tensor)
    base = base_type([*tensors.values(), *getattr(function, "parameters", list)()])
    room = MOST_DIMENSIONS - max((one.ndim for one in tensors.values()), default=0) // 2  # fixed sizes count too
    sizes = list(dict.fromkeys(size for one in tensors.values() for size in one.shape if size > 1))[:room]
    dimensions = {size: free_name(f"n{size}", names) for size in sizes}

    def call(called: Any, given: Sequence[Any], options: Mapping[str, Any]) -> Any:
        filled = iter(given)
        return called(*[next(filled) if isinstance(one, torch.Tensor) else one for one in example], **options)

    texts = {size: str(size) for one in [*tensors.values(), *tensors_of(function)] for size in one.shape} | dimensions
    limits = {a * b: f"{dimensions[a]}*{dimensions[b]}" for a, b in itertools.combinations(sizes, 2)} | texts
    device = device_of(one for one in tensors.values() if not one.is_cpu)
    code = Code(lambda *given: call(function, given, {}), (function, example), base, device)
    inputs = []
    for name, one in tensors.items():
        has_integers = one.dtype in (torch.int64, torch.int32) and one.numel() > 0
        traits = _Integers(code, tensors, name, limits).domain() if has_integers else _traits_of(one)
        inputs.append(
            Input(name, [texts[size] for size in one.shape], None if one.dtype == base else one.dtype, traits)
        )
    options = defaults_of(function, parameter_names(function, len(example)))
    return Declared(
        function,
        call,
        inputs,
        {name: size for size, name in dimensions.items()},
        base,
        options=options,
        is_from_example=True,
        device=device,
    )
