"""Runs a module's twin on what the module got, with the results of its children taken as they were recorded."""

import collections
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import torch

from normcheck._arrays import title_of
from normcheck._core import InputError
from normcheck._dispatch import outside_callers_modes
from normcheck._tracing.recording import NeedsExactValues
from normcheck._tracing.tracer import tensors_in
from normcheck._watching.pairs import Pair
from normcheck._watching.records import Record, chance, set_chance
from normcheck._watching.snapshots import Held, Path, Thaw, as_it_is, leaves
from normcheck._watching.staging import call_inlined, call_twin, dressed, taped
from normcheck._watching.statement import have_same_bits
from normcheck._watching.tape import Tape


class Misfit(Exception):
    """The twin does not go with what was recorded. If that is of a child, it is to run as a part of its caller."""

    def __init__(self, reason: str, child: Pair | None = None) -> None:
        super().__init__(reason)
        self.child = child


def _name_for(*parts: Any) -> str:
    """The numbers of layers are left out, so that all layers have one formula."""
    words = [word for part in parts for word in str(part).split(".") if word and not word.isdigit()]
    return "_".join(words[-2:])


def _held_in(frozen: Any) -> dict[Path, Held]:
    return {path: one for path, one in leaves(frozen).items() if type(one) is Held}


def _arguments_in(pair: Pair, frozen: Any) -> dict[Path, Any]:
    args, kwargs = frozen.items[0].items.values(), frozen.items[1].items
    named = pair.named(list(args), kwargs)
    return {(name, *path): leaf for name, part in named.items() for path, leaf in leaves(part).items()}


def _is_like(ours: Any, theirs: Any) -> bool:
    return (
        type(theirs) is Held
        and ours.value.shape == theirs.value.shape
        and ours.value.is_floating_point() == theirs.value.is_floating_point()
    )


def _differ(ours: Any, theirs: Any) -> bool:
    return (type(ours) is Held) != (type(theirs) is Held) or (type(ours) is not Held and ours != theirs)


@dataclasses.dataclass
class Output:
    twins: Any  # the twin's tensor
    got: Held


class TwinRun:
    """`ended` is the model's call as it has ended: its result, and its arguments with its keywords."""

    def __init__(
        self, record: Record, ended: Any, inlined: Collection[Pair], is_written: Callable[[Any], bool]
    ) -> None:
        self.outputs: dict[str, Output] = {}
        self.faults: dict[str, str] = {}  # of outputs that no formula is needed for
        self.held: dict[int, Held] = {}  # by the ids of the tensors that the twin was given
        self.weights: dict[int, Any] = {}  # likewise: the model's
        self.names: dict[int, str] = {}
        self.taken: list[Record] = []
        self.covered: list[Pair] = []  # whose code ran as a part of this one's
        self.changes_arguments = False
        self.chance_after: list[Any] = []
        self._suspects: list[
            tuple[Record, set[str], Any, dict[int, Held]]
        ] = []  # children that the twin hands other plain values
        self._record, self._ended, self._is_written = record, ended, is_written
        self._waiting: dict[int, collections.deque[Record]] = collections.defaultdict(collections.deque)
        for child in record.children:
            if child.pair not in inlined:
                self._waiting[id(child.pair.twin)].append(child)

    def _tensor_of(self, held: Held) -> Any:
        self.held[id(held.value)] = held
        return held.value

    def _name(self, found: Mapping[Path, Any], *start: Any) -> None:
        for path, leaf in found.items():
            if type(leaf) is Held and id(leaf.value) not in self.names:
                self.names[id(leaf.value)] = _name_for(*start, *path)

    def _within(self, pair: Pair) -> str:
        return pair.name.removeprefix(self._record.pair.name)

    def _is_passed_on(self, ours: Held, got: Held) -> bool:
        if self._is_written(ours.value) or ours.value is got.value:
            return not self._is_written(ours.value)
        if id(ours.value) not in self.held or got.edge != self.held[id(ours.value)].edge:
            return False
        with outside_callers_modes(), torch._C.DisableTorchFunction():
            return have_same_bits(ours.value, got.value)

    def _emit(self, name: str, ours: Held, got: Held, may_change: bool = False) -> None:
        if not ours.value.numel() or self._is_passed_on(ours, got):
            return
        if any(one.got is got and one.twins is ours.value for one in self.outputs.values()):
            return
        count = sum(other.rstrip("_0123456789") == name for other in self.outputs)
        twins = ours.value.clone() if may_change else ours.value
        self.outputs[name + f"_{count + 1}" * bool(count)] = Output(twins, got)

    def _child(self, pair: Pair, /, *args: Any, **kwargs: Any) -> Any:
        if not self._waiting[id(pair.twin)]:
            self.covered.append(pair)
            return call_inlined(pair, *args, **kwargs)
        child = self._waiting[id(pair.twin)].popleft()
        handed = as_it_is((args, kwargs))
        ours, theirs = _arguments_in(pair, handed), _arguments_in(pair, child.before)
        stand_ins: dict[int, Any] = {}
        for path, leaf in ours.items():
            if type(leaf) is Held and type(got := theirs.get(path)) is Held:
                if not _is_like(leaf, got):
                    raise Misfit("it is handed tensors of other shapes", child.pair)
                self._emit("to_" + _name_for(self._within(child.pair)), leaf, got, may_change=True)
                stand_ins[id(got)] = leaf.value
        if unlike := {path[0] for path in ours.keys() | theirs.keys() if _differ(ours.get(path), theirs.get(path))}:
            models = {
                id(one): theirs[path] for path, one in ours.items() if type(one) is type(theirs.get(path)) is Held
            }
            self._suspects.append((child, unlike, handed, models))
        self.taken.append(child)
        set_chance(child.chance_after)
        result = self._as_recorded(child, (args, kwargs), theirs, stand_ins)
        if pair.twin._forward_hooks:  # which may collect results for the twin's caller
            vars(pair.twin)["forward"] = lambda *_, **__: result
            call_inlined(pair, *args, **kwargs)
            del vars(pair.twin)["forward"]
        return result

    def _as_recorded(self, child: Record, handed: Any, theirs: Mapping[Path, Any], stand_ins: dict[int, Any]) -> Any:
        """Does to the twin's arguments what the child did to the model's."""
        result, arguments = child.after.items[0], child.after.items.get(1)
        self._name(leaves(result), _name_for(self._within(child.pair)))
        after = _arguments_in(child.pair, arguments) if arguments else {}
        self._name(after)
        for path, new in after.items():
            old: Any = theirs.get(path)
            if (
                type(new) is Held
                and new is not old
                and id(old) in stand_ins
                and old.origin is new.origin
                and id(new) not in stand_ins
            ):
                stand_ins[id(new)] = stand_ins[id(old)].copy_(self._tensor_of(new))
        thaw = Thaw(lambda held: stand_ins[id(held)] if id(held) in stand_ins else self._tensor_of(held))
        if arguments:
            thaw(arguments, handed)
        return thaw(result)

    def _results(self, result: Any, is_outermost: bool) -> None:
        ours, theirs = _held_in(as_it_is(result)), _held_in(self._ended.items[0])
        if ours.keys().isdisjoint(theirs) and len(ours) == len(theirs):
            theirs = dict(zip(ours, theirs.values(), strict=True))
        if not ours and tensors_in([result]):
            raise InputError("it returns a sparse or nested tensor")
        paired = [path for path in ours if path in theirs]
        # A child may have a convention of its own, which its caller makes up for.
        if (ours or theirs) and not any(is_outermost or _is_like(ours[path], theirs[path]) for path in paired):
            raise Misfit("its twin returns other tensors")
        for path in paired:
            self._compare(_name_for(*(key for key in path if isinstance(key, str))) or "y", ours[path], theirs[path])

    def _compare(self, name: str, ours: Held, got: Any) -> None:
        if _is_like(ours, got):
            self._emit(name, ours, got)
        else:
            found = title_of("it", got.value) if type(got) is Held else "it, which is no tensor,"
            self.faults[name] = f"{found} differs from {title_of('that of its twin', ours.value)}"

    def _changed(self, before: Mapping[Path, Any], now: Mapping[Path, Any]) -> dict[Path, Any]:
        def is_same(old: Any, new: Any) -> bool:
            if type(new) is not Held:
                return type(old) is not Held and old == new
            return type(old) is Held and old.value is new.value and not self._is_written(new.value)

        return {path: new for path, new in now.items() if not is_same(before.get(path), new)}

    def _compare_changes(self, changed: Mapping[Path, Any], model: Mapping[Path, Any]) -> None:
        """What the twin has changed, the model must have changed too."""
        for path, new in changed.items():
            name, got = "new_" + _name_for(*path), model.get(path)
            if type(new) is Held:
                self._compare(name, new, got)
            elif path in model and type(got) is not Held and got != new:
                self.faults[name] = f"it is {got!r}, and that of its twin is {new!r}"

    def __call__(self, tape: Tape | None = None, has_values: bool = True) -> None:
        record, pair = self._record, self._record.pair
        args, kwargs, states = Thaw(self._tensor_of)(record.before)
        before = _arguments_in(pair, record.before)
        self._name(before)
        old_states = dict(zip(pair.inner, map(leaves, record.before.items[2].items.values()), strict=True))
        for inner, state in old_states.items():
            self._name(state, self._within(inner))
            for name, tensor, models in inner.tensors():
                self.names.setdefault(id(tensor), _name_for(self._within(inner), name))
                self.weights[id(tensor)] = models
        with dressed(record, states, self._child):
            if tape is not None:
                tape.names = self.names
            try:
                with taped(tape, has_values) if tape is not None else contextlib.nullcontext():
                    result = call_twin(pair, args, kwargs)
            except (Misfit, InputError, NeedsExactValues):
                raise
            except Exception as error:
                reason = f"its twin raises {type(error).__name__}: {error}".splitlines()[0]
                raise Misfit(reason, self.taken[-1].pair if self.taken else None) from error
            self.chance_after = chance()
            new_states = {inner: leaves(as_it_is(inner.state_of(inner.twin))) for inner in [pair, *self.covered]}
        for left in filter(None, self._waiting.values()):
            raise Misfit("its twin calls it less often", left[0].pair)
        self._results(result, record.is_outermost)
        changed = self._changed(before, _arguments_in(pair, as_it_is((args, kwargs))))
        self.changes_arguments = bool(changed)
        # An argument that the twin returns has been judged as the result, which the model may give in other memory.
        returned = {id(one.value) for one in _held_in(as_it_is(result)).values()} if changed else ()
        changed = {
            path: one for path, one in changed.items() if len(path) > 1 or id(getattr(one, "value", 0)) not in returned
        }
        self._compare_changes(changed, _arguments_in(pair, self._ended.items[1]) if changed else {})
        for inner, state in new_states.items():
            if changed := self._changed(old_states[inner], state):
                self._compare_changes(changed, leaves(as_it_is(inner.state_of(inner.module))))

    def children_that_differ(self) -> Iterator[tuple[Record, dict[str, Any]]]:
        """The twin hands them other plain values than the model does, or more or fewer tensors, and their results
        depend on that. Each comes with those arguments as the twin has them, frozen."""
        for child, unlike, handed, models in self._suspects:
            ours = _plainly(child, Thaw(functools.partial(_copy_of, models))(handed))
            theirs = _plainly(child, Thaw(functools.partial(_copy_of, {}))(child.before)[:2])
            if (
                not ours
                or not theirs
                or not all(have_same_bits(ours[path].value, theirs[path].value) for path in ours.keys() & theirs)
            ):
                named = child.pair.named(list(handed.items[0].items.values()), handed.items[1].items)
                yield child, {name: named.get(name) for name in unlike}


def _copy_of(others: Mapping[int, Held], held: Held) -> Any:
    return others.get(id(held), held).value.clone()


def _plainly(record: Record, arguments: Any) -> dict[Path, Held]:
    """The results of its twin, with all its children. Empty if it raises."""
    states = Thaw(functools.partial(_copy_of, {}))(record.before.items[2])
    with contextlib.suppress(Exception), torch.no_grad(), dressed(record, states, call_inlined):
        return _held_in(as_it_is(call_twin(record.pair, *arguments)))
    return {}
