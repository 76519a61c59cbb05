"""The back end `torch`: PyTorch's CPU kernels, called as its users call them.

`torch` is torch.nn.functional under autograd, and `torch/aten` the operators below it that give or take saved tensors.
`torch/fp8` is a norm, a scaling and a cast, one after the other.
"""

import ctypes
import functools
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
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": functional.silu,
    "sigmoid": torch.sigmoid,
    "gelu": functional.gelu,
    "gelu_tanh": functools.partial(functional.gelu, approximate="tanh"),
}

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


def require_usual_weights(x: Tensor, *weights: Tensor | None) -> None:
    if any(weight is not None and weight.dtype not in (x.dtype, torch.float32) for weight in weights):
        raise NotImplementedError("its weights have the type of x, or f32")


def layer_norm(x: Tensor, eps: float, gamma: Tensor | None = None, beta: Tensor | None = None) -> Tensor:
    require_usual_weights(x, gamma, beta)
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


@functools.lru_cache(1)  # a model keeps it too
def later_keys(rows: int, cols: int) -> Tensor:
    return torch.arange(cols) > torch.arange(rows)[:, None] % cols


def softmax(x: Tensor, scale: float, causal: bool, mask: Tensor | None = None) -> Tensor:
    h = x
    if mask is not None:
        h = torch.add(mask, x.float(), alpha=scale)
    elif scale != 1:
        h = x.float() * scale
    if causal:
        h = h.masked_fill(later_keys(*x.shape), -torch.inf)
    return functional.softmax(h, -1).to(x.dtype)


def as_image(x: Tensor, channels_last: bool) -> Tensor:
    """The kernels for channels last take four dimensions."""
    return x[:, :, None].permute(0, 3, 1, 2) if channels_last else x[..., None]


def from_image(y: Tensor, channels_last: bool) -> Tensor:
    return y.permute(0, 2, 3, 1).squeeze(2) if channels_last else y.squeeze(-1)


def group_norm(
    x: Tensor,
    groups: int,
    eps: float,
    instance: bool,
    channels_last: bool,
    silu: bool,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
) -> Tensor:
    require_usual_weights(x, gamma, beta)
    image = as_image(x, channels_last)
    y = from_image(torch.group_norm(image, image.shape[1] if instance else groups, gamma, beta, eps), channels_last)
    return functional.silu(y, inplace=True) if silu else y


def in_f32(*weights: Tensor | None) -> list[Tensor | None]:
    """BatchNorm wants its weights in the type of its running statistics."""
    return [None if weight is None else weight.float() for weight in weights]


def native_batch_norm(
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    training: bool,
    momentum: float,
    eps: float,
    channels_last: bool,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
) -> dict[str, Tensor]:
    if training and x.numel() == len(running_mean):
        raise NotImplementedError("it trains on more than one value for each channel")
    running = (running_mean.clone(), running_var.clone()) if training else (running_mean, running_var)
    y, mean, rstd = torch.native_batch_norm(
        as_image(x, channels_last), *in_f32(gamma, beta), *running, training, momentum, eps
    )
    statistics = {"mean": mean, "rstd": rstd, "running_mean_out": running[0], "running_var_out": running[1]}
    return {"y": from_image(y, channels_last)} | (statistics if training else {})


def l2_norm(x: Tensor, eps: float, eps_as: str) -> Tensor:
    h = x.float()
    if eps_as == "floor":
        return functional.normalize(h, eps=eps).to(x.dtype)
    return (h * torch.rsqrt(torch.linalg.vector_norm(h, dim=-1, keepdim=True).square() + eps)).to(x.dtype)


def gated_rms_norm(
    x: Tensor, gate: Tensor, gamma: Tensor, eps: float, gated: str, activation: str, groups: int
) -> Tensor:
    opening = ACTIVATIONS[activation](gate.float())
    h = (x * opening if gated == "before" else x).unflatten(1, (groups, x.shape[1] // groups))
    y = functional.rms_norm(h, h.shape[2:], None, eps).flatten(1) * gamma
    return (y * opening if gated == "after" else y).to(x.dtype)


def modulated_norm(x: Tensor, scale: Tensor, shift: Tensor, eps: float, norm: str) -> Tensor:
    xhat = getattr(functional, norm)(x, x.shape[2:], eps=eps)
    return torch.addcmul(shift[:, None], xhat, 1 + scale[:, None]).to(x.dtype)


def qk_norm_rope(
    q: Tensor, k: Tensor, q_gamma: Tensor, k_gamma: Tensor, cos: Tensor, sin: Tensor, eps: float, interleaved: bool
) -> tuple[Tensor, Tensor]:
    c, s, half = cos[:, None], sin[:, None], cos.shape[1]
    pairs, axis = ((half, 2), -1) if interleaved else ((2, half), -2)

    def rotated(x: Tensor, gamma: Tensor) -> Tensor:
        a, b = functional.rms_norm(x, gamma.shape, gamma, eps).unflatten(2, pairs).unbind(axis)
        turned = torch.addcmul(a * c, b, s, value=-1), torch.addcmul(b * c, a, s)
        return torch.stack(turned, axis).flatten(2).to(x.dtype)

    return rotated(q, q_gamma), rotated(k, k_gamma)


def glu(gate: Tensor, up: Tensor, activation: str) -> Tensor:
    opening = ACTIVATIONS[activation](gate)
    return opening * up if opening.requires_grad else opening.mul_(up)


def glu_to_fp8(gate: Tensor, up: Tensor, scale: Tensor, activation: str, y_type: str) -> Tensor:
    return as_fp8(glu(gate, up, activation).float().div_(scale), y_type)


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


def softmax_backward_data(y: Tensor, dy: Tensor) -> Tensor:
    return torch.ops.aten._softmax_backward_data(dy, y, -1, y.dtype)


def group_sizes(image: Tensor, groups: int, instance: bool) -> tuple[int, ...]:
    return *image.shape[:3], image.shape[1] if instance else groups


def native_group_norm(
    x: Tensor,
    groups: int,
    eps: float,
    instance: bool,
    channels_last: bool,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
) -> dict[str, Tensor]:
    require_f32_statistics(x, gamma, beta)
    image = as_image(x.contiguous(), channels_last)
    y, mean, rstd = torch.native_group_norm(image, gamma, beta, *group_sizes(image, groups, instance), eps)
    return {"y": from_image(y, channels_last), "mean": mean, "rstd": rstd}


def native_group_norm_backward(
    x: Tensor,
    dy: Tensor,
    mean: Tensor,
    rstd: Tensor,
    groups: int,
    instance: bool,
    channels_last: bool,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
) -> dict[str, Tensor | None]:
    require_f32_statistics(x, gamma, beta)
    image, gradient = (as_image(one.contiguous(), channels_last) for one in (x, dy))
    sizes, wanted = group_sizes(image, groups, instance), [True, gamma is not None, beta is not None]
    saved = (one if one is None else one.contiguous() for one in (mean, rstd, gamma))  # as autograd has them
    dx, dgamma, dbeta = torch.ops.aten.native_group_norm_backward(gradient, image, *saved, *sizes, wanted)
    return {"dx": from_image(dx, channels_last), "dgamma": dgamma, "dbeta": dbeta}


def native_batch_norm_backward(
    x: Tensor,
    dy: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    training: bool,
    eps: float,
    channels_last: bool,
    mean: Tensor | None = None,
    rstd: Tensor | None = None,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
) -> dict[str, Tensor | None]:
    gradient, image = (as_image(one, channels_last) for one in (dy, x))
    saved = [None if one is None else one.flatten() for one in (mean, rstd)]
    weights = {"dgamma": gamma, "dbeta": beta}
    wanted = [True, *(one is not None for one in weights.values())]
    dx, *sums = torch.ops.aten.native_batch_norm_backward(
        gradient, image, *in_f32(gamma), running_mean, running_var, *saved, training, eps, wanted
    )
    narrowed = {
        name: total.to(like) for (name, like), total in zip(weights.items(), sums, strict=True) if like is not None
    }
    return {"dx": from_image(dx, channels_last), **narrowed}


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
    entry(softmax, backward=True),
    entry(group_norm, backward=True, supports="mixed_types"),
    entry(native_batch_norm, "batch_norm", "mixed_types,stats", "torch", backward=True),
    entry(l2_norm, backward=True),
    entry(gated_rms_norm, backward=True, supports="mixed_types"),
    entry(modulated_norm, backward=True, supports="mixed_types"),
    entry(qk_norm_rope, backward=True, supports="mixed_types"),
    entry(glu, backward=True, options=PLAIN_Y),
    entry(quantized_layer_norm),
    entry(quantize, supports="u8"),
    entry(quantize_groups, "quantize", "per_group", "torch/groups", where=WHOLE_GROUPS),
    entry(dequantize, supports="u8", where="scaling!=mx"),
    entry(native_layer_norm, "layer_norm", "mixed_types,stats", options=PLAIN_Y),
    entry(native_layer_norm_backward, "layer_norm_backward", "mixed_types,no_beta", options=PLAIN_Y),
    entry(fused_rms_norm, "rms_norm", "mixed_types,stats", options=PLAIN_Y),
    entry(log_softmax_backward_data, "log_softmax_backward"),
    entry(softmax_backward_data, "softmax_backward", "mask,causal"),
    entry(native_group_norm, "group_norm", "mixed_types,stats"),
    entry(native_group_norm_backward, "group_norm_backward", "mixed_types"),
    entry(native_batch_norm_backward, "batch_norm_backward", "mixed_types"),
    entry(glu_to_fp8, "glu", "mixed_types", "torch/fp8", where=FP8_Y),
    entry(layer_norm_to_fp8, "layer_norm", "mixed_types", "torch/fp8", where=FP8_Y),
    entry(rms_norm_to_fp8, "rms_norm", "mixed_types", "torch/fp8", where=FP8_Y),
]
