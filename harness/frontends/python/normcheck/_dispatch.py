"""A caller may be inside PyTorch's dispatcher, or under a mode of its own. Neither is to see or change what we do."""

import contextlib
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def outside_callers_modes() -> Iterator[None]:
    """Autocast stays as it is, since it is part of what the caller's code means."""
    if "torch" not in sys.modules:
        yield
        return
    import torch
    from torch._C import DispatchKey, DispatchKeySet
    from torch.utils._python_dispatch import _disable_current_modes

    with _disable_current_modes():
        # Within __torch_dispatch__, all that comes before Python's turn is switched off, and tracing needs much of it.
        excluded = torch._C._dispatch_tls_local_exclude_set()
        kept = DispatchKeySet(DispatchKey.Undefined)
        for name in (name for name in DispatchKey.__members__ if name.startswith("Autocast")):
            kept = kept | (excluded & DispatchKeySet(getattr(DispatchKey, name)))
        if torch.is_inference_mode_enabled():
            kept = kept | (excluded & DispatchKeySet(DispatchKey.AutogradFunctionality))
        with torch._C._ForceDispatchKeyGuard(torch._C._dispatch_tls_local_include_set(), kept):
            yield
