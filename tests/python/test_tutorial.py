"""The code in the tutorial, the README and the other worked pages runs, and prints what the pages show."""

import re

import pytest
from conftest import ROOT

pytest.importorskip("torch")


def pattern_of(shown):
    """`...` stands for any lines, or the rest of one. Counts and values depend on the CPU, but case ids do not."""
    pattern = ""
    for line in shown.splitlines():
        words = (r"-?[\d.]+" if re.fullmatch(r"-?[\d.]*\d", word) else re.escape(word) for word in line.split())
        whole = " *" + " +".join(words) + r"\n"
        pattern += r"(?:.*\n)*" if line == "..." else whole.replace(r" +\.\.\.\n", r" .*\n")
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
    names = follow("README.md", capsys)
    torch = names["torch"]
    torch.manual_seed(0)
    inputs = [torch.randn(shape).bfloat16() for shape in ((64, 768), (64, 768), (768,))]
    torch.testing.assert_close(names["my_kernel"](*inputs), names["gated_norm"](*inputs))


def test_the_page_on_formulas_prints_what_it_shows(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow("docs/check-any-kernel.md", capsys)


def test_the_page_on_watching_prints_what_it_shows(capsys, command, monkeypatch):
    monkeypatch.chdir(command.folder)
    follow("docs/watch-a-model.md", capsys)
    assert "the other form of GELU" in command("judge", "repro", status=1)


def test_the_page_on_serving_kernels_prints_what_it_shows_and_its_mended_kernel_passes(capsys):
    names = follow("docs/check-serving-kernels.md", capsys)
    source = re.search(r"def my_kernel.*?\n\n", (ROOT / "docs/check-serving-kernels.md").read_text(), re.DOTALL)[0]
    exec(source.replace(") > lengths", ") >= lengths"), names)
    names["normcheck"].assert_correct(names["my_kernel"], op=names["paged"], dtypes=["bf16"], suite="jit")


def test_the_page_on_quantized_outputs_prints_what_it_shows(capsys):
    follow("docs/quantization.md", capsys)


def test_the_page_on_the_language_shows_the_example_file():
    assert (ROOT / "examples/gated_norm.toml").read_text() in (ROOT / "docs/formula-language.md").read_text()


def test_the_worked_bound_is_the_real_one(capsys):
    """No kernel runs there, so every digit must agree."""
    names = follow("docs/bounds.md", capsys)
    inputs = names["a"], names["b"], names["c"]
    worst = names["normcheck"].match(inputs[0] * 0 + 1.000006, lambda a, b, c: a * b + c, *inputs).failures[0]["worst"]
    assert worst in (ROOT / "docs/bounds.md").read_text()
