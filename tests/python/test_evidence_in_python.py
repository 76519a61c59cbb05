"""`ok` and truth need evidence, and warnings reach Python."""

import ml_dtypes
import numpy
import pytest
from variants import ONLY_EMPTY

import normcheck

EMPTY, FULL = "rms_norm/f32/0x8", "rms_norm/f32/3x8"
NOTHING = "NOTHING WAS JUDGED"


def rms_norm(x, gamma, eps=1e-5):
    wide = x.astype("float64")
    return (wide / numpy.sqrt((wide**2).mean(-1, keepdims=True) + eps) * gamma.astype("float64")).astype(x.dtype)


def refusing(condition):
    def kernel(x, gamma, eps):
        if condition(x):
            raise NotImplementedError("CUDA only")
        return rms_norm(x, gamma, eps)

    return normcheck.kernel(kernel, "rms_norm", arrays="numpy")


IDLE = refusing(lambda x: len(x) > 0)


@pytest.fixture
def suite(command):
    return lambda *cases: command.folder / command.suite(*cases)


def test_an_output_without_elements_is_no_evidence(command, suite):
    for kernel in (IDLE, command.folder / command.library(ONLY_EMPTY)):
        report = normcheck.check(kernel, suite=suite(EMPTY, FULL))
        assert not report.ok
        assert not report
        assert NOTHING in str(report).splitlines()[-1]
        report.save(command.folder / "out")
        assert command("report", "out").startswith(NOTHING)


def test_assert_correct_needs_evidence(suite):
    with pytest.raises(AssertionError, match=NOTHING):
        normcheck.assert_correct(IDLE, suite=suite(EMPTY, FULL))


def test_each_dtype_that_is_asked_for_needs_evidence(command, suite):
    only_f32 = refusing(lambda x: len(x) > 0 and x.dtype != "float32")
    cases = suite(FULL, "rms_norm/f16/0x8", "rms_norm/f16/3x8")
    assert normcheck.check(only_f32, suite=cases, dtypes="f32").ok
    report = normcheck.check(only_f32, suite=cases, dtypes="f32,f16")
    assert not report.ok
    report.save(command.folder / "out")
    assert command("report", "out").startswith(f"{NOTHING} of f16")


@pytest.mark.parametrize("x", [numpy.zeros((0, 8)), numpy.full((2, 8), numpy.nan)], ids=["empty", "nan"])
def test_tensors_without_a_number_are_no_evidence(x):
    x = x.astype("float32")
    report = normcheck.judge("rms_norm", x=x, gamma=numpy.ones(8, "float32"), y=x.copy())
    assert not report.ok
    assert NOTHING in str(report)


def test_statistics_do_not_stand_in_for_an_undecided_main_output():
    x = (1e7 + numpy.random.default_rng(1).normal(size=(2, 64))).astype("float32")
    mean = x.astype("float64").mean(-1).astype("float32")
    report = normcheck.judge("layer_norm", x=x, y=numpy.zeros_like(x), mean=mean)
    verdicts = {row["output"]: row["verdict"] for row in report.rows}
    assert (verdicts["y"], verdicts["mean"]) == ("undecided", "pass")
    assert not report.ok


def test_an_output_that_is_the_only_one_given_is_evidence():
    x = numpy.full((2, 8), 3, "float32")
    assert normcheck.judge("rms_norm", x=x, rstd=numpy.full(2, (9 + 1e-5) ** -0.5, "float32")).ok


def test_an_inference_is_true_only_if_a_contract_is_met():
    def infer(function):
        return normcheck.infer(function, "rms_norm", arrays="numpy", dtypes="f32", suite=FULL)

    assert infer(rms_norm)
    assert not infer(lambda x, gamma, eps: rms_norm(x, gamma, eps) * numpy.float32(1.01))
    assert not infer(IDLE)


def test_refusals_are_a_warning_that_fails_a_strict_check(suite):
    cases = suite(FULL, "rms_norm/f32/3x9", "rms_norm/f32/3x10")
    choosy = refusing(lambda x: x.shape[1] > 8)
    report = normcheck.check(choosy, suite=cases)
    assert report.ok
    assert report.warnings == ["kernel refused 2 of 5 cases at run time: CUDA only (2)"]  # two are views
    assert report.warnings[0] in str(report).splitlines()[-1]
    assert not normcheck.check(choosy, suite=cases, strict=True).ok
    with pytest.raises(AssertionError, match="refused 2 of 5"):
        normcheck.assert_correct(choosy, suite=cases, strict=True)
    assert normcheck.assert_correct(choosy, suite=FULL, strict=True).warnings == []


def test_a_promise_that_could_not_be_checked_is_a_warning():
    report = normcheck.check(refusing(lambda x: len(x) == 1), suite=FULL, contract="batch_invariant=true")
    (warning,) = report.warnings
    assert "batch_invariant, which went unchecked" in warning


def test_a_known_failure_that_matches_no_kernel_fails_a_strict_judge(command):
    fields = 'impl = "other"\nversions = ["*"]\nreason = "r"\nops = ["rms_norm"]\noutputs = ["y"]\nmax_score = 9'
    x, gamma = numpy.arange(8, dtype="float32").reshape(2, 4), numpy.ones(4, "float32")
    given = {"x": x, "gamma": gamma, "y": rms_norm(x, gamma)}
    given["known"] = command.folder / command.write("known.toml", f"[[known]]\n{fields}")
    assert "matches no kernel" in normcheck.judge("rms_norm", **given).warnings[0]
    assert not normcheck.judge("rms_norm", **given, strict=True).ok


def test_a_report_that_is_saved_over_a_refused_run_can_be_read(command):
    command("run", FULL, "--impl", "cpu")
    command("run", "missing.toml", status=2)
    normcheck.check(rms_norm, "rms_norm", arrays="numpy", suite=FULL).save(command.folder / "out")
    assert command("report", "out").startswith("PASSED")


def quantize(x, scale):
    return numpy.clip(x / scale, -448, 448).astype(ml_dtypes.float8_e4m3fn)


def test_scales_of_wide_rows_that_are_a_little_off_fail_and_leave_the_caller_alive():
    def per_row(x):
        scale = numpy.abs(x).max(-1) / 448 * numpy.float32(1.01)
        return {"y": quantize(x, scale[:, None]), "scale": scale}

    x = numpy.random.default_rng(1).normal(size=(4, 4096)).astype("float32")
    judged = normcheck.judge("quantize", x=x, scaling="per_row", **per_row(x))
    checked = normcheck.check(
        per_row, "quantize", arrays="numpy", suite="quantize/f32/4x4096", options="scaling=per_row"
    )
    for report in (judged, checked):
        assert {row["output"]: row["verdict"] for row in report.rows} == {"scale": "fail", "y": "pass"}


@pytest.mark.parametrize(
    ("amax", "supports", "ok"), [(None, "", True), (1, "", True), (2, "", False), (None, "amax", False)]
)
def test_current_scaling_owes_its_amax_only_where_that_is_declared(amax, supports, ok):
    def current(x):
        largest = numpy.abs(x).max()
        scale = largest / numpy.float32(448)
        return {"y": quantize(x, scale), "scale": scale, "amax": None if amax is None else amax * largest}

    fields = {"arrays": "numpy", "options": "scaling=current", "supports": supports}
    assert normcheck.check(current, "quantize", suite="quantize/f32/4x64", **fields).ok == ok


@pytest.mark.parametrize("disguise", [lambda a: a.view("uint16"), lambda a: a.astype("float32")], ids=["bits", "wide"])
def test_bf16_that_came_through_numpy_is_judged_as_bf16(disguise):
    x, gamma = numpy.random.default_rng(1).normal(size=(2, 3, 64)).astype(ml_dtypes.bfloat16)
    tensors = {"x": x, "gamma": gamma[0], "y": rms_norm(x, gamma[0])}
    for steps, verdict in [(0, "pass"), (2, "fail")]:
        tensors["y"].view("uint16")[1, 5] += steps
        report = normcheck.judge("rms_norm", dtype="bf16", **{name: disguise(one) for name, one in tensors.items()})
        assert [(row["dtype"], row["verdict"]) for row in report.rows if row["output"] == "y"] == [("bf16", verdict)]
