"""The package on NumPy's arrays, which is all that it needs."""

import ctypes
import functools
import os
import signal
import threading
import time

import ml_dtypes
import numpy
import pytest

import normcheck

SMALL = "rms_norm/f32/3x8/normal/seed=1"


def rms_norm(x, gamma, eps):
    wide = x.astype("float32")
    return (wide / numpy.sqrt((wide * wide).mean(-1, keepdims=True) + eps) * gamma.astype("float32")).astype(x.dtype)


def check(function, op="rms_norm", **arguments):
    return normcheck.check(function, op, **{"arrays": "numpy", "suite": "jit"} | arguments)


def causes(report):
    return {(row["verdict"], row["cause"]) for row in report.rows if row["output"] == "y"}


def test_a_sound_function_passes_in_each_dtype():
    report = check(rms_norm, suite="quick", dtypes=["f32", ml_dtypes.bfloat16, numpy.dtype("float16")])
    assert report.ok
    for dtype in ("f32", "bf16", "f16"):
        assert sum(row["verdict"] == "pass" and row["dtype"] == dtype for row in report.rows) > 300
    assert str(report).endswith("PASSED")
    assert "rstd was not given" in str(report)


def test_a_fault_is_shown_with_a_case_that_repeats_it():
    def eps_outside(x, gamma, eps):
        return x / (numpy.sqrt((x * x).mean(-1, keepdims=True)) + eps) * gamma

    with pytest.raises(AssertionError, match="FAIL  eps_outside  rms_norm f32  y") as failure:
        normcheck.assert_correct(eps_outside, op="rms_norm", arrays="numpy", dtypes="f32")
    assert "declare:" not in str(failure.value)
    again = check(eps_outside, suite=str(failure.value).split('suite="')[1].split('"')[0])
    assert causes(again) == {("fail", "wrong value")}


def test_the_report_saves_what_the_command_writes(command):
    command.write(
        "mine.py",
        "from test_check import normcheck, rms_norm as f\nk = normcheck.kernel(f, 'rms_norm', arrays='numpy')",
    )
    os.environ["PYTHONPATH"] = os.pathsep.join([os.path.dirname(__file__), os.environ.get("PYTHONPATH", "")])
    command("run", "jit", "--impl", "python:mine:k", "--op", "rms_norm")
    report = check(rms_norm)
    report.save(command.folder / "saved")
    assert (command.folder / "saved/accuracy.csv").read_bytes() == (command.folder / "out/accuracy.csv").read_bytes()
    assert list(report.rows[0]) == list(command.rows()[0])
    assert (command.folder / "saved/run.json").exists()


def test_a_notebook_gets_text_not_markup():
    report = check(rms_norm, name="<b>", suite=SMALL)
    assert "&lt;b&gt;" in report._repr_html_()


def test_parameters_go_by_name_or_else_by_position():
    assert check(lambda eps, gamma, x: rms_norm(x, gamma, eps)).ok
    assert check(lambda hidden, weight, tiny, block=128: rms_norm(hidden, weight, tiny)).ok
    assert check(functools.partial(lambda eps, x, gamma, fast: rms_norm(x, gamma, eps), fast=True)).ok
    for function in [
        lambda x, weight, bias=None, eps=1e-6: rms_norm(x, weight, eps),
        lambda x, weight, *, epsilon=1e-6: rms_norm(x, weight, epsilon),
        lambda x, scale, eps: rms_norm(x, scale, eps),
        lambda x, eps, gamma, fast=False: rms_norm(x, gamma, eps),
        lambda x, weight: rms_norm(x, weight, 1e-5),
        functools.partial(rms_norm, eps=1e-6),
    ]:
        assert check(function, dtypes="f32").ok
    assert not check(lambda x, scale=None, eps=1e-6: rms_norm(x, numpy.ones(1), eps), dtypes="f32").ok
    with pytest.raises(normcheck.InputError, match=r"by position it would get \(x, gamma, eps\).*which factor is not"):
        check(lambda x, eps, factor: x)


def test_statistics_are_judged_if_they_are_returned():
    def with_rstd(x, gamma, eps, factor=1):
        return {"y": rms_norm(x, gamma, eps), "rstd": factor / numpy.sqrt((x * x).mean(-1) + eps)}

    assert ("rstd", "pass") in {(row["output"], row["verdict"]) for row in check(with_rstd, dtypes="f32").rows}
    assert not check(functools.partial(with_rstd, factor=2), dtypes="f32").ok
    assert not check(rms_norm, dtypes="f32", supports="stats").ok


def test_the_faults_of_a_library_are_no_excuse_for_a_kernel_of_its_name():
    def log_softmax(x):
        return x - numpy.log(numpy.exp(x).sum(-1, keepdims=True)) + numpy.float32(2e-6)

    assert not check(log_softmax, "log_softmax", suite="log_softmax/f32/1x2", name="onednn", version="3.13.4").ok


def test_parameters_declare_what_they_show():
    def optional(x, eps, gamma=None):
        return rms_norm(x, numpy.ones(1) if gamma is None else gamma, eps)

    def passed(report):
        assert report.ok
        return [row["case"] for row in report.rows if row["verdict"] == "pass"]

    assert {"gamma=false" in case for case in passed(check(optional))} == {True, False}
    assert {"gamma=false" in case for case in passed(check(lambda x, eps: optional(x, eps)))} == {True}


def test_it_may_write_into_the_outputs_that_it_names():
    def fill(x, gamma, eps, y, rstd):
        y[...] = rms_norm(x, gamma, eps)
        rstd[...] = 1 / numpy.sqrt((x.astype("float32") ** 2).mean(-1) + eps)

    report = check(fill)
    assert report.ok
    assert {row["output"] for row in report.rows if row["verdict"] == "pass"} == {"y", "rstd"}


def test_a_fixed_eps_and_accumulated_gradients_are_suggested():
    assert 'declare: options="eps=1e-6"' in str(check(lambda x, gamma: rms_norm(x, gamma, 1e-6), dtypes="f32"))
    assert check(lambda x, gamma: rms_norm(x, gamma, 1e-6), options={"eps": 1e-6}).ok

    def backward(x, dy, gamma, rstd, dgamma):
        xhat, g = x * rstd[:, None], dy * gamma
        dgamma += (dy * xhat).sum(0)
        return rstd[:, None] * (g - xhat * (g * xhat).mean(-1, keepdims=True))

    assert 'declare: accumulates="dgamma"' in str(check(backward, "rms_norm_backward", dtypes="f32"))
    assert check(backward, "rms_norm_backward", dtypes="f32", accumulates=["dgamma"]).ok

    def overwriting(x, dy, gamma, rstd, dgamma):
        dgamma[...] = 0
        return backward(x, dy, gamma, rstd, dgamma)

    assert not check(overwriting, "rms_norm_backward", dtypes="f32", accumulates="dgamma").ok


def test_strides_and_misalignment_reach_a_function_that_declares_them(command):
    suite = command.folder / command.suite("rms_norm/f32/3x8", "rms_norm/f32/3x8/pad=5/misalign=1")
    seen = set()

    def note(x, gamma, eps):
        seen.add((x.strides, x.ctypes.data % 64))
        return rms_norm(x, gamma, eps)

    assert check(note, suite=suite).ok
    assert ((32, 4), 0) in seen
    assert ((52, 4), 4) not in seen
    assert check(note, suite=suite, supports=["strides", "misaligned"]).ok
    assert ((52, 4), 4) in seen


def test_arrays_may_be_kept_beyond_the_check():
    kept = []
    check(lambda x, gamma, eps: kept.append(x) or rms_norm(x, gamma, eps), suite="rms_norm/f32/2048x1024/constant=2")
    assert (kept[0] == 2).all()


def test_a_dtype_that_was_asked_for_must_have_a_pass():
    def f32_only(x, gamma, eps):
        if x.dtype != "float32":
            raise NotImplementedError("f32 only")
        return rms_norm(x, gamma, eps)

    assert check(f32_only).ok
    report = check(f32_only, dtypes=["f32", "bf16"])
    assert not report.ok
    assert ("unsupported", "f32 only") in causes(report)
    assert "NOTHING WAS JUDGED of bf16" in str(report)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, gamma, eps: 1 / 0, "ZeroDivisionError: division by zero (test_check.py:"),
        (lambda x, gamma, eps: x.T, "its y has the shape (8, 3), but (3, 8) is due"),
        (lambda x, gamma, eps: x.astype("float64"), "its y has the type f64, but f32 is due"),
        (lambda x, gamma, eps: x.astype("float16"), 'declare: types="y=f16"'),
        (lambda x, gamma, eps: None, "it gives no y"),
        (lambda x, gamma, eps: (x, x, x), "it returns a tuple of 3"),
        (lambda x, gamma, eps: {"out": x}, "it returns 'out', which is none of"),
        (lambda x, gamma, eps: "text", "its y is a str, not a tensor"),
    ],
)
def test_a_wrong_answer_is_a_crash_that_names_its_cause(function, message):
    ((verdict, cause),) = causes(check(function, suite=SMALL))
    assert verdict == "crash"
    assert message in cause


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"op": "rmsnorm"}, "did you mean 'rms_norm'"),
        ({"dtypes": "fp32"}, "did you mean 'f32'"),
        ({"suite": "quik"}, "did you mean 'quick'"),
        ({"where": "cols%8"}, "where: 'cols%8': a condition looks like"),
        ({"where": "cols<4,cols>8"}, "no shape meets"),
        ({"options": {"eps": -1}}, "options: eps: -1 is not between"),
        ({"types": {"x": "f32"}}, "the type of x cannot be chosen"),
        ({"overwrites": "y"}, "overwrites: unknown input of rms_norm"),
        ({"device": "tpu"}, "any device but the CPU need PyTorch's tensors"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(normcheck.InputError, match=message):
        check(rms_norm, **arguments)


def test_isolation_survives_a_segfault_and_a_hang():
    def unruly(x, gamma, eps):
        if x.shape[1] == 8:
            ctypes.string_at(0)
        time.sleep(100 if x.shape[1] == 9 else 0)
        return rms_norm(x, gamma, eps)

    assert causes(check(unruly, isolate=True, suite=SMALL)) == {("crash", "killed by SIGSEGV")}
    assert causes(check(unruly, isolate=True, suite="rms_norm/f32/1x9", timeout=0.2)) == {
        ("timeout", "no answer in 2 s")
    }


def test_compiling_for_each_width_is_no_timeout(tmp_path):
    widths = set()

    def compiles(x, gamma, eps):
        time.sleep(0 if x.shape[1] in widths else 1)
        widths.add(x.shape[1])
        return rms_norm(x, gamma, eps)

    suite = tmp_path / "suite.toml"
    suite.write_text(f"cases = {[f'rms_norm/f32/2x{cols}' for cols in range(1, 2 + os.cpu_count())]}")
    assert check(compiles, isolate=True, suite=suite, timeout=0.5).ok

    def crashes_once(x, gamma, eps):
        if not (tmp_path / "mark").exists():
            (tmp_path / "mark").touch()
            os.abort()
        return compiles(x, gamma, eps)

    assert not check(crashes_once, isolate=True, suite=SMALL, timeout=0.5).ok


@pytest.mark.parametrize("isolate", [False, True])
def test_ctrl_c_ends_a_check(isolate):
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        check(lambda x, gamma, eps: time.sleep(1000), isolate=isolate)
    assert check(rms_norm, suite=SMALL).ok


def test_other_threads_run_while_it_judges():
    x = numpy.ones((32768, 1024), "float32")
    worker = threading.Thread(target=normcheck.judge, args=["rms_norm"], kwargs={"x": x, "y": x.copy(), "eps": 0})
    worker.start()
    turns = 0
    while worker.is_alive():
        time.sleep(0)
        turns += 1
    assert turns > 100


def test_the_callers_rounding_mode_does_not_reach_the_reference():
    upward, libm = 0x800 if os.uname().machine == "x86_64" else 0x400000, ctypes.CDLL("libm.so.6")
    expected = check(rms_norm, dtypes="bf16").rows
    libm.fesetround(upward)
    try:
        report = check(rms_norm, dtypes="bf16")
        assert libm.fegetround() == upward
    finally:
        libm.fesetround(0)
    assert report.rows == expected


def test_it_takes_what_impl_takes(command):
    assert normcheck.check("cpu", op="rms_norm", suite="jit", backward=True).ok
    assert not normcheck.check(command.folder / command.library(), op="rms_norm", suite="jit", backward=True).ok


def test_the_command_times_a_function_and_restores_what_it_overwrites(command):
    command.write(
        "mine.py",
        """
import numpy
def f(x, gamma, eps):
    assert abs(x).min() > 50
    x /= numpy.sqrt((x * x).mean(-1, keepdims=True) + eps)
    x *= gamma
    return x
k = __import__("normcheck").kernel(f, "rms_norm", arrays="numpy")
""",
    )
    command("bench", "rms_norm/f32/64x512/offset=100", "--impl", "python:mine.py:k", "--overwrites", "x")
    assert [float(row["ns"]) > 0 and row["verdict"] for row in command.rows("out/speed.csv")] == ["pass", "pass"]


@pytest.mark.parametrize(
    ("impl", "message"),
    [
        ("python:mine.py", "the form is python:MODULE_OR_FILE:FUNCTION"),
        ("python:other.py:f", "there is no Python file"),
        ("python:other:f", "No module named 'other'"),
        ("python:mine.py:g", "mine.py has nothing named g"),
        ("python:mine.py:f", "say what it computes with --op"),
        ("python:broken.py:f", "ZeroDivisionError: division by zero (broken.py:2)"),
        ("mine.py", "name a Python function as python:FILE.py:FUNCTION"),
    ],
)
def test_the_command_names_what_does_not_load(command, impl, message):
    command.write("mine.py", "def f(x): pass")
    command.write("broken.py", "\n1 / 0")
    assert message in command("run", "--impl", impl, status=2)


def test_infer_gives_what_to_declare():
    def llama(x, gamma):
        return rms_norm(x, numpy.ones(1), 1e-6) * gamma

    found = normcheck.infer(llama, "rms_norm", arrays="numpy", dtypes=["f32", "f16"], suite="jit")
    assert found.observations["f32"]["eps"] == "always 1e-06, added under the root"
    assert "as in Llama" in found.observations["f16"]["rounding"]
    assert "xhat_rounded=true" in found.contract
    assert found.contract in str(found)
    assert check(llama, suite="quick", **found.declaration).ok
    assert (
        normcheck.infer(lambda x, gamma, eps: x, "rms_norm", arrays="numpy", dtypes="f32", suite="jit").contract is None
    )


def test_the_report_has_each_failure_with_its_cause():
    (failure,) = check(lambda x, gamma, eps: rms_norm(x, numpy.ones(1), eps)).failures
    assert (failure["likely_cause"], sorted(failure["dtypes"])) == ("gamma_ignored", ["bf16", "f16", "f32"])
