"""How much a failure matters, and whether it is one fault or two."""

import math

import pytest

GAMMA = "* gamma[i]"
RSTD = "1 / sqrtf(squares / (float)cols + eps)"


def failures(normcheck, *edits):
    normcheck("run", "--impl", normcheck.library(*edits), "--dtype", "f32", status=1)
    return normcheck.manifest()["failures"]


def test_the_error_is_measured_against_that_of_correct_rounding(normcheck):
    (failure,) = failures(normcheck, (GAMMA, "* gamma[i] * 1.01F"))
    realistic = failure["severity"]["realistic"]
    assert realistic["case"].startswith("rms_norm/f32/128x4096/normal")
    # A step of f32 is from 2^-24 to 2^-23 of a value, and a rounding errs by 1 / sqrt(12) of that.
    assert 2**23 < realistic["error_ratio"] / (0.01 * math.sqrt(12)) < 2**24
    assert realistic["zeroed"] == realistic["not_finite"] == 0


@pytest.mark.parametrize(("value", "share"), [("0", "zeroed"), ("NAN", "not_finite")])
def test_the_share_of_lost_elements_is_given_in_every_report(normcheck, value, share):
    (failure,) = failures(normcheck, (GAMMA, f"* (i % 4 == 3 ? {value} : gamma[i])"))
    assert failure["severity"]["realistic"][share] == pytest.approx(0.25, abs=0.07)
    assert failure["severity"]["worst"]["elements"] >= 256
    normcheck("report", "out")
    for name in ("summary.md", "report.html", "junit.xml"):
        assert f"% of the elements {share.replace('_', ' ')}" in (normcheck.folder / "out" / name).read_text()


def test_a_fault_that_models_do_not_meet_is_harmless_at_a_realistic_shape(normcheck):
    (failure,) = failures(normcheck, (GAMMA, "* (cols % 2 == 1 ? 0 : gamma[i])"))
    assert failure["severity"]["realistic"]["error_ratio"] < 30
    assert failure["severity"]["worst"]["zeroed"] > 0.99


def test_a_lost_gradient_comes_before_a_rounding(normcheck):
    specimens = normcheck.on_specimens("faulty/narrow_logp", "faulty/narrow_before_dloss")
    text = normcheck("run", *specimens, "--dtype", "f16", status=1)
    first, second = normcheck.manifest()["failures"]
    assert (first["likely_cause"], second["likely_cause"]) == ("narrow_before_dloss", "narrow_logp")
    assert first["severity"]["realistic"]["zeroed"] > 0.3
    assert text.index("FAIL  " + first["impl"]) < text.index("FAIL  " + second["impl"])


def test_two_faults_in_one_output_are_listed_apart(normcheck):
    edit = (RSTD, "1 / sqrtf(squares / (float)(cols - (cols > 200)) + (cols < 100 ? 0 : eps))")
    assert {one["likely_cause"] for one in failures(normcheck, edit)} == {"n_minus_1", "eps_dropped"}


def test_a_nan_in_one_region_does_not_hide_the_cause_of_wrong_values(normcheck):
    edits = [(RSTD, "1 / (sqrtf(squares / (float)cols) + eps)"), (GAMMA, "* (rows > 200 ? NAN : gamma[i])")]
    first, second = failures(normcheck, *edits)
    assert (first["cause"], first["likely_cause"]) == ("not finite", "")
    assert second["likely_cause"] == "eps_outside_root"


def test_a_declaration_is_offered_only_if_it_clears_every_failure(normcheck):
    own_eps = (RSTD, "1 / sqrtf(squares / (float)cols + 1e-6F)")
    assert [one["advice"] for one in failures(normcheck, own_eps)] == ['options="eps=1e-6"']
    assert not any(one["advice"] for one in failures(normcheck, own_eps, (GAMMA, "* (rows > 70000 ? 1 : gamma[i])")))
