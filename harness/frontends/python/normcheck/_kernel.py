from __future__ import annotations

import dataclasses
import importlib.util
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeAlias, TypedDict

from normcheck._arrays import type_name
from normcheck._core import InputError
from normcheck._operator import operator

Listed: TypeAlias = str | Iterable[Any] | Mapping[str, Any]


class Fields(TypedDict, total=False):
    """The declaration, each field a text with commas, a list or a dict; and how the function is to be called."""

    contract: Listed
    where: Listed
    options: Listed
    types: Listed
    supports: Listed
    overwrites: Listed
    accumulates: Listed
    backward: bool
    device: Any
    arrays: Literal["torch", "numpy"]
    name: str
    version: str


DECLARED = ("contract", "where", "options", "types", "supports", "overwrites", "accumulates")


@dataclasses.dataclass(frozen=True)
class Kernel:
    """A function with its operator and declaration, from `kernel` or `module`. Calling it calls the function."""

    function: Callable[..., Any]
    op: str
    name: str
    version: str = ""
    backward: bool = False
    device: str = "cpu"
    arrays: str = "torch"
    _declared: Mapping[str, str] = dataclasses.field(default_factory=dict)
    _weights: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def _is_copied(self) -> bool:
        """The core knows the CPU and NVIDIA's first GPU. To any other device, PyTorch copies the tensors."""
        if self.device != "cuda":
            return self.device != "cpu"
        import torch

        return torch.version.hip is not None

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)


def of_function(function: Callable[..., Any], op: str) -> Kernel:
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    return Kernel(function, op, name.strip("<>"), arrays="torch" if importlib.util.find_spec("torch") else "numpy")


def require_fields(fields: Mapping[str, Any]) -> None:
    for name in fields:
        if name not in Fields.__annotations__:
            raise TypeError(f"unexpected keyword {name!r}; a kernel's fields are {', '.join(Fields.__annotations__)}")


def with_fields(base: Kernel, fields: Mapping[str, Any]) -> Kernel:
    require_fields(fields)
    others: dict[str, Any] = {name: value for name, value in fields.items() if name not in DECLARED}
    others |= {"device": _device_named(fields["device"])} if "device" in fields else {}
    result = dataclasses.replace(base, _declared=merged(base._declared, declaration_in(fields)), **others)
    _validate(result)
    return result


def _device_named(device: Any) -> str:
    """To a caller that has chosen a GPU, "cuda" is that one."""
    cuda = sys.modules.get("torch.cuda")
    chosen = cuda.current_device() if str(device) == "cuda" and cuda and cuda.is_initialized() else 0
    return f"cuda:{chosen}" if chosen else str(device)


def declaration_in(fields: Mapping[str, Any]) -> dict[str, str]:
    return {name: ",".join(texts_of(fields[name])) for name in DECLARED if fields.get(name) is not None}


def merged(declared: Mapping[str, str], more: Mapping[str, str]) -> dict[str, str]:
    """Where both set one thing, the later wins."""
    return {name: ",".join(filter(None, (declared.get(name), more.get(name)))) for name in {*declared, *more}}


def text_of(value: Any) -> str:
    if isinstance(value, os.PathLike):
        return str(os.fspath(value))
    if hasattr(value, "item") and not isinstance(value, type):
        value = value.item()
    return str(value).lower() if isinstance(value, bool | int | float) else type_name(value)


def texts_of(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{key}={text_of(item)}" for key, item in value.items()]
    if isinstance(value, str):
        return [text_of(part.strip()) for part in value.split(",") if part.strip()]
    return [text_of(item) for item in value] if isinstance(value, Iterable) else [text_of(value)]


def _validate(subject: Kernel) -> None:
    described = operator(subject.op)
    if subject.arrays not in ("torch", "numpy"):
        raise InputError(f'arrays is "torch" or "numpy", not {subject.arrays!r}')
    if subject.arrays == "numpy" and (subject.backward or subject.device != "cpu"):
        raise InputError("backward=True and any device but the CPU need PyTorch's tensors")
    if subject.backward and not described.backward:
        raise InputError(f"{subject.op} has no backward pass")
    if importlib.util.find_spec(subject.arrays) is None:
        raise InputError(f"{subject.arrays} is not installed")
    if subject._is_copied:
        import torch

        try:
            torch.ones(1, device=subject.device).cpu()
        except Exception as error:
            raise InputError(f"device: PyTorch cannot use {subject.device!r}: {str(error).splitlines()[0]}") from None
