"""Fresh cases. The faults here lie where no suite has a case."""

import pytest
from nightly_user import Nightly

GAMMA = "* gamma[i]"
HIDDEN = (GAMMA, "* gamma[i] * (rows > 20 && rows < 30 && cols > 40 && cols % 2 == 1 ? 1.01F : 1)")

# In f32 the cosine of a number beyond 2^24 has no useful bound, and wide rows give such numbers.
RIPPLE = """version = 1
dtypes = "f32"
formula = "y = cos(sum(abs(x) * 0 + 1, -1) ** 4 * x)"
[inputs]
x = "rows cols"
"""
RIPPLE_KERNEL = """import numpy, normcheck
def ripple(x):
    return numpy.cos(numpy.float32(x.shape[-1] ** 4) * x)
kernel = normcheck.kernel(ripple, op="ripple.toml", arrays="numpy")
"""


def search(normcheck, library, *flags, status=0):
    return normcheck("search", "--impl", library, "--dtype", "f32", *flags, status=status)


def test_it_finds_what_quick_misses_shrinks_it_and_saves_it_as_a_suite(normcheck):
    library = normcheck.library(HIDDEN)
    normcheck("run", "--impl", library, "--dtype", "f32")
    assert "found.toml" in search(normcheck, library, "--seconds", 3, status=1)
    (failure,) = normcheck.manifest()["failures"]
    assert failure["smallest"].startswith("rms_norm/f32/21x")
    normcheck("run", "out/found.toml", "--impl", library, "--out", "again", status=1)
    assert {row["verdict"] for row in normcheck.rows("again/accuracy.csv") if row["output"] == "y"} == {"fail"}
    normcheck("run", "out/found.toml", "--impl", normcheck.library(), "--out", "again")


def test_a_sound_kernel_passes_on_cases_within_its_declaration(normcheck):
    search(normcheck, normcheck.library(), "--seconds", 1, "--where", "cols%8==0,rows<=100", "--options", "eps=1e-6")
    rows = [row for row in normcheck.rows() if row["output"] == "y"]
    assert len(rows) == normcheck.manifest()["cases"] == normcheck.manifest()["search"]["cases"] > 4
    assert all(int(row["cols"]) % 8 == 0 and int(row["rows"]) <= 100 and "/eps=1e-6/" in row["case"] for row in rows)


def test_the_cases_follow_from_the_seed_and_not_from_the_time_or_the_workers(normcheck):
    def cases(*flags):
        search(normcheck, normcheck.library(), *flags)
        return {row["case"] for row in normcheck.rows()}

    first = cases("--seconds", 0.001, "--seed", 5)
    assert first < cases("--seconds", 1, "--seed", 5, "--jobs", 1)
    assert not first & cases("--seconds", 0.001, "--seed", 6)


def test_shards_draw_other_cases_and_merge(normcheck):
    library = normcheck.library()
    for index in range(2):
        search(normcheck, library, "--seconds", 0.2, "--shard", f"{index}/2", "--out", index)
    one, other = ({row["case"] for row in normcheck.rows(f"{index}/accuracy.csv")} for index in range(2))
    assert not one & other
    assert "PASSED" in normcheck("merge", 0, 1)
    assert normcheck.manifest()["cases"] == len(one | other)
    search(normcheck, library, "--seconds", 0.2, "--shard", "1/2", "--out", 1, "--seed", 2)
    assert "seed" in normcheck("merge", 0, 1, status=2)


def test_every_operator_and_dtype_is_judged_however_short_the_time(normcheck):
    normcheck("search", "--impl", "cpu", "--seconds", 0.001)
    assert {row["op"] for row in normcheck.rows() if row["verdict"] == "pass"} == set(normcheck.manifest()["ops"])


def test_only_the_suite_says_which_sizes_must_be_decided(normcheck):
    normcheck.write("ripple.toml", RIPPLE)
    normcheck.write("ripple.py", RIPPLE_KERNEL)
    flags = ["--op", "ripple.toml", "--impl", "python:ripple.py:kernel", "--seconds", 0.001, "--seed", 4]

    def suite(*widths):
        return normcheck.suite(*(f"ripple/f32/2x{width}" for width in widths))

    normcheck("search", suite(3, 8), *flags)
    undecided = [row for row in normcheck.rows() if row["inputs"] == "normal" and row["verdict"] == "undecided"]
    assert any(int(row["cols"]) > 100 and row["drawn"] == "1" for row in undecided)
    assert {row["cols"] for row in normcheck.rows() if not row["drawn"] and row["inputs"] == "normal"} == {"3", "8"}
    assert "PASSED" in normcheck("merge", "out", "--out", "copy")
    assert "TOO LITTLE WAS JUDGED" in normcheck("search", suite(3, 8, 4000), *flags, status=2)


def test_a_kernel_that_refuses_everything_is_no_pass(normcheck):
    text = normcheck("search", "--impl", normcheck.library(), "--dtype", "bf16", "--seconds", 0.2, status=2)
    assert "NOTHING WAS JUDGED" in text


@pytest.mark.parametrize("flag", ["--seconds=0", "--seconds=-1", "--seconds=soon", "--seed=-1", "--seed=1.5"])
def test_bad_flags_are_named(normcheck, flag):
    assert flag.split("=")[0] in normcheck("search", flag, status=2)


def test_the_nightly_searches_with_its_seed_and_reports_what_that_finds(normcheck):
    nightly = Nightly(normcheck)
    nightly.rebuild((GAMMA, "* gamma[i] * (rows > 3 ? 1.01F : 1)"))
    nightly.sweep()
    nightly.sweep("--search", 1, "--seed", 77, status=1)
    assert "such as rms_norm/f32/4x" in nightly.failures()["mine: rms_norm f32: y"]
    assert "the seed 77" in (nightly.out / "search/found.toml").read_text()
    assert "rms_norm/f32/4x" in (nightly.out / "search/found.toml").read_text()
