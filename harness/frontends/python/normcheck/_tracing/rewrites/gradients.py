"""Operators of the backward pass. Each takes what its forward pass has saved as it is given."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F

aten = torch.ops.aten


def _of_weight(x: Any, dy: Any, shape: Sequence[int], groups: int, **how: Any) -> Any:
    """It is a convolution too, along the batch, with stride and dilation swapped."""
    x = x.unflatten(1, (groups, -1)).transpose(0, 2).flatten(1, 2)
    zeros = [0] * (x.ndim - 2)
    found = aten.convolution(
        x, dy.transpose(0, 1), None, how["dilation"], how["padding"], how["stride"], False, zeros, groups
    )
    return found.transpose(0, 1)[(..., *map(slice, shape[2:]))]


def _convolution(
    grad_output: Any, input: Any, weight: Any, transposed: bool, groups: int, output_mask: Any, **given: Any
) -> Any:
    axes = range(input.ndim - 2)
    how = {name: list(given[name]) * (len(axes) // len(given[name])) for name in ("stride", "padding", "dilation")}
    dx = dweight = None
    if output_mask[0]:
        spans = [
            (grad_output.shape[i + 2] - 1) * how["stride"][i] + how["dilation"][i] * (weight.shape[i + 2] - 1) + 1
            for i in axes
        ]
        rest = [0 if transposed else input.shape[i + 2] + 2 * how["padding"][i] - spans[i] for i in axes]
        dx = aten.convolution(grad_output, weight, None, *how.values(), not transposed, rest, groups)
        dx = dx[(..., *map(slice, input.shape[2:]))]
    if output_mask[1]:
        pair = (grad_output, input) if transposed else (input, grad_output)
        dweight = _of_weight(*pair, weight.shape, groups, **how)
    return dx, dweight, grad_output.sum([0, *(i + 2 for i in axes)]) if output_mask[2] else None


def _group_norm(grad_out: Any, input: Any, mean: Any, rstd: Any, weight: Any, group: int, **given: Any) -> Any:
    """Its kernels take sums of dy and of dy x first, and the mean off afterwards."""
    dy, x = (one.float().reshape(given["N"], group, given["C"] // group, -1) for one in (grad_out, input))
    mean, rstd = (one.float().reshape(given["N"], group, 1, 1) for one in (mean, rstd))
    gamma = 1 if weight is None else weight.float().reshape(group, -1, 1)
    of_dy, of_products = dy.sum(-1, keepdim=True), (dy * x).sum(-1, keepdim=True)
    total, weighted = ((one * gamma).sum(-2, keepdim=True) for one in (of_dy, of_products))
    count = x.shape[-2] * x.shape[-1]
    slope = (total * mean - weighted) * rstd * rstd * rstd / count
    dx = dy * gamma * rstd + slope * x - slope * mean - total * rstd / count
    sums = [
        one.sum(0).flatten().to((input if weight is None else weight).dtype)
        for one in ((of_products - of_dy * mean) * rstd, of_dy)
    ]
    results = [dx.reshape(input.shape).to(input.dtype), *sums]
    return tuple(one if is_due else None for one, is_due in zip(results, given["output_mask"], strict=True))


def _embedding(grad_output: Any, indices: Any, num_weights: int, padding_idx: int, scale_grad_by_freq: bool) -> Any:
    places, rows = indices.flatten(), grad_output.reshape(-1, grad_output.shape[-1]).float()
    if scale_grad_by_freq:
        rows = rows / (places[:, None] == places).sum(-1, keepdim=True)
    rows = torch.where((places == padding_idx)[:, None], 0, rows) if padding_idx >= 0 else rows
    return rows.new_zeros(num_weights, rows.shape[-1]).index_put([places], rows, True).to(grad_output.dtype)


def _to_places(axes: int) -> Callable[..., Any]:
    def rewrite(grad_output: Any, self: Any, indices: Any, **_: Any) -> Any:
        zeros = torch.zeros(self.shape, dtype=torch.float32).flatten(-axes)
        total = zeros.scatter_add(-1, indices.flatten(-axes), grad_output.float().flatten(-axes))
        return total.reshape(self.shape).to(self.dtype)

    return rewrite


def _by_axes(grad_output: Any, sizes: Sequence[int], forward: Callable[[Any, int], Any]) -> Any:
    """Of a linear map that treats each of the last axes by itself. `forward` takes an axis's number, and a column."""
    total = grad_output.float()
    for axis, size in enumerate(sizes):
        unit = (torch.arange(size)[:, None] == torch.arange(size)).float().reshape(size, 1, size, 1)
        along = axis - len(sizes)
        total = (total.movedim(along, -1) @ forward(unit, axis).flatten(1).T).movedim(-1, along)
    return total.to(grad_output.dtype)


def _average_pool(axes: int) -> Callable[..., Any]:
    def rewrite(grad_output: Any, self: Any, kernel_size: Any, stride: Any, padding: Any, **given: Any) -> Any:
        def forward(column: Any, axis: int) -> Any:
            size, step, margin = (one[axis % len(one)] for one in (kernel_size, stride or kernel_size, padding))
            how = given["ceil_mode"], given["count_include_pad"], given["divisor_override"]
            return F.avg_pool2d(column, (size, 1), (step, 1), (margin, 0), *how)

        return _by_axes(grad_output, self.shape[-axes:], forward)

    return rewrite


def _adaptive_pool(axes: int) -> Callable[..., Any]:
    return lambda grad_output, self: _by_axes(
        grad_output,
        self.shape[-axes:],
        lambda column, axis: aten._adaptive_avg_pool2d(column, [grad_output.shape[axis - axes], 1]),
    )


def _upsampling(operator: Any) -> Callable[..., Any]:
    def rewrite(grad_output: Any, output_size: Any, input_size: Any, **given: Any) -> Any:
        corners = [given.pop("align_corners")] if "align_corners" in given else []
        scales = list(given.values())
        return _by_axes(
            grad_output,
            input_size[2:],
            lambda column, axis: operator(column, [output_size[axis], 1], *corners, scales[axis]),
        )

    return rewrite


def _attention(query: Any, key: Any, value: Any, out: Any, logsumexp: Any, **given: Any) -> Any:
    """As flash attention has it: from the saved result and logsumexp, with the factors of each product in the dtype."""
    dy, dtype, mask = (
        given.get("grad_out", given.get("grad_out_")),
        query.dtype,
        given.get("attn_mask", given.get("attn_bias")),
    )
    scale = query.shape[-1] ** -0.5 if given["scale"] is None else given["scale"]
    shared = query.shape[-3] // key.shape[-3]
    key, value = (one.repeat_interleave(shared, -3) if shared > 1 else one for one in (key, value))
    scores = query.float() @ key.float().mT * scale
    scores = scores if mask is None else scores + mask
    if given["is_causal"]:
        scores = scores.masked_fill(torch.arange(query.shape[-2])[:, None] < torch.arange(key.shape[-2]), -math.inf)
    weights = (scores - logsumexp.flatten(2)[..., : query.shape[-2], None]).exp()
    slopes = weights * (dy.float() @ value.float().mT - (dy.float() * out.float()).sum(-1, keepdim=True))
    rounded = slopes.to(dtype).float()
    dkey, dvalue = (
        one.to(dtype).unflatten(-3, (-1, shared)).sum(-3) if shared > 1 else one.to(dtype)
        for one in (rounded.mT @ query.float() * scale, weights.to(dtype).float().mT @ dy.float())
    )
    results = (rounded @ key.float() * scale).to(dtype), dkey, dvalue
    return (
        (*results, slopes.to(dtype) if given["grad_input_mask"][3] else None) if "grad_input_mask" in given else results
    )


_FUSED = ("flash_attention_for_cpu", "flash_attention", "efficient_attention", "cudnn_attention")

REWRITES: dict[str, Callable[..., Any]] = {
    "convolution_backward": _convolution,
    "native_group_norm_backward": _group_norm,
    "embedding_dense_backward": _embedding,
    **{f"_scaled_dot_product_{name}_backward": _attention for name in _FUSED},
    **{f"max_pool{n}d_with_indices_backward": _to_places(n) for n in (2, 3)},
    **{f"adaptive_max_pool{n}d_backward": _to_places(n) for n in (2, 3)},
    **{f"avg_pool{n}d_backward": _average_pool(n) for n in (2, 3)},
    **{f"_adaptive_avg_pool{n}d_backward": _adaptive_pool(n) for n in (2, 3)},
    **{f"upsample_nearest{n}d_backward": _upsampling(aten.upsample_nearest2d) for n in (1, 2, 3)},
    **{
        f"upsample_{name}_backward": _upsampling(aten.upsample_bilinear2d)
        for name in ("linear1d", "bilinear2d", "trilinear3d")
    },
}
