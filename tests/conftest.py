"""Runs the built program as a user would."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BUILD = Path(os.environ.get("NORMCHECK_BUILD", ROOT / "build"))


os.environ["NORMCHECK_PYTHON"] = sys.executable
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Test files run side by side, and a thread that spins takes the core of the one that it waits for.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"


def pytest_sessionfinish(session):
    """A file that has skipped anything must not show as passed."""
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        session.exitstatus = 77


class Session:
    """A user in an empty folder."""

    root = ROOT
    program = BUILD / "normcheck"
    specimens = BUILD / "specimens" / "specimens.so"

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, status=0):
        done = subprocess.run([self.program, *map(str, arguments)], cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def on_peers(self, *arguments):
        """A fault in another's library that has no record yet is a finding. The test is skipped, and names it."""
        done = subprocess.run([self.program, *map(str, arguments)], cwd=self.folder, capture_output=True, text=True)
        failures = self.manifest()["failures"] if done.returncode == 1 else []
        if failures and all(one["impl"] != "cpu" for one in failures):
            pytest.skip("FINDING: " + "; ".join(f"{one['impl']} on {one['smallest']}" for one in failures))
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def on_specimens(self, *names):
        return ["--impl", self.specimens, *(f"--impl=specimens/{name}" for name in names)]

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return name

    def suite(self, *cases):
        return self.write("suite.toml", f"cases = {json.dumps(cases)}")

    def rows(self, name="out/accuracy.csv"):
        with open(self.folder / name, newline="") as file:
            return list(csv.DictReader(file, strict=True))

    def manifest(self):
        return json.loads((self.folder / "out/run.json").read_text())

    def library(self, *edits, name="libmine.so", example="my_rms_norm.c"):
        """The example library, with each (old, new) replaced in its source."""
        source = (ROOT / "examples" / example).read_text()
        for old, new in edits:
            assert old in source
            source = source.replace(old, new)
        return self.compile(self.write("mine.c", source), name)

    def compile(self, source, name="libmine.so"):
        flags = ["-std=c99", "-pedantic", "-Wall", "-shared", "-fPIC", "-O2", f"-I{ROOT}/impls/include"]
        subprocess.run(["cc", *flags, source, "-o", name, "-lm"], cwd=self.folder, check=True)
        return f"./{name}"


@pytest.fixture
def seeded_torch():
    pytest.importorskip("torch").manual_seed(0)


@pytest.fixture
def normcheck(tmp_path):
    return Session(tmp_path)


@pytest.fixture
def command(normcheck):
    """The same, for tests that import the package."""
    return normcheck
