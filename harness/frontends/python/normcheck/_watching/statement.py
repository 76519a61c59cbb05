"""A formula with the tensors of one call: all that the core needs to judge it."""

import dataclasses
import functools
import os
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import torch

from normcheck import _core
from normcheck._arrays import copied, describe, is_off_cpu, title_of
from normcheck._core import InputError
from normcheck._kernel import declaration_in, text_of
from normcheck._report import Report
from normcheck._watching.habits import Habit, Kernel, contract_for, habits_of

_LONG_INTEGER = re.compile(r"(?<![.\d])\d{15}")


@dataclasses.dataclass
class Statement:
    text: str
    inputs: dict[str, Any]
    outputs: dict[str, Any]
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    is_backward: bool = False
    habits: Collection[Habit] = ()

    @property
    def size(self) -> int:
        return sum(one.nbytes for one in (self.inputs | self.outputs).values())

    def order(self, contract: str) -> dict[str, Any]:
        declared = declaration_in(
            {"contract": contract_for(self.habits, contract) or None, "options": self.options or None}
        )
        return {"formula": self.text, "file": "formula.toml", "backward": self.is_backward, **declared}

    def inputs_by_gradient(self) -> dict[str, str]:
        return {gradient: name for name, gradient in _gradients_in(self.text).items()}

    def described(self) -> list[tuple[dict[str, Any], Any]]:
        return [describe(name, one, as_is=True) for name, one in (self.inputs | self.outputs).items()]

    def rows(self, contract: str, most_work: float, seed: int = 0) -> list[dict[str, Any]]:
        has_long_numbers = _LONG_INTEGER.search(self.text) is not None
        for one in (self.inputs | self.outputs if has_long_numbers else self.inputs).values():
            if one.dtype == torch.int64 and one.numel() and max(-int(one.min()), int(one.max())) > 1 << 49:
                raise InputError("it has integers beyond 2^49, which a formula does not hold")
        described = self.described()
        tensors = [entry for entry, _ in described]
        reply = _core.call("judge_call", tensors=tensors, most_work=most_work, seed=seed, **self.order(contract))
        return list(reply["rows"])


@functools.lru_cache(256)
def _gradients_in(text: str) -> dict[str, str]:
    """The name of each tensor's gradient, by its own."""
    backward = _core.call("gradient", formula=text)["backward"]
    return {one["gradient_of"]: one["name"] for one in (backward["tensors"] if backward else []) if one["gradient_of"]}


@dataclasses.dataclass
class Stated:
    """What some code computes from its inputs. `text_for` takes the outputs, the inputs that have a gradient, and the
    outputs that are to be cast to f32."""

    text_for: Callable[[tuple[str, ...], tuple[str, ...], tuple[str, ...]], str]
    inputs: dict[str, Any]
    outputs: dict[str, tuple[str, Any]]  # by the caller's names: that in the formula, and the type
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    gpu_kernels: Collection[Kernel] = ()  # that the code has called

    def forward(self, got: Mapping[str, Any]) -> Statement:
        outputs = {name: got[theirs].detach().to(dtype) for theirs, (name, dtype) in self.outputs.items()}
        habits = habits_of(self.gpu_kernels, False)
        return Statement(self.text_for((*outputs,), (), ()), self.inputs, outputs, self.options, False, habits)

    def backward(self, seeds: Mapping[str, Any], got: Mapping[str, Any]) -> tuple[Statement | None, list[str]]:
        """Also gives the inputs that have a gradient, and should have none."""
        incoming, wide = {}, []
        for theirs, (name, dtype) in self.outputs.items():
            if theirs in seeds:
                incoming[name] = seeds[theirs].to(torch.promote_types(dtype, seeds[theirs].dtype))
                wide += [name] * (incoming[name].dtype != dtype)
        text = self.text_for((*incoming,), (*got,), (*wide,))
        names = _gradients_in(text)
        outputs = {names[name]: one for name, one in got.items() if name in names}
        inputs = self.inputs | {names[name]: one for name, one in incoming.items() if name in names}
        undue = [name for name, one in got.items() if name not in names and one.any()]
        habits = habits_of(self.gpu_kernels, True)
        return Statement(text, inputs, outputs, self.options, True, habits) if outputs else None, undue


class Evidence:
    """A failing statement, with copies of its tensors on the host."""

    def __init__(self, statement: Statement, contract: str) -> None:
        self.titles = {name: title_of(name, one) for name, one in statement.outputs.items()}
        self.size = statement.size
        self._order = statement.order(contract)
        self._order["off_cpu"] = any(map(is_off_cpu, statement.outputs.values()))
        self._options = statement.options
        self._tensors = [copied(*one) for one in statement.described()]
        self._failures: dict[str, dict[str, Any]] = {}

    def failure_of(self, output: str) -> dict[str, Any]:
        """As in run.json. Its cause is looked for now."""
        if output not in self._failures:
            tensors = [one for one, _ in self._tensors if one["name"] == output or one["name"] not in self.titles]
            self._failures[output] = next(
                iter(Report(_core.call("judge", tensors=tensors, **self._order)).failures), {}
            )
        return self._failures[output]

    def save(self, folder: str | os.PathLike[str], title: str) -> None:
        text = self._order["formula"]
        metadata = {name: text_of(value) for name, value in self._options.items()}
        metadata |= {"op": _core.call("name_pass", **self._order)["name"], "formula": "formula.toml", "call": title}
        metadata |= {"contract": self._order["contract"]} if "contract" in self._order else {}
        Path(folder).mkdir(parents=True, exist_ok=True)
        _core.call("save_text", path=str(Path(folder, "formula.toml")), text=text)
        tensors = [entry for entry, _ in self._tensors]
        _core.call("save_tensors", path=str(Path(folder, "call.safetensors")), tensors=tensors, metadata=metadata)


def have_same_bits(one: Any, other: Any) -> bool:
    if (one.shape, one.dtype, one.device) != (other.shape, other.dtype, other.device):
        return False
    whole = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}.get(one.itemsize)
    if whole is None or one.is_complex() or type(one.data) is not torch.Tensor or type(other.data) is not torch.Tensor:
        return bool(torch.equal(one, other))
    return bool(torch.equal(one.detach().resolve_neg().view(whole), other.detach().resolve_neg().view(whole)))
