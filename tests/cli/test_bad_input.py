"""Mistakes end with status 2, and a message with the place, the cause and the nearest valid name."""

import resource
import shutil
import signal
import subprocess

import pytest


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("rnu", "unknown command 'rnu'; did you mean 'run'?"),
        ("run qiuck", "unknown suite 'qiuck'; did you mean 'quick'?"),
        ("run nowhere.toml", "nowhere.toml: cannot read it"),
        ("run --dtyp f32", "run: unknown flag '--dtyp'; did you mean '--dtype'?"),
        ("run --dtype fp32", "--dtype: unknown dtype 'fp32'; did you mean 'f32'?"),
        ("run --op rmsnorm", "--op: unknown operator 'rmsnorm'; did you mean 'rms_norm'?"),
        ("run --op rms_norm --dtype u8", "--dtype u8 selects no case of quick"),
        ("run --impl ondnn", "--impl: unknown back end or kernel 'ondnn'; did you mean 'onednn'?"),
        ("run --impl cpu/scaler", "did you mean 'cpu/scalar'?"),
        ("run --impl ./libnone.so", "./libnone.so: there is no such file"),
        ("run --impl onednn --op cross_entropy", "onednn has no kernel for the chosen cases"),
        ("run --contract lama", "did you mean 'llama'?"),
        ("run --supports stride", "did you mean 'strides'?"),
        ("run --jobs 0", "--jobs: 0 is not between 1 and 1024"),
        ("run --timeout soon", "--timeout: 'soon' is not a number"),
        ("run --out /dev/null/out", "/dev/null/out: cannot write there"),
        ("replay", "case is required"),
        ("replay layer_norm/f32/4x4/ofset=1", "did you mean 'offset'?"),
        ("replay layer_norm/f32/4000000x4000000", "GiB of memory"),
        ("replay cross_entropy/f32/2x4/label=9", "label=9 is out of range"),
    ],
)
def test_a_mistake_on_the_command_line(normcheck, arguments, message):
    assert message in normcheck(*arguments.split(), status=2)
    assert not (normcheck.folder / "out").exists()


SWEEP = '[[sweep]]\nops = ["layer_norm"]\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SWEEP + "cols = [1, 2", "s.toml:3:"),
        (SWEEP + "colls = [8]", "s.toml:3:9: unknown key 'colls'; did you mean 'cols'?"),
        (SWEEP + "cols = [8, 0]", "s.toml:3:12: cols: 0 is not between 1"),
        (SWEEP + "cols = []", "s.toml:3:8: 'cols' is empty"),
        (
            SWEEP + 'cols = 8\ninputs = ["nromal"]',
            "s.toml:4:11: inputs: unknown input family 'nromal'; did you mean 'normal'?",
        ),
        (SWEEP + "cols = 8\noptions = { epsi = 1 }", "s.toml:4:20: unknown option 'epsi'; did you mean 'eps'?"),
        (SWEEP + 'cols = 8\ndtypes = ["u8"]', "s.toml:4:11: dtypes: layer_norm has no dtype u8"),
        (SWEEP + 'cols = "1..9999"\nrows = "1..9999"', "more than 2000000 cases"),
        (SWEEP, "s.toml:1:1: a sweep needs exactly one of cols, shapes and table"),
        ('include = ["s.toml"]', "includes itself"),
        ("version = 2", "reads version 1, not version 2"),
        ("", "it has no [[sweep]]"),
    ],
)
def test_a_mistake_in_a_suite(normcheck, text, message):
    assert message in normcheck("run", normcheck.write("s.toml", text), status=2)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("normcheck_library(void)", "other(void)"), "exports no function normcheck_library"),
        (("NC_ABI_VERSION", "7"), "it has ABI version 7"),
        (('.op = "rms_norm"', '.op = "rms_nrom"'), "kernel 0: unknown operator 'rms_nrom'; did you mean 'rms_norm'?"),
        ((".run = run", '.run = run, .contract = "lane=8"'), "did you mean 'lanes'?"),
        (("return &library;", "__builtin_trap(); return &library;"), "while it was loading: killed by SIG"),
    ],
)
def test_a_mistake_in_a_library(normcheck, edit, message):
    said = normcheck("run", "--impl", normcheck.library(edit), status=2)
    assert "./libmine.so" in said
    assert message in said


def test_a_broken_back_end_of_our_own_is_no_pass(normcheck):
    shutil.copytree(normcheck.program.parent / "backends", normcheck.folder / "backends")
    normcheck.program = shutil.copy(normcheck.program, normcheck.folder)
    normcheck.write("backends/cpu.so", "cut off")
    assert "cpu.so: it does not load" in normcheck("run", normcheck.suite("layer_norm/f32/1x4"), status=2)


def test_nothing_judged_is_no_pass(normcheck):
    mine = normcheck.library()
    suite = normcheck.suite("rms_norm/bf16/1x4")
    assert "NOTHING WAS JUDGED" in normcheck("run", suite, "--impl", mine, status=2)
    assert "NOTHING WAS JUDGED of mine" in normcheck("run", suite, "--impl", mine, "--impl", "cpu", status=2)


def test_a_full_disk_leaves_the_old_files_whole(normcheck):
    normcheck("run", normcheck.suite("rms_norm/f32/1x4"), "--impl", "cpu")
    before = {file.name: file.read_bytes() for file in (normcheck.folder / "out").iterdir()}

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    command = [normcheck.program, "run", "--impl", "cpu", "--op", "dequantize"]
    done = subprocess.run(command, cwd=normcheck.folder, preexec_fn=limit_files, capture_output=True, text=True)
    assert (done.returncode, "accuracy.csv: cannot write it" in done.stderr) == (2, True)
    assert {file.name: file.read_bytes() for file in (normcheck.folder / "out").iterdir()} == before | {".journal": b""}
