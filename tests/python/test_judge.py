"""Tensors that the caller already has. Expected values are NumPy's, in float64."""

import ml_dtypes
import numpy
import pytest

import normcheck

RANDOM = numpy.random.default_rng(1)
X, GAMMA, BETA, DY = (RANDOM.normal(size=shape).astype("float32") for shape in [(2, 3, 40), 40, 40, (2, 3, 40)])


def normalized(x, eps=1e-5, axis=-1):
    centred = x.astype("float64") - x.astype("float64").mean(axis, keepdims=True)
    return centred / numpy.sqrt((centred**2).mean(axis, keepdims=True) + eps)


Y = (normalized(X) * GAMMA + BETA).astype("float32")


def verdicts(report):
    return {row["output"]: row["verdict"] for row in report.rows}


def test_it_judges_the_outputs_given():
    report = normcheck.judge("layer_norm", x=X, gamma=GAMMA, beta=BETA, eps=1e-5, y=Y, mean=X.mean(-1, keepdims=True))
    assert report.ok
    assert verdicts(report) == {"y": "pass", "mean": "pass", "rstd": "unsupported"}


def test_one_wrong_element_is_named():
    y = Y.copy()
    y[1, 2, 7] += 1e-3
    report = normcheck.judge("layer_norm", x=X, gamma=GAMMA, beta=BETA, y=y)
    assert not report.ok
    assert "y[5,7]" in str(report)


def test_layout_and_byte_order_do_not_matter():
    plain = normcheck.judge("layer_norm", x=X, gamma=GAMMA, beta=BETA, y=Y)
    other = normcheck.judge(
        "layer_norm", x=numpy.asfortranarray(X), gamma=GAMMA.astype(">f4"), beta=BETA.repeat(2)[::2], y=Y
    )
    assert other.rows == plain.rows


def test_the_tensors_show_their_options():
    def options(op, **tensors):
        report = normcheck.judge(op, **tensors)
        assert report.ok, report
        return [part for part in report.rows[0]["case"].split("/")[5:-1]]

    assert options("layer_norm", x=X, y=normalized(X).astype("float32")) == ["beta=false", "gamma=false"]
    wide = numpy.ones((3, 40), "float32")
    assert options("layer_norm", x=X, gamma=wide, y=normalized(X, axis=(1, 2)).astype("float32")) == [
        "beta=false",
        "dims=2",
    ]
    narrow = X.astype(ml_dtypes.bfloat16)
    y = (normalized(narrow) * GAMMA + BETA).astype("float16")
    assert options("layer_norm", x=narrow, gamma=GAMMA, beta=BETA, y=y) == ["weight_type=f32", "y_type=f16"]
    scale = abs(X).max(-1) / numpy.float32(448)
    codes = (X / scale[..., None]).astype(ml_dtypes.float8_e4m3fn)
    assert options("quantize", x=X, scale=scale, y=codes) == ["scaling=per_row"]
    assert options("quantize", x=X, y=X.astype(ml_dtypes.float8_e4m3fn)) == []
    assert options("quantize", x=X, scale=1.0, y=X.astype(ml_dtypes.float8_e5m2)) == ["y_type=e5m2"]
    dbeta = DY.sum((0, 1))
    assert options("layer_norm_backward", x=X, dy=DY, beta=BETA, dbeta=dbeta) == ["gamma=false", "recompute=true"]
    loss = numpy.log(numpy.exp(X.astype("float64")).sum(-1)) - X[..., 3]
    target = numpy.full((2, 3), 3, "int32")
    assert options("cross_entropy", logits=X, target=target, loss=loss.astype("float32")) == ["reduction=none"]


def test_a_forgotten_eps_is_suggested():
    x = X / 300
    assert 'options="eps=1e-6"' in str(normcheck.judge("layer_norm", x=x, y=normalized(x, 1e-6).astype("float32")))


def test_a_bound_too_wide_is_not_ok():
    x = (1e6 + numpy.arange(4096) % 2 / 16).astype("float32")[None]
    assert not normcheck.judge("layer_norm", x=x, y=numpy.zeros_like(x)).ok


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ({"x": X, "factor": GAMMA, "y": Y}, "layer_norm has nothing named factor"),
        ({"x": X}, "give an output to judge"),
        ({"y": Y}, "x is missing"),
        ({"x": X, "gamma": GAMMA[:7], "y": Y}, "gamma is f32 7, but f32 40 is due"),
        ({"x": X, "y": Y.transpose(0, 2, 1)}, "y is f32 2x40x3, but f32 6x40 is due"),
        ({"x": X, "y": Y.astype("float64")}, "y is f64 2x3x40, but f32"),
        ({"x": X.astype("float64"), "y": Y}, "layer_norm has no dtype f64"),
        ({"x": X > 0, "y": Y}, "x has the type bool"),
        ({"x": X, "y": Y, "eps": "small"}, "eps"),
    ],
)
def test_what_does_not_fit_is_named(named, message):
    with pytest.raises(normcheck.InputError, match=message):
        normcheck.judge("layer_norm", **named)


@pytest.mark.parametrize("dtype", ["float32", ml_dtypes.bfloat16])
def test_large_tensors_get_the_same_rows_in_place_as_in_a_copy(dtype, tmp_path):
    x, gamma = RANDOM.normal(size=(1100, 1000)).astype(dtype), RANDOM.normal(size=1000).astype(dtype)
    y = (normalized(x) * gamma.astype("float64")).astype(dtype)
    (tmp_path / "known.toml").write_text("version = 1")  # with which it takes the long way
    copied = normcheck.judge("layer_norm", x=x, gamma=gamma, y=y, known=tmp_path / "known.toml")
    in_place = normcheck.judge("layer_norm", x=x, gamma=gamma, y=y)
    assert in_place.ok
    assert in_place.rows == copied.rows
    y[1099, 3] += 1
    assert not normcheck.judge("layer_norm", x=x, gamma=gamma, y=y).ok
