"""Each operator of PyTorch's own test database is its own formula. scripts/deep-check runs this."""

import collections

import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only

import normcheck

pytestmark = pytest.mark.filterwarnings("ignore")
SAMPLES = 12  # about so many of each operator's


def result_of(op, arguments, keywords, change=torch.clone):
    arguments, keywords = tree_map_only(torch.Tensor, change, (arguments, keywords))
    return op.op(*arguments, **keywords)


def verdict_on(got, op, arguments, keywords):
    try:
        report = normcheck.match(got, lambda *a, **k: op.op(*a, **k), *arguments, **keywords)
    except normcheck.InputError:
        return "refused"
    return "pass" if report.ok else "fail" if any(row["verdict"] == "fail" for row in report.rows) else "undecided"


def loses_bits_by_itself(got, op, arguments, keywords):
    """PyTorch's result in f64, rounded once, differs from its result in bf16; and only the latter fails."""
    wide = result_of(
        op,
        arguments,
        {name: torch.float64 if one is torch.bfloat16 else one for name, one in keywords.items()},
        lambda one: one.double() if one.is_floating_point() else one.clone(),
    )
    rounded = [exact.to(own.dtype) for exact, own in zip(tree_leaves(wide), tree_leaves(got), strict=True)]
    differs = not all(map(torch.equal, rounded, tree_leaves(got)))
    return differs and verdict_on(rounded, op, arguments, keywords) == "pass"


def verdicts_of(op, dtype):
    torch.manual_seed(0)
    samples = list(op.sample_inputs("cpu", dtype))
    for sample in samples[:: max(1, len(samples) // SAMPLES)]:
        call = op, (sample.input, *sample.args), sample.kwargs
        try:
            got = result_of(*call)
        except Exception:  # this build of PyTorch lacks it
            continue
        verdict = verdict_on(got, *call)
        yield (
            "loses bits"
            if verdict == "fail" and dtype == torch.bfloat16 and loses_bits_by_itself(got, *call)
            else verdict
        )


def both_passes(op, sample):
    results = tree_leaves(op.op(sample.input, *sample.args, **sample.kwargs))
    for one in (one for one in results if getattr(one, "requires_grad", False)):
        one.backward(torch.randn_like(one), retain_graph=True)
    for leaf in tree_leaves([sample.input, sample.args]):
        if isinstance(leaf, torch.Tensor):
            leaf.grad = None


def watched_calls_of(op):
    torch.manual_seed(0)
    samples = list(op.sample_inputs("cpu", torch.float32, requires_grad=op.supports_autograd))
    for sample in samples[:: max(1, 2 * len(samples) // SAMPLES)]:
        try:
            both_passes(op, sample)
        except Exception:  # this build of PyTorch lacks it
            continue
        with normcheck.watch() as watched:
            both_passes(op, sample)
        yield from watched.calls


def test_no_call_of_any_operator_fails_under_watch_forward_or_backward():
    calls = [call for op in op_db if torch.float32 in op.supported_dtypes("cpu") for call in watched_calls_of(op)]
    verdicts = collections.Counter(call.verdict for call in calls)
    print(verdicts)
    assert {call.op for call in calls if call.verdict == "fail"} == set()
    assert verdicts["pass"] > 0.8 * len(calls)


@pytest.mark.parametrize(("dtype", "least"), [(torch.float32, 400), (torch.bfloat16, 350)])
def test_none_fails_and_most_pass_on_every_sample(dtype, least):
    operators = collections.defaultdict(list)
    for op in op_db:
        found = set(verdicts_of(op, dtype)) if dtype in op.supported_dtypes("cpu") else ()
        worst = next((one for one in ("fail", "loses bits", "refused", "undecided", "pass") if one in found), "none")
        operators[worst].append(op.full_name)
    print(dtype, {verdict: len(names) for verdict, names in operators.items()}, operators["loses bits"])
    assert operators["fail"] == []
    assert len(operators["pass"]) >= least
