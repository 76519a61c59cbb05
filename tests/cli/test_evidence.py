"""Each way to the status 0, to PASSED or to a green JUnit test needs evidence: a finite element of each output."""

import contextlib
import csv
import re
import resource
import shutil
import signal
import subprocess
import time

import numpy
import pytest
from conftest import BUILD, ROOT
from variants import ONLY_EMPTY, WRONG, declaring, first, junit, last_line, named, refusing, run_limited

EMPTY, FULL = "rms_norm/f32/0x8", "rms_norm/f32/2x8"
NOTHING = "NOTHING WAS JUDGED"
# Rows so nearly flat that y has no useful bound, though their statistics have one.
ONLY_STATISTICS = "layer_norm/f32/2x64/offset=1e7"
WRONG_AT_9 = "y[i] = x[i] * rstd", "y[i] = (cols == 9) + x[i] * rstd"


@pytest.fixture
def idle(normcheck):
    """The arguments for a kernel that returns early on no rows, and refuses all else."""
    return normcheck.suite(EMPTY, FULL), "--impl", normcheck.library(ONLY_EMPTY)


@pytest.fixture
def green(normcheck):
    """The arguments of a run that has passed, into `out` and into `old`."""
    arguments = normcheck.suite(*(f"rms_norm/f32/2x{cols}" for cols in range(1, 60))), "--impl", normcheck.library()
    for folder in ("out", "old"):
        normcheck("run", *arguments, "--out", folder)
    return arguments


@pytest.mark.parametrize("command", ["run", "bench"])
def test_an_output_without_elements_is_no_evidence(normcheck, idle, command):
    assert last_line(normcheck(command, *idle, status=2)).startswith(NOTHING)


def test_the_report_and_junit_of_a_run_without_evidence_are_not_green(normcheck, idle):
    normcheck("run", *idle, status=2)
    assert normcheck("report", "out").startswith(NOTHING)
    assert junit(normcheck)["passed"] == []
    assert junit(normcheck)["failure"] == [f"the run: {NOTHING}"]
    for name in ("summary.md", "run.json"):
        assert "PASSED" not in (normcheck.folder / "out" / name).read_text()


@pytest.mark.parametrize("case", [EMPTY, "rms_norm/f32/1x1/nan"])
def test_the_rows_alone_show_that_there_is_no_evidence(normcheck, case):
    normcheck("run", case, "--impl", normcheck.library(), status=2)
    (normcheck.folder / "out/run.json").unlink()
    assert normcheck("report", "out/accuracy.csv").startswith(NOTHING)


@pytest.mark.parametrize("case", [EMPTY, "rms_norm/f32/1x1/nan", "rms_norm/f16/2x8"])
def test_a_replay_that_compares_no_number_does_not_pass(normcheck, case):
    assert last_line(normcheck("replay", case, "--impl", normcheck.library(), status=2)).startswith(NOTHING)


def test_one_finite_row_is_evidence(normcheck):
    text = normcheck("run", normcheck.suite(EMPTY, "rms_norm/f32/1x1/nan", FULL), "--impl", normcheck.library())
    assert last_line(text).startswith("PASSED. ")


def test_statistics_do_not_stand_in_for_the_main_output(normcheck):
    text = normcheck("run", ONLY_STATISTICS, *normcheck.on_specimens("sound/plain"), status=2)
    verdicts = {row["output"]: row["verdict"] for row in normcheck.rows()}
    assert verdicts["y"] == "undecided"
    assert "pass" in verdicts.values()
    assert last_line(text).startswith(NOTHING)
    normcheck("report", "out")
    assert junit(normcheck)["passed"] == []


def test_the_gradient_of_a_weight_over_no_rows_is_no_evidence(normcheck):
    assert NOTHING in normcheck("run", "layer_norm_backward/f32/0x8", "--impl", "cpu", status=2)


def test_one_kernel_is_no_evidence_for_another(normcheck, idle):
    assert f"{NOTHING} of mine" in normcheck("run", *idle, "--impl", "cpu", status=2)


def test_one_dtype_is_no_evidence_for_another(normcheck):
    suite = normcheck.suite(FULL, "rms_norm/bf16/0x8")
    assert f"{NOTHING} of bf16" in normcheck("run", suite, "--impl", "cpu", "--dtype", "f32,bf16", status=2)
    assert normcheck("report", "out").startswith(f"{NOTHING} of bf16")


def test_one_operator_is_no_evidence_for_another(normcheck):
    suite = normcheck.suite(FULL, "layer_norm/f32/0x8")
    text = normcheck("run", suite, "--impl", "cpu", "--op", "rms_norm,layer_norm", status=2)
    assert last_line(text).startswith(NOTHING)
    assert "layer_norm" in last_line(text)


@pytest.mark.parametrize("x", [numpy.zeros((0, 8)), numpy.full((2, 8), numpy.nan)], ids=["empty", "nan"])
def test_saved_tensors_without_a_number_are_no_evidence(normcheck, x):
    x = x.astype("float32")
    numpy.savez(normcheck.folder / "a.npz", x=x, gamma=numpy.ones(8, "float32"), y=x)
    assert NOTHING in normcheck("judge", "a.npz", "--op", "rms_norm", status=2)


def test_a_folder_without_tensors_is_refused(normcheck):
    (normcheck.folder / "in").mkdir()
    assert "no file to judge" in normcheck("judge", "in", "--op", "rms_norm", status=2)


def test_a_dump_of_no_case_is_refused(normcheck):
    assert "no case is left" in normcheck("dump", f"{FULL}/pad=3", "--out", "in", status=2)
    assert not (normcheck.folder / "in").exists()


def test_a_dump_is_no_pass_until_it_has_its_outputs(normcheck):
    assert "PASSED" not in normcheck("dump", normcheck.suite(EMPTY, FULL), "--out", "in")
    assert "missing from the file" in normcheck("judge", "in", status=1)


def test_a_shard_without_evidence_leaves_the_verdict_to_the_merge(normcheck, idle):
    for shard in (0, 1):
        line = last_line(normcheck("run", *idle, "--shard", f"{shard}/2", "--out", shard))
        assert line.startswith("NOTHING FAILED; ONE SHARD")
        assert "PASSED" not in normcheck("report", shard)
        assert junit(normcheck, str(shard))["passed"] == []
    assert last_line(normcheck("merge", 0, 1, status=2)).startswith(NOTHING)


def test_the_evidence_of_one_shard_serves_the_merge(normcheck):
    arguments = normcheck.suite(EMPTY, FULL), "--impl", normcheck.library(), "--dtype", "f32"
    for shard in (0, 1):
        normcheck("run", *arguments, "--shard", f"{shard}/2", "--out", shard)
    assert last_line(normcheck("merge", 0, 1)).startswith("PASSED. ")


def test_the_only_shard_is_a_whole_run(normcheck, idle):
    assert NOTHING in normcheck("run", *idle, "--shard", "0/1", status=2)
    assert NOTHING in normcheck("merge", "out", "--out", "copy", status=2)


def test_runs_without_evidence_are_not_found_no_worse(normcheck, idle):
    normcheck("run", *idle, status=2)
    assert "nothing to compare with" in normcheck("compare", "out", "out", status=2)
    assert "nothing to compare with" in normcheck("report", "out", "--baseline", "out", status=2)
    normcheck("run", idle[0], "--impl", normcheck.library(name="libsound.so"), "--out", "old")
    assert "WORSE: no longer checked" in normcheck("compare", "old", "out", status=1)


def test_a_comparison_needs_a_result_that_both_runs_have(normcheck):
    normcheck("run", FULL, "--impl", "cpu", "--out", "old")
    normcheck("run", "rms_norm/f32/2x9", "--impl", "cpu")
    assert "NO WORSE" not in normcheck("compare", "old", "out", status=1)


def test_a_further_suite_is_judged_beside_a_case_id(normcheck):
    further = "--judge", normcheck.suite("rms_norm/f32/2x9")
    normcheck("bench", FULL, *further, "--impl", normcheck.library(WRONG_AT_9), status=1)
    assert {row["cols"] for row in normcheck.rows()} == {"8", "9"}
    assert {row["cols"] for row in normcheck.rows("out/speed.csv")} == {"8"}


def test_a_run_that_has_lost_rows_is_not_reported_as_passed(normcheck):
    normcheck("run", normcheck.suite(FULL, "rms_norm/f32/2x9"), "--impl", normcheck.library(WRONG_AT_9), status=1)
    path = normcheck.folder / "out/accuracy.csv"
    path.write_text("".join(line for line in path.read_text().splitlines(keepends=True) if ",fail," not in line))
    assert "out/accuracy.csv has 3 rows, but its run wrote 4" in normcheck("report", "out", status=2)


def test_no_contract_is_inferred_without_evidence(normcheck):
    library = normcheck.library(ONLY_EMPTY)
    assert "declare:" not in normcheck("infer", normcheck.suite(EMPTY, FULL), "--impl", library, status=1)


def test_no_contract_is_inferred_for_a_dtype_that_the_kernel_refuses(normcheck):
    suite = normcheck.suite(FULL, "rms_norm/bf16/2x8")
    assert "declare:" not in normcheck("infer", suite, "--impl", normcheck.library(), "--dtype", "f32,bf16", status=1)


def test_an_audit_without_evidence_does_not_pass(normcheck):
    assert "PASSED" not in normcheck("audit", EMPTY, "--impl", "specimens/sound/plain", status=1)
    of_another_operator = ["--impl", "specimens/faulty/eps_ignored"]
    assert "NOT JUDGED" in normcheck("audit", "rms_norm/f32/3x64", *of_another_operator, status=1)


def test_a_step_of_a_bisection_without_evidence_is_skipped(normcheck, idle):
    assert f"skip: {NOTHING.lower()}" in normcheck("bisect", "--step", *idle, status=125)
    normcheck("run", idle[0], "--impl", normcheck.library(name="libsound.so"), "--out", "good")
    assert "skip: " in normcheck("bisect", "--step", *idle, "--against", "good", status=125)


CALLER = """
#include <normcheck/check.h>
#include <stdio.h>
int main(int count, char** words) {
  const nc_request request = {sizeof request, words[1], NULL, words[2], NULL, "out"%s};
  char* summary;
  const int status = nc_check(normcheck_library(), &request, &summary);
  puts(summary);
  return status;
}
"""


def nc_check(normcheck, library, suite, dtypes, more_fields=""):
    includes = [f"-I{ROOT}/impls/include", f"-I{ROOT}/harness/frontends/c/include"]
    source = normcheck.write("caller.c", CALLER % more_fields)
    linked = [library, f"-L{BUILD}", "-lnormcheck", f"-Wl,-rpath,{BUILD}"]
    subprocess.run(["cc", *includes, source, *linked, "-o", "caller"], cwd=normcheck.folder, check=True)
    return subprocess.run(["./caller", suite, dtypes], cwd=normcheck.folder, capture_output=True).returncode


def test_nc_check_needs_evidence(normcheck):
    suite = normcheck.suite(EMPTY, FULL)
    assert nc_check(normcheck, normcheck.library(), suite, "f32") == 0
    assert nc_check(normcheck, normcheck.library(ONLY_EMPTY), suite, "f32") == 2


def test_the_files_of_nc_check_agree_with_its_status(normcheck):
    assert nc_check(normcheck, normcheck.library(), normcheck.suite(FULL, "rms_norm/bf16/2x8"), "f32,bf16") == 2
    assert normcheck("report", "out").startswith(f"{NOTHING} of bf16")
    assert junit(normcheck)["failure"]
    assert NOTHING in normcheck("merge", "out", "--out", "copy", status=2)


def test_nc_check_can_be_strict(normcheck):
    arguments = normcheck.library(refusing("call->cols == 9")), normcheck.suite(FULL, "rms_norm/f32/2x9"), "f32"
    assert nc_check(normcheck, *arguments) == 0
    assert nc_check(normcheck, *arguments, more_fields=", 1") == 1


@pytest.mark.parametrize(
    "code",
    [
        "static int calls; if (++calls > 4) return NC_OK;",
        'static int calls; if (++calls > 4) { *(float*)nc_find_tensor(call, "y")->data = 77; return NC_OK; }',
    ],
    ids=["writes nothing", "writes nonsense"],
)
def test_what_the_timed_calls_write_is_judged(normcheck, code):
    library = normcheck.library(first(code))
    normcheck("run", FULL, "--impl", library)
    assert "while timed" in normcheck("bench", FULL, "--impl", library, status=1)
    assert {(row["verdict"], row["ns"]) for row in normcheck.rows("out/speed.csv")} == {("fail", "")}
    assert normcheck("report", "out").startswith("FAILED")


def test_a_kernel_that_adds_to_its_output_is_not_blamed_for_being_timed(normcheck):
    library = normcheck.library(("y[i] = x[i]", "y[i] += x[i]"), declaring(accumulates="y"))
    normcheck("bench", FULL, "--impl", library)
    assert all(float(row["ns"]) > 0 for row in normcheck.rows("out/speed.csv"))


def assert_is_unfinished(normcheck, before):
    """No reader takes the older files for those of the last run, and they are still there."""
    readers = [
        ("compare", "old", "out"),
        ("report", "out"),
        ("report", "out/accuracy.csv"),
        ("known", "out"),
        ("merge", "out", "--out", "copy"),
    ]
    for reader in readers:
        assert "has not finished" in normcheck(*reader, status=2)
    assert saved_files(normcheck) == before


@contextlib.contextmanager
def waiting_run(normcheck):
    """A run into `out`, whose faulty kernel has been called and waits until the block ends."""
    waits = first('fopen("started", "w"); while (access("go", F_OK)) poll(0, 0, 5);')
    library = normcheck.library(WRONG, waits, named("first"), name="libfirst.so")
    with subprocess.Popen([normcheck.program, "run", FULL, "--impl", library], cwd=normcheck.folder) as process:
        try:
            while process.poll() is None and not (normcheck.folder / "started").exists():
                time.sleep(0.01)
            yield process
        finally:
            normcheck.write("go", "")


def saved_files(normcheck):
    return [(normcheck.folder / "out" / name).read_bytes() for name in ("accuracy.csv", "run.json")]


@pytest.mark.parametrize(
    "refused",
    [
        ("run", FULL, "--impl", "./libmissing.so"),
        ("run", "missing.toml", "--impl", "cpu"),
        ("run", FULL, "--no-such-flag"),
        ("bench", FULL, "--impl", "cpu", "--jobs", "0", "--out=out"),
        ("judge", "missing.npz"),
        ("merge", "missing"),
    ],
    ids=" ".join,
)
def test_a_refused_run_does_not_leave_an_older_one_to_speak_for_it(normcheck, green, refused):
    before = saved_files(normcheck)
    normcheck(*refused, status=2)
    assert_is_unfinished(normcheck, before)
    normcheck("run", *green)
    assert "NO WORSE" in normcheck("compare", "old", "out")


def test_a_full_disk_does_not_leave_an_older_run_to_speak_for_the_new(normcheck, green):
    before = saved_files(normcheck)
    faulty = normcheck.library(WRONG, name="libfaulty.so")
    done = run_limited(normcheck, resource.RLIMIT_FSIZE, 2048, "run", green[0], "--impl", faulty)
    assert done.returncode == 2
    assert "too large" in done.stderr
    assert_is_unfinished(normcheck, before)


def test_a_killed_run_does_not_leave_an_older_one_to_speak_for_it(normcheck, green):
    before = saved_files(normcheck)
    with waiting_run(normcheck) as process:
        process.kill()
    assert_is_unfinished(normcheck, before)


def test_asking_for_help_leaves_a_run_as_it_is(normcheck, green):
    normcheck("run", "--help")
    assert normcheck("report", "out").startswith("PASSED")


def test_a_second_run_into_a_folder_in_use_is_refused(normcheck):
    normcheck("run", FULL, "--impl", "cpu", "--out", "other")
    with waiting_run(normcheck) as process:
        for second in [("run", FULL, "--impl", "cpu"), ("merge", "other")]:
            assert "another run is writing there" in normcheck(*second, status=2)
    assert process.returncode == 1
    assert {row["impl"] for row in normcheck.rows()} == {"first"}
    assert normcheck("report", "out").startswith("FAILED")


# No sound kernel can be held to anything for z: its divisor is within its own error of 0.
TWO_OUTPUTS = """outputs = "y, z"
dtypes = "f32"
formula = '''
y = x * 2
h = where(abs(x) < 1, x, 1)
z = 1 / (h * 3 - h - h - h)
'''
[inputs]
x = "rows cols"
"""
GIVES_777 = """import numpy, normcheck
def both(x):
    return x * 2, numpy.full_like(x, 777)
kernel = normcheck.kernel(both, op="two.toml", arrays="numpy")
"""


def test_every_output_needs_evidence(normcheck):
    normcheck.write("two.toml", TWO_OUTPUTS)
    normcheck.write("both.py", GIVES_777)
    x = numpy.random.default_rng(1).normal(size=(4, 50)).astype("float32")
    numpy.savez(normcheck.folder / "both.npz", x=x, y=x * 2, z=numpy.full_like(x, 777))
    kernel = ["--impl", "python:both.py:kernel", "--op", "two.toml"]
    hard = normcheck.suite("two/f32/4x50/spread=0.01")
    for command in (
        ["run", "jit", *kernel],
        ["search", hard, "--seconds", 0.1, *kernel],
        ["search", "jit", "--seconds", 0.1, *kernel],
        ["judge", "both.npz", "--op", "two.toml"],
    ):
        assert re.search(f"{NOTHING} of (both for )?z ", last_line(normcheck(*command, status=2)))
        assert NOTHING in normcheck("report", "out")
        assert junit(normcheck)["failure"]


def test_so_does_each_dtype_that_a_kernel_ran(normcheck):
    suite = normcheck.suite(FULL, "rms_norm/bf16/0x4")
    assert "of rms_norm in bf16" in last_line(normcheck("run", suite, "--impl", "cpu", status=2))


@pytest.mark.parametrize("dy", ["inf", "nan"])
def test_a_hard_gradient_makes_a_case_no_ordinary_one(normcheck, dy):
    """In 200 rows, each of the two columns meets an inf or a NaN, so no sum over rows is finite."""
    suite = normcheck.suite("layer_norm_backward/f32/3x2", f"layer_norm_backward/f32/200x2/dy={dy}")
    assert "PASSED" in last_line(normcheck("run", suite, "--impl", "cpu"))


@pytest.mark.parametrize(("drawn", "status"), [("", 2), ("1", 0)])
def test_an_output_that_only_a_drawn_case_has_demands_no_evidence(normcheck, drawn, status):
    cases = ["rms_norm_backward/f32/3x2", "rms_norm_backward/f32/200x2/beta=true/dy=nan"]
    assert "for dbeta" in last_line(normcheck("run", normcheck.suite(*cases), "--impl", "cpu", status=2))
    table = normcheck.folder / "out/accuracy.csv"
    rows = normcheck.rows()
    with table.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"drawn": drawn * ("dy=nan" in row["case"])} for row in rows)
    normcheck("merge", "out", "--out", "copy", status=status)


def test_and_each_file_of_the_users_own(normcheck):
    (normcheck.folder / "in").mkdir()
    x = numpy.tile(numpy.float32([-1, 1]), (2, 32))
    numpy.savez(normcheck.folder / "in/a.npz", x=x, y=x, eps=0)
    numpy.savez(normcheck.folder / "in/b.npz", x=x + 1e7, y=0 * x, eps=0)
    assert f"{NOTHING} of y in in/b.npz" in normcheck("judge", "in", "--op", "layer_norm", status=2)


@pytest.mark.parametrize("table", ["accuracy.csv", "speed.csv"])
def test_no_command_takes_a_table_that_was_cut_short(normcheck, table):
    suite = normcheck.suite(FULL, "rms_norm/f32/2x9", "rms_norm/f32/2x10")
    normcheck("bench", suite, "--impl", normcheck.library())
    assert normcheck.manifest()["rows"] == {"accuracy.csv": 6, "speed.csv": 6}
    shutil.copytree(normcheck.folder / "out", normcheck.folder / "cut")
    path = normcheck.folder / "cut" / table
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:5]))
    for command in ["compare cut out", "compare out cut", "report out --baseline cut", "trend cut out", "known cut"]:
        assert f"cut/{table} has 4 rows, but its run wrote 6" in normcheck(*command.split(), status=2)
    if table == "accuracy.csv":
        normcheck("compare", "cut/accuracy.csv", "out", status=2)


def test_a_part_of_a_run_is_no_baseline_for_the_whole(normcheck, green):
    normcheck("run", *green, "--shard", "0/2", "--out", "half")
    assert "half: it is only shard 0/2" in normcheck("compare", "half", "out", status=2)
    normcheck("compare", "half", "half")


def test_a_signal_during_the_diagnosis_leaves_the_whole_run(normcheck):
    """The kernel is wrong, and stalls on the first case that is not the suite's."""
    stall = 'if (call->cols != 50) for (fclose(fopen("started", "w"));;) continue;'
    edits = [("#include <math.h>", "#include <math.h>\n#include <stdio.h>"), ("(void)state;", stall), WRONG]
    command = [normcheck.program, "run", normcheck.suite("rms_norm/f32/2x50", "rms_norm/f32/3x50")]
    with subprocess.Popen([*command, "--impl", normcheck.library(*edits)], cwd=normcheck.folder) as process:
        while not (normcheck.folder / "started").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.terminate()
        assert process.wait(10) == -signal.SIGTERM
    assert (normcheck.manifest()["conclusion"], normcheck.manifest()["verdicts"]["fail"]) == ("FAILED", 2)
    assert not normcheck.manifest()["failures"][0]["examined"]
