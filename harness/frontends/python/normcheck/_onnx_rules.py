"""ONNX's operators in the formula language. Those that are not here go through the function bodies that onnx has."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import ml_dtypes

from normcheck._core import InputError
from normcheck._tracing.lines import literal

Size = int | str  # a number, or the text of one that depends on the dimensions


class Node(Protocol):
    """Operands go by their position. As text, node[0] is the first, and any other name is an attribute."""

    opset: int
    count: int  # of its operands
    outputs: int
    results: list[Any]  # each with its dtype

    def __getitem__(self, operand: int) -> str: ...
    def __getattr__(self, attribute: str) -> Any: ...
    def has(self, operand: int) -> bool: ...
    def is_float(self, operand: int) -> bool: ...
    def sizes(self, operand: int) -> list[Size]: ...
    def numbers(self, operand: int, attribute: str = "") -> list[Any]: ...
    def step(self, text: str) -> str: ...
    def cast(self, text: str) -> str: ...
    def sized(self, text: str, sizes: Sequence[Size]) -> str: ...
    def picks(self, operand: int, among: Size) -> None: ...


# A text is filled in with the operands.
Rule = str | Callable[[Node], str | tuple[str, ...]]


def to_formula(number: Any) -> str:
    return number if isinstance(number, str) else literal(number)


def listed(numbers: Iterable[Any]) -> str:
    return f"[{', '.join(map(to_formula, numbers))}]"


def product(sizes: Iterable[Size]) -> str:
    return f"({' * '.join(map(to_formula, sizes)) or 1})"


def _refuse_if(condition: Any, what: str) -> None:
    if condition:
        raise InputError(f"a formula does not have {what}")


def _rank(n: Node) -> int:
    return len(n.sizes(0))


def _along(n: Node, operand: int, axis: int) -> str:
    """A vector, laid along this axis of the first operand."""
    after = _rank(n) - 1 - axis % max(_rank(n), 1)
    return f"reshape({n[operand]}, {listed([-1] + [1] * after)})" if after and n.sizes(operand) else n[operand]


def _elementwise(rule: Callable[[Node, str], str]) -> Rule:
    """Before opset 7, `axis` says where the axes of the second operand start. Without it, they are the last."""

    def aligned(n: Node) -> str:
        after = _rank(n) - n.axis % _rank(n) - len(n.sizes(1)) if n.broadcast and n.axis is not None else 0
        return rule(n, f"reshape({n[1]}, {listed(n.sizes(1) + [1] * after)})" if after > 0 and n.sizes(1) else n[1])

    return aligned


def _signed(sign: str) -> Rule:
    return _elementwise(lambda n, other: f"{n[0]} {sign} {other}")


def _prelu(n: Node) -> str:
    """Before opset 7, a vector has a slope for each channel."""
    slope = _along(n, 1, 1) if n.opset < 7 and len(n.sizes(1)) == 1 else n[1]
    return f"where({n[0]} < 0, {n[0]} * {slope}, {n[0]})"


def _cast(n: Node) -> str:
    """To fp8 it saturates, unless it is told not to."""
    dtype = n.results[0].dtype
    if not (dtype.name.startswith("float8") and n.saturate):
        return n.cast(n[0])
    most = int(ml_dtypes.finfo(dtype).max)
    return n.cast(f"clamp(f32({n[0]}), -{most}, {most})")


def _folded(template: str) -> Callable[[Node], str]:
    def rule(n: Node) -> str:
        text = n[0]
        for i in range(1, n.count):
            text = template.format(text, n[i])
        return text

    return rule


def _power(n: Node, other: str) -> str:
    """Only a plain number is known to be whole, as the exponent of a negative base must be."""
    try:
        (exponent,) = map(to_formula, n.numbers(1) if len(n.sizes(1)) <= _rank(n) else ())
    except ValueError:
        return n.cast(f"{n[0]} ** {other}")
    return f"{n[0]} ** {exponent}" if n.is_float(0) else n.cast(f"{n[0]} ** {exponent}")


def _clip(n: Node) -> str:
    text = n[0]
    for operand, limit, function in ((1, n.min, "maximum"), (2, n.max, "minimum")):
        if n.has(operand) or limit is not None:
            text = f"{function}({text}, {n[operand] if n.has(operand) else to_formula(limit)})"
    return text


def _is_infinite(n: Node) -> str:
    ends = [f"{n[0]} == inf"] * n.detect_positive + [f"{n[0]} == -inf"] * n.detect_negative
    return " | ".join(ends) or f"{n[0]} < -inf"


def _dropout(n: Node) -> str:
    _refuse_if(any(n.numbers(2)) and (not n.has(1) or any(n.numbers(1))), "randomness; export the model in eval mode")
    return n[0]


def _quantize(n: Node) -> str:
    _refuse_if(n.block_size, "scales for blocks")
    scaled, kind = f"f32({n[0]}) / {_along(n, 1, n.axis or 0)}", n.cast("").removesuffix("()")
    _refuse_if(kind not in ("i8", "u8"), "this quantization, but only that to int8 and uint8")
    shift = f" + f32({_along(n, 2, n.axis or 0)})" if n.has(2) else ""
    return n.cast(f"clamp(round({scaled}){shift}, {'-128, 127' if kind == 'i8' else '0, 255'})")


def _dequantize(n: Node) -> str:
    _refuse_if(n.block_size, "scales for blocks")
    shift = f" - f32({_along(n, 2, n.axis or 0)})" if n.has(2) else ""
    return n.cast(f"(f32({n[0]}){shift}) * {_along(n, 1, n.axis or 0)}")


def _reduced(n: Node, function: str, axes: Sequence[int]) -> str:
    text = f"prod({n[0]}, {axes[0]})" if function == "prod" else f"{function}({n[0]}, {listed(axes)})"
    for axis in axes[1:] if function == "prod" else ():
        text = f"prod({text}, {axis})"
    return text if n.keepdims != 0 else f"squeeze({text}, {listed(axes)})"


def _reduction(function: str) -> Rule:
    def rule(n: Node) -> str:
        axes = n.numbers(1, "axes") or ([] if n.noop_with_empty_axes else list(range(_rank(n))))
        text = _reduced(n, function, axes) if axes else n[0]
        return text if n.is_float(0) else n.cast(text)

    return rule


def _place_of(function: str) -> Rule:
    def rule(n: Node) -> str:
        last = f"{n.sizes(0)[n.axis]} - 1 - {function}(flip({n[0]}, {n.axis}), {n.axis})"
        text = last if n.select_last_index else f"{function}({n[0]}, {n.axis})"
        return text if n.keepdims else f"squeeze({text}, {n.axis})"

    return rule


def _running_sum(n: Node) -> str:
    (axis,) = n.numbers(1)
    text = f"flip({n[0]}, {axis})" if n.reverse else n[0]
    if n.exclusive:
        text = f"pad({text}, {listed([0, 0] * (_rank(n) - 1 - axis % _rank(n)) + [1, -1])})"
    return f"flip(cumsum({text}, {axis}), {axis})" if n.reverse else f"cumsum({text}, {axis})"


def _axes_from(n: Node, axis: int) -> str:
    return listed(range(axis % _rank(n), _rank(n)))


def _softmax(function: str) -> Rule:
    """Before opset 13, a row is every axis from that one on."""
    return lambda n: f"{function}({n[0]}, {n.axis if n.opset >= 13 else _axes_from(n, n.axis)})"


def _standardized(n: Node, x: str, axes: str) -> tuple[str, str, str]:
    """In two passes, as the specification has it. The function bodies take E[x^2] - mean^2, which would excuse that."""
    h = n.step(f"f32({x})")
    mean, factor = n.step(f"mean({h}, {axes})"), n.step(f"rsqrt(var({h}, {axes}) + {to_formula(n.epsilon)})")
    return n.cast(f"({h} - {mean}) * {factor}"), mean, factor


def _layer_norm(n: Node) -> tuple[str, ...]:
    xhat, *statistics = _standardized(n, n[0], _axes_from(n, n.axis))
    return f"{xhat} * {n[1]}" + (f" + {n[2]}" if n.has(2) else ""), *statistics


def _rms_norm(n: Node) -> str:
    squares = f"mean(f32({n[0]}) ** 2, {_axes_from(n, -1 if n.axis is None else n.axis)})"
    return (
        n.cast(f"f32({n[0]}) * rsqrt({squares} + {to_formula(1e-5 if n.epsilon is None else n.epsilon)})")
        + f" * {n[1]}"
    )


def _group_norm(n: Node) -> str:
    """Before opset 21 there is a scale for each group, and not for each channel."""
    batch, channels = n.sizes(0)[:2]
    xhat = _standardized(n, f"reshape({n[0]}, {listed([batch, n.num_groups or channels, -1])})", "-1")[0]
    rows = f"reshape({xhat}, {listed([batch, n.sizes(1)[0], -1])})"
    return f"reshape({rows} * reshape({n[1]}, [-1, 1]) + reshape({n[2]}, [-1, 1]), {listed(n.sizes(0))})"


def _batch_norm(n: Node) -> str:
    _refuse_if(n.training_mode, "running statistics; export the model in eval mode")
    scale, bias, mean, variance = (f"f32({_along(n, i, min(1, _rank(n) - 1))})" for i in range(1, 5))
    return n.cast(f"(f32({n[0]}) - {mean}) * rsqrt({variance} + {to_formula(n.epsilon)}) * {scale} + {bias}")


def _lp_norm(n: Node) -> str:
    norm = n.step(f"sum(abs({n[0]}), {n.axis})" if n.p == 1 else f"sqrt(sum({n[0]} ** 2, {n.axis}))")
    return f"where({norm} == 0, 0, {n[0]} / {norm})"


def _gemm(n: Node) -> str:
    a, b = (f"transpose({n[i]})" if is_turned else n[i] for i, is_turned in enumerate((n.transA, n.transB)))
    text = f"{a} @ {b}" + ("" if n.alpha == 1 else f" * {to_formula(n.alpha)}")
    return text + (f" + {n[2]}" + ("" if n.beta == 1 else f" * {to_formula(n.beta)}") if n.has(2) and n.beta else "")


def _einsum(n: Node) -> str:
    """Two operands are brought to one batched product. The axes of an ellipsis are named by digits."""
    given, arrow, wanted = n.equation.replace(" ", "").partition("->")
    terms, dots = given.split(","), ""
    for i, term in enumerate(terms):
        own = "9876543210"[10 - (len(n.sizes(i)) - len(term.replace("...", ""))) :]
        terms[i], dots = term.replace("...", own), max(dots, own, key=len)
    single = sorted(one for one in given if one.isalpha() and given.count(one) == 1)
    wanted = wanted.replace("...", dots) if arrow else dots + "".join(single)
    _refuse_if(len(terms) > 2 or any(len({*one}) < len(one) for one in terms), "diagonals, or products of three")
    sizes = [dict(zip(one, n.sizes(i), strict=True)) for i, one in enumerate(terms)]

    def arranged(i: int, *groups: list[str]) -> str:
        """Each group becomes one axis, and the other axes are summed."""
        kept = [one for group in groups for one in group]
        rest = [one for one in terms[i] if one not in kept]
        text = f"permute({n[i]}, {listed(map(terms[i].index, kept + rest))})" if terms[i] else n[i]
        text = f"sum({text}, {listed(range(-len(rest), 0))})" if rest else text
        return f"reshape({text}, {listed(product(sizes[i][one] for one in group) for group in groups)})"

    if len(terms) == 1:
        return arranged(0, *([one] for one in wanted))
    batch = [one for one in wanted if one in terms[0] and one in terms[1]]
    left, right = ([one for one in wanted if one in term and one not in batch] for term in terms)
    inner = [one for one in terms[0] if one in terms[1] and one not in wanted]
    order = batch + left + right
    text = f"{n.step(arranged(0, batch, left, inner))} @ {n.step(arranged(1, batch, inner, right))}"
    text = f"reshape({text}, {listed((sizes[1] | sizes[0])[one] for one in order)})"
    return f"permute({text}, {listed(map(order.index, wanted))})" if wanted else text


def _padded(text: str, before: Sequence[Size], after: Sequence[Size], value: str = "0") -> str:
    amounts = [amount for pair in reversed(list(zip(before, after, strict=True))) for amount in pair]
    return f"pad({text}, {listed(amounts)}, {value})" if any(amounts) else text


def _margins(n: Node, totals: Sequence[str], is_even: bool) -> tuple[list[Size], list[Size]]:
    """Before and after each axis. With `is_even` the totals are shared out, and else the node gives them."""
    if not is_even:
        pads: Any = n.pads or [0] * 2 * len(totals)
        return pads[: len(totals)], pads[len(totals) :]
    smaller: list[Size] = [n.step(f"{total} // 2") for total in totals]
    larger: list[Size] = [n.step(f"({total} + 1) // 2") for total in totals]
    return (smaller, larger) if n.auto_pad == "SAME_UPPER" else (larger, smaller)


def _sliding(n: Node) -> tuple[list[int], list[int], list[str]]:
    """The strides, the dilations, and the spans of a window."""
    strides, dilations = (one or [1] * (_rank(n) - 2) for one in (n.strides, n.dilations))
    window = n.kernel_shape or n.sizes(1)[2:]
    return strides, dilations, [f"(({size} - 1) * {gap} + 1)" for size, gap in zip(window, dilations, strict=True)]


def _window_margins(n: Node) -> tuple[list[Size], list[Size]]:
    strides, _, spans = _sliding(n)
    axes = zip(n.sizes(0)[2:], strides, spans, strict=True)
    totals = [f"maximum({span} - 1 - ({size} - 1) % {stride}, 0)" for size, stride, span in axes]
    return _margins(n, totals, n.auto_pad.startswith("SAME"))


def _with_bias(n: Node, text: str) -> str:
    return text + (f" + {_along(n, 2, 1)}" if n.has(2) else "")


def _convolution(n: Node) -> str:
    (strides, dilations, _), (before, after) = _sliding(n), _window_margins(n)
    x, padding = (n[0], listed(before)) if before == after else (_padded(n[0], before, after), "0")
    return _with_bias(n, f"conv({x}, {n[1]}, {listed(strides)}, {padding}, {listed(dilations)}, {n.group})")


def _transposed_convolution(n: Node) -> str:
    """The margins are cut off the whole result."""
    strides, dilations, spans = _sliding(n)
    more, sizes = n.output_padding or [0] * len(spans), n.sizes(0)[2:]
    due = (n.output_shape or [f"{size} * {stride}" for size, stride in zip(sizes, strides, strict=True)])[-len(spans) :]
    totals = [f"(({sizes[i]} - 1) * {strides[i]} + {spans[i]} + {more[i]} - {due[i]})" for i in range(len(spans))]
    before, after = _margins(n, totals, bool(n.output_shape) or n.auto_pad.startswith("SAME"))
    whole = f"conv_transpose({n[0]}, {n[1]}, {listed(strides)}, 0, {listed(dilations)}, {n.group}, {listed(more)})"
    # A result that is to be longer than the whole grows at its end.
    starts = [one and f"-maximum({one}, 0)" for one in before]
    ends = [one and f"-{one} - minimum({first}, 0)" for first, one in zip(before, after, strict=True)]
    return _with_bias(n, _padded(whole, starts, ends))


def _max_pool(n: Node) -> str:
    (strides, dilations, _), (before, after) = _sliding(n), _window_margins(n)
    x, padding = (n[0], listed(before)) if before == after else (_padded(n[0], before, after, "-inf"), "0")
    _refuse_if(before != after and n.ceil_mode and n.pads, "ceil_mode with uneven padding")
    window = f"{listed(n.kernel_shape)}, {listed(strides)}"
    return f"max_pool({x}, {window}, {padding}, {listed(dilations)}, {n.ceil_mode or 0})"


def _average_pool(n: Node) -> str:
    (strides, dilations, _), (before, after) = _sliding(n), _window_margins(n)
    _refuse_if(before != after and n.ceil_mode and n.pads, "ceil_mode with uneven padding")
    window = f"{listed(n.kernel_shape)}, {listed(strides)}"
    gaps = f", dilation={listed(dilations)}" * ({*dilations} != {1})
    if before == after:
        return f"avg_pool({n[0]}, {window}, {listed(before)}, {n.ceil_mode or 0}, {n.count_include_pad or 0}{gaps})"
    ones = f"broadcast(f32(1), {listed(n.sizes(0)[2:])})"
    mean, share = (f"avg_pool({_padded(one, before, after)}, {window}{gaps})" for one in (f"f32({n[0]})", ones))
    return n.cast(mean if n.count_include_pad else f"{mean} / {share}")


def _reshape(n: Node) -> str:
    sizes = [n.sizes(0)[i] if size == 0 and not n.allowzero else size for i, size in enumerate(n.numbers(1))]
    return n.sized(f"reshape({n[0]}, {listed(sizes)})", sizes)


def _squeeze(n: Node) -> str:
    axes = n.numbers(1, "axes") or [axis for axis, size in enumerate(n.sizes(0)) if size == 1]
    sizes = [size for axis, size in enumerate(n.sizes(0)) if axis not in axes and axis - _rank(n) not in axes]
    return n.sized(f"squeeze({n[0]}, {listed(axes)})" if axes else n[0], sizes)


def _unsqueeze(n: Node) -> str:
    axes, sizes = n.numbers(1, "axes"), n.sizes(0)
    for axis in sorted(axis % (_rank(n) + len(axes)) for axis in axes):
        sizes.insert(axis, 1)
    return f"reshape({n[0]}, {listed(sizes)})"


def _expand(n: Node) -> str:
    """Either shape may have a 1 where the other has more."""
    own, asked = ([1] * (max(_rank(n), len(n.numbers(1))) - len(one)) + one for one in (n.sizes(0), n.numbers(1)))
    sizes = [a if b in (1, a) else b if a == 1 else f"maximum({a}, {b})" for a, b in zip(own, asked, strict=True)]
    return n.sized(f"broadcast({n[0]}, {listed(sizes)})", sizes)


def _filled(n: Node) -> str:
    value = n.cast(to_formula(0 if n.value is None else n.value.item()))
    return n.sized(f"broadcast({value}, {listed(n.numbers(0))})", n.numbers(0))


def _range(n: Node) -> str:
    start, limit, delta = (to_formula(*n.numbers(i)) for i in range(3))
    if (start, delta) == ("0", "1"):
        return f"arange({limit})"
    return n.cast(f"arange(ceil(({limit} - {start}) / {delta})) * {delta} + {start}")


def _slice(n: Node) -> str:
    text, starts, stops = n[0], n.numbers(1, "starts"), n.numbers(2, "ends")
    axes, steps = n.numbers(3, "axes") or range(len(starts)), n.numbers(4) or [1] * len(starts)
    for axis, start, stop, step in zip(axes, starts, stops, steps, strict=True):
        ends = [
            to_formula(end if isinstance(end, str) or abs(end) < 1 << 44 else end * float("inf"))
            for end in (start, stop)
        ]
        if step < 0:  # the place i is -1 - i once the axis is turned round
            text, ends = f"flip({text}, {axis})", [f"-1 - {end}" for end in ends]
        text = f"slice({text}, {axis}, {', '.join(ends)}, {abs(step)})"
    return text


def _split(n: Node) -> tuple[str, ...]:
    sizes = n.numbers(1, "split") or [n.step(f"({n.sizes(0)[n.axis]} + {n.outputs - 1}) // {n.outputs}")] * n.outputs
    ends = [" + ".join(map(to_formula, sizes[:count])) or "0" for count in range(n.outputs + 1)]
    return tuple(f"slice({n[0]}, {n.axis}, {start}, {stop})" for start, stop in zip(ends, ends[1:], strict=False))


def _concat(n: Node) -> str:
    return f"concat({listed(n[i] for i in range(n.count) if 0 not in n.sizes(i))}, {n.axis})"


def _gather(n: Node) -> str:
    n.picks(1, n.sizes(0)[n.axis])
    return f"take({n[0]}, {n[1]}, {n.axis})"


def _gather_elements(n: Node) -> str:
    n.picks(1, n.sizes(0)[n.axis])
    text = n[0]
    for axis, (own, size) in enumerate(zip(n.sizes(0), n.sizes(1), strict=True)):
        text = text if axis == n.axis % _rank(n) or own == size else f"slice({text}, {axis}, 0, {size})"
    return f"gather({text}, {n[1]}, {n.axis})"


def _gather_slices(n: Node) -> str:
    """Indices on the first axes are one index into those axes together."""
    depth, sizes, place = n.sizes(1)[-1], n.sizes(0), "0"
    _refuse_if(n.batch_dims or isinstance(depth, str), "this GatherND, but only that along the first axes")
    for axis in range(int(depth)):
        place = n.step(f"{place} * {sizes[axis]} + squeeze(slice({n[1]}, -1, {axis}, {axis + 1})) % {sizes[axis]}")
    return f"take(reshape({n[0]}, {listed([-1, *sizes[int(depth) :]])}), {place})"


def _stretched(n: Node, factors: Sequence[Any], place: str) -> str:
    """Each axis grows by its factor, and `place` says which element comes at {i}."""
    text = n[0]
    for axis, (size, factor) in enumerate(zip(n.sizes(0), factors, strict=True)):
        index = place.format(i=f"arange({size} * {factor})", size=size, factor=factor)
        text = text if factor == 1 else f"take({text}, {index}, {axis})"
    return text


def _resize(n: Node) -> str:
    factors = n.numbers(2)
    is_repetition = (n.mode, n.coordinate_transformation_mode, n.nearest_mode) == ("nearest", "asymmetric", "floor")
    _refuse_if(not is_repetition or n.axes or not factors or any(one % 1 for one in factors), "interpolation")
    return _stretched(n, list(map(int, factors)), "{i} // {factor}")


def _pad(n: Node) -> str:
    amounts, before, after = n.numbers(1, "pads"), [0] * _rank(n), [0] * _rank(n)
    for i, axis in enumerate(n.numbers(3) or range(_rank(n))):
        before[axis], after[axis] = amounts[i], amounts[len(amounts) // 2 + i]
    if n.mode == "constant":
        return _padded(n[0], before, after, to_formula(*n.numbers(2) or [n.value or 0]))
    place = {
        "edge": "clamp({i}, 0, {last})",
        "reflect": "{last} - abs({last} - abs({i}))",
        "wrap": "{i} % ({last} + 1)",
    }
    # Negative amounts are cut off first, so that what they cut is not repeated.
    cuts = [[min(one, 0) if isinstance(one, int) else 0 for one in side] for side in (before, after)]
    text = kept = n.step(_padded(n[0], cuts[0], cuts[1])) if any(map(any, cuts)) else n[0]
    for axis, size in enumerate(n.sizes(0)):
        first, second = (
            to_formula(0 if cut[axis] else side[axis]) for side, cut in zip((before, after), cuts, strict=True)
        )
        size = size if kept == n[0] else f"size({kept}, {axis})"
        # A reflection needs more elements than it adds. The slice is empty for other sizes, and so rules them out.
        reach = f"maximum(maximum({first}, {second}), 0)"
        last = (
            f"(size(slice({kept}, {axis}, {reach}), {axis}) + {reach} - 1)" if n.mode == "reflect" else f"({size} - 1)"
        )
        index = place[n.mode].format(i=f"(arange({size} + {first} + {second}) - {first})", last=n.step(last))
        text = text if first == second == "0" else f"take({text}, {index}, {axis})"
    return text


def _triangle(n: Node) -> str:
    rows, cols = n.sizes(0)[-2:]
    diagonal = f"arange({cols}) - reshape(arange({rows}), [-1, 1])"
    return n.cast(f"where({diagonal} {'>=' if n.upper else '<='} {n[1] if n.has(1) else 0}, {n[0]}, 0)")


_SAME_NAME = "Abs Exp Log Sqrt Sigmoid Tanh Erf Sin Cos Floor Ceil Round Sign Relu"
SIGNS = {"Add": "+", "Sub": "-", "Mul": "*", "MatMul": "@", "And": "&", "Or": "|", "Xor": "!=", "Equal": "=="}
SIGNS |= {"Less": "<", "LessOrEqual": "<=", "Greater": ">", "GreaterOrEqual": ">="}

RULES: dict[str, Rule] = {
    **{name: f"{name.lower()}({{0}})" for name in _SAME_NAME.split()},
    **{name: _signed(sign) for name, sign in SIGNS.items()},
    **{f"Reduce{name}": _reduction(name.lower()) for name in ("Sum", "Mean", "Max", "Min", "Prod", "LogSumExp")},
    **dict.fromkeys(("Cast", "CastLike"), _cast),
    "Dropout": _dropout,
    "Neg": "-{0}",
    "Not": "~{0}",
    "Reciprocal": "1 / {0}",
    "Div": _elementwise(lambda n, other: f"{n[0]} / {other}" if n.is_float(0) else n.cast(f"{n[0]} / {other}")),
    "Mod": lambda n: n.cast(f"{n[0]} - trunc({n[0]} / {n[1]}) * {n[1]}" if n.fmod else f"{n[0]} % {n[1]}"),
    "Pow": _elementwise(_power),
    "PRelu": _prelu,
    "Tan": "like(sin(f32({0})) / cos(f32({0})), {0})",
    # The function body overflows from 89 on, which would leave those elements with no bound.
    "Softplus": "like(relu(f32({0})) + log1p(exp(-abs(f32({0})))), {0})",
    "Gelu": lambda n: f"gelu_tanh({n[0]})" if n.approximate == "tanh" else f"gelu({n[0]})",
    "IsNaN": "~({0} <= inf)",  # x != x could go either way, for an x that has an error
    "IsInf": _is_infinite,
    "Where": "where({0}, {1}, {2})",
    "Max": _folded("maximum({}, {})"),
    "Min": _folded("minimum({}, {})"),
    "Sum": _folded("{} + {}"),
    "Mean": lambda n: f"({_folded('{} + {}')(n)}) / {n.count}",
    "Clip": _clip,
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    "ArgMax": _place_of("argmax"),
    "ArgMin": _place_of("argmin"),
    "CumSum": _running_sum,
    "Softmax": _softmax("softmax"),
    "LogSoftmax": _softmax("log_softmax"),
    "LayerNormalization": _layer_norm,
    **dict.fromkeys(("RMSNormalization", "SimplifiedLayerNormalization"), _rms_norm),
    **dict.fromkeys(("GroupNormalization", "InstanceNormalization"), _group_norm),
    "BatchNormalization": _batch_norm,
    "LpNormalization": _lp_norm,
    "Gemm": _gemm,
    "Einsum": _einsum,
    "Conv": _convolution,
    "ConvTranspose": _transposed_convolution,
    "MaxPool": _max_pool,
    "AveragePool": _average_pool,
    "GlobalMaxPool": lambda n: f"max({n[0]}, {_axes_from(n, 2)})",
    "GlobalLpPool": lambda n: n.cast(f"sum(abs(f32({n[0]})) ** {n.p}, {_axes_from(n, 2)}) ** (1 / {n.p})"),
    "GlobalAveragePool": lambda n: f"mean({n[0]}, {_axes_from(n, 2)})",
    "Reshape": _reshape,
    "Flatten": lambda n: f"reshape({n[0]}, [{product(n.sizes(0)[: n.axis])}, -1])",
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "Expand": _expand,
    "ConstantOfShape": _filled,
    "Range": _range,
    "Transpose": lambda n: f"permute({n[0]}, {listed(n.perm or reversed(range(_rank(n))))})",
    "Slice": _slice,
    "Split": _split,
    "Concat": _concat,
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_slices,
    "Tile": lambda n: _stretched(n, n.numbers(1), "{i} % {size}"),
    "Resize": _resize,
    "Pad": _pad,
    "Trilu": _triangle,
}
