"""The backward pass of a module's own code.

Hooks on autograd's nodes show what each of them hands to which tensor. They add nothing to the graph, so no sum changes
its order.
"""

import collections
import contextlib
import dataclasses
import functools
import operator
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import torch

from normcheck._arrays import has_own_memory
from normcheck._core import InputError
from normcheck._watching.judge import Judge, remark
from normcheck._watching.program import Program
from normcheck._watching.records import Record
from normcheck._watching.snapshots import Held, edge_to
from normcheck._watching.statement import Stated, Statement, have_same_bits
from normcheck._watching.stock import backward_rows


class Learner(NamedTuple):
    """An input of the formula that has a gradient."""

    edge: Hashable
    base_edge: Hashable
    order: list[int]  # of its axes in the formula


def _is_wanted(node: Any) -> bool:
    with contextlib.suppress(RuntimeError):  # it is a leaf that autograd.grad asks for
        return bool(torch._C._will_engine_execute_node(node))
    return True


def _total(parts: list[Any]) -> Any:
    return functools.reduce(operator.add, parts)


def _copy_of(tensor: Any) -> Any:
    """A broadcast stays one, as from `.sum().backward()`, since PyTorch has other kernels for it."""
    if not has_own_memory(tensor):
        return tensor.clone()
    return tensor[tuple(slice(None if step else 1) for step in tensor.stride())].clone().expand(tensor.shape)


class Gradients:
    """It lives as long as the graph does."""

    def __init__(self, judge: Judge, record: Record, stated: Stated, program: Program | None, refusal: str) -> None:
        self._judge, self._stated, self._program, self._refusal = judge, stated, program, refusal
        self._site = dataclasses.replace(record.site, is_backward=True)
        self._learners: Mapping[str, Learner] = {}
        self._inputs: dict[Hashable, str] = {}
        self._outputs: dict[Hashable, tuple[str, Any]] = {}  # each with its shape
        self._edges: dict[int, list[Hashable]] = {}  # of each of its own nodes
        self._lacks_weights = False
        self.is_replaced = False
        self._start_anew()

    def _start_anew(self) -> None:
        self._parts: dict[Hashable, list[Any]] = collections.defaultdict(list)  # that its own nodes have given
        self._seeds: dict[str, Any] = {}
        self._done = 0
        self._doubt = ""

    def follow(
        self,
        record: Record,
        taken: list[Record],
        learners: Mapping[str, Learner],
        others: set[Hashable],
        outputs: Mapping[str, Held],
    ) -> None:
        """`others` are the edges of tensors that the call was given, and that the formula does not read."""

        def is_own(edge: Any) -> bool:
            is_within = lambda call: call.first_node <= edge[0] < call.end_node  # noqa: E731
            return type(edge) is tuple and is_within(record) and not any(map(is_within, taken))

        counts = collections.Counter(one.edge for one in learners.values())
        self._learners = {name: one for name, one in learners.items() if counts[one.edge] == 1}
        self._inputs = {
            one.base_edge: name
            for name, one in self._learners.items()
            if not is_own(one.base_edge) and one.base_edge not in others
        }
        self._inputs |= {one.edge: name for name, one in self._learners.items()}
        self._inputs.pop(None, None)
        own = {name: one for name, one in outputs.items() if is_own(one.edge)}
        for kind in ("base_edge", "edge"):
            self._outputs |= {
                getattr(one, kind): (name, one.value.shape)
                for name, one in reversed(own.items())
                if is_own(getattr(one, kind))
            }
        waiting = [one.node for one in own.values()]
        while waiting:
            node = waiting.pop()
            if (number := node._sequence_nr()) in self._edges:
                continue
            edges = self._edges[number] = [
                None if after is None else edge_to(after, slot) for after, slot in node.next_functions
            ]
            for edge, (after, _) in zip(edges, node.next_functions, strict=True):
                if is_own(edge):
                    waiting.append(after)
                elif edge is not None and edge not in self._inputs and edge not in others and edge not in counts:
                    self._lacks_weights |= type(edge) is int
                    self._refusal = self._refusal or "it has a gradient for a tensor that its twin does not read" * (
                        type(edge) is tuple
                    )
            if "Checkpoint" in node.name():  # a backward pass of its own gives the weights their gradients
                self._refusal = "it has a reentrant checkpoint"
            node.register_prehook(functools.partial(self._before, number))
            node.register_hook(functools.partial(self._after, number))

    def _before(self, number: int, totals: Any) -> None:
        """What its own nodes have not given has come from outside. That difference is not rounded to 16 bits."""
        if not self._judge.is_on or self._judge.state.is_busy:
            return
        with self._judge.at_work(), torch.no_grad():
            for slot, total in enumerate(totals):
                parts = self._parts.pop((number, slot), [])
                if total is None or (parts and (parts[0] is total or have_same_bits(_total(parts), total))):
                    continue
                if (number, slot) not in self._outputs:
                    self._doubt = "a value on its way is also used outside it, or has a hook"
                    continue
                name, shape = self._outputs[number, slot]
                seed = (total.float() - _total(parts).float() if parts else _copy_of(total)).reshape(shape)
                self._seeds[name] = self._seeds[name] + seed if name in self._seeds else seed

    def _after(self, number: int, gradients: Any, _: Any) -> None:
        if not self._judge.is_on or self._judge.state.is_busy:
            return
        self._done += 1
        is_last = self._done == len(self._edges)
        with self._judge.at_work(), torch.no_grad():
            nodes = [node for node, _ in torch._C._current_autograd_node().next_functions]
            for edge, node, gradient in zip(self._edges[number], nodes, gradients, strict=True):
                if edge in self._inputs and _is_wanted(node):
                    # A later kernel may write its own result there.
                    self._parts[edge] += [] if gradient is None else [gradient if is_last else gradient.clone()]
                elif gradient is not None and type(edge) is tuple and edge[0] in self._edges:
                    self._parts[edge].append(gradient)
        if is_last:
            self._end()
        elif self._done == 1:  # some nodes may never run
            torch.autograd.Variable._execution_engine.queue_callback(self._end)

    def _end(self) -> None:
        if self._seeds and self._judge.is_on and not self.is_replaced:
            with self._judge.at_work(), torch.no_grad():
                self._judge.judge(self._site, next(iter(self._seeds.values())), self._judged)
        self._start_anew()

    def _judged(self) -> tuple[list[dict[str, Any]], Statement | None]:
        if self._refusal or self._doubt:
            raise InputError(self._refusal or self._doubt)
        linked = {self._inputs.get(edge) for edges in self._edges.values() for edge in edges}
        got, as_summed = {}, {}
        for name, learner in self._learners.items():
            edges = [
                edge
                for edge in (learner.edge, learner.base_edge)
                if self._inputs.get(edge) == name and edge in self._parts
            ]
            if not edges and name in linked:
                continue  # nobody has asked for it
            like = self._stated.inputs[name]
            shape = [like.shape[learner.order.index(axis)] for axis in range(like.ndim)]
            parts = [
                part.to_dense().reshape(shape).permute(learner.order) for edge in edges for part in self._parts[edge]
            ]
            as_summed[name] = _total(parts).to(like) if parts else torch.zeros_like(like)
            # In which order autograd adds them up is not the module's doing.
            got[name] = _total([part.float() for part in parts]).to(like) if len(parts) > 1 else as_summed[name]
        statement, undue = self._stated.backward(self._seeds, got)
        like = next(iter(self._seeds.values()))
        rows = [] if statement is None else backward_rows(self._judge, statement, self._program, self._seeds, as_summed)
        rows += [remark(f"d{name}", "fail", "its twin has no such gradient", like) for name in undue]
        if self._lacks_weights:
            rows.append(
                remark("dweights", "unsupported", "it has a gradient for a parameter that its twin lacks", like)
            )
        return rows, statement
