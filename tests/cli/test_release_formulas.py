"""Runs, nights and known files from the first bounds of formulas. The files are in tests/release/formulas."""

import shutil
import subprocess

import pytest

SWEEP = "suite.toml", "--impl", "./backend.so"


def build(normcheck, gain="1e-3"):
    flags = [
        "-std=c99",
        "-shared",
        "-fPIC",
        "-O2",
        "-ffp-contract=off",
        f"-DGAIN={gain}",
        f"-I{normcheck.root}/impls/include",
    ]
    subprocess.run(["cc", *flags, "backend.c", "-o", "backend.so", "-lm"], cwd=normcheck.folder, check=True)


@pytest.fixture(autouse=True)
def _release(normcheck):
    shutil.copytree(normcheck.root / "tests/release/formulas", normcheck.folder, dirs_exist_ok=True)
    build(normcheck)


def scores(normcheck, run):
    return [float(row["score"]) for row in normcheck.rows(f"{run}/accuracy.csv") if row["score"]]


def test_other_scores_of_the_same_bits_are_no_change(normcheck):
    normcheck("run", *SWEEP, status=1)
    assert max(new / old for new, old in zip(scores(normcheck, "out"), scores(normcheck, "run"), strict=True)) > 10
    text = normcheck("compare", "run", "out")
    assert text.endswith("\nNO WORSE\n")
    assert "errors are compared, not scores" in text


def test_a_larger_error_still_shows(normcheck):
    build(normcheck, "1e-2")
    normcheck("run", *SWEEP, status=1)
    assert "failing worse" in normcheck("compare", "run", "out", status=1)


def test_the_nights_show_no_step(normcheck):
    normcheck("run", *SWEEP, status=1)
    assert "step up" not in normcheck("trend", "nights", "--add", "out")


def test_a_known_file_excuses_its_cases_and_gets_new_ceilings(normcheck):
    old = (normcheck.folder / "known.toml").read_text()
    normcheck.write("known.toml", old.replace("\ncases", "  # mine\ncases"))
    assert "is for older bounds" in normcheck("run", *SWEEP, "--known", "known.toml")
    assert "Renewed the max_score of " in normcheck("known", "out")
    renewed = (normcheck.folder / "known.toml").read_text()
    assert renewed.count("  # mine\nbounds = 2\n") == old.count("\ncases")
    assert "is for older bounds" not in normcheck("run", *SWEEP, "--known", "known.toml")
    assert "Renewed" not in normcheck("known", "out")
    build(normcheck, "1e-2")
    assert "exceed the record" in normcheck("run", *SWEEP, "--known", "known.toml", status=1)


def test_an_older_ceiling_does_not_excuse_a_nan(normcheck):
    build(normcheck, "NAN")
    normcheck("run", *SWEEP, "--known", "known.toml", status=1)
