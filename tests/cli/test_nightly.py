"""normcheck nightly on one machine."""

import os
import platform
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
import tomllib
from browser import Browser
from conftest import ROOT
from nightly_user import CASES, FATAL, FAULT, Nightly


@pytest.fixture
def nightly(normcheck):
    return Nightly(normcheck)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def executable(path, script):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/usr/bin/env bash\n{script}\n")
    path.chmod(0o755)


def test_nights_are_compared_once_one_is_accepted(nightly):
    assert "NOTHING WAS COMPARED" in nightly.sweep()
    assert nightly.failures() == {}
    assert "nothing was compared" in (nightly.out / "summary.md").read_text()
    nightly("--accept")
    assert "PASSED; NO WORSE" in nightly.sweep()

    nightly.rebuild(FAULT)
    nightly.sweep(status=1)
    assert set(nightly.failures()) == {
        "rms_norm f32",
        "no worse",
        "newly failing: mine rms_norm f32",
        "no worse than at its best",
    }
    assert "It has failures" in nightly("--accept")
    nightly.sweep(status=1)
    assert set(nightly.failures()) == {"rms_norm f32"}


def test_lost_coverage_fails_though_the_run_passes(nightly):
    nightly.sweep()
    nightly("--accept")
    nightly.rebuild(('strcmp(call->dtype, "f32") != 0', "call->cols == 16"))
    nightly.sweep(status=1)
    assert set(nightly.failures()) == {"no worse", "no longer checked: mine rms_norm f32"}


def test_known_failures_and_timing_pass_through(normcheck, nightly):
    nightly.rebuild(FAULT)
    nightly.sweep(status=1)
    normcheck("known", nightly.out, "--out", "known.toml")
    impls = ["--impl=cpu", "--impl", nightly.library]
    nightly("--suite", nightly.suite, "--timed", CASES[0], *impls, "--known", "known.toml", "--versus=mine")
    assert {row["case"] for row in normcheck.rows("out/nightly/speed.csv")} == {CASES[0] + "/seed=1"}
    assert {row["mine speed_up"] for row in normcheck.rows("out/nightly/performance.csv")} == {"1"}


def test_a_run_that_cannot_start_is_reported_and_not_accepted(nightly):
    nightly.sweep()
    nightly("--accept")
    (nightly.folder / nightly.library).unlink()
    nightly.sweep(status=2)
    assert "my lib.so" in nightly.failures()["A STEP FAILED"]
    assert "no finished run to accept" in nightly("--accept", status=2)


def test_a_run_that_is_killed_is_reported(nightly):
    nightly.rebuild(*FATAL)
    nightly.sweep("--jobs", 1, status=2)
    assert "killed by SIGKILL" in nightly.failures()["A STEP FAILED"]


def test_a_broken_baseline_or_versus_does_not_cost_the_reports(nightly):
    nightly.baseline.mkdir(parents=True)
    nightly("--suite", CASES[0], "--timed", CASES[0], "--impl", "cpu", "--versus", "absent", status=2)
    assert "out/baseline/accuracy.csv" in nightly.failures()["A STEP FAILED"]
    assert "'absent'" in nightly.failures()["A STEP FAILED"]
    assert "× copy" in (nightly.out / "performance.md").read_text()


@pytest.fixture
def old_baseline(nightly):
    """Its contents. The last run differs from it."""
    nightly.sweep()
    nightly("--accept")
    nightly.sweep("--impl", "cpu")
    return contents(nightly.baseline)


def test_a_full_disk_leaves_the_old_baseline_whole(nightly, old_baseline):
    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    assert "the baseline is as it was" in nightly("--accept", status=2, preexec_fn=fill_disk)
    assert contents(nightly.baseline) == old_baseline
    assert sorted(os.listdir(nightly.baseline.parent)) == ["baseline", "nightly"]


@pytest.mark.parametrize("renames", [0, 1])
def test_a_kill_leaves_the_old_baseline_whole(nightly, old_baseline, renames):
    """The folders are as they would be after so many of the two renames."""
    shutil.copytree(nightly.out, f"{nightly.baseline}.incoming")
    if renames:
        nightly.baseline.rename(f"{nightly.baseline}.outgoing")
    assert "NO WORSE" in nightly.sweep("--impl", "cpu")
    assert contents(nightly.baseline) == old_baseline
    nightly("--accept")
    assert contents(nightly.baseline)["accuracy.csv"] == (nightly.out / "accuracy.csv").read_bytes()


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--acept"], "'--acept'"),
        (["--suite"], "--suite needs a value"),
        (["--suite", "--accept"], "--suite needs a value"),
        (["--slurm", "0"], "--slurm: "),
        (["--baseline", ""], "--baseline: it is empty"),
        (["--no-wait"], "need --slurm"),
        (["--shard", "0/2"], "--slurm"),
        (["--baseline", "./out/nightly/"], "are both out/nightly"),
        (["--accept", "--baseline", "."], "is not normcheck's"),
    ],
)
def test_bad_usage_is_named_and_keeps_the_last_run(nightly, flags, said):
    nightly.sweep()
    assert said in nightly(*flags, status=2)
    nightly("--accept")


def test_a_named_baseline_must_be_there_after_the_first_night(nightly):
    nightly.sweep("--baseline", "kept/basline")
    assert "kept/basline is not there" in nightly.sweep("--baseline", "kept/basline", status=2)
    assert "kept/basline is not there" in nightly.failures()["A STEP FAILED"]
    nightly("--accept", "--baseline", "kept/basline")
    assert "PASSED; NO WORSE" in nightly.sweep("--baseline", "kept/basline")


def test_a_baseline_that_was_cut_short_is_named(nightly):
    nightly.sweep()
    nightly("--accept")
    table = nightly.baseline / "accuracy.csv"
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:5]))
    nightly.sweep(status=2)
    assert "out/baseline/accuracy.csv has 4 rows, but its run wrote 14" in nightly.failures()["A STEP FAILED"]


def wrong_at(*widths):
    return "* gamma[i]", f"* gamma[i] * ({' || '.join(f'cols == {width}' for width in widths)} ? 1.01F : 1)"


def kept_cases(nightly):
    return tomllib.loads((nightly.out / "history/found.toml").read_text())["cases"]


@pytest.fixture
def found(normcheck, nightly):
    """A night whose search has found a kernel to be wrong at some widths that the suite lacks. It gives those."""
    nightly.rebuild(wrong_at(*range(200, 400)))
    nightly.sweep("--search", 1, "--seed", 2, status=1)
    return sorted({int(case.split("/")[2].partition("x")[2]) for case in kept_cases(nightly)})


def test_what_the_search_found_fails_each_night_until_it_is_mended(nightly, found):
    nightly.rebuild(wrong_at(found[-1]))
    for flags in (["--search", 1, "--seed", 3], ["--search", 0]):
        assert "FAILED in the search" in nightly.sweep(*flags, status=1)
        assert all(f"x{found[-1]}/" in case for case in kept_cases(nightly))
    nightly.rebuild()
    nightly.sweep()
    assert kept_cases(nightly) == []
    assert "earlier searches" not in nightly.sweep()


def test_or_until_it_is_known(normcheck, nightly, found):
    normcheck("known", nightly.out / "search", "--out", "known.toml")
    nightly.sweep("--known", "known.toml")
    assert kept_cases(nightly) == []


def test_a_night_that_does_not_run_a_found_case_keeps_it(nightly, found):
    kept = kept_cases(nightly)
    nightly.sweep("--where", "cols<=130")
    nightly.sweep("--build", "false", status=2)
    assert kept_cases(nightly) == kept


def test_a_finding_of_the_search_is_shown_with_its_case_and_cause(normcheck, nightly):
    nightly.rebuild(("(float)cols + eps)", "(float)cols + (rows > 3 ? 0 : eps))"))
    nightly.sweep("--search", 1, status=1)
    ((name, message),) = nightly.failures().items()
    assert name == "mine: rms_norm f32: y"
    assert "such as rms_norm/f32/4x" in message
    browser = Browser(normcheck.folder / "profile")
    try:
        browser.open(nightly.out / "report.html")
        assert browser.each("h1") == ["FAILED in the search"]
        (shown,) = browser.each("#found")
    finally:
        browser.close()
    for text in (shown, (nightly.out / "summary.md").read_text()):
        assert "likely cause: eps is left out" in text
        assert "normcheck replay rms_norm/f32/4x" in text


def processes_in(folder):
    def is_there(process):
        try:
            return (process / "cwd").readlink() == folder
        except OSError:
            return False

    return [process.name for process in Path("/proc").glob("[0-9]*") if is_there(process)]


STALLS = [
    ("#include <math.h>", "#include <math.h>\n#include <stdio.h>"),
    ("(void)state;", 'if (call->cols == 7) for (fclose(fopen("started", "w"));;) continue;'),
]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_signal_ends_the_run_and_all_that_it_started(normcheck, nightly, number):
    nightly.rebuild(*STALLS)
    flags = ["--suite", nightly.suite, "--no-timing", "--impl", nightly.library, "--jobs", "1"]
    assert stopped(nightly, flags, number) == -number
    if number != signal.SIGKILL:
        assert {row["case"] for row in normcheck.rows("out/nightly/accuracy.csv")} == {
            f"{one}/seed=1" for one in CASES[:-1]
        }
        assert "interrupted" in nightly("--accept", status=2)


def test_a_signal_ends_the_build_too(nightly):
    assert stopped(nightly, ["--build", "trap '' TERM; touch started; sleep 600"], signal.SIGTERM) == -signal.SIGTERM


def stopped(nightly, flags, number):
    """Its status, once nothing of it is left."""
    with subprocess.Popen([*nightly.command, *flags], cwd=nightly.folder, stdout=subprocess.DEVNULL) as process:
        while not (nightly.folder / "started").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(number)
        deadline = time.monotonic() + 10
        while processes_in(nightly.folder):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return process.wait()


def test_a_copy_of_the_script_needs_only_the_program(normcheck, nightly):
    script = shutil.copy(ROOT / "scripts/nightly", nightly.folder)
    nightly.command = [script, "--program", normcheck.program]
    assert "PASSED" in nightly.sweep("--no-arm")
    assert "--program: absent" in nightly("--program=absent", status=2)


def test_a_failed_build_leaves_no_pass_of_the_stale_library(nightly):
    nightly.sweep("--build", "true")
    nightly.sweep("--build", "false", status=2)
    assert "the build failed" in nightly.failures()["A STEP FAILED"]
    assert not (nightly.out / "accuracy.csv").exists()
    assert os.listdir(nightly.out / "history") == ["night-00001.json"]


def test_a_library_older_than_its_source_gets_a_warning(normcheck, nightly):
    normcheck.write("other.c", "")
    subprocess.run("git init -q && git add mine.c other.c", shell=True, cwd=nightly.folder, check=True)
    later = time.time() + 5
    os.utime(nightly.folder / "other.c", (later, later))
    assert "is older than" not in nightly.sweep()
    os.utime(nightly.folder / "mine.c", (later, later))
    assert "my lib.so is older than mine.c" in nightly.sweep("--strict", status=1)


def test_arm_is_swept_with_our_own_kernels_only(normcheck, nightly):
    """In a stand-in for the checkout, whose build does nothing and whose Arm sweep fails."""
    checkout = nightly.folder / "checkout"
    checkout.mkdir()
    executable(checkout / "scripts/setup.sh", "cd /; read_arguments() { :; }; build() { :; }")
    executable(checkout / "scripts/arm-check", 'echo "arm-check $*"; exit 1')
    (checkout / "build").symlink_to(normcheck.program.parent)
    nightly.command = [shutil.copy(ROOT / "scripts/nightly", checkout / "scripts")]
    assert "arm-check" not in nightly.sweep() + nightly.sweep("--impl", "cpu", "--no-arm")
    if platform.machine() == "x86_64":
        assert "arm-check suite.toml out/nightly/arm" in nightly.sweep("--impl", "cpu", status=1)
        assert "NEON and SVE" in nightly.failures()["A STEP FAILED"]
    else:
        assert "arm-check" not in nightly.sweep("--impl", "cpu")
