"""ONNX Runtime and ggml, which only a build with --peers has."""

import ctypes
from collections import Counter
from fnmatch import fnmatch

import pytest
import tomllib
from conftest import BUILD, ROOT, Session

# The fewest cases of quick in which each kernel must pass, so that no adapter turns green by refusing them.
FLOORS = {
    "ggml": {
        "layer_norm": 380,
        "rms_norm": 380,
        "rms_norm_backward": 150,
        "cross_entropy": 90,
        "cross_entropy_backward": 90,
        "norm_linear": 10,
        "softmax": 50,
        "softmax_backward": 50,
        "group_norm": 38,
        "l2_norm": 45,
        "glu": 90,
        "glu_backward": 85,
    },
    "onnxruntime": {
        "layer_norm": 650,
        "rms_norm": 650,
        "quantize": 30,
        "dequantize": 60,
        "log_softmax": 220,
        "cross_entropy": 260,
        "softmax": 90,
        "group_norm": 65,
        "batch_norm": 55,
        "l2_norm": 75,
        "glu": 85,
        "qk_norm_rope": 50,
    },
    "onnxruntime/cast": {"quantize": 15, "dequantize": 30},
    "onnxruntime/skip": {"layer_norm": 20, "rms_norm": 20},
}


@pytest.fixture(scope="module", params=["ggml", "onnxruntime"])
def peer(request):
    if not (BUILD / f"backends/{request.param}.so").exists():
        pytest.skip("needs a build with --peers")
    return request.param


@pytest.fixture(scope="module")
def quick(peer, tmp_path_factory):
    """One run for all the tests of a back end. It must pass."""
    session = Session(tmp_path_factory.mktemp(peer))
    # No row of quick is long enough to show a sum that is taken one term at a time.
    suite = session.write("suite.toml", 'include = ["quick"]\ncases = ["rms_norm/f16/9x1000003"]')
    assert "PASSED" in session.on_peers("run", suite, "--impl", peer)
    return session


def test_it_passes_a_fair_number_of_cases(peer, quick):
    passed = {(row["impl"], row["op"], row["case"]) for row in quick.rows() if row["verdict"] == "pass"}
    counts = Counter((impl, op) for impl, op, _ in passed)
    for impl in (name for name in FLOORS if name.startswith(peer)):
        for op, floor in FLOORS[impl].items():
            assert counts[impl, op] >= floor, (impl, op)


def test_each_recorded_fault_is_still_found(peer, quick):
    version = quick.manifest()["backends"][peer]["version"]
    records = tomllib.loads((ROOT / f"suites/known/{peer}.toml").read_text())["known"]
    recorded = {one["reason"] for one in records if any(fnmatch(version, pattern) for pattern in one["versions"])}
    assert {row["cause"] for row in quick.rows() if row["verdict"] == "known"} == recorded


def test_it_passes_on_two_threads_beside_the_other_back_ends(peer, normcheck):
    suite = normcheck.suite("layer_norm/f32/65x768", "rms_norm/f32/65x768/residual=true", "cross_entropy/f32/65x1003")
    normcheck.on_peers("run", suite, "--threads", 2, "--impl", peer, "--impl", "cpu", "--impl", "onednn")
    passed = {row["case"] for row in normcheck.rows() if row["impl"].startswith(peer) and row["verdict"] == "pass"}
    assert len(passed) == 3


def test_a_ggml_without_avx_is_judged_but_not_timed(normcheck):
    if not (BUILD / "backends/ggml.so").exists() or ctypes.CDLL(BUILD / "backends/ggml.so").ggml_cpu_has_avx():
        pytest.skip("needs a build with --peers, and a ggml without AVX")
    normcheck.on_peers("bench", "rms_norm/f32/4x64/stats=false", "--impl", "ggml")
    timings = {(row["verdict"], row["ns"], row["note"]) for row in normcheck.rows("out/speed.csv")}
    assert timings == {("pass", "", "built without AVX, so not timed")}
