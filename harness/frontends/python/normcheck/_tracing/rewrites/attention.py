"""Attention, as its fused kernels have it."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

from normcheck._core import InputError
from normcheck._tracing.chance import INSTEAD_OF_CHANCE


def _scores(query: Any, key: Any, mask: Any, is_causal: bool, scale: float | None) -> tuple[Any, Any]:
    """Also which rows see any key, if a mask may leave them none. Such rows are not masked."""
    scores = query.float() @ key.float().transpose(-2, -1) * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        is_past = torch.arange(query.shape[-2])[:, None] >= torch.arange(key.shape[-2])
        if mask is None:
            return scores.masked_fill(~is_past, -math.inf), None
        mask = mask & is_past if mask.dtype == torch.bool else torch.where(is_past, mask, -math.inf)
    if mask is None:
        return scores, None
    if mask.dtype == torch.bool:
        sees = mask.any(-1, keepdim=True)
        return scores.masked_fill(~mask & sees, -math.inf), sees
    sees = ~(mask == -math.inf).all(-1, keepdim=True)
    return scores + torch.where(sees, mask, 0), sees


def attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """As fused kernels have it, which round the probabilities before the second product."""
    if dropout_p:
        raise InputError(f"attention with dropout is random; {INSTEAD_OF_CHANCE}")
    if enable_gqa:
        key, value = (one.repeat_interleave(query.shape[-3] // one.shape[-3], -3) for one in (key, value))
    scores, sees = _scores(query, key, attn_mask, is_causal, scale)
    result = scores.softmax(-1).to(value.dtype) @ value
    return result if sees is None else torch.where(sees, result, 0)


def _fused_attention(results: int) -> Callable[..., Any]:
    """After the result comes the logsumexp, and then what only a backward pass reads."""

    def rewrite(query: Any, key: Any, value: Any, is_causal: bool, scale: float | None, **more: Any) -> Any:
        mask = more.get("attn_mask", more.get("attn_bias"))
        if key.shape[-3] != query.shape[-3]:
            key, value = (one.repeat_interleave(query.shape[-3] // one.shape[-3], -3) for one in (key, value))
        scores, sees = _scores(query, key, mask, is_causal, scale)
        total = scores.logsumexp(-1) if sees is None else torch.where(sees.squeeze(-1), scores.logsumexp(-1), 0)
        unused = [0 if results == 9 and i in (4, 5) else torch.empty(0) for i in range(2, results)]
        return attention(query, key, value, mask, 0, is_causal, scale), total, *unused

    return rewrite


def _multi_head(query: Any, key: Any, value: Any, num_head: int, mask: Any, mask_type: Any, **given: Any) -> Any:
    """A mask of the type 1 is for the keys of each sequence. All hide where they are not 0."""
    weights, biases = given["qkv_weight"].chunk(3), given["qkv_bias"].chunk(3)
    q, k, v = (
        (x @ weight.T + bias).unflatten(-1, (num_head, -1)).transpose(1, 2)
        for x, weight, bias in zip((query, key, value), weights, biases, strict=True)
    )
    scores = (q * q.shape[-1] ** -0.5) @ k.mT
    if mask is not None:
        scores = scores.masked_fill((mask[:, None, None] if mask_type == 1 else mask) != 0, -math.inf)
    shares = scores.softmax(-1)
    result = (shares @ v).transpose(1, 2).flatten(2) @ given["proj_weight"].T + given["proj_bias"]
    return result, (shares.mean(1) if given["average_attn_weights"] else shares) if given["need_weights"] else None


def _encoder_layer(src: Any, num_heads: int, norm_first: bool, use_gelu: bool, eps: float, **given: Any) -> Any:
    def attend(x: Any) -> Any:
        return _multi_head(x, x, x, num_heads, **given, need_weights=False)[0]

    def feed(x: Any) -> Any:
        hidden = (F.gelu if use_gelu else F.relu)(x @ given["ffn_weight_1"].T + given["ffn_bias_1"])
        return hidden @ given["ffn_weight_2"].T + given["ffn_bias_2"]

    for number, step in enumerate((attend, feed), 1):
        how = given[f"norm_weight_{number}"], given[f"norm_bias_{number}"], eps
        normed = torch.native_layer_norm(src if norm_first else src + step(src), src.shape[-1:], *how)[0]
        src = src + step(normed) if norm_first else normed
    return src


REWRITES: dict[str, Callable[..., Any]] = {
    "_native_multi_head_attention": _multi_head,
    "_transformer_encoder_layer_fwd": _encoder_layer,
    "_scaled_dot_product_flash_attention_for_cpu": _fused_attention(2),
    "_scaled_dot_product_efficient_attention": _fused_attention(4),
    "_scaled_dot_product_flash_attention": _fused_attention(9),
    "_scaled_dot_product_cudnn_attention": _fused_attention(9),
}
