"""Scales and fp4 codes. The kernels here are written from the libraries' rules, with ml_dtypes for the casts."""

import json

import ml_dtypes
import numpy
import pytest
from conftest import ROOT

import normcheck

E4M3, E2M1, F32 = ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn, numpy.float32
X = numpy.random.default_rng(1).normal(size=(131, 300)).astype(F32)


@pytest.fixture
def suite(command):
    inputs = ("normal", "zero", "spread=1e-5", "spread=1e-11", "inf", "spike_last=1000")
    return str(command.folder / command.suite(*(f"quantize/bf16/3x161/{one}" for one in inputs)))


def amax_of(x, width, height=1):
    rows, cols = (numpy.arange(0, size, step) for size, step in zip(x.shape, (height, width), strict=True))
    return numpy.maximum.reduceat(numpy.maximum.reduceat(abs(x.astype(F32)), rows, 0), cols, 1)


def spread(scale, x, width, height=1):
    return scale.astype(F32).repeat(height, 0).repeat(width, 1)[: x.shape[0], : x.shape[1]]


def codes_of(x, scale, most=448, dtype=E4M3):
    return numpy.clip(x.astype(F32) / scale, -most, most).astype(dtype)


def packed(codes):
    halves = numpy.pad(codes.view("uint8"), ((0, 0), (0, codes.shape[1] % 2)))
    return halves[:, ::2] | halves[:, 1::2] << 4


def by_groups(rule, most=448, dtype=E4M3, is_multiplier=False):
    def cast(x):
        scale = rule(amax_of(x, 128)).astype(F32)
        return codes_of(x, spread(1 / scale if is_multiplier else scale, x, 128), most, dtype), scale

    return cast


def nvfp4(x, global_scale):
    scale = codes_of(amax_of(x, 16) / 6, global_scale)
    steps = spread(scale, x, 16) * global_scale
    return packed(codes_of(x, numpy.where(steps > 0, steps, 1), 6, E2M1)), scale


def check(cast, suite, options, types="y=e4m3"):
    return normcheck.check(cast, "quantize", arrays="numpy", suite=suite, options=options, types=types)


def rounded_up(scale):
    return numpy.exp2(numpy.ceil(numpy.log2(scale)))


PRESETS = {
    "vllm": by_groups(lambda amax: numpy.maximum(amax, 1e-10) / 448),
    "vllm,power_of_two=rceil": by_groups(lambda amax: rounded_up(numpy.maximum(amax / 448, 1e-10))),
    "deepgemm": by_groups(lambda amax: numpy.maximum(amax, 1e-4) / 448),
    "deepgemm,power_of_two=rceil": by_groups(lambda amax: rounded_up(numpy.maximum(amax, 1e-4) / 448)),
    "transformer_engine": by_groups(lambda amax: numpy.where((amax == 0) | numpy.isinf(amax), 1, amax / 448)),
    "torchao,reciprocal=true": by_groups(lambda amax: 448 / numpy.maximum(amax, 1e-12), is_multiplier=True),
}


@pytest.mark.parametrize("rule", PRESETS)
def test_a_failure_names_the_preset_under_which_the_kernel_passes(rule, suite):
    report = check(PRESETS[rule], suite, "scaling=per_group")
    assert not report.ok
    assert f"(scale_rule={rule.split(',')[0]})" in str(report)
    assert f'declare: options="scale_rule={rule}"' in str(report)
    assert check(PRESETS[rule], suite, f"scaling=per_group,scale_rule={rule}").ok


def test_infer_finds_the_preset(suite):
    fields = {"arrays": "numpy", "suite": suite, "dtypes": ["bf16"], "types": "y=e4m3"}
    inferred = normcheck.infer(PRESETS["deepgemm"], "quantize", options="scaling=per_group", **fields)
    assert inferred.declaration["options"] == "scale_rule=deepgemm"


@pytest.mark.parametrize(
    ("options", "rule"),
    [
        ("amax_floor=3e-7", lambda amax: numpy.maximum(amax, 3e-7) / 448),
        ("scale_floor=3e-7", lambda amax: numpy.maximum(amax / 448, 3e-7)),
        ("zero_scale=2,infinite_scale=3", lambda amax: numpy.select([amax == 0, amax > 1e38], [2, 3], amax / 448)),
        ("amax_ceiling=2", lambda amax: amax.clip(1 / 512, 2) / 448),
        ("scale_in_dtype=true", lambda amax: (numpy.maximum(amax, 1 / 512) / 448).astype(ml_dtypes.bfloat16)),
    ],
)
def test_each_part_of_a_rule_can_be_declared_and_must_be(options, rule, suite):
    assert check(by_groups(rule), suite, f"scaling=per_group,{options}").ok
    assert not check(by_groups(rule), suite, "scaling=per_group").ok


@pytest.mark.parametrize(("most", "ok"), [(224, True), (240, False)])
def test_the_limit_of_rocm_holds_for_the_codes_too(most, ok, suite):
    cast = by_groups(lambda amax: amax.clip(1e-10, 2) / 224, most, ml_dtypes.float8_e4m3fnuz)
    assert check(cast, suite, "scaling=per_group,scale_rule=vllm,amax_ceiling=2", "y=e4m3fnuz").ok == ok


def test_a_scale_of_zero_may_not_make_nan_codes(suite):
    report = check(by_groups(lambda amax: amax / 448), suite, "scaling=per_group,scale_rule=plain")
    failed = {(row["case"].split("/")[3], row["output"]) for row in report.rows if row["verdict"] == "fail"}
    assert failed == {("zero", "y")}

    def guarded(x):
        y, scale = by_groups(lambda amax: amax / 448)(x)
        return numpy.where(x == 0, E4M3(0), y), scale

    assert check(guarded, suite, "scaling=per_group,scale_rule=plain").ok


# For an amax of 4, 5, 6.5 and 7, and M = 6.
EXPONENTS = {"floor": [0, 0, 0, 0], "even": [0, 0, 0, 1], "rceil": [0, 0, 1, 1], "ceil": [0, 1, 1, 1]}


@pytest.mark.parametrize("rule", EXPONENTS)
def test_the_four_rules_for_powers_of_two_are_told_apart(rule):
    x = numpy.array([[4, 1], [5, 1], [6.5, 1], [7, 1]], F32)
    scale = numpy.exp2(EXPONENTS[rule])[:, None]
    given = {"x": x, "y": codes_of(x, scale, 6, E2M1), "scale": scale.astype(ml_dtypes.float8_e8m0fnu)}
    assert [one for one in EXPONENTS if normcheck.judge("quantize", power_of_two=one, **given).ok] == [rule]


def test_vllms_triton_kernel_has_no_floor_under_its_powers_of_two(suite):
    cast, options = by_groups(lambda amax: rounded_up(numpy.maximum(amax, 1e-10) / 448)), "scaling=per_group"
    assert not check(cast, suite, f"{options},power_of_two=rceil,scale_rule=vllm").ok
    assert check(cast, suite, f"{options},power_of_two=rceil,amax_floor=1e-10").ok


@pytest.mark.parametrize(("scale", "ok"), [(2.0**120, True), (numpy.nan, True), (1, False)])
def test_torchao_gives_a_block_with_an_infinity_a_huge_scale_or_lately_nan(scale, ok):
    x = numpy.array([[numpy.inf, 0], [256, 1]], F32)
    scales = numpy.array([[scale], [1]], F32)
    given = {"x": x, "y": codes_of(x, scales), "scale": scales.astype(ml_dtypes.float8_e8m0fnu)}
    report = normcheck.judge("quantize", scaling="mx_floor", scale_rule="torchao", **given)
    assert (not report.failures) == ok


@pytest.mark.parametrize("value", [numpy.inf, numpy.nan])
def test_deepgemm_rounds_a_scale_that_is_not_finite_to_the_largest_power(value):
    x, scales = numpy.array([[value, 0], [448, 1]], F32), numpy.array([[2.0**127], [1]], F32)
    given = {"x": x, "y": codes_of(x, scales), "scale": scales, "scaling": "per_group", "power_of_two": "rceil"}
    assert not normcheck.judge("quantize", scale_rule="deepgemm", **given).failures
    assert normcheck.judge("quantize", scale_rule="plain", **given).failures


def test_partial_blocks_are_recognized_and_judged():
    scale = amax_of(X, 128, 128) / 448
    y = codes_of(X, spread(scale, X, 128, 128))
    assert normcheck.judge("quantize", x=X, y=y, scale=scale).ok
    assert normcheck.judge("dequantize", x=y, scale=scale, y=y.astype(F32) * spread(scale, X, 128, 128)).ok
    scale[1, 2] *= 1.001
    assert "scale[1,2]" in str(normcheck.judge("quantize", x=X, y=y, scale=scale))


def test_packed_nvfp4_is_judged_by_the_place_of_each_value():
    x = X[:5, :33].copy()
    x[1, :16] *= 1e-7  # its scale underflows
    given = {"x": x, "global_scale": abs(x).max() / F32(6 * 448)}
    y, scale = nvfp4(**given)
    y[:, -1] |= 0xF0
    assert scale[1, 0] == 0
    assert normcheck.judge("quantize", y=y, scale=scale, scaling="nvfp4", **given).ok
    y[3, 7] ^= 0x20
    assert "y[3,15]" in str(normcheck.judge("quantize", y=y, scale=scale, scaling="nvfp4", **given))


def test_a_packed_kernel_passes_and_one_with_its_halves_swapped_is_named(suite):
    def swapped(x, global_scale):
        y, scale = nvfp4(x, global_scale)
        return y >> 4 | y << 4, scale

    assert check(nvfp4, suite, "scaling=nvfp4_given", "y=e2m1x2").ok
    assert "in the high half of its byte" in str(check(swapped, suite, "scaling=nvfp4_given", "y=e2m1x2"))


def test_a_kernel_that_supports_scaling_gets_no_scaling_or_type_that_it_does_not_name():
    def refuse(x):
        raise NotImplementedError

    suite = str(ROOT / "suites/quick/groups.toml")
    for op in ("quantize", "dequantize"):
        report = normcheck.check(refuse, op, arrays="numpy", suite=suite, supports="scaling,strides,misaligned")
        called = [row["case"] for row in report.rows if not row["cause"].startswith("does not declare")]
        assert not [one for one in called if any(new in one for new in ("per_", "nvfp4", "e2m1", "u8", "_zero"))]


@pytest.mark.parametrize("ending", ["safetensors", "npz"])
def test_packed_codes_go_through_a_dump(command, ending):
    suite = command.suite("dequantize/e2m1x2/3x33/codes/scaling=nvfp4/scale=0.25")
    command("dump", suite, "--supports", "e2m1x2,nvfp4", "--out", "cases", "--format", ending)
    codes = (numpy.arange(99) % 16).astype("uint8").reshape(3, 33).view(E2M1)
    path = command.folder / "cases" / f"00001.{ending}"
    if ending == "npz":
        saved = {name: value.tobytes() for name, value in numpy.load(path).items()}
    else:
        whole = path.read_bytes()
        start = 8 + int.from_bytes(whole[:8], "little")
        header = json.loads(whole[8:start])
        saved = {name: whole[start:][slice(*header[name]["data_offsets"])] for name in ("x", "scale")}
    assert saved["x"] == packed(codes).tobytes()
    y = codes.astype(F32) * spread(numpy.frombuffer(saved["scale"], E4M3).reshape(3, 3), codes, 16) / 4
    for factor, status in ((1, 0), (-1, 1)):
        numpy.savez(command.folder / "cases" / "00001.out.npz", y=factor * y)
        command("judge", "cases", "--out", f"out{status}", status=status)
