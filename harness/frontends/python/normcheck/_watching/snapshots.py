"""Arguments and state as they were at one moment, since a call may write to tensors and change a cache."""

import collections
import copy
import dataclasses
import enum
import weakref
from collections.abc import Callable, Hashable
from typing import Any

import torch

from normcheck._tracing.state import has_state
from normcheck._watching.statement import have_same_bits

Path = tuple[Any, ...]
PLAIN = (type(None), bool, int, float, str, torch.dtype, torch.Size)
_DEEPEST = 10
_LONGEST = 4096


def edge_to(node: Any, number: int) -> Hashable:
    """Autograd's name for a tensor. It keeps no node alive, since a node's own hooks hold it."""
    if node.name() == "ToCopyBackward0" and hasattr(node.next_functions[0][0], "variable"):
        node = node.next_functions[0][0]  # autocast makes one cast of a weight for all calls
    return id(node.variable) if hasattr(node, "variable") else (node._sequence_nr(), number)


def edge_of(tensor: Any) -> Hashable:
    if not tensor.requires_grad:
        return None
    return id(tensor) if tensor.grad_fn is None else edge_to(tensor.grad_fn, tensor.output_nr)


def _whole_base(tensor: Any) -> Any:
    """A write to a view gives the gradient to its base."""
    base: Any = tensor._base if tensor.requires_grad else None
    is_whole = base is not None and base.numel() == tensor.numel() and base.is_contiguous() and tensor.is_contiguous()
    return base if is_whole and base.requires_grad else None


@dataclasses.dataclass(eq=False)
class Held:
    """A tensor's values, and its place in autograd's graph."""

    value: Any
    origin: Any  # the same object for all that are of one tensor. Its id would pass to another tensor when it dies
    edge: Hashable
    base_edge: Hashable
    node: Any  # a leaf stands here itself, since its id is its edge

    @classmethod
    def of(cls, tensor: Any, is_copied: bool = False) -> "Held":
        value = tensor.detach().clone() if is_copied else tensor
        if is_copied and tensor.requires_grad:
            with torch.enable_grad():  # a leaf or a view could not be written to
                value = torch.ops.aten._unsafe_view(value.requires_grad_(), value.shape)
        base = _whole_base(tensor)
        origin = weakref.ref(tensor) if is_copied else tensor
        node = tensor if tensor.requires_grad and tensor.is_leaf else tensor.grad_fn
        return cls(value, origin, edge_of(tensor), None if base is None else edge_of(base), node)


class Copies:
    """A tensor that goes through several calls unchanged is copied once."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Any, Any, int | None]] = {}

    def forget(self, tensor: Any) -> None:
        self._known.pop(id(tensor), None)

    def hold(self, tensor: Any, is_remote: bool) -> Held:
        """A kernel of the user's writes unseen by PyTorch, so the bits are compared. But that would be too slow for
        what `is_remote`, as are the other layers of a cache."""
        if isinstance(tensor, torch.nn.Parameter):
            return Held.of(tensor)
        key, version = id(tensor), None if tensor.is_inference() else tensor._version
        _, earlier, its_version = self._known.get(key, (None, lambda: None, None))
        held = earlier()
        is_alike = held is not None and version == its_version and held.edge == edge_of(tensor)
        if not is_alike or not (is_remote and version is not None or have_same_bits(held.value, tensor)):
            held = Held.of(tensor, is_copied=True)
            known = self._known
            known[key] = weakref.ref(tensor, lambda _: known.pop(key, None)), weakref.ref(held), version
        return held  # type: ignore[no-any-return]


@dataclasses.dataclass(eq=False)
class Frozen:
    """A container or an object. Its parts are such too, or are Held, or are taken as they are."""

    shell: Any
    items: dict[Any, Any]
    attributes: dict[str, Any]


def _is_opened(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return len(value) <= _LONGEST
    return has_state(value) and not isinstance(value, torch.nn.Module | enum.Enum)


def freeze(
    value: Any, hold: Callable[[Any, bool], Held], seen: Any = None, depth: int = 0, is_remote: bool = False
) -> Any:
    if isinstance(value, PLAIN):
        return value
    if isinstance(value, torch.Tensor):
        return hold(value, is_remote) if value.layout == torch.strided and not value.is_nested else value
    seen = {} if seen is None else seen
    if id(value) in seen or depth > _DEEPEST or not _is_opened(value):
        return seen.get(id(value), value)
    frozen = seen[id(value)] = Frozen(value, {}, {})
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list | tuple) else ()
    for key, part in items:
        frozen.items[key] = freeze(part, hold, seen, depth + 1, is_remote)
    for key, part in getattr(value, "__dict__", {}).items():
        is_plain = isinstance(part, PLAIN)
        frozen.attributes[key] = part if is_plain else freeze(part, hold, seen, depth + 1, not frozen.items)
    return frozen


def as_it_is(value: Any) -> Any:
    """Frozen, with no copies."""
    return freeze(value, lambda tensor, _: Held.of(tensor))


def leaves(frozen: Any) -> dict[Path, Any]:
    """Its tensors and its plain values."""
    found: dict[Path, Any] = {}

    def visit(part: Any, path: Path, above: tuple[Any, ...]) -> None:
        if type(part) is not Frozen:
            found.update({path: part} if isinstance(part, (Held, *PLAIN)) else ())
        elif part not in above:
            for key, inner in (part.items | part.attributes).items():
                if isinstance(inner, (Held, *PLAIN)):
                    found[(*path, key)] = inner
                else:
                    visit(inner, (*path, key), (*above, part))

    visit(frozen, (), ())
    return found


class Thaw:
    """Makes objects of frozen ones. `tensor_of` gives the tensor that is to stand for a held one."""

    def __init__(self, tensor_of: Callable[[Held], Any]) -> None:
        self._tensor_of = tensor_of
        self._made: dict[Frozen, Any] = {}

    def __call__(self, frozen: Any, into: Any = None) -> Any:
        """An object of the same type that it is to go `into` is changed in place, and so are its parts."""
        if type(frozen) is not Frozen:
            return self._tensor_of(frozen) if type(frozen) is Held else frozen
        if frozen in self._made:
            return self._made[frozen]
        kind = type(frozen.shell)
        is_reused = type(into) is kind
        old = (into if isinstance(into, dict) else dict(enumerate(into))) if is_reused and frozen.items else {}
        if isinstance(frozen.shell, tuple):
            parts = [self(part, old.get(key)) for key, part in frozen.items.items()]
            return kind(*parts) if hasattr(kind, "_fields") else kind(parts)
        made = self._made[frozen] = into if is_reused else copy.copy(frozen.shell)
        items = {key: self(part, old.get(key)) for key, part in frozen.items.items()}
        if isinstance(made, list):
            made[:] = items.values()
        elif isinstance(made, dict):
            base = collections.OrderedDict if isinstance(made, collections.OrderedDict) else dict
            base.clear(made)
            for key, item in items.items():
                base.__setitem__(made, key, item)
        if hasattr(made, "__dict__"):
            own = vars(made) if is_reused else {}
            attributes = {key: self(part, own.get(key)) for key, part in frozen.attributes.items()}
            vars(made).clear()
            vars(made).update(attributes)
        return made
