"""Operators in terms of others, where PyTorch has no decomposition, or one that does not serve a formula."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, decomposition_table

from normcheck._core import InputError
from normcheck._tracing.call import arguments_of

INSTEAD_OF_CHANCE = "give what it draws as an input, or call eval() on the module"


def is_random(func: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    if torch.Tag.nondeterministic_seeded not in func.tags:
        return False
    given = arguments_of(func, args, kwargs)
    is_off = any(given.get(name) is not None and not given[name] for name in ("dropout_p", "dropout", "train", "training"))
    return not is_off and not ("dropout" in func.__name__ and given.get("p") == 0)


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


def _cosine(x1: Any, x2: Any, dim: int = 1, eps: float = 1e-8) -> Any:
    """PyTorch clamps the norms in place and unseen by autograd, which in a trace would cut their gradients off."""

    def unit(x: Any) -> Any:
        norm = torch.linalg.vector_norm(x, 2, dim, keepdim=True)
        return x / torch.where(norm < eps, norm - norm.detach() + eps, norm)

    a, b = map(unit, torch.broadcast_tensors(x1, x2))
    return (a * b).sum(dim)


def _pad(input: Any, pad: Any, mode: str = "constant", value: float | None = None) -> Any:
    """PyTorch writes a circular one into views of an empty tensor."""
    if mode != "circular" or min(pad) < 0:
        return torch._C._nn.pad(input, pad, mode, value)
    for axis, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True), 1):
        last = input.narrow(-axis, input.shape[-axis] - before, before)
        input = torch.cat([last, input, input.narrow(-axis, 0, after)], -axis)
    return input


# Functions that PyTorch takes apart before any operator is seen.
SPELT_OUT = {
    torch.nn.functional.scaled_dot_product_attention: attention,
    torch.cosine_similarity: _cosine,
    torch.nn.functional.pad: _pad,
}


def _in_f32(function: Callable[..., Any]) -> Callable[..., Any]:
    def rewrite(**given: Any) -> Any:
        dtype = functools.reduce(torch.promote_types, (one.dtype for one in given.values()))
        return function(*(one.float() for one in given.values())).to(dtype if dtype.is_floating_point else torch.float32)

    return rewrite


def _asin(x: Any) -> Any:
    return 2 * torch.atan(x / (1 + torch.sqrt((1 - x) * (1 + x))))


def _is_negative(x: Any) -> Any:
    """-0 is, and only an exact zero has a sign that counts."""
    return (x < 0) | ((x == 0) & (x.float().view(torch.int32) < 0)) if x.is_floating_point() else x < 0


def _atan2(y: Any, x: Any) -> Any:
    is_steep = y.abs() > x.abs()
    angle = torch.atan(torch.where(is_steep, x, y) / torch.where(is_steep, y, torch.where(x == 0, 1, x)))
    half_turn = torch.where(_is_negative(y), -math.pi, math.pi)
    return torch.where(is_steep, half_turn / 2 - angle, torch.where(_is_negative(x), half_turn + angle, angle))


def _in_lines(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function works along the last axis."""

    def rewrite(self: Any, dim: int, **more: Any) -> Any:
        found = function(torch.atleast_1d(self).transpose(dim, -1), **more)
        results = [one.transpose(dim, -1) if self.ndim else one[0] for one in (found if isinstance(found, tuple) else [found])]
        results = [one.squeeze(dim) if more.get("keepdim") is False and self.ndim else one for one in results]
        return tuple(results) if isinstance(found, tuple) else results[0]

    return rewrite


def _kth(x: Any, k: int, **_: Any) -> Any:
    return tuple(one.narrow(-1, k - 1, 1) for one in x.sort())


def _median(self: Any, dim: int | None = None, keepdim: bool = False) -> Any:
    middle = _in_lines(lambda x, **_: _kth(x, (x.shape[-1] + 1) // 2))
    return middle(self.flatten(), 0, keepdim=False)[0] if dim is None else middle(self, dim, keepdim=keepdim)


def _shifted(x: Any, steps: int) -> Any:
    """Its first elements stay."""
    return torch.cat([x[..., :steps], x[..., :-steps]], -1)


def _running_extreme(is_ahead: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def scan(x: Any) -> Any:
        places = torch.arange(x.shape[-1]).expand(x.shape)
        for steps in (1 << level for level in range((int(x.shape[-1]) - 1).bit_length())):
            earlier = _shifted(x, steps)
            is_earlier = is_ahead(earlier, x)
            places = torch.where(is_earlier, _shifted(places, steps), places)
            x = torch.maximum(earlier, x) if is_ahead is torch.gt else torch.minimum(earlier, x)
        return x.clone(), places.clone()

    return _in_lines(scan)


def _logcumsumexp(x: Any) -> Any:
    total = x.float()
    for steps in (1 << level for level in range((int(x.shape[-1]) - 1).bit_length())):
        total = torch.cat([total[..., :steps], torch.logaddexp(total[..., :-steps], total[..., steps:])], -1)
    return total.to(x.dtype, copy=True)


def _searchsorted(sorted_sequence: Any, self: Any, out_int32: bool, right: bool, side: str | None, sorter: Any) -> Any:
    values = self if isinstance(self, torch.Tensor) else torch.full((), self)
    edges = sorted_sequence if sorted_sequence.ndim == 1 else sorted_sequence.unsqueeze(-2)
    are_below = edges <= values.unsqueeze(-1) if right or side == "right" else edges < values.unsqueeze(-1)
    return are_below.sum(-1).to(torch.int32 if out_int32 else torch.int64)


def _scatter_reduce(self: Any, dim: int, index: Any, reduce: str, include_self: bool = True, **source: Any) -> Any:
    src = source["src"] if "src" in source else torch.full(index.shape, source["value"], dtype=self.dtype)
    if self.ndim == 0 or index.ndim == 0:
        return _scatter_reduce(self.reshape(self.shape or 1), 0, index.flatten(), reduce, include_self, src=src.flatten()).reshape(self.shape)
    counts = torch.zeros(self.shape, dtype=torch.int64).scatter_add(dim, index, torch.ones_like(index, dtype=torch.int64))
    if reduce in ("sum", "add", "mean"):
        total = (self if include_self else torch.where(counts > 0, 0, self)).scatter_add(dim, index, src)
        rounding = None if self.is_floating_point() else "floor"
        return total.div((counts + include_self).clamp(min=1), rounding_mode=rounding) if reduce == "mean" else total
    # Each term gets a copy of the result to itself.
    limits = (math.inf, -math.inf) if self.is_floating_point() else (torch.iinfo(self.dtype).max, torch.iinfo(self.dtype).min)
    neutral = {"amin": limits[0], "amax": limits[1]}.get(reduce, 1)
    dim %= self.ndim
    apart = torch.full((*self.shape[: dim + 1], index.shape[dim], *self.shape[dim + 1 :]), neutral, dtype=self.dtype)
    apart = apart.scatter(dim, index.unsqueeze(dim), src.unsqueeze(dim))
    start = self if include_self else torch.where(counts > 0, neutral, self)
    combine = {"amin": torch.amin, "amax": torch.amax}.get(reduce, torch.prod)
    return combine(torch.cat([start.unsqueeze(dim + 1), apart], dim + 1), dim + 1).to(self.dtype)


def _index_reduce(self: Any, dim: int, index: Any, source: Any, reduce: str, include_self: bool) -> Any:
    source = torch.atleast_1d(source)
    spread = index.reshape([-1 if axis == dim % source.ndim else 1 for axis in range(source.ndim)]).expand(source.shape)
    return _scatter_reduce(self, dim, spread, reduce, include_self, src=source)


def _put(self: Any, index: Any, source: Any, accumulate: bool) -> Any:
    return self.flatten().index_put([index.flatten()], source.flatten(), accumulate).reshape(self.shape)


def _wider_product(self: Any, mat2: Any, out_dtype: Any = torch.int32) -> Any:
    return self.to(out_dtype) @ mat2.to(out_dtype)


def _wider_addmm(self: Any, out_dtype: Any, beta: float, alpha: float, **factors: Any) -> Any:
    product = _wider_product(*factors.values(), out_dtype) * alpha
    return product + self.to(out_dtype) * beta if beta else product


def _scaled_mm(self: Any, mat2: Any, scale_a: Any, scale_b: Any, bias: Any, out_dtype: Any, **_: Any) -> Any:
    if scale_a.numel() not in (1, self.shape[0]) or scale_b.numel() not in (1, mat2.shape[1]):
        raise InputError("a formula takes _scaled_mm with scales for tensors or rows; write those for blocks out")
    product = self.float() @ mat2.float() * scale_a.reshape(-1, 1) * scale_b.reshape(1, -1)
    return (product if bias is None else product + bias.float()).to(out_dtype or self.dtype)


def _triangular_solve(self: Any, A: Any, upper: bool, transpose: bool, unitriangular: bool) -> Any:
    x = torch.linalg.solve_triangular(A.mT if transpose else A, self, upper=upper != transpose, unitriangular=unitriangular)
    return x, A.expand(*x.shape[:-2], *A.shape[-2:]).clone()


def _written_into(view: Callable[..., Any]) -> Callable[..., Any]:
    def rewrite(self: Any, src: Any, **how: Any) -> Any:
        view(result := self.clone(), *how.values()).copy_(src)
        return result

    return rewrite


def _masked_scatter(self: Any, mask: Any, source: Any) -> Any:
    self, mask = torch.broadcast_tensors(self, mask)
    places = (mask.flatten().cumsum(0) - 1).clamp(min=0).reshape(mask.shape)
    return torch.where(mask, source.flatten()[places], self) if source.numel() else self.clone()


def _adaptive_pool(is_maximum: bool) -> Callable[..., Any]:
    """Each window is padded to the largest with its own last element, or for a mean with weights of 0."""

    def rewrite(self: Any, output_size: Any) -> Any:
        plane, count = self.shape[-len(output_size) :], len(output_size)
        places, is_inside = torch.zeros((), dtype=torch.int64), torch.ones((), dtype=torch.bool)
        for axis, (size, results) in enumerate(zip(plane, output_size, strict=True)):
            starts, ends = torch.arange(results) * size // results, ((torch.arange(results) + 1) * size + results - 1) // results
            within = starts[:, None] + torch.arange((size + results - 1) // results + 1)
            shape = [n if i == axis else 1 for n in within.shape for i in range(count)]
            places = places * size + torch.minimum(within, ends[:, None] - 1).reshape(shape)
            is_inside = is_inside & (within < ends[:, None]).reshape(shape)
        places, is_inside = places.flatten(count), is_inside.flatten(count)
        windows = self.flatten(-count)[..., places]
        if not is_maximum:
            return (torch.where(is_inside, windows.float(), 0).sum(-1) / is_inside.sum(-1)).to(self.dtype)
        largest, first = torch.where(is_inside, windows, -math.inf).max(-1, keepdim=True)
        return largest.squeeze(-1), places.expand(windows.shape).gather(-1, first).squeeze(-1)

    return rewrite


def _embedding_bag(weight: Any, indices: Any, offsets: Any, mode: int, per_sample_weights: Any, include_last_offset: bool, padding_idx: int, **_: Any) -> Any:
    bags = len(offsets) - include_last_offset
    owners = (offsets <= torch.arange(len(indices))[:, None]).sum(-1) - 1
    owners = torch.where(indices == padding_idx, bags, owners)  # one more bag takes what does not count
    rows = weight[indices].float() if per_sample_weights is None else weight[indices].float() * per_sample_weights.float()[:, None]
    total = _index_reduce(torch.zeros(bags + 1, weight.shape[1]), 0, owners, rows, ("sum", "mean", "amax")[mode], False)
    return total[:bags].to(weight.dtype), *(torch.empty(0, dtype=indices.dtype) for _ in range(3))


def _grouped_mm(self: Any, mat2: Any, offs: Any, bias: Any, out_dtype: Any) -> Any:
    if offs is None:
        return self @ mat2
    parts = [slice(start, end) for start, end in itertools.pairwise([0, *offs.tolist()])]
    if self.ndim == mat2.ndim:
        return torch.stack([self[:, part] @ mat2[part] for part in parts])
    axis = 0 if self.ndim == 2 else 1
    products = [self[part] @ mat2[i] if axis == 0 else self[i] @ mat2[:, part] for i, part in enumerate(parts)]
    rest = [self.shape[-2], mat2.shape[-1]]
    rest[axis] -= parts[-1].stop
    return torch.cat([*products, self.new_empty(rest)], axis)


def _fmod(self: Any, other: Any) -> Any:
    return self - torch.div(self, other, rounding_mode="trunc") * other


def _frexp(self: Any) -> Any:
    magnitude = self.float().abs()
    is_tiny = magnitude < 2.0**-100
    field = torch.where(is_tiny, magnitude * 2.0**64, magnitude).view(torch.int32) >> 23
    exponent = torch.where(magnitude == 0, 0, field - torch.where(is_tiny, 190, 126).int())
    return (self.float() * 2.0 ** -(exponent // 2) * 2.0 ** (exponent // 2 - exponent)).to(self.dtype), exponent


# By an operator's name, or by that with its overload. Each takes the operator's arguments by name.
_OWN: dict[str, Callable[..., Any]] = {
    "_scaled_dot_product_flash_attention_for_cpu": _fused_attention(2),
    "_scaled_dot_product_efficient_attention": _fused_attention(4),
    "_scaled_dot_product_flash_attention": _fused_attention(9),
    "_scaled_dot_product_cudnn_attention": _fused_attention(9),
    "native_dropout": lambda input, **_: (input.clone(), torch.ones_like(input, dtype=torch.bool)),
    **dict.fromkeys(("mm.dtype", "bmm.dtype", "_int_mm"), _wider_product),
    **dict.fromkeys(("addmm.dtype", "baddbmm.dtype"), _wider_addmm),
    "_scaled_mm": _scaled_mm,
    "triangular_solve": _triangular_solve,
    "asin": _in_f32(_asin),
    "acos": _in_f32(lambda x: math.pi / 2 - _asin(x)),
    "atan2": _in_f32(_atan2),
    "sinh": _in_f32(lambda x: (x.exp() - (-x).exp()) / 2),
    "cosh": _in_f32(lambda x: (x.exp() + (-x).exp()) / 2),
    "asinh": _in_f32(lambda x: torch.where(x < 0, -(torch.sqrt(x * x + 1) - x).log(), (torch.sqrt(x * x + 1) + x).log())),
    "acosh": _in_f32(lambda x: (x + torch.sqrt((x - 1) * (x + 1))).log()),
    "atanh": _in_f32(lambda x: ((1 + x) / (1 - x)).log() / 2),
    "hypot": _in_f32(lambda a, b: torch.sqrt(a * a + b * b)),
    "signbit": lambda self: _is_negative(self),
    "copysign": lambda self, other: torch.where(_is_negative(torch.full((), other) if isinstance(other, int | float) else other), -self.abs(), self.abs()),
    "addbmm": lambda self, batch1, batch2, **how: torch.addmm(self, batch1.transpose(0, 1).flatten(1), batch2.flatten(0, 1), **how),
    "_cdist_forward": lambda x1, x2, p, **_: torch.linalg.vector_norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), p, -1),
    "diagonal_scatter": _written_into(torch.diagonal),
    "as_strided_scatter": _written_into(torch.as_strided),
    "masked_scatter": _masked_scatter,
    "_adaptive_avg_pool3d": _adaptive_pool(False),
    **dict.fromkeys(("adaptive_max_pool2d", "adaptive_max_pool3d"), _adaptive_pool(True)),
    **dict.fromkeys(("_embedding_bag", "_embedding_bag_forward_only"), _embedding_bag),
    "_grouped_mm": _grouped_mm,
    "fmod": _fmod,
    "frexp": _frexp,
    "fmax": lambda self, other: torch.maximum(torch.where(self.isnan(), other, self), torch.where(other.isnan(), self, other)),
    "fmin": lambda self, other: torch.minimum(torch.where(self.isnan(), other, self), torch.where(other.isnan(), self, other)),
    "kthvalue": _in_lines(_kth),
    "median": _median,
    "cummax": _running_extreme(torch.gt),
    "cummin": _running_extreme(torch.lt),
    "logcumsumexp": _in_lines(_logcumsumexp),
    "searchsorted": _searchsorted,
    **dict.fromkeys(("scatter_reduce", "scatter.reduce", "scatter.value_reduce"), _scatter_reduce),
    "index_reduce": _index_reduce,
    "put": _put,
    "equal": lambda self, other: self.shape == other.shape and bool((self == other).all()),
    "allclose": lambda self, other, **how: bool(torch.isclose(self, other, **how).all()),
    "masked_select": lambda self, mask: torch.ops.aten.index(*(lambda x, m: (x.flatten(), [m.flatten()]))(*torch.broadcast_tensors(self, mask))),
}


@functools.cache
def own_rewrite(func: Any) -> Callable[..., Any] | None:
    rewrite = _OWN.get(func.__name__, _OWN.get(func.overloadpacket.__name__)) if func.namespace == "aten" else None
    return rewrite and (lambda *args, **kwargs: rewrite(**arguments_of(func, args, kwargs)))


@functools.cache
def _decompositions() -> dict[Any, Any]:
    return {**decomposition_table, **core_aten_decompositions()}


def rewrite_of(func: Any) -> Callable[..., Any]:
    """It gives NotImplemented if there is none."""
    return own_rewrite(func) or _decompositions().get(func, func.decompose)  # type: ignore[no-any-return]
