"""What an ONNX graph computes: its operator, options, types and weights."""

import dataclasses
import math
from typing import Any

import numpy
import onnx
from onnx import helper, numpy_helper

from normcheck._arrays import type_name
from normcheck._core import InputError

_FUSED_NORMS = {
    "LayerNormalization": "layer_norm",
    "RMSNormalization": "rms_norm",
    "SimplifiedLayerNormalization": "rms_norm",
}
_LOSSES = ("SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss")
# Their first input comes out again, at most in another type or shape.
_PASSING = ("Cast", "CastLike", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
_STEPS = ("ReduceMean", "Sub", "Pow", "Mul", "Add", "Sqrt", "Div", "Reciprocal", "LogSoftmax", "Constant", "Shape")


@dataclasses.dataclass
class Meaning:
    op: str
    inputs: dict[str, str]  # the graph's, by our names
    outputs: dict[str, str]
    axes: tuple[int, ...]  # of the first input, which make a row
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    weights: dict[str, Any] = dataclasses.field(default_factory=dict)


def _attribute(node: Any, name: str, default: Any = None) -> Any:
    return next((helper.get_attribute_value(one) for one in node.attribute if one.name == name), default)


class Graph:
    def __init__(self, model: Any) -> None:
        graph = onnx.shape_inference.infer_shapes(model).graph
        self._nodes = list(graph.node)
        self._makers = {name: node for node in graph.node for name in node.output}
        self._constants = {one.name: numpy_helper.to_array(one) for one in graph.initializer}
        self._types = {one.name: one.type.tensor_type for one in (*graph.input, *graph.value_info, *graph.output)}
        self._inputs = [one.name for one in graph.input if one.name not in self._constants]
        self._outputs = [one.name for one in graph.output]

    def shape(self, value: str) -> list[int | None]:
        """None for a size that is not fixed."""
        if value not in self._types or not self._types[value].HasField("shape"):
            raise InputError(f"the graph does not give the rank of {value}")
        return [size.dim_value if size.dim_value > 0 else None for size in self._types[value].shape.dim]

    def dtype(self, value: str) -> Any:
        if value in self._constants:
            return self._constants[value].dtype
        return helper.tensor_dtype_to_np_dtype(self._types[value].elem_type)

    def meaning(self) -> Meaning:
        for node in self._nodes:
            if node.op_type not in (*_FUSED_NORMS, *_LOSSES, *_PASSING, *_STEPS):
                raise InputError(f"the graph is no norm and no loss: it has a {node.op_type} node")
        if not self._inputs or not self._outputs:
            raise InputError("the graph has no input, or no output")
        last = self._maker(self._outputs[0])
        kind = last.op_type if last else ""
        meaning = (
            self._loss(last) if kind in _LOSSES else self._log_softmax(last) if kind == "LogSoftmax" else self._norm()
        )
        for name in self._inputs:
            if name not in meaning.inputs.values():
                raise InputError(f"the graph's input {name} is no part of {meaning.op}")
        return meaning

    def _source(self, value: str) -> str:
        while (node := self._makers.get(value)) and node.op_type in _PASSING:
            value = node.input[0]
        return value

    def _maker(self, value: str, *kinds: str) -> Any:
        node = self._makers.get(self._source(value))
        return node if node and (not kinds or node.op_type in kinds) else None

    def _constant(self, value: str) -> Any:
        node = self._maker(value, "Constant")
        if node is None:
            return self._constants.get(self._source(value))
        held = helper.get_attribute_value(node.attribute[0])
        return numpy_helper.to_array(held) if isinstance(held, onnx.TensorProto) else numpy.array(held)

    def _is_scalar(self, value: str, number: float | None = None) -> bool:
        constant = self._constant(value)
        return constant is not None and constant.size == 1 and number in (None, float(constant.item()))

    def _input(self, value: str) -> str:
        if self._source(value) not in self._inputs:
            raise InputError(f"the graph is no single norm or loss: it computes {value} first")
        return self._source(value)

    def _axes(self, axes: Any, value: str, x: str) -> tuple[int, ...]:
        """Counted in x. Between x and `value` the leading sizes may have been flattened."""
        rank = len(self.shape(x))
        own = len(self.shape(value)) if value in self._types and self._types[value].HasField("shape") else rank
        return tuple(sorted((int(axis) % own - own) % rank for axis in axes))

    def _log_softmax(self, node: Any) -> Meaning:
        x = self._input(node.input[0])
        return Meaning(
            "log_softmax",
            {"x": x},
            {"y": self._outputs[0]},
            self._axes([_attribute(node, "axis", -1)], node.input[0], x),
        )

    def _loss(self, node: Any) -> Meaning:
        scores = node.input[0]
        if node.op_type == "NegativeLogLikelihoodLoss":
            softmax = self._maker(scores, "LogSoftmax")
            if softmax is None:
                raise InputError("the graph's NegativeLogLikelihoodLoss does not follow a LogSoftmax")
            scores = softmax.input[0]
        logits, loss = self._input(scores), self._outputs[0]
        inputs = {"logits": logits, "target": self._input(node.input[1])}
        meaning = Meaning("cross_entropy", inputs, {"loss": loss}, self._axes([1], node.input[0], logits))
        meaning.options = {
            "reduction": _attribute(node, "reduction", b"mean").decode(),
            "cast": type_name(self.dtype(loss)),
        }
        ignore_index = _attribute(node, "ignore_index")
        meaning.options |= {"ignored": 0} if ignore_index is None else {"ignore_index": ignore_index}
        self._add_weight(meaning, "weight", node.input[2] if len(node.input) > 2 else "")
        return meaning

    def _is_weight(self, value: str) -> bool:
        return self._constant(value) is not None or self._source(value) in self._inputs[1:]

    def _gain(self, value: str) -> tuple[str, bool] | None:
        """The weight, and whether 1 is added to it."""
        if self._is_weight(value):
            return value, False
        sum_ = self._maker(value, "Add")
        for one, weight in (sum_.input, sum_.input[::-1]) if sum_ else ():
            if self._is_scalar(one, 1) and self._is_weight(weight):
                return weight, True
        return None

    def _peel(self, value: str, kind: str, is_operand: Any) -> tuple[str, str]:
        """Splits value = rest + operand, or rest * operand. The operand is empty if that is not its form."""
        node = self._maker(value, kind)
        for rest, operand in (node.input, node.input[::-1]) if node else ():
            if is_operand(operand):
                return rest, operand
        return value, ""

    def _norm(self) -> Meaning:
        y = self._outputs[0]
        product, beta = self._peel(y, "Add", self._is_weight)
        xhat, gamma = self._peel(product, "Mul", self._gain)
        if node := self._maker(xhat, *_FUSED_NORMS):
            op, x, eps = _FUSED_NORMS[node.op_type], node.input[0], _attribute(node, "epsilon", 1e-5)
            own_beta = node.input[2] if len(node.input) > 2 else ""
            if own_beta and (gamma or beta) or gamma and not numpy.all(self._constant(node.input[1]) == 1):
                raise InputError(f"the graph scales or shifts the result of its {node.op_type} once more")
            gamma, beta = gamma or node.input[1], beta or own_beta
            first = self._axes([_attribute(node, "axis", -1)], x, self._input(x))[0]
            axes = tuple(range(first, len(self.shape(self._input(x)))))
        else:
            op, x, eps, axes = self._written_out(xhat)

        meaning = Meaning(op, {"x": self._input(x)}, {"y": y}, axes)
        gamma, zero_centered = (self._gain(gamma) or (gamma, False)) if gamma else ("", False)
        # The shortest decimal that is this f32, which is the eps that was typed.
        meaning.options = {"eps": float(str(numpy.float32(eps))), "zero_centered": zero_centered}
        self._add_weight(meaning, "gamma", gamma)
        self._add_weight(meaning, "beta", beta)
        meaning.options |= self._norm_types(x, gamma or beta, y)
        return meaning

    def _norm_types(self, x: str, weight: str, y: str) -> dict[str, str]:
        given = type_name(self.dtype(self._source(x)))
        while given == "f32" and x != self._source(x):
            if x in self._types and (narrow := type_name(self.dtype(x))) in ("f16", "bf16"):
                if type_name(self.dtype(y)) != narrow:
                    raise InputError(f"the graph rounds x to {narrow}, but y has another type")
                return {"cast": narrow}
            x = self._makers[x].input[0]
        types = {"y_type": type_name(self.dtype(y))}
        if weight:
            constant = self._constant(weight)
            types["weight_type"] = type_name(self.dtype(self._source(weight)) if constant is None else constant.dtype)
        return types

    def _written_out(self, xhat: str) -> tuple[str, str, float, tuple[int, ...]]:
        """d / sqrt(avg(d * d) + eps), where d is x or x - avg(x). Where the variance comes from is for the judge."""
        node = self._maker(xhat, "Div", "Mul")
        for deviation, factor in (node.input, node.input[::-1]) if node else ():
            root = self._maker(factor, "Sqrt", "Reciprocal", "Div", "Pow")
            while root and root.op_type != "Pow" and (inner := self._maker(root.input[-1], "Sqrt", "Reciprocal")):
                root = inner
            if root is None or root.op_type not in ("Sqrt", "Pow"):
                continue
            variance, eps = self._peel(root.input[0], "Add", self._is_scalar)
            difference = self._maker(variance, "Sub")  # avg(x * x) - mean * mean
            mean = self._maker(difference.input[0] if difference else variance, "ReduceMean")
            if mean is None:
                continue
            centring = self._maker(deviation, "Sub")
            x = centring.input[0] if centring else deviation
            axes = self._constant(mean.input[1]) if len(mean.input) > 1 else _attribute(mean, "axes")
            if axes is None:
                axes = range(len(self.shape(self._input(x))))
            op = "layer_norm" if centring else "rms_norm"
            return (
                op,
                x,
                float(self._constant(eps).item()) if eps else 0,
                self._axes(axes, mean.input[0], self._input(x)),
            )
        raise InputError(
            "the graph is no norm and no loss: its output is not x or x - mean over the root of a mean plus eps"
        )

    def _add_weight(self, meaning: Meaning, name: str, value: str) -> None:
        meaning.options[name] = bool(value)
        constant = self._constant(value) if value else None
        if value and constant is None:
            meaning.inputs[name] = self._input(value)
        elif value:
            shape = self.shape(next(iter(meaning.inputs.values())))
            row = [shape[axis] or constant.size for axis in meaning.axes]
            try:
                fits = constant.size == math.prod(row)
                meaning.weights[name] = (constant if fits else numpy.broadcast_to(constant, row)).ravel()
            except ValueError:
                raise InputError(
                    f"the graph's {name} has the shape {constant.shape}, but a row has {tuple(row)}"
                ) from None
