"""compare and known, on real runs and on files as spreadsheets save them."""

import csv
import json
import math
import random
import shlex
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
import test_report

SUM = "for (int64_t i = 0; i < cols; ++i) squares += x[i] * x[i];"
REVERSED = (SUM, "for (int64_t i = cols - 1; i >= 0; --i) squares += x[i] * x[i];")
IN_LANES = (
    SUM,
    "float s[4] = {0}; for (int64_t i = 0; i < cols; ++i) s[i % 4] += x[i] * x[i]; "
    "squares = s[0] + s[1] + s[2] + s[3];",
)
ROUGH = ("x[i] * rstd * gamma[i]", "x[i] * (rstd * 1.0000004f) * gamma[i]")
WRONG = ("(float)cols + eps", "(float)(cols > 64 ? cols - 1 : cols) + eps")
NARROW = ("!= 0) return", "!= 0 || call->cols > 100) return")


def run(normcheck, out, *edits, status=0, flags=()):
    normcheck("run", "--impl", normcheck.library(*edits), "--op=rms_norm", "--out", out, *flags, status=status)


def rewrite(path, change, **dialect):
    with open(path, newline="", encoding="utf-8-sig") as file:
        rows = list(csv.reader(file))
    with open(path, "w", newline="", encoding=dialect.pop("encoding", "utf-8")) as file:
        csv.writer(file, **dialect).writerows(change(rows))


def test_tells_each_kind_of_change_apart(normcheck):
    run(normcheck, "plain")
    run(normcheck, "reversed", REVERSED)
    run(normcheck, "lanes", IN_LANES)
    run(normcheck, "rough", ROUGH)
    run(normcheck, "wrong", WRONG, status=1)
    run(normcheck, "narrow", NARROW)
    for old, new, status, words in [
        ("plain", "plain", 0, "NO WORSE"),
        ("plain", "reversed", 0, "bits changed, but no worse:"),
        ("reversed", "plain", 0, "bits changed, but no worse:"),
        ("plain", "lanes", 0, "NO WORSE"),
        ("plain", "rough", 1, "WORSE: less accurate, though still passing\n"),
        ("rough", "plain", 0, "more accurate:"),
        ("plain", "wrong", 1, "WORSE: newly failing"),
        ("wrong", "plain", 0, "fixed:"),
        ("wrong", "wrong", 0, "NO WORSE"),
        ("plain", "narrow", 1, "WORSE: no longer checked\n"),
        ("narrow", "plain", 0, "newly checked:"),
    ]:
        assert words in normcheck("compare", old, new, status=status), (old, new)


def test_a_reordering_hides_no_great_loss_in_a_few_cases(normcheck):
    suite = normcheck.suite(*(f"rms_norm/f32/4x{cols}/seed={seed}" for cols in (33, 50, 64, 768) for seed in range(4)))
    loss = (
        "x[i] * rstd * gamma[i]",
        "x[i] * (rstd * (cols > 700 ? 1.0000045f : 1)) * gamma[i]",
    )  # within that contract
    run(normcheck, "plain", flags=[suite, "--contract=rsqrt_ulps=64"])
    run(normcheck, "both", REVERSED, loss, flags=[suite, "--contract=rsqrt_ulps=64"])
    assert "less accurate" in normcheck("compare", "plain", "both", status=1)


def test_one_unlucky_input_is_no_drift_however_many_options_it_meets(normcheck):
    def saved(name, score, digit, varied):
        cases = (f"rms_norm/f32/3x13/normal/{varied.format(n)}" for n in range(1, 31))
        rows = (f"k,rms_norm,{case},y,f32,3,13,normal,pass,{score},2,1e-7,,default,{digit * 16}\n" for case in cases)
        return normcheck.write(name, HEADER + "".join(rows))

    for varied, status in [("eps={}/seed=1", 0), ("seed={}", 1)]:
        normcheck("compare", saved("old.csv", 0.04, "a", varied), saved("new.csv", 0.08, "b", varied), status=status)


def test_a_recorded_nan_excuses_no_fault_of_another_kind(normcheck):
    suite = normcheck.suite("rms_norm/f32/1x8")
    last = "* gamma[i];"
    nan, stray = (last, last + " y[0] = NAN;"), (last, last + " y[-1] = 1;")
    run(normcheck, "nan", nan, flags=[suite], status=1)
    normcheck("known", "nan")
    run(normcheck, "stray", stray, flags=[suite, "--known=known.toml"], status=1)
    gap = ("i < cols; ++i) y[i]", "i < cols - 1; ++i) y[i]")
    run(normcheck, "gap", nan, gap, flags=[suite, "--known=known.toml"], status=1)
    assert "Added 1" in normcheck("known", "stray")
    run(normcheck, "stray", stray, flags=[suite, "--known=known.toml"])


def test_a_looser_contract_hides_no_drift(normcheck):
    run(normcheck, "plain")
    run(normcheck, "rough", ROUGH, flags=["--contract", "rsqrt_ulps=1000"])
    text = normcheck("compare", "plain", "rough", status=1)
    assert "mine has another contract" in text
    assert "less accurate" in text


def test_records_failures_case_by_case(normcheck):
    run(normcheck, "wrong", WRONG, status=1)
    normcheck.write("known.toml", "# ours\nversion = 1")
    assert "Added 0" not in normcheck("known", "wrong")
    recorded = (normcheck.folder / "known.toml").read_text()
    assert recorded.startswith("# ours\n")
    assert "Added 0" in normcheck("known", "wrong")
    assert (normcheck.folder / "known.toml").read_text() == recorded

    run(normcheck, "excused", WRONG, flags=["--known", "known.toml"])
    failed = {row["case"] for row in normcheck.rows("wrong/accuracy.csv") if row["verdict"] == "fail"}
    assert {row["case"] for row in normcheck.rows("excused/accuracy.csv") if row["verdict"] == "known"} == failed
    for old, new in [("cols > 64", "cols > 8"), ("cols - 1", "cols - 9")]:  # in other cases; worse in the same
        run(normcheck, "more", WRONG, (old, new), flags=["--known", "known.toml"], status=1)


def in_german(rows):
    figures = {rows[0].index(name) for name in ("score", "max_ulp", "max_abs")}
    return [[cell.replace(".", ",").upper() if i in figures else cell for i, cell in enumerate(row)] for row in rows]


def with_digests_as_numbers(rows):
    at = rows[0].index("digest")
    return rows[:1] + [[*row[:at], row[at] and "1.23457E+15", *row[at + 1 :]] for row in rows[1:]]


SAVED_AS = [
    (in_german, {"delimiter": ";", "encoding": "utf-8-sig"}),
    (in_german, {}),
    (lambda rows: rows, {"delimiter": "\t", "lineterminator": "\r"}),
    (lambda rows: [["Baseline, May"], [], *rows[:5], [""] * 16, *rows[:4:-1], []], {"quoting": csv.QUOTE_ALL}),
    (lambda rows: [["remark", *row[::-1]] for row in rows], {}),
    (lambda rows: [[cell if cell == "'=mine" else cell.upper() for cell in row] for row in rows], {}),
    (with_digests_as_numbers, {}),
]


def test_reads_baselines_as_spreadsheets_save_them(normcheck):
    name = ('"mine"', '"=mine"')
    run(normcheck, "plain", name)
    run(normcheck, "rough", ROUGH, name)
    expected = normcheck("compare", "plain", "rough", status=1)
    assert "  =mine  rms_norm" in expected
    for change, dialect in SAVED_AS:
        shutil.copytree(normcheck.folder / "plain", normcheck.folder / "saved", dirs_exist_ok=True)
        rewrite(normcheck.folder / "saved/accuracy.csv", change, **dialect)
        text = normcheck("compare", "saved", "rough", status=1)
        # Without digests, other bits show only where the errors differ.
        assert text == expected or (change is with_digests_as_numbers and text.endswith(expected.splitlines(True)[-1]))
        assert normcheck("compare", "saved", "plain").endswith("0 timings.\n\nNO WORSE\n")


HEADER = "impl,op,case,output,dtype,rows,cols,inputs,verdict,score,max_ulp,max_abs,cause,contract,digest\n"
ROW = "k,rms_norm,a,y,f32,1,8,normal,pass,0.5,1,1e-7,,default,00000000000000ab\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER.replace("verdict", "result") + ROW, "old.csv:1: there is no column named 'verdict'"),
        (HEADER + ROW.replace("pass", "pas"), "old.csv:2: unknown verdict 'pas'"),
        (HEADER + ROW.replace("0.5", "#NAME?"), "old.csv:2: score: '#NAME?' is not a number"),
        (HEADER + ROW.replace("0.5,1,", '0.5,"1,234",'), "old.csv:2: max_ulp: '1,234' has ','"),
        (HEADER + ROW + ROW.replace("pass", "fail"), "two rows differ on k for a"),
        (HEADER + ROW + ROW[:40], "old.csv:3: the file is cut off"),
        (HEADER, "nothing was judged in it"),
        ("PK\3\4", "save it as CSV"),
    ],
)
def test_names_what_is_wrong_with_a_baseline(normcheck, text, message):
    assert message in normcheck(
        "compare", normcheck.write("old.csv", text), normcheck.write("new.csv", HEADER + ROW), status=2
    )


def test_refuses_a_file_beyond_the_limit(normcheck):
    with open(normcheck.folder / "old.csv", "w") as file:
        file.truncate(3 << 30)
    assert "larger than 2048 MiB" in normcheck("compare", "old.csv", "old.csv", status=2)


def timed(normcheck, name, seed, kernel=1.0, machine=1.0, cpu="one", noise=0.05, gauge=""):
    """Nine rounds of 24 timings, with 5% of noise in each sample and 2% in each third of them."""
    draw = random.Random(seed)
    lines = [
        "impl,op,case,dtype,rows,cols,threads,cache,ns,ns_low,ns_high,gb_per_s,verdict,vs_copy,vs_copy_low,vs_copy_high"
        ",gauge"
    ]
    for case in range(24):
        spells = [math.exp(draw.gauss(0, 0.02)) for _ in range(3)]
        own = [1000 * kernel * machine * spell * math.exp(draw.gauss(0, noise)) for spell in spells * 3]
        ratios = sorted(time / (1000 * machine * math.exp(draw.gauss(0, 0.05))) for time in own)
        ns, ratio = (",".join(str(sorted(samples)[i]) for i in (4, 1, 7)) for samples in (own, ratios))
        lines.append(f"k,rms_norm,c{case},f32,1,8,1,warm,{ns},1,pass,{ratio},{gauge}")
    (normcheck.folder / name).mkdir(exist_ok=True)
    normcheck.write(f"{name}/speed.csv", "\n".join(lines) + "\n")
    normcheck.write(f"{name}/accuracy.csv", HEADER + ROW)
    normcheck.write(f"{name}/run.json", json.dumps({"format_version": 1, "machine": {"cpu": cpu}}))
    return name


def test_tells_a_slower_kernel_from_a_noisy_or_other_machine(normcheck):
    timed(normcheck, "old", 0)
    for seed in range(1, 21):
        assert "slower:" not in normcheck("compare", "old", timed(normcheck, "new", seed, machine=0.7 + seed / 20))
    assert "slower:" not in normcheck(
        "compare", "old", timed(normcheck, "new", 1, 1.25, machine=0.8)
    )  # only the copy moved
    assert "WORSE: slower" in normcheck("compare", "old", timed(normcheck, "new", 1, 1.2, machine=1.3), status=1)
    assert "faster:" in normcheck("compare", "new", "old")

    text = normcheck("compare", "old", timed(normcheck, "new", 1, 1.2, cpu="two"))
    assert "the processor is two, and was one" in text
    assert "Speed was not judged" in text
    (normcheck.folder / "new/speed.csv").unlink()
    assert "not timed, as it was before" in normcheck("compare", "old", "new", status=1)
    assert "24 timings had nothing to be compared with" in normcheck("compare", "new", "old")


def test_a_core_that_is_shared_in_one_run_neither_raises_an_alarm_nor_hides_one(normcheck):
    """Its sibling slows the copy by 40%, the kernel by 65% and the gauge by 80%."""
    free = timed(normcheck, "free", 0, noise=0.01, gauge=1.0)
    shared = timed(normcheck, "shared", 1, 1.65 / 1.4, machine=1.4, noise=0.01, gauge=1.8)
    slower = timed(normcheck, "slower", 3, 1.2, noise=0.01, gauge=1.0)
    for old, new in [(free, shared), (shared, slower)]:
        text = normcheck("compare", old, new)
        assert "faster:" not in text
        assert "speed is not decided in 24 of 24" in text
    # A freer core explains all of this gain, and could hide 1.8 / 1.65, which is less than the 25% that leaves a doubt.
    text = normcheck("compare", shared, free)
    assert "faster:" not in text
    assert text.endswith("\nNO WORSE\n")
    assert "faster:" in normcheck("compare", shared, timed(normcheck, "ungauged", 0, noise=0.01))

    alike = timed(normcheck, "new", 2, 1.25 * 1.65 / 1.4, machine=1.4, noise=0.01, gauge=1.8)
    assert "WORSE: slower" in normcheck("compare", shared, alike, status=1)
    beyond = timed(normcheck, "new", 2, 1.5 * 1.65 / 1.4, machine=1.4, noise=0.01, gauge=1.8)
    assert "WORSE: slower" in normcheck("compare", free, beyond, status=1)


def test_wide_intervals_leave_speed_undecided(normcheck):
    tight = normcheck("compare", timed(normcheck, "old", 0, noise=0.01), timed(normcheck, "new", 1, noise=0.01))
    assert "The smallest slowdown that could have been seen is 1" in tight
    assert tight.endswith("\nNO WORSE\n")

    last = normcheck("compare", "old", timed(normcheck, "new", 1, noise=0.4)).splitlines()[-1]
    assert last.startswith("NO WORSE in accuracy. WARNING: speed is not decided in 2")
    normcheck("report", "new", "--baseline", "old")
    skipped = ElementTree.parse(normcheck.folder / "new/junit.xml").find(".//testcase[@name='no slower']/skipped")
    assert skipped.get("message") in last
    normcheck.write("new/run.json", json.dumps({"format_version": 1, "strict": True}))
    assert "WORSE: speed not decided" in normcheck("compare", "old", "new", status=1)


def test_markdown_has_each_change_with_its_interval_and_their_mean(normcheck):
    for name, commit, times in [("old", "a" * 40, (100, 1000)), ("new", "b" * 40, (400, 1000))]:
        rows = [test_report.timed("k", cols, ns) for cols, ns in zip((8, 64), times, strict=True)]
        rows[0][test_report.SPEED.index("ns_high")] *= 1.25
        test_report.save(
            normcheck.folder / name, [test_report.judged("k", 8)], rows, commit=commit, machine={"cpu": "Z80"}
        )
    text = normcheck("compare", "old", "new", "--markdown", status=1)
    assert all(fact in text for fact in ("WORSE: slower", "commit: " + "a" * 12, "commit: " + "b" * 12, "machine: Z80"))
    assert test_report.table_rows(normcheck.folder / normcheck.write("table.md", text))[1:] == [
        ["k", "rms_norm f32 4x8", "100 ns", "400 ns", "+300.0% (+220.0% to +400.0%)", "slower"],
        ["k", "rms_norm f32 4x64", "1.00 µs", "1.00 µs", "+0.0% (+0.0% to +0.0%)", ""],
        ["geometric mean", "", "", "", "+100.0% (+78.9% to +123.6%)", ""],
    ]


def test_two_builds_of_one_library_run_side_by_side_each_with_its_own_helper(normcheck):
    """Both need a library named libhelper.so, of which a process loads only one."""
    uses_it = [
        ("static void", "float terms(int64_t);\nstatic void"),
        ("(float)cols + eps", "terms(cols) + eps"),
    ]
    normcheck.library(*uses_it)
    for build, count in [("a", "n"), ("b", "n - 1")]:
        (normcheck.folder / build).mkdir()
        normcheck.write(f"{build}/helper.c", f"float terms(long n) {{ return {count}; }}")
        shared = "cc -shared -fPIC"
        subprocess.run(
            f"{shared} helper.c -o libhelper.so -Wl,-soname,libhelper.so && "
            f"{shared} -I{normcheck.root}/impls/include ../mine.c -o mine.so -L. -lhelper -lm '-Wl,-rpath,$ORIGIN'",
            shell=True,
            cwd=normcheck.folder / build,
            check=True,
        )
    case = "rms_norm/f32/4x8"
    assert "--impl old=" in normcheck("run", case, "--impl=a/mine.so", "--impl=b/mine.so", status=2)
    assert "normcheck compare out" in normcheck("bench", case, "--impl=old=a/mine.so", "--impl=new=b/mine.so", status=1)
    assert {(row["impl"], row["verdict"]) for row in normcheck.rows("out/speed.csv")} == {
        ("old", "pass"),
        ("new", "fail"),
    }
    assert "WORSE: newly failing" in normcheck("compare", "out", status=1)
    (failure,) = normcheck.manifest()["failures"]
    assert "FAILED" in normcheck(*shlex.split(failure["replay"])[1:], status=1)

    listed = json.loads((normcheck.folder / "out/benchmark.json").read_text())["benchmarks"]
    assert sorted(one["real_time"] for one in listed) == pytest.approx(
        sorted(float(row["ns"]) for row in normcheck.rows("out/speed.csv")), abs=0.06
    )
    assert f"old/{case}/normal/seed=1/warm/threads:1" in [one["name"] for one in listed]
    assert "only a library" in normcheck("run", case, "--impl=old=cpu", status=2)


@pytest.mark.parametrize(
    ("fault", "key"),
    [(WRONG, "explained_by"), (("* gamma[i];", "* gamma[i] + (cols % 8 ? (float)(i % 3) + 1 : 0);"), "cols%8!=0")],
    ids=["explained", "in a region"],
)
def test_records_from_one_suite_hold_for_the_same_fault_in_another(normcheck, fault, key):
    run(normcheck, "quick", fault, status=1)
    normcheck("known", "quick")
    assert key in (normcheck.folder / "known.toml").read_text()
    suite = normcheck.suite(*(f"rms_norm/f32/5x{cols}/seed=9" for cols in (40, 77, 91, 203, 608)))
    run(normcheck, "other", fault, flags=[suite, "--known=known.toml"])
    assert "known" in {row["verdict"] for row in normcheck.rows("other/accuracy.csv")}
    run(
        normcheck,
        "other",
        fault,
        ("x[i] * rstd", "x[i] * (cols == 608 ? 2 : 1) * rstd"),
        flags=[suite, "--known=known.toml"],
        status=1,
    )
