"""Where the values of a tensor lie, on whatever device. Nothing here reads them."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from normcheck._arrays import has_own_memory, is_torch, require_values
from normcheck._core import InputError

_MOST_WORK = 10**6  # in general, whether two strided arrays meet is a knapsack problem


def _layout_of(name: str, value: Any) -> tuple[str, Any]:
    """The kind of its device, and its place there in the form of NumPy's array interface, if it tells of one."""
    if is_torch(value):
        require_values(name, value)
        if not has_own_memory(value):
            return "", None
        strides = tuple(value.element_size() * stride for stride in value.stride())
        return value.device.type, {"data": (value.data_ptr(), True), "shape": tuple(value.shape), "strides": strides}
    if hasattr(value, "__cuda_array_interface__"):
        return "cuda", value.__cuda_array_interface__
    return "cpu", getattr(value, "__array_interface__", None)


def _addresses_of(name: str, value: Any) -> tuple[str, Any] | None:
    """An array that has only the addresses. They may be a device's."""
    import numpy

    device, layout = _layout_of(name, value)
    # A scalar of NumPy's makes up a new place each time that it is asked.
    if not layout or 0 in layout["shape"] or not layout["data"][0] or isinstance(value, numpy.generic):
        return None
    interface = {key: layout.get(key) for key in ("data", "shape", "strides")}
    interface |= {"typestr": f"|V{value.dtype.itemsize}", "version": 3}
    return device, numpy.asarray(SimpleNamespace(__array_interface__=interface))


def _overlap(first: tuple[str, Any] | None, second: tuple[str, Any] | None) -> bool:
    import numpy

    if first is None or second is None or first[0] != second[0]:
        return False
    return bool(numpy.may_share_memory(first[1], second[1], max_work=_MOST_WORK))


def require_apart(results: Mapping[str, Any], arguments: Mapping[str, Any], views: Mapping[str, str]) -> None:
    """A kernel that works in place leaves no argument to judge it by. `views` are the results that the formula itself
    gives as a view, each with its argument."""
    places = {name: _addresses_of(name, value) for name, value in arguments.items()}
    for result, value in results.items():
        own = _addresses_of(result, value)
        shared = [name for name, place in places.items() if _overlap(own, place)]
        if shared and views.get(result) not in shared:
            raise InputError(
                f"{result} shares memory with the argument {shared[0]}, and the formula's is no view of it, so the "
                "kernel has overwritten it. Clone the argument before the kernel runs, and give that clone here"
            )
