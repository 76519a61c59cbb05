"""Faults to plant in one module of a Llama, a GPT-2, a BERT or a ResNet of Hugging Face's."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import torch
import torch.nn.functional as F
from transformers.models.llama import modeling_llama

Plant = Callable[[Any], Any]
attention = F.scaled_dot_product_attention
rope = modeling_llama.apply_rotary_pos_emb


class Fault(NamedTuple):
    what: str
    model: str
    module: str
    plant: Plant
    run: str = "forward"  # or backward, or generate


def port(model: Any) -> None:
    """A sound one, with other bits than its twin: each linear layer adds up two halves."""

    def linear(layer: Any, x: Any) -> Any:
        weight = layer.weight.float() if hasattr(layer, "nf") else layer.weight.float().T
        first, second = (a @ b for a, b in zip(x.float().chunk(2, -1), weight.chunk(2), strict=True))
        return (first + second if layer.bias is None else first + second + layer.bias).to(x.dtype)

    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear) or hasattr(layer, "nf"):
            layer.forward = functools.partial(linear, layer)


def setting(name: str, change: Callable[[Any], Any]) -> Plant:
    return lambda module: setattr(module, name, change(getattr(module, name)))


def computing(forward: Callable[..., Any]) -> Plant:
    return lambda module: setattr(module, "forward", functools.partial(forward, module))


def around(change: Callable[..., Any]) -> Plant:
    """`change` takes the module's own forward, and its arguments."""
    return lambda module: setattr(module, "forward", functools.partial(change, module.forward))


def calling(owner: Any, name: str, other: Callable[..., Any]) -> Plant:
    return around(lambda forward, *args, **kwargs: mock.patch.object(owner, name, other)(forward)(*args, **kwargs))


def rms_norm(statistic: Callable[[Any], Any]) -> Plant:
    return computing(
        lambda m, x: m.weight * (x.float() * torch.rsqrt(statistic(x.float() ** 2) + m.variance_epsilon)).to(x.dtype)
    )


def layer_norm(divisor: Callable[[Any, float], Any]) -> Plant:
    def forward(m: Any, x: Any) -> Any:
        h = x.float() - x.float().mean(-1, keepdim=True)
        return (h / divisor(h, m.eps) * m.weight + m.bias).to(x.dtype)

    return computing(forward)


def masked(allows: Callable[[Any, Any], Any]) -> Plant:
    def other(q: Any, k: Any, v: Any, **how: Any) -> Any:
        mask = allows(torch.arange(q.shape[-2])[:, None], torch.arange(k.shape[-2]))
        return attention(q, k, v, **how | {"attn_mask": mask, "is_causal": False})

    return calling(F, "scaled_dot_product_attention", other)


def sum_in(dtype: Any, terms: Any) -> Any:
    return functools.reduce(lambda total, term: (total + term).to(dtype).float(), terms)


def narrow_product(m: Any, x: Any) -> Any:
    terms = (a @ b.T for a, b in zip(x.float().split(8, -1), m.weight.float().split(8, -1), strict=True))
    return sum_in(torch.bfloat16, terms).to(x.dtype)


def interleaved(x: Any) -> Any:
    return torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)


def stale(forward: Any, *args: Any, **kwargs: Any) -> Any:
    """It attends with the new key, and stores the one before it again."""
    result = forward(*args, **kwargs)
    layer = next(one for one in kwargs.values() if hasattr(one, "layers")).layers[forward.__self__.layer_idx]
    if result[0].shape[1] == 1:
        layer.keys = torch.cat([layer.keys[:, :, :-1], layer.keys[:, :, -2:-1]], 2)
    return result


def behind(q: Any, k: Any, v: Any, **how: Any) -> Any:
    return attention(q, k, v, **how) if q.shape[-2] > 1 else attention(q, k[:, :, :-1], v[:, :, :-1], **how)


class Changed(torch.autograd.Function):
    """The identity, with a gradient that is changed."""

    @staticmethod
    def forward(context: Any, x: Any, change: Callable[[Any], Any]) -> Any:
        context.change = change
        return x.clone()

    @staticmethod
    def backward(context: Any, dy: Any) -> Any:
        return context.change(dy), None


def without_last(x: Any, axis: int = -1, count: int = 1) -> Any:
    return x.index_fill(axis, torch.arange(x.shape[axis] - count, x.shape[axis]), 0)


def last_row_lost(m: Any, x: Any) -> Any:
    """From the gradient of the weight."""
    rows = x.flatten(0, -2)
    return torch.cat([F.linear(rows[:-1], m.weight, m.bias), F.linear(rows[-1:], m.weight.detach(), m.bias)]).unflatten(
        0, x.shape[:-1]
    )


def slope_of_relu(_: Any, x: Any) -> Any:
    return F.gelu(x).detach() + (F.relu(x) - F.relu(x).detach())


LLAMA, GPT2, BERT, RESNET = (
    "model.layers.1.",
    "transformer.h.1.",
    "encoder.layer.1.",
    "resnet.encoder.stages.1.layers.0.layer.1.",
)

FAULTS = [
    Fault(
        "eps of 1e-6 for 1e-5", "llama", "model.layers.0.input_layernorm", setting("variance_epsilon", lambda _: 1e-6)
    ),
    Fault("eps of 1e-5 for 1e-12", "bert", "embeddings.LayerNorm", setting("eps", lambda _: 1e-5)),
    Fault(
        "eps outside the root",
        "gpt2",
        GPT2 + "ln_1",
        layer_norm(lambda h, eps: h.std(-1, keepdim=True, correction=0) + eps),
    ),
    Fault("eps of 1e-3 for 1e-5", "resnet", RESNET + "normalization", setting("eps", lambda _: 1e-3)),
    Fault("divisor n - 1", "gpt2", GPT2 + "ln_2", layer_norm(lambda h, eps: (h.var(-1, keepdim=True) + eps).sqrt())),
    Fault(
        "divisor n - 1",
        "llama",
        LLAMA + "input_layernorm",
        rms_norm(lambda t: t.sum(-1, keepdim=True) / (t.shape[-1] - 1)),
    ),
    Fault(
        "divisor of a padded row",
        "llama",
        LLAMA + "post_attention_layernorm",
        rms_norm(lambda t: t.sum(-1, keepdim=True) / 2 ** math.ceil(math.log2(t.shape[-1]))),
    ),
    Fault(
        "GELU by tanh for erf",
        "bert",
        BERT + "intermediate.intermediate_act_fn",
        computing(lambda _, x: F.gelu(x, approximate="tanh")),
    ),
    Fault("GELU by a sigmoid for tanh", "gpt2", GPT2 + "mlp.act", computing(lambda _, x: x * torch.sigmoid(1.702 * x))),
    Fault("GELU for SiLU", "llama", LLAMA + "mlp.act_fn", computing(lambda _, x: F.gelu(x))),
    Fault(
        "gate and up swapped",
        "llama",
        LLAMA + "mlp",
        computing(lambda m, x: m.down_proj(m.act_fn(m.up_proj(x)) * m.gate_proj(x))),
    ),
    Fault("a ReLU that leaks", "resnet", RESNET + "activation", computing(lambda _, x: F.leaky_relu(x, 1e-3))),
    Fault("a mask that shows the next token", "llama", LLAMA + "self_attn", masked(lambda i, j: j <= i + 1)),
    Fault("a mask with a window of 16", "gpt2", GPT2 + "attn", masked(lambda i, j: (j <= i) & (j > i - 16))),
    Fault("padding is not masked", "bert", BERT + "attention.self", masked(lambda i, j: i + j >= 0)),
    Fault(
        "RoPE in interleaved pairs", "llama", LLAMA + "self_attn", calling(modeling_llama, "rotate_half", interleaved)
    ),
    Fault(
        "RoPE of the keys one place late",
        "llama",
        LLAMA + "self_attn",
        calling(
            modeling_llama,
            "apply_rotary_pos_emb",
            lambda q, k, cos, sin: (rope(q, k, cos, sin)[0], rope(q, k, cos.roll(1, 1), sin.roll(1, 1))[1]),
        ),
    ),
    Fault("RoPE with another base", "llama", "model.rotary_emb", setting("inv_freq", lambda one: one**0.98)),
    Fault(
        "RoPE with angles in bf16",
        "llama",
        "model.rotary_emb",
        computing(
            lambda m, x, position_ids: tuple(
                f((position_ids[..., None] * m.inv_freq).bfloat16().float()).repeat(1, 1, 2).to(x.dtype)
                for f in (torch.cos, torch.sin)
            )
        ),
    ),
    Fault("scale of 1/d for its root", "bert", BERT + "attention.self", setting("scaling", lambda one: one * one)),
    Fault(
        "scale 2% too large",
        "gpt2",
        GPT2 + "attn",
        calling(
            F,
            "scaled_dot_product_attention",
            lambda q, *more, **how: attention(q, *more, **how | {"scale": 1.02 * q.shape[-1] ** -0.5}),
        ),
    ),
    Fault("a gain of 0.5%", "llama", LLAMA + "self_attn.o_proj", around(lambda forward, x: forward(x) * 1.005)),
    Fault(
        "a lost tail of a product",
        "llama",
        LLAMA + "mlp.down_proj",
        around(lambda forward, x: forward(without_last(x))),
    ),
    Fault(
        "a lost tail of a norm's sum",
        "llama",
        LLAMA + "input_layernorm",
        rms_norm(lambda t: without_last(t, count=8).mean(-1, keepdim=True)),
    ),
    Fault("a lost last column", "resnet", RESNET + "convolution", around(lambda forward, x: forward(without_last(x)))),
    Fault("a lost bias", "bert", BERT + "output.dense", computing(lambda m, x: F.linear(x, m.weight))),
    Fault("a product summed in bf16", "llama", LLAMA + "mlp.up_proj", computing(narrow_product)),
    Fault(
        "squares summed in bf16",
        "llama",
        LLAMA + "post_attention_layernorm",
        rms_norm(lambda t: sum_in(torch.bfloat16, t.split(1, -1)) / t.shape[-1]),
    ),
    Fault("a stale key in the cache", "llama", LLAMA + "self_attn", around(stale), "generate"),
    Fault(
        "a cache read one short", "gpt2", GPT2 + "attn", calling(F, "scaled_dot_product_attention", behind), "generate"
    ),
    Fault(
        "a gradient 1% too large",
        "bert",
        BERT + "intermediate.dense",
        around(lambda forward, x: forward(Changed.apply(x, lambda dy: dy * 1.01))),
        "backward",
    ),
    Fault(
        "no gradient through the variance",
        "bert",
        BERT + "output.LayerNorm",
        layer_norm(lambda h, eps: (h.var(-1, keepdim=True, correction=0) + eps).sqrt().detach()),
        "backward",
    ),
    Fault(
        "ReLU's gradient for GELU",
        "bert",
        BERT + "intermediate.intermediate_act_fn",
        computing(slope_of_relu),
        "backward",
    ),
    Fault("a row lost from a weight's gradient", "bert", BERT + "output.dense", computing(last_row_lost), "backward"),
    Fault(
        "no gradient through a residual",
        "bert",
        BERT + "output",
        around(lambda forward, x, residual: forward(x, residual.detach())),
        "backward",
    ),
]
