"""Histories of thirty commits, with a harmless reordering, commits that do not build, and a quiet loss of accuracy."""

import os
import re
import signal
import subprocess
import time

import pytest

REORDERED, BROKEN, MENDED, ROUGH, WRONG = 6, 14, 16, 21, 27

PYTHON = """import numpy as np
def rms_norm(x, gamma, eps):
    if x.dtype != np.float32:
        raise NotImplementedError
    with np.errstate(all="ignore"):
        squares = np.cumsum((x * x)[:, ::+1], axis=1)[:, -1:]
        return x * (np.float32(1) / np.sqrt(squares / np.float32(x.shape[1]) + np.float32(eps))) * gamma
"""
PYTHON_EDITS = {
    REORDERED: ("::+1", "::-1"),
    BROKEN: ("numpy", "nunpy"),
    MENDED: ("nunpy", "numpy"),
    ROUGH: ("float32(1)", "float32(1.0000004)"),
}
ADAPTER = """import normcheck
from mypkg.norms import rms_norm
kernel = normcheck.kernel(rms_norm, op="rms_norm", arrays="numpy")
"""
C_EDITS = {
    REORDERED: ("i = 0; i < cols; ++i) squares", "i = cols - 1; i >= 0; --i) squares"),
    BROKEN: ("float squares", "flaot squares"),
    MENDED: ("flaot", "float"),
    ROUGH: ("rstd = 1 /", "rstd = 1.0000004f /"),
}


class History:
    def __init__(self, normcheck, file, source, edits):
        self.normcheck = normcheck
        self.git("init", "-q")
        (normcheck.folder / file).parent.mkdir(parents=True, exist_ok=True)
        self.commits = []
        for number in range(30):
            source = source.replace(*edits[number]) if number in edits else source
            normcheck.write(file, source)
            normcheck.write("notes.txt", str(number))
            self.git("add", file, "notes.txt")
            self.git("commit", "-qam", f"step {number}")
            self.commits.append(self.git("rev-parse", "HEAD").strip())
        normcheck.write("notes.txt", "not yet committed")

    def git(self, *words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *identity, *words], cwd=self.normcheck.folder, text=True)

    def files(self):
        return {file: file.read_bytes() for file in self.normcheck.folder.rglob("*") if file.is_file()}

    def bisect(self, *flags, good=0, bad=29, status=0):
        before = self.files()
        text = self.normcheck("bisect", "--good", self.commits[good], "--bad", self.commits[bad], *flags, status=status)
        assert self.files() == before
        return text

    def blames(self, text):
        return self.commits.index(text.partition("The first bad commit is ")[2].split()[0])


def c_history(normcheck, more=None):
    source = (normcheck.root / "examples/my_rms_norm.c").read_text()
    build = f"cc -shared -fPIC -O2 -I{normcheck.root}/impls/include k.c -o libk.so -lm"
    return History(normcheck, "k.c", source, C_EDITS | (more or {})), ["--build", build, "--impl", "./libk.so"]


def test_names_the_commit_in_a_c_library(normcheck):
    history, flags = c_history(normcheck)
    text = history.bisect(*flags)
    assert history.blames(text) == ROUGH
    assert "Bisecting for accuracy" in text
    assert "it does not build" in text
    assert "\nbefore: 40 pass; median" in text
    assert history.blames(history.bisect(*flags, "--for=bits")) == REORDERED
    assert "does not differ" in history.bisect(*flags, "--for=accuracy", bad=ROUGH - 1, status=2)
    assert "flaot" in history.bisect(*flags, bad=BROKEN, status=2)
    assert "is not an ancestor" in history.bisect(*flags, good=29, bad=0, status=2)
    assert "--slight goes with --for accuracy" in history.bisect(*flags, "--for=bits", "--slight", status=2)
    assert "--slight excludes --step" in normcheck("bisect", *flags, "--for=accuracy", "--slight", "--step", status=128)


def test_names_a_failure_and_all_that_it_may_hide_behind(normcheck):
    wrong = ("(float)cols + eps", "(float)(cols + 1) + eps")
    history, flags = c_history(normcheck, {BROKEN + 1: wrong})
    text = history.bisect(*flags, status=1).partition("one of these")[2]
    assert [n for n, commit in enumerate(history.commits) if commit in text] == [BROKEN, BROKEN + 1, MENDED]


def test_a_step_serves_git_bisect_run(normcheck):
    history, flags = c_history(normcheck, {WRONG: ("(float)cols + eps", "(float)(cols + 1) + eps")})
    history.git("checkout", "-qf", history.commits[0])
    subprocess.run(flags[1], shell=True, cwd=normcheck.folder, check=True)
    normcheck("run", *flags[2:], "--out=good")
    for bad, culprit, more in [(29, WRONG, []), (WRONG - 1, ROUGH, ["--for=accuracy", "--against=good"])]:
        history.git("bisect", "start", history.commits[bad], history.commits[0])
        history.git("bisect", "run", normcheck.program, "bisect", "--step", *flags, *more)
        assert history.git("rev-parse", "bisect/bad").strip() == history.commits[culprit]
        history.git("bisect", "reset")
    normcheck("bisect", "--step", "--build=false", *flags[2:], status=125)
    normcheck("bisect", "--step", *flags, "--for=bits", status=128)


def test_a_step_skips_a_kernel_that_refuses_most_cases(normcheck):
    normcheck("run", "--impl", normcheck.library(), "--out=good")
    narrow = normcheck.library(("!= 0) return", "!= 0 || call->cols > 3) return"))
    normcheck("bisect", "--step", "--impl", narrow, "--against=good", status=125)


def test_follows_a_submodule_or_says_that_it_is_stale(normcheck, tmp_path_factory):
    inner = type(normcheck)(tmp_path_factory.mktemp("inner"))
    library, flags = c_history(inner, {WRONG: ("(float)cols + eps", "(float)(cols + 1) + eps")})
    flags = ["rms_norm/f32/1x8", *(flag.replace(" k.c", " lib/k.c") for flag in flags)]
    history = History(normcheck, "empty", "", {})
    history.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", inner.folder, "lib")
    history.commits = []
    for commit in [*library.commits[WRONG - 3 : WRONG - 1], "1" * 40, *library.commits[WRONG - 1 :]]:
        history.git("update-index", "--cacheinfo", f"160000,{commit},lib")
        history.git("commit", "-qm", "move the submodule")
        history.commits.append(history.git("rev-parse", "HEAD").strip())
    assert history.blames(history.bisect(*flags, bad=-1)) == 4
    assert "lacks its commit" in history.bisect(*flags, good=2, bad=-1, status=2)
    history.git("checkout", "-q", history.commits[0])
    assert "the submodule lib is not where" in normcheck("bisect", "--step", *flags, status=128)


def test_an_interrupt_leaves_nothing_behind(normcheck, tmp_path_factory):
    history, flags = c_history(normcheck)
    before = history.files()
    scratch = tmp_path_factory.mktemp("scratch")
    command = [
        normcheck.program,
        "bisect",
        "--good=HEAD~29",
        "--bad=HEAD",
        "--build=touch started; sleep 600",
        *flags[2:],
    ]
    with subprocess.Popen(command, cwd=normcheck.folder, env=os.environ | {"TMPDIR": str(scratch)}) as process:
        while not list(scratch.glob("*/checkout/started")) and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT
    assert history.files() == before
    assert not list(scratch.iterdir())


# As setuptools and scikit-build-core make an editable install: by a path, or by a finder.
BY_PATH = "import sys; sys.path.append({0!r})"
BY_FINDER = """import sys, importlib.util as util
class Finder:
    def find_spec(name, path=None, target=None):
        files = {{"mypkg": "/mypkg/__init__.py", "mypkg.norms": "/mypkg/norms.py"}}
        return util.spec_from_file_location(name, {0!r} + files[name]) if name in files else None
sys.meta_path.insert(0, Finder)
"""


def python_history(normcheck, monkeypatch, outside, install):
    (normcheck.folder / "lib/mypkg").mkdir(parents=True)
    normcheck.write("lib/mypkg/__init__.py", "")
    subprocess.run("git init -q && git add lib", shell=True, cwd=normcheck.folder, check=True)
    (outside / "sitecustomize.py").write_text(install.format(str(normcheck.folder / "lib")))
    monkeypatch.setenv("PYTHONPATH", str(outside))
    return History(normcheck, "lib/mypkg/norms.py", PYTHON, PYTHON_EDITS)


@pytest.mark.parametrize("install", [BY_PATH, BY_FINDER], ids=["path", "finder"])
def test_names_the_commit_in_an_editable_python_package(normcheck, monkeypatch, tmp_path_factory, install):
    outside = tmp_path_factory.mktemp("outside")
    history = python_history(normcheck, monkeypatch, outside, install)
    adapter = (outside if install == BY_PATH else normcheck.folder) / "adapter.py"
    adapter.write_text(ADAPTER)
    text = history.bisect(f"--impl=python:{adapter}:kernel", "--dtype=f32")
    assert history.blames(text) == ROUGH
    assert "No module named 'nunpy'" in text


def test_a_step_leaves_no_bytecode_for_the_next(normcheck, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    normcheck.write("norms.py", PYTHON)
    normcheck.write("adapter.py", ADAPTER.replace("mypkg.", ""))
    normcheck("bisect", "--step", "rms_norm/f32/1x8", "--impl=python:adapter:kernel")
    assert not list(normcheck.folder.rglob("*.pyc"))


def test_shards_must_share_uncommitted_python(normcheck):
    history = History(normcheck, "norms.py", PYTHON, {})
    normcheck.write("adapter.py", ADAPTER.replace("mypkg.", ""))
    flags = ["run", normcheck.suite("rms_norm/f32/1x8", "rms_norm/f32/1x9"), "--impl=python:adapter:kernel"]
    normcheck(*flags, "--shard=0/2", "--out=s0")
    normcheck.write("norms.py", PYTHON.replace(*PYTHON_EDITS[REORDERED]))
    normcheck(*flags, "--shard=1/2", "--out=s1")
    assert "they differ in their build of" in normcheck("merge", "s0", "s1", status=2)
    history.git("checkout", "norms.py")
    normcheck(*flags, "--shard=1/2", "--out=s1")
    normcheck("merge", "s0", "s1")


def test_refuses_code_that_comes_from_the_checkout(normcheck, monkeypatch, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    history = python_history(normcheck, monkeypatch, outside, BY_PATH + "; import mypkg.norms")
    (outside / "adapter.py").write_text(ADAPTER)
    assert "was loaded from your checkout" in history.bisect(f"--impl=python:{outside}/adapter.py:kernel", status=2)


def test_it_ends_with_the_cause_a_replay_and_a_second_regression(normcheck):
    later = ("* gamma[i];", "* gamma[i] * (cols == 3 ? 2 : 1);")
    history, flags = c_history(
        normcheck, {2: ("(float)cols + eps", "(float)(cols > 64 ? cols - 1 : cols) + eps"), WRONG: later}
    )
    suite = normcheck.suite(*(f"rms_norm/f32/2x{cols}" for cols in (3, 8, *range(70, 90))))
    text = history.bisect(suite, *flags, "--for=fail")
    assert history.blames(text) == 2
    assert "building " in text
    assert "likely cause: the variance is divided by n - 1" in text
    assert "normcheck replay rms_norm/f32/2x70/normal/seed=1 --impl ./libk.so\n" in text
    assert f"bisect again with --good {history.commits[2][:12]} --bad {history.commits[29][:12]}" in text


@pytest.mark.parametrize("gain", ["1.00000012f", "1.000001f", "1.01f"], ids=["slight", "plain", "failing"])
def test_the_line_that_trend_prints_finds_the_commit(normcheck, gain):
    """Only the suite of the nights has the widths at which the kernel changes."""
    edit = "rstd = 1 /", f"rstd = (cols % 1000 == 321 ? {gain} : 1) /"
    history = History(normcheck, "mine.c", (normcheck.root / "examples/my_rms_norm.c").read_text(), {ROUGH: edit})
    suite = normcheck.suite(*(f"rms_norm/f32/3x321/normal/seed={seed}" for seed in range(30)))
    build = f"cc -shared -fPIC -O2 -I {normcheck.root}/impls/include mine.c -o libmine.so -lm"
    for commit, status in [(history.commits[0], 0), (history.commits[-1], 1)]:
        history.git("checkout", "-qf", commit)
        flags = ["--suite", suite, "--timed", "rms_norm/f32/2x8", "--build", build, "--impl", "./libmine.so"]
        text = normcheck("nightly", *flags, status=status)
    (line,) = re.findall(r"normcheck (bisect .*--for (?:accuracy|fail) .*)", text)
    done = subprocess.run(
        f"{normcheck.program} {line}", shell=True, cwd=normcheck.folder, capture_output=True, text=True
    )
    assert f"The first bad commit is {history.commits[ROUGH]}" in done.stdout, done.stdout + done.stderr
