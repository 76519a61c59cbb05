"""What follows where a call gives the very bits that PyTorch's own CPU kernels give.

Some of those kernels round more in 16 bits than their formulas do. Nearly every model in bf16 calls one, and its failure
would come before the fault that the user is looking for. The manual's page on library faults confirms each.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch

from normcheck._tracing.tracer import plain_name
from normcheck._watching.statement import Stated, Statement, have_same_bits
from normcheck._watching.tape import Program

# By operator: what its forward pass does, and what its backward pass does.
_SUMS = "sums its gradient in 16 bits"
_FINDINGS = {
    "native_layer_norm": ("", "keeps its statistics and the sums of its gradient in 16 bits"),
    "native_group_norm": ("", "keeps its statistics in 16 bits"),
    "native_batch_norm": ("rounds its mean to 16 bits", "keeps its statistics in 16 bits"),
    "_log_softmax": ("rounds its sum to 16 bits", "works from a result whose sum was rounded"),
    "nll_loss_forward": ("sums in 16 bits", "rounds its divisor"),
    "_scaled_dot_product_flash_attention_for_cpu": ("has a coarse exponential in its logsumexp", _SUMS),
    "embedding": ("", _SUMS),
    "convolution": ("", _SUMS),
    "max_pool2d_with_indices": ("", _SUMS),
    "avg_pool2d": ("", _SUMS),
}
_FORWARD_OF = {"embedding_dense": "embedding", "nll_loss": "nll_loss_forward"}


def _operators_of(program: Program) -> list[str]:
    return [plain_name(step.function) for step in program.steps if getattr(step.function, "namespace", "") == "aten"]


def _is_stock(program: Program) -> bool:
    replaced = [one.split("/")[1] for one in torch.library._impls if one.startswith("aten/") and one.endswith("/CPU")]
    stems = {one.partition(".")[0].removesuffix("_").removesuffix("_backward") for one in replaced}
    is_replaced = any(name.removesuffix("_backward") in stems for name in _operators_of(program))
    return not is_replaced and all(one.value.is_cpu and type(one.value) is torch.Tensor for one in program.inputs)


def _finding_in(program: Program, is_backward: bool) -> str:
    types = {one.value.dtype for one in program.inputs} | {dtype for _, dtype in program.outputs.values()}
    for own in _operators_of(program) if not types.isdisjoint((torch.bfloat16, torch.float16)) else ():
        name = _FORWARD_OF.get(own.removesuffix("_backward"), own.removesuffix("_backward"))
        if what := _FINDINGS.get(name, ("", ""))[is_backward or own.endswith("_backward")]:
            return f"PyTorch's CPU kernel of {name.strip('_').removesuffix('_for_cpu')} {what}"
    return ""


def _gradients(program: Program, seeds: Mapping[str, Any], wanted: list[str]) -> list[Any]:
    leaves = {one.name: one.value.detach().requires_grad_(one.original.requires_grad) for one in program.inputs}
    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(lambda one: one, lambda one: one):
        results = program(**leaves)
        reached = [name for name in seeds if results[name].requires_grad]
        outputs, incoming = [results[name] for name in reached], [seeds[name] for name in reached]
        return list(torch.autograd.grad(outputs, [leaves[name] for name in wanted], incoming, materialize_grads=True))


def _amend(
    rows: list[dict[str, Any]], statement: Statement, program: Program, has_its_bits: Callable[[str], bool]
) -> list[dict[str, Any]]:
    """A failure is only excused while it is no more than coarse."""
    for row in rows:
        if row["verdict"] == "pass" or not _is_stock(program):
            continue
        got = statement.outputs[row["output"]]
        if row["verdict"] == "undecided" and program.is_of_twin and has_its_bits(row["output"]):
            row |= {"verdict": "pass", "cause": "", "note": f"{row['cause']}, but it has the bits of its twin"}
        elif row["cause"] == "wrong value" and (finding := _finding_in(program, statement.is_backward)):
            is_coarse = 16 * float(row["max_abs"]) <= got.abs().nan_to_num(0, 0).max()
            row |= {"verdict": "known", "cause": finding} if is_coarse and has_its_bits(row["output"]) else {}
    return rows


def amend_forward(rows: list[Any], statement: Statement, stated: Stated, program: Program | None) -> list[Any]:
    if program is None:
        return rows

    @functools.cache
    def stock() -> dict[str, Any]:
        with torch._C._DisableAutocast():
            results = program(**{one.name: one.value for one in program.inputs})
        return {name: results[theirs] for theirs, (name, _) in stated.outputs.items()}

    return _amend(rows, statement, program, lambda name: have_same_bits(stock()[name], statement.outputs[name]))


def amend_backward(
    rows: list[Any], statement: Statement, program: Program | None, seeds: Mapping[str, Any], got: Mapping[str, Any]
) -> list[Any]:
    """`got` has the gradients by their inputs, summed as autograd sums them."""
    if program is None:
        return rows

    @functools.cache
    def stock() -> dict[str, Any]:
        with torch._C._DisableAutocast():
            return dict(zip(got, _gradients(program, seeds, list(got)), strict=True))

    inputs = statement.inputs_by_gradient()
    return _amend(rows, statement, program, lambda name: have_same_bits(stock()[inputs[name]], got[inputs[name]]))
