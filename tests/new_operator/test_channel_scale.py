"""A build with one more operator, which has three named dimensions. Nothing but channel_scale.cpp knows of it."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BUILD

HERE = Path(__file__).parent
HOME = BUILD / "new_operator"
SUITE = HERE / "suite.toml"


@pytest.fixture
def extended(normcheck):
    normcheck.program = HOME / "normcheck"
    return normcheck


def c_kernel(extended, old="", new=""):
    return extended.compile(extended.write("mine.c", (HERE / "kernel.c").read_text().replace(old, new)))


def in_python(extended, body):
    script = f"import normcheck\n{body}\nprint(normcheck.check(f, op='channel_scale', suite={str(SUITE)!r}))"
    environment = os.environ | {"PYTHONPATH": str(HOME / "python")}
    return subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=extended.folder, text=True)


def test_a_right_c_kernel_passes_in_every_size_and_layout(extended):
    assert "PASSED" in extended("run", SUITE, "--impl", c_kernel(extended))
    rows = extended.rows()
    assert {row["verdict"] for row in rows} == {"pass"}
    assert len(rows) == 2 * (3 * 2 * 3 * 2 + 4)
    assert "channel_scale/f32/3x4x9/normal/layout=transposed/seed=1" in {row["case"] for row in rows}


def test_a_failure_shrinks_along_each_dimension_and_can_be_replayed(extended):
    wrong = c_kernel(extended, "gain[c]", "gain[c < 3 ? c : 0]")
    summary = extended("run", SUITE, "--impl", wrong, status=1)
    assert "channel_scale/f32/1x4x1/" in summary
    replay = next(line for line in summary.splitlines() if line.strip().startswith("normcheck replay"))
    assert "FAIL" in extended(*shlex.split(replay)[1:], status=1)


def test_a_write_past_the_last_element_is_seen(extended):
    wrong = c_kernel(extended, '"total"), b, c, 0)', '"total"), b, c + 1, 0)')
    extended("replay", "channel_scale/f32/1x2x3", "--impl", wrong, status=1)


def test_a_size_that_a_dimension_cannot_have_is_refused(extended):
    said = extended("replay", "channel_scale/f32/1x3x3", "--impl", c_kernel(extended), status=2)
    assert "channels is 3, but must be at least 2 and a multiple of 2" in said


def test_dumped_tensors_keep_their_rank(extended):
    from safetensors.numpy import load_file, save_file

    extended("dump", "channel_scale/f32/3x4x5", "--out", "saved")
    (file,) = (extended.folder / "saved").rglob("*.safetensors")
    tensors = load_file(file)
    assert (tensors["x"].shape, tensors["gain"].shape) == ((3, 4, 5), (4,))
    y = tensors["x"] * tensors["gain"][:, None]
    save_file(tensors | {"y": y, "total": y.sum(2)}, extended.folder / "answer.safetensors")
    assert "PASSED" in extended("judge", "answer.safetensors", "--op", "channel_scale")


def test_a_python_kernel_gets_three_dimensions(extended):
    right = "def f(x, gain):\n  y = x * gain[:, None]\n  return y, y.sum(2)"
    assert in_python(extended, right).splitlines()[-1].startswith("PASSED")
    summary = in_python(extended, right.replace("y.sum(2)", "y[:, :, :64].sum(2)"))
    assert "channel_scale/f32/1x2x65/" in summary
    assert summary.splitlines()[-1].startswith("FAILED")
