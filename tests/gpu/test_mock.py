"""The harness's GPU code and the cuDNN adapter, on stand-ins for NVIDIA's libraries; see mock_driver.cpp."""

import os
import re
import subprocess

import pytest
from conftest import BUILD, ROOT

MOCK = BUILD / "mock"
pytestmark = pytest.mark.skipif(not MOCK.exists() and "CI" not in os.environ, reason="needs the CUDA Toolkit's headers")

HEADERS = """#define _POSIX_C_SOURCE 200809L
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
int mock_launch(void* stream, double microseconds), cuCtxSynchronize(void), cuStreamCreate(void**, unsigned);
int mock_run(void* stream, void (*kernel)(const void*), const void* argument);
int cuPointerGetAttribute(void*, int, void*), cuCtxGetCurrent(void**), cuCtxSetCurrent(void*);
void mock_fail(void);
static double now(void) {
  struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return 1e6 * t.tv_sec + 1e-3 * t.tv_nsec; }
void work_on_host(double microseconds) { for (const double start = now(); now() - start < microseconds;) {} }
void* own_stream(void) { static void* stream; if (!stream) cuStreamCreate(&stream, 1); return stream; }
"""


@pytest.fixture
def on_gpu(normcheck, monkeypatch):
    """A maker of libraries whose kernel runs this code first."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(MOCK))
    monkeypatch.setenv("LD_PRELOAD", str(MOCK / "libcuda.so.1"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return lambda code, *edits: normcheck.library(
        ("#include <math.h>", HEADERS), (".run = run", ".run = run, .device = NC_CUDA"), ("(void)state;", code), *edits
    )


def timings(normcheck, library):
    """In microseconds, warm and cold, with their notes. The figures are those of the mock's clock."""
    normcheck("bench", "rms_norm/f32/2x8", "--impl", library)
    rows = normcheck.rows("out/speed.csv")
    assert [row["verdict"] for row in rows] == ["pass", "pass"]
    return [float(row["ns"]) / 1000 for row in rows], {row["note"] for row in rows}


@pytest.mark.parametrize("stream", ["call->stream", "NULL"])
def test_a_slow_host_is_not_counted(normcheck, on_gpu, stream):
    figures, _ = timings(normcheck, on_gpu(f"work_on_host(60); mock_launch({stream}, 3);"))
    assert figures == pytest.approx([3, 3], rel=0.01)


@pytest.mark.parametrize(
    ("code", "least"),
    [
        ("mock_launch(own_stream(), 500);", 500),
        ("mock_launch(call->stream, 3); mock_launch(own_stream(), 500);", 500),
        ("work_on_host(60); mock_launch(own_stream(), 3);", 3),
    ],
)
def test_work_on_another_stream_is_never_missed(normcheck, on_gpu, code, least):
    figures, notes = timings(normcheck, on_gpu(code))
    assert min(figures) >= least
    assert all("it works on a stream of its own, so the host timed it" in note for note in notes)


def test_a_kernel_that_waits_for_the_device_is_timed_and_not_captured(normcheck, on_gpu):
    figures, notes = timings(normcheck, on_gpu("mock_launch(call->stream, 100); if (cuCtxSynchronize()) abort();"))
    assert min(figures) >= 100
    assert notes == {"it waits for the GPU, so the host timed it"}


def test_throttling_is_read_while_the_gpu_works(normcheck, on_gpu, monkeypatch):
    library = on_gpu("mock_launch(call->stream, 5000);")
    assert not any("throttled" in note for note in timings(normcheck, library)[1])
    monkeypatch.setenv("MOCK_HOT", "1")
    assert all("the GPU was throttled" in note for note in timings(normcheck, library)[1])


@pytest.mark.parametrize(("shape", "index"), [("2x32", "call->rows * call->cols"), ("1x32", "-1")])
def test_a_read_beside_a_tensor_meets_an_unmapped_page(normcheck, on_gpu, shape, index):
    library = on_gpu(f'(void)((volatile float*)nc_find_tensor(call, "x")->data)[{index}];')
    assert "CRASH" in normcheck("run", f"rms_norm/f32/{shape}", "--impl", library, status=1)


def test_one_worker_drives_a_gpu_and_a_cuda_error_costs_one_case(normcheck, on_gpu):
    library = on_gpu('printf("pid %d\\ncols %d\\n", getpid(), (int)call->cols); if (call->cols == 20) mock_fail();')
    suite = normcheck.suite(*(f"rms_norm/f32/2x{cols}" for cols in range(1, 41)))
    said = normcheck("run", suite, "--impl", library, "--jobs", 4, status=1)
    failures = [(row["cols"], row["cause"]) for row in normcheck.rows() if row["verdict"] == "crash"]
    assert failures == [("20", "CUDA error: illegal address")]
    # The first, the one that tries the case again, and the one that goes on.
    assert len({line for line in said.partition("cols 40")[0].splitlines() if line.startswith("pid ")}) == 3
    assert normcheck.manifest()["backends"]["mine"]["device"] == "mock"


@pytest.mark.parametrize(
    ("variable", "value", "seen"), [("MOCK_GPUS", "2", "0,1"), ("CUDA_VISIBLE_DEVICES", "3,5", "3,5")]
)
def test_each_worker_has_its_own_gpu_before_a_library_loads(normcheck, on_gpu, monkeypatch, variable, value, seen):
    monkeypatch.setenv(variable, value)
    on_loading = (
        "  return &library;",
        '  printf("loaded on %s.\\n", getenv("CUDA_VISIBLE_DEVICES"));\n  return &library;',
    )
    suite = normcheck.suite(*(f"rms_norm/f32/2x{cols}" for cols in range(1, 9)))
    said = normcheck("run", suite, "--impl", on_gpu("", on_loading), "--jobs", 2)
    assert set(re.findall(r"loaded on (\d)\.", said)) == set(seen.split(","))


def test_a_python_worker_starts_with_its_gpu_in_the_environment(normcheck, on_gpu, monkeypatch):
    """PyTorch reads os.environ, which Python fills as it starts."""
    monkeypatch.setenv("MOCK_GPUS", "2")
    kernel = """import ctypes, os, normcheck
getenv = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_char_p)(("getenv", ctypes.CDLL(None)))
def rms_norm(x, gamma, eps):
    assert os.environb.get(b"CUDA_VISIBLE_DEVICES") == getenv(b"CUDA_VISIBLE_DEVICES")
    print(f"it sees {os.environ.get('CUDA_VISIBLE_DEVICES')}.")
    return (x / ((x.astype(float) ** 2).mean(1, keepdims=True) + eps) ** 0.5 * gamma).astype(x.dtype)
kernel = normcheck.kernel(rms_norm, "rms_norm", arrays="numpy")
"""
    suite = normcheck.suite(*(f"rms_norm/f32/2x{cols}" for cols in range(1, 9)))
    impls = ["--impl", on_gpu(""), "--impl", f"python:{normcheck.write('mine.py', kernel)}:kernel"]
    assert re.search(r"it sees [01]\.", normcheck("run", suite, *impls, "--jobs", 2))


# As a Python function whose extension launches on the default stream, between two of PyTorch's operators.
STAGES = """static float staged[2][4096];
static void before(const void* own) {
  const nc_call* call = own;
  memcpy(staged[0], nc_find_tensor(call, "x")->data, 4 * call->rows * call->cols);
}
static void kernel_itself(const void* own) {
  const nc_call* call = own;
  my_rms_norm(staged[0], nc_find_tensor(call, "gamma")->data, staged[1], call->rows, call->cols, 1e-5f);
}
static void after(const void* own) {
  const nc_call* call = own;
  memcpy(nc_find_tensor(call, "y")->data, staged[1], 4 * call->rows * call->cols);
  memset(staged, 0, sizeof staged);
}
static nc_status run("""


def in_stages(on_gpu, stream):
    launches = [("call->stream", "before"), (stream, "kernel_itself"), ("call->stream", "after")]
    code = "".join(f"if (mock_run({where}, {stage}, call)) abort();" for where, stage in launches)
    return on_gpu(code + "return NC_OK;", ("static nc_status run(", STAGES))


def test_a_launch_on_the_default_stream_keeps_its_place(normcheck, on_gpu):
    library = in_stages(on_gpu, "NULL")
    normcheck("run", "rms_norm/f32/2x8", "--impl", library)
    assert timings(normcheck, library) == (pytest.approx([6, 6], rel=0.01), {""})


def test_the_mock_shows_a_true_race(normcheck, on_gpu):
    assert "wrong value" in normcheck("run", "rms_norm/f32/2x8", "--impl", in_stages(on_gpu, "own_stream()"), status=1)


@pytest.mark.parametrize("cols", [8, 9])
def test_a_tensor_of_no_rows_points_at_memory(normcheck, on_gpu, cols):
    ask = "void* found; for (const nc_tensor* const* one = call->tensors; *one; ++one)"
    ask += ' if (cuPointerGetAttribute(&found, 3, (*one)->data)) return nc_answer(call, NC_ERROR, "no such pointer");'
    normcheck("run", normcheck.suite(f"rms_norm/f32/0x{cols}", "rms_norm/f32/2x8"), "--impl", on_gpu(ask))
    assert {row["verdict"] for row in normcheck.rows() if row["output"] == "y"} == {"pass"}


HOST = """#include <normcheck/check.h>
int main(int count, char** words) {
  nc_request request = {sizeof request, words[count - 1]};
  char* summary;
  void* context;
  cuCtxSetCurrent(&request);
  const int status = nc_check(normcheck_library(), &request, &summary);
  cuCtxGetCurrent(&context);
  printf("%s\\nstatus %d, and its context is %s\\n", summary, status, context == &request ? "its own" : "another");
}
"""


def in_its_own_process(normcheck, suite):
    """What a program prints that checks the last library itself."""
    normcheck.write("host.c", (normcheck.folder / "mine.c").read_text() + HOST)
    flags = [f"-I{ROOT}/impls/include", f"-I{ROOT}/harness/frontends/c/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}"]
    libraries = ["-lnormcheck", MOCK / "libcuda.so.1", "-lm"]
    subprocess.run(["cc", *flags, "host.c", "-ohost", *libraries], cwd=normcheck.folder, check=True)
    return subprocess.check_output(["./host", suite], cwd=normcheck.folder, text=True)


def test_the_caller_has_its_context_again(normcheck, on_gpu):
    on_gpu("")
    assert "status 0, and its context is its own" in in_its_own_process(normcheck, "rms_norm/f32/2x8")


def test_a_fault_in_the_callers_process_names_its_case(normcheck, on_gpu):
    on_gpu("if (call->cols == 20) mock_fail();")
    said = in_its_own_process(normcheck, normcheck.suite(*(f"rms_norm/f32/2x{cols}" for cols in range(18, 23))))
    assert "mine crashes on rms_norm/f32/2x20/normal/seed=1: CUDA error: illegal address" in said
    assert "status 2, and its context is its own" in said


def test_kernels_that_cannot_run_on_this_gpu_are_unavailable(normcheck, on_gpu):
    chosen = re.search(r"NORMCHECK_CUDA_CHIPS:STRING=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]
    chips = " ".join(f"sm_{chip}" for chip in chosen.split(",")) if chosen else "sm_75 sm_80 sm_90( sm_100)?"
    assert re.search(rf"cuda +unavailable: its kernels, built for {chips}, cannot run here", normcheck("list"))
    library = on_gpu("", ("&kernel, 1}", '&kernel, 1, NULL, "it needs sm_90"}'))
    assert "it needs sm_90" in normcheck("run", "--impl", library, status=2)


@pytest.fixture
def cudnn(normcheck, on_gpu, monkeypatch):
    """The folder of an installation whose parts are empty libraries."""
    if not (MOCK / "cudnn").exists():
        pytest.skip("needs cuDNN's headers")
    (normcheck.folder / "libcudnn.so.9").write_bytes((MOCK / "cudnn/libcudnn.so.9").read_bytes())
    for part in ("graph", "heuristic", "engines_runtime_compiled", "engines_precompiled"):
        subprocess.run(["cc", "-shared", "-xc", "/dev/null", f"-o{normcheck.folder}/libcudnn_{part}.so.9"], check=True)
    monkeypatch.setenv("LD_PRELOAD", str(normcheck.folder / "libcudnn.so.9"))
    return normcheck.folder


def test_cudnn_builds_one_plan_for_all_cases_and_calls_of_a_shape(normcheck, cudnn):
    suite = normcheck.suite(
        *(f"rms_norm/f32/1x{cols}/{inputs}" for cols in (100, 300, 768) for inputs in ("normal", "zero"))
    )
    # The stand-in writes nothing. With that on record, no further worker is started to explain it.
    known = normcheck.write(
        "known.toml",
        '[[known]]\nimpl = "cudnn"\nversions = ["*"]\nops = ["rms_norm"]\noutputs = ["y", "rstd"]\n'
        'causes = ["left unwritten"]\nmax_score = inf\nreason = "a mock"',
    )
    said = normcheck("run", suite, "--impl", "cudnn", "--known", known)
    # A batch's first row is also run alone, to see whether its bits depend on the batch.
    shapes = {(rows, row["cols"]) for row in normcheck.rows() for rows in (row["rows"], "1")}
    assert said.count("built a plan") == len(shapes) == 4


def test_a_prerequisite_that_cudnn_lacks_is_an_error_and_no_refusal(normcheck, cudnn, monkeypatch):
    monkeypatch.setenv("MOCK_LACKS_NVRTC", "1")
    assert "a prerequisite is missing" in normcheck("run", "rms_norm/f32/1x768", "--impl", "cudnn", status=1)


def test_cudnn_takes_no_part_from_another_installation(normcheck, cudnn):
    (cudnn / "libcudnn_heuristic.so.9").unlink()
    assert "a part of cuDNN does not load" in normcheck("run", "--impl", "cudnn", status=2)
