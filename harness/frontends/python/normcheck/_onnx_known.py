"""What is known of an ONNX graph's values before it runs: its constants, and the sizes that it works out.

An array of objects holds sizes, each a number or a text. Nothing inexact is computed here.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy
from onnx import helper
from onnx.reference import ReferenceEvaluator

from normcheck._onnx_rules import RULES, SIGNS, product, to_formula

_MOVES = ("Concat", "Expand", "Flatten", "Gather", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze")
_ON_SIZES = {name: f"{{0}} {SIGNS[name]} {{1}}" for name in "Add Sub Mul And Or Equal Less Greater".split()}
_ON_SIZES |= {name: str(RULES[name]) for name in ("Neg", "Abs", "Not", "Where")}
_ON_SIZES |= {"Div": "{0} // {1}", "Mod": "{0} % {1}", "Max": "maximum({0}, {1})", "Min": "minimum({0}, {1})"}


def array_of(sizes: Any) -> Any:
    array = numpy.array(sizes, object)
    return array if any(isinstance(one, str) for one in array.flat) else array.astype(numpy.int64)


def known_results(node: Any, opset: int, operands: Sequence[Any], dtype: Any, step: Callable[[str], str]) -> list[Any]:
    """For a node whose operands are known. Empty if its results are left to the formula."""
    kind, is_whole = node.op_type, dtype.kind in "ib" and dtype != numpy.int8
    has_sizes = [one is not None and one.dtype == object for one in operands]
    if kind in ("Cast", "CastLike"):
        if has_sizes[0]:
            return [operands[0]] * (is_whole and dtype.kind != "b")
        with numpy.errstate(all="ignore"):
            converted = operands[0].astype(dtype)
        return [converted] * ((is_whole or converted.size == 1) and numpy.array_equal(converted, operands[0]))
    if not is_whole:
        return []
    if not any(has_sizes):
        return _evaluated(node, opset, operands)
    moved = len(operands) if kind == "Concat" else 1
    if kind in _MOVES and not any(has_sizes[moved:]):  # their places are moved in their stead
        sizes = numpy.concatenate([one.astype(object).ravel() for one in operands[:moved]])
        places = numpy.split(
            numpy.arange(sizes.size), numpy.cumsum([one.size for one in operands[: moved - 1]], dtype=int)
        )
        shaped = [part.reshape(one.shape) for part, one in zip(places, operands, strict=False)]
        return [array_of(sizes[one]) for one in _evaluated(node, opset, [*shaped, *operands[moved:]])]
    if kind == "ReduceProd" and operands[0].ndim == 1:
        (ones,) = _evaluated(node, opset, [numpy.ones(operands[0].shape, numpy.int64), *operands[1:]])
        return [numpy.full(ones.shape, product(operands[0]), object)] * (ones.size == 1)
    if (template := _ON_SIZES.get(kind)) and template.count("{") == len(operands):
        apply = numpy.frompyfunc(lambda *sizes: step(template.format(*map(to_formula, sizes))), len(operands), 1)
        return [array_of(apply(*(one.astype(object) for one in operands)))]
    return []


def _evaluated(node: Any, opset: int, operands: Sequence[Any]) -> list[Any]:
    names = ["" if one is None else f"x{i}" for i, one in enumerate(operands)]
    alone = helper.make_node(node.op_type, names, [f"y{i}" for i in range(len(node.output))])
    alone.attribute.extend(node.attribute)
    feeds = {name: one for name, one in zip(names, operands, strict=True) if name}
    results: Any = ReferenceEvaluator(alone, opsets={"": opset}).run(None, feeds)
    return list(map(numpy.asarray, results))
