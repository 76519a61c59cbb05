"""Some of the audit's specimens in PyTorch. `normcheck audit` runs them all."""

import importlib
import sys

import pytest
from conftest import ROOT

import normcheck

pytest.importorskip("torch")
sys.path.append(str(ROOT / "impls/specimens/pytorch"))
KERNELS = importlib.import_module("torch_specimens").kernels


def checked(family, name, dtypes=("f32",)):
    (kernel,) = [one for one in KERNELS if one.name == f"torch_specimens/{name}" and one.op.startswith(f"{family}-")]
    return normcheck.check(kernel, dtypes=dtypes, suite="jit")


@pytest.mark.parametrize(
    ("family", "sound", "faulty"),
    [
        ("batch_norm", "welford", "one_pass_variance"),
        ("cross_entropy", "online", "smoothing_ignored"),
        ("attention", "flash_written_gradient", "narrow_operands+narrow_input"),
        ("int8_rows", "reciprocal", "truncating_cast"),
    ],
)
def test_another_algorithm_passes_and_a_fault_fails(family, sound, faulty):
    assert checked(family, f"sound/{sound}.torch").ok
    verdicts = {row["verdict"] for row in checked(family, f"faulty/{faulty}.torch_{family}").rows}
    assert "fail" in verdicts
    assert "crash" not in verdicts


def test_a_nan_is_not_put_down_to_any_change_that_would_make_one():
    report = checked("cross_entropy", "faulty/no_max_subtraction.torch_cross_entropy")
    assert {one["likely_cause"] for one in report.failures} - {""} == {"no_max_subtraction"}


def test_a_cause_that_fits_in_f16_alone_is_not_named():
    """An eps that is a floor differs from an eps of 0 by less than f16 shows."""
    report = checked("l2_norm", "faulty/eps_as_floor.torch_l2_norm", ["f32", "f16"])
    assert {dtype for one in report.failures for dtype in one["dtypes"]} == {"f32", "f16"}
    assert not any("the kernel has" in one["likely_cause"] for one in report.failures)
