"""dump, judge and saved inputs. The files are read and written by NumPy and by the safetensors package."""

import json
import subprocess
import sys
import zipfile

import ml_dtypes
import numpy
import pytest
from safetensors.numpy import load_file, save_file

X = numpy.linspace(-2, 3, 48, dtype="float32").reshape(2, 3, 8) ** 3
GAMMA = numpy.linspace(0.5, 2, 8, dtype="float32")
TYPES = {"f32": "float32", "f16": "float16", "bf16": ml_dtypes.bfloat16}


def rms_norm(x, gamma, eps=1e-5):
    wide = x.astype("float64")
    return (wide / numpy.sqrt((wide**2).mean(-1, keepdims=True) + eps) * gamma.astype("float64")).astype(x.dtype)


TENSORS = {"x": X, "gamma": GAMMA, "y": rms_norm(X, GAMMA)}


def verdicts(normcheck, output="y"):
    return [(row["verdict"], row["cause"]) for row in normcheck.rows() if row["output"] == output]


def dump(normcheck, *flags):
    suite = normcheck.suite(*(f"rms_norm/{dtype}/3x{cols}/near_eps/eps=1e-6" for dtype in TYPES for cols in (1, 9)))
    normcheck("dump", suite, "--out", "in", *flags)
    return [
        (normcheck.folder / "in" / case["file"], case)
        for case in json.loads((normcheck.folder / "in/cases.json").read_text())["cases"]
    ]


def add_safetensors(path, case):
    tensors = load_file(path)
    save_file(tensors | {"y": rms_norm(**tensors, eps=case["options"]["eps"])}, path)


def add_npz(path, case):
    tensors = {name: array.view(TYPES[case["inputs"][name]["dtype"]]) for name, array in numpy.load(path).items()}
    numpy.savez_compressed(path, **tensors, y=rms_norm(**tensors, eps=case["options"]["eps"]))


def add_raw(path, case):
    listed = json.loads(path.read_text())["tensors"]
    x, gamma = (
        numpy.fromfile(path.parent / listed[name]["file"], TYPES[listed[name]["dtype"]]).reshape(listed[name]["shape"])
        for name in ("x", "gamma")
    )
    rms_norm(x, gamma, case["options"]["eps"]).tofile(path.parent / listed["y"]["file"])


@pytest.mark.parametrize(("form", "add"), [("safetensors", add_safetensors), ("npz", add_npz), ("raw", add_raw)])
def test_a_dump_with_its_outputs_passes_and_one_without_fails(normcheck, form, add):
    cases = dump(normcheck, "--format", form)
    for entry in cases[1:]:
        add(*entry)
    assert f"in in/{cases[0][0].name}" in normcheck("judge", "in", status=1)
    assert sorted(verdicts(normcheck)) == [("fail", "missing from the file")] + 5 * [("pass", "")]
    add(*cases[0])
    normcheck("judge", "in")
    assert {row["case"] for row in normcheck.rows()} == {case["case"] for _, case in cases}
    normcheck("judge", cases[3][0])
    assert {row["case"] for row in normcheck.rows()} == {cases[3][1]["case"]}
    cases[2][0].unlink()
    normcheck("judge", "in", status=1)
    assert "holds a dump already" in normcheck("dump", "jit", "--out", "in", status=2)


def test_the_example_passes_a_whole_suite(normcheck):
    normcheck("dump", "jit", "--op", "rms_norm", "--dtype", "f32", "--format", "npz", "--out", "in")
    subprocess.run([sys.executable, normcheck.root / "examples/add_outputs.py", normcheck.folder / "in"], check=True)
    normcheck("judge", "in")
    assert verdicts(normcheck).count(("pass", "")) > 60


def test_a_dump_keeps_its_declaration(normcheck):
    flags = [
        "--where",
        "cols%4==0",
        "--options",
        "zero_centered=true",
        "--types",
        "gamma=f32",
        "--accumulates",
        "y",
        "--overwrites",
        "x",
    ]
    for path, case in dump(normcheck, *flags):
        tensors = load_file(path)
        assert tensors["x"].shape[1] % 4 == 0
        assert tensors["gamma"].dtype == "float32"
        y = tensors["y"].astype("float32") + rms_norm(
            tensors["x"].astype("float32"), 1 + tensors["gamma"], case["options"]["eps"]
        )
        save_file(tensors | {"y": y.astype(tensors["y"].dtype), "x": 0 * tensors["x"]}, path)
    normcheck("judge", "in")


def test_a_changed_input_fails(normcheck):
    for path, _ in dump(normcheck):
        tensors = load_file(path)
        save_file(tensors | {"x": 0 * tensors["x"], "y": 0 * tensors["x"]}, path)
    normcheck("judge", "in", status=1)
    assert set(verdicts(normcheck)) == {("fail", "input modified")}


def test_every_form_of_one_file_gives_the_same_rows(normcheck):
    folder = normcheck.folder
    save_file(TENSORS, folder / "a.safetensors", {"op": "rms_norm"})
    normcheck("judge", "a.safetensors")
    expected = normcheck.rows()
    numpy.savez_compressed(folder / "b.npz", **TENSORS, eps=1e-5, note=numpy.array([{}]))
    numpy.savez(
        folder / "c.npz", **{name: numpy.asfortranarray(array).astype(">f4") for name, array in TENSORS.items()}
    )
    numpy.savez(folder / "d.npz", input=X, weight=GAMMA, x=TENSORS["y"])
    (folder / "all.bin").write_bytes(b"".join(array.tobytes() for array in TENSORS.values()))
    offsets = {"x": 0, "gamma": X.nbytes, "y": X.nbytes + GAMMA.nbytes}
    listed = {
        name: {"file": "all.bin", "dtype": "f32", "shape": array.shape, "offset": offsets[name]}
        for name, array in TENSORS.items()
    }
    normcheck.write("e.json", "\ufeff" + json.dumps({"tensors": listed}))
    for name in ("b.npz", "c.npz", "d.npz", "e.json"):
        normcheck("judge", name, "--op", "rms_norm", "--names", "x=input,gamma=weight,y=x" if name == "d.npz" else "")
        assert normcheck.rows() == expected


def test_what_is_named_and_not_there_is_no_pass(normcheck):
    numpy.savez(normcheck.folder / "a.npz", **TENSORS, inverse=numpy.zeros(6, "float32"), zero_centered=False)
    judge = ["judge", "a.npz", "--op", "rms_norm"]
    normcheck(*judge)
    assert "without its" not in normcheck(*judge, "--names", "rstd=inverse", status=1)
    assert "did you mean 'inverse'" in normcheck(*judge, "--names", "rstd=invers", status=2)
    assert "did you mean 'rstd'" in normcheck(*judge, "--names", "rsdt=inverse", status=2)
    assert "NOTHING WAS JUDGED of bf16" in normcheck(*judge, "--dtype", "f32,bf16", status=2)
    assert "without its inverse" in normcheck(*judge, "--options", "eps=1", status=1)


def test_numpys_fp8_needs_its_type_said(normcheck):
    numpy.savez(normcheck.folder / "a.npz", x=X, scale=numpy.float32(1), y=X.astype(ml_dtypes.float8_e4m3fn))
    assert "--types y=e4m3" in normcheck("judge", "a.npz", "--op", "quantize", status=2)
    normcheck("judge", "a.npz", "--op", "quantize", "--types", "y=e4m3")
    normcheck("judge", "a.npz", "--op", "quantize", "--types", "y=e5m2", status=1)


def test_saved_tensors_are_a_suites_inputs(normcheck):
    numpy.savez(normcheck.folder / "layer.npz", hidden=X, gamma=GAMMA)
    suite = normcheck.write(
        "suite.toml",
        """
[[saved]]
files = "layer.npz"
names = { x = "hidden" }
ops = ["rms_norm", "rms_norm_backward"]
dtypes = ["f32", "bf16"]
options = { eps = 1e-6 }
""",
    )
    normcheck("run", suite, "--impl", "cpu")
    rows = normcheck.rows()
    assert {(row["op"], row["dtype"], row["inputs"], row["verdict"]) for row in rows} == {
        (op, dtype, "saved", "pass") for op in ("rms_norm", "rms_norm_backward") for dtype in ("f32", "bf16")
    }
    case = next(row["case"] for row in rows if row["dtype"] == "f32")
    assert "0.5 0.7142857" in normcheck("replay", case, "--impl", "cpu", "--from", suite)
    assert "name their suite with --from" in normcheck("replay", case, "--impl", "cpu", status=2)
    normcheck("dump", case, "--from", suite, "--out", "in")
    path = normcheck.folder / "in/00001.safetensors"
    assert (load_file(path)["x"].ravel() == X.ravel()).all()
    add_safetensors(path, {"options": {"eps": 1e-6}})
    normcheck("judge", "in")


def safetensors(header, data=b""):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(shape, end):
    return {"dtype": "F32", "shape": shape, "data_offsets": [0, end]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.safetensors", b"\1\2", "the file is cut off"),
        ("a.safetensors", b"just some text", "it is no safetensors file"),
        ("a.safetensors", safetensors({"x": entry([2**40], 2**42)}), "tensor x: the file is cut off"),
        ("a.safetensors", safetensors({"x": entry([2**62, 4], 0)}), "is impossible"),
        ("a.safetensors", safetensors({"x": entry([3], 8)}, bytes(8)), "f32 3 takes 12 bytes, but its offsets span 8"),
        ("a.safetensors", safetensors({"x": entry([2], 8), "y": entry([2], 8)}, bytes(8)), "overlaps"),
        ("a.safetensors", safetensors({"q": entry([2], 8)}, bytes(8)), "x is missing; the tensors are: q"),
        ("a.npz", b"PK\3\4 and no more", "cut off, or no zip archive"),
        ("a.json", b'{"tensors": {"x": {"file": "a.json", "dtype": "f32", "shape": [99]}}}', "but f32 99 takes 396"),
        ("a.json", b'{"tensors": ', "its JSON is broken"),
        ("a.json", b'{"version": 2}', "it has version 2"),
        ("a.pt", b"", "safetensors.torch.save_file(torch.load("),
        ("a.bin", b"", "must end in one of .safetensors, .npz, .json"),
    ],
    ids=range(13),
)
def test_a_bad_file_is_named_with_its_cause(normcheck, name, content, message):
    (normcheck.folder / name).write_bytes(content)
    text = normcheck("judge", name, "--op", "rms_norm", status=2)
    assert text.startswith(f"normcheck: {name}: ")
    assert message in text


def test_an_array_that_lies_about_its_size_or_holds_objects_is_refused(normcheck):
    header = b"{'descr': '<f4', 'fortran_order': False, 'shape': (1099511627776,)}\n"
    with zipfile.ZipFile(normcheck.folder / "a.npz", "w") as archive:
        archive.writestr("x.npy", b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header)
    assert "takes 4398046511104 bytes, but it has 0" in normcheck("judge", "a.npz", "--op", "rms_norm", status=2)
    numpy.savez(normcheck.folder / "b.npz", x=numpy.array([{}]))
    assert "x has the type '|O'" in normcheck("judge", "b.npz", "--op", "rms_norm", status=2)


def test_a_mask_is_saved_as_booleans(normcheck):
    lines = ["version = 1", 'outputs = ["y"]', 'formula = "y = where(mask, x, 0)"', "[inputs]"]
    formula = normcheck.write("masked.toml", "\n".join([*lines, 'x = "rows cols"', 'mask = "rows cols: bool"']))
    for y, status in ((numpy.maximum(X[0], 0), 0), (X[0], 1)):
        save_file({"x": X[0], "mask": X[0] > 0, "y": y}, normcheck.folder / "masked.safetensors")
        normcheck("judge", "masked.safetensors", "--op", formula, status=status)
