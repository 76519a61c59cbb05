"""Formulas, each with sound kernels that are other algorithms, and faulty ones of the kinds met in the field.

Unless it is `Unwidened`, a kernel gets its inputs in f32, and its result is rounded once.
A faulty one is named after its cause, with what tells it from others after a dot.
"""

import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Function = Callable[..., Any]
EPS, SCALE, SMOOTHING, GROUPS, LOG2E = 1e-5, 0.3, 0.1, 2, math.log2(math.e)


@dataclasses.dataclass(frozen=True)
class Family:
    formula: Function
    inputs: dict[str, str]
    sound: dict[str, Function]
    faulty: dict[str, Function]
    where: tuple[str, ...] = ()
    has_gradient: bool = True
    is_result_f32: bool = False
    # PyTorch's own operator has a fault on record in 16 bits. These are the dtypes in which its forward pass has none.
    sound_forward_in: tuple[str, ...] | None = None


@dataclasses.dataclass(frozen=True)
class Unwidened:
    """A kernel that gets its inputs in the case's dtype."""

    function: Function

    def __call__(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)


# Parts. Sums are over the last axis, and keep it.


def same(x: Tensor) -> Tensor:
    return x


def total(x: Tensor) -> Tensor:
    return x.sum(-1, keepdim=True)


def lanes(x: Tensor) -> Tensor:
    return total(F.pad(x, (0, -x.shape[-1] % 32)).unflatten(-1, (-1, 32)).sum(-2))


def tree(x: Tensor) -> Tensor:
    while x.shape[-1] > 1:
        x = F.pad(x, (0, x.shape[-1] % 2))
        x = x[..., ::2] + x[..., 1::2]
    return x


def blocks_backwards(x: Tensor) -> Tensor:
    return sum(map(total, x.flip(-1).split(100, -1)), torch.zeros(()))


def without_tail(x: Tensor) -> Tensor:
    return total(x[..., : x.shape[-1] // 8 * 8] if x.shape[-1] > 8 else x)


def narrow_tree(x: Tensor) -> Tensor:
    return tree(x.bfloat16()).float()


def bf16(x: Tensor) -> Tensor:
    return x + (x.bfloat16().float() - x).detach()


def f16(x: Tensor) -> Tensor:
    """With f32's range, so that the lost bits must show, and not an overflow."""
    return x + ((x.detach().contiguous().view(torch.int32) + 0x1000 & -0x2000).view(torch.float32) - x).detach()


def exp2(x: Tensor) -> Tensor:
    return torch.exp2(x * LOG2E)


def in_f64(function: Function) -> Function:
    return lambda *inputs: function(*(one.double() if one.is_floating_point() else one for one in inputs))


def with_gradient(forward: Function, backward: Function, **switches: Any) -> Function:
    """`backward` takes the result's gradient and the inputs, and recomputes what it needs."""

    class Written(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, *inputs: Tensor) -> Any:
            context.save_for_backward(*inputs)
            return forward(*inputs)

        @staticmethod
        def backward(context: Any, gradient: Tensor) -> Any:
            return backward(gradient, *context.saved_tensors, **switches)

    return Written.apply


def two_pass(x: Tensor, add: Function = total, less: int = 0) -> tuple[Tensor, Tensor]:
    mean = add(x) / x.shape[-1]
    return mean, add((x - mean) ** 2) / max(x.shape[-1] - less, 1)


def welford(x: Tensor) -> tuple[Tensor, Tensor]:
    first, *others = x.tensor_split(min(x.shape[-1], 5), -1)
    count, (mean, variance) = first.shape[-1], two_pass(first)
    squares = variance * count
    for part in others:
        size, (its_mean, its_variance) = part.shape[-1], two_pass(part)
        delta = its_mean - mean
        mean = mean + delta * (size / (count + size))
        squares = squares + its_variance * size + delta * delta * (count * size / (count + size))
        count += size
    return mean, squares / count


def shifted(x: Tensor) -> tuple[Tensor, Tensor]:
    pivot = x[..., :1].detach()
    mean, variance = one_pass(x - pivot)
    return mean + pivot, variance


def one_pass(x: Tensor) -> tuple[Tensor, Tensor]:
    mean = total(x) / x.shape[-1]
    return mean, (total(x * x) / x.shape[-1] - mean * mean).clamp(min=0)


def inverse_root(variance: Tensor) -> Tensor:
    return torch.rsqrt(variance + EPS)


def eps_outside(variance: Tensor) -> Tensor:
    return 1 / (variance.clamp(min=1e-37).sqrt() + EPS)


def other_eps(variance: Tensor) -> Tensor:
    return torch.rsqrt(variance + EPS / 10)


def standardized(
    x: Tensor, moments: Function = two_pass, root: Function = inverse_root, folded: bool = False
) -> Tensor:
    mean, variance = moments(x)
    factor = root(variance)
    return x * factor - mean * factor if folded else (x - mean) * factor


def standardized_gradient(g: Tensor, x: Tensor, has_mean: bool = True) -> Tensor:
    mean, variance = two_pass(x)
    factor = inverse_root(variance)
    unit = (x - mean) * factor
    return factor * (g - (unit * lanes(g * unit) + (lanes(g) if has_mean else 0)) / x.shape[-1])


SOUND_NORMS: dict[str, Function] = {
    "two passes in lanes": partial(standardized, moments=partial(two_pass, add=lanes)),
    "Welford": partial(standardized, moments=welford),
    "shifted variance": partial(standardized, moments=shifted),
    "x * a + b": partial(standardized, folded=True),
    "written gradient": with_gradient(standardized, standardized_gradient),
}
FAULTY_NORMS: dict[str, Function] = {
    "n_minus_1": partial(standardized, moments=partial(two_pass, less=1)),
    "one_pass_variance": partial(standardized, moments=one_pass),
    "dropped_tail": partial(standardized, moments=partial(two_pass, add=without_tail)),
    "eps_outside_root": partial(standardized, root=eps_outside),
    "wrong_constant.eps": partial(standardized, root=other_eps),
    "mean_term+cut_gradient": with_gradient(standardized, standardized_gradient, has_mean=False),
}


def norm_family(
    formula: Function,
    kernel: Function,
    mixed: Function,
    sound_forward_in: tuple[str, ...],
    inputs: dict[str, str],
    *where: str,
) -> Family:
    """The formula calls PyTorch's fused operator, and the kernel takes the way to standardize.

    Beside 16-bit weights or none, PyTorch keeps the mean and rstd in 16 bits; see reports/library-faults.md. `mixed` is
    the formula with f32 weights, and so has all its roundings but that fault.
    """
    sound: dict[str, Function] = {name: partial(kernel, norm=norm) for name, norm in SOUND_NORMS.items()}
    faulty: dict[str, Function] = {name: partial(kernel, norm=norm) for name, norm in FAULTY_NORMS.items()}
    sound |= {"fused": formula, "float64": in_f64(partial(kernel, norm=standardized)), "f32 weights": Unwidened(mixed)}
    return Family(formula, inputs, sound, faulty, where, sound_forward_in=sound_forward_in)


def with_f32_weights(formula: Function) -> Function:
    return lambda x, weight, bias: formula(x, weight.float(), bias.float())


def group_norm_silu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.silu(F.group_norm(x, GROUPS, weight, bias, EPS))


def group_norm_kernel(x: Tensor, weight: Tensor, bias: Tensor, norm: Function) -> Tensor:
    h = norm(x.reshape(len(x), GROUPS, x.shape[1] // GROUPS * x.shape[2])).reshape(x.shape)
    h = h * weight[:, None] + bias[:, None]
    return h * torch.sigmoid(h)


def batch_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.batch_norm(x, None, None, weight, bias, training=True, eps=EPS)


def batch_norm_kernel(x: Tensor, weight: Tensor, bias: Tensor, norm: Function) -> Tensor:
    return norm(x.T).T * weight + bias


def ada_ln(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], eps=EPS) * (1 + scale[:, None]) + shift[:, None]


def ada_ln_with_f32_weight(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], torch.ones(x.shape[-1]), eps=EPS) * (1 + scale[:, None]) + shift[:, None]


def ada_ln_kernel(x: Tensor, scale: Tensor, shift: Tensor, norm: Function) -> Tensor:
    h = norm(x)
    return h * scale[:, None] + (h + shift[:, None])


def masked_softmax(x: Tensor, mask: Tensor) -> Tensor:
    return torch.softmax((x.float() * SCALE).masked_fill(mask, -1e4), -1).to(x.dtype)


def softmax_kernel(
    x: Tensor,
    mask: Tensor,
    add: Function = total,
    exp: Function = torch.exp,
    scale: float = SCALE,
    has_maximum: bool = True,
) -> Tensor:
    h = torch.where(mask, -1e4, x * scale)
    e = exp(h - h.amax(-1, keepdim=True) if has_maximum else h)
    return e * (1 / add(e))


def online(h: Tensor, rescales: bool = True) -> tuple[Tensor, Tensor]:
    """The maximum, and the sum of the exponentials under it."""
    most, weight = h[..., :1].detach().clamp(min=-3e38), torch.zeros(())
    for part in h.tensor_split(min(h.shape[-1], 6), -1):
        new = torch.maximum(most, part.detach().amax(-1, keepdim=True))
        most, weight = new, weight * (torch.exp(most - new) if rescales else 1) + total(torch.exp(part - new))
    return most, weight


def online_softmax(x: Tensor, mask: Tensor, rescales: bool = True) -> Tensor:
    h = torch.where(mask, -1e4, x * SCALE)
    most, weight = online(h, rescales)
    return torch.exp(h - most) / weight


def softmax_gradient(g: Tensor, x: Tensor, mask: Tensor, scale: float = SCALE, add: Function = lanes) -> Any:
    y = softmax_kernel(x, mask)
    return torch.where(mask, 0, y * (g - add(g * y)) * scale), None


def gated_rms_norm(x: Tensor, z: Tensor, weight: Tensor) -> Tensor:
    h = x.float() * F.silu(z.float())
    return weight * (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + EPS)).to(x.dtype)


def gated_kernel(x: Tensor, z: Tensor, weight: Tensor, add: Function = total, root: Function = inverse_root) -> Tensor:
    h = x * z * torch.sigmoid(z)
    return h * (root(add(h * h) * (1 / x.shape[-1])) * weight)


def silu_slope(z: Tensor) -> Tensor:
    s = torch.sigmoid(z)
    return s * (1 + z * (1 - s))


def gated_gradient(g: Tensor, x: Tensor, z: Tensor, weight: Tensor, slope: Function = silu_slope) -> Any:
    h = x * F.silu(z)
    factor = inverse_root(total(h * h) / x.shape[-1])
    unit = h * factor
    dh = factor * (g * weight - unit * lanes(g * weight * unit) / x.shape[-1])
    return dh * F.silu(z), dh * x * slope(z), (g * unit).sum(0)


def l2_norm(x: Tensor) -> Tensor:
    return (x.float() * torch.rsqrt(x.float().square().sum(-1, keepdim=True) + EPS)).to(x.dtype)


def l2_kernel(x: Tensor, add: Function = total, root: Function = inverse_root) -> Tensor:
    return x * root(add(x * x))


def l2_gradient(g: Tensor, x: Tensor) -> Tensor:
    factor = inverse_root(total(x * x))
    return g * factor - total(g * (x * factor)) * (x * factor) * factor


def swiglu(a: Tensor, b: Tensor) -> Tensor:
    return F.silu(a) * b


def swiglu_gradient(g: Tensor, a: Tensor, b: Tensor, slope: Function = silu_slope) -> Any:
    return g * slope(a) * b, g * F.silu(a)


def geglu(a: Tensor, b: Tensor) -> Tensor:
    return F.gelu(a) * b


def geglu_gradient(g: Tensor, a: Tensor, b: Tensor, density: float = (2 * math.pi) ** -0.5) -> Any:
    below = 0.5 * (1 + torch.erf(a * math.sqrt(0.5)))
    return g * b * (below + a * density * torch.exp(-0.5 * a * a)), g * (a * below)


def rope(x: Tensor, angle: Tensor) -> Tensor:
    first, second = x.float().chunk(2, -1)
    cos, sin = angle.cos(), angle.sin()
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


def rope_kernel(x: Tensor, angle: Tensor, table: Function = same) -> Tensor:
    first, second = x.chunk(2, -1)
    both = angle.repeat(1, 2)
    return torch.addcmul(x * table(both.cos()), torch.cat([-second, first], -1), table(both.sin()))


def complex_rope(x: Tensor, angle: Tensor) -> Tensor:
    turned = torch.complex(*x.chunk(2, -1)) * torch.polar(torch.ones_like(angle), angle)
    return torch.cat([turned.real, turned.imag], -1)


def cross_entropy(x: Tensor, target: Tensor) -> Tensor:
    return F.cross_entropy(x.float(), target, reduction="none", label_smoothing=SMOOTHING)


def loss_kernel(x: Tensor, target: Tensor, add: Function = total, less: int = 0, has_maximum: bool = True) -> Tensor:
    h = x - x.amax(-1, keepdim=True) if has_maximum else x
    picked = (1 - SMOOTHING) * h.gather(-1, target[:, None]) + add(h * (SMOOTHING / max(x.shape[-1] - less, 1)))
    return (add(h.exp()).log() - picked)[:, 0]


def online_loss(x: Tensor, target: Tensor, rescales: bool = True) -> Tensor:
    most, weight = online(x, rescales)
    losses = weight.log() - (x - most)
    return (1 - SMOOTHING) * losses.gather(-1, target[:, None])[:, 0] + SMOOTHING * losses.mean(-1)


def loss_gradient(g: Tensor, x: Tensor, target: Tensor, smoothing: float = SMOOTHING) -> Any:
    wanted = F.one_hot(target, x.shape[-1]) * (1 - smoothing) + smoothing / x.shape[-1]
    return (x.softmax(-1) - wanted) * g[:, None], None


def split_product(a: Tensor, b: Tensor, keep: Function = same) -> Tensor:
    result = torch.zeros(())
    for left, right in zip(a.split(48, -1), b.split(48, -2), strict=True):
        result = keep(result + left @ right)
    return result


def reversed_product(a: Tensor, b: Tensor) -> Tensor:
    return a.flip(-1) @ b.flip(-2)


def product_without_tail(a: Tensor, b: Tensor) -> Tensor:
    depth = a.shape[-1] // 8 * 8 or a.shape[-1]
    return a[..., :depth] @ b[..., :depth, :]


SOUND_PRODUCTS: dict[str, Function] = {"split depth": split_product, "reversed depth": reversed_product}
FAULTY_PRODUCTS: dict[str, Function] = {
    "narrow_operands+narrow_input": lambda a, b: f16(a) @ f16(b),
    "narrow_accumulator+narrow_step": partial(split_product, keep=bf16),
    "dropped_tail": product_without_tail,
}


def over(kernel: Function, products: dict[str, Function]) -> dict[str, Function]:
    return {name: partial(kernel, product=product) for name, product in products.items()}


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.linear(x, weight, bias)


def linear_kernel(x: Tensor, weight: Tensor, bias: Tensor, product: Function = torch.matmul) -> Tensor:
    return product(x, weight.T) + bias


def linear_gradient(g: Tensor, x: Tensor, weight: Tensor, bias: Tensor, add: Function = lanes) -> Any:
    return split_product(g, weight), reversed_product(g.T, x), add(g.T)[:, 0]


def mlp(x: Tensor, up: Tensor, down: Tensor) -> Tensor:
    return x + F.gelu(x @ up) @ down


def mlp_kernel(x: Tensor, up: Tensor, down: Tensor, product: Function = torch.matmul, gelu: str = "none") -> Tensor:
    return product(F.gelu(product(x, up), approximate=gelu), down) + x


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return torch.softmax(q.float() @ k.float().T * SCALE, -1).to(q.dtype) @ v


def attention_kernel(q: Tensor, k: Tensor, v: Tensor, product: Function = torch.matmul, scale: float = SCALE) -> Tensor:
    return product(product(q * scale, k.T).softmax(-1), v)


def flash(q: Tensor, k: Tensor, v: Tensor, rescales: bool = True) -> tuple[Tensor, Tensor]:
    most, weight, result = torch.full((len(q), 1), -3e38), torch.zeros(()), torch.zeros(())
    for keys, values in zip(k.split(32), v.split(32), strict=True):
        scores = q @ keys.T * SCALE
        new = torch.maximum(most, scores.detach().amax(-1, keepdim=True))
        p, shrink = exp2(scores - new), exp2(most - new)
        most, weight, result = new, weight * shrink + total(p), result * (shrink if rescales else 1) + p @ values
    return result / weight, most + weight.log()


def flash_gradient(g: Tensor, q: Tensor, k: Tensor, v: Tensor, has_delta: bool = True) -> Any:
    """It reads the result as that was stored, in the inputs' type."""
    dtype = q.dtype
    g, q, k, v = (one.float() for one in (g, q, k, v))
    y, logsumexp = flash(q, k, v)
    y = y.to(dtype).float()
    p = torch.exp(torch.cat([q @ keys.T for keys in k.split(32)], -1) * SCALE - logsumexp)
    ds = p * (g @ v.T - (total(g * y) if has_delta else 0)) * SCALE
    return split_product(ds, k), ds.T @ q, p.T @ g


def flash_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return flash(q.float(), k.float(), v.float())[0].to(q.dtype)


def convolution(x: Tensor, weight: Tensor) -> Tensor:
    return F.conv1d(x, weight, padding=1)


def im2col(x: Tensor, weight: Tensor, product: Function = torch.matmul, edge: str = "constant") -> Tensor:
    return product(weight.flatten(1), F.pad(x, (1, 1), edge).unfold(-1, 3, 1).transpose(-1, -2).flatten(1, 2))


def tap_by_tap(x: Tensor, weight: Tensor) -> Any:
    return sum(weight[..., tap] @ F.pad(x, (1, 1))[..., tap : tap + x.shape[-1]] for tap in range(3))


def int8_rows(x: Tensor) -> tuple[Tensor, Tensor]:
    scale = x.float().abs().amax(-1, keepdim=True).clamp(min=1e-10) / 127
    return torch.round(x.float() / scale).clamp(-127, 127).to(torch.int8), scale


def int8_kernel(
    x: Tensor,
    divide: Function = torch.div,
    to_whole: Function = torch.round,
    size: Function = torch.abs,
    top: int = 127,
) -> tuple[Tensor, Tensor]:
    scale = size(x).amax(-1, keepdim=True).clamp(min=1e-10) * (1 / top)
    return to_whole(divide(x, scale)).clamp(-127, 127).to(torch.int8), scale.float()


FAMILIES = {
    "group_norm_silu": norm_family(
        group_norm_silu,
        group_norm_kernel,
        with_f32_weights(group_norm_silu),
        ("bf16", "f16"),
        {"x": "batch channels length", "weight": "channels", "bias": "channels"},
        f"channels%{GROUPS}==0",
        "length>=2",
    ),
    "batch_norm": norm_family(
        batch_norm,
        batch_norm_kernel,
        with_f32_weights(batch_norm),
        (),
        {"x": "rows cols", "weight": "cols", "bias": "cols"},
        "rows>=2",
    ),
    "ada_ln": norm_family(
        ada_ln,
        ada_ln_kernel,
        ada_ln_with_f32_weight,
        ("bf16", "f16"),
        {"x": "batch tokens cols", "scale": "batch cols", "shift": "batch cols"},
    ),
    "masked_softmax": Family(
        masked_softmax,
        {"x": "rows cols", "mask": "rows cols: mask"},
        {
            "fused": masked_softmax,
            "exp2 and a tree": partial(softmax_kernel, add=tree, exp=exp2),
            "online": online_softmax,
            "written gradient": with_gradient(softmax_kernel, softmax_gradient),
            "float64": in_f64(softmax_kernel),
        },
        {
            "no_max_subtraction": partial(softmax_kernel, has_maximum=False),
            "dropped_tail": partial(softmax_kernel, add=without_tail),
            "narrow_row_sums": partial(softmax_kernel, add=narrow_tree),
            "wrong_constant.scale_in_f16": partial(softmax_kernel, scale=0.300048828125),
            "unknown.not_rescaled": partial(online_softmax, rescales=False),
            "wrong_constant.gradient": with_gradient(softmax_kernel, softmax_gradient, scale=1),
            "dropped_tail.gradient": with_gradient(softmax_kernel, softmax_gradient, add=without_tail),
        },
    ),
    "gated_rms_norm": Family(
        gated_rms_norm,
        {"x": "rows cols", "z": "rows cols", "weight": "cols"},
        {
            "lanes": partial(gated_kernel, add=lanes),
            "blocks backwards": partial(gated_kernel, add=blocks_backwards),
            "fused": lambda x, z, weight: F.rms_norm(x * F.silu(z), x.shape[-1:], weight, EPS),
            "written gradient": with_gradient(gated_kernel, gated_gradient),
            "float64": in_f64(gated_kernel),
        },
        {
            "wrong_constant.eps": partial(gated_kernel, root=other_eps),
            "narrow_row_sums": partial(gated_kernel, add=narrow_tree),
            "dropped_tail": partial(gated_kernel, add=without_tail),
            "narrow_step.rstd": partial(gated_kernel, root=lambda squares: f16(inverse_root(squares))),
            "unknown.gate_after": lambda x, z, weight: F.rms_norm(x, x.shape[-1:], weight, EPS) * F.silu(z),
            "cut_gradient": with_gradient(gated_kernel, gated_gradient, slope=torch.sigmoid),
        },
    ),
    "l2_norm": Family(
        l2_norm,
        {"x": "rows cols"},
        {
            "tree": partial(l2_kernel, add=tree),
            "division by the root": lambda x: x / torch.sqrt(lanes(x * x) + EPS),
            "written gradient": with_gradient(l2_kernel, l2_gradient),
            "float64": in_f64(l2_kernel),
        },
        {
            "eps_as_floor": lambda x: F.normalize(x, dim=-1, eps=EPS),
            "eps_outside_root": partial(l2_kernel, root=eps_outside),
            "narrow_step.squares": partial(l2_kernel, add=lambda squares: total(squares.half().float())),
            "cut_gradient": partial(l2_kernel, add=lambda squares: total(squares).detach()),
        },
    ),
    "swiglu": Family(
        swiglu,
        {"a": "rows cols", "b": "rows cols"},
        {
            "other order": lambda a, b: a * (torch.sigmoid(a) * b),
            "exp2, written gradient": with_gradient(lambda a, b: a / (1 + exp2(-a)) * b, swiglu_gradient),
            "float64": in_f64(swiglu),
        },
        {
            "narrow_step": lambda a, b: a * f16(torch.sigmoid(a)) * b,
            "unknown.exp_overflows": lambda a, b: a * (a.exp() / (1 + a.exp())) * b,
            "unknown.swapped": lambda a, b: swiglu(b, a),
            "cut_gradient": with_gradient(swiglu, swiglu_gradient, slope=torch.sigmoid),
        },
    ),
    "geglu": Family(
        geglu,
        {"a": "rows cols", "b": "rows cols"},
        {
            "erfc": lambda a, b: 0.5 * torch.erfc(-a * math.sqrt(0.5)) * a * b,
            "multiplied out": lambda a, b: (0.5 * a + 0.5 * a * torch.erf(a / math.sqrt(2))) * b,
            "written gradient": with_gradient(geglu, geglu_gradient),
            "float64": in_f64(geglu),
        },
        {
            "other_gelu": lambda a, b: F.gelu(a, approximate="tanh") * b,
            "unknown.sigmoid_for_erf": lambda a, b: a * torch.sigmoid(1.702 * a) * b,
            "wrong_constant.three_digits": lambda a, b: 0.5 * a * (1 + torch.erf(a * 0.707)) * b,
            "cut_gradient": with_gradient(geglu, geglu_gradient, density=0),
        },
    ),
    "rope": Family(
        rope,
        {"x": "rows 2*half", "angle": "rows half: f32 constant uniform(0, 100)"},
        {
            "rotate half": rope_kernel,
            "complex numbers": complex_rope,
            "written gradient": with_gradient(rope_kernel, lambda g, x, angle: (rope_kernel(g, -angle), None)),
            "float64": in_f64(rope_kernel),
        },
        {
            "narrow_step": partial(rope_kernel, table=bf16),
            "narrow_input": lambda x, angle: rope_kernel(x, f16(angle)),
            "rotation_not_undone": with_gradient(rope_kernel, lambda g, x, angle: (rope(g, angle), None)),
        },
    ),
    "cross_entropy": Family(
        cross_entropy,
        {"x": "rows cols", "target": "rows: index(cols)"},
        {
            "fused": cross_entropy,
            "one sum of logits": partial(loss_kernel, add=lanes),
            "online": online_loss,
            "written gradient": with_gradient(loss_kernel, loss_gradient),
            "float64": in_f64(loss_kernel),
        },
        {
            "n_minus_1": partial(loss_kernel, less=1),
            "no_max_subtraction": partial(loss_kernel, has_maximum=False),
            "dropped_tail": partial(loss_kernel, add=without_tail),
            "unknown.not_rescaled": partial(online_loss, rescales=False),
            "smoothing_ignored": with_gradient(loss_kernel, loss_gradient, smoothing=0),
        },
        is_result_f32=True,
    ),
    "linear": Family(
        linear,
        {"x": "rows depth", "weight": "cols depth", "bias": "cols"},
        over(linear_kernel, SOUND_PRODUCTS)
        | {"written gradient": with_gradient(linear, linear_gradient), "float64": in_f64(linear)},
        over(linear_kernel, FAULTY_PRODUCTS) | {"atomics": with_gradient(linear, linear_gradient, add=narrow_tree)},
    ),
    "mlp": Family(
        mlp,
        {"x": "rows cols", "up": "cols hidden", "down": "hidden cols"},
        over(mlp_kernel, SOUND_PRODUCTS) | {"float64": in_f64(mlp)},
        over(mlp_kernel, FAULTY_PRODUCTS) | {"other_gelu": partial(mlp_kernel, gelu="tanh")},
    ),
    "attention": Family(
        attention,
        {"q": "queries depth", "k": "keys depth", "v": "keys depth"},
        over(attention_kernel, SOUND_PRODUCTS)
        | {
            "fused": lambda *qkv: F.scaled_dot_product_attention(*(t[None, None] for t in qkv), scale=SCALE)[0, 0],
            "flash": flash_attention,
            "flash, written gradient": with_gradient(flash_attention, flash_gradient),
            "flash, gradient from the stored result": Unwidened(with_gradient(flash_attention, flash_gradient)),
            "float64": in_f64(attention_kernel),
        },
        over(attention_kernel, FAULTY_PRODUCTS)
        | {
            "wrong_constant.scale": partial(attention_kernel, scale=SCALE * 1.01),
            "unknown.not_rescaled": lambda q, k, v: flash(q, k, v, rescales=False)[0],
            "cut_gradient": with_gradient(attention_kernel, flash_gradient, has_delta=False),
        },
    ),
    "convolution": Family(
        convolution,
        {"x": "batch channels length", "weight": "filters channels 3"},
        over(im2col, SOUND_PRODUCTS) | {"fused": convolution, "tap by tap": tap_by_tap, "float64": in_f64(im2col)},
        over(im2col, FAULTY_PRODUCTS) | {"unknown.edges_repeated": partial(im2col, edge="replicate")},
        # With one channel in bf16, an infinity or a NaN reaches a place beyond its window.
        sound_forward_in=("f16",),
    ),
    "int8_rows": Family(
        int8_rows,
        {"x": "rows cols"},
        {
            "reciprocal": partial(int8_kernel, divide=lambda x, scale: x * (1 / scale)),
            "magic number": partial(int8_kernel, to_whole=lambda x: x + 12582912.0 - 12582912.0),
            "float64": in_f64(int8_kernel),
        },
        {
            "truncating_cast": partial(int8_kernel, to_whole=torch.trunc),
            "amax_of_positives": partial(int8_kernel, size=same),
            "wrong_constant.over_128": partial(int8_kernel, top=128),
            "narrow_step": partial(int8_kernel, divide=lambda x, scale: bf16(x / scale)),
        },
        has_gradient=False,
    ),
}
