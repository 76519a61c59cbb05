"""Flags, choices and saved results of formulas, the built-in ones among them. Nothing here needs PyTorch."""

import json

import numpy
import pytest

import normcheck as package

FORMULA = '''
dtypes = ["f32"]
saved = "top"
formula = """
top = max(x)
h = x - detach(top)
h = h + bias  if bias
y = exp(h)    if rising
y = exp(-h)   if falling
"""
[inputs]
x = "rows cols"
bias = "cols: if bias"
[options]
bias = false
slope = ["rising", "falling"]
'''


def dumped(normcheck, case):
    normcheck("dump", case, "--format=npz", "--out=in")
    (one,) = json.loads((normcheck.folder / "in/cases.json").read_text())["cases"]
    return dict(numpy.load(normcheck.folder / "in" / one["file"]))


def test_saved_statistics_are_the_exact_ones_rounded(normcheck):
    tensors = dumped(normcheck, "group_norm_backward/f32/3x4x5/offset=100/groups=2")
    groups = tensors["x"].astype("float64").reshape(3, 2, 10)
    assert (tensors["mean"].reshape(3, 2) == groups.mean(-1).astype("float32")).all()
    assert (tensors["rstd"].reshape(3, 2) == ((groups.var(-1) + 1e-5) ** -0.5).astype("float32")).all()


def test_statistics_that_span_the_batch_are_saved_too(normcheck):
    tensors = dumped(normcheck, "batch_norm_backward/f32/3x4x5/offset=3")
    assert (tensors["mean"].ravel() == tensors["x"].astype("float64").reshape(3, 4, 5).mean((0, 2)).astype("f")).all()


def test_nothing_is_saved_for_a_kernel_that_recomputes(normcheck):
    assert set(dumped(normcheck, "softmax_backward/f32/2x3/recompute=true")) == {"x", "dy"}


def test_groups_that_do_not_divide_the_channels_are_refused(normcheck):
    message = normcheck("run", "group_norm/f32/2x10x3/groups=4", "--impl=cpu", status=2)
    assert "channels is 10, but must be a multiple of groups=4" in message


def test_cases_are_fitted_to_groups_that_are_built_in(normcheck):
    normcheck("run", "jit", "--op=group_norm", "--dtype=f32", "--impl=cpu", "--options=groups=32")
    judged = {row["case"] for row in normcheck.rows() if row["verdict"] == "pass"}
    assert len(judged) > 10
    assert all("groups=32" in case for case in judged)


@pytest.mark.parametrize("heeds_slope", [True, False])
def test_the_sweep_tries_each_flag_and_choice(command, heeds_slope):
    def kernel(x, slope, bias=None):
        h = x.astype("float64") - x.max(-1, keepdims=True) + (0 if bias is None else bias)
        with numpy.errstate(all="ignore"):
            return numpy.exp(-h if slope == "falling" and heeds_slope else h).astype("float32")

    file = command.folder / command.write("shifted.toml", FORMULA)
    report = package.check(kernel, op=str(file), suite="jit", arrays="numpy")
    assert any("bias=true" in row["case"] and row["verdict"] == "pass" for row in report.rows)
    failed = [row["case"] for row in report.rows if row["verdict"] == "fail"]
    assert bool(failed) != heeds_slope
    assert all("slope=falling" in case for case in failed)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("exp(-h)", "exq(-h)", "shifted.toml:9:5: unknown function 'exq'"),
        ("if falling", "if faling", "did you mean 'falling'?"),
        ("if falling", "if x > 0", "its condition: unknown name 'x'"),
        ("y = exp(-h)   if falling", "", "no line gives its output y under these options"),
        ("bias = false", "bias = { defualt = false }", "unknown key 'defualt'"),
        ("bias = false", "bias = false\nn = { default = 0, least = 1 }", "0 is not between 1 and"),
    ],
)
def test_a_mistake_shows_even_in_a_branch_that_is_not_the_default(normcheck, old, new, message):
    normcheck.write("shifted.toml", FORMULA.replace(old, new))
    assert message in normcheck("dump", "jit", "--op", "shifted.toml", status=2)


def test_a_nan_that_is_handed_on_is_not_taken_for_an_unwritten_element(normcheck):
    assert "PASSED" in normcheck("run", "glu/f16/16x4096/codes=0", "--impl=cpu")
