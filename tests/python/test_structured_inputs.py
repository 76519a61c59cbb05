"""Inputs with a structure, and the sizes at which kernels for them break."""

import itertools

import numpy
import pytest
from tracer_testing import FEW

import normcheck

torch = pytest.importorskip("torch")


def drawn(described, suite="quick", **more):
    """The values of `ids` in each case, with the length of x."""
    seen = []

    def kernel(x, ids):
        seen.append((ids.clone(), len(x)))
        return x.sum() + ids

    op = normcheck.formula(lambda x, ids: x.sum() + ids, x="n", ids=described, dtypes="f32", **more)
    assert normcheck.check(kernel, op, suite=suite).ok
    return seen


def test_offsets_rise_from_0_to_their_end():
    seen = drawn("count+1: i32, offsets(n)")
    assert all(ids.dtype == torch.int32 and ids[0] == 0 and ids[-1] == n and ids.diff().min() >= 0 for ids, n in seen)
    assert any({0, 1} <= {*ids.diff().tolist()} for ids, n in seen if n > 50 * len(ids))


@pytest.mark.parametrize(("domain", "least"), [("lengths(n)", 1), ("lengths(n, least=0)", 0)])
def test_lengths_are_often_at_an_end_or_beside_a_block(domain, least):
    seen = drawn(f"count: {domain}")
    assert all(least <= ids.min() and ids.max() <= n for ids, n in seen)
    long = [(one, n) for ids, n in seen if n > 500 for one in ids.tolist()]
    for is_special in (lambda one, n: one == least, lambda one, n: one == n, lambda one, n: one % 16 == 15):
        assert sum(itertools.starmap(is_special, long)) > len(long) / 12


def test_distinct_indices_never_repeat_and_pass_16_bits():
    seen = drawn("batch most: distinct(n)")
    assert all(len(ids.unique()) == ids.numel() and ids.min() >= 0 and ids.max() < n for ids, n in seen)
    assert max(ids.max() for ids, _ in seen) > 1 << 16


def test_a_pad_fills_some_entries_and_some_rows():
    seen = drawn("batch most: index(n, pad=-1)")
    assert all(ids.min() >= -1 and ids.max() < n for ids, n in seen)
    wide = [ids == -1 for ids, _ in seen if ids.shape[1] > 30]
    assert any(pads.all(1).any() for pads in wide)
    assert not any(pads.all() for pads in wide)


def test_the_sweep_reaches_usual_counts_long_sequences_and_every_remainder():
    op = normcheck.formula(
        lambda x, s: x * s.repeat_interleave(32, 1)[:, : x.shape[1]], x="rows cols", s="rows (cols+31)//32"
    )
    report = normcheck.check(lambda x, s: x * s[:, torch.arange(x.shape[1]) // 32], op, dtypes=["f32"])
    rows, cols = zip(*(map(int, row["case"].split("/")[2].split("x")) for row in report.rows), strict=True)
    assert report.ok
    assert {64, 128, 256} <= {*rows} & {*cols}
    assert {size % 32 for size in cols if size > 32} == set(range(32))
    assert max(rows) > 1 << 16


def quantized(rng, n, k):
    weight = rng.standard_normal((n, k // 64, 64))
    scale = numpy.abs(weight).max(-1, keepdims=True) / 7
    codes = (numpy.rint(weight / scale) + 8).astype("uint8").reshape(n, k)
    return {"packed": codes[:, ::2] | codes[:, 1::2] << 4, "scale": scale[..., 0]}


def int4_op(inputs):
    from serving_kernels import int4_product

    return normcheck.formula(int4_product, x="m k", packed="n k//2: u8", scale="n k//64", inputs=inputs)


def test_a_function_makes_inputs_that_depend_on_each_other():
    from serving_kernels import int4_product_kernel

    def kernel(x, packed, scale):
        codes = torch.stack([packed & 15, packed >> 4], -1).reshape(len(packed), -1, 64).int() - 8
        assert (codes.abs().amax(-1) == 7).all()
        assert (scale > 0).all()
        return int4_product_kernel(False, x, packed, scale)

    op = int4_op(lambda rng, m, n, k: quantized(rng, n, k))
    first, second = (normcheck.check(kernel, op, suite="jit", dtypes=["bf16"]) for _ in range(2))
    assert first.ok
    assert [row["digest"] for row in first.rows] == [row["digest"] for row in second.rows]
    assert not normcheck.check(lambda x, packed, scale: int4_product_kernel(True, x, packed, scale), op, **FEW).ok


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (lambda rng, n: {"weight": rng.random(n)}, "weight"),
        (lambda rng, n: {"scale": rng.random((n, 1, 7))}, "scale.*shape"),
        (lambda rng, rows: {}, "rows"),
        (lambda rng: [1], "by name"),
    ],
)
def test_a_mistake_in_that_function_is_named(inputs, cause):
    with pytest.raises(normcheck.InputError, match=cause):
        int4_op(inputs)


def merged(a, b):
    return torch.nan_to_num(torch.stack([a, b]).softmax(0))


@pytest.mark.parametrize(
    "reference", [merged, lambda a, b: (torch.stack([a, b]) - torch.logaddexp(a, b)).exp().nan_to_num()]
)
def test_a_guard_for_rows_that_are_all_masked_must_be_kept(reference):
    op = normcheck.formula(reference, a="rows cols", b="rows cols")
    assert normcheck.check(merged, op, **FEW).ok
    report = normcheck.check(lambda a, b: torch.stack([a, b]).softmax(0), op, **FEW)
    assert any("masked_rows/on=a+b" in row["case"] for row in report.rows if row["verdict"] == "fail")
