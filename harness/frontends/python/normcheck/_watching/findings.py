"""PyTorch's CPU kernels that are known to round more in 16 bits than their formulas do.

Nearly every model in bf16 calls one, and its failure would come before the fault that the user is looking for. The
manual's page on library faults confirms each of them.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from normcheck._tracing.tracer import plain_name
from normcheck._watching.judge import Judge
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


def _finding_in(program: Program, is_backward: bool) -> str:
    for step in program.steps:
        if getattr(step.function, "namespace", "") != "aten":
            continue
        own = plain_name(step.function)
        name = own.removesuffix("_backward")
        name = _FORWARD_OF.get(name, name)
        what = _FINDINGS.get(name, ("", ""))[is_backward or own.endswith("_backward")]
        is_replaced = any(one.startswith(f"aten/{name}") for one in torch.library._impls if one.endswith("/CPU"))
        if what and not is_replaced:
            return f"PyTorch's CPU kernel of {name.strip('_')} {what}"
    return ""


def _gradients(program: Program, seeds: Mapping[str, Any], wanted: list[str]) -> list[Any]:
    leaves = {one.name: one.value.detach().requires_grad_(one.original.requires_grad) for one in program.inputs}
    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(lambda one: one, lambda one: one):
        results = program(**leaves)
        reached = [name for name in seeds if results[name].requires_grad]
        outputs, incoming = [results[name] for name in reached], [seeds[name] for name in reached]
        return list(torch.autograd.grad(outputs, [leaves[name] for name in wanted], incoming, materialize_grads=True))


def _excuse(
    judge: Judge, rows: list[dict[str, Any]], statement: Statement, finding: str, is_stock: Callable[[str], bool]
) -> None:
    """Only the very bits that PyTorch gives, and only while they are no more than coarse."""
    for row in (row for row in rows if row["verdict"] == "fail"):
        got = statement.outputs[row["output"]]
        is_coarse = row["cause"] == "wrong value" and 16 * float(row["max_abs"]) <= got.abs().nan_to_num(0, 0).max()
        if is_coarse and is_stock(row["output"]):
            row |= {"verdict": "known", "cause": finding}
            judge.warnings[finding] = None


def _may_be_known(program: Program | None, rows: list[dict[str, Any]], is_backward: bool) -> str:
    if program is None or all(row["verdict"] != "fail" for row in rows):
        return ""
    types = {one.value.dtype for one in program.inputs} | {dtype for _, dtype in program.outputs.values()}
    is_narrow = not types.isdisjoint((torch.bfloat16, torch.float16))
    return _finding_in(program, is_backward) if is_narrow and all(one.value.is_cpu for one in program.inputs) else ""


def forward_rows(judge: Judge, statement: Statement, stated: Stated, program: Program | None) -> list[dict[str, Any]]:
    rows = judge.rows_of(statement)
    if program is not None and (finding := _may_be_known(program, rows, False)):
        with torch._C._DisableAutocast():
            stock = program(**{one.name: one.value for one in program.inputs})
        by_name = {name: stock[theirs] for theirs, (name, _) in stated.outputs.items()}
        _excuse(judge, rows, statement, finding, lambda name: have_same_bits(by_name[name], statement.outputs[name]))
    return rows


def backward_rows(
    judge: Judge, statement: Statement, program: Program | None, seeds: Mapping[str, Any], got: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """`got` has the gradients by their inputs, summed as autograd sums them."""
    rows = judge.rows_of(statement)
    if program is not None and (finding := _may_be_known(program, rows, True)):
        with torch._C._DisableAutocast():
            stock = dict(zip(got, _gradients(program, seeds, list(got)), strict=True))
        inputs = statement.inputs_by_gradient()
        _excuse(judge, rows, statement, finding, lambda name: have_same_bits(stock[inputs[name]], got[inputs[name]]))
    return rows
