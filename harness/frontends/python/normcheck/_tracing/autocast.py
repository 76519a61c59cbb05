"""Code is traced on the host, where a GPU's autocast does nothing, and that of the CPU casts for other operators.

So each call is rehearsed on tensors of that device that have no values, and the operators that it comes to are then
run on the host.
"""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from normcheck._tracing.values import on_host

_SOFTMAXES = (torch.ops.aten._softmax.default, torch.ops.aten._log_softmax.default)
_CAST = (torch.float32, torch.bfloat16, torch.float16)


def device_of(tensors: Iterable[Any]) -> str:
    """The kind of device whose autocast holds for them. Empty if there are none."""
    kinds = [one.device.type for one in tensors]
    return next(
        (kind for kind in kinds if kind != "cpu" and torch.amp.is_autocast_available(kind)), "cpu" * bool(kinds)
    )


def _type_on(device: str) -> Any:
    """None if autocast is off."""
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None


@contextlib.contextmanager
def _set_to(device: str, dtype: Any) -> Iterator[None]:
    """torch.autocast would refuse a device that this machine lacks."""
    was_on, before = torch.is_autocast_enabled(device), torch.get_autocast_dtype(device)
    torch.set_autocast_enabled(device, dtype is not None)
    torch.set_autocast_dtype(device, dtype or before)
    try:
        yield
    finally:
        torch.set_autocast_enabled(device, was_on)
        torch.set_autocast_dtype(device, before)


def _tensors(value: Any) -> list[Any]:
    return [one for one in tree_leaves(value) if isinstance(one, torch.Tensor)]


class _Rehearsal(TorchDispatchMode):
    def __init__(self, func: Any, arguments: tuple[Any, Any], device: str, dtype: Any) -> None:
        super().__init__()
        self._steps: list[tuple[Any, Any, Any]] = []
        self._given = {id(one): one for one in _tensors(arguments)}
        layouts = {key: (one.shape, one.stride(), one.dtype) for key, one in self._given.items()}
        symbols = [size for shape, _, _ in layouts.values() for size in shape if isinstance(size, torch.SymInt)]
        with temporarily_clear_interpreter_stack(), _disable_current_modes(), torch._C.DisableTorchFunction():
            fakes = FakeTensorMode(shape_env=symbols[0].node.shape_env if symbols else None, allow_non_fake_inputs=True)
            fakes.cache_enabled = False
            with fakes:
                self._fakes = {
                    key: torch.empty_strided(shape, strides, dtype=own, device=device)
                    for key, (shape, strides, own) in layouts.items()
                }
                args, kwargs = tree_map_only(torch.Tensor, lambda one: self._fakes[id(one)], arguments)
                with _set_to(device, dtype), self:
                    self._result = func(*args, **kwargs)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func.namespace != "prim":
            self._steps.append((func, (args, on_host(kwargs)), result))
        return result

    def outline(self) -> list[Any]:
        return [(func, [one.dtype for one in _tensors(result)]) for func, _, result in self._steps]

    def perform(self) -> Any:
        real = {id(fake): self._given[key] for key, fake in self._fakes.items()}

        def filled(value: Any) -> Any:
            return tree_map_only(torch.Tensor, lambda one: real.get(id(one), one), value)

        for func, arguments, result in self._steps:
            args, kwargs = filled(arguments)
            if func in _SOFTMAXES and args[2]:  # only on a GPU does it widen its argument itself
                args = args[0].float(), args[1], False
            real.update(zip(map(id, _tensors(result)), _tensors(func(*args, **kwargs)), strict=False))
        return filled(self._result)


class _Casting(TorchFunctionMode):
    def __init__(self, device: str) -> None:
        super().__init__()
        self._is_off_cpu = device not in ("", "cpu")
        self._device = device or "cuda"
        self._at_first = _type_on(self._device)

    def _in_force(self) -> tuple[str, Any]:
        """Code that sets autocast for x.device.type finds the CPU there, and means the true device."""
        own, of_cpu = _type_on(self._device), _type_on("cpu")
        if self._is_off_cpu:
            return self._device, own if own != self._at_first else of_cpu
        return (self._device, own) if own is not None else ("cpu", of_cpu)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not torch._C._is_any_autocast_enabled() or func.__name__ == "__get__" or not _tensors((args, kwargs)):
            return func(*args, **kwargs)
        device, dtype = self._in_force()
        if dtype is not None and func is torch.nn.functional.scaled_dot_product_attention:  # which is decomposed
            args, kwargs = tree_map_only(
                torch.Tensor, lambda one: one.to(dtype) if one.dtype in _CAST else one, (args, kwargs)
            )
        elif device == "cpu":
            return func(*args, **kwargs)
        elif dtype is not None and (rehearsal := self._rehearsal_of(func, (args, kwargs), dtype)):
            with torch._C._DisableAutocast():
                return rehearsal.perform()
        with torch._C._DisableAutocast():
            return func(*args, **kwargs)

    def _rehearsal_of(self, func: Any, arguments: tuple[Any, Any], dtype: Any) -> _Rehearsal | None:
        """None if autocast leaves the call as it is. It does so with all that needs values."""
        found = None
        with contextlib.suppress(Exception):
            found = _Rehearsal(func, arguments, self._device, dtype)
            if found.outline() == _Rehearsal(func, arguments, self._device, None).outline():
                return None
        return found


@contextlib.contextmanager
def as_on(device: str) -> Iterator[None]:
    """The host's tensors are cast as those of this kind of device are. With none, a GPU's autocast comes first."""
    with _set_to("cpu", _type_on(device or "cpu")), _Casting(device):
        yield
