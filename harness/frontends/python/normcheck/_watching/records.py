"""What is known of one call of a module of the model."""

import dataclasses
from typing import Any

import torch

from normcheck._watching.judge import Site
from normcheck._watching.pairs import Pair


def chance() -> list[Any]:
    """The states of PyTorch's generators."""
    return [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else [])]


def set_chance(states: list[Any]) -> None:
    for put, state in zip((torch.set_rng_state, torch.cuda.set_rng_state), states, strict=False):
        put(state)


@dataclasses.dataclass(eq=False)
class Record:
    pair: Pair
    site: Site
    before: Any  # frozen: the arguments, the keywords, and the state of each pair within
    chance_before: list[Any]
    first_node: int  # of autograd's
    is_in_function: bool  # one with a gradient of its own
    is_outermost: bool
    first_call: int  # the index of the first that is judged within it
    misfits: list[Site] = dataclasses.field(default_factory=list)  # children that are judged as a part of it
    children: list["Record"] = dataclasses.field(default_factory=list)
    hands_nested: bool = False  # tensors to a child
    # These come with the end of the call.
    after: Any = None  # frozen: the result; and the arguments and the keywords, if it may have changed them
    chance_after: list[Any] = dataclasses.field(default_factory=list)
    end_node: int = 0
    gradients: Any = None  # what watches its backward pass
    # The calls within it that have failed, each with its record and with a copy of how it ended.
    failing: list[tuple[Any, "Record", Any]] = dataclasses.field(default_factory=list)
