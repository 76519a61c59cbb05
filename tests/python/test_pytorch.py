"""The package on PyTorch's tensors, and the examples."""

import importlib
import re
import sys

import pytest
from conftest import ROOT

import normcheck

torch = pytest.importorskip("torch")
sys.path.append(str(ROOT / "examples"))
habits = importlib.import_module("habits")


def passes(report):
    assert report.ok, report
    return {(row["impl"], row["dtype"], row["output"]) for row in report.rows if row["verdict"] == "pass"}


def test_layer_norm_passes_with_no_contract():
    report = normcheck.check(
        normcheck.module(torch.nn.LayerNorm, op="layer_norm"), dtypes=[torch.float32], backward=True
    )
    outputs = {("LayerNorm", "f32", name) for name in ("y", "dx", "dgamma", "dbeta")}
    assert passes(report) == outputs | {("LayerNorm/training", "f32", "y")}


def test_a_class_is_pointed_to_module():
    with pytest.raises(normcheck.InputError, match=r"normcheck.module\(LayerNorm, op='layer_norm'\)"):
        normcheck.check(torch.nn.LayerNorm, "layer_norm")


def test_the_modules_of_transformers_pass_with_no_contract():
    from transformers.models.gemma.modeling_gemma import GemmaRMSNorm
    from transformers.models.llama.modeling_llama import LlamaRMSNorm

    llama = normcheck.module(lambda cols, eps: LlamaRMSNorm(cols, eps), op="rms_norm")
    gemma = normcheck.module(GemmaRMSNorm, op="rms_norm", options="zero_centered=true")
    for kernel in (llama, gemma):
        assert passes(normcheck.check(kernel)) == {(kernel.name, dtype, "y") for dtype in ("f32", "bf16", "f16")}
    assert 'declare: contract="llama"' in str(normcheck.check(llama, backward=True, dtypes="bf16", suite="jit"))
    assert normcheck.check(llama, backward=True, contract="llama").ok
    assert not normcheck.check(llama, contract="gemma", dtypes="bf16", suite="jit").ok


def test_a_kernel_that_is_wrong_only_in_training_is_caught():
    def switches(x, gamma, eps):
        return torch.rms_norm(x, x.shape[1:], gamma, eps * (2 if x.requires_grad else 1))

    assert normcheck.check(switches, "rms_norm", dtypes="f32", suite="jit").ok
    report = normcheck.check(switches, "rms_norm", dtypes="f32", suite="jit", backward=True)
    failed = {(row["impl"], row["op"]) for row in report.rows if row["verdict"] == "fail"}
    assert failed == {("switches/training", "rms_norm"), ("switches", "rms_norm_backward")}


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
@pytest.mark.parametrize(
    ("function", "dtype", "cause"),
    [
        (lambda x: (x - x.mean(-1, True)) * (x.var(-1, keepdim=True) + 1e-5).rsqrt(), "f32", "n_minus_1"),
        (lambda x: (x - x.mean(-1, True)) / (x.std(-1, keepdim=True) + 1e-5), "f32", "unbiased_std_plus_eps"),
        (
            lambda x: (x - x.mean(-1, True)) / (x.square().mean(-1, True) - x.mean(-1, True) ** 2 + 1e-5).sqrt(),
            "f32",
            "one_pass_variance",
        ),
        (lambda x: (x - x.mean(-1, True)) * (x.var(-1, False, True) + 1e-5).rsqrt(), "bf16", "narrow_steps"),
        (lambda x: (x - x.mean(-1, True)) * (x.var(-1, False, True) + 1e-5).rsqrt(), "f16", "narrow_steps"),
    ],
)
def test_the_usual_mistakes_are_named(function, dtype, cause):
    report = normcheck.check(lambda x, gamma, beta: function(x) * gamma + beta, "layer_norm", dtypes=dtype)
    assert [failure["likely_cause"] for failure in report.failures] == [cause]


def test_a_missing_gradient_is_named():
    report = normcheck.check(
        lambda x, gamma, eps: torch.rms_norm(x, x.shape[1:], gamma.detach(), eps),
        "rms_norm",
        suite="rms_norm_backward/f32/2x8",
    )
    assert "autograd gives no gradient for gamma" in str(report)


def test_a_dtype_that_only_the_forward_pass_takes_is_not_ok():
    def refuses(x, gamma, eps):
        if torch.is_grad_enabled() and x.dtype == torch.bfloat16:
            raise NotImplementedError
        return torch.rms_norm(x, x.shape[1:], gamma, eps)

    assert "NOTHING WAS JUDGED of refuses for rms_norm_backward in bf16" in str(
        normcheck.check(refuses, "rms_norm", suite="jit", backward=True)
    )
    with torch.inference_mode():
        assert normcheck.check(refuses, "rms_norm", suite="jit", backward=True, dtypes="f32").ok


def test_recycled_memory_does_not_hide_what_training_leaves_unwritten():
    pool = torch.zeros(3, 8)

    def recycles(x, gamma, eps):
        rows = 1 if x.requires_grad else len(x)
        pool[:rows] = torch.rms_norm(x, x.shape[1:], gamma, eps).detach()[:rows]
        return pool[: len(x)]

    report = normcheck.check(recycles, "rms_norm", suite="rms_norm/f32/3x8", backward=True)
    assert {row["impl"] for row in report.rows if row["verdict"] == "fail"} == {"recycles/training"}


def test_a_module_is_built_only_in_its_domain():
    def make(cols, eps):
        assert cols % 128 == 0
        return torch.nn.RMSNorm(cols, eps)

    assert normcheck.check(normcheck.module(make, "rms_norm", where="cols%128==0"), suite="jit").ok


def test_the_losses_go_by_position():
    assert normcheck.check(
        torch.nn.functional.cross_entropy, "cross_entropy", dtypes="f32", backward=True, suite="jit"
    ).ok
    assert normcheck.check(
        lambda a: a.float().log_softmax(-1).to(a.dtype), "log_softmax", backward=True, suite="jit"
    ).ok


@pytest.mark.parametrize(
    ("declared", "advice"),
    [
        (habits.fused_add, 'overwrites="residual,x"'),
        (habits.per_row_fp8, 'types="y=e4m3", options="scaling=per_row"'),
        (habits.liger, 'overwrites="dy"'),
        (habits.flash, 'where="cols%8==0,cols<=8192"'),
        (habits.gemma, 'options="zero_centered=true"'),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_habit_is_suggested_and_green_once_declared(declared, advice):
    report = normcheck.check(declared.function, declared.op, backward=declared.backward, dtypes="bf16")
    assert not report.ok
    assert set(re.findall(r"declare: (.*?)(?::|$)", str(report), re.MULTILINE)) == {advice}
    assert len(passes(normcheck.check(declared))) >= 3


def test_the_command_takes_a_plain_function_with_flags(command):
    impl = ["--impl", f"python:{ROOT}/examples/habits.py:reuse_dy", "--op", "rms_norm_backward", "--dtype", "f32"]
    text = command("run", "jit", *impl, "--jobs", 1, status=1)
    replay = next(line for line in text.splitlines() if "normcheck replay" in line).split()[1:]
    assert "input modified" in command(*replay, status=1)
    command(*replay, "--overwrites", "dy")
    assert "reuse_dy/training" in command("replay", "rms_norm/f32/2x8", *impl[:2], "--impl", "reuse_dy/training")


def test_a_suite_of_every_kernel_adds_no_backward_pass(command):
    suite = command.write(
        "suite.toml", 'every_kernel = true\ncases = ["rms_norm/f32/2x8", "rms_norm_backward/f32/2x8"]'
    )
    command("run", suite, "--impl", f"python:{ROOT}/examples/habits.py:gemma")
    assert {(row["impl"], row["op"]) for row in command.rows()} == {("one_plus_gamma", "rms_norm")}


def test_compiled_code_is_judged_past_the_limit_on_recompiling():
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    compiled = torch.compile(habits.one_plus_gamma, backend=backend, dynamic=False)
    assert normcheck.check(compiled, "rms_norm", options="zero_centered=true", dtypes="f32", suite="jit").ok
    assert len(graphs) >= 12 > torch._dynamo.config.cache_size_limit


def test_inductor_is_judged_forward_and_backward():
    compiled = torch.compile(habits.one_plus_gamma)
    report = normcheck.check(
        compiled, "rms_norm", suite="rms_norm_backward/bf16/5x64/zero_centered=true", options="zero_centered=true"
    )
    assert {output for _, _, output in passes(report)} == {"dx", "dgamma"}


def test_judge_takes_tensors():
    x = torch.linspace(-3, 5, 120).view(3, 40).bfloat16().requires_grad_()
    y = torch.layer_norm(x.double(), [40]).bfloat16()
    assert normcheck.judge("layer_norm", x=x, y=y).ok
    assert not normcheck.judge("layer_norm", x=x, y=y.flip(1)).ok
