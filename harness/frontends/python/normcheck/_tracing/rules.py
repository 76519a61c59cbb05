"""PyTorch's operators in the formula language. Those that are not here go through PyTorch's own decompositions."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import torch

from normcheck._core import InputError
from normcheck._tracing.sizes import spelt


class Call(Protocol):
    """Its attributes are the operator's arguments by name, and `out`, which is the result or the first of them."""

    def __getattr__(self, name: str) -> Any: ...
    def text(self, value: Any) -> str: ...
    def step(self, text: str) -> str: ...
    def cast(self, text: str, dtype: Any) -> str: ...
    def fill(self, template: str) -> str: ...


Rule = str | Callable[[Call], str | tuple[str, ...]]


def _shaped(text: str, like: Any, how: str = "reshape") -> str:
    return f"{how}({text}, [{', '.join(map(spelt, like.shape))}])"


def _as_result(call: Call, value: Any) -> str:
    """A tensor or a number, in the type of the result."""
    text = call.text(value)
    return text if getattr(value, "dtype", None) == call.out.dtype else call.cast(text, call.out.dtype)


def _filled(number: Callable[[Call], Any]) -> Rule:
    return lambda c: _shaped(_as_result(c, number(c)), c.out, "broadcast")


def _scaled(sign: str, first: str = "self", second: str = "other") -> Rule:
    def rule(c: Call) -> str:
        if c.out.dtype == torch.bool:
            return c.fill("{self} | {other}")
        return c.fill(f"{{{first}}} {sign} {{{second}}}" + ("" if c.alpha in (None, 1) else " * {alpha}"))

    return rule


def _reduced(c: Call, function: str, operand: str, more: str = "") -> str:
    """`operand` has the shape of the argument self."""
    rank = c.self.ndim
    axes = [c.dim] if isinstance(c.dim, int) else list(c.dim or range(rank))
    if rank == 0:
        return f"squeeze({function}(reshape({operand}, [1]){more}))"
    axis = "" if [one % rank for one in axes] == [rank - 1] else f", {c.text(axes if len(axes) > 1 else axes[0])}"
    text = f"{function}({operand}{axis}{more})"
    return text if c.keepdim else f"squeeze({text}{axis})"


def _summed(function: str) -> Rule:
    return lambda c: _reduced(c, function, _as_result(c, c.self))


def _variance(c: Call) -> str:
    correction = c.correction if c.correction is not None else 0 if c.unbiased is False else 1
    return _reduced(c, "var", c.text(c.self), f", correction={spelt(correction)}" if correction else "")


def _extreme(function: str) -> Rule:
    def rule(c: Call) -> str | tuple[str, ...]:
        if c.other is not None:
            return c.fill(f"{function}imum({{self}}, {{other}})")
        values = _reduced(c, function, c.text(c.self))
        return values if c.dim is None else (values, _reduced(c, f"arg{function}", c.text(c.self)))

    return rule


def _clamp(c: Call) -> str:
    text = c.fill("{self}" if c.min is None else "maximum({self}, {min})")
    return text if c.max is None else f"minimum({text}, {c.text(c.max)})"


def _divide(c: Call) -> str:
    if c.rounding_mode is None:
        return c.fill("{self} / {other}")
    if not c.out.dtype.is_floating_point:  # whole numbers divide exactly
        towards_zero = "sign(i64({self})) * sign(i64({other})) * (abs(i64({self})) // abs(i64({other})))"
        return c.cast(c.fill("{self} // {other}" if c.rounding_mode == "floor" else towards_zero), c.out.dtype)
    return c.cast(c.fill(f"{c.rounding_mode}({{self}} / {{other}})"), c.out.dtype)


def _logical(template: str) -> Rule:
    def rule(c: Call) -> str:
        if c.out.dtype != torch.bool:
            raise InputError("a formula has no operations on the bits of integers")
        return c.fill(template)

    return rule


def _arange(c: Call) -> str:
    text = f"arange({spelt(c.out.shape[0])})"
    text += "" if c.step_ in (None, 1) else f" * {spelt(c.step_)}"
    text += "" if c.start is None or spelt(c.start) == "0" else f" + {spelt(c.start)}"
    return text if c.out.dtype == torch.int64 else c.cast(text, c.out.dtype)


def _range_of(c: Call) -> str:
    stop = "inf" if c.end is None or (isinstance(c.end, int) and c.end >= 1 << 62) else spelt(c.end)
    return f"{c.dim}, {spelt(0 if c.start is None else c.start)}, {stop}" + (
        f", {spelt(c.step_)}" if c.step_ != 1 else ""
    )


def _one_index(c: Call) -> str:
    return f"{c.dim}, {spelt(c.index)}, {'inf' if spelt(c.index) == '(-1)' else spelt(c.index + 1)}"


def _split(c: Call) -> tuple[str, ...]:
    ends = [sum(part.shape[c.dim] for part in c.results[:count]) for count in range(len(c.results) + 1)]
    return tuple(
        c.fill(f"slice({{self}}, {{dim}}, {spelt(a)}, {spelt(b)})") for a, b in zip(ends, ends[1:], strict=False)
    )


def _flip(c: Call) -> str:
    text = c.text(c.self)
    for axis in c.dims:
        text = f"flip({text}, {axis})"
    return text


def _concat(c: Call) -> str:
    parts = [part for part in c.tensors if all(not isinstance(size, int) or size > 0 for size in part.shape)]
    return f"concat({c.text(parts)}, {c.dim})"


def _gather(c: Call) -> str:
    text = c.text(c.self)
    for axis, size in enumerate(c.index.shape):
        if axis != c.dim % c.self.ndim and spelt(size) != spelt(c.self.shape[axis]):
            text = f"slice({text}, {axis}, 0, {spelt(size)})"
    return c.fill(f"gather({text}, {{index}}, {{dim}})")


def _index(c: Call) -> str:
    """Indices on neighbouring axes are one index into those axes together."""
    axes = [axis for axis, index in enumerate(c.indices) if index is not None]
    if axes != list(range(axes[0], axes[-1] + 1)):
        raise InputError("a formula takes indices only on axes that are neighbours")
    shape = list(c.self.shape)
    if len(axes) == 1:
        return f"take({c.text(c.self)}, {c.text(c.indices[axes[0]])}, {axes[0]})"
    place = "0"
    for axis in axes:
        place = c.step(f"{place} * {spelt(shape[axis])} + {c.text(c.indices[axis])} % {spelt(shape[axis])}")
    shape[axes[0] : axes[-1] + 1] = [math.prod(shape[axes[0] : axes[-1] + 1])]
    return f"take(reshape({c.text(c.self)}, {c.text(shape)}), {place}, {axes[0]})"


def _addmm(c: Call) -> str:
    product = c.fill("{mat1} @ {mat2}" if c.mat1 is not None else "{batch1} @ {batch2}")
    product = product if c.alpha == 1 else f"({product}) * {spelt(c.alpha)}"
    return product if c.beta == 0 else f"{product} + {c.text(c.self)}" + ("" if c.beta == 1 else f" * {spelt(c.beta)}")


def _convolution(c: Call) -> str:
    usual = {"stride": 1, "padding": 0, "dilation": 1, "output_padding": 0}
    said = [
        f"{name}={c.text(getattr(c, name))}" for name, one in usual.items() if any(n != one for n in getattr(c, name))
    ]
    said += [f"groups={c.groups}"] * (c.groups != 1)
    text = f"conv{'_transpose' * c.transposed}({', '.join([c.text(c.input), c.text(c.weight), *said])})"
    return text if c.bias is None else f"{text} + reshape({c.text(c.bias)}, [-1{', 1' * (c.input.ndim - 2)}])"


def _pool(function: str, axes: int, more: str) -> Rule:
    def rule(c: Call) -> str:
        if c.divisor_override is not None:
            raise InputError("a formula's pooling has no divisor_override")
        size = list(c.kernel_size) * (axes // len(c.kernel_size))
        return c.fill(f"{function}({{self}}, {c.text(size)}, {c.text(c.stride or size)}, {{padding}}, {more})")

    return rule


def _loss_terms(c: Call) -> tuple[str, ...]:
    """PyTorch's decomposition would round the count of the rows to the dtype."""
    classes = min(1, c.self.ndim - 1)
    counts = c.step(c.fill("{target} != {ignore_index}"))
    target = c.step(f"where({counts}, {c.text(c.target)}, 0)")
    column = list(c.target.shape)
    column.insert(classes, 1)
    picked = f"squeeze(gather({c.text(c.self)}, reshape({target}, {c.text(column)}), {classes}), {classes})"
    weight = "1" if c.weight is None else c.step(f"take({c.text(c.weight)}, {target})")
    terms = f"where({counts}, -{picked}{'' if c.weight is None else f' * {weight}'}, 0)"
    total = c.step(f"squeeze(sum(reshape(f32(where({counts}, {weight}, 0)), [-1])))")
    summed = f"squeeze(sum(reshape(f32({terms}), [-1])))"
    loss = terms if c.reduction == 0 else c.cast(summed + f" / {total}" * (c.reduction == 1), c.out.dtype)
    return loss, c.cast(total, c.out.dtype)


def _group_norm(c: Call) -> str:
    groups = c.step(c.fill("reshape(f32({input}), [{N}, {group}, -1])"))
    text = c.fill(f"reshape(({groups} - mean({groups})) * rsqrt(var({groups}) + {{eps}}), [{{N}}, {{C}}, -1])")
    for sign, part in (("*", c.weight), ("+", c.bias)):
        text += "" if part is None else f" {sign} reshape(f32({c.text(part)}), [-1, 1])"
    return _shaped(c.cast(text, c.out.dtype), c.out)


_UNCHANGED = "alias clone contiguous lift_fresh _unsafe_alias positive"
_RESHAPES = "view _unsafe_view reshape _reshape_alias squeeze unsqueeze"
_SAME_NAME = "abs exp log log1p expm1 sqrt rsqrt sigmoid tanh erf sin cos floor ceil trunc sign relu silu detach"
_SIGNS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "remainder": "%", "floor_divide": "//"}

RULES: dict[str, Rule] = {
    **dict.fromkeys(_UNCHANGED.split(), "{self}"),
    **dict.fromkeys(_RESHAPES.split(), lambda c: _shaped(c.text(c.self), c.out)),
    **{name: f"{name}({{self}})" for name in _SAME_NAME.split()},
    **{name: f"{{self}} {sign} {{other}}" for name, sign in _SIGNS.items()},
    **{name: _filled(lambda _: 0) for name in ("zeros", "zeros_like", "new_zeros", "zero")},
    **{name: _filled(lambda _: 0) for name in ("empty", "empty_like", "new_empty", "empty_strided", "empty_permuted")},
    **{name: _filled(lambda _: 1) for name in ("ones", "ones_like", "new_ones")},
    **{name: _filled(lambda c: c.fill_value) for name in ("full", "full_like", "new_full")},
    **{name: _summed(name) for name in ("sum", "mean", "prod")},
    **{name: lambda c: _as_result(c, c.self) for name in ("_to_copy", "convert_element_type")},
    "fill": _filled(lambda c: c.value),
    "copy": _filled(lambda c: c.src),
    "scalar_tensor": lambda c: _as_result(c, c.s),
    "arange": _arange,
    "add": _scaled("+"),
    "sub": _scaled("-"),
    "rsub": _scaled("-", "other", "self"),
    "mul": lambda c: c.fill("{self} & {other}" if c.out.dtype == torch.bool else "{self} * {other}"),
    "div": _divide,
    "neg": "-{self}",
    "reciprocal": "1 / {self}",
    "pow": "{self} ** {exponent}",
    "round": lambda c: c.fill(f"round({{self}} * 1e{c.decimals}) / 1e{c.decimals}" if c.decimals else "round({self})"),
    "exp2": "2.0 ** {self}",
    "log2": "like(log(f32({self})) / log(2), {self})",
    "log10": "like(log(f32({self})) / log(10), {self})",
    "tan": "like(sin(f32({self})) / cos(f32({self})), {self})",
    "erfc": "like(1 - erf(f32({self})), {self})",
    "gelu": lambda c: c.fill("gelu_tanh({self})" if c.approximate == "tanh" else "gelu({self})"),
    # The branch that is not taken must not overflow on the way.
    "softplus": "like(where({self} * {beta} > {threshold}, f32({self}), "
    "log1p(exp(minimum(f32({self}) * {beta}, {threshold}))) / {beta}), {self})",
    "mish": "like(f32({self}) * tanh(log1p(exp(minimum(f32({self}), 30)))), {self})",
    "elu": "like(where({self} > 0, f32({self}), "
    "expm1(minimum(f32({self}), 0) * {input_scale}) * {alpha}) * {scale}, {self})",
    "leaky_relu": "{self} * where({self} > 0, 1, {negative_slope})",
    "isnan": "~({self} <= inf)",  # x != x could go either way, for an x that has an error
    "isinf": "abs({self}) == inf",
    "maximum": "maximum({self}, {other})",
    "minimum": "minimum({self}, {other})",
    **dict.fromkeys(("clamp", "clamp_min", "clamp_max"), _clamp),
    "where": "where({condition}, {self}, {other})",
    "masked_fill": lambda c: c.fill(f"where({{mask}}, {_as_result(c, c.value)}, {{self}})"),
    "logical_not": "~bool({self})",
    "logical_and": "bool({self}) & bool({other})",
    "logical_or": "bool({self}) | bool({other})",
    "bitwise_not": _logical("~{self}"),
    "bitwise_and": _logical("{self} & {other}"),
    "bitwise_or": _logical("{self} | {other}"),
    "bitwise_xor": _logical("{self} != {other}"),
    "any": lambda c: _reduced(c, "max", c.fill("bool({self})")),
    "all": lambda c: "~" + _reduced(c, "max", c.fill("~bool({self})")),
    "amax": lambda c: _reduced(c, "max", c.text(c.self)),
    "amin": lambda c: _reduced(c, "min", c.text(c.self)),
    "max": _extreme("max"),
    "min": _extreme("min"),
    "argmax": lambda c: _reduced(c, "argmax", c.text(c.self)),
    "argmin": lambda c: _reduced(c, "argmin", c.text(c.self)),
    "logsumexp": lambda c: _reduced(c, "logsumexp", c.text(c.self)),
    "var": _variance,
    "var_mean": lambda c: (_variance(c), _reduced(c, "mean", c.text(c.self))),
    "cumsum": lambda c: f"cumsum({_as_result(c, c.self)}, {c.dim})",
    "cumprod": lambda c: f"cumprod({_as_result(c, c.self)}, {c.dim})",
    "_softmax": lambda c: f"softmax({_as_result(c, c.self)}, {c.dim})",
    "_log_softmax": lambda c: f"log_softmax({_as_result(c, c.self)}, {c.dim})",
    "native_group_norm": _group_norm,
    "nll_loss_forward": _loss_terms,
    "nll_loss2d_forward": _loss_terms,
    "expand": lambda c: _shaped(c.text(c.self), c.out, "broadcast"),
    "broadcast_in_dim": lambda c: _shaped(
        f"reshape({c.text(c.self)}, "
        + c.text([dict(zip(c.broadcast_dimensions, c.self.shape, strict=True)).get(i, 1) for i in range(c.out.ndim)])
        + ")",
        c.out,
        "broadcast",
    ),
    "permute": "permute({self}, {dims})",
    "transpose": "transpose({self}, {dim0}, {dim1})",
    "t": lambda c: c.fill("transpose({self})" if c.self.ndim == 2 else "{self}"),
    "flip": _flip,
    "slice": lambda c: c.fill("{self}" if _range_of(c) == f"{c.dim}, 0, inf" else f"slice({{self}}, {_range_of(c)})"),
    "select": lambda c: f"squeeze(slice({c.text(c.self)}, {_one_index(c)}), {c.dim})",
    "slice_scatter": lambda c: c.fill(f"replace({{self}}, {{src}}, {_range_of(c)})"),
    "select_scatter": lambda c: c.fill(
        f"replace({{self}}, reshape({{src}}, "
        f"{c.text([1 if i == c.dim % c.self.ndim else size for i, size in enumerate(c.self.shape)])}), {_one_index(c)})"
    ),
    **dict.fromkeys(("split", "split_with_sizes", "unsafe_split"), _split),
    "cat": _concat,
    "constant_pad_nd": "pad({self}, {pad}, {value})",
    "gather": _gather,
    "index_select": "take({self}, reshape({index}, [-1]), {dim})",
    "embedding": lambda c: c.fill("take({weight}, {indices})")
    if c.padding_idx < 0
    else c.fill(
        f"where(reshape({{indices}}, {c.text([*c.indices.shape, 1])}) == {{padding_idx}}, "
        "detach(take({weight}, {indices})), take({weight}, {indices}))"
    ),
    **dict.fromkeys(("index", "_unsafe_index"), _index),
    **dict.fromkeys(("mm", "bmm"), "{self} @ {mat2}"),
    "mv": "{self} @ {vec}",
    "dot": "{self} @ {tensor}",
    **dict.fromkeys(("addmm", "baddbmm"), _addmm),
    "convolution": _convolution,
    **{f"max_pool{n}d_with_indices": _pool("max_pool", n, "{dilation}, {ceil_mode}") for n in (2, 3)},
    **{f"avg_pool{n}d": _pool("avg_pool", n, "{ceil_mode}, {count_include_pad}") for n in (2, 3)},
}
