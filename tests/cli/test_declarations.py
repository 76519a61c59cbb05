"""Limits and habits, declared in C and by flags."""

import re

import pytest

RUN = "(void)state;"
KERNEL = ".run = run"


def passed(normcheck):
    return [row for row in normcheck.rows() if row["verdict"] == "pass"]


def advice(text):
    return set(re.findall(r"declare: (.*)", text))


def test_the_habits_of_llm_c_are_suggested_and_green_once_declared(normcheck):
    normcheck("run", "--impl", normcheck.library(example="habits.c"))
    assert {row["output"] for row in passed(normcheck)} == {"y", "dx", "dgamma", "dbeta"}
    plain = normcheck.library(
        (', .options = "eps=1e-5"', ""), ('.accumulates = "dx,dgamma,dbeta"', ""), example="habits.c"
    )
    assert advice(normcheck("run", "--impl", plain, status=1)) == {
        'options="eps=1e-5"',
        'accumulates="dbeta,dgamma,dx"',
    }
    normcheck("run", "--impl", plain, "--options", "eps=1e-5", "--accumulates", "dx", "--accumulates", "dgamma,dbeta")


def test_an_output_that_is_to_accumulate_must(normcheck):
    library = normcheck.library(
        ("dgamma[i] += dy[i] * xhat;", "dgamma[i] = (row ? dgamma[i] : 0) + dy[i] * xhat;"), example="habits.c"
    )
    assert "dgamma[0," in normcheck("run", "--impl", library, status=1)
    assert {row["output"] for row in normcheck.rows() if row["verdict"] == "fail"} == {"dgamma"}


def test_cases_are_fitted_into_a_domain_up_to_its_edges(normcheck):
    refuses = (RUN, "if (call->cols % 24 != 0 || call->cols > 200000 || call->rows > 99) return NC_ERROR;")
    text = normcheck("run", "--impl", normcheck.library(refuses), "--dtype", "f32", status=1)
    assert any("cols%24==0" in one for one in advice(text))
    declared = (KERNEL, KERNEL + ', .where = "cols%24==0,cols<=200000,rows<=99"')
    normcheck("run", "--impl", normcheck.library(refuses, declared), "--dtype", "f32")
    rows = passed(normcheck)
    assert {int(row["cols"]) for row in rows} >= {24, 48, 1008, 199992}
    assert max(int(row["rows"]) for row in rows) == 99
    assert len(rows) > 250


def test_what_cannot_be_fitted_is_counted(normcheck):
    text = normcheck("run", "jit", "--impl", "cpu", "--op", "rms_norm", "--where", "dtype!=f16")
    assert "outside its domain" in text
    assert {row["verdict"] for row in normcheck.rows() if row["dtype"] == "f16"} == {"unsupported"}
    assert "NOTHING WAS JUDGED of cpu in f16" in normcheck(
        "run", "jit", "--impl", "cpu", "--dtype", "f32,f16", "--where", "dtype!=f16", status=2
    )


def test_types_reach_the_tensors(normcheck):
    normcheck(
        "run",
        "jit",
        "--impl",
        "cpu",
        "--op",
        "layer_norm_backward",
        "--dtype",
        "bf16",
        "--types",
        "gamma=f16,dgamma=f32",
    )
    assert all("weight_type=f16" in row["case"] for row in passed(normcheck) if row["output"] == "dgamma")
    in_f32 = {row["case"]: row["digest"] for row in passed(normcheck) if row["output"] == "dgamma"}
    normcheck("run", "jit", "--impl", "cpu", "--op", "layer_norm_backward", "--dtype", "bf16", "--types", "gamma=f16")
    assert not in_f32.items() & {(row["case"], row["digest"]) for row in passed(normcheck)}


def test_an_overwritten_input_is_restored_for_the_next_kernel(normcheck):
    destroys = (
        "return NC_OK;",
        'memset(nc_find_tensor(call, "x")->data, 0, 4 * call->rows * call->cols); return NC_OK;',
    )
    impls = ["--impl", normcheck.library(destroys), "--impl", "cpu", "--op", "rms_norm", "--dtype", "f32"]
    assert advice(normcheck("run", "jit", *impls, status=1)) == {'overwrites="x"'}
    normcheck("run", "jit", *impls, "--overwrites", "x")
    assert "input modified" in normcheck("run", "jit", *impls, "--overwrites", "gamma", status=1)


def test_a_library_built_against_a_shorter_kernel_still_runs(normcheck):
    shorter = normcheck.library((".size = sizeof kernel", '.size = offsetof(nc_kernel, where), .where = "not read"'))
    normcheck("replay", "rms_norm/f32/2x8", "--impl", shorter)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--options epsilon=1", "--options: unknown option 'epsilon'"),
        ("--types gama=f32", "did you mean 'gamma'"),
        ("--accumulates x", "--accumulates: unknown output"),
        ("--where width<8", "--where: 'width<8': unknown field"),
    ],
)
def test_a_mistake_is_named(normcheck, flags, message):
    assert message in normcheck("run", "--impl", "cpu", *flags.split(), status=2)
