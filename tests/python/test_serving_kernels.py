"""Faults that were reported in public, in kernels for packed sequences, experts, quantized weights and scans."""

import functools

import pytest

import normcheck

pytest.importorskip("torch")
from serving_kernels import KINDS  # noqa: E402

# The one cause that is true of each, if any is; and a part of the smallest case.
DUE = {
    "packed_attention": ("", ""),
    "windowed_attention": ("", "x129x"),
    "merged_attention": ("the kernel has 0 for 1", "masked_rows/on=lse_a+lse_b"),
    "router": ("", "/1x128/"),
    "fp8_product": ("", "/1x64x1/"),
    "int4_product": ("", "/1x128x1/"),
    "chunked_loss": ("", "/2x"),
    "packed_scan": ("", ""),
}
REGIONS = {
    "windowed_attention": "tokens at least 129",
    "router": "experts exactly 128",
    "fp8_product": "k 64 more than a multiple of 128",
}


@pytest.mark.parametrize("name", KINDS)
def test_the_fault_is_caught_and_its_mended_twin_passes(name):
    reference, kernel, inputs = KINDS[name]
    op = normcheck.formula(reference, **inputs)
    twin, faulty = (normcheck.check(functools.partial(kernel, is_faulty), op) for is_faulty in (False, True))
    assert twin.ok, twin
    assert not twin.warnings
    cause, smallest = DUE[name]
    assert faulty.failures
    assert not faulty.warnings
    for failure in faulty.failures:
        assert failure["likely_cause"].partition(" in line")[0] in ("", cause)
        assert smallest in failure["smallest"]
        assert failure["region"] == REGIONS.get(name, failure["region"])
