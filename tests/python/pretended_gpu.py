"""Tensors that PyTorch takes to be on a GPU, so that CUDA's autocast acts on them. The CPU does the work."""

import contextlib

import pytest
import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_map_only

aten = torch.ops.aten
needs_cuda_build = pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="needs a PyTorch with CUDA's kernels")
kernels = {}  # by operator: what the GPU does in its place


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, device="cuda:0", **layout)
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        own_args, own_kwargs = tree_map_only(cls, lambda one: one.held, (args, kwargs or {}))
        target = own_kwargs.pop("device", None)
        if func in (aten._softmax.default, aten._log_softmax.default) and own_args[2]:
            own_args = own_args[0].float(), own_args[1], False
        result = kernels.get(func, func)(*own_args, **own_kwargs)
        if target is not None and target.type == "cpu":
            return result
        return return_and_correct_aliasing(func, args, kwargs or {}, tree_map_only(torch.Tensor, cls, result))


@contextlib.contextmanager
def pretending():
    """PyTorch would ask the driver before it takes a device or turns its autocast on."""
    torch._C._ensureCUDADeviceGuardSet()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cuda.amp.common, "amp_definitely_not_available", lambda: False)
        patch.setattr(torch.cuda, "is_bf16_supported", lambda *_, **__: True)
        patch.setattr(torch.cuda, "_lazy_init", lambda: None)
        yield
    kernels.clear()
