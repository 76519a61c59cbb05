"""Which module of the reference is the twin of which module of the model, and what state it takes from it."""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from normcheck._watching.snapshots import PLAIN, as_it_is, leaves
from normcheck._watching.statement import have_same_bits

_WRAPPERS = {"_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"}
_OF_EVERY_MODULE = set(vars(torch.nn.Module())) - {"training"} | {"forward", "_call_impl", "_compiled_call_impl"}
_HOOKS = [name for name in _OF_EVERY_MODULE if name.startswith("_forward")]


def _bare(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in _WRAPPERS)


def is_compiled(module: Any) -> bool:
    """Nothing of ours may be among the code that the compiler reads."""
    return (
        module._compiled_call_impl is not None
        or hasattr(module.forward, "_torchdynamo_orig_callable")
        or "_orig_mod" in module._modules
    )


def _agree(ours: Any, theirs: Any) -> bool:
    if not (isinstance(ours, torch.Tensor) and isinstance(theirs, torch.Tensor)):
        return isinstance(ours, PLAIN) and isinstance(theirs, PLAIN) and ours == theirs
    if ours.shape != theirs.shape or ours.is_floating_point() != theirs.is_floating_point():
        return False
    return ours is theirs or theirs.is_meta or have_same_bits(ours, theirs.detach().to(ours.device, ours.dtype))


def _hold_the_same(ours: Any, theirs: Any) -> bool:
    """An object with no tensors, such as a configuration, stays the twin's own."""
    if isinstance(theirs, (torch.Tensor, *PLAIN)):
        return _agree(ours, theirs)
    mine, other = (
        {path: getattr(one, "value", one) for path, one in leaves(as_it_is(it)).items()} for it in (ours, theirs)
    )
    is_state = isinstance(theirs, list | tuple | dict) or any(isinstance(one, torch.Tensor) for one in other.values())
    return (
        is_state
        and type(ours) is type(theirs)
        and mine.keys() == other.keys()
        and all(_agree(mine[path], other[path]) for path in mine)
    )


@functools.cache
def _place_of(code: Any) -> str:
    is_users = code is not None and not code.co_filename.startswith(str(Path(torch.__file__).parent))
    return f"{Path(code.co_filename).name}:{code.co_firstlineno}" if is_users else ""


@dataclasses.dataclass(eq=False)
class Pair:
    """What was the same in both when the watch began, the twin takes from the model: it then follows an optimizer,
    and may be in another dtype. What differed stays its own, so that a weight that was loaded wrongly shows."""

    name: str
    module: Any
    twin: Any
    formula: Any = None
    is_seen: bool = True  # its calls are
    inner: list["Pair"] = dataclasses.field(default_factory=list)  # itself, and all within it

    def __post_init__(self) -> None:
        self.wrapper = self.module  # whose calls are intercepted
        while "_orig_mod" in self.module._modules:
            self.module = self.module._orig_mod
        module, twin = self.module, self.twin
        self.weights = [
            name
            for name, one in twin._parameters.items()
            if _agree(module._parameters.get(name), one) and one is not None
        ]
        self.buffers = [
            name
            for name, one in twin._buffers.items()
            if name in module._buffers and _agree(module._buffers[name], one)
        ]
        self.attributes = [
            name
            for name in vars(twin).keys() & vars(module).keys() - _OF_EVERY_MODULE
            if _hold_the_same(vars(module)[name], vars(twin)[name])
        ]
        self.own: dict[str, Any] = {}  # the twin's other tensors, fit for the model
        self.differing = [
            name
            for name, one in (twin._parameters | twin._buffers).items()
            if name not in self.weights + self.buffers
            and one is not None
            and getattr(getattr(module, name, None), "shape", None) == one.shape
        ]

    @property
    def op(self) -> str:
        return type(self.module).__name__

    @property
    def place(self) -> str:
        function = inspect.unwrap(self.module.forward)
        return _place_of(getattr(getattr(function, "func", function), "__code__", None))

    @functools.cached_property
    def signature(self) -> inspect.Signature | None:
        with contextlib.suppress(TypeError, ValueError):
            return inspect.signature(self.twin.forward)
        return None

    @property
    def parameters(self) -> list[str]:
        return list(self.signature.parameters) if self.signature else []

    def named(self, args: Any, kwargs: Mapping[str, Any]) -> dict[Any, Any]:
        """Arguments by the twin's names for them, with its defaults."""
        parameters = self.signature.parameters.values() if self.signature else ()
        names = [one.name for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD]
        defaults = {one.name: one.default for one in parameters if one.default is not one.empty}
        return defaults | {names[i] if i < len(names) else f"x{i}": one for i, one in enumerate(args)} | dict(kwargs)

    def state_of(self, module: Any) -> dict[str, Any]:
        """Of the model's module or of the twin: what a call may change."""
        own = vars(module)
        return {name: module._buffers.get(name) for name in self.buffers} | {
            name: own.get(name) for name in self.attributes
        }

    def fit(self, types: Mapping[Any, Any], device: Any) -> None:
        for name, one in (self.twin._parameters | self.twin._buffers).items():
            if one is not None and name not in self.weights + self.buffers and not one.is_meta:
                ours: Any = getattr(self.module, name) if name in self.differing else None
                is_alike = ours is not None and ours.is_floating_point() == one.is_floating_point()
                dtype = (
                    ours.dtype
                    if is_alike
                    else types.get(one.dtype, one.dtype)
                    if name in self.twin._parameters
                    else one.dtype
                )
                self.own[name] = (
                    one.detach().to(device or one.device, dtype).requires_grad_(is_alike and ours.requires_grad)
                )

    def tensors(self) -> Iterator[tuple[str, Any, Any]]:
        """The twin's that no snapshot has: each with its name, and with the model's that gets its gradient."""
        yield from ((name, one, one) for name in self.weights if (one := self.module._parameters.get(name)) is not None)
        yield from (
            (name, one, getattr(self.module, name) if one.requires_grad else one) for name, one in self.own.items()
        )

    def dress(self, state: Mapping[str, Any], **more: Any) -> Callable[[], None]:
        """Gives the twin that state, and returns what takes it off, with all that the twin has stored meanwhile."""
        twin, before = self.twin, vars(self.twin)
        tensors = {name: one for name, one, _ in self.tensors()} | {name: state[name] for name in self.buffers}
        dressed = {
            **before,
            **{name: state[name] for name in self.attributes},
            **{name: before[name].copy() for name in _HOOKS},
            **{
                kind: {name: tensors.get(name, one) for name, one in before[kind].items()}
                for kind in ("_parameters", "_buffers")
            },
            "_compiled_call_impl": None,
            **more,
        }
        object.__setattr__(twin, "__dict__", dressed)
        return functools.partial(object.__setattr__, twin, "__dict__", before)


def _twins_by_name(model: Any, reference: Any) -> dict[str, Any]:
    twins = {_bare(name): one for name, one in reference.named_modules(remove_duplicate=False)}
    is_wrapped = list(model._modules) == ["module"] and "module" not in twins  # as by DistributedDataParallel
    return {f"module.{name}".rstrip("."): one for name, one in twins.items()} if is_wrapped else twins


def pairs_in(model: Any, reference: Any, formulas: Mapping[type, Any]) -> list[Pair]:
    twins = _twins_by_name(model, reference)
    pairs: list[Pair] = []
    wholes: list[str] = []  # the starts of the names within modules that are judged whole
    for name, module in model.named_modules():
        own = getattr(module, "_orig_mod", module)
        formula = next((formulas[kind] for kind in type(own).__mro__ if kind in formulas), None)
        twin = twins.get(_bare(name), None if formula is None else own)
        is_seen = not name.startswith((*wholes,))
        wholes += [name + "." * bool(name)] if formula is not None or is_compiled(module) else []
        is_wrapper = not (_WRAPPERS - {"_orig_mod"}).isdisjoint(module._modules)
        if twin is not None and not is_wrapper and not name.endswith("_orig_mod"):
            pairs.append(Pair(name, module, twin, formula, is_seen))
    by_twin = {id(pair.twin): pair for pair in pairs}
    shared = [(pair.twin._parameters[name], pair.module._parameters[name]) for pair in pairs for name in pair.weights]
    types = {theirs.dtype: ours.dtype for theirs, ours in sorted(shared, key=lambda both: both[0].numel())}
    device = next((one.device for one in model.parameters()), None)
    for pair in pairs:
        pair.inner = [pair] + [by_twin[id(one)] for one in [*pair.twin.modules()][1:] if id(one) in by_twin]
        pair.fit(types, device)
    return pairs
