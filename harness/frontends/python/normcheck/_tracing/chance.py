"""Tells the calls that draw random numbers from those that only could."""

from typing import Any

import torch

from normcheck._tracing.call import arguments_of

INSTEAD_OF_CHANCE = "give what it draws as an input, or call eval() on the module"


def is_random(func: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    if torch.Tag.nondeterministic_seeded not in func.tags:
        return False
    given = arguments_of(func, args, kwargs)
    is_off = any(
        given.get(name) is not None and not given[name] for name in ("dropout_p", "dropout", "train", "training")
    )
    return not is_off and not ("dropout" in func.__name__ and given.get("p") == 0)
