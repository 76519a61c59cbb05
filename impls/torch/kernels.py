"""The back end `torch`: PyTorch's CPU kernels, called as its users call them.

`torch` is torch.nn.functional under autograd, and `torch/aten` the operators below it that give or take saved tensors.
`torch/fp8` is a norm, a scaling and a cast, one after the other.
"""

import ctypes
import warnings
from collections.abc import Callable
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
# By design in later versions, such as 2.13.
E4M3_SATURATES = torch.tensor(1000.0).to(TYPES["e4m3"]).item() == 448
PLAIN_Y = "y_type=same"
FP8_Y = "y_type==e4m3|e5m2"
WHOLE_GROUPS = f"{FP8_Y},scaling==per_group,group_size==128,cols%128==0,dtype!=f64"

warnings.filterwarnings("ignore", "Mismatch dtype between input and weight|.*quantized tensor creation")


def keep_freed_memory() -> None:
    """PyTorch allocates each result. By default a large one is fresh pages, which cost more than the kernel."""
    m_trim_threshold, m_mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(m_mmap_max, 0)
    libc.mallopt(m_trim_threshold, -1)


def view_of(tensor: Tensor, empty: Tensor) -> Tensor:
    return empty.set_(tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride())


# A model keeps its tensors quantized, so it does not pay for the copies that PyTorch's own conversions make.
def as_quantized(codes: Tensor, scale: Tensor, zero: int = 0) -> Tensor:
    dtype = torch.qint8 if codes.dtype == torch.int8 else torch.quint8
    return view_of(codes, torch._empty_affine_quantized([0], scale=scale.item(), zero_point=zero, dtype=dtype))


def as_codes(quantized: Tensor) -> Tensor:
    return view_of(quantized, torch.empty(0, dtype=torch.int8 if quantized.dtype == torch.qint8 else torch.uint8))


def as_fp8(scaled: Tensor, y_type: str, saturate: bool = True) -> Tensor:
    """It may overwrite `scaled`."""
    if saturate and not (y_type == "e4m3" and E4M3_SATURATES):
        most = torch.finfo(TYPES[y_type]).max
        scaled.clamp_(-most, most)
    return scaled.to(TYPES[y_type])


def layer_norm(x: Tensor, eps: float, gamma: Tensor | None = None, beta: Tensor | None = None) -> Tensor:
    if any(weight is not None and weight.dtype not in (x.dtype, torch.float32) for weight in (gamma, beta)):
        raise NotImplementedError("its weights have the type of x, or f32")
    return functional.layer_norm(x, x.shape[1:], gamma, beta, eps)


def rms_norm(x: Tensor, eps: float, gamma: Tensor | None = None) -> Tensor:
    return functional.rms_norm(x, x.shape[1:], gamma, eps)


def layer_norm_to_fp8(x: Tensor, gamma: Tensor, beta: Tensor, scale: Tensor, eps: float, y_type: str) -> Tensor:
    return as_fp8(layer_norm(x, eps, gamma, beta).float().div_(scale), y_type)


def rms_norm_to_fp8(x: Tensor, gamma: Tensor, scale: Tensor, eps: float, y_type: str) -> Tensor:
    return as_fp8(rms_norm(x, eps, gamma).float().div_(scale), y_type)


def log_softmax(x: Tensor) -> Tensor:
    return functional.log_softmax(x, -1)


def cross_entropy(
    logits: Tensor,
    target: Tensor,
    reduction: str,
    ignore_index: int,
    cast: str,
    label_smoothing: float,
    weight: Tensor | None = None,
) -> Tensor:
    options: dict[str, Any] = {"weight": weight, "ignore_index": ignore_index, "reduction": reduction}
    if TYPES[cast] != logits.dtype:  # the steps that autocast takes
        if label_smoothing:
            raise NotImplementedError("nll_loss has no label smoothing")
        return functional.nll_loss(log_softmax(logits).to(TYPES[cast]), target, **options)
    return functional.cross_entropy(logits, target, label_smoothing=label_smoothing, **options)


def norm_linear(
    x: Tensor,
    weight: Tensor,
    eps: float,
    norm: str,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    h = layer_norm(x, eps, gamma, beta) if norm == "layer_norm" else rms_norm(x, eps, gamma)
    return functional.linear(h, weight, bias)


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
    codes = as_quantized(x, x_scale, x_zero)
    return as_codes(torch.ops.quantized.layer_norm(codes, x.shape[1:], gamma, beta, eps, y_scale.item(), y_zero))


def quantize(x: Tensor, scale: Tensor, y_type: str, saturate: bool, y_zero: int) -> Tensor:
    if y_type in ("i8", "u8"):
        if x.dtype == torch.float64:
            raise NotImplementedError("quantize_per_tensor takes no f64")
        dtype = torch.qint8 if y_type == "i8" else torch.quint8
        return as_codes(torch.quantize_per_tensor(x.float(), scale.item(), y_zero, dtype))
    if y_type == "e4m3" and not saturate and E4M3_SATURATES:
        raise NotImplementedError("its cast to e4m3 always saturates")
    return as_fp8(x.to(torch.promote_types(x.dtype, torch.float32)) / scale, y_type, saturate)


def quantize_groups(x: Tensor, y_type: str, group_size: int) -> tuple[Tensor, Tensor]:
    """PyTorch has no such operator. This is the eager code that models run in its place."""
    groups = x.float().unflatten(1, (x.shape[1] // group_size, group_size))
    scale = groups.abs().amax(-1, keepdim=True).clamp_(min=1 / 512).div_(torch.finfo(TYPES[y_type]).max)
    return as_fp8(groups / scale, y_type).flatten(1), scale.squeeze(-1)


def dequantize(x: Tensor, scale: Tensor, y_type: str, scaling: str, x_zero: int) -> Tensor:
    if x.is_floating_point():
        values = x.float() * (scale if scaling == "given" else scale[:, None])
    elif scaling == "given":
        values = as_quantized(x, scale, x_zero).dequantize()
    else:
        zeros = torch.zeros(len(scale), dtype=torch.int64)
        values = torch._make_per_channel_quantized_tensor(x, scale.double(), zeros, 0).dequantize()
    return values.to(TYPES[y_type])


def require_f32_statistics(x: Tensor, *weights: Tensor | None) -> None:
    """They have the type of the weights, or of x where there are none."""
    if next(tensor for tensor in (*weights, x) if tensor is not None).dtype != torch.float32:
        raise NotImplementedError("its statistics are f32 only beside f32 weights")


def native_layer_norm(
    x: Tensor, eps: float, gamma: Tensor | None = None, beta: Tensor | None = None
) -> dict[str, Tensor]:
    require_f32_statistics(x, gamma, beta)
    y, mean, rstd = torch.native_layer_norm(x, x.shape[1:], gamma, beta, eps)
    return {"y": y, "mean": mean, "rstd": rstd}


def native_layer_norm_backward(
    x: Tensor, dy: Tensor, mean: Tensor, rstd: Tensor, gamma: Tensor | None = None, dbeta: Tensor | None = None
) -> dict[str, Tensor | None]:
    require_f32_statistics(x, gamma, dbeta)
    wanted = [True, gamma is not None, dbeta is not None]
    # Of beta it reads only the shape and type.
    gradients = torch.ops.aten.native_layer_norm_backward(dy, x, x.shape[1:], mean, rstd, gamma, dbeta, wanted)
    return dict(zip(("dx", "dgamma", "dbeta"), gradients, strict=True))


def fused_rms_norm(x: Tensor, eps: float, gamma: Tensor | None = None) -> dict[str, Tensor]:
    y, rstd = torch.ops.aten._fused_rms_norm(x, x.shape[1:], gamma, eps)
    return {"y": y, "rstd": rstd}


def log_softmax_backward_data(y: Tensor, dy: Tensor) -> Tensor:
    return torch.ops.aten._log_softmax_backward_data(dy, y, -1, y.dtype)


def entry(
    function: Callable[..., Any], op: str = "", supports: str = "", name: str = "torch/aten", **fields: Any
) -> normcheck.Kernel:
    return normcheck.kernel(
        function,
        op or function.__name__,
        name=name if op else "torch",
        version=torch.__version__.partition("+")[0],
        supports=f"strides,misaligned,{supports}",
        **fields,
    )


keep_freed_memory()
kernels = [
    entry(layer_norm, backward=True, supports="mixed_types", options=PLAIN_Y),
    entry(rms_norm, backward=True, supports="mixed_types", options=PLAIN_Y),
    entry(log_softmax, backward=True),
    entry(cross_entropy, backward=True),
    entry(norm_linear, backward=True),
    entry(quantized_layer_norm),
    entry(quantize, supports="u8"),
    entry(quantize_groups, "quantize", "per_group", "torch/groups", where=WHOLE_GROUPS),
    entry(dequantize, supports="u8", where="scaling!=mx"),
    entry(native_layer_norm, "layer_norm", "mixed_types,stats", options=PLAIN_Y),
    entry(native_layer_norm_backward, "layer_norm_backward", "mixed_types,no_beta", options=PLAIN_Y),
    entry(fused_rms_norm, "rms_norm", "mixed_types,stats", options=PLAIN_Y),
    entry(log_softmax_backward_data, "log_softmax_backward"),
    entry(layer_norm_to_fp8, "layer_norm", "mixed_types", "torch/fp8", where=FP8_Y),
    entry(rms_norm_to_fp8, "rms_norm", "mixed_types", "torch/fp8", where=FP8_Y),
]
