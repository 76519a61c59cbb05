"""normcheck.capture, on pretrained models and on layers that are not what their names say."""

import json
import struct
from collections import Counter

import pytest
from conftest import BUILD

import normcheck

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
load_file = pytest.importorskip("safetensors.torch").load_file
nn = torch.nn

SENTENCES = (
    "The river had risen through the night, and by morning the lower fields were under water. "
    "Nobody in the village could remember a wetter spring."
)
# The operator, its eps, the count of layers, and the least that the largest value is over the median magnitude.
MODELS = {
    "openai-community/gpt2": ("layer_norm", 1e-5, 25, 1000),
    "google-bert/bert-base-uncased": ("layer_norm", 1e-12, 25, 50),
    "google-t5/t5-small": ("rms_norm", 1e-6, 32, 100),
}
IMPLS = [f"--impl={name}" for name in ("cpu", "onednn", "onnxruntime") if (BUILD / f"backends/{name}.so").exists()]


def layers_of(suite):
    """The metadata and the tensors of each file."""
    for path in sorted(suite.parent.glob("*.safetensors")):
        data = path.read_bytes()
        yield json.loads(data[8 : 8 + struct.unpack_from("<Q", data)[0]])["__metadata__"], load_file(path)


def trained(layer):
    for parameter in layer.parameters():
        parameter.data += torch.randn_like(parameter) / 2
    return layer


@pytest.mark.parametrize("name", MODELS)
def test_a_pretrained_model_gives_a_suite_with_outliers(name, command):
    op, eps, count, outlier = MODELS[name]
    inputs = dict(transformers.AutoTokenizer.from_pretrained(name)(SENTENCES, return_tensors="pt"))
    model = transformers.AutoModel.from_pretrained(name)
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = inputs["input_ids"]
    suite = normcheck.capture(model, command.folder / "captured", **inputs)

    layers = list(layers_of(suite))
    assert [(metadata["op"], float(metadata["eps"])) for metadata, _ in layers] == [(op, eps)] * count
    for metadata, tensors in layers:
        assert torch.equal(tensors["gamma"], model.get_submodule(metadata["layer"]).weight)
    assert max(tensors["x"].abs().max() / tensors["x"].abs().median() for _, tensors in layers) > outlier

    command("run", suite, "--jobs", 1, *IMPLS, "--fail-on", "cpu")
    passed = {row["case"] for row in command.rows() if row["impl"] == "cpu" and row["verdict"] == "pass"}
    assert Counter(case.split("/")[0] for case in passed) == {op: 3 * count, f"{op}_backward": 3 * count}
    assert "pass" in command("replay", min(passed), "--from", suite, "--impl", "cpu")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_it_reads_each_layer_by_what_it_computes(dtype, tmp_path):
    from transformers.models.gemma.modeling_gemma import GemmaRMSNorm
    from transformers.models.t5.modeling_t5 import T5LayerNorm

    layers = [GemmaRMSNorm(16), T5LayerNorm(16), nn.LayerNorm((3, 16)), nn.RMSNorm(16, elementwise_affine=False)]
    suite = normcheck.capture(trained(nn.Sequential(*layers)).to(dtype), tmp_path, torch.randn(2, 3, 16, dtype=dtype))
    assert [
        (one["op"], one["dims"], "zero_centered" in one, *sorted(tensors)) for one, tensors in layers_of(suite)
    ] == [
        ("rms_norm", "1", True, "gamma", "x"),
        ("rms_norm", "1", False, "gamma", "x"),
        ("layer_norm", "2", False, "beta", "gamma", "x"),
        ("rms_norm", "1", False, "x"),
    ]
    gemma = normcheck.module(GemmaRMSNorm, "rms_norm", options="zero_centered=true")
    assert normcheck.check(gemma, suite=suite).ok


class NoLayerNorm(nn.LayerNorm):
    def forward(self, x, other):
        return x * self.weight + self.bias


class GatedRMSNorm(nn.RMSNorm):
    def forward(self, x, gate=None):
        return super().forward(x if gate is None else x * gate)


class FusedLayerNorm(nn.LayerNorm):
    def forward(self, x, residual):
        return super().forward(x + residual), x + residual


class ChannelLayerNorm(nn.LayerNorm):
    def forward(self, x, other):
        return super().forward(x.mT).mT


class Beside(nn.Module):
    def __init__(self, odd):
        super().__init__()
        self.odd, self.plain = odd, nn.LayerNorm(16)

    def forward(self, x):
        return self.odd(x, x.sigmoid()), self.plain(x)


@pytest.mark.parametrize("odd", [NoLayerNorm(16), GatedRMSNorm(16), FusedLayerNorm(16), ChannelLayerNorm(4)], ids=repr)
def test_a_layer_that_is_no_norm_despite_its_name_is_left_out(odd, tmp_path):
    with pytest.warns(UserWarning, match="odd is left out: "):
        suite = normcheck.capture(Beside(odd), tmp_path, torch.randn(4, 16))
    assert [metadata["layer"] for metadata, _ in layers_of(suite)] == ["plain"]


def test_a_model_without_norms_is_refused(tmp_path):
    with pytest.raises(normcheck.InputError, match="Linear ran no LayerNorm or RMSNorm layer"):
        normcheck.capture(nn.Linear(4, 4), tmp_path / "captured", torch.randn(2, 4))
    assert not (tmp_path / "captured").exists()


def test_each_call_is_saved_as_it_was_and_the_model_keeps_its_keywords(tmp_path):
    class Twice(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = nn.LayerNorm(8)

        def forward(self, folder, model):
            return self.norm(folder), self.norm(input=folder.mul_(model))

    model, x = Twice(), torch.randn(3, 8)
    suite = normcheck.capture(model, tmp_path, folder=x.clone(), model=2)
    assert [tensors["x"].tolist() for _, tensors in layers_of(suite)] == [x.tolist(), (2 * x).tolist()]
    assert not model.norm._forward_pre_hooks
