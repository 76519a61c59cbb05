"""cmake --install, and a project that finds it."""

import subprocess

from conftest import BUILD, ROOT


def test_an_installation_can_be_moved_and_serves_the_example(normcheck):
    def run(*command):
        return subprocess.run(command, cwd=normcheck.folder, check=True, stdout=subprocess.PIPE, text=True).stdout

    run("cmake", "--install", BUILD, "--prefix", "first")
    prefix = (normcheck.folder / "first").rename(normcheck.folder / "moved")
    run("cmake", "-S", ROOT / "examples/gtest", "-B", "mine", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "mine")
    assert "[  PASSED  ] 2 tests" in run("mine/rms_norm_test")
    assert "PASSED" in run(prefix / "bin/normcheck", "run", "jit", "--impl", "mine/libmine.so", "--impl", "cpu")
