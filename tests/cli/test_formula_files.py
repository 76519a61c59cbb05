"""Formulas written by hand, for kernels in C. Nothing here needs PyTorch."""

import json
import os
import re
import shlex
import subprocess

import numpy
import pytest

FORMULA = '''version = 1
name = "gain"
dtypes = ["f32"]
formula = """
squares = mean(x * x)
rstd = rsqrt(squares + 1e-5)
y = x * rstd * gamma
"""
[inputs]
x = "rows cols"
gamma = "cols"
'''

KERNEL = """#include <math.h>
#include <normcheck.h>

static float* data(const nc_call* call, const char* name) { return nc_find_tensor(call, name)->data; }

static double rstd_of(const float* x, int64_t cols) {
  double squares = 0;
  for (int64_t i = 0; i < cols; ++i) squares += (double)x[i] * x[i];
  return 1 / sqrt(squares / cols + 1e-5);
}

static nc_status forward(const nc_call* call, void* state) {
  (void)state;
  const int64_t cols = call->cols;
  const float *x = data(call, "x"), *gamma = data(call, "gamma");
  float* y = data(call, "y");
  for (int64_t row = 0; row < call->rows; ++row, x += cols, y += cols) {
    const double rstd = rstd_of(x, cols);
    for (int64_t i = 0; i < cols; ++i) y[i] = x[i] * rstd * gamma[i];
  }
  return NC_OK;
}

static nc_status backward(const nc_call* call, void* state) {
  (void)state;
  const int64_t cols = call->cols;
  const float *x = data(call, "x"), *gamma = data(call, "gamma"), *dy = data(call, "dy");
  float *dx = data(call, "dx"), *dgamma = data(call, "dgamma");
  for (int64_t i = 0; i < cols; ++i) dgamma[i] = 0;
  for (int64_t row = 0; row < call->rows; ++row, x += cols, dy += cols, dx += cols) {
    const double rstd = rstd_of(x, cols);
    double along = 0;
    for (int64_t i = 0; i < cols; ++i) along += x[i] * rstd * dy[i] * gamma[i] / cols;
    for (int64_t i = 0; i < cols; ++i) dx[i] = rstd * ((double)dy[i] * gamma[i] - x[i] * rstd * along);
    for (int64_t i = 0; i < cols; ++i) dgamma[i] += x[i] * rstd * dy[i];
  }
  return NC_OK;
}

const nc_library* normcheck_library(void) {
  static const nc_kernel kernels[] = {{.size = sizeof(nc_kernel), .op = "gain", .run = forward},
                                      {.size = sizeof(nc_kernel), .op = "gain_backward", .run = backward}};
  static const nc_library library = {sizeof library, NC_ABI_VERSION, "mine", "1.0", kernels, 2};
  return &library;
}
"""

OTHER_EPS = ("1e-5", "1e-4")
FLAGS = ["--op", "gain.toml", "--impl", "./libmine.so"]


def edited(text, *edits):
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    return text


def build(normcheck, *edits):
    normcheck.write("gain.toml", FORMULA)
    normcheck.compile(normcheck.write("mine.c", edited(KERNEL, *edits)))


def outputs_with(normcheck, verdict):
    return {row["output"] for row in normcheck.rows() if row["verdict"] == verdict}


def smallest_failure(normcheck):
    return normcheck.manifest()["failures"][0]["smallest"]


def refusal(normcheck, *edits):
    normcheck.write("gain.toml", edited(FORMULA, *edits))
    return normcheck("dump", "jit", "--op", "gain.toml", status=2)


def test_a_sound_kernel_passes_forward_and_backward(normcheck):
    build(normcheck)
    normcheck("run", *FLAGS)
    assert outputs_with(normcheck, "pass") == {"y", "dx", "dgamma"}
    assert not outputs_with(normcheck, "fail")


def test_another_constant_fails_and_the_cause_names_its_line(normcheck):
    build(normcheck, OTHER_EPS)
    text = normcheck("run", "jit", *FLAGS, status=1)
    assert re.search(r"likely cause: .*0\.0001 for 1e-5 in line 6 .*rstd = rsqrt", text), text


def test_a_missing_term_fails_that_gradient_alone(normcheck):
    build(normcheck, (" - x[i] * rstd * along", ""))
    assert "likely cause" in normcheck("run", "jit", *FLAGS, status=1)
    assert outputs_with(normcheck, "fail") == {"dx"}


def test_a_rounding_passes_only_if_the_formula_has_it(normcheck):
    to_bf16 = "float h = x[i] * rstd; uint32_t b; memcpy(&b, &h, 4); b = (b + 0x8000) & 0xffff0000; memcpy(&h, &b, 4);"
    build(normcheck, ("y[i] = x[i] * rstd * gamma[i];", f"{{ {to_bf16} y[i] = h * gamma[i]; }}"))
    normcheck("run", "jit", *FLAGS, status=1)
    assert outputs_with(normcheck, "fail") == {"y"}
    normcheck.write("gain.toml", edited(FORMULA, ("x * rstd *", "f32(bf16(x * rstd)) *")))
    normcheck("run", "jit", *FLAGS)


def test_the_printed_command_replays_a_failure(normcheck):
    build(normcheck, OTHER_EPS)
    command = re.search(r"normcheck (replay .*)", normcheck("run", "jit", *FLAGS, status=1))[1]
    assert "line 6" in normcheck(*shlex.split(command), status=1)
    build(normcheck)
    normcheck(*shlex.split(command))


def test_a_run_keeps_its_formula_for_a_replay(normcheck):
    build(normcheck, OTHER_EPS)
    normcheck("run", "jit", *FLAGS, status=1)
    (normcheck.folder / "gain.toml").unlink()
    assert "line 6" in normcheck("replay", smallest_failure(normcheck), "--impl=./libmine.so", "--from=out", status=1)


def test_a_case_is_not_replayed_with_a_changed_formula(normcheck):
    build(normcheck, OTHER_EPS)
    normcheck("run", "jit", *FLAGS, status=1)
    normcheck.write("gain.toml", edited(FORMULA, OTHER_EPS))
    assert "gain.toml is another formula now" in normcheck("replay", smallest_failure(normcheck), *FLAGS, status=2)


def test_bench_times_a_kernel_of_a_formula(normcheck):
    build(normcheck)
    normcheck("run", "jit", *FLAGS)
    case = next(row["case"] for row in normcheck.rows() if row["output"] == "y" and row["inputs"] == "normal")
    normcheck("bench", case, *FLAGS, "--out=timed")
    assert case in {row["case"] for row in normcheck.rows("timed/speed.csv")}


@pytest.mark.parametrize(("eps", "status"), [(1e-5, 0), (1e-4, 1)])
def test_a_dump_is_judged_without_the_formulas_file(normcheck, eps, status):
    normcheck("dump", "jit", "--op", normcheck.write("gain.toml", FORMULA), "--format=npz", "--out=in")
    (normcheck.folder / "gain.toml").unlink()
    cases = json.loads((normcheck.folder / "in/cases.json").read_text())["cases"]
    for case in cases:
        path = normcheck.folder / "in" / case["file"]
        tensors = dict(numpy.load(path))
        x = tensors["x"].astype("float64")
        with numpy.errstate(all="ignore"):
            y = x / numpy.sqrt((x * x).mean(-1, keepdims=True) + eps) * tensors["gamma"]
            numpy.savez(path, **tensors, y=y.astype("float32"))
    normcheck("judge", "in", status=status)
    assert {row["case"] for row in normcheck.rows()} == {case["case"] for case in cases}


def test_merged_shards_equal_a_single_run_without_the_formulas_file(normcheck):
    build(normcheck, OTHER_EPS)
    normcheck("run", "jit", *FLAGS, "--out=whole", status=1)
    for index in range(2):
        normcheck("run", "jit", *FLAGS, f"--shard={index}/2", f"--out=s{index}", status=1)
    (normcheck.folder / "gain.toml").unlink()
    assert "line 6" in normcheck("merge", "s1", "s0", status=1)
    assert normcheck.rows() == normcheck.rows("whole/accuracy.csv")


def test_compare_and_report_need_only_the_runs(normcheck):
    build(normcheck)
    normcheck("run", "jit", *FLAGS, "--out=old")
    build(normcheck, OTHER_EPS)
    normcheck("run", "jit", *FLAGS, status=1)
    (normcheck.folder / "gain.toml").unlink()
    normcheck("compare", "old", "old")
    assert normcheck.rows()[0]["op"] in normcheck("compare", "old", "out", status=1)
    normcheck("report", "out", "--baseline=old")
    for name in ("report.html", "summary.md", "junit.xml"):
        assert smallest_failure(normcheck) in (normcheck.folder / "out" / name).read_text()


def test_bisect_names_the_commit_that_left_the_formula(normcheck):
    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *identity, *words], cwd=normcheck.folder, text=True).strip()

    git("init", "-q")
    normcheck.write("gain.toml", FORMULA)
    commits = []
    for number in range(4):
        git("add", normcheck.write("mine.c", KERNEL if number < 2 else edited(KERNEL, OTHER_EPS)))
        git("commit", "-q", "--allow-empty", "-m", f"step {number}")
        commits.append(git("rev-parse", "HEAD"))
    command = f"cc -shared -fPIC -I{normcheck.root}/impls/include mine.c -o libmine.so -lm"
    text = normcheck("bisect", "jit", "--good", commits[0], "--bad", commits[3], "--build", command, *FLAGS)
    assert f"The first bad commit is {commits[2]}" in text


@pytest.mark.parametrize(
    ("text", "is_same"),
    [
        ("# a norm\n" + edited(FORMULA, ("x * x)", "x*x)  # no mean is taken off\n")), True),
        (FORMULA.replace("\n", "\r\n"), True),
        ("\ufeff" + FORMULA, True),
        (edited(FORMULA, ("1e-5", "0.00001")), True),
        (edited(FORMULA, OTHER_EPS), False),
        (edited(FORMULA, ('gamma = "cols"', 'gamma = "cols: positive"')), False),
    ],
    ids=["comments", "CRLF", "BOM", "spelling", "constant", "domain"],
)
def test_case_ids_change_with_the_meaning_alone(normcheck, text, is_same):
    def ids(content, out):
        (normcheck.folder / "gain.toml").write_bytes(content.encode())
        normcheck("dump", "jit", "--op=gain.toml", "--out", out)
        return {case["case"] for case in json.loads((normcheck.folder / out / "cases.json").read_text())["cases"]}

    before, after = ids(FORMULA, "before"), ids(text, "after")
    assert before == after if is_same else before.isdisjoint(after)


@pytest.mark.parametrize(
    ("edit", "place", "word"),
    [
        (("rsqrt(", "rsqr("), "6:8", "rsqrt"),
        (("* gamma", "* gama"), "7:16", "gamma"),
        (("+ 1e-5", "+ * 1e-5"), "6:24", "a value"),
        (("1e-5)", "1e-5"), "7:1", r"'\)' is due"),
        (("mean(x * x)", "mean(x * x, axes=1)"), "5:11", "axis"),
        (("mean(x * x)", "mean(x * x, 2)"), "5:11", "axis"),
        (('gamma = "cols"', 'gamma = "cols + cols"'), "11", "gamma"),
        (('gamma = "cols"', 'gamma = "2*cols+1"'), "7:14", "x"),
        (('gamma = "cols"', 'gamma = "cols: positiv"'), "11", "positive"),
        (('["f32"]', '["f64"]'), "3", "bf16"),
    ],
)
def test_an_error_names_its_place(normcheck, edit, place, word):
    assert re.search(rf"gain\.toml:{place}\b.*{word}", refusal(normcheck, edit))


def test_nesting_is_limited(normcheck):
    def nested(depth):
        return "* gamma", f"* {'(' * depth}gamma{')' * depth}"

    assert re.search(r"gain\.toml:7:\d+: it nests more than 64 deep", refusal(normcheck, nested(100_000)))
    normcheck("dump", "jit", "--op", normcheck.write("gain.toml", edited(FORMULA, nested(60))))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("* gamma", "* gamma" + " + x" * 2_000_000), "steps"),
        (('gamma = "cols"', 'gamma = "cols"\nz = "a b c d e f g"'), "at most 8 dimensions"),
    ],
    ids=["steps", "dimensions"],
)
def test_size_is_limited(normcheck, edit, message):
    assert message in refusal(normcheck, edit)


def test_a_huge_file_is_refused_unread(normcheck):
    os.truncate(normcheck.folder / normcheck.write("gain.toml", FORMULA), (16 << 20) + 1)
    assert "16 MiB" in normcheck("dump", "jit", "--op", "gain.toml", status=2)
