"""What a function can reach beside its arguments' values. It runs several times, and must change none of it."""

import collections
import contextlib
import functools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch

_MOST_OBJECTS = 50_000
_CONTAINERS = (list, dict, collections.deque)


def _is_users(thing: Any) -> bool:
    package = (getattr(thing, "__module__", None) or "").partition(".")[0]
    return package not in ("torch", "numpy", "normcheck") and package not in sys.stdlib_module_names


def _codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in code.co_consts:
        yield from _codes_in(inner) if isinstance(inner, types.CodeType) else ()


def _globals_of(function: types.FunctionType) -> dict[str, Any]:
    names = (name for code in _codes_in(function.__code__) for name in code.co_names)
    return {name: function.__globals__[name] for name in names if name in function.__globals__}


def has_state(thing: Any) -> bool:
    is_kept = _is_users(type(thing)) or isinstance(thing, torch.nn.Module | types.SimpleNamespace)
    return is_kept and isinstance(getattr(thing, "__dict__", None), dict) and not isinstance(thing, torch.Tensor)


def _parts_of(thing: Any) -> list[Any]:
    if isinstance(thing, (*_CONTAINERS, tuple)):
        return [] if len(thing) > _MOST_OBJECTS else list(thing.values() if isinstance(thing, dict) else thing)
    if isinstance(thing, types.CellType):
        return [] if thing == types.CellType() else [thing.cell_contents]
    if isinstance(thing, types.MethodType):
        return [thing.__self__, thing.__func__]
    if isinstance(thing, functools.partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, types.FunctionType) and _is_users(thing):
        constants = [code.co_consts for code in _codes_in(thing.__code__)]
        return [thing.__closure__, thing.__defaults__, thing.__kwdefaults__, *constants, *_globals_of(thing).values()]
    if not has_state(thing):
        return []
    return [*vars(thing).values(), *(vars(type(thing)).get(name) for name in ("forward", "__call__"))]


def _reachable(roots: Any) -> list[Any]:
    found, seen = [roots], {id(roots)}
    for thing in found:
        for part in _parts_of(thing) if len(found) < _MOST_OBJECTS else ():
            if id(part) not in seen and not (type(part) is collections.OrderedDict and not part):
                seen.add(id(part))
                found.append(part)
    return found


def numbers_in(function: Any) -> list[int | float]:
    """Those that its code and its objects have."""
    return sorted({thing for thing in _reachable(function) if type(thing) in (int, float) and thing == thing})


def tensors_of(function: Any) -> list[Any]:
    return [thing for thing in _reachable(function) if isinstance(thing, torch.Tensor)]


def _has_tensors(things: Any) -> bool:
    return any(isinstance(one, torch.Tensor) or (isinstance(one, tuple) and _has_tensors(one)) for one in things)


def _restorer_of(thing: Any) -> Callable[[], None] | None:
    """An object's attributes are put back in any case. Lists and variables only are if they hold tensors."""
    if isinstance(thing, types.FunctionType) and _is_users(thing):
        bound = _globals_of(thing)
        return lambda: thing.__globals__.update(
            {name: old for name, old in bound.items() if _has_tensors([old, thing.__globals__.get(name)])}
        )
    if isinstance(thing, types.CellType) and (held := _parts_of(thing)):
        return lambda: setattr(thing, "cell_contents", held[0]) if _has_tensors(held + _parts_of(thing)) else None
    if not isinstance(thing, _CONTAINERS) and not has_state(thing):
        return None
    container = thing if isinstance(thing, _CONTAINERS) else vars(thing)
    before = _parts_of(container)
    keys = list(container) if isinstance(container, dict) and before else []

    def restore() -> None:
        now = _parts_of(container)
        is_same = len(now) == len(before) and all(a is b for a, b in zip(now, before, strict=True))
        if not is_same and (container is not thing or _has_tensors(before + now)):
            container.clear()
            container.update(zip(keys, before, strict=True)) if isinstance(container, dict) else container.extend(
                before
            )

    return restore


@contextlib.contextmanager
def untouched(*roots: Any) -> Iterator[None]:
    """Puts back what the code stores meanwhile, as a cache that is appended to."""
    restorers = [restorer for thing in _reachable(roots) if (restorer := _restorer_of(thing))]
    try:
        yield
    finally:
        for restore in restorers:
            restore()
