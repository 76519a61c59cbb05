"""The formula of a function for a sweep: one trace where that holds for all sizes, or else a recording of each case."""

import contextlib
import dataclasses
import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from normcheck import _core
from normcheck._arrays import describe, formula_type
from normcheck._core import InputError
from normcheck._operator import Formula, added
from normcheck._tracing.cases import CaseRecorder
from normcheck._tracing.code import disagreement, torch_type
from normcheck._tracing.file import Trace, file_of
from normcheck._tracing.fitting import shapes_of, work_of
from normcheck._tracing.signatures import NAME, Declared, name_of
from normcheck._tracing.state import numbers_in
from normcheck._tracing.survey import Point, Survey
from normcheck._tracing.symbolic import unlogged
from normcheck._tracing.traces import Symbolic, likely_sizes, related, traced_for_each
from normcheck._tracing.values import UNSET_CODE


def _option_line(name: str, default: Any) -> str:
    """Only a kernel that has a parameter of its name is given other values. A share stays one."""
    more = ', kind = "whole", least = 1' if type(default) is int else ", most = 1" if 0.01 <= default < 1 else ""
    return f'{name} = {{ default = {json.dumps(default)}{more}, needs = "{name}" }}'


class _Writer:
    def __init__(self, declared: Declared, dtypes: Sequence[str], name: str) -> None:
        self._declared, self._dtypes, self._name = declared, dtypes, name
        self._reason = ""  # why no trace holds
        self._first = self._attempt(declared.examples)
        self._survey = Survey(declared, dtypes[0], self._first is not None, likely_sizes(declared, self._first))

    def _attempt(self, examples: Mapping[str, int] | None, is_all_set: bool = True) -> Symbolic | None:
        try:
            return traced_for_each(self._declared, self._dtypes, examples, is_all_set)
        except InputError as error:
            self._reason = self._reason or str(error).replace("the formula cannot be traced: ", "")
            return None

    def _candidates(self) -> Iterator[Symbolic]:
        declared, survey = self._declared, self._survey
        ways: list[Mapping[str, int]] = [declared.examples]
        if any(len(NAME.findall(one)) > 1 for one in [*declared.where, *survey.conditions]):
            ways.append(related(declared.examples, [*declared.where, *survey.conditions]))
        # PyTorch drops a slice that happens to take all, as of whole blocks.
        bound = NAME.findall(" ".join([*declared.where, *survey.conditions]))
        ways.append({name: size + (name not in bound) for name, size in ways[-1].items()})
        for examples in [*ways, *[None] * declared.is_from_example]:
            symbolic = self._first if examples is declared.examples else self._attempt(examples)
            if symbolic and symbolic.has_empty and any(map(_may_be_unset, survey.points)):
                symbolic = self._attempt(examples, is_all_set=False)
            yield from filter(None, [symbolic])

    def _text(
        self,
        traces: Mapping[str, Trace],
        conditions: Sequence[str],
        options: Sequence[str],
        recorded: Mapping[str, Any],
    ) -> str:
        present = set(NAME.findall(" ".join(line.partition("=")[2] for line in traces[self._dtypes[0]].inputs)))
        kept = [
            one
            for one in [*self._declared.where, *conditions]
            if {*NAME.findall(one)} & self._declared.examples.keys() <= present
        ]
        tables = ["", "[options]"] * bool(options) + [
            _option_line(name, self._declared.options[name]) for name in options
        ]
        tables += ["", "[recorded]"] * bool(recorded) + [
            f"{key} = {json.dumps(value)}" for key, value in recorded.items() if value
        ]
        return file_of(
            self._name, {dtype: dataclasses.replace(one, where=[]) for dtype, one in traces.items()}, kept, tables
        )

    def _differs_because(self, text: str, points: Sequence[Point], trace: Trace) -> str:
        for point in points:
            exact = point.outputs if self._first else self._declared.code(point.dtype).run(point.inputs)
            # A squeeze may drop one more axis at a size of 1.
            outputs = {
                name: one if name not in trace.outputs or one.ndim == trace.outputs[name].ndim else one.flatten()
                for name, one in exact.items()
            }
            has_numbers = any(one.double().isfinite().any() for one in outputs.values() if one.itemsize > 1) or not any(
                one.itemsize > 1 for one in outputs.values()
            )
            if has_numbers and disagreement(text, point.inputs | outputs):
                return f"no one trace holds at {', '.join(f'{name}={size}' for name, size in point.sizes.items())} too"
        return ""

    def _conditions_of(self, symbolic: Symbolic) -> list[str] | None:
        """Those that the trace has found, if the function takes no other sizes; or else the function's own."""
        survey = self._survey
        found = list(dict.fromkeys(one for trace in symbolic.traces.values() for one in trace.where))
        survey.add_limits(found)
        for sizes in symbolic.sizes.unlike_examples(survey.base.sizes)[:24] if symbolic.sizes else []:
            survey.at(sizes)
        others = list(filter(None, (survey.at(survey.base.sizes, dtype) for dtype in self._dtypes[1:])))
        for conditions in [found] * (not survey.made) + [survey.conditions]:
            text = self._text(symbolic.traces, conditions, symbolic.options, {})
            if conditions is found and any(_takes(text, sizes, self._dtypes[0]) for sizes in survey.refused):
                continue
            if not (reason := self._differs_because(text, survey.points + others, symbolic.traces[self._dtypes[0]])):
                return conditions
        self._reason = self._reason or reason
        return None

    def _recordable(self, recorder: CaseRecorder, options: Sequence[str]) -> list[str]:
        """Those whose other values leave the outputs their shapes."""

        def can_vary(name: str) -> bool:
            default, base = self._declared.options[name], self._survey.base
            other = (
                not default if type(default) is bool else default + 1 if type(default) is int else default / 8 or 0.125
            )
            with contextlib.suppress(InputError):
                return _outline(recorder.record(base.inputs, base.dtype, {name: other})[0].outputs) == _outline(
                    base.outputs
                )
            return False

        return list(filter(can_vary, options))

    def _alike_points(self) -> list[Point]:
        ranks = {name: one.ndim for name, one in self._survey.base.outputs.items()}
        return [
            point for point in self._survey.points if {name: one.ndim for name, one in point.outputs.items()} == ranks
        ]

    def _shapes(self) -> dict[str, list[str]]:
        return shapes_of(
            self._alike_points(), list(dict.fromkeys(str(axis) for one in self._declared.inputs for axis in one.shape))
        )

    def _hash(self, traces: Sequence[Trace], numbers: Sequence[Any] = ()) -> str:
        made = [
            describe(name, self._survey.base.inputs[name])[1].flatten().view(torch_type("u8")).numpy().tobytes()
            for name in self._survey.made
        ]
        texts = [re.sub(r" *#.*", "", "\n".join(trace.lines)) for trace in traces]
        return hashlib.sha256(b"".join([*made, repr([texts, numbers]).encode()])).hexdigest()[:16]

    def _traced(self, symbolic: Symbolic, conditions: Sequence[str]) -> Formula:
        declared, made = self._declared, self._survey.made
        others, shapes = [name for name in declared.options if name not in symbolic.options], {}
        try:
            shapes = self._shapes() if others else {}
        except InputError:
            others = []
        recorder = CaseRecorder(declared, "a function makes some of its inputs" * bool(made), shapes)
        is_same = symbolic.sizes and all(map(symbolic.sizes.is_free, declared.examples))  # in its dimensions
        others = self._recordable(recorder, others) if is_same else []
        recorded = {
            "hash": self._hash([], others),
            "options": others,
            "inputs": made,
            "work": others and work_of(self._survey.points),
        }
        options = [name for name in declared.options if name in symbolic.options + others]
        text = self._text(symbolic.traces, conditions, options, recorded if others or made else {})
        return added(text, recorder=recorder if others or made else None)

    def _recorded(self) -> Formula:
        declared, survey = self._declared, self._survey
        CaseRecorder(declared).record(survey.base.inputs, survey.base.dtype, {})  # what cannot be traced is said first
        shapes = self._shapes()
        recorder = CaseRecorder(declared, f"it is recorded for each case: {self._reason}", shapes)
        small = sorted(self._alike_points(), key=lambda point: sum(steps for steps, _ in point.costs.values()))
        samples = [
            recorder.record(point.inputs, point.dtype, {}) for point in (survey.base, small[len(small) * 2 // 3])
        ]
        reached = [] if any(recording.has_own_gradient for _, recording in samples) else self._gradients(samples)
        lines = [one.line(one.shape) for one in declared.inputs]
        overwrites = list(dict.fromkeys(name for trace, _ in samples for name in trace.overwrites))
        traces = {}
        for dtype in self._dtypes:
            if (point := survey.at(survey.base.sizes, dtype)) is None:
                raise InputError(f"the formula raises in {dtype}; leave that out of dtypes")
            stand_ins = [
                f"{name} = recorded([{', '.join(shapes[name])}], {_type_text(one.dtype, dtype)}, "
                f"[{', '.join(one.name for one in declared.inputs if one.name in reached and name in reached)}])"
                for name, one in point.outputs.items()
            ]
            traces[dtype] = Trace(
                lines, [], point.outputs, [f"# {recorder.is_needed_because}", *stand_ins], overwrites=overwrites
            )
        numbers = numbers_in(declared.function)
        words = {word.strip("(") for trace, _ in samples for word in trace.words if word.endswith(("(", "@", "inf"))}
        recorded = {
            "hash": self._hash([trace for trace, _ in samples], numbers),
            "lines": True,
            "inputs": survey.made,
            "work": work_of(survey.points),
            "words": sorted(words) + [str(one) for one in numbers if type(one) is int and 8 <= one <= 4096],
        }
        options = self._recordable(recorder, list(declared.options))
        return added(self._text(traces, survey.conditions, options, recorded), recorder=recorder)

    def _gradients(self, samples: Sequence[tuple[Trace, Any]]) -> list[str]:
        """The inputs and the outputs that have one."""
        found = (
            _core.call("gradient", formula=file_of("sample", {self._dtypes[0]: trace}))["backward"]
            for trace, _ in samples
        )
        return [one["gradient_of"] for backward in found if backward for one in backward["tensors"]]

    def formula(self) -> Formula:
        for symbolic in self._candidates():
            if (conditions := self._conditions_of(symbolic)) is not None:
                return self._traced(symbolic, conditions)
        return self._recorded()


def _type_text(own: Any, dtype: str) -> str:
    return "dtype" if formula_type(own) == dtype != "f32" else formula_type(own)


def _takes(text: str, sizes: Mapping[str, int], dtype: str) -> bool:
    with contextlib.suppress(InputError):
        drawn = _core.call("draw", formula=text, sizes=sizes, dtype=dtype, seed=1)["sizes"]
        return all(drawn.get(name, size) == size for name, size in sizes.items())
    return False


def _outline(outputs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: (tuple(one.shape), formula_type(one.dtype)) for name, one in outputs.items()}


def _may_be_unset(point: Point) -> bool:
    return any((one.double().isnan() | (one.double() == UNSET_CODE)).any() for one in point.outputs.values())


def formula_for(declared: Declared, dtypes: Sequence[str], name: str | None) -> Formula:
    with unlogged():
        return _Writer(declared, dtypes, name or name_of(declared.function)).formula()
