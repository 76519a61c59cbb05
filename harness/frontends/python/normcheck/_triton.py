"""Notices kernels that ran under Triton's interpreter, in a type in which that is itself wrong."""

import sys
from typing import Any

from normcheck._calls import PlainCall

_EMULATED = ("bf16", "e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz")  # NumPy, on which the interpreter runs, lacks these


def _builder() -> Any:
    return getattr(sys.modules.get("triton.runtime.interpreter"), "interpreter_builder", None)


def _types_in(call: PlainCall) -> list[str]:
    """Those of its tensors, and those that an option or its formula casts to on the way."""
    named = {operand.type for operand in call.operands} | {one for one in call.values.values() if isinstance(one, str)}
    return [name for name in _EMULATED if name in named or f"{name}(" in call.operator.formula]


class InterpreterWatch:
    """It lasts for one run, since the interpreter may be mended before the next."""

    def __init__(self) -> None:
        self._faults: dict[str, list[str]] = {}

    def start(self) -> None:
        if builder := _builder():
            builder.grid_idx = None  # which each launch sets

    def warnings(self, call: PlainCall) -> list[str]:
        """About what has run since the start."""
        if getattr(_builder(), "grid_idx", None) is None or "torch" not in sys.modules:
            return []
        from normcheck._triton_probes import faults_in

        types = _types_in(call)
        self._faults |= {name: faults_in(name) for name in types if name not in self._faults}
        return [
            f"ran under Triton's interpreter, which is itself wrong in {name} ({', '.join(self._faults[name])}), so "
            f"its verdicts with {name} say little about the kernel; normcheck's examples/mend_triton.py mends that"
            for name in types
            if self._faults[name]
        ]
