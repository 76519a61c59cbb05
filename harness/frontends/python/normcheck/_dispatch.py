"""A caller may be inside PyTorch's dispatcher, or under a mode of its own. Neither is to see or change what we do."""

import contextlib
import functools
import operator
import sys
from collections.abc import Iterator
from typing import Any


@functools.cache
def _keys_named(start: str) -> Any:
    from torch._C import DispatchKey, DispatchKeySet

    keys = (DispatchKeySet(key) for name, key in DispatchKey.__members__.items() if name.startswith(start))
    return functools.reduce(operator.or_, keys)


@contextlib.contextmanager
def outside_callers_modes() -> Iterator[None]:
    """Autocast stays as it is, since it is part of what the caller's code means."""
    if "torch" not in sys.modules:
        yield
        return
    import torch
    from torch.utils._python_dispatch import _disable_current_modes

    with _disable_current_modes() if torch._C._len_torch_dispatch_stack() else contextlib.nullcontext():
        # Within __torch_dispatch__, all that comes before Python's turn is switched off, and tracing needs much of it.
        excluded = torch._C._dispatch_tls_local_exclude_set()
        kept = excluded & _keys_named("Autocast")
        if torch.is_inference_mode_enabled():
            kept = kept | (excluded & _keys_named("AutogradFunctionality"))
        with torch._C._ForceDispatchKeyGuard(torch._C._dispatch_tls_local_include_set(), kept):
            yield


@contextlib.contextmanager
def host_as_default() -> Iterator[None]:
    """Formulas are traced on the host, whatever torch.set_default_device has said."""
    if "torch" not in sys.modules:
        yield
        return
    from torch.overrides import _get_current_function_mode_stack, _pop_mode, _push_mode
    from torch.utils._device import DeviceContext

    def replace(modes: list[Any]) -> None:
        for _ in _get_current_function_mode_stack():
            _pop_mode()
        for mode in modes:
            _push_mode(mode)

    callers = _get_current_function_mode_stack()
    replace([mode for mode in callers if not isinstance(mode, DeviceContext)])
    try:
        yield
    finally:
        replace(callers)
