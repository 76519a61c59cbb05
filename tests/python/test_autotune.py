"""Each config of triton.autotune is judged, under the interpreter. That stays on, so all run apart."""

import shutil
import subprocess
import sys

import pytest
from conftest import ROOT

pytest.importorskip("torch")
pytest.importorskip("triton")

KERNELS = """
import mend_triton, normcheck, torch, triton, triton.language as tl

def configs(*faults):
    return [triton.Config({"BLOCK": 16 << i, "FAULT": fault}) for i, fault in enumerate(faults)]

@triton.jit
def squares(x, rstd, cols, eps, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    tl.static_assert(FAULT != "refuses")
    x += tl.program_id(0) * cols
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, cols, BLOCK):
        col = start + tl.arange(0, BLOCK)
        part = tl.load(x + col, mask=col < cols + (1 << 20 if FAULT == "strays" else 0), other=0)
        total += part * part
    tl.store(rstd + tl.program_id(0), tl.rsqrt(tl.sum(total) / (cols - (FAULT == "n-1")) + eps))

@triton.jit
def scale(y, gamma, rstd, cols, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    y += tl.program_id(0) * cols
    for start in range(0, cols // BLOCK * BLOCK if FAULT == "tail" else cols, BLOCK):
        col = start + tl.arange(0, BLOCK)
        factor = tl.load(gamma + col, mask=col < cols) * tl.load(rstd + tl.program_id(0))
        tl.store(y + col, tl.load(y + col, mask=col < cols) * factor, mask=col < cols)

def made_of(of_squares, of_scale, restore_value=("y",), **more):
    first = triton.autotune(configs(*of_squares), key=["cols"], **more)(squares)
    second = triton.autotune(configs(*of_scale), key=["cols"], restore_value=restore_value)(scale)

    def mine(x, gamma, eps):
        y, rstd = x.clone(), torch.empty(len(x))
        first[(len(x),)](x, rstd, x.shape[1], eps)
        second[(len(x),)](y, gamma, rstd, x.shape[1])
        return y

    return normcheck.kernel(mine, "rms_norm", where="rows<=2,cols<=80")

def told(*faults, **more):
    return str(normcheck.check(made_of(*faults, **more), suite="rms_norm/f32/2x72"))

sound, faulty, straying = (made_of(["", fault], ["", ""]) for fault in ("", "n-1", "strays"))
"""

CHECKS = """
from kernels import *
stock = triton.runtime.Autotuner.run

text = told(["", "", ""], ["", ""])
assert "PASSED" in text and "judged with each of 5 Triton configs" in text, text

text = told(["", "", "n-1"], ["", ""])
assert "only with 1 of its 5 Triton configs: squares: BLOCK=64, FAULT=n-1, num_warps=4" in text, text
assert "the variance is divided by n - 1" in text, text

text = told(["", ""], ["tail", "", "tail"])
assert "5 Triton configs: scale: BLOCK=16, FAULT=tail, num_warps=4, num_stages=3; scale: BLOCK=64" in text, text

text = told(["n-1", "n-1"], ["", ""])
assert "FAILED" in text and "Triton configs" not in text, text

# Triton would never take these.
text = told(["refuses", "", "refuses", ""], ["", ""])
assert "PASSED" in text and "each of 4 Triton configs" in text, text
text = told(["", "", "n-1"], ["", ""], prune_configs_by={"early_config_prune": lambda configs, *_, **__: configs[:2]})
assert "PASSED" in text and "each of 4 Triton configs" in text, text

text = told(["", ""], ["", ""], restore_value=())
assert "only while scale tunes" in text and "restore_value" in text, text

# A library's own autotuner may or may not go through Triton's.
class Choosing(triton.runtime.Autotuner):
    def run(self, *args, **kwargs):
        return self.fn.run(*args, **kwargs, **self.configs[0].all_kwargs())

class Passing(triton.runtime.Autotuner):
    def run(self, *args, **kwargs):
        return super().run(*args, **kwargs)

for kind in (Choosing, Passing):
    triton.autotune = lambda configs, key, restore_value=None: lambda fn: kind(
        fn, fn.arg_names, configs, key, None, restore_value
    )
    text = told(["", "", "n-1"], ["", ""])
    assert "only with 1 of its 5 Triton configs: squares: BLOCK=64" in text, text

assert triton.runtime.Autotuner.run is stock
"""


@pytest.fixture
def user(command):
    shutil.copy(ROOT / "examples/mend_triton.py", command.folder)
    command.write("kernels.py", KERNELS)
    return command


def test_the_configs_that_fail_are_named(user):
    done = subprocess.run([sys.executable, user.write("checks.py", CHECKS)], cwd=user.folder, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_so_is_one_that_ends_its_worker(user):
    text = user("run", "rms_norm/f32/2x80", "--impl", "python:kernels.py:straying", status=1)
    assert "read outside the tensor" in text
    assert "with the Triton config squares: BLOCK=32, FAULT=strays" in text


def test_a_kernel_that_imports_triton_in_its_first_call_is_no_exception(user):
    late = "def late(x, gamma, eps):\n    from kernels import faulty\n    return faulty(x, gamma, eps)"
    impl = f"python:{user.write('late.py', late)}:late"
    assert "FAULT=n-1" in user("replay", "rms_norm/f32/2x72", "--impl", impl, "--where", "rows<=2,cols<=80", status=1)


def test_a_timed_kernel_takes_the_config_that_it_has_tuned_for(user):
    spy = """from kernels import *
triton.runtime.Autotuner._bench = lambda *_, config, **__: print("it tunes", config.kwargs["BLOCK"]) or [0.0]
"""
    text = user("bench", "rms_norm/f32/2x72", "--impl", f"python:{user.write('spy.py', spy)}:sound")
    assert "it tunes 32" in text
