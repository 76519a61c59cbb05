"""normcheck.h in ctypes. Python kernels come in through the same table as any others."""

from collections.abc import Iterator
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_void_p,
    memmove,
)
from typing import Any

ABI_VERSION = 1
OK, UNSUPPORTED, ERROR, IMPORT_FAILED = range(4)  # the last is between this package and the core
DEVICES = {"cpu": 0, "cuda": 1}


class Tensor(Structure):
    _fields_ = [
        ("size", c_size_t),
        ("name", c_char_p),
        ("dtype", c_char_p),
        ("data", c_void_p),
        ("rows", c_int64),
        ("cols", c_int64),
        ("stride", c_int64),
        ("rank", c_int32),
        ("is_output", c_int32),
        ("ndim", c_int32),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
    ]


class Option(Structure):
    _fields_ = [("size", c_size_t), ("name", c_char_p), ("text", c_char_p), ("number", c_double)]


class Call(Structure):
    _fields_ = [
        ("size", c_size_t),
        ("op", c_char_p),
        ("dtype", c_char_p),
        ("rows", c_int64),
        ("cols", c_int64),
        ("shape", POINTER(c_int64)),
        ("rank", c_int32),
        ("threads", c_int32),
        ("tensors", POINTER(POINTER(Tensor))),
        ("options", POINTER(POINTER(Option))),
        ("stream", c_void_p),
        ("context", c_void_p),
        ("message", c_void_p),
        ("message_size", c_size_t),
        ("id", c_char_p),
    ]


class PythonCall(Call):
    """What the core keeps behind each call for this package; see kernel_call.h."""

    _fields_ = [
        ("config", c_char_p),
        ("configs_met", c_char_p),
        ("is_to_be_repeated", c_bool),
        ("has_lost_device", c_bool),
    ]


Run = CFUNCTYPE(c_int, POINTER(Call), c_void_p)
Prepare = CFUNCTYPE(c_int, POINTER(Call), POINTER(c_void_p))
Release = CFUNCTYPE(None, c_void_p)
Opener = CFUNCTYPE(c_void_p, c_char_p, c_void_p, c_size_t)


class Kernel(Structure):
    _fields_ = [
        ("size", c_size_t),
        ("op", c_char_p),
        ("run", Run),
        ("prepare", Prepare),
        ("release", Release),
        ("name", c_char_p),
        ("contract", c_char_p),
        ("supports", c_char_p),
        ("context", c_void_p),
        ("device", c_int),
        ("on_request", c_int32),
        ("where", c_char_p),
        ("options", c_char_p),
        ("types", c_char_p),
        ("overwrites", c_char_p),
        ("accumulates", c_char_p),
        ("weights", POINTER(POINTER(Tensor))),
        ("finish", Run),
    ]


class Library(Structure):
    _fields_ = [
        ("size", c_size_t),
        ("abi_version", c_uint32),
        ("name", c_char_p),
        ("version", c_char_p),
        ("kernels", POINTER(Kernel)),
        ("kernel_count", c_size_t),
        ("isa", c_char_p),
        ("unavailable", c_char_p),
        ("untimed", c_char_p),
    ]


def items(null_ended: Any) -> Iterator[Any]:
    for pointer in null_ended:
        if not pointer:
            return
        yield pointer.contents


def write_message(address: int, size: int, text: str) -> None:
    encoded = text.encode(errors="replace")[: size - 1].decode(errors="ignore").encode() + b"\0"
    memmove(address, encoded, len(encoded))
