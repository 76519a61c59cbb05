"""The back end `torch`: PyTorch's CPU kernels, called as its users call them."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import normcheck

TYPES = {
    "f32": torch.float32,
    "bf16": torch.bfloat16,
    "f16": torch.float16,
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
    "e4m3fnuz": torch.float8_e4m3fnuz,
    "e5m2fnuz": torch.float8_e5m2fnuz,
}
LAYOUTS = "strides,misaligned"


def layer_norm(x: Tensor, eps: float, gamma: Tensor | None = None, beta: Tensor | None = None) -> Tensor:
    return functional.layer_norm(x, x.shape[1:], gamma, beta, eps)


def rms_norm(x: Tensor, eps: float, gamma: Tensor | None = None) -> Tensor:
    return functional.rms_norm(x, x.shape[1:], gamma, eps)


def log_softmax(x: Tensor) -> Tensor:
    return functional.log_softmax(x, -1)


def cross_entropy(
    logits: Tensor, target: Tensor, reduction: str, ignore_index: int, weight: Tensor | None = None
) -> Tensor:
    return functional.cross_entropy(logits, target, weight, ignore_index=ignore_index, reduction=reduction)


def norm_linear(
    x: Tensor,
    weight: Tensor,
    eps: float,
    norm: str,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    return functional.linear(
        layer_norm(x, eps, gamma, beta) if norm == "layer_norm" else rms_norm(x, eps, gamma), weight, bias
    )


def quantized_layer_norm(
    x: Tensor,
    x_scale: Tensor,
    x_zero: int,
    y_scale: Tensor,
    y_zero: int,
    eps: float,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
) -> Tensor:
    codes = torch._make_per_tensor_quantized_tensor(x, x_scale.item(), x_zero)
    return torch.ops.quantized.layer_norm(codes, x.shape[1:], gamma, beta, eps, y_scale.item(), y_zero).int_repr()


def quantize(x: Tensor, scale: Tensor, y_type: str, saturate: bool) -> Tensor:
    if y_type == "i8":
        if x.dtype == torch.float64:
            raise NotImplementedError("quantize_per_tensor takes no f64")
        return torch.quantize_per_tensor(x.float(), scale.item(), 0, torch.qint8).int_repr()
    scaled = x.to(torch.promote_types(x.dtype, torch.float32)) / scale
    most = torch.finfo(TYPES[y_type]).max
    return (scaled.clamp(-most, most) if saturate else scaled).to(TYPES[y_type])


def dequantize(x: Tensor, scale: Tensor, y_type: str) -> Tensor:
    if x.dtype == torch.int8:
        return torch._make_per_tensor_quantized_tensor(x, scale.item(), 0).dequantize().to(TYPES[y_type])
    return (x.float() * scale).to(TYPES[y_type])


def entry(function: Any, **fields: Any) -> normcheck.Kernel:
    version = torch.__version__.partition("+")[0]
    return normcheck.kernel(
        function, function.__name__, **({"name": "torch", "version": version, "supports": LAYOUTS} | fields)
    )


kernels = [
    entry(layer_norm, backward=True),
    entry(rms_norm, backward=True),
    entry(log_softmax, backward=True),
    entry(cross_entropy, backward=True),
    entry(norm_linear, backward=True),
    entry(quantized_layer_norm),
    entry(quantize),
    entry(dequantize),
]
