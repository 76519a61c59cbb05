"""Runs that end as they should."""

import re
import shlex

import pytest


def test_quick_passes_and_does_not_depend_on_jobs(normcheck):
    impls = ["--impl", "cpu", "--impl", "onednn", "--fail-on", "cpu"]
    normcheck("run", *impls, "--jobs", 1, "--out", "one")
    assert "PASSED" in normcheck("run", *impls, "--jobs", 3)
    assert (normcheck.folder / "one/accuracy.csv").read_bytes() == (normcheck.folder / "out/accuracy.csv").read_bytes()

    rows = normcheck.rows()
    header = "impl op case output dtype rows cols inputs verdict score max_ulp max_abs cause contract digest note"
    assert list(rows[0]) == [*header.split(), "decided", "drawn", "bounds"]
    passed = [row for row in rows if row["impl"] == "cpu" and row["verdict"] == "pass"]
    assert len({row["op"] for row in passed}) == 29
    assert len({row["case"].rpartition("/seed")[0] for row in passed if row["op"] in ("layer_norm", "rms_norm")}) > 2000
    assert any(row["impl"] == "onednn" and row["verdict"] == "pass" for row in rows)

    manifest = normcheck.manifest()
    assert manifest["complete"]
    assert manifest["certified"]["rows"] > 100
    assert sum(manifest["verdicts"].values()) == len(rows)


def test_every_cpu_target_is_listed_and_passes_quick(normcheck):
    listed = set(re.findall(r"^  (cpu/\S+)", normcheck("list"), re.MULTILINE))
    assert "cpu/scalar" in listed
    normcheck("run", "--impl", "cpu/*")
    assert {row["impl"] for row in normcheck.rows() if row["verdict"] == "pass"} == listed


def test_every_cpu_target_keeps_subnormal_results_in_bf16(normcheck):
    """The bound lets them be flushed, as the instructions for bf16 would. 83 is four vectors, one, and a tail."""
    normcheck("run", "glu/bf16/3x83/subnormal", "--impl", "cpu/*")
    assert len({row["digest"] for row in normcheck.rows()}) == 1
    assert all(float(row["max_ulp"]) <= 0.501 for row in normcheck.rows())


# Large enough to be cut into several blocks, parts and slabs, with a ragged end to each.
SHARED_OUT = [
    ("group_norm", "1x12x3001", "groups=2/channels_last=true/silu=true"),
    ("group_norm", "9x130x33", "groups=26"),
    ("batch_norm", "700x66x1", "pad=3"),
    ("batch_norm", "40x3x900", "out_pad=3"),
    ("softmax", "401x77", "causal=true/mask=true"),
    ("gated_rms_norm", "401x78", "groups=3/gated=before"),
    ("modulated_norm", "2x190x135", "pad=3"),
    ("qk_norm_rope", "70x5x66x2", "interleaved=true"),
]


def test_cpu_layers_pass_with_the_same_bits_on_any_number_of_threads(normcheck):
    cases = [f"{op}{way}/f32/{shape}/offset=3/{rest}" for op, shape, rest in SHARED_OUT for way in ("", "_backward")]
    suite = normcheck.suite(*cases)
    digests = []
    for threads in (1, 3):
        normcheck("run", suite, "--impl", "cpu", "--threads", threads)
        assert {row["verdict"] for row in normcheck.rows()} == {"pass"}
        digests.append([row["digest"] for row in normcheck.rows()])
    assert digests[0] == digests[1]


def test_onednn_3_13_has_a_wrong_rms_norm_gradient(normcheck):
    normcheck.on_peers("run", "--impl", "onednn")
    rows = [row for row in normcheck.rows() if row["op"] == "rms_norm_backward" and "pad" not in row["case"]]
    version = normcheck.manifest()["backends"]["onednn"]["version"]
    if version.startswith("3.13."):
        assert {row["output"] for row in rows if row["verdict"] == "known"} == {"dx"}
    elif version.startswith("2."):
        assert {row["verdict"] for row in rows} == {"unsupported"}
    else:
        pytest.skip(f"oneDNN {version} is neither the system's of Debian 12 nor the newest")


def test_onednn_has_a_glu_in_two_steps(normcheck):
    suite = normcheck.suite(*(f"glu/f32/5x72/activation={name}" for name in ("silu", "gelu", "gelu_tanh")))
    normcheck.on_peers("run", suite, "--impl", "onednn/steps")
    assert [(row["impl"], row["verdict"]) for row in normcheck.rows()] == [("onednn/steps", "pass")] * 3


def test_a_failure_comes_with_a_command_that_shows_it_again(normcheck):
    wrong = normcheck.library(("(float)cols + eps)", "(float)cols) + eps"), name="lib it's mine.so")
    summary = normcheck("run", "--impl", wrong, "--op", "rms_norm", "--contract", "lanes=2", status=1)
    element, command = re.search(r"\n  (y\[.*exact.*)\n(?:  .*\n)*?  normcheck (replay .*)", summary).groups()
    assert element in normcheck(*shlex.split(command), status=1)


def test_the_example_passes_and_what_it_lacks_is_said(normcheck):
    summary = normcheck("run", "--impl", normcheck.library())
    assert re.search(r"no kernel +layer_norm,", summary)
    causes = {row["cause"] for row in normcheck.rows() if row["verdict"] == "unsupported"}
    assert {"f32 only", "does not declare strides", "does not declare stats"} <= causes


def test_a_claim_on_the_command_line_is_checked(normcheck):
    mine = normcheck.library()
    normcheck("replay", "rms_norm/f32/3x8/pad=8", "--impl", mine, status=2)
    normcheck("replay", "rms_norm/f32/3x8/pad=8", "--impl", mine, "--supports", "strides", status=1)
    llama = ["replay", "rms_norm/bf16/4x512", *normcheck.on_specimens("sound/stores_steps")]
    normcheck(*llama, "--contract", "llama")
    normcheck(*llama, "--contract", "gemma", status=1)


def test_a_kernels_name_stays_text(normcheck):
    normcheck("run", normcheck.suite("rms_norm/f32/1x4"), "--impl", normcheck.library(('"mine"', r'"=1+1,\"x\""')))
    assert {row["impl"] for row in normcheck.rows()} == {'\'=1+1,"x"'}


def test_a_suite_takes_its_shapes_from_a_table(normcheck):
    normcheck.write("models.csv", "Model;Cols;Eps;Op\r\nA;96;1,0E-06;rms_norm\r\nB;64;1E-12;layer_norm\r\n")
    suite = '[[sweep]]\nops = "rms_norm"\ndtypes = "f16"\ntable = "models.csv"\nrows = ["1..2"]'
    normcheck("run", normcheck.write("mine.toml", suite), "--impl", "cpu")
    assert {row["case"] for row in normcheck.rows()} == {f"rms_norm/f16/{n}x96/normal/eps=1e-6/seed=1" for n in (1, 2)}


def test_bench_gives_each_figure_an_interval_and_a_verdict(normcheck):
    suite = normcheck.suite("layer_norm/f32/16x64", "layer_norm/f32/16x3")
    normcheck("bench", suite, "--impl", "cpu", *normcheck.on_specimens("faulty/n_minus_1", "unruly/crashes"), status=1)
    rows = normcheck.rows("out/speed.csv")
    header = "impl op case dtype rows cols threads cache ns ns_low ns_high gb_per_s vs_copy verdict"
    assert list(rows[0])[:14] == header.split()
    assert len(rows) == 3 * 2 * 2
    assert {row["cache"] for row in rows} == {"warm", "cold"}
    for row in rows:
        if row["impl"].endswith("crashes") and row["cols"] == "3":
            assert (row["verdict"], row["ns"]) == ("crash", "")
            continue
        assert row["verdict"] == ("fail" if "faulty" in row["impl"] else "pass")
        assert 0 < float(row["ns_low"]) <= float(row["ns"]) <= float(row["ns_high"])
        # 16 no-ops against a multiplication of 3 or 4 cycles, on cores that take in 2 to 10 instructions a cycle.
        assert 0.3 < float(row["gauge"]) < 10
        moved = 4 * ((2 * 16 + 2) * int(row["cols"]) + 2 * 16)
        assert float(row["gb_per_s"]) == pytest.approx(moved / float(row["ns"]), rel=0.01)


WATCHES_ITS_RIVAL = """(void)state;
  FILE* file = fopen("OWN.pid", "w");
  fprintf(file, "%d", getpid());
  fclose(file);
  int rival = getpid();
  char path[64], status = 'T';
  if ((file = fopen("RIVAL.pid", "r")) && fscanf(file, "%d", &rival) >= 0) fclose(file);
  sprintf(path, "/proc/%d/stat", rival);
  for (int tries = 0; rival != getpid() && (file = fopen(path, "r")); ++tries) {  /* a signal takes a moment */
    if (fscanf(file, "%*d %*s %c", &status) >= 0) fclose(file);
    if (status == 'T' || status == 'Z') break;
    if (tries == 100000) return NC_ERROR;
  }
"""


def test_contenders_with_threads_are_halted_between_their_turns(normcheck):
    def library(own, rival):
        watch = WATCHES_ITS_RIVAL.replace("OWN", own).replace("RIVAL", rival)
        headers = ("<math.h>", "<math.h>\n#include <stdio.h>\n#include <unistd.h>")
        return normcheck.library(headers, ("(void)state;", watch), ('"mine"', f'"{own}"'), name=f"{own}.so")

    both = ["--impl", library("a", "b"), "--impl", library("b", "a")]
    normcheck("bench", "rms_norm/f32/1x8", *both, "--threads=2")
    assert "returned an error" in normcheck("bench", "rms_norm/f32/1x8", *both, status=1)


def test_our_channel_norms_are_right_where_the_channels_fill_whole_vectors(normcheck):
    """There they keep the weights in registers, and go down the columns."""
    suite = """[[sweep]]
ops = ["group_norm", "batch_norm", "batch_norm_backward"]
shapes = ["5x64x1", "2x128x90", "2x256x3"]
inputs = ["offset=3", "ramp", "subnormal"]
options = { channels_last = true, training = [true, false], pad = [0, 3] }
"""
    normcheck("run", normcheck.write("suite.toml", suite), "--impl", "cpu", "--impl", "cpu/*")
    passed = {row["op"] for row in normcheck.rows() if row["verdict"] == "pass"}
    assert passed == {"group_norm", "batch_norm", "batch_norm_backward"}
