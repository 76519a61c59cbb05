"""Judges a module's own code against its twin's, when its call has ended."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import torch

from normcheck._core import InputError
from normcheck._operator import Formula
from normcheck._watching.formulas import formula_as_given, formula_of, formula_of_code, state_for
from normcheck._watching.gradients import Gradients, Learner
from normcheck._watching.judge import Judge, Site, reason_in, remark
from normcheck._watching.pairs import Pair
from normcheck._watching.program import Program
from normcheck._watching.records import Record, chance
from normcheck._watching.snapshots import Copies, Held, Thaw, as_it_is, freeze, leaves
from normcheck._watching.staging import NeedsValues
from normcheck._watching.statement import Stated, have_same_bits
from normcheck._watching.stock import forward_rows
from normcheck._watching.tape import Tape
from normcheck._watching.twin import Misfit, TwinRun

_MOST_INPUTS = 256  # of a formula
_MOST_FAILING = 256  # whose records are kept until the outermost call ends


def _take_mask_as_it_fell(module: Any, tape: Tape, run: TwinRun) -> bool:
    """Dropout may draw in its own way, as long as it drops about its share."""
    if not isinstance(module, torch.nn.Dropout) or len(tape.draws) != 1 or len(run.outputs) != 1:
        return False
    draw, x, y = tape.draws[0], next(one for one in tape.inputs if one not in tape.draws), run.outputs["y"].got.value
    is_told = x.value.permute(x.back) != 0
    count, kept = int(is_told.sum()), int(((y != 0) & is_told).sum())
    if abs(kept - count * (1 - module.p)) <= 7 * math.sqrt(count * module.p * (1 - module.p)) + 2:
        draw.value = torch.where(is_told, y != 0, draw.original != 0).to(draw.value.dtype).permute(draw.order)
    return True


class OwnCode:
    def __init__(self, judge: Judge, copies: Copies, of_operators: Mapping[Any, Any]) -> None:
        self._judge, self._copies, self._of_operators = judge, copies, of_operators

    def end(self, record: Record, result: Any, arguments: Any, caller: Record | None) -> None:
        ended = as_it_is((result, arguments))
        record.chance_after, record.end_node = chance(), torch.autograd._get_sequence_nr()
        changes_arguments = True
        like = next((one.value for one in leaves(ended.items[0]).values() if type(one) is Held), None)
        try:
            changes_arguments = self._judged(record, ended, like)
        except Misfit as misfit:
            if caller is not None:
                caller.misfits += [*record.misfits, record.site]
                caller.children += record.children
                return
            self._leave_open(record, record.misfits, remark("y", "unsupported", str(misfit), like))
        except InputError as error:
            self._leave_open(record, record.misfits, remark("y", "unsupported", reason_in(error), like))
        if caller is None:
            return
        if (call := self._judge.calls[-1]).verdict == "fail" and len(caller.failing) < _MOST_FAILING:
            whole = dataclasses.replace(record, failing=[])
            record.failing.append((call, whole, freeze((result, arguments), self._copies.hold)))
        record.after = freeze((result, arguments) if changes_arguments else (result,), self._copies.hold)
        record.children, record.gradients = [], None
        caller.children.append(record)
        caller.failing += record.failing

    def _leave_open(self, record: Record, within: list[Site], row: dict[str, Any] | None = None) -> None:
        """Its doubt is that of all that it stands for."""
        for site in within:
            self._judge.add(site, [remark("y", "unsupported", "it is a part of a call that has no verdict")])
        if row is not None:
            self._judge.add(record.site, [row])

    def _run(self, record: Record, ended: Any) -> tuple[TwinRun, Tape, list[Pair]]:
        """Children that do not go with their records become a part of it, one after the other."""
        inlined: list[Pair] = []
        has_values = False
        while True:
            tape = Tape(self._of_operators, is_of_twin=True)
            run = TwinRun(record, ended, inlined, tape.is_written)
            try:
                try:
                    run(tape, has_values)
                finally:
                    tape.undo()
                differing = [
                    child.pair for child, given in run.children_that_differ() if not self._try_again(child, given)
                ]
                if not differing:
                    return run, tape, inlined
                inlined += differing
            except NeedsValues:
                has_values = True
            except Misfit as misfit:
                if misfit.child is None:
                    raise
                inlined.append(misfit.child)

    def _try_again(self, child: Record, arguments: Mapping[str, Any]) -> bool:
        """A twin may need other arguments, such as a causal mask where a fused attention takes none. Calls that have
        failed for want of them are judged with them. Gives whether there were any."""
        takers = [one for one in child.failing if not arguments.keys().isdisjoint(one[1].pair.parameters)]
        for call, record, ended in takers:
            args, kwargs = (record.before.items[i].items for i in (0, 1))
            for place, name in enumerate(record.pair.parameters):
                if name in arguments:
                    (args if place in args else kwargs)[place if place in args else name] = arguments[name]
            if record.gradients is not None:
                record.gradients.is_replaced = True
            with self._judge.in_place_of(call):
                self._judged(record, ended, None)
        child.failing = [one for one in child.failing if one not in takers]
        return bool(takers)

    def _judged(self, record: Record, ended: Any, like: Any) -> bool:
        """Gives whether it changes its arguments."""
        if isinstance(record.pair.formula, Formula):
            self._judge_as_given(record, ended)
            return False
        if record.hands_nested:  # under a tape, TransformerEncoder takes a path that leaves other values in the padding
            raise InputError("it works on nested tensors")
        run, tape, inlined = self._run(record, ended)
        for output in run.outputs.values():
            if tape.is_written(output.twins):
                self._copies.forget(output.got.value)
        seen = {call.name for call in self._judge.calls[record.first_call :]} if run.covered else ()
        record.misfits = [Site(pair.name, pair.op, pair.place) for pair in run.covered if pair.name not in seen]
        rows = [remark(name, "fail", cause, like) for name, cause in run.faults.items()]
        is_opaque = tape.has_own_gradient or any(child.is_in_function for child in run.taken)
        rows += [
            remark(f"gradient_of_{name}", "fail", "it has no gradient, and that of its twin has one", like)
            for name, one in run.outputs.items()
            if one.twins.requires_grad and one.got.edge is None and not is_opaque and torch.is_grad_enabled()
        ]
        if not run.outputs:
            self._judge.add(record.site, rows or [remark("y", "pass", "", like)])
            return run.changes_arguments
        has_own_mask = _take_mask_as_it_fell(record.pair.twin, tape, run)
        try:
            stated, program = self._formula_of(record, ended, run, tape, inlined)
            stated.gpu_kernels = tape.gpu_kernels
            statement = stated.forward({name: one.got.value for name, one in run.outputs.items()})
            judged = forward_rows(self._judge, statement, stated, program)
            is_drawn_alike = (
                has_own_mask or not tape.draws or all(map(have_same_bits, run.chance_after, record.chance_after))
            )
            if not is_drawn_alike and any(row["verdict"] == "fail" for row in judged):
                raise InputError("it draws other random numbers than its twin")
        except InputError as error:
            self._leave_open(record, record.misfits)
            self._judge.add(record.site, [*rows, remark("y", "unsupported", reason_in(error), like)])
            return run.changes_arguments
        verdicts = {row["verdict"] for row in judged}
        self._leave_open(record, record.misfits if "undecided" in verdicts and "fail" not in verdicts else [])
        if "fail" in verdicts:
            self._tell_of_weights([record.pair, *run.covered])
        self._judge.add(record.site, rows + judged, statement)
        if torch.is_grad_enabled():
            refusal = "it runs code within an autograd.Function of its twin's, or within a checkpoint" * is_opaque
            self._follow_gradients(record, run, stated, program, refusal)
        return run.changes_arguments

    def _tell_of_weights(self, pairs: list[Pair]) -> None:
        for name in (f"{pair.name}.{name}".lstrip(".") for pair in pairs for name in pair.differing):
            self._judge.differing[name] = None

    def _formula_of(
        self, record: Record, ended: Any, run: TwinRun, tape: Tape, inlined: list[Pair]
    ) -> tuple[Stated, Program | None]:
        def type_of(one: Any) -> Any:
            ours, theirs = one.twins.dtype, one.got.value.dtype
            return ours if ours == theirs else torch.float32 if ours.is_floating_point else torch.int64

        got = {name: one.got.value for name, one in run.outputs.items()}
        if not tape.reads_floats:
            program = tape.program(
                record.pair.op, {name: (one.twins, type_of(one)) for name, one in run.outputs.items()}
            )
            if len(program.inputs) > _MOST_INPUTS:
                raise InputError("it is too large to be judged whole; compile or fuse its layers one by one")
            learning = [one.name for one in program.inputs if tape.has_gradients and one.original.requires_grad]
            return formula_of(program, got, self._judge.contract, learning), program

        def again() -> dict[str, Any]:
            other = TwinRun(record, ended, inlined, tape.is_written)
            other()
            return {name: one.twins.to(type_of(one)) for name, one in other.outputs.items()}

        again.__name__ = record.pair.op
        return formula_of_code(again, got, self._judge.contract), None

    def _follow_gradients(
        self, record: Record, run: TwinRun, stated: Stated, program: Program | None, refusal: str
    ) -> None:
        outputs = {
            name: one.got for name, one in run.outputs.items() if one.got.edge is not None and name in stated.outputs
        }
        if not outputs:
            return
        originals = {name: (one, list(range(one.ndim))) for name, one in stated.inputs.items()}
        originals |= (
            {one.name: (one.original, one.order) for one in program.inputs if one.name in originals} if program else {}
        )
        learners: dict[str, Learner] = {}
        for name, (tensor, order) in originals.items():
            held = run.held.get(id(tensor)) or Held.of(run.weights.get(id(tensor), tensor))
            learners |= {name: Learner(held.edge, held.base_edge, order)} if held.edge is not None else {}
        others = {edge for one in run.held.values() for edge in (one.edge, one.base_edge)} - {
            one.base_edge for one in learners.values()
        }
        others |= {id(one) for one in run.weights.values()}
        record.gradients = Gradients(self._judge, record, stated, program and program.bare(), refusal)
        record.gradients.follow(record, run.taken, learners, others, outputs)

    def _judge_as_given(self, record: Record, ended: Any) -> None:
        helds: dict[int, Held] = {}
        args, kwargs, _ = Thaw(lambda held: helds.setdefault(id(held.value), held).value)(record.before)
        formula, module = record.pair.formula, record.pair.module
        result = Thaw(lambda held: held.value)(ended.items[0])
        stated, got = formula_as_given(formula, args, kwargs | (state_for(formula, module, args, kwargs) or {}), result)
        self._judge.add(record.site, self._judge.rows_of(statement := stated.forward(got)), statement)
        inputs = {name: helds.get(id(one)) or Held.of(one) for name, one in stated.inputs.items()}
        learners = {
            name: Learner(one.edge, one.base_edge, list(range(one.value.ndim)))
            for name, one in inputs.items()
            if one.edge
        }
        outputs = {name: Held.of(one) for name, one in got.items() if one.requires_grad}
        Gradients(self._judge, record, stated, None, "").follow(record, [], learners, set(), outputs)
