"""What follows where a call gives the very bits that PyTorch's own CPU kernels give.

Some of those kernels round more in 16 bits than their formulas do. Nearly every model in bf16 calls one, and its
failure would come before the fault that the user is looking for. With a twin, the user has made those kernels the
reference. With none they may be what is in doubt, so only those count that the page on library faults confirms.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch

from normcheck._tracing.tracer import plain_name
from normcheck._watching.judge import Judge
from normcheck._watching.program import Program
from normcheck._watching.statement import Stated, Statement, have_same_bits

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
    "conv_transpose": ("sums in 16 bits", _SUMS),
    "softmax along an inner axis": ("rounds its exponentials to 16 bits", ""),
    **{f"upsample_{kind}": ("rounds its weights to 16 bits", "") for kind in ("linear1d", "bilinear2d", "bicubic2d")},
    "sum of a whole tensor": ("stores each thread's part in 16 bits", ""),
    "rsqrt": ("rounds the root to 16 bits before it divides", ""),
    "mse_loss": ("rounds its differences to 16 bits", "rounds its differences to 16 bits"),
    "_adaptive_avg_pool2d": ("", _SUMS),
    "max_pool2d_with_indices": ("", _SUMS),
    "avg_pool2d": ("", _SUMS),
}
_FORWARD_OF = {"embedding_dense": "embedding", "nll_loss": "nll_loss_forward"}


def _steps_of(program: Program) -> list[tuple[str, Any]]:
    """Those of PyTorch's own operators, by their names and arguments."""
    steps = [step for step in program.steps if getattr(step.function, "namespace", "") == "aten"]
    return [(plain_name(step.function), step.args) for step in steps]


def _kernel_of(operator: str, args: Any) -> str:
    if operator == "convolution" and args[6]:
        return "conv_transpose"
    if operator == "_softmax" and args[1] != -1:
        return "softmax along an inner axis"
    if operator == "sum" and len(args) == 1:
        return "sum of a whole tensor"
    return _FORWARD_OF.get(operator.removesuffix("_backward"), operator.removesuffix("_backward"))


def _is_stock(program: Program) -> bool:
    replaced = [one.split("/")[1] for one in torch.library._impls if one.startswith("aten/") and one.endswith("/CPU")]
    stems = {one.partition(".")[0].removesuffix("_").removesuffix("_backward") for one in replaced}
    is_replaced = any(name.removesuffix("_backward") in stems for name, _ in _steps_of(program))
    return not is_replaced and all(one.value.is_cpu and type(one.value) is torch.Tensor for one in program.inputs)


def _finding_in(program: Program, is_backward: bool) -> str:
    types = {one.value.dtype for one in program.inputs} | {dtype for _, dtype in program.outputs.values()}
    if types.isdisjoint((torch.bfloat16, torch.float16)):
        return ""
    for own, args in _steps_of(program):
        name = _kernel_of(own, args)
        if what := _FINDINGS.get(name, ("", ""))[is_backward or own.endswith("_backward")]:
            return f"PyTorch's CPU kernel of {name.strip('_').removesuffix('_for_cpu')} {what}"
    return f"the twin of {program.name} itself rounds more in 16 bits than its formula" * program.is_of_twin


def _is_finite(row: Mapping[str, Any]) -> bool:
    """No rounding excuses a NaN or an infinity."""
    return math.isfinite(float(row["score"]))


def _gradients(program: Program, seeds: Mapping[str, Any], wanted: list[str]) -> list[Any]:
    leaves = {one.name: one.value.detach().requires_grad_(one.original.requires_grad) for one in program.inputs}
    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(lambda one: one, lambda one: one):
        results = program(**leaves)
        reached = [name for name in seeds if results[name].requires_grad]
        outputs, incoming = [results[name] for name in reached], [seeds[name].to(results[name]) for name in reached]
        return list(torch.autograd.grad(outputs, [leaves[name] for name in wanted], incoming, materialize_grads=True))


def _amend(
    judge: Judge, statement: Statement, program: Program, perform: Callable[[Program], Any], summed: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """`perform` gives the statement's outputs as PyTorch has them. `summed` are those of the call."""
    rows = judge.rows_of(statement)
    finding = _finding_in(program, statement.is_backward) if any(row["verdict"] == "fail" for row in rows) else ""
    is_blunt = program.is_of_twin and any(row["verdict"] == "undecided" for row in rows)
    if not (finding or is_blunt) or not _is_stock(program):
        return rows
    with torch._C._DisableAutocast():
        stock = perform(program)
        alike = [row for row in rows if have_same_bits(stock[row["output"]], summed[row["output"]])]
        failing = [row for row in alike if finding and row["verdict"] == "fail" and _is_finite(row)]
        wide = perform(program.widened()) if failing else {}
    for row in (row for row in alike if is_blunt and row["verdict"] == "undecided"):
        row |= {"verdict": "pass", "cause": "", "note": f"{row['cause']}, but it has the bits of its twin"}
    if failing:
        # The finding explains a failure only if the same kernel is right in f32.
        outputs = {name: wide[name].to(one.dtype) for name, one in statement.outputs.items()}
        verdicts = {
            row["output"]: row["verdict"] for row in judge.rows_of(dataclasses.replace(statement, outputs=outputs))
        }
        for row in (row for row in failing if verdicts[row["output"]] != "fail"):
            share = float(row["max_abs"]) / max(float(outputs[row["output"]].abs().nan_to_num(0, 0).max()), 1e-38)
            judge.findings[finding] = max(judge.findings.get(finding, 0), share)
            row |= {"verdict": "known", "cause": finding}
    return rows


def forward_rows(judge: Judge, statement: Statement, stated: Stated, program: Program | None) -> list[dict[str, Any]]:
    def perform(program: Program) -> dict[str, Any]:
        results = program(**{one.name: one.value for one in program.inputs})
        return {name: results[theirs] for theirs, (name, _) in stated.outputs.items()}

    return _amend(judge, statement, program, perform, statement.outputs) if program else judge.rows_of(statement)


def backward_rows(
    judge: Judge, statement: Statement, program: Program | None, seeds: Mapping[str, Any], got: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """`got` has the gradients by their inputs, summed as autograd sums them."""
    inputs = {name: one for name, one in statement.inputs_by_gradient().items() if name in statement.outputs}

    def perform(program: Program) -> dict[str, Any]:
        return dict(zip(inputs, _gradients(program, seeds, list(inputs.values())), strict=True))

    summed = {name: got[one] for name, one in inputs.items()}
    return _amend(judge, statement, program, perform, summed) if program else judge.rows_of(statement)
