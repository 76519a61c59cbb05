"""PyTorch's operators in the formula language. Those that are not here go through PyTorch's own decompositions."""

from collections.abc import Callable
from typing import Any

import torch

from normcheck._arrays import formula_type
from normcheck._core import InputError
from normcheck._tracing.call import Call, Rule, as_result, shaped
from normcheck._tracing.indexing import INDEXING
from normcheck._tracing.sizes import to_formula


def _filled(number: Callable[[Call], Any]) -> Rule:
    return lambda c: shaped(as_result(c, number(c)), c.out, "broadcast")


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
    return lambda c: _reduced(c, function, as_result(c, c.self))


def _along(function: str) -> Rule:
    def rule(c: Call) -> str:
        text = as_result(c, c.self)
        return f"{function}({text}, {c.dim})" if c.self.ndim else f"squeeze({function}(reshape({text}, [1])))"

    return rule


def _product_of(c: Call) -> str:
    if c.dim is None and c.self.ndim > 1:
        return f"squeeze(prod(reshape({as_result(c, c.self)}, [-1])))"
    return _reduced(c, "prod", as_result(c, c.self))


def _variance(c: Call) -> str:
    correction = c.correction if c.correction is not None else 0 if c.unbiased is False else 1
    return _reduced(c, "var", c.text(c.self), f", correction={to_formula(correction)}" if correction else "")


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


def _on_bits(function: str, of_flags: str = "") -> Rule:
    def rule(c: Call) -> str:
        if c.out.dtype == torch.bool:
            return c.fill(of_flags)
        return f"{function}({', '.join(as_result(c, one) for one in (c.self, c.other) if one is not None)})"

    return rule


def _ordered(values: str, places: str, more: Callable[[Call], str]) -> Rule:
    def rule(c: Call) -> tuple[str, ...]:
        if c.self.ndim == 0:
            return c.text(c.self), "i64(0)"
        return tuple(c.fill(f"{function}({{self}}, {more(c)})") for function in (values, places))

    return rule


def _unset(c: Call) -> str:
    if c.is_all_set:
        return shaped(c.cast("0", c.out.dtype), c.out, "broadcast")
    return f"unset({c.text(list(c.out.shape))}, {c.cast('0', c.out.dtype)})"


def _solved(c: Call) -> str:
    how = c.fill("upper={upper}, unit={unitriangular}")
    if c.left:
        return c.fill(f"solve_triangular({{self}}, {{B}}, {how})")
    return c.fill(f"transpose(solve_triangular(transpose({{self}}), transpose({{B}}), {how.replace('=', '=~', 1)}))")


def _arange(c: Call) -> str:
    text = f"arange({to_formula(c.out.shape[0])})"
    text += "" if c.step_ in (None, 1) else f" * {to_formula(c.step_)}"
    text += "" if c.start is None or to_formula(c.start) == "0" else f" + {to_formula(c.start)}"
    return text if c.out.dtype == torch.int64 else c.cast(text, c.out.dtype)


def _addmm(c: Call) -> str:
    product = c.fill("{mat1} @ {mat2}" if c.mat1 is not None else "{batch1} @ {batch2}")
    product = product if c.alpha == 1 else f"({product}) * {to_formula(c.alpha)}"
    return (
        product
        if c.beta == 0
        else f"{product} + {c.text(c.self)}" + ("" if c.beta == 1 else f" * {to_formula(c.beta)}")
    )


def _convolution(c: Call) -> str:
    usual = {"stride": 1, "padding": 0, "dilation": 1, "output_padding": 0}
    said = [
        f"{name}={c.text(getattr(c, name))}" for name, one in usual.items() if any(n != one for n in getattr(c, name))
    ]
    said += [f"groups={c.groups}"] * (c.groups != 1)
    text = f"conv{'_transpose' * c.transposed}({', '.join([c.text(c.input), c.text(c.weight), *said])})"
    return text if c.bias is None else f"{text} + reshape({c.text(c.bias)}, [-1{', 1' * (c.input.ndim - 2)}])"


def _pool(function: str, axes: int, more: str) -> Rule:
    def rule(c: Call) -> tuple[str, ...]:
        if c.divisor_override is not None:
            raise InputError("a formula's pooling has no divisor_override")
        size = list(c.kernel_size) * (axes // len(c.kernel_size))
        text = c.fill(f"{function}({{self}}, {c.text(size)}, {c.text(c.stride or size)}, {{padding}}, {more})")
        return text, f"arg{text}"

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
    return shaped(c.cast(text, c.out.dtype), c.out)


_UNCHANGED = "alias clone contiguous lift_fresh _unsafe_alias positive"
_RESHAPES = "view _unsafe_view reshape _reshape_alias squeeze unsqueeze"
_SAME_NAME = "abs exp log log1p expm1 sqrt rsqrt sigmoid tanh erf sin cos atan floor ceil trunc sign relu silu detach"
_UNSET = "empty empty_like new_empty empty_strided new_empty_strided empty_permuted"
_SIGNS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "remainder": "%", "floor_divide": "//"}

RULES: dict[str, Rule] = {
    **dict.fromkeys(_UNCHANGED.split(), "{self}"),
    **dict.fromkeys(_RESHAPES.split(), lambda c: shaped(c.text(c.self), c.out)),
    **{name: f"{name}({{self}})" for name in _SAME_NAME.split()},
    **{name: f"{{self}} {sign} {{other}}" for name, sign in _SIGNS.items()},
    **{name: _filled(lambda _: 0) for name in ("zeros", "zeros_like", "new_zeros", "zero")},
    **{name: _unset for name in _UNSET.split()},
    **{name: _filled(lambda _: 1) for name in ("ones", "ones_like", "new_ones")},
    **{name: _filled(lambda c: c.fill_value) for name in ("full", "full_like", "new_full")},
    **{name: _summed(name) for name in ("sum", "mean")},
    **{name: lambda c: as_result(c, c.self) for name in ("_to_copy", "convert_element_type")},
    "fill": _filled(lambda c: c.value),
    "copy": _filled(lambda c: c.src),
    "scalar_tensor": lambda c: as_result(c, c.s),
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
    "masked_fill": lambda c: c.fill(f"where({{mask}}, {as_result(c, c.value)}, {{self}})"),
    "logical_not": "~bool({self})",
    "logical_and": "bool({self}) & bool({other})",
    "logical_or": "bool({self}) | bool({other})",
    "logical_xor": "bool({self}) != bool({other})",
    "bitwise_not": _on_bits("bit_not", "~{self}"),
    "bitwise_and": _on_bits("bit_and", "{self} & {other}"),
    "bitwise_or": _on_bits("bit_or", "{self} | {other}"),
    "bitwise_xor": _on_bits("bit_xor", "{self} != {other}"),
    **dict.fromkeys(("bitwise_left_shift", "__lshift__"), _on_bits("shift_left")),
    **dict.fromkeys(("bitwise_right_shift", "__rshift__"), _on_bits("shift_right")),
    "view.dtype": lambda c: f"bitcast({c.text(c.self)}, {formula_type(c.out.dtype)})",
    "sort": _ordered("sort", "argsort", lambda c: f"{c.dim}, {to_formula(c.descending)}, {to_formula(bool(c.stable))}"),
    "topk": _ordered("topk", "argtopk", lambda _: "{k}, {dim}, {largest}, {sorted}"),
    "linalg_solve_triangular": _solved,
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
    **{name: _along(name.lstrip("_")) for name in ("cumsum", "cumprod", "_softmax", "_log_softmax")},
    "prod": _product_of,
    "native_group_norm": _group_norm,
    "nll_loss_forward": _loss_terms,
    "nll_loss2d_forward": _loss_terms,
    **INDEXING,
    **dict.fromkeys(("mm", "bmm"), "{self} @ {mat2}"),
    "mv": "{self} @ {vec}",
    "dot": "{self} @ {tensor}",
    **dict.fromkeys(("addmm", "baddbmm"), _addmm),
    "convolution": _convolution,
    **{f"max_pool{n}d_with_indices": _pool("max_pool", n, "{dilation}, {ceil_mode}") for n in (2, 3)},
    **{f"avg_pool{n}d": _pool("avg_pool", n, "{ceil_mode}, {count_include_pad}") for n in (2, 3)},
}
