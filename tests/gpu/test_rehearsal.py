"""The packed check of scripts/gpu-check, with no GPU."""

import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from conftest import BUILD, ROOT

pytestmark = [
    pytest.mark.skipif(
        not (BUILD / "backends/cuda.so").exists() and "CI" not in os.environ, reason="needs the CUDA Toolkit"
    ),
    pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="this machine may have a GPU"),
]


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    bundle = tmp_path_factory.mktemp("elsewhere") / "a bundle"
    subprocess.run([ROOT / "scripts/gpu/pack", BUILD, bundle], check=True)
    environment = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "HOME": str(bundle),
        "TMPDIR": str(bundle),
    }
    return lambda *arguments: subprocess.Popen(
        [bundle / "check", *map(str, arguments)],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def steps_in(folder):
    with tarfile.open(folder / "results.tar.gz") as archive:
        lines = archive.extractfile("steps.txt").read().decode().splitlines()
        return dict(line.split(maxsplit=1) for line in lines), archive.getnames()


def test_it_runs_to_its_end_and_leaves_one_archive(start, tmp_path):
    check = start(tmp_path)
    said = check.communicate()[0]
    steps, files = steps_in(tmp_path)
    assert check.returncode == 2, said
    assert [path.name for path in tmp_path.iterdir()] == ["results.tar.gz"]
    assert len(steps) == 11
    in_python = {"torch", "triton", "formulas", "contracts", "watch"}
    ran = {"cuda", "bench"} | (in_python if importlib.util.find_spec("triton") else set())
    assert {name for name, outcome in steps.items() if outcome.startswith("REHEARSED, passed")} == ran
    assert {"cuda/accuracy.csv", "bench/speed.csv"} <= set(files)


def test_cut_off_half_way_it_has_left_what_was_done(start, tmp_path):
    check = start("--steps", "cuda,memcheck,bench", tmp_path)
    assert "memcheck" in check.stdout.readline()
    assert "cuda" in check.stdout.readline()
    os.killpg(check.pid, signal.SIGKILL)
    check.communicate()
    steps, files = steps_in(tmp_path)
    assert "cuda/run.json" in files
    assert "passed" in steps["cuda"]


def test_the_deadline_ends_it_and_is_no_pass(start, tmp_path):
    check = start("--seconds=1", "--steps=cuda,racecheck", tmp_path)
    check.communicate()
    assert check.returncode == 1
    assert steps_in(tmp_path)[0]["racecheck"] == "INCOMPLETE: no time was left"


def test_an_unknown_step_is_refused(start, tmp_path):
    assert "'tritn' is none of" in start("--steps", "tritn", tmp_path).communicate()[0]
