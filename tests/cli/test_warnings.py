"""What fails no run unless it is strict, but its user would want to know."""

import numpy
import pytest
from variants import WRONG, declaring, junit, last_line, refusing, warnings_in

WIDTHS = [f"rms_norm/f32/3x{cols}" for cols in (4, 5, 6, 7)]
ONES = {"x": numpy.ones((2, 4), "float32"), "gamma": numpy.ones(4, "float32")}
ONES["y"] = (ONES["x"] / numpy.sqrt(1 + 1e-5)).astype("float32")


def only_warning(normcheck, *arguments):
    """It is on the last line too, and fails a strict run."""
    text = normcheck(*arguments)
    (warning,) = warnings_in(text)
    assert last_line(text).startswith(f"PASSED, with 1 warning: {warning}")
    assert last_line(normcheck(*arguments, "--strict", status=1)).startswith("FAILED (strict)")
    return warning


@pytest.fixture
def choosy(normcheck):
    """The arguments for a kernel that refuses three cases of four."""
    return normcheck.suite(*WIDTHS), "--impl", normcheck.library(refusing("call->cols != 4"))


def test_a_sound_kernel_has_no_warning_and_passes_a_strict_run(normcheck):
    library = normcheck.library(declaring(contract="repeatable=true,batch_invariant=true"))
    assert warnings_in(normcheck("run", normcheck.suite(*WIDTHS), "--impl", library, "--strict")) == []


def test_cases_refused_at_run_time_are_counted(normcheck, choosy):
    assert only_warning(normcheck, "run", *choosy) == "mine refused 3 of 4 cases at run time: not on this device (3)"


def test_cases_beyond_the_declaration_are_no_refusals(normcheck):
    suite = normcheck.suite(WIDTHS[0], f"{WIDTHS[0]}/pad=2", "rms_norm/bf16/3x4")
    text = normcheck("run", suite, "--impl", normcheck.library(), "--where", "dtype==f32", "--strict")
    assert warnings_in(text) == []
    assert [row["verdict"] for row in normcheck.rows() if row["output"] == "y"].count("unsupported") == 2


def test_the_report_repeats_a_warning_and_fails_on_it_only_if_the_run_was_strict(normcheck, choosy):
    normcheck("run", *choosy)
    assert normcheck("report", "out").startswith("PASSED, with 1 warning")
    for name in ("summary.md", "report.html", "junit.xml", "run.json"):
        assert "refused 3 of 4 cases" in (normcheck.folder / "out" / name).read_text()
    assert junit(normcheck)["failure"] == []
    normcheck("run", *choosy, "--strict", status=1)
    assert normcheck("report", "out").startswith("FAILED (strict)")
    assert junit(normcheck)["failure"] == ["the run: WARNING 1"]


@pytest.mark.parametrize(("flags", "status"), [((), 0), (("--strict",), 1)])
def test_a_merge_warns_as_the_whole_run_does(normcheck, choosy, flags, status):
    whole = warnings_in(normcheck("run", *choosy, *flags, status=status))
    for shard in (0, 1):
        normcheck("run", *choosy, *flags, "--shard", f"{shard}/2", "--out", shard)
    assert warnings_in(normcheck("merge", 0, 1, status=status)) == whole != []


def test_a_warning_does_not_hide_a_failure(normcheck):
    library = normcheck.library(WRONG, refusing("call->cols != 4"))
    text = normcheck("run", normcheck.suite(*WIDTHS), "--impl", library, status=1)
    assert last_line(text).startswith("FAILED, with 1 warning")


@pytest.mark.parametrize("command", ["run", "replay"])
def test_a_promise_that_could_not_be_checked_is_named(normcheck, command):
    library = normcheck.library(refusing("call->rows == 1"), declaring(contract="batch_invariant=true"))
    warning = only_warning(normcheck, command, WIDTHS[0], "--impl", library)
    assert "mine promises batch_invariant, which went unchecked" in warning


def test_a_promise_that_no_case_puts_to_the_test_is_named(normcheck):
    library = normcheck.library(declaring(contract="batch_invariant=true"))
    assert "went unchecked" in only_warning(normcheck, "run", "rms_norm/f32/1x8", "--impl", library)


@pytest.mark.parametrize("stray", ["layer.pt", "more/b.npz", "layer.h5"])
def test_what_judge_passes_over_in_a_folder_is_named(normcheck, stray):
    path = normcheck.folder / "in" / stray
    path.parent.mkdir(parents=True)
    path.touch()
    numpy.savez(normcheck.folder / "in/a.npz", **ONES)
    assert stray.split("/")[0] in only_warning(normcheck, "judge", "in", "--op", "rms_norm")


def test_a_pytorch_file_is_named_even_beside_a_case_of_its_name(normcheck):
    (normcheck.folder / "in").mkdir()
    numpy.savez(normcheck.folder / "in/a.npz", **ONES)
    normcheck.write("in/a.out.pt", "")
    normcheck.write("in/README.md", "")
    warning = only_warning(normcheck, "judge", "in", "--op", "rms_norm")
    assert "a.out.pt" in warning
    assert "README" not in warning


def test_a_tensor_that_judge_does_not_know_is_named(normcheck):
    numpy.savez(normcheck.folder / "a.npz", **ONES, inverse=numpy.zeros(2, "float32"))
    assert "inverse" in only_warning(normcheck, "judge", "a.npz", "--op", "rms_norm")


def table_suite(normcheck, table):
    normcheck.write("shapes.csv", table)
    return normcheck.write("suite.toml", '[[sweep]]\nops = ["rms_norm"]\ndtypes = ["f32"]\ntable = "shapes.csv"')


@pytest.mark.parametrize(("column", "value"), [("epsilon", "1e-6"), ("dtype", "bf16")])
def test_a_column_of_a_shape_table_that_is_not_read_is_named(normcheck, column, value):
    suite = table_suite(normcheck, f"cols,{column}\n8,{value}\n")
    assert f"not read: {column};" in only_warning(normcheck, "run", suite, "--impl", "cpu")


def test_the_stock_shape_table_is_read_without_a_warning(normcheck):
    suite = table_suite(normcheck, (normcheck.root / "suites/models.csv").read_text())
    assert warnings_in(normcheck("run", suite, "--impl", "cpu", "--strict")) == []


def test_a_dump_names_a_column_that_is_not_read(normcheck):
    assert "epsilon" in normcheck("dump", table_suite(normcheck, "cols,epsilon\n8,1e-6\n"), "--out", "in")


def record(normcheck, impl="mine", op="rms_norm", output="y"):
    fields = f'impl = "{impl}"\nops = ["{op}"]\noutputs = ["{output}"]\nversions = ["*"]\nreason = "r"\nmax_score = 9'
    return "--known", normcheck.write("known.toml", f"[[known]]\n{fields}\n")


@pytest.mark.parametrize("slip", [{"impl": "mien"}, {"op": "layer_norm"}, {"output": "Y"}], ids=str)
def test_a_known_failure_that_matches_no_kernel_is_named(normcheck, slip):
    warning = only_warning(normcheck, "run", WIDTHS[0], "--impl", normcheck.library(), *record(normcheck, **slip))
    assert "known.toml:1" in warning
    assert "matches no kernel" in warning


def test_a_known_failure_of_an_operator_that_is_not_run_is_no_slip(normcheck):
    known = record(normcheck, impl="cpu", op="layer_norm")
    assert warnings_in(normcheck("run", WIDTHS[0], "--impl", "cpu", *known, "--strict")) == []
