"""normcheck report. Most runs here are written by hand, so that each figure is known."""

import csv
import json
import re
import shlex
from xml.etree import ElementTree

import pytest
from browser import Browser
from markdown_it import MarkdownIt

SUBJECT = ["impl", "op", "case", "dtype", "rows", "cols", "verdict"]
ACCURACY = [*SUBJECT, "output", "inputs", "score", "max_ulp", "max_abs", "cause", "contract", "digest"]
SPEED = [*SUBJECT, "threads", "cache", "ns", "ns_low", "ns_high", "gb_per_s", "vs_copy", "copy_ns"]
SIZE_LIMITS = {"report.html": 4 << 20, "junit.xml": 2 << 20, "summary.md": 32 << 10}


def subject(impl, cols, verdict, inputs="normal", dtype="f32", seed=1):
    return [impl, "rms_norm", f"rms_norm/{dtype}/4x{cols}/{inputs}/seed={seed}", dtype, 4, cols, verdict]


def judged(impl, cols, verdict="pass", score=0.25, cause="", inputs="normal", **more):
    return [*subject(impl, cols, verdict, inputs, **more), "y", inputs, score, 1, 1, cause, "default", "ab12"]


def timed(impl, cols, ns, verdict="pass"):
    """The copy moves 32 bytes a column at 16 GB/s."""
    return [*subject(impl, cols, verdict), 1, "warm", ns, ns, ns, 32 * cols / ns, ns / (2 * cols), 2 * cols]


def save(folder, accuracy, speed=(), **manifest):
    folder.mkdir()
    for name, header, rows in (("accuracy.csv", ACCURACY, accuracy), ("speed.csv", SPEED, speed)):
        if rows:
            with open(folder / name, "w", newline="", encoding="utf-8", errors="surrogateescape") as file:
                csv.writer(file).writerow(header)
                csv.writer(file).writerows(rows)
    if manifest:
        (folder / "run.json").write_text(json.dumps({"format_version": 1, **manifest}))
    return folder


def outcomes(folder):
    """Of junit.xml, whose totals must be right."""
    root = ElementTree.parse(folder / "junit.xml").getroot()
    for node in (root, *root):
        counts = [len(node.findall(f".//{tag}")) for tag in ("testcase", "failure", "skipped")]
        assert [int(node.get(name)) for name in ("tests", "failures", "skipped")] == counts
    tests = root.iter("testcase")
    return {(test.get("classname"), test.get("name")): test[0].tag if len(test) else "passed" for test in tests}


def rendered(path):
    """As GitHub would show it."""
    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    return ElementTree.fromstring(f"<body>{markdown.render(path.read_text())}</body>".replace("<br>", "\n"))


def table_rows(path):
    return [["".join(cell.itertext()) for cell in row] for row in rendered(path).iter("tr")]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def race(normcheck):
    """`wrong` is the fastest, and fails from an offset of 100 on."""
    accuracy = [judged(impl, cols, score=cols / 4000) for impl in ("plain", "tuned", "wrong") for cols in (10, 1000)]
    accuracy += [judged("wrong", 10, inputs="offset=3"), judged("wrong", 10, "fail", 50, "wrong value", "offset=-100")]
    accuracy += [judged("plain", 7, "unsupported", "", "odd width"), judged("tuned", 7, "undecided", "", "too wide")]
    accuracy += [
        judged("tuned", 10, "unsupported", "", "f32 only", dtype="bf16"),
        judged("plain", 9, "known", 3, "old"),
    ]
    speed = [timed("plain", 10, 200), timed("plain", 1000, 8000), timed("tuned", 1000, 2500)]
    return save(normcheck.folder / "out", accuracy, [*speed, timed("wrong", 1000, 1000, "fail")])


def test_tables_set_kernels_against_shapes(normcheck, race):
    normcheck("report", "out", "--versus", "plain")
    assert table_rows(race / "performance.md") == [
        ["case", "copy", "plain", "tuned", "wrong"],
        ["f32 4x10", "20.0 ns", "200 ns ±0%", "", ""],
        ["f32 4x1000", "2.00 µs", "8.00 µs ±0%", "2.50 µs ±0% (3.20×)", "1.00 µs ±0% (8.00×) fail"],
        ["geometric mean", "", "1.00×", "3.20×", ""],
    ]
    assert [node.text for node in rendered(race / "performance.md").iter("strong")] == ["2.50 µs", "fail"]
    small, large = normcheck.rows("out/performance.csv")
    assert (small["plain ns"], small["tuned ns"], small["tuned verdict"]) == ("200", "", "")
    columns = ("verdict", "ns", "gb_per_s", "vs_copy", "speed_up")
    assert [large[f"wrong {name}"] for name in columns] == ["fail", "1000", "32", "0.5", "8"]


def test_what_was_not_decided_is_skipped_and_never_passed(normcheck, race):
    assert normcheck("report", "out").startswith("FAILED. Wrote")
    assert outcomes(race) == {
        ("against the baseline", "no worse"): "skipped",
        ("plain", "rms_norm f32"): "passed",
        ("plain", "rms_norm f32 (known)"): "skipped",
        ("plain", "rms_norm f32 (unsupported)"): "skipped",
        ("tuned", "rms_norm bf16 (unsupported)"): "skipped",
        ("tuned", "rms_norm f32"): "passed",
        ("tuned", "rms_norm f32 (undecided)"): "skipped",
        ("wrong", "rms_norm f32"): "failure",
    }
    rows = table_rows(race / "summary.md")
    assert rows[0][2:9] == ["pass", "fail", "known", "undecided", "unsupported", "crash", "timeout"]
    assert rows[1][:9] == ["all", "", "7", "1", "1", "1", "2", "0", "0"]
    assert ["plain", "unsupported", "odd width (1)"] in rows
    assert "nothing was compared" in (race / "summary.md").read_text()


@pytest.mark.parametrize(
    ("verdict", "manifest", "name", "outcome", "conclusion"),
    [
        ("pass", {"complete": False}, "INCOMPLETE", "failure", "INCOMPLETE"),
        ("unsupported", {}, "NOTHING WAS JUDGED", "failure", "NOTHING WAS JUDGED"),
        ("pass", {"judged": {"a": True, "b": False}}, "NOTHING WAS JUDGED of b", "failure", "NOTHING WAS JUDGED of b"),
        ("pass", {"shard": "1/4", "judged": {"b": False}}, "ONE SHARD", "skipped", "PASSED; ONE SHARD"),
        ("pass", {"backends": {"cuda": {"unavailable": "no GPU"}}}, "cuda", "skipped", "PASSED"),
    ],
)
def test_a_run_that_is_not_whole_says_so(normcheck, browser, verdict, manifest, name, outcome, conclusion):
    out = save(normcheck.folder / "out", [judged("a", 8, verdict)], **manifest)
    normcheck("report", "out")
    assert outcomes(out)["the run", name] == outcome
    assert (out / "summary.md").read_text().startswith(f"# normcheck: {conclusion}\n")
    browser.open(out / "report.html")
    assert browser.each("h1") == [conclusion]


def test_only_findings_for_the_worse_are_failures(normcheck, browser):
    save(
        normcheck.folder / "old", [judged("broken", 8), judged("mended", 8, "fail", 9, "wrong value")], commit="1" * 40
    )
    out = save(normcheck.folder / "out", [judged("broken", 8, "crash", "", "SIGSEGV"), judged("mended", 8)])
    assert "WORSE: newly failing" in normcheck("report", "out", "--baseline", "old")
    failed = [name for (suite, name), outcome in outcomes(out).items() if "baseline" in suite and outcome == "failure"]
    assert failed == ["no worse", "newly failing: broken rms_norm f32"]
    assert {("newly failing", "broken"), ("fixed", "mended")} <= {
        tuple(row[:2]) for row in table_rows(out / "summary.md")
    }
    browser.open(out / "report.html")
    assert browser.each("#comparison article .badge") == ["newly failing", "fixed"]
    assert "old, commit 111111111111." in browser.each("#comparison p")[0]

    normcheck("report", "old", "--baseline", "old", "--out", "elsewhere")
    assert outcomes(normcheck.folder / "elsewhere")["against the baseline", "no worse"] == "passed"
    assert not (normcheck.folder / "old/junit.xml").exists()


def test_each_replay_command_shows_its_failure_again(normcheck, browser):
    wrong = normcheck.library(("(float)cols + eps", "(float)(cols - 1) + eps"), name="lib it's mine.so")
    suite = normcheck.suite("rms_norm/f32/2x8", "rms_norm/f32/2x64", "rms_norm/f32/2x300/offset=10")
    normcheck("run", suite, "--impl", wrong, "--contract", "lanes=2", status=1)
    normcheck("report", "out")
    out = normcheck.folder / "out"
    browser.open(out / "report.html")
    browser.click("#width .mark.fail")
    (picked,) = browser.each("#picked code")
    listed = browser.each("#failures code")
    assert len(listed) == len(normcheck.manifest()["failures"]) > 0
    assert listed == [node.text.strip() for node in rendered(out / "summary.md").iter("code")]
    assert listed[0] in ElementTree.parse(out / "junit.xml").find(".//failure").text
    assert "likely cause: the variance is divided by n - 1" in "".join(browser.each("#failures p"))
    assert re.match(r"y\[.*got .*exact .*allowed ", browser.each("#failures .worst")[0])
    for command in [picked, *listed]:
        assert "--contract lanes=2" in command
        assert "FAILED" in normcheck(*shlex.split(command)[1:], status=1)


def test_without_run_json_failures_come_from_the_rows(normcheck):
    rows = [judged("my kernel", cols, "fail", 9, "wrong value") for cols in (100, 20, 3000)]
    out = save(normcheck.folder / "out", rows)
    normcheck("report", "out/accuracy.csv")
    summary = (out / "summary.md").read_text()
    assert "wrong value, in 3 cases" in summary
    assert "    normcheck replay rms_norm/f32/4x20/normal/seed=1 --impl 'my kernel'\n" in summary


def test_the_charts_show_the_figures(normcheck, browser, race):
    normcheck("report", "out", "--versus", "plain")
    browser.open(race / "report.html")
    assert browser.each("#matrix tbody th") == ["wrong", "plain", "tuned"]
    assert browser.each(".chip") == ["✕ f32", "! f32", "– bf16", "✓ f32"]

    for chart in ("#width", "#offset"):
        ((_, limit),) = browser.centres(f"{chart} .limit")
        assert {y < limit for _, y in browser.centres(f"{chart} .mark.fail")} == {True}
        assert {y < limit for _, y in browser.centres(f"{chart} .mark.pass")} == {False}
    browser.click("#offset .mark.fail")
    assert browser.each("#tip") == ["wrong: fail\ny scores 50\nrms_norm/f32/4x10/offset=-100/seed=1"]
    at_100, _ = browser.centres("#offset text")[browser.each("#offset text").index("100")]
    assert browser.centres("#offset .mark.fail")[0][0] == pytest.approx(at_100, abs=1)

    browser.click("#bandwidth .roof .mark")
    assert browser.each("#tip") == ["copy: 16 GB/s"]
    roof = browser.centres("#bandwidth .roof .mark")[0][1]
    assert [y < roof for _, y in browser.centres("#bandwidth .series .mark")] == [False, False, False, True]
    plain, tuned, wrong = (x for x, _ in browser.centres("#trade .mark"))
    assert wrong < tuned < plain
    assert browser.each("#timings .fastest") == ["2.5 µs "]
    assert "3.2× speed-up" in browser.each("#timings small")


def test_the_page_shows_where_a_kernel_leads_its_best_sound_rival(normcheck, browser):
    times = {
        "mine": (100, 100, 100, 100),
        "mine/other": (1, 1),
        "theirs": (400, 102, 50),
        "third": (200, 900, 900),
    }
    speed = [timed(impl, 8 << i, ns) for impl, row in times.items() for i, ns in enumerate(row)]
    speed.append(timed("wrong", 8, 1, "fail"))
    out = save(normcheck.folder / "out", [judged(impl, 8) for impl in times], speed)
    normcheck("report", "out")
    browser.open(out / "report.html")
    assert browser.each("#standings .row :is(b, .badge)") == [
        "1.02× at the median",
        "ahead in 1",
        "level in 1",
        "behind in 1",
    ]
    assert browser.each("#standings td:last-child") == ["0.5× theirs, f32 4x32"]
    ((even, _),) = browser.centres("#standings .strip i")
    (behind, _), _, (ahead, _) = browser.centres("#standings .strip button")
    assert ahead - even == pytest.approx(even - behind, abs=1)
    assert ahead > even
    browser.click("#standings .strip .pass")
    assert browser.each("#tip") == ["f32 4x8\n2×: 100 ns, and third 200 ns"]

    (out / "run.json").write_text(json.dumps({"format_version": 1, "backends": {"third": {"given_as": "./k.so"}}}))
    for flags, first in (((), "third"), (("--versus", "theirs"), "theirs")):
        normcheck("report", "out", *flags)
        browser.open(out / "report.html")
        assert browser.each("#kernel", "node.value") == [first]


def test_accuracy_is_plotted_in_units_that_no_contract_changes(normcheck, browser):
    strict, lax = judged("strict", 8, score=0.8), judged("lax", 8, score=0.1)
    strict[ACCURACY.index("max_abs")], lax[ACCURACY.index("max_abs")] = 1.2e-6, 4.2e-6
    out = save(normcheck.folder / "out", [strict, lax], [timed("strict", 8, 50), timed("lax", 8, 40)])
    normcheck("report", "out")
    browser.open(out / "report.html")
    heights = dict(zip(browser.each("#trade .name"), (-y for _, y in browser.centres("#trade .mark")), strict=True))
    assert heights["strict"] < heights["lax"]


def test_the_page_opens_on_what_got_worse_beside_its_baseline(normcheck, browser):
    def run(name, ns):
        slowed = timed("a", 8, ns)
        slowed[:7] = subject("a", 8, "pass", dtype="f16")
        return save(normcheck.folder / name, [judged("a", 8), judged("a", 8, dtype="f16")], [timed("a", 8, 50), slowed])

    run("old", 50)
    out = run("out", 100)
    normcheck("report", "out", "--baseline", "old")
    browser.open(out / "report.html")
    assert browser.each("#dtype", "node.value") == ["f16"]
    assert browser.each(".chip") == ["▼ f16", "✓ f32"]
    assert len(browser.each("#width .baseline .mark")) == 1
    assert browser.each("#comparison code") == ["normcheck bench rms_norm/f16/4x8/normal/seed=1 --impl a"]


def test_the_reader_chooses_what_is_drawn(normcheck, browser, race):
    normcheck("report", "out")
    browser.open(race / "report.html")
    browser.click("#kernel-2")
    assert browser.each("#trade .name") == ["plain", "tuned"]
    browser.click("#timings button")
    assert browser.each("#trade .name") == ["plain"]
    browser.click(".chip.unsupported")
    assert browser.each("#dtype", "node.value") == ["bf16"]
    assert len(browser.each(".empty")) == 4


def test_a_run_without_timings_leaves_no_old_tables(normcheck, browser, race):
    normcheck("report", "out")
    save(normcheck.folder / "untimed", [judged("a", 8, score=0)])
    normcheck("report", "untimed", "--out", "out")
    assert "Nothing was timed" in (race / "performance.md").read_text()
    assert normcheck.rows("out/performance.csv") == []
    browser.open(race / "report.html")
    assert browser.each("section", "node.id") == ["matrix", "explorer"]
    assert browser.each(".empty") == ["This run has no timings; normcheck bench makes them."] * 2


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("</script><img src=x onerror=alert(1)><!--", None),
        ('=1+1|*a* _b_ `c` [d](e) ~~f~~ &amp; \\| "g" ]]> {{data}} é', None),
        ("a\x1b[2J\nb\udcff\udced\udca0\udc80\uffff\udce2", r"a\x1b[2J\x0ab\xff\xed\xa0\x80\xef\xbf\xbf\xe2"),
    ],
    ids=["html", "markup", "bytes"],
)
def test_names_and_causes_stay_text(normcheck, browser, text, shown):
    shown = shown or text
    save(normcheck.folder / "old", [judged(text, 8), judged(text, 9)])
    accuracy = [judged(text, 8, "fail", 2, text), judged(text, 9, "unsupported", "", text)]
    out = save(normcheck.folder / "out", accuracy, [timed(text, 8, 50)])
    normcheck("report", "out", "--baseline", "old")
    assert outcomes(out)[shown, "rms_norm f32"] == "failure"
    assert table_rows(out / "summary.md")[1][0] == table_rows(out / "performance.md")[0][2] == shown
    assert table_rows(out / "summary.md")[-1][2] == f"{shown} (1)"
    assert list(normcheck.rows("out/performance.csv")[0])[7] == re.sub("^=", "'=", shown) + " verdict"
    browser.open(out / "report.html")
    assert browser.each("#matrix tbody th") == [shown]
    assert browser.each("#failures article p") == [f"{shown}, in 1 case"]


def test_an_edited_run_json_does_no_harm(normcheck):
    odd = {"backends": [1], "failures": [3, {"impl": "a", "op": "rms_norm", "cases": "x", "dtypes": {}}], "judged": 4}
    out = save(normcheck.folder / "out", [judged("a", 8, "fail", 2, "wrong value")], **odd)
    normcheck("report", "out")
    assert outcomes(out)["a", "rms_norm f32"] == "failure"


@pytest.mark.parametrize(("kernels", "cases"), [(40, 5000), (20000, 1)], ids=["many cases", "many kernels"])
def test_a_large_run_stays_small_and_keeps_its_one_failure(normcheck, browser, kernels, cases):
    def row(kernel, case):
        return judged(f"k{kernel}", 1 + case**2, inputs=f"offset={case % 977}", dtype=("f32", "f16", "bf16")[case % 3])

    rows = [row(kernel, case) for kernel in range(kernels) for case in range(cases)]
    out = save(normcheck.folder / "out", [*rows, judged("k9999", 1001, "fail", 1.5, "wrong value", "offset=500")])
    normcheck("report", "out")
    for name, limit in SIZE_LIMITS.items():
        assert "rms_norm/f32/4x1001/offset=500/seed=1" in (out / name).read_text()
        assert (out / name).stat().st_size < limit
    assert table_rows(out / "summary.md")[1][:4] == ["all", "", str(len(rows)), "1"]
    browser.open(out / "report.html")
    assert len(browser.each("#width .mark.fail")) == len(browser.each("#offset .mark.fail")) == 1


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["nowhere"], "nowhere: there is no such file or folder"),
        (["out", "--baseline", "nowhere"], "nowhere: there is no such file or folder"),
        (["out", "--baseline", ""], "--baseline: it is empty"),
        (["out", "--versus", "tunde"], "--versus: .*'tunde'.*tuned"),
        (["out/accuracy.csv", "--versus", "tuned"], "--versus: out/accuracy.csv has no timings"),
        (["out", "--out", "out/speed.csv"], "out/speed.csv: cannot write there"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(normcheck, race, arguments, said):
    assert re.search(said, normcheck("report", *arguments, status=2))
    assert sorted(file.name for file in race.iterdir()) == ["accuracy.csv", "speed.csv"]
