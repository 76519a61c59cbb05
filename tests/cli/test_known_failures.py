"""A known failure excuses just what it records."""

import pytest

RECORD = """
[[known]]
impl = "specimens/*"
versions = ["{version}"]
reason = "divides by n - 1"
ops = ["layer_norm"]
outputs = ["y", "rstd"]
where = "{where}"
max_score = {score}
bounds = 2
"""


@pytest.mark.parametrize(
    ("specimen", "change", "status", "said"),
    [
        ("faulty/n_minus_1", {}, 0, "KNOWN  specimens/*  divides by n - 1 (4 of 4"),
        ("faulty/n_minus_1", {"where": "cols<=8"}, 1, "FAIL "),
        ("faulty/n_minus_1", {"score": 10}, 1, "WORSE "),
        ("faulty/n_minus_1", {"version": "9.*"}, 1, "FAIL "),
        ("unruly/crashes", {}, 1, "CRASH "),
        ("sound/plain", {}, 0, "FIXED "),
    ],
    ids=["as recorded", "spread", "worse", "other version", "other verdict", "fixed"],
)
def test_it_is_held_to_its_record(normcheck, specimen, change, status, said):
    known = normcheck.write("known.toml", RECORD.format(**{"version": "0.*", "where": "", "score": 1e9, **change}))
    suite = normcheck.suite("layer_norm/f32/2x3", "layer_norm/f32/2x64")
    assert said in normcheck("run", suite, "--known", known, *normcheck.on_specimens(specimen), status=status)


def test_a_known_crash_is_not_timed(normcheck):
    record = RECORD.format(version="*", where="", score=1).replace('"y",', '"y", "mean",') + 'verdict = "crash"'
    suite = normcheck.suite("layer_norm/f32/2x3")
    normcheck("bench", suite, "--known", normcheck.write("k.toml", record), *normcheck.on_specimens("unruly/crashes"))
    assert {(row["verdict"], row["ns"]) for row in normcheck.rows("out/speed.csv")} == {("known", "")}


def test_a_record_needs_its_extent(normcheck):
    known = normcheck.write("known.toml", RECORD.format(version="*", where="", score=1).replace("max_score = 1", ""))
    assert "known.toml:2:1: this known needs 'max_score'" in normcheck("run", "--known", known, status=2)


def test_known_crashes_alone_pass_with_a_warning(normcheck):
    record = RECORD.format(version="*", where="", score=1).replace('"y",', '"y", "mean",') + 'verdict = "crash"'
    flags = ["--known", normcheck.write("k.toml", record), *normcheck.on_specimens("unruly/crashes")]
    assert "WARN  no element was compared" in normcheck("run", "layer_norm/f32/2x3", *flags)
    normcheck("run", "layer_norm/f32/2x3", *flags, "--strict", status=1)
