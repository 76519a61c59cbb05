"""Which tensor of a kernel's result stands for which output of a formula."""

from collections.abc import Mapping, Sequence
from typing import Any

from normcheck._core import InputError
from normcheck._names import output_name


def keyed(result: Any) -> dict[Any, Any] | None:
    """A dict or a named tuple by its keys, without what is None."""
    if isinstance(result, tuple) and hasattr(result, "_fields"):
        result = dict(zip(result._fields, result, strict=True))
    return {key: value for key, value in result.items() if value is not None} if isinstance(result, Mapping) else None


def _parts_of(result: Any) -> list[Any] | None:
    parts = result.values() if isinstance(result, Mapping) else result if isinstance(result, tuple | list) else None
    return None if parts is None else [part for part in parts if part is not None]


def flat(result: Any) -> list[Any]:
    parts = _parts_of(result)
    return [result] if parts is None else [leaf for part in parts for leaf in flat(part)]


def _in_order_of(like: Any, got: Any) -> list[Any]:
    """Where both have keys, those decide. Two named tuples may call their fields differently."""
    theirs, ours = keyed(got), keyed(like)
    if theirs is not None and ours is not None:
        if theirs.keys() == ours.keys():
            return [leaf for key in ours for leaf in _in_order_of(ours[key], theirs[key])]
        if theirs.keys() & ours.keys() or (isinstance(got, Mapping) and isinstance(like, Mapping)):
            raise InputError(f"the formula's result has the keys {list(ours)}, and the kernel's has {list(theirs)}")
    parts, due = _parts_of(got), _parts_of(like)
    if parts is None or due is None or len(parts) != len(due):
        return flat(got)
    return [leaf for one, part in zip(due, parts, strict=True) for leaf in _in_order_of(one, part)]


def outputs_in(got: Any, names: Sequence[str], like: Any = None) -> dict[str, Any]:
    """By the names of the formula's outputs. `like` is what its code returns, if it has any."""
    by_name = {output_name(key, names): value for key, value in (keyed(got) or {}).items()}
    if keyed(like) is None and len(names) > 1 and by_name.keys() & names:
        got, like = by_name, dict.fromkeys(names, ...)
    values = _in_order_of(like, got)
    if len(values) != len(names) or not all(hasattr(value, "shape") for value in values):
        raise InputError(f"the formula gives ({', '.join(names)}), so give a tensor for each")
    return dict(zip(names, values, strict=True))
