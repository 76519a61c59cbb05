"""normcheck nightly on one machine."""

import os
import platform
import resource
import shutil
import signal
import subprocess
import time

import pytest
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
    assert "status 137" in nightly.failures()["A STEP FAILED"]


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


@pytest.mark.parametrize("moved", ["baseline", "baseline.incoming"])
def test_a_kill_leaves_the_old_baseline_whole(nightly, old_baseline, moved):
    mv = f'[[ $3 != out/{moved} ]] || {{ kill -KILL $PPID; exit; }}\nexec {shutil.which("mv")} "$@"'
    executable(nightly.folder / "bin/mv", mv)
    nightly("--accept", status=-signal.SIGKILL, env={**os.environ, "PATH": f"bin:{os.environ['PATH']}"})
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
        (["--slurm", "0"], "--slurm: '0' is not a number of shards"),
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
