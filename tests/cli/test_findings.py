"""Faults and slowness in libraries that the user never asked about."""

import shutil

import pytest
from variants import ONLY_EMPTY, WRONG, first, junit, last_line, named

CASE = "rms_norm/f32/2x8"
FAULTS = {"fail": WRONG, "crash": first("abort();")}


@pytest.fixture
def backends(normcheck):
    """The folder of back ends in a copy of the program that has no other than `cpu`."""
    home, build = normcheck.folder / "home", normcheck.program.parent
    (home / "backends").mkdir(parents=True)
    (home / "suites").symlink_to(normcheck.root / "suites")
    (home / "backends/cpu.so").symlink_to(build / "backends/cpu.so")
    normcheck.program = shutil.copy(normcheck.program, home)
    return "home/backends"


@pytest.mark.parametrize("verdict", FAULTS)
def test_a_fault_in_a_peer_is_a_finding_but_fails_a_plain_run(normcheck, backends, verdict):
    normcheck.library(FAULTS[verdict], named("peer"), name=f"{backends}/peer.so")
    assert "FINDING" not in normcheck("run", CASE, status=1)
    plain = normcheck.rows()
    text = normcheck("run", CASE, "--fail-on", "cpu")
    assert "FINDING  peer  rms_norm f32" in text
    assert last_line(text).startswith("PASSED, with 1 warning: peer has findings")
    assert normcheck.rows() == plain
    assert [row["verdict"] for row in plain if (row["impl"], row["output"]) == ("peer", "y")] == [verdict]
    normcheck("run", CASE, "--fail-on", "cpu", "--strict", status=1)


def test_a_peer_that_crashes_as_it_loads_stops_only_a_plain_run(normcheck, backends):
    crashes = "const nc_library* normcheck_library(void) {", "const nc_library* normcheck_library(void) { abort();"
    normcheck.library(first(""), crashes, name=f"{backends}/peer.so")
    normcheck("run", CASE, status=2)
    assert "SIGABRT" in normcheck("run", CASE, "--fail-on", "cpu")


def test_a_fault_in_a_back_end_that_decides_fails_the_run(normcheck, backends):
    normcheck.library(WRONG, named("peer"), name=f"{backends}/peer.so")
    assert "FAIL  peer" in normcheck("run", CASE, "--fail-on", "cpu,peer", status=1)


def test_a_peer_is_no_evidence_for_the_back_end_that_decides(normcheck, backends):
    normcheck.library(ONLY_EMPTY, named("peer"), name=f"{backends}/peer.so")
    assert "NOTHING WAS JUDGED of peer" in normcheck("run", CASE, "--fail-on", "peer", status=2)


def test_a_misspelt_name_does_not_turn_every_fault_into_a_finding(normcheck, backends):
    assert "did you mean 'cpu'" in normcheck("run", CASE, "--fail-on", "cpuu", status=2)


def test_every_reader_of_the_run_keeps_a_finding_as_one(normcheck, backends):
    normcheck.library(WRONG, named("peer"), name=f"{backends}/peer.so")
    suite = normcheck.suite(CASE, "rms_norm/f32/2x9")
    for shard in (0, 1):
        normcheck("run", suite, "--fail-on", "cpu", "--shard", f"{shard}/2", "--out", shard)
    assert "FINDING  peer" in normcheck("merge", 0, 1)
    assert normcheck("report", "out").startswith("PASSED, with 1 warning")
    assert junit(normcheck)["failure"] == []
    assert junit(normcheck)["passed"] == ["cpu: rms_norm f32"]
    assert "peer: rms_norm f32" in junit(normcheck)["skipped"]
    normcheck("run", suite, "--shard", "1/2", "--out", 1, status=1)
    assert "--fail-on" in normcheck("merge", 0, 1, status=2)


def run_with_record(normcheck, library, isa, status):
    fields = 'impl = "mine"\nversions = ["*"]\nreason = "r"\nops = ["rms_norm"]\noutputs = ["y"]\nmax_score = inf'
    known = normcheck.write("known.toml", f'[[known]]\n{fields}\nisa = ["{isa}"]\n')
    suite = normcheck.suite(CASE, "rms_norm/f32/2x8/zero")  # on zeros it is right
    normcheck("run", suite, "--impl", library, "--known", known, status=status)
    return {row["verdict"] for row in normcheck.rows() if row["output"] == "y"} - {"pass"}


@pytest.mark.parametrize(
    ("isa", "verdict"), [("avx512*", "known"), ("avx2", "known"), ("avx", "fail"), ("sve", "fail")]
)
def test_a_record_holds_for_the_instruction_sets_that_a_library_says_it_uses(normcheck, isa, verdict):
    library = normcheck.library(WRONG, named("mine", isa="avx2,avx512f"))
    assert run_with_record(normcheck, library, isa, status=int(verdict == "fail")) == {verdict}


def test_a_library_that_names_no_instruction_set_has_those_of_the_machine(normcheck):
    with open("/proc/cpuinfo") as file:
        flags = next(line for line in file if line.startswith(("flags", "Features"))).split(":")[1].split()
    library = normcheck.library(WRONG)
    for flag in (flags[0], flags[-1]):
        assert run_with_record(normcheck, library, flag, status=0) == {"known"}
    assert run_with_record(normcheck, library, "of_no_machine", status=1) == {"fail"}


@pytest.mark.parametrize("seconds", [0, 1])
def test_a_loose_timing_gets_further_passes_unless_there_is_no_time_for_them(normcheck, seconds):
    # Each process that calls it adds a byte to the log, and in every other one it is five times as slow.
    unsteady = first(
        'static long nth; if (!nth) { FILE* log = fopen("processes", "a"); fputc(1, log); nth = ftell(log); '
        "fclose(log); } poll(0, 0, nth % 2 ? 1 : 5);"
    )
    normcheck("bench", "rms_norm/f32/1x8", "--impl", normcheck.library(unsteady), "--tighten", seconds)
    passes = (normcheck.folder / "processes").stat().st_size - 1  # one judges
    assert passes > 3 if seconds else passes == 3


def test_a_slow_kernel_is_timed_with_few_calls(normcheck):
    # A busy machine only makes the calls fewer. All nine rounds would take 27, and the judging a few.
    slow = first('FILE* log = fopen("calls", "a"); fputc(1, log); fclose(log); poll(0, 0, 200);')
    normcheck("bench", "rms_norm/f32/1x8", "--impl", normcheck.library(slow))
    assert (normcheck.folder / "calls").stat().st_size <= 14
    rows = normcheck.rows("out/speed.csv")
    assert [row["verdict"] for row in rows] == ["pass", "pass"]
    assert all(row["ns"] for row in rows)
