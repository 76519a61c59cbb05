"""Kernels as a newcomer writes them, and what they are told."""

import numpy
import pytest

import normcheck

CASE = "layer_norm/f32/3x8"


def layer_norm(x, gamma, beta, eps):
    wide = x.astype("float64")
    mean, rstd = wide.mean(-1), 1 / numpy.sqrt(wide.var(-1) + eps)
    y = (wide - mean[:, None]) * rstd[:, None] * gamma + beta
    return y.astype(x.dtype), mean.astype("float32"), rstd.astype("float32")


def check(function, op="layer_norm", suite=CASE, **arguments):
    return normcheck.check(function, op, arrays="numpy", suite=suite, **arguments)


def verdicts(report):
    return {row["output"]: row["verdict"] for row in report.rows}


def test_a_tuple_is_the_main_output_and_then_the_statistics():
    def swapped(x, gamma, beta, eps):
        y, mean, rstd = layer_norm(x, gamma, beta, eps)
        return y, rstd, mean

    assert verdicts(check(layer_norm)) == {"y": "pass", "mean": "pass", "rstd": "pass"}
    assert verdicts(check(swapped)) == {"y": "pass", "mean": "fail", "rstd": "fail"}
    assert check(lambda x, gamma, beta, eps: layer_norm(x, gamma, beta, eps)[:1]).ok


def test_a_tuple_of_another_length_is_told_the_forms_that_there_are():
    report = check(lambda x, gamma, beta, eps: layer_norm(x, gamma, beta, eps)[:2])
    assert not report.ok
    assert "it returns a tuple of 2; return (y) or (y, mean, rstd)" in str(report)


def test_a_fused_residual_comes_second_in_a_tuple():
    def fused(x, residual, weight, eps):
        total = x + residual
        return total / numpy.sqrt((total * total).mean(-1, keepdims=True) + eps) * weight, total

    report = check(fused, "rms_norm", "rms_norm/f32/3x8")
    assert (verdicts(report)["y"], verdicts(report)["residual_out"]) == ("pass", "pass")


def test_weight_and_bias_stand_for_gamma_and_beta_in_any_order():
    assert check(lambda eps, bias, x, weight: layer_norm(x, weight, bias, eps)).ok
    assert not check(lambda eps, bias, x, weight: layer_norm(x, bias, weight, eps)).ok


def test_judge_takes_weight_and_bias(command):
    x, weight, bias = numpy.random.default_rng(1).normal(size=(3, 2, 8)).astype("float32")
    given = {"x": x, "weight": weight[0], "bias": bias[0], "y": layer_norm(x, weight[0], bias[0], 1e-5)[0]}
    assert normcheck.judge("layer_norm", **given).ok
    assert not normcheck.judge("layer_norm", **given | {"bias": bias[1]}).ok
    numpy.savez(command.folder / "a.npz", **given)
    assert "PASSED" in command("judge", "a.npz", "--op", "layer_norm", "--strict")


def test_weight_keeps_its_own_meaning_where_the_operator_has_one():
    def norm_linear(x, gamma, beta, weight, bias, eps):
        return layer_norm(x, gamma, beta, eps)[0] @ weight.T + bias

    assert check(norm_linear, "norm_linear", "norm_linear/f32/3x8").ok


def launch(x):
    return {}["block_size"]


def raises(x, gamma, beta, eps):
    return launch(x)


@pytest.mark.parametrize("isolate", [False, True])
def test_a_kernels_own_traceback_is_shown_once(command, isolate):
    report = check(raises, suite=command.folder / command.suite(CASE, "layer_norm/f16/3x9"), isolate=isolate)
    text = str(report)
    assert text.count("Traceback (most recent call last)") == 1
    assert text.index(", in raises\n") < text.index(", in launch\n") < text.index('return {}["block_size"]')
    assert "_calls.py" not in text
    assert all("Traceback" not in row["cause"] + row["note"] for row in report.rows)


def test_the_summary_leads_with_what_was_checked_and_names_what_would_check_more(command):
    cases = [CASE, f"{CASE}/pad=1", f"{CASE}/pad=2", f"{CASE}/zero_centered=true"]
    text = str(check(layer_norm, suite=command.folder / command.suite(*cases)))
    head, _, rest = text.partition("Not checked")
    assert "3 cases of layer_norm in f32" in head  # the first, and two views of it
    assert "unsupported" not in head
    assert "strides (2); zero_centered (1)" in rest.partition("declare under supports")[2]


@pytest.mark.parametrize("op", ["local_norm", "weight_norm", "power_norm", "sparsemax"])
def test_another_operator_is_not_taken_for_a_misspelling(op):
    with pytest.raises(normcheck.InputError, match="log_softmax") as error:
        check(layer_norm, op)
    assert "did you mean" not in str(error.value)


@pytest.mark.parametrize(("typed", "meant"), [("rmsnorm", "rms_norm"), ("LayerNorm", "layer_norm")])
def test_a_misspelt_operator_is_still_guessed(typed, meant):
    with pytest.raises(normcheck.InputError, match=f"did you mean '{meant}'"):
        check(layer_norm, typed)
