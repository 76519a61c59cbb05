"""normcheck trend, on simulated nights."""

import hashlib
import math
import random
import re
import shutil
from datetime import date, timedelta

import pytest
from browser import Browser
from test_report import SPEED, judged, outcomes, save, timed

WIDTHS = (64, 768, 4096, 8192)


def commit(night):
    return hashlib.sha1(bytes([night])).hexdigest()


def simulate(normcheck, count, kernels, seed=0, cpu=lambda night: "one"):
    """Each kernel maps a night to the factors of its error and time. The machine varies by 5%, a timing by 2%."""
    draw = random.Random(seed)
    (normcheck.folder / "nights").mkdir()
    for night in range(1, count + 1):
        machine, accuracy, speed = math.exp(draw.gauss(0, 0.05)), [], []
        for name, factors in kernels.items():
            error, time = factors(night)
            for cols in WIDTHS:
                accuracy += [judged(name, cols, score=0.02 * error, seed=number) for number in range(8)]
                row = timed(name, cols, 3 * cols * time * machine * math.exp(draw.gauss(0, 0.02)))
                row[SPEED.index("vs_copy")] /= machine
                speed.append(row)
        finished = f"{date(2026, 1, 1) + timedelta(night - 1)}T02:00:00Z"
        manifest = {"commit": commit(night), "finished": finished, "machine": {"cpu": cpu(night)}}
        save(normcheck.folder / f"nights/{commit(night)[:7]}", accuracy, speed, **manifest)


def folder(night):
    return f"nights/{commit(night)[:7]}"


def findings(text):
    """Each as its mark, kernel, measure, kind, and the nights at its two ends."""
    nights = {commit(night)[:12]: night for night in range(1, 99)}
    pattern = r"(\w+) +(\w+) rms_norm f32, (\w+).*\n  a (\w+) .* between (\w+) \S+ and (\w+)"
    return {(*words, nights[a], nights[b]) for *words, a, b in re.findall(pattern, text)}


THIRTY = {
    "steady": lambda night: (1, 1),
    "stepped": lambda night: (1, 1.3 if night >= 12 else 1),
    "relapsed": lambda night: (0.3, 0.5) if 8 <= night < 20 else (1, 1),
    "drifting": lambda night: (1, 1.01**night),
}


@pytest.mark.parametrize("seed", range(5))
def test_a_step_a_gain_given_back_and_a_drift_are_named_with_their_commits(normcheck, seed):
    simulate(normcheck, 30, THIRTY, seed)
    text = normcheck("trend", "nights", "--build", "make it", status=1)
    (drift,) = (one for one in findings(text) if one[1] == "drifting")
    assert drift[:4] == ("WORSE", "drifting", "time", "drift")
    assert drift[5] - drift[4] >= 20
    assert findings(text) - {drift} == {
        ("WORSE", "stepped", "time", "step", 11, 12),
        *(("better", "relapsed", measure, "step", 7, 8) for measure in ("time", "error")),
        *(("WORSE", "relapsed", measure, "step", 19, 20) for measure in ("time", "error")),
    }
    assert text.count(f"the gain of {commit(8)[:12]} (2026-01-08) is given back") == 2
    ends = f"--good {commit(19)[:12]} --bad {commit(20)[:12]}"
    assert (
        f"bisect --op rms_norm --dtype f32 --for accuracy --slight {ends} --build 'make it' --impl relapsed\n" in text
    )


def test_a_gain_of_one_night_is_missed_by_the_baseline_and_not_by_the_history(normcheck):
    simulate(normcheck, 4, {"k": lambda night: (1 / 3.3, 1 / 2.1) if night == 3 else (1, 1)})
    normcheck("compare", folder(1), folder(4))
    for night, status in zip((1, 2, 3, 4), (0, 0, 0, 1), strict=True):
        text = normcheck("trend", "kept", "--add", folder(night), "--baseline", folder(1), status=status)
    assert {one[2:] for one in findings(text) if one[0] == "WORSE"} == {("time", "step", 3, 4), ("error", "step", 3, 4)}
    assert sum(file.stat().st_size for file in (normcheck.folder / "kept").iterdir()) < 4000
    assert "the baseline has it" in normcheck("trend", "kept", "--baseline", folder(4))


def test_noise_one_slow_night_and_another_machine_are_no_change(normcheck):
    def factors(night):
        return 1, (1.3 if night in (9, 40) else 1) * (2 if night % 3 == 0 else 1)

    simulate(normcheck, 40, {f"k{i}": factors for i in range(20)}, cpu=lambda night: f"model {night % 3 == 0}")
    text = normcheck("trend", "nights")
    assert {one[0] for one in findings(text)} == {"noted"}
    assert "one night cannot settle it" in text


def test_a_loss_that_was_mended_no_longer_counts(normcheck):
    simulate(normcheck, 12, {"k": lambda night: (3 if 4 <= night < 9 else 1, 1)})
    assert "it has been undone" in normcheck("trend", "nights")
    normcheck("trend", *map(folder, range(1, 7)), status=1)


@pytest.mark.parametrize("levels", ["GGBGGBGGBBBB", "GGBGGBGGBBB", "GGBGGBGGBB", "GBGBGBGBGBGBB", "GGBBGGBBGGBB"])
@pytest.mark.parametrize("factors", [(1.3, 1), (3, 1), (1, 1.3), (1, 2)])
def test_a_regression_that_has_come_back_counts_from_its_last_return(normcheck, levels, factors):
    draw = random.Random(1)

    def of_night(night):
        error, time = factors if levels[night - 1] == "B" else (1, 1)
        return error * math.exp(draw.gauss(0, 0.01)), time

    simulate(normcheck, len(levels), {"k": of_night})
    worse = {one[4:] for one in findings(normcheck("trend", "nights", status=1)) if one[0] == "WORSE"}
    assert worse == {(levels.rindex("G") + 1, levels.rindex("G") + 2)}


@pytest.mark.parametrize("errors", [(1, 1, 4, 4, 1.6, 1.6), (1, 1.12, 1.25, 1.4)])
def test_the_last_level_is_held_against_the_best(normcheck, errors):
    simulate(normcheck, len(errors), {"k": lambda night: (errors[night - 1], 1)})
    assert "WORSE than at its best" in normcheck("trend", "nights", status=1)


def test_nights_go_by_their_time_and_count_once(normcheck):
    simulate(normcheck, 3, {"k": lambda night: (3 if night == 3 else 1, 1)})
    normcheck("trend", "kept", "--add", folder(3))
    for night in (1, 2, 1):
        text = normcheck("trend", "kept", "--add", folder(night), status=1)
    assert text.startswith("kept has this run already.\n3 nights, from " + commit(1)[:12])
    shutil.copy(normcheck.folder / "kept/night-00001.json", normcheck.folder / "kept/night-00009.json")
    for paths in (["kept"], ["kept", "nights"], [folder(3), folder(2), folder(1), folder(2)]):
        text = normcheck("trend", *paths, status=1)
        assert (text[:8], findings(text)) == ("3 nights", {("WORSE", "k", "error", "step", 2, 3)})


@pytest.mark.parametrize("damage", ["", '{"format_version": 1, "commit": "ab', '{"format_version": 1}'])
def test_a_damaged_night_is_named_and_passed_over(normcheck, damage):
    simulate(normcheck, 4, {"k": lambda night: (3 if night == 4 else 1, 1)})
    for night in (1, 2, 3):
        normcheck("trend", "kept", "--add", folder(night))
    normcheck.write("kept/night-00002.json", damage)
    assert "passed over kept/night-00002.json" in normcheck("trend", "kept")
    assert "3 nights" in normcheck("trend", "kept", "--add", folder(4), status=1)
    normcheck("report", folder(4), "--history", "kept", "--out", "out")
    assert "night-00002.json" in (normcheck.folder / "out/summary.md").read_text()


def test_a_damaged_last_run_is_not_passed_over(normcheck):
    simulate(normcheck, 3, {"k": lambda night: (1, 1)})
    (normcheck.folder / folder(3) / "accuracy.csv").unlink()
    assert f"{folder(3)}/accuracy.csv" in normcheck("trend", "nights", status=2)


def test_what_cannot_be_followed_is_refused(normcheck):
    simulate(normcheck, 1, {"k": lambda night: (1, 1)})
    assert "NOTHING WAS COMPARED" in normcheck("trend", "nights", status=2)
    assert "nowhere: there is no such file" in normcheck("trend", "nowhere", status=2)
    normcheck("trend", "kept", "--add", folder(1))
    normcheck.write("kept/night-00002.json", '{"format_version": 1}')
    assert "night-00002.json: it is not a night" in normcheck("trend", "kept/night-00002.json", status=2)
    shutil.rmtree(normcheck.folder / folder(1))
    assert "holds neither runs nor kept nights" in normcheck("trend", "nights", status=2)


def test_the_reports_show_the_nights(normcheck):
    simulate(normcheck, 30, THIRTY)
    assert "WORSE than at its best" in normcheck("report", folder(30), "--history", "nights", "--out", "out")
    out = normcheck.folder / "out"
    assert outcomes(out)["over the nights", "no worse than at its best"] == "failure"
    assert f"--good {commit(11)[:12]} --bad {commit(12)[:12]}" in (out / "summary.md").read_text()
    browser = Browser(normcheck.folder / "profile")
    try:
        browser.open(out / "report.html")
        kinds = browser.each("#history article .badge.fail")
        assert sorted(kinds) == ["drift", "given back", "given back", "step"]
        titles = browser.each("#history h3")
        assert len(set(titles)) == len(titles) == len(browser.each("#history svg")) == 4
        chart = f"#history article:nth-child({titles.index('stepped rms_norm f32, time') + 1})"
        marks = browser.centres(f"{chart} .mark")
        ((middle, _),) = browser.centres(f"{chart} .band")
        assert len(marks) == 30
        assert marks[10][0] < middle < marks[11][0]
        assert sorted(browser.each(".chip")) == ["▼ f32"] * 3 + ["✓ f32"]
        assert len(browser.each("#times .series")) == len(browser.each("#errors .series")) == 4
    finally:
        browser.close()


def test_the_page_says_and_draws_nothing_twice(normcheck):
    simulate(normcheck, 6, {"k": lambda night: (9 if night in (3, 6) else 1, 1)})
    for night in (1, 6):  # so that the baseline shows it too
        table = normcheck.folder / folder(night) / "accuracy.csv"
        table.write_text(table.read_text().replace("ab12", f"{night:016}"))
    normcheck("report", folder(6), "--baseline", folder(1), "--history", "nights", "--out", "out")
    browser = Browser(normcheck.folder / "profile")
    try:
        browser.open(normcheck.folder / "out/report.html")
        assert browser.each("h1") == ["WORSE: less accurate, though still passing"]
        assert browser.each("main")[0].count("WORSE") == 1
        assert len(browser.each("#history .badge:not(h2 *)")) == 3
        assert browser.each("main")[0].count("The geometric mean of the scores") == 1
    finally:
        browser.close()
