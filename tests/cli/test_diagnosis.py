"""Why a kernel fails, what it really does, and the checks beyond values. The faults here are none of the specimens."""

import csv
import re
import shlex

import pytest

RSTD = "1 / sqrtf(squares / (float)cols + eps)"
SQUARES = "for (int64_t i = 0; i < cols; ++i) squares"
RUN = "(void)state;"


def failures(normcheck, *edits, flags=()):
    text = normcheck("run", "--impl", normcheck.library(*edits), "--dtype", "f32", *flags, status=1)
    return text, normcheck.manifest()["failures"]


@pytest.mark.parametrize(
    ("edit", "cause", "region", "smallest"),
    [
        (
            (SQUARES, "for (int64_t i = 0; i < cols / 16 * 16; ++i) squares"),
            "dropped_tail",
            "width not a multiple of 16",
            "1x1/",
        ),
        (
            (RSTD, "1 / sqrtf(squares / (float)(cols - (cols > 3000)) + eps)"),
            "n_minus_1",
            "width at least 3001",
            "1x3001/",
        ),
        ((RSTD, "1 / (sqrtf(squares / (float)cols) + eps)"), "eps_outside_root", "", "1x1/"),
        (("* gamma[i]", "* (rows > 1000 ? 1 : gamma[i])"), "gamma_ignored", "rows at least 1001", "1001x1/"),
        (("rstd * gamma[i]", "rstd * gamma[cols - 1 - i]"), "", "", "1x2/"),
        (("rstd * gamma[i]", "rstd * gamma[i] * 1.01F"), "every element is off by the same factor", "", "1x1/"),
    ],
)
def test_a_failure_is_reported_once_shrunk_and_explained_or_not(normcheck, edit, cause, region, smallest):
    text, (failure,) = failures(normcheck, edit)
    assert failure["likely_cause"] == cause
    assert ("cause unknown" in text) == (cause == "")
    assert failure["region"].startswith(region)
    assert failure["smallest"].startswith("rms_norm/f32/" + smallest)
    assert failure["cases"] == sum(row["verdict"] == "fail" for row in normcheck.rows())
    replay = shlex.split(re.search("normcheck (replay .*)", text)[1])
    assert "FAILED" in normcheck(*replay, status=1)


def test_one_cause_in_several_dtypes_and_outputs_is_one_failure(normcheck):
    text = normcheck("run", *normcheck.on_specimens("faulty/padding_counted"), status=1)
    (failure,) = normcheck.manifest()["failures"]
    assert set(failure["dtypes"]) == {"f32", "bf16", "f16"}
    assert set(failure["outputs"]) >= {"y", "rstd"}
    assert "likely cause: the sums are divided by the padded width" in text


@pytest.mark.parametrize(
    ("divisor", "cause"),
    [
        ("(float)((cols + 255) / 256 * 256)", "padding_counted"),
        ("((float)cols * 1.024F)", "every element is off by the same factor"),
    ],
)
def test_padding_is_told_from_a_gain_that_is_the_same_at_the_only_width(normcheck, divisor, cause):
    library = normcheck.library((RSTD, f"1 / sqrtf(squares / {divisor} + eps)"))
    normcheck("run", normcheck.suite("rms_norm/f32/8x1000"), "--impl", library, status=1)
    assert [failure["likely_cause"] for failure in normcheck.manifest()["failures"]] == [cause]


def test_an_overflow_is_put_down_to_the_values(normcheck):
    _, (failure,) = failures(
        normcheck, ("x[i] * x[i]", "(x[i] * x[i] > 65504 && isfinite(x[i]) ? 65504 : x[i] * x[i])")
    )
    assert failure["region"].startswith("f32 values above 256")


def test_a_clamp_that_also_swallows_nan_is_a_second_fault(normcheck):
    """fminf gives its other argument for a NaN, so a row with one comes out finite."""
    _, found = failures(normcheck, ("x[i] * x[i]", "fminf(x[i] * x[i], 65504)"))
    assert any(one["region"].startswith("f32 values above 256") for one in found)
    assert "nan" in {row["inputs"] for row in normcheck.rows() if row["verdict"] == "fail"}


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ('(void)*((volatile float*)nc_find_tensor(call, "gamma")->data + call->cols);', "read outside the tensor"),
        ('((float*)nc_find_tensor(call, "y")->data)[call->rows * call->cols + 1000] = 0;', "write outside the tensor"),
        ("int fesetround(int); fesetround(0x400);", "floating-point mode left changed"),
    ],
)
def test_a_check_beyond_values_has_its_own_cause(normcheck, code, cause):
    normcheck("replay", "rms_norm/f32/3x64", "--impl", normcheck.library())
    assert f"y: fail ({cause})" in normcheck(
        "replay", "rms_norm/f32/3x64", "--impl", normcheck.library((RUN, code)), status=1
    )


@pytest.mark.parametrize(
    ("specimen", "note", "promise"),
    [
        ("atomics", "bits differ on a repeat", "repeatable"),
        ("switches_by_batch", "bits depend on the batch", "batch_invariant"),
    ],
)
def test_unsteady_bits_are_noted_and_fail_only_against_a_promise(normcheck, specimen, note, promise):
    run = ["run", "jit", *normcheck.on_specimens(f"sound/{specimen}"), "--dtype", "f32"]
    assert note in normcheck(*run)
    noted = {(row["case"], row["output"]) for row in normcheck.rows() if row["note"] == note}
    normcheck(*run, "--contract", promise, status=1)
    failed = {(row["case"], row["output"]) for row in normcheck.rows() if row["cause"] == note}
    assert failed >= noted
    # Under batch_invariant all rows are run apart, and otherwise only the last, as the next test shows.
    several_rows = {row["case"] for row in normcheck.rows() if int(row["rows"]) > 1}
    assert {case for case, _ in failed - noted} <= (several_rows if promise == "batch_invariant" else set())


def test_a_promise_of_batch_invariance_is_tested_on_rows_that_a_note_passes_over(normcheck):
    reverses = "{ const float v = x[row == 4 ? cols - 1 - i : i]; squares += v * v; }"
    library = normcheck.library(("squares += x[i] * x[i];", reverses))
    run = ["run", normcheck.suite(*(f"rms_norm/f32/9x1000/seed={seed}" for seed in range(8))), "--impl", library]
    assert "depend on the batch" not in normcheck(*run)
    assert "bits depend on the batch" in normcheck(*run, "--contract", "batch_invariant", status=1)


@pytest.mark.parametrize("byte", [0, 255])
def test_a_blank_output_passes_only_where_it_is_the_answer(normcheck, byte):
    """The digests of a sound kernel that flushes nothing show the answers."""
    normcheck.write(
        "blank.c",
        f"""
#include <normcheck.h>
static nc_status run(const nc_call* call, void* state) {{
  for (const nc_tensor* const* t = call->tensors; *t; ++t) {{
    const size_t width = !strcmp((*t)->dtype, "f32") ? 4 : strstr((*t)->dtype, "16") ? 2 : 1;
    if ((*t)->is_output) memset((*t)->data, {byte}, (*t)->rows * (*t)->cols * width);
  }}
  return NC_OK;
}}
#define K(name) {{sizeof(nc_kernel), name, run, .supports = "stats"}}
const nc_library* normcheck_library(void) {{
  static const nc_kernel k[] = {{K("layer_norm"), K("rms_norm"), K("layer_norm_backward"), K("rms_norm_backward"),
                                K("log_softmax"), K("log_softmax_backward"), K("cross_entropy_backward")}};
  static const nc_library library = {{sizeof library, NC_ABI_VERSION, "blank", "", k, 7}};
  return &library;
}}""",
    )
    normcheck("run", "--impl", normcheck.compile("blank.c"), "--dtype", "f32,bf16", status=1)
    passes = [row for row in normcheck.rows() if row["verdict"] == "pass" and row["rows"] != "0"]
    if byte == 0:
        assert passes
        assert all(float(row["max_ulp"]) <= 0.5 for row in passes)
    else:
        assert all(re.search("/(nan|inf)/", row["case"]) for row in passes)


def test_infer_reads_a_black_box(normcheck):
    def seen(specimen, op, dtype):
        text = normcheck(
            "infer",
            "jit",
            *normcheck.on_specimens(specimen),
            "--op",
            op,
            "--dtype",
            dtype,
            status=int("faulty" in specimen),
        )
        return dict(re.findall(rf"^  (\w+) +{dtype} +(.*)", text, re.MULTILINE))

    assert seen("sound/plain", "layer_norm", "f32") == {
        "statistics": "f32",
        "divisor": "n",
        "eps": "the one given, added under the root",
        "variance": "holds where the mean far exceeds the spread",
    }
    assert seen("sound/plain", "rms_norm", "bf16")["rounding"] == "once, at the end"
    llama = seen("sound/stores_steps", "rms_norm", "bf16")
    assert "as in Llama" in llama["rounding"]
    assert llama["statistics"].endswith("that y can show")
    assert "each rounded" in seen("sound/stores_every_step", "layer_norm", "f16")["rounding"]
    assert seen("faulty/n_minus_1", "rms_norm", "bf16")["divisor"] == "n - 1"
    assert seen("faulty/eps_outside_root", "layer_norm", "f32")["eps"] == "the one given, added to the root"
    assert seen("faulty/eps_as_floor", "rms_norm", "f16")["eps"] == "the one given, as a floor for the variance"
    assert seen("faulty/eps_dropped", "layer_norm", "f32")["eps"].startswith("none")
    assert seen("faulty/narrow_statistics", "layer_norm", "f32")["statistics"] == "the mean in bf16, rstd in bf16"
    assert seen("faulty/narrow_statistics.variance", "rms_norm", "f32")["statistics"] == "the variance in bf16"
    assert seen("faulty/unrefined_rsqrt", "rms_norm", "f32")["statistics"] == "rstd is good to about 12 bits"
    assert seen("faulty/one_pass_variance", "layer_norm", "f32")["variance"].startswith("cancels")


def test_a_pinned_contract_catches_what_the_default_lets_pass(normcheck):
    in_double = [("float squares", "double squares"), (RSTD, "1 / sqrt(squares / cols + eps)")]
    text = normcheck("infer", "--impl", normcheck.library(*in_double), "--dtype", "f32")
    contract = re.search('contract="(.*?)"', text)[1]
    normcheck("run", "--impl", "./libmine.so", "--dtype", "f32", "--contract", contract)
    sequential = ["run", "--impl", normcheck.library(), "--dtype", "f32"]
    normcheck(*sequential)
    normcheck(*sequential, "--contract", contract, status=1)


def test_the_readme_has_the_figures_of_the_committed_audit(normcheck):
    with open(normcheck.root / "reports/audit.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    faulty, sound = ([row for row in rows if row["kind"] == kind] for kind in ("faulty", "sound"))
    assert len(faulty) >= 60
    assert len(sound) >= 15
    for column, cases in [("normcheck", "cases"), ("assert_close", "cases"), ("assert_close_randn", "randn_cases")]:
        caught = sum(row[column] != "0" for row in faulty)
        alarms, tried = (sum(int(row[name]) for row in sound) for name in (column, cases))
        assert f"| {caught} of {len(faulty)} | {alarms} of {tried} |" in (normcheck.root / "README.md").read_text()


def test_the_audit_fails_on_a_miss(normcheck):
    only = ["--impl", "specimens/faulty/n_minus_1.layer_norm_at_4096"]
    assert "MISSED" in normcheck("audit", normcheck.suite("layer_norm/f32/2x64"), *only, status=1)
    assert "PASSED" in normcheck("audit", normcheck.suite("layer_norm/f32/2x4096"), *only)
    (row,) = [row for row in normcheck.rows("out/audit.csv") if row["kind"] == "faulty"]
    assert (row["case"], row["named_cause"]) == ("layer_norm/f32/2x4096/normal/seed=1", "n_minus_1")
    assert float(row["score"]) > 2


def test_the_audit_records_advice(normcheck):
    suite = normcheck.suite("layer_norm/f32/3x64/eps=1e-3", "layer_norm/f32/3x64/eps=0.03")
    normcheck("audit", suite, "--impl", "specimens/faulty/eps_ignored")
    (row,) = [row for row in normcheck.rows("out/audit.csv") if row["kind"] == "faulty"]
    assert row["advice"] == 'options="eps=1e-5"'


def test_an_eps_is_not_offered_for_a_kernel_that_has_none(normcheck):
    """On these inputs the kernel passes with eps=1e-12, which would hide that it divides by zero."""
    suite = normcheck.suite("rms_norm/f32/3x64/spread=0.01", "rms_norm/f32/3x256/spread=0.01")
    run = ["run", suite, "--impl", normcheck.library(("(float)cols + eps", "(float)cols + 0 * eps"))]
    normcheck(*run, "--options", "eps=1e-12")
    text = normcheck(*run, status=1)
    assert "likely cause: eps is left out" in text
    assert "declare:" not in text
