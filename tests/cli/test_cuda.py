"""The CUDA kernels without a GPU: their source runs on the emulator."""

import json
import os
import re
import shutil

import pytest
from conftest import BUILD, ROOT

pytestmark = pytest.mark.skipif(
    not (BUILD / "backends/cuda-emulated.so").exists() and "CI" not in os.environ, reason="needs the CUDA Toolkit"
)
without_gpu = pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="this machine may have a GPU")


def test_the_emulated_kernels_pass_a_part_of_quick(normcheck):
    """scripts/deep-check runs all of it."""
    parts = [str(file) for file in sorted((ROOT / "suites/quick").glob("*.toml")) if file.stem != "sizes"]
    suite = normcheck.write("all.toml", f"include = {json.dumps(parts)}")
    normcheck("run", suite, "--impl=cuda-emulated", "--shard=0/8")
    assert len({row["op"] for row in normcheck.rows() if row["verdict"] == "pass"}) == 17


def test_the_emulated_kernels_pass_on_each_path_in_both_orders(normcheck):
    summary = normcheck("run", "cuda_paths", "--impl=cuda-emulated")
    assert "it ran on the CPU" in summary
    digests = {}
    for row in normcheck.rows():
        assert row["verdict"] != "unsupported" or re.search("in_place|per_block|e2m1|nvfp4|group_size=24", row["case"])
        digests.setdefault(row["impl"], []).append(row["digest"])
    assert digests["cuda-emulated"] == digests["cuda-emulated/reversed"]


@pytest.mark.parametrize(
    ("mutant", "verdict"),
    [("no_barrier_after_writing", "fail"), ("no_barrier_after_reading", "fail"), ("wrong_mask", "crash")],
)
def test_a_planted_mistake_is_caught(normcheck, mutant, verdict):
    suite = normcheck.suite("layer_norm/f32/3x4096/offset=3")
    normcheck("run", suite, "--impl", BUILD / f"specimens/{mutant}.so", status=1)
    assert {row["verdict"] for row in normcheck.rows() if row["output"] == "y"} == {verdict}


def test_an_emulated_kernel_is_never_timed_nor_run_unasked(normcheck):
    suite = normcheck.suite("rms_norm/f32/2x64")
    normcheck("bench", suite, "--impl", "cuda-emulated")
    assert {(row["ns"], row["note"]) for row in normcheck.rows("out/speed.csv")} == {("", "emulated, so not timed")}
    assert "emulated" not in normcheck("run", suite, "--fail-on", "cpu,cuda")


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ('((float*)nc_find_tensor(call, "y")->data)[call->rows * call->cols] = 0;', "write outside the tensor"),
        ('((float*)nc_find_tensor(call, "x")->data)[0] = 42;', "input modified"),
        ("return NC_OK;", "left unwritten"),
        (
            '(void)((volatile float*)nc_find_tensor(call, "x")->data)[call->rows * call->cols];',
            "read outside the tensor",
        ),
    ],
)
def test_device_memory_has_the_same_poison_and_fences(normcheck, code, cause):
    library = normcheck.library((".run = run", ".run = run, .device = NC_EMULATED"), ("(void)state;", code))
    assert cause in normcheck("run", normcheck.suite("rms_norm/f32/2x8"), "--impl", library, status=1)


@without_gpu
def test_without_a_gpu_the_gpu_back_ends_say_so(normcheck):
    listed = normcheck("list")
    summary = normcheck("run", normcheck.suite("rms_norm/f32/1x4"), "--fail-on", "cpu,cuda")
    for name in ("cuda", "cudnn"):
        assert any(line.split()[:2] == [name, "unavailable:"] for line in listed.splitlines())
        assert any(line.split()[:3] == [name, "not", "run"] for line in summary.splitlines())
    assert "no GPU can be used" in normcheck("run", "--impl", "cuda", status=2)
