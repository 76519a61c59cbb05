"""Kernels under Triton's interpreter. Each test has processes of its own, since the mending cannot be undone."""

import shutil
import subprocess
import sys

import pytest
from conftest import ROOT

pytest.importorskip("torch")
pytest.importorskip("triton")

EXAMPLE = ROOT / "examples" / "triton_rms_norm.py"

# An interpreter that truncates, whatever the installed one does; then the same one mended, in the same process.
CHECKS = """
import mend_triton, normcheck, torch, triton, triton.language as tl
from triton.runtime import interpreter
from triton_rms_norm import kernel

def check(function, dtype):
    return normcheck.check(function, "rms_norm", suite=f"rms_norm/{dtype}/3x64")

def truncate(data, source, target, rounding):
    return mend_triton.convert(data, source, target, interpreter._ir.ROUNDING_MODE.RTZ)

interpreter._convert_float = truncate
report = check(kernel, "bf16")
assert not report.ok and len(report.warnings) == 1, report
assert "triton ran under Triton's interpreter, which is itself wrong in bf16 (casts)" in report.warnings[0], report
for sound in check(kernel, "f16"), check(lambda x, gamma: torch.rms_norm(x, [64], gamma, 1e-5), "bf16"):
    assert sound.ok and not sound.warnings, sound
interpreter._convert_float = mend_triton.convert
report = check(kernel, "bf16")
assert report.ok and not report.warnings, report

@triton.jit
def cast(x, y):
    tl.store(y + tl.arange(0, 65536), tl.load(x + tl.arange(0, 65536)))

every_half = torch.arange(65536).short().view(torch.float16).float()
for dtype in torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz:
    got = torch.empty(65536, dtype=dtype)
    cast[(1,)](every_half, got)
    most = torch.finfo(dtype).max if dtype.itemsize == 1 else torch.inf
    due = every_half.clamp(-most, most).to(dtype)
    torch.testing.assert_close(got.float(), due.float(), rtol=0, atol=0, equal_nan=True)

@triton.jit
def reduce(x, total, place):
    row = tl.load(x + tl.arange(0, 1024))
    tl.atomic_add(total, tl.sum(row))
    tl.store(place, tl.argmax(row * float("nan"), 0))

total, place = torch.zeros(1).bfloat16(), torch.full([1], -1)
reduce[(3,)](torch.ones(1024).bfloat16(), total, place)
assert total == 3072 and 0 <= place < 1024

from normcheck._triton_probes import faults_in
assert not any(faults_in(name) for name in ("bf16", "e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz"))
"""


def test_the_mended_interpreter_runs_the_example(command):
    text = command("run", "jit", "--impl", f"python:{EXAMPLE}:kernel", "--dtype", "f32,bf16", "--jobs", 1)
    assert sum(row["verdict"] == "pass" and row["dtype"] == "bf16" for row in command.rows()) > 50
    assert "WARN" not in text


def test_the_warning_follows_what_the_interpreter_does(tmp_path):
    for name in EXAMPLE.name, "mend_triton.py":
        shutil.copy(EXAMPLE.parent / name, tmp_path)
    (tmp_path / "checks.py").write_text(CHECKS)
    done = subprocess.run([sys.executable, tmp_path / "checks.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_failure_under_the_stock_interpreter_comes_with_a_warning(command):
    command.write("mend_triton.py", "import os\nos.environ['TRITON_INTERPRET'] = '1'\n")
    shutil.copy(EXAMPLE, command.folder)
    arguments = [command.program, "run", "rms_norm/bf16/3x64", "--impl", f"python:{EXAMPLE.name}:kernel"]
    done = subprocess.run(arguments, cwd=command.folder, capture_output=True, text=True)
    if done.returncode == 0:
        pytest.skip("this Triton's interpreter is right in bf16")
    assert "WARN  triton ran under Triton's interpreter, which is itself wrong in bf16" in done.stdout, done
