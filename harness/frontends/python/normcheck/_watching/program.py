"""The steps of a tape that some results need, as a function that can be traced or run again."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from normcheck._core import InputError
from normcheck._tracing.tracer import given_place, tensors_in


class Slot(NamedTuple):
    number: int


class Step(NamedTuple):
    function: Any
    args: Any  # with slots for tensors
    kwargs: dict[str, Any]
    reads: list[Slot]
    results: list[Slot]
    writes: bool = False
    is_seen: bool = True  # by autograd
    place: str = ""
    absent: tuple[int, ...] = ()  # places in a tuple of results, such as those of gradients that were not asked for


@dataclasses.dataclass(eq=False)
class Input:
    name: str
    slot: Slot
    original: Any
    value: Any  # the same, with its axes in the order of its memory, and as it was before any write
    order: list[int]

    @property
    def back(self) -> list[int]:
        return [self.order.index(axis) for axis in range(len(self.order))]


def _filled(value: Any, slots: Mapping[Slot, Any]) -> Any:
    if type(value) is Slot:
        return slots[value]
    if type(value) in (list, tuple):
        return type(value)([_filled(one, slots) for one in value])
    return {key: _filled(one, slots) for key, one in value.items()} if type(value) is dict else value


@dataclasses.dataclass
class Program:
    name: str
    inputs: list[Input]
    steps: list[Step]
    outputs: dict[str, tuple[Slot, Any]]
    is_of_twin: bool

    def __post_init__(self) -> None:
        self.__name__ = self.name  # which the formula takes

    def key(self) -> tuple[Any, ...]:
        """Programs with the same key have the same trace."""
        inputs = [(one.name, one.slot, one.value.shape, one.value.dtype) for one in self.inputs]
        text = repr([inputs, [step[1:] for step in self.steps], self.outputs])
        return (self.name, text, *(step.function for step in self.steps))

    def bare(self) -> "Program":
        """With no tensors but the values of its inputs."""
        inputs = [
            dataclasses.replace(one, original=one.value.detach().requires_grad_(one.original.requires_grad))
            for one in self.inputs
        ]
        return dataclasses.replace(self, inputs=inputs)

    def widened(self) -> "Program":
        """With f32 in the place of each 16-bit type."""

        def wide(dtype: Any) -> Any:
            return torch.float32 if dtype in (torch.bfloat16, torch.float16) else dtype

        return dataclasses.replace(
            self,
            inputs=[dataclasses.replace(one, value=one.value.to(wide(one.value.dtype))) for one in self.inputs],
            steps=[
                step._replace(kwargs={key: wide(one) if key == "dtype" else one for key, one in step.kwargs.items()})
                for step in self.steps
            ],
            outputs={name: (slot, wide(dtype)) for name, (slot, dtype) in self.outputs.items()},
        )

    def __call__(self, /, **tensors: Any) -> dict[str, Any]:
        writes = any(step.writes for step in self.steps)
        slots = {one.slot: tensors[one.name].clone() if writes else tensors[one.name] for one in self.inputs}
        for step in self.steps:
            before = given_place.set(step.place if isinstance(step.function, torch._ops.OpOverload) else None)
            try:
                with torch.set_grad_enabled(step.is_seen):
                    result = step.function(*_filled(step.args, slots), **_filled(step.kwargs, slots))
            finally:
                given_place.reset(before)
            result = [one for i, one in enumerate(result) if i not in step.absent] if step.absent else result
            if len(results := tensors_in([result])) < len(step.results):
                raise InputError(f"its formula gives {len(results)} of its {len(step.results)} results")
            slots.update(zip(step.results, results, strict=False))
        return {name: slots[slot].to(dtype) for name, (slot, dtype) in self.outputs.items()}
