"""torchao's own casts, beside the scale rules that bear its name. reports/library-faults.md has its faults on zeros."""

import operator

import pytest

import normcheck

torch = pytest.importorskip("torch")
pytest.importorskip("torchao")

from torchao.float8.config import ScalingGranularity  # noqa: E402 - it may not be installed
from torchao.float8.float8_scaling_utils import hp_tensor_to_float8_dynamic  # noqa: E402
from torchao.prototype.mx_formats import mx_tensor, nvfp4_tensor  # noqa: E402
from torchao.quantization import quant_primitives  # noqa: E402

E4M3 = torch.float8_e4m3fn
INPUTS = ("normal", "outliers", "spread=1e-5", "spread=1e-11", "spread=1e20", "spike_last=1000", "zero", "inf", "nan")


def check(command, cast, options):
    suite = command.suite(*(f"quantize/{dtype}/3x256/{one}" for dtype in ("f32", "bf16") for one in INPUTS))
    report = normcheck.check(cast, "quantize", suite=command.folder / suite, options=options)
    return {(row["inputs"], row["output"]) for row in report.rows if row["verdict"] in ("fail", "crash")}


@pytest.mark.parametrize("mode", ["floor", "rceil", "ceil", "even"])
@pytest.mark.parametrize(("codes", "name"), [(E4M3, "e4m3"), (torch.float4_e2m1fn_x2, "e2m1x2")])
def test_mx(command, mode, codes, name):
    def cast(x):
        return mx_tensor.to_mx(x, codes, 32, mx_tensor.ScaleCalculationMode(mode))[::-1]

    assert not check(command, cast, f"scaling=mx,power_of_two={mode},scale_rule=torchao,y_type={name}")


def test_nvfp4(command):
    def cast(x):
        whole = nvfp4_tensor.per_tensor_amax_to_scale(x.abs().max())
        return (*nvfp4_tensor.nvfp4_quantize(x, 16, whole)[::-1], whole)

    divides_by_zero = bool(cast(torch.zeros(1, 16))[1].float().isnan().any())
    assert check(command, cast, "scaling=nvfp4,scale_rule=torchao,y_type=e2m1x2") == {
        *[("zero", "scale")] * divides_by_zero
    }


def test_training(command):
    def cast(x):
        by_rows = {"scaling_granularity": ScalingGranularity.AXISWISE, "axiswise_dim": -1}
        return operator.attrgetter("_data", "_scale")(hp_tensor_to_float8_dynamic(x, E4M3, None, **by_rows))

    assert not check(command, cast, "scaling=per_row,scale_rule=torchao,reciprocal=true")


def test_inference_in_fp8(command):
    def cast(x):
        scale = quant_primitives._choose_scale_float8(x, [1, x.shape[1]])
        return quant_primitives._quantize_affine_float8(x, scale), scale

    divides_by_zero = bool(cast(torch.zeros(1, 16))[0].float().isnan().any())
    assert check(command, cast, "scaling=per_row,scale_rule=torchao_inference") == {*[("zero", "y")] * divides_by_zero}


def test_inference_in_int8(command):
    def cast(x):
        row, symmetric = (1, x.shape[1]), quant_primitives.MappingType.SYMMETRIC
        scale, zero = quant_primitives.choose_qparams_affine(
            x, symmetric, row, torch.int8, scale_dtype=torch.float32, eps=2**-23
        )
        return quant_primitives.quantize_affine(x, row, scale, zero, torch.int8), scale

    assert not check(command, cast, "scaling=per_row,scale_rule=torchao_inference,y_type=i8")
