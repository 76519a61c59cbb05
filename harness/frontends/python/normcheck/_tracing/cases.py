"""Records a function for each case that the core asks for."""

import dataclasses
import pickle
from collections.abc import Mapping
from typing import Any

from normcheck._arrays import describe, formula_type
from normcheck._core import InputError
from normcheck._recorders import Unrecorded
from normcheck._tracing.code import disagreement, fixed_input
from normcheck._tracing.drawing import made, tensors_in_case
from normcheck._tracing.file import Trace, file_of
from normcheck._tracing.recording import Recording
from normcheck._tracing.signatures import Declared, size_of


class CaseRecorder:
    """See normcheck._recorders.Recorder. `shapes` are those of the outputs, as expressions."""

    def __init__(
        self, declared: Declared, is_needed_because: str = "", shapes: Mapping[str, list[str]] | None = None
    ) -> None:
        self.is_needed_because = is_needed_because
        self.contract = ""
        self._declared = declared
        self._shapes = shapes or {}
        self._checked: set[Any] = set()  # operators
        self._reads_floats = False
        self._kept: list[Any] = []

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        return _unpickled, (cloudpickle.dumps((self._declared, self.is_needed_because, self._shapes)),)

    def record(self, tensors: Mapping[str, Any], dtype: str, options: Mapping[str, Any]) -> tuple[Trace, Recording]:
        code = self._declared.code(dtype, options)
        inputs = [
            fixed_input(
                one.name, tensors[one.name], code.dtype, "constant" not in one.traits and "mask" not in one.traits
            )
            for one in self._declared.inputs
        ]

        def completed(trace: Trace) -> Trace:
            """A case may leave an input as it is, which others update."""
            missing = [
                name for name in self._shapes if name not in trace.outputs and name.removesuffix("_out") in tensors
            ]
            lines = trace.lines + [f"{name} = {name.removesuffix('_out')}" for name in missing]
            return dataclasses.replace(
                trace,
                lines=lines,
                outputs=trace.outputs | {name: tensors[name.removesuffix("_out")] for name in missing},
            )

        trace, recording = code.recorded(inputs, tensors, is_exact=self._reads_floats)
        trace = completed(trace)
        self._reads_floats |= bool(recording.assumed)
        code.add_sides(
            trace,
            recording,
            lambda forced: completed(code.recorded(inputs, tensors, None, True, forced)[0]),
            tensors,
            self.contract,
        )
        # A trace is checked once, and again whenever a case brings another operator.
        if not recording.operators <= self._checked and all(one.numel() for one in trace.outputs.values()):
            exact = code.run(tensors)
            text = file_of("recorded", {dtype: dataclasses.replace(trace, outputs=exact)})
            if cause := disagreement(text, {**tensors, **exact}):
                raise InputError(f"the formula cannot be traced: {cause}")
            self._checked |= recording.operators
        return trace, recording

    def answer(self, case: dict[str, Any]) -> dict[str, Any]:
        if not case["tensors"]:
            self._kept = [describe(name, one, as_is=True) for name, one in made(self._declared, case).items()]
            return {"tensors": [entry for entry, _ in self._kept]}
        defaults = self._declared.options
        options = {
            name: text == "true" if type(defaults[name]) is bool else type(defaults[name])(float(text))
            for name, text in case["options"].items()
            if name in defaults
        }
        trace, recording = self.record(tensors_in_case(self._declared, case), case["dtype"], options)
        due = {name: [size_of(axis, case["sizes"]) for axis in shape] for name, shape in self._shapes.items()}
        if {name: list(one.shape) for name, one in trace.outputs.items()} != due:
            shapes = ", ".join(
                f"{name} = {formula_type(one.dtype)} {list(one.shape)}" for name, one in trace.outputs.items()
            )
            raise Unrecorded(f"its outputs do not have the shapes that it gave at other sizes: {shapes}")
        return {"text": file_of("recorded", {case["dtype"]: trace}), "reads_floats": recording.reads_floats}


def _unpickled(pickled: bytes) -> CaseRecorder:
    return CaseRecorder(*pickle.loads(pickled))
