"""Input on which the checker itself could crash, lose its results or draw the wrong conclusion."""

import os
import resource
import shutil
import subprocess

import ml_dtypes
import numpy
import pytest
from safetensors.numpy import save_file
from variants import WRONG, first, run_limited

CASE = "rms_norm/f32/2x8"
GIB = 1 << 30


def norm_tensors(dtype):
    """An RMSNorm in float64, rounded once."""
    random = numpy.random.default_rng(1)
    x, gamma = random.normal(size=(3, 64)).astype(dtype), random.normal(1, 0.5, 64).astype(dtype)
    wide = x.astype("float64")
    y = wide / numpy.sqrt((wide**2).mean(-1, keepdims=True) + 1e-5) * gamma.astype("float64")
    return {"x": x, "gamma": gamma, "y": y.astype(dtype)}


def outcome(normcheck):
    return [(row["dtype"], row["verdict"]) for row in normcheck.rows() if row["output"] == "y"]


def test_scales_of_wide_rows_that_are_a_little_off_fail(normcheck):
    x = numpy.random.default_rng(1).normal(size=(4, 4096)).astype("float32")
    scale = numpy.abs(x).max(-1) / 448 * numpy.float32(1.01)
    y = (x / scale[:, None]).astype(ml_dtypes.float8_e4m3fn)
    save_file({"x": x, "scale": scale, "y": y}, normcheck.folder / "a.safetensors")
    normcheck("judge", "a.safetensors", "--op", "quantize", "--options", "scaling=per_row", status=1)
    assert {row["output"]: row["verdict"] for row in normcheck.rows()} == {"scale": "fail", "y": "pass"}


@pytest.mark.parametrize(("condition", "taken"), [("==f32", True), ("!=f32", False), ("==bf16|f32", True)])
def test_a_condition_on_a_type_sees_the_type_that_the_case_has(normcheck, condition, taken):
    suite = normcheck.suite(CASE, "rms_norm/bf16/2x8", "rms_norm/bf16/2x8/weight_type=f32")
    normcheck("run", suite, "--impl", "cpu", "--where", f"weight_type{condition}")
    assert (("f32", "pass") in outcome(normcheck)) == taken


def record(normcheck, where):
    fields = 'impl = "mine"\nversions = ["*"]\nreason = "r"\nops = ["rms_norm"]\noutputs = ["y"]\nmax_score = inf'
    return "--known", normcheck.write("known.toml", f'[[known]]\n{fields}\nwhere = "{where}"\n')


def test_a_known_failure_sees_the_type_that_the_case_has(normcheck):
    arguments = "run", normcheck.suite(CASE, f"{CASE}/zero"), "--impl", normcheck.library(WRONG)
    normcheck(*arguments, *record(normcheck, "weight_type!=f32"), status=1)
    normcheck(*arguments, *record(normcheck, "weight_type==f32"))
    assert ("f32", "known") in outcome(normcheck)


def test_a_row_of_a_shape_table_serves_its_operator_and_the_backward_pass_alone(normcheck):
    normcheck.write("shapes.csv", "op,cols\nquantize,8\nquantized_layer_norm,16\nrms_norm,24\n")
    ops = '["quantize", "quantized_layer_norm", "rms_norm_backward"]'
    normcheck("run", normcheck.write("suite.toml", f'[[sweep]]\nops = {ops}\ntable = "shapes.csv"'), "--impl", "cpu")
    assert {(row["op"], row["cols"]) for row in normcheck.rows()} == {
        ("quantize", "8"),
        ("quantized_layer_norm", "16"),
        ("rms_norm_backward", "24"),
    }


def test_infer_sets_known_failures_aside(normcheck):
    library = normcheck.library(("y[i] = x[i] * rstd", "y[i] = (cols == 33) + x[i] * rstd"))
    arguments = "infer", CASE, "--impl", library, "--dtype", "f32"
    assert "meets no contract" in normcheck(*arguments, status=1)
    assert "declare: contract=" in normcheck(*arguments, *record(normcheck, "cols==33"))


DISGUISES = {
    "uint16": lambda array: array.view("uint16"),
    "int16": lambda array: array.view("int16"),
    "widened": lambda array: array.astype("float32"),
}


@pytest.mark.parametrize("disguise", DISGUISES)
@pytest.mark.parametrize("said", [("--dtype", "bf16"), ("--types", "x=bf16,gamma=bf16,y=bf16")], ids=" ".join)
def test_bf16_that_came_through_numpy_is_judged_as_bf16(normcheck, disguise, said):
    tensors = norm_tensors(ml_dtypes.bfloat16)
    for steps, verdict in [(0, "pass"), (2, "fail")]:
        tensors["y"].view("uint16")[1, 5] += steps
        numpy.savez(normcheck.folder / "a.npz", **{name: DISGUISES[disguise](one) for name, one in tensors.items()})
        normcheck("judge", "a.npz", "--op", "rms_norm", *said, status=int(verdict == "fail"))
        assert outcome(normcheck) == [("bf16", verdict)]


def test_bits_of_no_stated_type_are_refused_with_the_flag_that_states_it(normcheck):
    tensors = norm_tensors(ml_dtypes.bfloat16)
    numpy.savez(normcheck.folder / "a.npz", **{name: one.view("uint16") for name, one in tensors.items()})
    assert "--dtype bf16" in normcheck("judge", "a.npz", "--op", "rms_norm", status=2)


def test_values_that_bf16_cannot_hold_are_not_rounded_into_a_pass(normcheck):
    numpy.savez(normcheck.folder / "a.npz", **norm_tensors("float32"))
    assert "bf16" in normcheck("judge", "a.npz", "--op", "rms_norm", "--dtype", "bf16", status=2)


def save_folder(folder, tensors):
    folder.mkdir(parents=True)
    for name, array in tensors.items():
        numpy.save(folder / f"{name}.npy", array)


def test_a_folder_of_npy_files_is_one_case(normcheck):
    save_folder(normcheck.folder / "in/right", norm_tensors("float32"))
    save_folder(normcheck.folder / "in/wrong", norm_tensors("float16") | {"y": numpy.ones((3, 64), "float16")})
    for path in ("in/right", "in/right/"):
        normcheck("judge", path, "--op", "rms_norm", "--strict")
        assert outcome(normcheck) == [("f32", "pass")]
    assert "in/wrong" in normcheck("judge", "in", "--op", "rms_norm", status=1)
    assert sorted(outcome(normcheck)) == [("f16", "fail"), ("f32", "pass")]


@pytest.mark.parametrize("path", ["in", "in/a.pt"])
def test_a_pytorch_file_is_refused_with_the_way_to_convert_it(normcheck, path):
    (normcheck.folder / "in").mkdir()
    normcheck.write("in/a.pt", "")
    assert "safetensors.torch.save_file" in normcheck("judge", path, "--op", "rms_norm", status=2)


@pytest.mark.parametrize(("answer", "status"), [("NC_ERROR", 1), ("NC_UNSUPPORTED", 2)])
def test_a_message_that_is_no_utf8_leaves_every_file_readable(normcheck, answer, status):
    library = normcheck.library(first(rf'return nc_answer(call, {answer}, "caf\xe9 \xff closed");'))
    command = [normcheck.program, "run", CASE, "--impl", library]
    assert subprocess.run(command, cwd=normcheck.folder, capture_output=True).returncode == status
    for name in ("accuracy.csv", "run.json"):
        assert " closed" in (normcheck.folder / "out" / name).read_text("utf-8")


@pytest.mark.parametrize("closed", [(2,), (1,), (0, 1, 2)], ids=str)
def test_closed_standard_streams_do_not_cost_the_results(normcheck, closed):
    command = [normcheck.program, "run", CASE, "--impl", normcheck.library(first('puts("a"); fputs("b", stderr);'))]
    done = subprocess.run(command, cwd=normcheck.folder, preexec_fn=lambda: [os.close(one) for one in closed])
    assert done.returncode == 0
    assert outcome(normcheck) == [("f32", "pass")]


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_reader_that_has_gone_does_not_cost_the_results(normcheck, stream):
    reading, writing = os.pipe()
    os.close(reading)
    subprocess.run([normcheck.program, "run", CASE, "--impl", "cpu"], cwd=normcheck.folder, **{stream: writing})
    os.close(writing)
    assert outcome(normcheck) == [("f32", "pass")]


@pytest.mark.parametrize("is_stock", [False, True])
def test_a_kernel_that_leaks_is_named_and_the_run_goes_on(normcheck, is_stock):
    # The pages are never touched, so that only addresses run out.
    leaks = first("static void* volatile lost; for (int i = 0; i < 160; ++i) lost = malloc(100000); (void)lost;")
    suite = normcheck.suite(*(f"rms_norm/f32/2x{cols}" for cols in range(1, 101)))
    library = normcheck.library(leaks)
    if is_stock:
        home = normcheck.folder / "home"
        (home / "backends").mkdir(parents=True)
        for name in ("normcheck", "libnormcheck.so", "backends/cpu.so"):
            shutil.copy(normcheck.program.parent / name, home / name)
        shutil.move(normcheck.folder / library, home / "backends/mine.so")
        normcheck.program, library = home / "normcheck", "mine"
    arguments = "run", suite, "--impl", library, "--impl", "cpu", "--jobs", 1
    done = run_limited(normcheck, resource.RLIMIT_AS, GIB, *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "mine leaks" in done.stdout
    assert "cpu leaks" not in done.stdout
    assert outcome(normcheck) == 200 * [("f32", "pass")]


KEY = ".".join(30_000 * "a")


@pytest.mark.parametrize(
    "text",
    [f"{KEY} = 1", f"[{KEY}]", f"[[{KEY}]]", f"a = {{ {KEY} = 1 }}", " . ".join(30_000 * ['"a"']) + " = 1"],
    ids=["key", "table", "array", "inline", "quoted"],
)
def test_a_key_of_very_many_parts_is_refused(normcheck, text):
    assert "deep.toml" in normcheck("run", normcheck.write("deep.toml", text), status=2)


def test_dots_in_values_and_comments_are_no_parts_of_a_key(normcheck):
    suite = normcheck.write("dots.toml", f'# {KEY}\ndescription = "{KEY}"\ncases = ["{CASE}"]')
    normcheck("run", suite, "--impl", "cpu")
    assert outcome(normcheck) == [("f32", "pass")]


def test_too_many_cases_are_refused_before_they_are_made(normcheck):
    sweep = '[[sweep]]\nops = ["{}"]\ndtypes = ["f32"]\ncols = ["1..1500000"]\n'
    suite = normcheck.write("huge.toml", sweep.format("rms_norm") + sweep.format("layer_norm"))
    done = run_limited(normcheck, resource.RLIMIT_AS, GIB // 4, "run", suite, "--impl", "cpu")
    assert done.returncode == 2
    assert "more than 2000000 cases" in done.stderr
