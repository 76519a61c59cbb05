"""A project's own tests, with assert_matches."""

import os
import subprocess
import sys

import pytest
from conftest import ROOT

import normcheck

torch = pytest.importorskip("torch")
sys.path.append(str(ROOT / "examples"))
import checkers  # noqa: E402

TESTS = """
import normcheck, numpy, pytest
from mine import scaled

triple = normcheck.formula("triple.toml")

@pytest.mark.parametrize("size", [pytest.param(8, id="a"), pytest.param(33, id="A")])
def test_scaled(size):
    x = numpy.linspace(1, 2, size, dtype="float32")
    normcheck.assert_matches(x * 3, triple, x)
    normcheck.assert_matches(scaled(x), triple, x, msg="step 3")
"""


def write_tests(command):
    command.write("triple.toml", 'version = 1\nformula = "y = 3 * x"\ninputs.x = "cols"')
    command.write("test_mine.py", TESTS)


def run_tests(command, *flags, status=0):
    environment = os.environ | {"PYTEST_ADDOPTS": "", "COLUMNS": "200"}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *flags],
        cwd=command.folder,
        capture_output=True,
        text=True,
        env=environment,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def commit(command, gain, title):
    command.write("mine.py", f"def scaled(x):\n    return x * {gain}  # {title}\n")
    for words in (["init", "-q"], ["add", "mine.py", "test_mine.py", "triple.toml"], ["commit", "-qm", title]):
        subprocess.run(
            ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid", *words], cwd=command.folder, check=True
        )


def test_each_match_is_a_row_also_under_xdist_and_the_runs_are_compared_and_bisected(command):
    write_tests(command)
    commit(command, 3, "good")
    assert "normcheck: PASSED. Saved 4 rows" in run_tests(command, "--normcheck-out", "before")
    cases = {
        f"test_mine.py::test_scaled[{name}]/{count}{more}"
        for name, more in (("A", ""), ("a", ".2"))
        for count in (1, 2)
    }
    assert {row["case"] for row in command.rows("before/accuracy.csv")} == cases
    commit(command, 3.001, "the fault")
    commit(command, 3.001, "later")
    printed = run_tests(command, "--normcheck-out", "out", "-n", "2", status=1)
    assert "- AssertionError: step 3: y (f32, 8) does not match triple: wrong value; " in printed
    assert "_match.py" not in printed
    assert {row["case"] for row in command.rows()} == cases
    assert "pytest 'test_mine.py::test_scaled[A]'" in [one["replay"] for one in command.manifest()["failures"]]
    assert "test_mine.py::test_scaled  triple f32  y  2 cases" in command("compare", "before", "out", status=1)
    assert command("report", "out").startswith("FAILED")
    words = command("trend", "before", "out", status=1).split("normcheck bisect ")[1].splitlines()[0].replace("'", "")
    assert "--pytest test_mine.py::test_scaled" in words
    assert "  the fault\n" in command("bisect", *words.split()).partition("The first bad commit is")[2]


def test_a_run_in_which_a_test_fails_before_its_match_does_not_pass(command):
    command.write("mine.py", "def scaled(x):\n    return x * 3 if len(x) == 8 else 1 / 0\n")
    write_tests(command)
    assert "NOTHING WAS JUDGED of test_mine.py::test_scaled[A]" in run_tests(
        command, "--normcheck-out", "out", status=1
    )


def test_idle_it_loads_nothing_heavy(command):
    command.write(
        "test_idle.py",
        "import sys\ndef test():\n    assert 'normcheck._pytest' in sys.modules\n"
        "    assert not {'torch', 'numpy', 'tqdm'} & {*sys.modules}\n"
        "    assert 'libnormcheck' not in open('/proc/self/maps').read()\n",
    )
    run_tests(command, "-p", "no:hypothesispytest")


def test_the_first_line_says_what_failed_and_how_much():
    x = torch.linspace(1, 2, 40)
    got = x.exp(), torch.cat([x[:-3], x[-3:] + 1]) * 2
    with pytest.raises(AssertionError) as raised:
        normcheck.assert_matches(got, lambda x: (x.exp(), x * 2), x, msg=lambda text: f"<{text}>")
    assert raised.type is AssertionError
    assert str(raised.value).startswith("<y1 (f32, 40) does not match lambda: wrong value; 3 of 40 elements are wrong")
    with pytest.raises(AssertionError, match=r"^mine: \w+ fails rms_norm in f32: wrong value in \d+ cases"):
        normcheck.assert_correct(lambda x, gamma, eps: x, op="rms_norm", dtypes="f32", suite="jit", msg="mine")


def test_what_is_only_undecided_raises_undecided():
    x = torch.linspace(1, 2, 40)
    with pytest.raises(normcheck.Undecided, match="^y .* is undecided"):
        normcheck.assert_matches(x * 0, lambda x: (x + 1e9) - 1e9, x)


def test_a_formula_may_have_an_argument_called_msg():
    x = torch.linspace(1, 2, 40)
    normcheck.assert_matches(x * x, lambda x, msg: x * msg, x, msg=x)


def test_the_examples_for_helion_and_gpu_mode_tell_right_from_wrong():
    a, b = torch.randn(2, 16, 16, generator=torch.Generator().manual_seed(0))
    check = checkers.helion_check(torch.matmul, a, b)
    check(a @ b, None)
    with pytest.raises(AssertionError):
        check(a @ b * 1.001, a @ b * 1.001)

    def ref_kernel(data):
        a, b, c = data
        c[...] = a @ b
        return c

    check_implementation, data = checkers.gpu_mode_check(ref_kernel), (a, b, torch.empty(16, 16))
    assert check_implementation(data, a @ b) == (True, "")
    for wrong, cause in ((a @ b * 1.001, "wrong value"), (a[:3], "shape")):
        good, message = check_implementation(data, wrong)
        assert not good
        assert cause in message
