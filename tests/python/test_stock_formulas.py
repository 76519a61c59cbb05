"""The operators that are written as formula files, against PyTorch in float64 and against ONNX's node cases."""

import fnmatch
import functools
import importlib.util
import json
import math

import pytest

import normcheck

torch = pytest.importorskip("torch")
functional = torch.nn.functional


def softmax(x, scale, causal, mask=None):
    # Attention on the identity gives its own weights. The rows are square matrices, one after the other.
    cols = x.shape[1]
    identity = torch.eye(cols, dtype=x.dtype)
    bias = torch.zeros_like(x) if mask is None else mask
    if causal:
        bias = bias + torch.full((cols, cols), -math.inf).triu(1).repeat(len(x), 1)[: len(x)]
    return {"y": functional.scaled_dot_product_attention(x, identity, identity, bias, scale=scale)}


def group_norm(x, groups, eps, instance, channels_last, silu, gamma=None, beta=None):
    h = (x.mT if channels_last else x).contiguous()
    if instance:
        y = functional.instance_norm(h, weight=gamma, bias=beta, eps=eps)
    else:
        y = functional.group_norm(h, groups, torch.ones(h.shape[1]).double() if gamma is None else gamma, beta, eps)
    y = functional.silu(y) if silu else y
    variance, mean = torch.var_mean(h.view(len(h), h.shape[1] if instance else groups, -1), -1, correction=0)
    return {"y": y.mT if channels_last else y, "mean": mean, "rstd": (variance + eps) ** -0.5}


def batch_norm(x, running_mean, running_var, training, momentum, unbiased, eps, channels_last, gamma=None, beta=None):
    h = (x.mT if channels_last else x).contiguous()
    before = running_var.clone()
    y = functional.batch_norm(h, running_mean, running_var, gamma, beta, training, momentum, eps)
    variance, mean = torch.var_mean(h, (0, 2), correction=0)
    statistics = {"mean": mean, "rstd": (variance + eps) ** -0.5}
    statistics |= {
        "running_mean_out": running_mean,
        "running_var_out": running_var if unbiased else before.lerp(variance, momentum),
    }
    return {"y": y.mT if channels_last else y} | (statistics if training else {})


def l2_norm(x, eps, eps_as):
    if eps_as == "floor":
        return {"y": functional.normalize(x, eps=eps), "rstd": 1 / x.norm(dim=1).clamp(min=eps)}
    longer = functional.pad(x, (0, 1), value=math.sqrt(eps))
    return {"y": functional.normalize(longer, eps=0)[:, :-1], "rstd": 1 / longer.norm(dim=1)}


def gated_rms_norm(x, gate, gamma, eps, gated, activation, groups):
    opening = getattr(functional, activation)(gate)
    parts = (x * opening if gated == "before" else x).chunk(groups, 1)
    y = torch.cat([functional.rms_norm(part, part.shape[1:], eps=eps) for part in parts], 1) * gamma
    rstd = torch.stack([(part.square().mean(1) + eps) ** -0.5 for part in parts], 1)
    return {"y": y * opening if gated == "after" else y, "rstd": rstd}


def modulated_norm(x, scale, shift, eps, norm):
    width = x.shape[2:]
    samples = zip(x, 1 + scale, shift, strict=True)
    if norm == "rms_norm":
        y = torch.stack([functional.rms_norm(one, width, gain, eps) + bias for one, gain, bias in samples])
        return {"y": y, "rstd": (x.square().mean(2) + eps) ** -0.5}
    y = torch.stack([functional.layer_norm(one, width, gain, bias, eps) for one, gain, bias in samples])
    return {"y": y, "mean": x.mean(2), "rstd": (x.var(2, correction=0) + eps) ** -0.5}


def qk_norm_rope(q, k, q_gamma, k_gamma, cos, sin, eps, interleaved):
    def turned(x, gamma):
        h = functional.rms_norm(x, gamma.shape, gamma, eps)
        real, imaginary = (h[..., ::2], h[..., 1::2]) if interleaved else h.chunk(2, -1)
        z = torch.complex(real, imaginary) * torch.complex(cos, sin)[:, None]
        return torch.view_as_real(z).flatten(2) if interleaved else torch.cat([z.real, z.imag], -1)

    return {"q_out": turned(q, q_gamma), "k_out": turned(k, k_gamma)}


def glu(gate, up, activation):
    if activation == "silu":
        return {"y": functional.glu(torch.cat([gate * up, gate], 1))}
    return {"y": functional.gelu(gate, approximate="tanh" if activation == "gelu_tanh" else "none") * up}


BOTH = [False, True]
EPS = [1e-5, 0.25]
AFFINE = {"gamma": BOTH, "beta": BOTH, "channels_last": BOTH, "eps": EPS}
# The function, a shape, the options, and the outputs of both passes.
OPERATORS = [
    (softmax, "12x5", {"scale": [1, 0.375], "mask": BOTH, "causal": BOTH}, "y dx"),
    (group_norm, "2x6x5", {**AFFINE, "groups": [1, 3], "instance": BOTH, "silu": BOTH}, "y mean rstd dx dgamma dbeta"),
    (
        batch_norm,
        "2x3x5",
        {**AFFINE, "training": BOTH, "momentum": [0.1, 0.75], "unbiased": BOTH},
        "y mean rstd running_mean_out running_var_out dx dgamma dbeta",
    ),
    (l2_norm, "3x7", {"eps_as": ["added", "floor"], "eps": [1e-6, 0.25, 100]}, "y rstd dx"),
    (
        gated_rms_norm,
        "3x12",
        {"gated": ["after", "before"], "activation": ["silu", "sigmoid"], "groups": [1, 3], "eps": EPS},
        "y rstd dx dgate dgamma",
    ),
    (modulated_norm, "2x3x7", {"norm": ["layer_norm", "rms_norm"], "eps": EPS}, "y mean rstd dx dscale dshift"),
    (qk_norm_rope, "3x4x10x2", {"interleaved": BOTH, "eps": EPS}, "q_out k_out dq dk dq_gamma dk_gamma"),
    (glu, "3x17", {"activation": ["silu", "gelu", "gelu_tanh"]}, "y dgate dup"),
]


def in_float64(function):
    """Each output and each gradient is rounded to f32 once."""

    @functools.wraps(function)
    def rounded(**given):
        wide = {name: value.double() if torch.is_tensor(value) else value for name, value in given.items()}
        return {name: value.float() for name, value in function(**wide).items()}

    return rounded


@pytest.mark.parametrize(
    ("function", "shape", "options", "outputs"), OPERATORS, ids=[one[0].__name__ for one in OPERATORS]
)
def test_both_passes_agree_with_pytorch_under_every_option(tmp_path, function, shape, options, outputs):
    op = function.__name__
    table = ", ".join(f"{name} = {json.dumps(values)}" for name, values in options.items())
    suite = tmp_path / "suite.toml"
    suite.write_text(
        f'[[sweep]]\nops = ["{op}", "{op}_backward"]\ndtypes = ["f32"]\nshapes = ["{shape}"]\n'
        f'inputs = ["offset=1"]\noptions = {{ {table} }}\n'
    )
    report = normcheck.check(in_float64(function), op, suite=suite, dtypes="f32", backward=True)
    assert report.ok, report
    assert {row["verdict"] for row in report.rows if "/view=" not in row["case"]} == {"pass"}, report
    # Views come in shapes of their own, which a function that is written for matrices may refuse. It must be as exact
    # on those that it takes, but for gradients that a broadcast dy cancels to 0, which have no ulp.
    rows = [row for row in report.rows if row["verdict"] == "pass"]
    assert any("/view=" in row["case"] for row in rows)
    assert {row["output"] for row in rows} == {*outputs.split()}
    # This does not rest on the bound.
    assert max(row["max_ulp"] for row in rows) < 0.501


def node_cases(*patterns):
    """Their names."""
    if importlib.util.find_spec("onnx") is None:
        return [pytest.param(None, marks=pytest.mark.skip("needs onnx"))]
    import onnx_node_cases

    found = sorted(name for pattern in patterns for name in fnmatch.filter(onnx_node_cases.node_cases(), pattern))
    assert found
    return found


def read(name):
    """Its attributes, inputs and outputs."""
    import onnx
    import onnx_node_cases

    case = onnx_node_cases.node_cases()[name]
    (node,) = case.model.graph.node
    tensors = (list(map(torch.tensor, side)) for side in (case.inputs, case.outputs))
    return {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}, *tensors


def agrees(op, output, **named):
    """The same must fail when it is a little off, or a pass would say nothing."""
    report = normcheck.judge(op, **named)
    assert report.ok, report
    gain = 1 + max(2**-12, torch.finfo(named[output].dtype).eps)  # a smaller one may change no bit
    assert not normcheck.judge(op, **named | {output: named[output] * gain}).ok


@pytest.mark.parametrize("case", node_cases("softmax_*"))
def test_onnx_softmax(case):
    attributes, (x,), (y,) = read(case)
    axis = attributes.get("axis", -1)
    agrees("softmax", "y", x=x.movedim(axis, -1), y=y.movedim(axis, -1))


@pytest.mark.parametrize("case", node_cases("group_normalization_*", "instancenorm_*"))
def test_onnx_group_and_instance_normalization(case):
    attributes, (x, gamma, beta), (y,) = read(case)
    attributes = attributes if "num_groups" in attributes else attributes | {"instance": True}
    agrees("group_norm", "y", x=x, gamma=gamma, beta=beta, y=y, **attributes)


@pytest.mark.parametrize("case", node_cases("batchnorm_*"))
def test_onnx_batch_normalization(case):
    attributes, inputs, outputs = read(case)
    named = dict(zip(("x", "gamma", "beta", "running_mean", "running_var"), inputs, strict=True))
    named |= zip(("y", "running_mean_out", "running_var_out"), outputs, strict=False)
    named |= {"training": bool(attributes.get("training_mode")), "eps": attributes.get("epsilon", 1e-5)}
    agrees("batch_norm", "y", **named, momentum=1 - attributes.get("momentum", 0.9), unbiased=False)


@pytest.mark.parametrize("case", node_cases("l2normalization_*", "lpnormalization_*"))
def test_onnx_lp_normalization(case):
    attributes, (x,), (y,) = read(case)
    x, y = (one.movedim(attributes.get("axis", -1), -1) for one in (x, y))
    has_length = x.any(-1)  # ONNX leaves 0 / 0 open
    agrees("l2_norm", "y", x=x[has_length], y=y[has_length], eps=0)


@pytest.mark.parametrize("case", node_cases("gelu_*", "swish*"))
def test_onnx_activations(case):
    attributes, (x,), (y,) = read(case)
    activation = "silu" if "swish" in case else "gelu_tanh" if attributes.get("approximate") == b"tanh" else "gelu"
    agrees("glu", "y", gate=x, up=torch.ones_like(x), y=y, activation=activation)


@pytest.mark.parametrize("case", node_cases("rotary_embedding*"))
def test_onnx_rotary_embedding(case):
    attributes, (x, cos, sin, *positions), (y,) = read(case)
    x, y = (one.transpose(1, 2) if x.ndim == 4 else one.unflatten(2, (attributes["num_heads"], -1)) for one in (x, y))
    width = attributes.get("rotary_embedding_dim") or x.shape[-1]
    x, y = x[..., :width], y[..., :width]
    cos, sin = (one[tuple(positions)][..., : width // 2] for one in (cos, sin))
    # A rotation is linear, so that the norm before it only scales each head.
    y = (y / x.double().square().mean(-1, keepdim=True).sqrt()).float()
    ones = torch.ones(width)
    inputs = {"q": x, "k": x, "q_gamma": ones, "k_gamma": ones, "cos": cos, "sin": sin}
    agrees("qk_norm_rope", "k_out", **inputs, q_out=y, k_out=y, eps=0, interleaved=bool(attributes.get("interleaved")))
