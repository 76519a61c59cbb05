"""PyTorch's tensors and NumPy's arrays over the core's memory. Either library is imported only when it is used."""

import ctypes
import sys
from collections.abc import Collection
from types import SimpleNamespace
from typing import Any

from normcheck import _header
from normcheck._core import InputError

# Ours; the name in both PyTorch and NumPy with ml_dtypes; bytes.
_TYPES = [
    ("f64", "float64", 8),
    ("f32", "float32", 4),
    ("bf16", "bfloat16", 2),
    ("f16", "float16", 2),
    ("e4m3", "float8_e4m3fn", 1),
    ("e5m2", "float8_e5m2", 1),
    ("e4m3fnuz", "float8_e4m3fnuz", 1),
    ("e5m2fnuz", "float8_e5m2fnuz", 1),
    ("e8m0", "float8_e8m0fnu", 1),
    ("e2m1", "float4_e2m1fn", 1),
    ("e2m1x2", "float4_e2m1fn_x2", 1),
    ("i8", "int8", 1),
    ("u8", "uint8", 1),
    ("i16", "int16", 2),
    ("u16", "uint16", 2),
    ("i32", "int32", 4),
    ("u32", "uint32", 4),
    ("i64", "int64", 8),
]
THEIRS = {ours: (theirs, width) for ours, theirs, width in _TYPES}
_OURS = {theirs: ours for ours, theirs, _ in _TYPES}
FP4_TYPES = ("e2m1", "e2m1x2")  # which kernels commonly take and give as plain bytes
_ALIGNMENT = 256
_WIDEST_COPIED_GAP = 1 << 20  # wider ones may have no memory behind them


def type_name(dtype: Any) -> str:
    """Our name for a dtype of either library; its own if we have none."""
    name = getattr(dtype, "__name__", None) or getattr(dtype, "name", None) or str(dtype).removeprefix("torch.")
    return _OURS.get(name, name)


def formula_type(dtype: Any) -> str:
    """A formula computes in f32."""
    return type_name(dtype).replace("f64", "f32")


def title_of(name: str, tensor: Any) -> str:
    return f"{name} ({type_name(tensor.dtype)}, {'x'.join(map(str, tensor.shape)) or 'a scalar'})"


def is_torch(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def is_off_cpu(value: Any) -> bool:
    if hasattr(value, "devices"):  # JAX's
        return any(device.platform != "cpu" for device in value.devices())
    return value.device.type != "cpu" if is_torch(value) else hasattr(value, "__cuda_array_interface__")


def has_own_memory(tensor: Any) -> bool:
    """A wrapper, or a tensor of a lazy back end, has its values elsewhere or nowhere."""
    import torch

    return type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__ and torch._C._has_storage(tensor)


def require_values(name: str, tensor: Any) -> None:
    """PyTorch would read a tensor that has none, and end the process."""
    import torch

    if tensor.is_meta:
        raise InputError(f"{name} is on the device meta, where a tensor has no values")
    if tensor.is_quantized:
        raise InputError(f"{name} is a quantized tensor; give its int_repr(), and its scale and zero point by name")
    if tensor.layout != torch.strided or tensor.is_nested:
        raise InputError(f"{name} is a sparse, nested or opaque tensor; give a dense one")
    if not has_own_memory(tensor):
        return
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    needed = (tensor.storage_offset() + last + 1) * tensor.element_size() if tensor.numel() else 0
    if tensor.untyped_storage().nbytes() < needed:
        raise InputError(f"{name} has no values, since its storage was freed, as FSDP does; clone it while it has them")


def require_state(module: Any) -> None:
    for name, tensor in (*module.named_parameters(), *module.named_buffers()):
        require_values(name, tensor)


def on_host(value: Any) -> Any:
    """It is copied by its own means: those of PyTorch, CuPy or Numba, or else NumPy's protocol."""
    if is_torch(value):
        return value.detach().cpu()
    import numpy

    if hasattr(value, "__cuda_array_interface__"):  # these refuse to be copied unasked
        value = next((getattr(value, how)() for how in ("get", "copy_to_host") if hasattr(value, how)), value)
    return numpy.asarray(value, "float32" if type(value) in (int, float) else None)


def describe(name: str, value: Any, as_is: bool = False) -> tuple[dict[str, Any], Any]:
    """A dense copy on the host, as the core takes it, and what must be kept alive meanwhile.

    Taken as they are, booleans and packed codes are bytes. Otherwise 16-bit integers are the bits of a float.
    """
    if is_torch(value):
        require_values(name, value)
        dense = on_host(value).resolve_neg().contiguous()
        dense = dense.new_zeros(dense.shape) if dense._is_zerotensor() else dense  # autograd's, with no memory
        if not has_own_memory(dense):
            raise InputError(f"{name} only stands for a tensor ({type(dense).__name__}); give one that has its values")
        address, size = dense.data_ptr(), dense.numel() * dense.element_size()
    else:
        dense = on_host(value)
        dense = dense.astype(dense.dtype if dense.dtype.isnative else dense.dtype.newbyteorder(), order="C", copy=False)
        address, size = dense.ctypes.data, dense.nbytes
    stand_ins = dict.fromkeys(("bool", "e2m1x2"), "u8") if as_is else dict.fromkeys(("i16", "u16"), "16-bit integers")
    return {
        "name": name,
        "type": stand_ins.get(type_name(dense.dtype), type_name(dense.dtype)),
        "shape": list(dense.shape),
        "data": address,
        "size": size,
    }, dense


def copied(entry: dict[str, Any], _: Any) -> tuple[dict[str, Any], Any]:
    """What `describe` gave, with memory of its own."""
    memory = ctypes.string_at(entry["data"], entry["size"])
    return entry | {"data": ctypes.cast(memory, ctypes.c_void_p).value}, memory  # type: ignore[arg-type]


class Operand:
    """One tensor of a call. With `copies`, which go by address, it is a copy that a kernel may keep beyond the call.

    `flags` are the tensors whose bytes are booleans.
    """

    def __init__(
        self, tensor: _header.Tensor, library: "_NumPy | _Torch", copies: dict[int, Any] | None, flags: Collection[str]
    ) -> None:
        self.name: str = tensor.name.decode()
        self.type: str = "bool" if self.name in flags else tensor.dtype.decode()
        self.is_output = bool(tensor.is_output)
        self.is_matrix = tensor.rank == 2
        self.shape, strides = (tuple(sizes[: tensor.ndim]) for sizes in (tensor.shape, tensor.strides))
        dtype, width = ("bool", 1) if self.name in flags else THEIRS[self.type]
        if self.type == "e2m1x2" or (self.type == "e2m1" and isinstance(library, _Torch)):
            dtype = "uint8"
        last = sum((size - 1) * stride for size, stride in zip(self.shape, strides, strict=True))
        size = width * (1 if 0 in self.shape else 1 + last)
        self._library = library
        self._shared = self._own = self._library.bytes_at(tensor.data, size)
        if copies is not None and tensor.stride - tensor.cols < _WIDEST_COPIED_GAP:
            if tensor.data not in copies:
                block, address = self._library.allocate(size + _ALIGNMENT)
                start = (tensor.data % 64 - address) % _ALIGNMENT
                copies[tensor.data] = block[start : start + size]
                copies[tensor.data][...] = self._shared
            self._own = copies[tensor.data]
        elif copies is not None and isinstance(library, _Torch) and library.is_copied:
            raise NotImplementedError("its rows lie too far apart to be copied")
        self.array = self._library.view(self._own, dtype, self.shape, strides)

    def assign(self, value: Any) -> None:
        self._library.assign(self.array, value.view(self.array.dtype) if self.type in FP4_TYPES else value)

    def hand_back(self) -> None:
        """Whatever has happened to a private copy then shows to the core."""
        if self._own is not self._shared:
            self._shared[...] = self._own


class _NumPy:
    def __init__(self) -> None:
        import numpy

        self.numpy = numpy

    def bytes_at(self, address: int, size: int) -> Any:
        return self.numpy.frombuffer((ctypes.c_char * size).from_address(address), "uint8")

    def allocate(self, size: int) -> tuple[Any, int]:
        block = self.numpy.empty(size, "uint8")
        return block, block.ctypes.data

    def view(self, block: Any, dtype: str, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
        if not hasattr(self.numpy, dtype):
            import ml_dtypes  # noqa: F401 (it teaches NumPy the names)
        width = self.numpy.dtype(dtype).itemsize
        return self.numpy.ndarray(shape, dtype, block, strides=[width * stride for stride in strides])

    def assign(self, array: Any, value: Any) -> None:
        array[...] = self.numpy.asarray(value).reshape(array.shape)


class _Torch:
    def __init__(self, device: str, is_copied: bool) -> None:
        import torch

        self.torch = torch
        self.device = device
        self.is_copied = is_copied

    def bytes_at(self, address: int, size: int) -> Any:
        if self.device == "cpu" or self.is_copied:
            return self.torch.frombuffer((ctypes.c_char * size).from_address(address), dtype=self.torch.uint8)
        interface = {"shape": (size,), "typestr": "|u1", "data": (address, False), "version": 2}
        return self.torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda")

    def allocate(self, size: int) -> tuple[Any, int]:
        block = self.torch.empty(size, dtype=self.torch.uint8, device=self.device)
        return block, block.data_ptr()

    def view(self, block: Any, dtype: str, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
        if not hasattr(self.torch, dtype):
            raise NotImplementedError(f"this PyTorch has no {dtype}")
        return block.view(getattr(self.torch, dtype)).as_strided(shape, strides)

    def assign(self, array: Any, value: Any) -> None:
        tensor = value if is_torch(value) else self.torch.as_tensor(value, device=array.device)
        array.copy_(tensor.detach().reshape(array.shape))


def arrays_of(library: str, device: str, is_copied: bool) -> _NumPy | _Torch:
    return _Torch(device, is_copied) if library == "torch" else _NumPy()


def wait_for(device: str) -> None:
    import torch

    place = torch.device(device)
    synchronize = getattr(torch, place.type).synchronize
    synchronize() if place.type == "mps" else synchronize(place)
