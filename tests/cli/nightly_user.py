"""normcheck nightly, called from a user's own folder."""

import subprocess
from xml.etree import ElementTree

CASES = [f"rms_norm/f32/3x{cols}/{inputs}" for cols in (5, 16, 130) for inputs in ("normal", "near_eps")]
CASES += ["rms_norm/f32/3x7"]
FAULT = ("(float)cols + eps)", "(float)cols) + eps")
# On one case, it kills the normcheck that has started its worker.
FATAL = [
    ("#include <math.h>", "#define _POSIX_C_SOURCE 1\n#include <math.h>\n#include <signal.h>\n#include <unistd.h>"),
    ("(void)state;", "if (call->cols == 7) kill(getppid(), SIGKILL);"),
]


class Nightly:
    def __init__(self, normcheck):
        self.folder = normcheck.folder
        self.out = self.folder / "out/nightly"
        self.baseline = self.folder / "out/baseline"
        self.command = [normcheck.program, "nightly"]
        self.library = normcheck.library(name="my lib.so")
        self.rebuild = lambda *edits: normcheck.library(*edits, name="my lib.so")
        self.suite = normcheck.suite(*CASES)

    def __call__(self, *flags, status=0, **options):
        command = [*self.command, *map(str, flags)]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=300, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def sweep(self, *flags, **options):
        return self("--suite", self.suite, "--no-timing", "--impl", self.library, *flags, **options)

    def failures(self):
        """The messages in junit.xml, by test. The other reports must be there too."""
        assert (self.out / "summary.md").read_text().startswith("# normcheck")
        assert (self.out / "report.html").exists()
        tests = ElementTree.parse(self.out / "junit.xml").iterfind(".//testcase[failure]")
        return {test.get("name"): test[0].get("message") for test in tests}
