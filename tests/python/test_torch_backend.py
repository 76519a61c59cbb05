"""The back end `torch`, and the faults of PyTorch that it must find."""

from collections import Counter
from fnmatch import fnmatch

import pytest
import tomllib
from conftest import ROOT, Session

torch = pytest.importorskip("torch")
functional = torch.nn.functional
torch.set_num_threads(1)  # as in the run; each thread has a sum of its own to stall

# The fewest cases in which each kernel must pass, so that the adapter cannot turn green by refusing them.
FLOORS = {
    ("torch", "batch_norm"): 130,
    ("torch", "batch_norm_backward"): 130,
    ("torch", "cross_entropy"): 370,
    ("torch", "cross_entropy_backward"): 230,
    ("torch", "dequantize"): 110,
    ("torch", "gated_rms_norm"): 170,
    ("torch", "gated_rms_norm_backward"): 170,
    ("torch", "glu"): 140,
    ("torch", "glu_backward"): 140,
    ("torch", "group_norm"): 165,
    ("torch", "group_norm_backward"): 165,
    ("torch", "l2_norm"): 155,
    ("torch", "l2_norm_backward"): 155,
    ("torch", "layer_norm"): 1110,
    ("torch", "layer_norm_backward"): 320,
    ("torch", "log_softmax"): 160,
    ("torch", "log_softmax_backward"): 190,
    ("torch", "modulated_norm"): 90,
    ("torch", "modulated_norm_backward"): 90,
    ("torch", "norm_linear"): 40,
    ("torch", "norm_linear_backward"): 40,
    ("torch", "qk_norm_rope"): 85,
    ("torch", "qk_norm_rope_backward"): 85,
    ("torch", "quantize"): 90,
    ("torch", "quantized_layer_norm"): 340,
    ("torch", "rms_norm"): 1100,
    ("torch", "rms_norm_backward"): 450,
    ("torch", "softmax"): 180,
    ("torch", "softmax_backward"): 180,
    ("torch/aten", "batch_norm_backward"): 130,
    ("torch/aten", "group_norm"): 60,
    ("torch/aten", "group_norm_backward"): 55,
    ("torch/aten", "layer_norm"): 380,
    ("torch/aten", "layer_norm_backward"): 120,
    ("torch/aten", "log_softmax_backward"): 260,
    ("torch/aten", "rms_norm"): 1100,
    ("torch/aten", "softmax_backward"): 155,
    ("torch/fp8", "glu"): 3,
    ("torch/fp8", "layer_norm"): 25,
    ("torch/fp8", "rms_norm"): 25,
    ("torch/training", "cross_entropy"): 370,
    ("torch/training", "layer_norm"): 1110,
    ("torch/training", "log_softmax"): 160,
    ("torch/training", "norm_linear"): 40,
    ("torch/training", "rms_norm"): 1100,
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """One run for all the tests. It must pass."""
    session = Session(tmp_path_factory.mktemp("torch"))
    assert "PASSED" in session.on_peers("run", "--impl", "torch")
    return session


def test_it_passes_a_fair_number_of_cases(run):
    passed = {(row["impl"], row["op"], row["case"]) for row in run.rows() if row["verdict"] == "pass"}
    counts = Counter((impl, op) for impl, op, _ in passed)
    assert {kernel: counts[kernel] for kernel, floor in FLOORS.items() if counts[kernel] < floor} == {}


def test_it_passes_with_each_option_that_pytorch_has(run):
    passed = [f"{row['case']}:{row['output']}" for row in run.rows() if row["verdict"] == "pass"]
    for pattern in [
        "layer_norm/bf16/*weight_type=f32*:rstd",
        "layer_norm/f32/*dims=2*:mean",
        "layer_norm_backward/f16/*weight_type=f32*:dx",
        "rms_norm/f32/*weight_type=bf16*:rstd",
        "cross_entropy/f32/*cast=f16*",
        "cross_entropy_backward/f32/*ignore_index=3*weight=true*",
        "cross_entropy_backward/f32/*label_smoothing=0.1*weight=true*",
        "quantize/*saturate=false*e5m2*",
        "dequantize/i8/*scaling=per_row*",
    ]:
        assert any(fnmatch(one, pattern) for one in passed), pattern


def test_each_recorded_fault_is_still_found(run):
    version = run.manifest()["backends"]["torch"]["version"]
    records = tomllib.loads((ROOT / "suites/known/torch.toml").read_text())["known"]
    recorded = {one["reason"] for one in records if any(fnmatch(version, pattern) for pattern in one["versions"])}
    assert {row["cause"] for row in run.rows() if row["verdict"] == "known"} == recorded


def sums_stall(dtype):
    beta = torch.zeros(2, dtype=dtype, requires_grad=True)
    functional.layer_norm(torch.tensor([[0, 2]] * 4096, dtype=dtype), (2,), None, beta).sum().backward()
    return beta.grad[0] != 4096


def variance_cancels():
    codes = torch.quantize_per_tensor(torch.tensor([[251.0] + [250.0] * 767]), 1, 0, torch.quint8)
    return torch.ops.quantized.layer_norm(codes, (768,), None, None, 1e-5, 0.25, 100).int_repr()[0, 0] != 210


def count_overflows():
    return functional.cross_entropy(torch.zeros(70000, 2).half(), torch.zeros(70000).long()) == 0


def smoothing_overflows():
    return functional.cross_entropy(torch.zeros(1, 8192).half(), torch.tensor([0]), label_smoothing=0.1).isinf()


def cast_rounds_twice():
    return torch.tensor(1.0625 + 2**-30, dtype=torch.float64).to(torch.float8_e4m3fn).item() != 1.125


@pytest.mark.parametrize(
    ("has_it", "cases", "output"),
    [
        (lambda: sums_stall(torch.bfloat16), "layer_norm_backward/bf16/4096x64/normal/dy=constant/*", "dbeta"),
        (lambda: sums_stall(torch.float16), "layer_norm_backward/f16/4096x64/normal/dy=constant/*", "dbeta"),
        (lambda: sums_stall(torch.bfloat16), "layer_norm_backward/bf16/4096x64/normal/recompute=true/*", "dgamma"),
        (variance_cancels, "quantized_layer_norm/u8/*/flat=*", "y"),
        (count_overflows, "cross_entropy/f16/70000x2/zero/*", "loss"),
        (smoothing_overflows, "cross_entropy/f16/1x32000/*label_smoothing*", "loss"),
        (cast_rounds_twice, "quantize/f64/*/ties/seed=1", "y"),
    ],
)
def test_quick_finds_a_fault_if_and_only_if_pytorch_shows_it(run, has_it, cases, output):
    rows = [row for row in run.rows() if fnmatch(row["case"], cases) and row["output"] == output]
    assert rows
    assert any(row["verdict"] == "known" for row in rows) == bool(has_it())


def test_it_can_be_timed(command):
    suite = command.suite("layer_norm/f32/64x768", "layer_norm_backward/f32/64x768")
    command.on_peers("bench", suite, "--impl", "torch")
    timed = {(row["impl"], row["op"]) for row in command.rows("out/speed.csv") if row["ns"]}
    assert timed >= {(impl, op) for impl in ("torch", "torch/aten") for op in ("layer_norm", "layer_norm_backward")}
