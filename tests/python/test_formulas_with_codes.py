"""A user's formula whose result is stored as codes and scales."""

import pytest

import normcheck

torch = pytest.importorskip("torch")

SWIGLU = """
version = 1
codes = "y"
formula = "y = silu(f32(gate)) * f32(up)"
[inputs]
gate = "rows cols"
up = "rows cols"
"""


def swiglu_to_fp8(gate, up, measured=128):
    groups = (torch.nn.functional.silu(gate.double()) * up.double()).float().unflatten(1, (-1, 128))
    scale = groups[..., :measured].abs().amax(-1, keepdim=True).clamp(min=1e-4) / 448
    return (groups / scale).clamp(-448, 448).to(torch.float8_e4m3fn).flatten(1), scale.squeeze(-1)


def checked(kernel, folder):
    (folder / "swiglu.toml").write_text(SWIGLU)
    return normcheck.check(
        kernel,
        op=normcheck.formula(folder / "swiglu.toml"),
        options="scaling=per_group,scale_rule=deepgemm",
        dtypes=["bf16"],
        types="y=e4m3",
        where="cols%128==0",
        suite="jit",
    )


def test_codes_and_scales_of_the_exact_result_pass(tmp_path):
    report = checked(lambda gate, up: swiglu_to_fp8(gate, up), tmp_path)
    assert report.ok, report
    assert {row["output"] for row in report.rows if row["verdict"] == "pass"} == {"y", "scale"}


def test_a_scale_from_half_of_its_group_fails(tmp_path):
    report = checked(lambda gate, up: swiglu_to_fp8(gate, up, measured=64), tmp_path)
    assert "scale" in {row["output"] for row in report.rows if row["verdict"] == "fail"}
