"""The code in the tutorial, the README and the worked bound runs, and prints what the pages show."""

import re

import pytest
from conftest import ROOT

pytest.importorskip("torch")


def pattern_of(shown):
    """`...` stands for any lines. Counts and computed values depend on the CPU, but a case id does not."""
    pattern = ""
    for line in shown.splitlines():
        words = (r"-?[\d.]+" if re.fullmatch(r"-?[\d.]*\d", word) else re.escape(word) for word in line.split())
        pattern += r"(?:.*\n)*" if line == "..." else " *" + " +".join(words) + r"\n"
    return pattern


def follow(page, capsys):
    """Runs the page's blocks of Python in order, and gives the names that they define."""
    names, outputs = {}, 0
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```$", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(compile(block, page, "exec"), names)
        elif language == "text":
            printed = capsys.readouterr().out
            assert re.fullmatch(pattern_of(block), printed), f"{page} shows\n{block}\nbut the code prints\n{printed}"
            outputs += 1
    assert outputs > 0
    return names


def test_the_tutorial_prints_what_it_shows_and_its_test_passes(capsys):
    follow("docs/tutorial.md", capsys)["test_layer_norm"]()


def test_the_readme_example_names_its_fault(capsys):
    follow("README.md", capsys)


def test_the_worked_bound_is_the_real_one(capsys):
    """No kernel runs there, so every digit must agree."""
    names = follow("docs/bounds.md", capsys)
    worst = names["normcheck"].judge("rms_norm", x=names["x"], eps=1e-5, y=names["y"]).failures[0]["worst"]
    assert worst in (ROOT / "docs/bounds.md").read_text()
