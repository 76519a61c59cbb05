"""--impl model.onnx, on what PyTorch's two exporters write and on graphs that are wrong."""

import re
import shlex
from collections import defaultdict

import pytest

import normcheck

torch = pytest.importorskip("torch")
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")
pytest.importorskip("transformers")

from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402
from transformers.models.gemma.modeling_gemma import GemmaRMSNorm  # noqa: E402
from transformers.models.llama.modeling_llama import LlamaRMSNorm  # noqa: E402
from transformers.models.t5.modeling_t5 import T5LayerNorm  # noqa: E402

from normcheck._onnx import kernels_of  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")

# Its LayerNorm kernel takes the variance as E[x^2] - mean^2.
CANCELS = onnxruntime.__version__.startswith("1.24.")
X, LOGITS, TARGET, WEIGHT = torch.ones(2, 3, 16), torch.ones(5, 16), torch.arange(5), torch.ones(16)
# TorchScript's exporter writes LayerNorm out below opset 17, and that of torch.export RMSNorm below 23.
SCRIPT_14, SCRIPT_17, DYNAMO_18, DYNAMO_23 = 14, 17, 18, 23


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


class LowPrecision(nn.LayerNorm):
    def forward(self, x):
        return functional.layer_norm(x.half(), self.normalized_shape, self.weight.half(), self.bias.half(), self.eps)


class Autocast(nn.LayerNorm):
    """As on a GPU, where autocast runs it in f32."""

    def forward(self, x):
        return super().forward(x.float())


class ChannelsFirst(nn.LayerNorm):
    def forward(self, x):
        deviation = x - x.mean(1, keepdim=True)
        xhat = deviation / (deviation.pow(2).mean(1, keepdim=True) + self.eps).sqrt()
        return self.weight[:, None] * xhat + self.bias[:, None]


def given_weights(x, gamma, beta):
    return functional.layer_norm(x, (16,), gamma, beta)


def gemma_given_weight(gamma, x):
    return x * (x.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt() * (1 + gamma)


def flattened(x):
    return functional.layer_norm(x.flatten(1), (48,)).view_as(x)


def cast_loss(dtype):
    return lambda logits, target: functional.nll_loss(logits.log_softmax(-1).to(dtype), target)


def language_loss(logits, target):
    return functional.cross_entropy(logits.float().view(-1, logits.shape[-1]), target.view(-1))


@pytest.fixture
def export(tmp_path):
    """The batch is dynamic at opsets 14 and 18, and fixed at 17 and 23."""

    def exported(model, inputs, opset, **keywords):
        torch.manual_seed(0)
        model = model if isinstance(model, nn.Module) else Function(model)
        for parameter in model.parameters():
            parameter.data += torch.randn_like(parameter) / 2
        names = [f"input{index}" for index in range(len(inputs))]
        axes = tuple({} if one is WEIGHT else {0: "batch"} for one in inputs)
        if opset == SCRIPT_14:
            keywords["dynamic_axes"] = dict(zip(names, axes, strict=True))
        if opset == DYNAMO_18:
            keywords["dynamic_shapes"] = (axes,) if isinstance(model, Function) else axes
        path, inputs = tmp_path / "model.onnx", tuple(one.clone() for one in inputs)
        dynamo = opset >= DYNAMO_18
        torch.onnx.export(model.eval(), inputs, path, input_names=names, opset_version=opset, dynamo=dynamo, **keywords)
        return path

    return exported


def judged(path):
    """For each level of the optimiser, the rows that have a verdict."""
    reports = {one.name.partition("/")[2]: normcheck.check(one, suite="jit") for one in kernels_of(path)}
    return {level: [row for row in one.rows if row["verdict"] != "unsupported"] for level, one in reports.items()}


def references(rows):
    """The case ids with only the width of the shape, and without inputs and seed."""
    # These say how the inputs are drawn or laid out. Their rows are judged with the rest, against the same reference.
    of_inputs = ("saved=", "ignored=", "view=", "gamma_spread=", "gamma_zeros=")
    return {
        " ".join([row["op"], row["dtype"], str(row["cols"]), *options])
        for row in rows
        for options in [[part for part in row["case"].split("/")[4:-1] if not part.startswith(of_inputs)]]
    }


def failing(rows):
    """The input families."""
    return {row["inputs"].partition("=")[0] for row in rows if row["verdict"] not in ("pass", "undecided")}


def exports(name, model, inputs, reference, *opsets):
    return [pytest.param(model, inputs, opset, reference, id=f"{name}-{opset}") for opset in opsets]


RMS, RMS_F16, MIXED = "rms_norm f32 16 eps=1e-6", "rms_norm f16 16 eps=1e-6", "weight_type=f32"
LOSS = nn.CrossEntropyLoss(torch.linspace(0.5, 2, 16), ignore_index=3, reduction="none")
EXPORTS = [
    *exports("layer_norm", nn.LayerNorm(16, 1e-6), [X], "layer_norm f32 16 eps=1e-6", 14, 17, 18),
    *exports("f16", nn.LayerNorm(16).half(), [X.half()], "layer_norm f16 16", 14, 17),
    *exports("no_bias", nn.LayerNorm(16, bias=False), [X], "layer_norm f32 16 beta=false", 14, 17),
    *exports("plain", nn.LayerNorm(16, 1e-5, False), [X], "layer_norm f32 16 beta=false gamma=false", 14, 17),
    *exports("two_axes", nn.LayerNorm((3, 16)), [X], "layer_norm f32 48", 14, 23),
    *exports("flattened", flattened, [X], "layer_norm f32 48 beta=false gamma=false", 17),
    *exports("channels_first", ChannelsFirst(3), [X], "layer_norm f32 3", 14),
    *exports("given_weights", given_weights, [X, WEIGHT, WEIGHT], "layer_norm f32 16", 14, 18),
    *exports("low_precision", LowPrecision(16), [X], "layer_norm f32 16 cast=f16", 17, 18),
    *exports("autocast", Autocast(16), [X.half()], f"layer_norm f16 16 {MIXED} y_type=f32", 14, 17, 18),
    *exports("rms_norm", nn.RMSNorm(16, 1e-6), [X], RMS, 18, 23),
    *exports("plain_rms_norm", nn.RMSNorm(16, 1e-6, False), [X], f"{RMS} gamma=false", 23),
    *exports("llama", LlamaRMSNorm(16).half(), [X.half()], RMS_F16, 14, 18, 23),
    *exports("t5", T5LayerNorm(16).half(), [X.half()], RMS_F16, 17, 18),
    # Both exporters fold 1 + gamma into one f32 constant.
    *exports("gemma", GemmaRMSNorm(16).half(), [X.half()], f"{RMS_F16} {MIXED}", 14, 18),
    *exports("gemma_given_weight", gemma_given_weight, [WEIGHT, X], f"{RMS} zero_centered=true", 14),
    *exports("log_softmax", nn.LogSoftmax(1), [X], "log_softmax f32 3", 14),
    *exports("loss", LOSS, [LOGITS, TARGET], "cross_entropy f32 16 ignore_index=3 reduction=none weight=true", 14, 18),
    *exports("widened", cast_loss(torch.float32), [LOGITS.half(), TARGET], "cross_entropy f16 16 cast=f32", 14, 17, 18),
    *exports("narrowed", cast_loss(torch.float16), [LOGITS, TARGET], "cross_entropy f32 16 cast=f16", 23),
    *exports("language", language_loss, [X.half(), X[..., 0].long()], "cross_entropy f16 16 cast=f32", 14, 17),
]


@pytest.mark.parametrize(("model", "inputs", "opset", "reference"), EXPORTS)
def test_an_export_meets_the_reference_of_its_module(export, model, inputs, opset, reference):
    for rows in judged(export(model, inputs, opset)).values():
        assert references(rows) == {reference}
        assert sum(row["verdict"] == "pass" for row in rows) >= 8
        assert (len({row["rows"] for row in rows}) > 1) == (opset in (SCRIPT_14, DYNAMO_18)) or "softmax" in reference
        # E[x^2] - mean^2 cancels wherever the mean dwarfs the spread, as in whole numbers around 100.
        far_from_zero = {"offset", "constant", "flat"} if CANCELS and "layer_norm" in reference else set()
        is_offset = [bool(far_from_zero) and re.fullmatch(r"integers=\d{3,}", row["inputs"]) for row in rows]
        assert failing(row for row, skipped in zip(rows, is_offset, strict=True) if not skipped) <= far_from_zero


def test_unfolded_constants_show_gemmas_zero_centred_gamma(export):
    rows = judged(export(GemmaRMSNorm(16).half(), [X.half()], SCRIPT_14, do_constant_folding=False))["unoptimized"]
    assert (references(rows), failing(rows)) == ({f"{RMS_F16} zero_centered=true"}, set())


def test_an_eps_that_is_stored_in_f16_is_read_as_it_was_typed(export):
    path = export(lambda x: x * (x.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt(), [X.half()], SCRIPT_14)
    assert references(judged(path)["unoptimized"]) == {f"{RMS_F16} gamma=false"}


def test_bf16_goes_in_and_out(export):
    layer = GemmaRMSNorm(16).bfloat16()  # all in f32 between its casts, for which ONNX Runtime has kernels
    rows = judged(export(layer, [X.bfloat16()], SCRIPT_14))["unoptimized"]
    assert (references(rows), failing(rows)) == ({f"rms_norm bf16 16 eps=1e-6 {MIXED}"}, set())


def test_a_cast_that_the_exporter_moves_to_the_logits_fails(export):
    rows = judged(export(cast_loss(torch.float16), [LOGITS, TARGET], SCRIPT_17))["unoptimized"]
    assert references(rows) == {"cross_entropy f32 16 cast=f16"}
    assert "offset" in failing(rows)


def test_a_cast_that_onnx_runtime_drops_fails(export):
    """It has no f16 kernels for these nodes, and takes x to f16 and back for no change."""
    rows = judged(export(LowPrecision(16), [X], SCRIPT_14))["unoptimized"]
    assert references(rows) == {"layer_norm f32 16 cast=f16"}
    assert "large" in failing(rows) or not CANCELS


@pytest.mark.skipif(not CANCELS, reason="needs ONNX Runtime 1.24")
def test_its_layer_norm_does_cancel_on_whole_numbers_far_from_zero(export):
    """No bound of ours has a part in this."""
    x = (torch.randn(X.shape, generator=torch.Generator().manual_seed(0)) + 100).round()
    model = nn.LayerNorm((3, 16))
    session = onnxruntime.InferenceSession(export(model, [X], 17))
    (got,) = session.run(None, {"input0": x.numpy()})
    plain, exact = model(x), model.double()(x.double())
    assert (torch.tensor(got) - exact).abs().max() > 10 * (plain - exact).abs().max()


@pytest.mark.skipif(not CANCELS, reason="needs ONNX Runtime 1.24")
def test_the_harm_of_a_fusion_shows_and_can_be_replayed(export, command):
    path = export(nn.LayerNorm(16), [X], SCRIPT_14).rename(command.folder / "my model.onnx")
    assert sum(node.op_type != "Constant" for node in onnx.load(path).graph.node) == 9
    output = command("run", "--impl", path.name, "--jobs", 1, status=1)
    verdicts = defaultdict(set)
    for row in command.rows():
        verdicts[row["impl"].partition("/")[2]].add(row["verdict"])
    assert "fail" in verdicts["optimized"] - verdicts["unoptimized"]
    assert "pass" in verdicts["unoptimized"]
    line = next(line for line in output.splitlines() if "normcheck replay" in line)
    assert "fail" in command(*shlex.split(line)[1:], status=1).lower()


def written_out(centre=-1, power=2, eps_inside=True, factor=None, divide=True):
    def norm(x):
        deviation = x - x.mean(centre, keepdim=True)
        variance = deviation.pow(power).mean(-1, keepdim=True)
        variance = variance * factor if factor else variance
        root = (variance + 1e-5).sqrt() if eps_inside else variance.sqrt() + 1e-5
        return deviation / root if divide else deviation * root

    return norm


@pytest.mark.parametrize(
    ("model", "is_wrong"),
    [
        (written_out(), False),
        (written_out(centre=1), True),
        (written_out(power=4), True),
        (written_out(divide=False), True),
        (lambda x: (x - x.mean(-1, keepdim=True)) / (x.pow(2).mean(-1, keepdim=True) + 1e-5).sqrt(), True),
    ],
)
def test_a_wrong_graph_fails(export, model, is_wrong):
    assert ("normal" in failing(judged(export(model, [X], SCRIPT_14))["unoptimized"])) == is_wrong


@pytest.mark.parametrize(
    ("model", "inputs", "message"),
    [
        (lambda x: x.sort().values, [X], "TopK node /TopK: a formula does not have TopK"),
        (nn.LayerNorm(16).double(), [X.double()], "has the type f64"),
        (nn.LayerNorm(16), [X.half()], "ONNX Runtime rejects it: .* different types"),
    ],
)
def test_a_graph_that_cannot_be_judged_is_refused_with_the_cause(export, model, inputs, message):
    with pytest.raises(normcheck.InputError, match=message):
        kernels_of(export(model, inputs, SCRIPT_17))


@pytest.mark.parametrize(
    ("model", "inputs"),
    [
        (written_out(eps_inside=False), [X]),
        (written_out(factor=16 / 15), [X]),
        (nn.NLLLoss(), [LOGITS, TARGET]),
        (lambda x, g, b: given_weights(x, g, b) * g, [X, WEIGHT, WEIGHT]),
        (lambda x, residual: functional.layer_norm(x, (16,)) + residual, [X, X]),
        (lambda x: functional.layer_norm(x.view(2, 6, 8), (8,)), [X]),
    ],
)
def test_a_graph_that_is_nearly_a_norm_or_a_loss_is_its_own_formula(export, model, inputs):
    rows = judged(export(model, inputs, SCRIPT_17))["unoptimized"]
    assert {row["op"].partition("-")[0] for row in rows} == {"model"}
    assert {row["verdict"] for row in rows if row["inputs"] == "normal"} == {"pass"}


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(16, 48)

    def forward(self, x):
        heads = (one.view(len(x), 3, 2, 8).transpose(1, 2) for one in self.qkv(x).chunk(3, -1))
        return functional.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).reshape(x.shape)


def small_net():
    layers = [nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(36, 5))


@pytest.mark.parametrize(
    ("model", "x", "opset"),
    [
        (nn.Sequential(nn.Linear(16, 24), nn.GELU(), nn.Linear(24, 16)).half(), X.half(), SCRIPT_14),
        (Attention(), X, SCRIPT_17),
        (Attention(), X, DYNAMO_23),
        (nn.Sequential(nn.GroupNorm(3, 3), nn.SiLU()), X, SCRIPT_14),
        (small_net(), torch.ones(2, 2, 6, 6), SCRIPT_14),
        (nn.Embedding(50, 8), TARGET[None], SCRIPT_14),
    ],
    ids=["mlp", "attention", "attention_as_a_function", "group_norm_silu", "convolutions", "embedding"],
)
def test_an_export_becomes_the_formula_of_its_module(export, model, x, opset):
    path = export(model, [x], opset)
    for rows in judged(path).values():
        assert sum(row["verdict"] == "pass" for row in rows) >= 8
        # ONNX Runtime's sigmoid loses its digits far below zero.
        assert not failing(rows) or isinstance(model, nn.Sequential) and isinstance(model[-1], nn.SiLU)
        assert (len({row["rows"] for row in rows}) > 1) == (opset == SCRIPT_14)
    x, dtype = torch.randn_like(x) if x.is_floating_point() else x, next(model.parameters()).dtype
    exact = model.double()(x.double() if x.is_floating_point() else x).to(dtype)
    assert normcheck.match(exact, normcheck.formula(path), x).ok
    assert not normcheck.match(exact * (1.001 if dtype == torch.float32 else 1.1), normcheck.formula(path), x).ok


def test_a_graph_with_a_loop_is_refused(export):
    path = export(Autocast(16), [X.half()], SCRIPT_17)
    model = onnx.load(path)
    model.graph.node[0].input[0] = model.graph.node[0].output[0]
    onnx.save(model, path)
    with pytest.raises(normcheck.InputError, match="Cast node is out of order, or part of a loop"):
        kernels_of(path)


def test_a_file_that_is_cut_off_anywhere_is_refused(export, command):
    path = export(nn.LayerNorm(16), [X], SCRIPT_17)
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(normcheck.InputError, match="cut off"):
            kernels_of(path)
    assert "it is cut off, or no ONNX model" in command("run", "--impl", path.name, status=2)


def test_a_graph_that_onnx_runtime_has_no_kernels_for_does_not_pass(export, command):
    path = export(nn.LogSoftmax(-1), [X.bfloat16()], SCRIPT_17)
    assert "Could not find an implementation" in command("run", "jit", "--impl", path.name, "--jobs", 1, status=2)


def test_an_old_log_softmax_takes_all_axes_from_its_own_on(tmp_path):
    helper = onnx.helper
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", 4, 16]) for name in "xy")
    graph = helper.make_graph([helper.make_node("LogSoftmax", ["x"], ["y"])], "old", [x], [y])
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=7), tmp_path / "old.onnx"
    )
    report = normcheck.check(tmp_path / "old.onnx", suite="jit", dtypes="f32")
    assert report.ok
    assert {row["cols"] for row in report.rows if row["verdict"] == "pass"} == {64}
