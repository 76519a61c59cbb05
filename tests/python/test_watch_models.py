"""watch on small random models of Hugging Face's classes, and on PyTorch's own layers."""

import copy
import functools
import sys

import pytest
from conftest import ROOT

import normcheck

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
sys.path.append(str(ROOT / "scripts/tables/watch"))
from faults import FAULTS, port  # noqa: E402

nn = torch.nn
SIZES = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64, "vocab_size": 90}


@functools.cache
def twin_of(kind):
    torch.manual_seed(0)
    wide = {"initializer_range": 0.1}
    model = {
        "llama": lambda: transformers.LlamaForCausalLM(
            transformers.LlamaConfig(**SIZES, **wide, num_key_value_heads=2, rms_norm_eps=1e-5)
        ),
        "gpt2": lambda: transformers.GPT2LMHeadModel(
            transformers.GPT2Config(n_embd=48, n_layer=2, n_head=4, vocab_size=90, **wide)
        ),
        "bert": lambda: transformers.BertModel(transformers.BertConfig(**SIZES, **wide)),
        "resnet": lambda: transformers.ResNetForImageClassification(
            transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1])
        ),
    }[kind]().eval()
    for bias in (one for name, one in model.named_parameters() if name.endswith("bias")):
        nn.init.normal_(bias, std=0.1)
    return model


def perform(model, kind, run):
    torch.manual_seed(1)
    ids, mask = torch.randint(3, 90, (2, 20)), torch.ones(2, 20, dtype=torch.int64)
    mask[0, 12:] = kind != "bert"
    inputs = (
        {"pixel_values": torch.randn(2, 3, 32, 32).to(model.dtype)}
        if kind == "resnet"
        else {"input_ids": ids, "attention_mask": mask}
    )
    if run == "generate":
        return model.generate(**inputs, max_new_tokens=3, min_new_tokens=3, do_sample=True, pad_token_id=0)
    with torch.set_grad_enabled(run == "backward"):
        result = model(**inputs, output_hidden_states=True)
        if run == "backward":
            result[0].backward(torch.randn_like(result[0]))
    return torch.cat([one.flatten() for one in (result[0], *result.hidden_states)])


@pytest.mark.parametrize("has_twin", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("kind", ["llama", "gpt2", "bert", "resnet"])
def test_a_sound_model_passes_in_training_and_in_generate_with_the_same_bits(kind, dtype, has_twin):
    model, plain, twin = (copy.deepcopy(twin_of(kind)).to(dtype) for _ in range(3))
    for run in ["backward"] + ["generate"] * (kind in ("llama", "gpt2")):
        with normcheck.watch(model, twin if has_twin else None) as watched:
            ours = perform(model.train(run == "backward"), kind, run)
        assert watched.ok, watched
        assert torch.equal(ours, perform(plain.train(run == "backward"), kind, run))
        twin.train(model.training)
    for one, other in zip(model.parameters(), plain.parameters(), strict=True):
        assert one.grad is other.grad or torch.equal(one.grad, other.grad)


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: f"{fault.model}: {fault.what}")
def test_a_planted_fault_comes_first_and_alone(fault):
    model = copy.deepcopy(twin_of(fault.model))
    port(model)
    fault.plant(model.get_submodule(fault.module))
    with normcheck.watch(model, twin_of(fault.model)) as watched:
        perform(model, fault.model, fault.run)
    assert {call.name for call in watched.failures} == {fault.module}, watched


def test_a_twin_with_another_attention_raises_no_alarm():
    model, twin = (copy.deepcopy(twin_of("llama")) for _ in range(2))
    twin.set_attn_implementation("eager")
    with normcheck.watch(model, twin) as watched:
        perform(model, "llama", "backward")
    assert watched.ok, watched
    assert not watched.unjudged
    model.model.layers[1].self_attn.scaling *= 1.01
    with normcheck.watch(model, twin) as watched:
        perform(model, "llama", "backward")
    assert {call.name for call in watched.failures} == {"model.layers.1.self_attn"}


@pytest.mark.parametrize("has_twin", [False, True])
@pytest.mark.parametrize("kind", ["experts", "buckets"])
def test_sorted_experts_and_integers_out_of_range_raise_no_alarm(kind, has_twin):
    torch.manual_seed(0)
    model = (
        transformers.MixtralForCausalLM(
            transformers.MixtralConfig(**SIZES, num_key_value_heads=2, num_local_experts=4)
        ).bfloat16()
        if kind == "experts"
        else transformers.T5ForConditionalGeneration(
            transformers.T5Config(
                vocab_size=90, d_model=32, d_kv=8, d_ff=48, num_layers=1, num_heads=4, decoder_start_token_id=0
            )
        )
    )
    ids = torch.randint(3, 90, (2, 12))
    with normcheck.watch(model, copy.deepcopy(model) if has_twin else None) as watched:
        model(ids, labels=ids).loss.backward()
    assert watched.ok, watched


LAYERS = {
    "conv1d": (lambda: nn.Conv1d(4, 6, 3, stride=2, dilation=2, padding=1, groups=2), (2, 4, 16)),
    "conv2d": (lambda: nn.Conv2d(4, 4, (3, 2), stride=(2, 3), groups=4), (2, 4, 10, 9)),
    "conv3d": (lambda: nn.Conv3d(2, 3, 2, padding=1), (2, 2, 4, 5, 3)),
    "transposed": (lambda: nn.ConvTranspose2d(4, 6, 3, stride=2, padding=1, output_padding=1, groups=2), (2, 4, 5, 6)),
    "batch norm": (lambda: nn.BatchNorm2d(4), (3, 4, 5, 6)),
    "frozen batch norm": (lambda: nn.BatchNorm2d(4).eval(), (3, 4, 5, 6)),
    "group norm": (lambda: nn.GroupNorm(2, 4), (3, 4, 5, 6)),
    "max pool": (lambda: nn.MaxPool2d(3, 2, 1), (2, 3, 9, 8)),
    "max pool 3d": (lambda: nn.MaxPool3d(2), (2, 3, 4, 6, 5)),
    "average pool": (lambda: nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False), (2, 3, 9, 8)),
    "adaptive pool": (lambda: nn.AdaptiveAvgPool2d((4, 3)), (2, 3, 9, 8)),
    "nearest": (lambda: nn.Upsample(scale_factor=2), (2, 3, 4, 5)),
    "bilinear": (lambda: nn.Upsample(size=(7, 9), mode="bilinear"), (2, 3, 4, 5)),
    "attention": (lambda: nn.TransformerEncoderLayer(16, 2, 24, 0.0, batch_first=True), (2, 9, 16)),
}


class Gain(torch.utils._python_dispatch.TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        is_its = "_backward" in func.__name__
        return torch.utils._pytree.tree_map_only(torch.Tensor, lambda one: one * 1.001, result) if is_its else result


@pytest.mark.parametrize("name", LAYERS)
def test_each_gradient_operator_passes_and_fails_with_a_gain(name):
    torch.manual_seed(0)
    layer, x = LAYERS[name][0](), torch.randn(LAYERS[name][1], requires_grad=True)

    def run():
        with normcheck.watch() as watched:
            (y := layer(x)).backward(torch.randn_like(y))
        return [row["verdict"] for call in watched.calls if "_backward" in call.op for row in call.rows], watched

    verdicts, watched = run()
    assert {*verdicts} == {"pass"}, watched
    assert watched.first is None, watched
    with Gain():
        assert {*run()[0]} == {"fail"}


@pytest.mark.parametrize("has_twin", [False, True])
def test_the_fast_path_of_an_encoder_layer_is_kept_and_judged(has_twin):
    torch.manual_seed(0)
    layer, x = LAYERS["attention"][0]().eval(), torch.randn(2, 9, 16)
    with torch.inference_mode():
        with normcheck.watch(layer, copy.deepcopy(layer) if has_twin else None) as watched:
            y = layer(x, src_key_padding_mask=torch.arange(9).expand(2, 9) > 6)
        assert torch.equal(y, layer(x, src_key_padding_mask=torch.arange(9).expand(2, 9) > 6))
    assert watched.ok, watched
    assert not watched.unjudged
