"""normcheck nightly --slurm, against real Slurm."""

import os
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from local_slurm import Unavailable, local_slurm
from nightly_user import FATAL, FAULT, Nightly


@pytest.fixture(scope="module")
def cluster():
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())  # pytest's paths may be too long for a socket
        try:
            env = stack.enter_context(local_slurm(Path(folder)))
        except Unavailable as reason:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"Slurm cannot run here: {reason}")
        yield env


@pytest.fixture
def nightly(normcheck):
    return Nightly(normcheck)


def wait_until_empty(cluster):
    deadline = time.monotonic() + 300
    while queue := subprocess.run(["squeue", "--noheader"], env=cluster, capture_output=True, check=True).stdout:
        assert time.monotonic() < deadline, queue
        time.sleep(0.2)


def test_merged_shards_equal_a_single_run_and_a_failure_is_reported(nightly, cluster):
    nightly.sweep("--impl", "cpu")
    nightly("--accept")
    nightly.rebuild(FAULT)
    flags = ["--impl", "cpu", "--contract", "lanes=2"]
    nightly.sweep(*flags, "--out", "single", status=1)
    assert "WORSE: newly failing" in nightly.sweep(*flags, "--slurm", 3, "--sbatch", "--time=5", env=cluster, status=1)
    assert "newly failing: mine rms_norm f32" in nightly.failures()

    merged = (nightly.out / "accuracy.csv").read_bytes()
    assert merged == (nightly.folder / "single/accuracy.csv").read_bytes()
    shares = [len(file.read_bytes()) for file in nightly.out.glob("slurm-shards/*/accuracy.csv")]
    assert len(shares) == 3
    assert max(shares) < len(merged)


def test_a_shard_that_dies_is_named_and_the_others_are_reported(nightly, cluster):
    nightly.sweep()
    nightly.rebuild(*FATAL)
    nightly.sweep("--slurm", 2, "--no-wait", env=cluster)
    wait_until_empty(cluster)
    (survivor,) = nightly.out.glob("slurm-shards/*/report.html")
    assert f"shard {1 - int(survivor.parent.name)}/2 left no run" in nightly.failures()["A STEP FAILED"]
    assert not (nightly.out / "accuracy.csv").exists()


def test_a_signal_cancels_the_jobs(nightly, cluster):
    nightly.rebuild(("(void)state;", "for (;;) continue;"))
    flags = ["--suite", nightly.suite, "--no-timing", "--impl", nightly.library, "--slurm", "2", "--timeout", "600"]
    with subprocess.Popen([*nightly.command, *flags], cwd=nightly.folder, env=cluster) as process:
        while not (nightly.out / "slurm-shards/0.log").exists():
            assert process.poll() is None
            time.sleep(0.1)
        process.terminate()
    wait_until_empty(cluster)
    assert not (nightly.out / "junit.xml").exists()


def test_jobs_that_slurm_refuses_are_bad_usage(nightly, cluster):
    assert "sbatch refused" in nightly.sweep("--slurm", 2, "--sbatch=--partition=absent", env=cluster, status=2)
