"""What release 0.1.0 wrote or read still opens whole. The files are in tests/release."""

import json
import shutil
import subprocess

import pytest
from variants import junit

FAILING = ["rms_norm/f32/3x9/offset=100/eps=0.001/seed=2", "rms_norm/f32/2x3x9/normal/seed=1"]
SWEEP = "suite.toml", "--impl", "./backend.so"


@pytest.fixture(autouse=True)
def _release(normcheck):
    shutil.copytree(normcheck.root / "tests/release", normcheck.folder, dirs_exist_ok=True)
    compile_against(normcheck, normcheck.folder)


def compile_against(normcheck, headers):
    command = ["cc", "-std=c99", "-shared", "-fPIC", "-O2", "-ffp-contract=off", "backend.c", "-o", "backend.so", "-lm"]
    if headers != normcheck.folder:
        shutil.copy(headers / "normcheck.h", normcheck.folder)
    subprocess.run(command, cwd=normcheck.folder, check=True)


def without_notes(rows):
    """That release did not yet note a pass that compared no finite element, nor say how many were decided."""
    rows = [
        {column: cell for column, cell in row.items() if column not in ("decided", "drawn", "bounds")} for row in rows
    ]
    return [row | {"note": ""} if row["inputs"] == "nan" else row for row in rows]


@pytest.mark.parametrize("recompiled", [False, True], ids=["with its header", "with today's header"])
def test_its_back_end_and_suite_give_the_same_rows(normcheck, recompiled):
    if recompiled:
        compile_against(normcheck, normcheck.root / "impls/include")
    normcheck("run", *SWEEP, status=1)
    # A score is relative to the bound, which has another version now.
    now, then = without_notes(normcheck.rows()), normcheck.rows("run/accuracy.csv")
    assert [row | {"score": ""} for row in now] == [row | {"score": ""} for row in then]


def test_its_run_is_a_baseline(normcheck):
    normcheck("run", *SWEEP, status=1)
    (normcheck.folder / "run/speed.csv").unlink()
    manifest = json.loads((normcheck.folder / "run/run.json").read_text())
    normcheck.write("run/run.json", json.dumps(manifest | {"files": ["accuracy.csv"]}))
    text = normcheck("compare", "run", "out")
    assert text.endswith("\nNO WORSE\n")
    assert "released  " not in text  # as each change would start


def test_a_run_under_the_contract_derived_still_opens(normcheck):
    """The release after it had that field, for bounds that were derived from an operator's formula."""
    table = normcheck.folder / "run/accuracy.csv"
    assert ",default," in table.read_text()
    table.write_text(table.read_text().replace(",default,", ",derived=true,"))
    normcheck("merge", "run", "--out", "copy", status=1)
    assert {row["contract"] for row in normcheck.rows("copy/accuracy.csv")} == {"derived=true"}
    assert normcheck("report", "copy").startswith("FAILED. ")
    assert "NO WORSE" in normcheck("compare", "run", "copy")


def test_its_timings_are_compared(normcheck):
    timed = sum(row["ns"] != "" for row in normcheck.rows("run/speed.csv"))
    assert f"and {timed} timings" in normcheck("compare", "run", "run")
    assert timed == 26


def test_its_run_is_reported_with_its_failure_and_timings(normcheck):
    assert normcheck("report", "run", "--out", "out").startswith("FAILED. ")
    assert junit(normcheck)["failure"] == ["released: rms_norm f32"]
    assert junit(normcheck)["passed"] == ["released: layer_norm f32"]
    summary = (normcheck.folder / "out/summary.md").read_text()
    assert "the end of a row is left out of its sums" in summary
    assert "normcheck replay rms_norm/f32/1x9/normal/seed=1 --impl ./backend.so" in summary
    timed = {row["case"] for row in normcheck.rows("run/speed.csv") if row["ns"]}
    assert timed <= {row["case"] for row in normcheck.rows("out/performance.csv")}


def test_a_checked_copy_of_its_run_loses_nothing(normcheck):
    assert "the end of a row is left out of its sums" in normcheck("merge", "run", status=1)
    # Later columns come last, and are empty.
    for table, columns in [("accuracy.csv", ["decided", "drawn", "bounds"]), ("speed.csv", ["cpu_ns", "gauge"])]:
        assert [list(row.items()) for row in normcheck.rows(f"out/{table}")] == [
            [*row.items(), *((column, "") for column in columns)] for row in normcheck.rows(f"run/{table}")
        ]
    old, new = json.loads((normcheck.folder / "run/run.json").read_text()), normcheck.manifest()
    (old_failure,), (new_failure,) = old.pop("failures"), new["failures"]
    assert {key: new[key] for key in old} == old
    assert {key: new_failure[key] for key in old_failure} == old_failure


def test_its_known_failures_still_excuse_their_cases(normcheck):
    normcheck("run", *SWEEP, "--known", "known.toml")
    assert [row["case"] for row in normcheck.rows() if row["verdict"] == "known"] == FAILING
    assert "Added 0 failures to known.toml; 2 were there already" in normcheck("known", "run")


def test_its_replay_command_still_works(normcheck):
    (failure,) = json.loads((normcheck.folder / "run/run.json").read_text())["failures"]
    assert "the end of a row is left out of its sums" in normcheck(*failure["replay"].split()[1:], status=1)
