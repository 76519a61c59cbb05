"""Runs operators on the host, on copies of the user's tensors: as they are, or in float64 whatever their types say."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from normcheck._arrays import require_values
from normcheck._core import InputError
from normcheck._tracing.rewrites import own_rewrite
from normcheck._tracing.tracer import plain_name, tensors_in

_WIDENED = (torch.float32, torch.bfloat16, torch.float16)  # a cast to fp8 is part of the meaning
UNSET_CODE = 85  # what an empty tensor of integers holds in float64, where one of floats holds NaN
_ONLY_SHAPE = ("empty", "zeros", "ones", "full", "new_")


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """Of an operator's arguments or results, which is several times as quick as a tree map."""
    if isinstance(value, torch.Tensor):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)([mapped(change, one) for one in value])
    return {key: mapped(change, one) for key, one in value.items()} if type(value) is dict else value


def key_of(tensor: Any) -> int:
    """Of its storage."""
    return int(torch._C._storage_id(tensor))


@functools.cache
def is_view(func: Any) -> bool:
    return bool(func.is_view or torch.Tag.inplace_view in func.tags or plain_name(func) == "_unsafe_view")


@functools.cache
def may_copy(func: Any) -> bool:
    """As reshape and to, which give a view only where they can. They come whole from within a decomposition."""
    return bool(func.is_view and func.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd))


def written_by(func: Any, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    if func is torch.ops.aten.native_batch_norm.default:  # its schema does not say so
        return tensors_in(args[3:5]) if args[5] else []
    parameters = enumerate(func._schema.arguments)
    written = [(i, one.name) for i, one in parameters if one.alias_info is not None and one.alias_info.is_write]
    return tensors_in(args[i] if i < len(args) else kwargs.get(name) for i, name in written)


def reads_floats(func: Any, operands: list[Any]) -> bool:
    return any(one.is_floating_point() for one in operands) and not plain_name(func).startswith(_ONLY_SHAPE)


class Values:
    def __init__(self) -> None:
        self._storages: dict[int, Any] = {}  # a weak reference keeps a key from being used again
        self._copies: dict[int, tuple[Any, Any]] = {}

    def adopt(self, tensor: Any) -> Any:
        if key_of(tensor) not in self._storages:
            self._storages[key_of(tensor)] = StorageWeakRef(tensor.untyped_storage())
        return tensor

    def is_own(self, tensor: Any) -> bool:
        return torch._C._has_storage(tensor) and key_of(tensor) in self._storages

    def copy_of(self, tensor: Any) -> Any:
        require_values("a tensor that it uses", tensor)
        # Within a mode, `cpu` would reach a subclass as an operator that it need not have.
        host = (
            tensor.detach() if tensor.is_cpu else torch.ops.aten._to_copy(tensor.detach(), device=torch.device("cpu"))
        )
        if host.dtype.itemsize == 1:  # PyTorch cannot copy all of those
            return self.adopt(host.view(torch.uint8).clone(memory_format=torch.contiguous_format).view(host.dtype))
        return self.adopt(host.clone(memory_format=torch.contiguous_format))

    def own(self, tensor: Any) -> Any:
        if self.is_own(tensor):
            return tensor
        if id(tensor) not in self._copies:
            self._copies[id(tensor)] = tensor, self.copy_of(tensor)
        return self._copies[id(tensor)][1]

    def exact(self, tensor: Any) -> Any:
        return tensor

    def run(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Its arguments are our own."""
        result = func(*args, **kwargs)
        for one in tensors_in([result]):
            self.adopt(one)
        return result


class ExactValues(Values):
    """Each tensor of floats has its values in float64 too, and is those rounded. Integers follow the exact values."""

    def __init__(self) -> None:
        super().__init__()
        self._wide: dict[int, tuple[Any, Any]] = {}  # a type, and all of a storage
        self._sweep_at = 256

    def exact(self, tensor: Any) -> Any:
        if not tensor.is_floating_point() or tensor.dtype == torch.float64:
            return tensor
        if tensor.dtype not in _WIDENED:
            return tensor.double()
        if key_of(tensor) not in self._wide:
            count = tensor.untyped_storage().nbytes() // tensor.itemsize
            self._wide[key_of(tensor)] = tensor.dtype, tensor.as_strided([count], [1], 0).double()
        dtype, wide = self._wide[key_of(tensor)]
        if dtype != tensor.dtype:
            return tensor.double()
        return wide.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    def _assign(self, tensor: Any, wide: Any) -> None:
        if self._wide.get(key_of(tensor), [tensor.dtype])[0] != tensor.dtype:
            del self._wide[key_of(tensor)]  # its bits are written as another type
        if tensor.dtype in _WIDENED:
            self.exact(tensor).copy_(wide)
        tensor.copy_(wide)

    def _forget_the_freed(self) -> None:
        if len(self._wide) > self._sweep_at or self._wide and next(reversed(self._wide.values()))[1].numel() > 1 << 18:
            self._wide = {key: wide for key, wide in self._wide.items() if not self._storages[key].expired()}
            self._sweep_at = 256 + 2 * len(self._wide)

    def run(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = plain_name(func)
        if is_view(func):
            return super().run(func, args, kwargs)
        self._forget_the_freed()
        dtype = kwargs.get("dtype")
        has_floats = any(one.is_floating_point() for one in tensors_in([*args, *kwargs.values()]))
        if not has_floats and not func._schema.is_mutable and name not in ("div", "full", "arange", "linspace"):
            return super().run(func, args, kwargs)
        wide_args, wide_kwargs = mapped(self.exact, (args, kwargs))
        if func._schema.is_mutable and "batch_norm" not in name:
            targets = written_by(func, args, kwargs)
            func(*wide_args, **wide_kwargs)
            for target, wide in zip(targets, written_by(func, wide_args, wide_kwargs), strict=True):
                self._assign(target.resize_(wide.shape) if target.shape != wide.shape else target, wide)
            return targets[0] if len(func._schema.returns) == 1 else tuple(targets) or None
        if dtype in _WIDENED:
            wide_kwargs["dtype"] = torch.float64
        if torch.Tag.data_dependent_output in func.tags:
            return func(*wide_args, **wide_kwargs)
        result = _like_result(func, args, kwargs)
        try:
            wide = func(*wide_args, **wide_kwargs)
        except RuntimeError:  # it takes no float64
            wide = func(*args, **kwargs)
        for one, exact in zip(tensors_in([result]), tensors_in([wide]), strict=True):
            self._assign(self.adopt(one).resize_(exact.shape) if one.shape != exact.shape else self.adopt(one), exact)
        for one in tensors_in([result]) if "empty" in name else ():
            self._assign(one, torch.full((), math.nan if one.dtype in _WIDENED else UNSET_CODE))
        return result


def _like_result(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """PyTorch has some operators for the host only in wider types."""
    try:
        return func(*args, **kwargs)
    except RuntimeError as error:
        if "not implemented for" not in str(error):
            raise
    with FakeTensorMode(allow_non_fake_inputs=True):
        fake = func(*args, **kwargs)
    return mapped(lambda one: torch.empty(one.shape, dtype=one.dtype), fake)


def on_host(kwargs: dict[str, Any] | None) -> dict[str, Any]:
    return {**kwargs, "device": torch.device("cpu")} if kwargs and kwargs.get("device") is not None else kwargs or {}


class Reading(TorchFunctionMode):
    """`read` gives the values of a tensor, where the code takes them with no operator."""

    def __init__(self, read: Callable[[Any], Any], is_on_host: bool = True) -> None:
        super().__init__()
        self._is_on_host = is_on_host
        self._read = read

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in ("numpy", "__array__") and args[0].is_floating_point():
            raise InputError("it hands floats to NumPy, where no step is seen; a formula is PyTorch code")
        if name in ("tolist", "numpy", "__array__", "__repr__"):
            with _plainly():
                return func(args[0] if name == "__repr__" else self._read(args[0]), *args[1:], **(kwargs or {}))
        return func(*args, **(on_host(kwargs) if self._is_on_host else kwargs or {}))


@contextlib.contextmanager
def _plainly() -> Iterator[None]:
    with torch.utils._python_dispatch._disable_current_modes():
        yield


class Running(TorchDispatchMode):
    """The function as PyTorch means it, with no trace. `note` is told of each operator and its results."""

    def __init__(self, values: Values, note: Callable[[Any, Any, Any], None] | None = None) -> None:
        super().__init__()
        self.written: set[int] = set()  # storages
        self._values = values
        self._note = note

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = mapped(self._values.own, (args, on_host(kwargs)))
        if may_copy(func):
            with self:
                return func.decompose(*args, **kwargs)
        if (func._schema.is_mutable or "batch_norm" in func.__name__) and torch.Tag.inplace_view not in func.tags:
            self.written |= {key_of(one) for one in written_by(func, args, kwargs)}
        # The host lacks these, or has them only in narrow types.
        is_of_a_gpu = func._overloadname == "dtype" or plain_name(func).startswith(
            ("_scaled_mm", "_scaled_dot", "_grouped_mm")
        )
        if is_of_a_gpu and "for_cpu" not in plain_name(func) and (rewrite := own_rewrite(func)):
            with self:
                return rewrite(*args, **kwargs)
        result = self._values.run(func, args, kwargs)
        if self._note:
            self._note(func, args, result)
        return result
