"""The audit's specimens in PyTorch, as kernels of their formulas."""

import inspect
import re
from collections.abc import Collection, Iterator
from typing import Any

import torch
from families import FAMILIES, Family, Function, Unwidened

import normcheck

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}


def _function_of(family: Family, body: Function, dtypes: Collection[str]) -> Function:
    """It has the formula's parameters, works in f32, and rounds its result once."""

    def function(**named: Any) -> Any:
        inputs = [named[name] for name in family.inputs]
        if inputs[0].dtype not in map(DTYPES.get, dtypes):
            raise NotImplementedError("PyTorch has a fault on record in this dtype")
        if isinstance(body, Unwidened):
            return body(*inputs)
        result = body(*(one.float() if one.is_floating_point() else one for one in inputs))
        if isinstance(result, tuple):
            return result
        return result.to(torch.float32 if family.is_result_f32 else inputs[0].dtype)

    function.__signature__ = inspect.signature(family.formula)  # type: ignore[attr-defined]
    return function


def _kernels_of(name: str, family: Family) -> Iterator[normcheck.Kernel]:
    fields: dict[str, Any] = {"where": family.where, **family.inputs}
    op = normcheck.formula(family.formula, **fields)

    def specimen(
        title: str, body: Function, dtypes: Collection[str] = DTYPES, backward: bool = True
    ) -> normcheck.Kernel:
        function = _function_of(family, body, dtypes)
        return normcheck.kernel(
            function, op, name=f"torch_specimens/{title}", backward=backward and family.has_gradient
        )

    for title, body in family.faulty.items():
        yield specimen(f"faulty/{title}.torch_{name}", body)
    yield specimen("sound/plain.torch", family.formula)
    for title, body in family.sound.items():
        yield specimen(f"sound/{'_'.join(re.findall('[a-z0-9]+', title.lower()))}.torch", body)
    itself = Unwidened(family.formula)
    yield specimen("sound/itself.torch", itself, DTYPES if family.sound_forward_in is None else ["f32"])
    if family.sound_forward_in:
        yield specimen("sound/itself_forward.torch", itself, family.sound_forward_in, backward=False)


kernels = [one for name, family in FAMILIES.items() for one in _kernels_of(name, family)]
