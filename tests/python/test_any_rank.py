"""Tensors in the case's own rank and with any strides, from Python, from C and in a dump."""

import json

import numpy
import pytest
from safetensors.numpy import load_file, save_file
from variants import declaring, first

import normcheck

FOUR = "rms_norm/f32/2x3x4x5"
LAYOUTS = ["transposed", "stepped"]


def rms_norm(x, gamma, eps, axis=-1):
    wide = x.astype("float64")
    return (wide / numpy.sqrt((wide**2).mean(axis, keepdims=True) + eps) * gamma).astype(x.dtype)


def check(function, suite, op="rms_norm", **arguments):
    return normcheck.check(function, op, arrays="numpy", suite=suite, **arguments)


def verdict(report):
    (row,) = (row for row in report.rows if row["output"] == "y")
    return row["verdict"], row["cause"]


def first_call(suite, **arguments):
    """The shape and the strides, in elements, of the x that a sound kernel gets."""
    seen = []

    def kernel(x, gamma, eps):
        seen.append((x.shape, tuple(stride // x.itemsize for stride in x.strides)))
        return rms_norm(x, gamma, eps)

    assert check(kernel, suite, **arguments).ok
    return seen[0]


def test_a_kernel_gets_the_real_rank_only_if_it_supports_it():
    assert first_call(FOUR) == ((24, 5), (5, 1))
    assert first_call(FOUR, supports="nd") == ((2, 3, 4, 5), (60, 20, 5, 1))
    assert first_call("rms_norm/f32/5", supports="nd") == ((5,), (1,))
    assert first_call(f"{FOUR}/pad=3", supports="nd,strides") == ((2, 3, 4, 5), (96, 32, 8, 1))


def test_a_mean_over_the_second_axis_fails_in_the_real_rank_and_its_case_repeats_it():
    def kernel(x, gamma, eps):
        return rms_norm(x, gamma, eps, axis=1)

    assert check(kernel, FOUR).ok
    report = check(kernel, FOUR, supports="nd")
    assert verdict(report) == ("fail", "wrong value")
    assert verdict(check(kernel, report.failures[0]["smallest"], supports="nd")) == ("fail", "wrong value")


@pytest.mark.parametrize("dims", [1, 2, 3, 4])
def test_a_kernel_that_takes_dims_gets_tensors_that_agree_with_it(dims):
    def kernel(x, gamma, eps, dims):
        assert gamma.shape == x.shape[-dims:]
        axes = tuple(range(-dims, 0))
        rstd = 1 / numpy.sqrt((x.astype("float64") ** 2).mean(axes) + eps)
        return rms_norm(x, gamma, eps, axes), rstd.astype("float32")

    report = check(kernel, f"{FOUR}/dims={dims}")
    assert {row["output"]: row["verdict"] for row in report.rows} == {"y": "pass", "rstd": "pass"}


def test_a_kernel_that_cannot_be_told_dims_is_not_blamed_for_them(command):
    suite = command.folder / command.suite(f"{FOUR}/dims=2", "rms_norm/f32/0x3x5")
    assert check(lambda x, gamma, eps: rms_norm(x, gamma, eps), suite, supports="nd").ok


def test_the_real_rank_changes_no_row_of_the_results():
    def kernel(x, gamma, eps):
        return rms_norm(x, gamma, eps)

    assert check(kernel, FOUR, supports="nd").rows == check(kernel, FOUR).rows


def test_a_layout_sets_the_strides():
    assert first_call(f"{FOUR}/layout=transposed", supports="any_strides") == ((2, 3, 4, 5), (1, 2, 6, 24))
    assert first_call(f"{FOUR}/layout=stepped", supports="any_strides") == ((2, 3, 4, 5), (120, 40, 10, 2))


def ignores_strides(x, gamma, eps):
    dense = numpy.lib.stride_tricks.as_strided(x, strides=numpy.empty(x.shape, x.dtype).strides)
    return rms_norm(dense, gamma, eps)


@pytest.mark.parametrize("isolate", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_kernel_that_takes_its_input_for_dense_fails(layout, isolate):
    report = check(ignores_strides, f"rms_norm/f32/3x5/layout={layout}", supports="any_strides", isolate=isolate)
    assert verdict(report)[0] == "fail"


def test_a_stock_suite_does_not_vouch_for_strides_that_it_never_gave():
    undeclared = check(ignores_strides, "jit", dtypes="f32")
    assert undeclared.ok
    assert "view=sliced" in str(undeclared.warnings)
    assert not check(ignores_strides, "jit", dtypes="f32", supports="any_strides").ok


def test_a_stock_suite_does_not_vouch_for_a_rank_that_it_never_gave():
    def kernel(x):
        shifted = x.astype("float64") - x.max(1, keepdims=True)
        return (shifted - numpy.log(numpy.exp(shifted).sum(1, keepdims=True))).astype(x.dtype)

    undeclared = check(kernel, "quick", "log_softmax", dtypes="f32")
    assert undeclared.ok
    assert "3-D tensor" in str(undeclared.warnings)
    assert not check(kernel, "quick", "log_softmax", dtypes="f32", supports="nd").ok


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_is_kept_from_a_kernel_that_does_not_declare_it(command, layout):
    suite = command.folder / command.suite(FOUR, f"{FOUR}/layout={layout}")
    report = check(lambda x, gamma, eps: rms_norm(x, gamma, eps), suite, supports="nd,strides")
    causes = {row["cause"] for row in report.rows if row["output"] == "y" and "layout" in row["case"]}
    assert causes == {"does not declare any_strides"}


BY_STRIDES = """
  const nc_tensor *x = nc_find_tensor(call, "x"), *y = nc_find_tensor(call, "y");
  const float* gamma = nc_find_tensor(call, "gamma")->data;
  const int last = x->ndim - 1;
  if (x->ndim != call->rank || memcmp(x->shape, call->shape, sizeof(int64_t) * x->ndim)) return NC_ERROR;
  for (int64_t row = 0; row < x->rows; ++row) {
    float *in = x->data, *out = y->data;
    double squares = 0;
    for (int64_t rest = row, i = last; i-- > 0; rest /= x->shape[i]) {
      in += rest % x->shape[i] * x->strides[i];
      out += rest % y->shape[i] * y->strides[i];
    }
    for (int64_t i = 0; i < x->cols; ++i) squares += pow(in[i * x->strides[last]], 2);
    const double rstd = 1 / sqrt(squares / x->cols + nc_find_option(call, "eps")->number);
    for (int64_t i = 0; i < x->cols; ++i) out[i * y->strides[last]] = in[i * x->strides[last]] * rstd * gamma[i];
    /* afterwards */
  }
  return NC_OK;
"""


def by_strides(command, afterwards=""):
    code = BY_STRIDES.replace("/* afterwards */", afterwards)
    return command.library(first(code), declaring(supports="any_strides,strides,misaligned,in_place"))


def test_a_c_kernel_that_follows_the_strides_gives_the_same_bits_in_every_layout(command):
    options = ["", "/pad=3/out_pad=1"]
    options += [f"/layout={one}{more}" for one in LAYOUTS for more in ("", "/misalign=3", "/in_place=true")]
    suite = command.suite(*(FOUR + one for one in options), "rms_norm/f32/0x3x5/layout=transposed")
    command("run", suite, "--impl", by_strides(command), "--strict")
    rows = [row for row in command.rows() if row["output"] == "y" and row["case"].startswith(FOUR)]
    assert [row["verdict"] for row in rows] == len(options) * ["pass"]
    assert len({row["digest"] for row in rows}) == 1


def test_a_strided_case_can_be_timed(command):
    command("bench", f"{FOUR}/layout=stepped", "--impl", by_strides(command), "--strict")
    assert all(row["ns"] for row in command.rows("out/speed.csv"))


@pytest.mark.parametrize(
    ("layout", "stray", "cause"),
    [
        ("stepped", "out[1] = 0;", "write outside the tensor"),
        ("transposed", "((float*)y->data)[y->rows * y->cols] = 0;", "write outside the tensor"),
        ("stepped", "in[0] = 0;", "input modified"),
        ("transposed", "in[0] = 0;", "input modified"),
    ],
)
def test_a_stray_write_is_caught_in_every_layout(command, layout, stray, cause):
    command("run", f"{FOUR}/layout={layout}", "--impl", by_strides(command, stray), status=1)
    assert [row["cause"] for row in command.rows() if row["output"] == "y"] == [cause]


@pytest.mark.parametrize(
    ("flags", "shape", "dims"), [((), (6, 20), 1), (("--supports", "nd"), (2, 3, 4, 5), 2)], ids=["flat", "nd"]
)
def test_a_dump_gives_the_dims_of_its_tensors_as_they_are_written(command, flags, shape, dims):
    command("dump", f"{FOUR}/dims=2", "--out", "in", *flags)
    (case,) = json.loads((command.folder / "in/cases.json").read_text())["cases"]
    path = command.folder / "in" / case["file"]
    tensors = load_file(path)
    assert case["options"]["dims"] == dims
    assert tensors["x"].shape == tuple(case["outputs"]["y"]["shape"]) == shape
    assert tensors["gamma"].shape == shape[-dims:]
    save_file(tensors | {"y": rms_norm(**tensors, eps=1e-5, axis=tuple(range(-dims, 0)))}, path)
    command("judge", "in")
    assert {row["case"] for row in command.rows()} == {f"{FOUR}/normal/dims=2/seed=1"}
