"""One more operator, which has three named dimensions. Nothing but its file knows of it."""

import shlex
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
FILE = HERE / "channel_scale.toml"
SUITE = HERE / "suite.toml"


def case(normcheck, shape):
    """With the hash of the file in its name."""
    normcheck("run", SUITE, "--impl", c_kernel(normcheck))
    return f"{normcheck.rows()[0]['op']}/f32/{shape}"


def c_kernel(normcheck, old="", new=""):
    return normcheck.compile(normcheck.write("mine.c", (HERE / "kernel.c").read_text().replace(old, new)))


def in_python(normcheck, body):
    script = f"import normcheck\n{body}\nprint(normcheck.check(f, op={str(FILE)!r}, suite={str(SUITE)!r}))"
    return subprocess.check_output([sys.executable, "-c", script], cwd=normcheck.folder, text=True)


def test_a_right_c_kernel_passes_in_every_size_and_layout(normcheck):
    assert "PASSED" in normcheck("run", SUITE, "--impl", c_kernel(normcheck))
    rows = normcheck.rows()
    assert {row["verdict"] for row in rows} == {"pass"}
    assert len(rows) == 2 * (2 * 2 * 3 * 2 + 4)
    assert any(row["case"].endswith("/f32/3x4x9/normal/layout=transposed/seed=1") for row in rows)


def test_a_failure_shrinks_along_each_dimension_and_can_be_replayed(normcheck):
    wrong = c_kernel(normcheck, "gain[c]", "gain[c < 3 ? c : 0]")
    summary = normcheck("run", SUITE, "--impl", wrong, status=1)
    assert "/f32/1x4x1/" in summary
    replay = next(line for line in summary.splitlines() if line.strip().startswith("normcheck replay"))
    assert "FAIL" in normcheck(*shlex.split(replay)[1:], status=1)


def test_a_write_past_the_last_element_is_seen(normcheck):
    subject = case(normcheck, "1x2x3")
    wrong = c_kernel(normcheck, '"total"), b, c, 0)', '"total"), b, c + 1, 0)')
    normcheck("replay", subject, "--op", FILE, "--impl", wrong, status=1)


def test_a_size_that_a_dimension_cannot_have_is_refused(normcheck):
    said = normcheck("replay", case(normcheck, "1x3x3"), "--op", FILE, "--impl", c_kernel(normcheck), status=2)
    assert "channels is 3, but must be at least 1 and a multiple of 2" in said


def test_dumped_tensors_keep_their_rank(normcheck):
    from safetensors.numpy import load_file, save_file

    normcheck("dump", case(normcheck, "3x4x5"), "--op", FILE, "--out", "saved")
    (file,) = (normcheck.folder / "saved").rglob("*.safetensors")
    tensors = load_file(file)
    assert (tensors["x"].shape, tensors["gain"].shape) == ((3, 4, 5), (4,))
    y = tensors["x"] * tensors["gain"][:, None]
    save_file(tensors | {"y": y, "total": y.sum(2)}, normcheck.folder / "answer.safetensors")
    assert "PASSED" in normcheck("judge", "answer.safetensors", "--op", FILE)


def test_a_python_kernel_gets_three_dimensions(normcheck):
    right = "def f(x, gain):\n  y = x * gain[:, None]\n  return y, y.sum(2)"
    assert in_python(normcheck, right).splitlines()[-1].startswith("PASSED")
    summary = in_python(normcheck, right.replace("y.sum(2)", "y[:, :, :64].sum(2)"))
    assert "/f32/1x2x65/" in summary
    assert summary.splitlines()[-1].startswith("FAILED")
