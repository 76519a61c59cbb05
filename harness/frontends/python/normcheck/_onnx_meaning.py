"""What an ONNX graph means to compute: its operator, options, types and weights.

Only so much is read as chooses the reference. Whether the other nodes are right is for the judge.
"""

import math
from typing import Any, NoReturn

import numpy

from normcheck._arrays import type_name
from normcheck._core import InputError
from normcheck._onnx_graph import NARROW, Graph, attribute, operand

_FUSED_NORMS = {
    "LayerNormalization": "layer_norm",
    "RMSNormalization": "rms_norm",
    "SimplifiedLayerNormalization": "rms_norm",
}
_NEUTRAL = {"gamma": 1, "beta": 0}


class Meaning:
    op: str
    main: str  # the graph's input that is x, or the logits
    axes: list[int]  # those of it that make a row

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.inputs: dict[str, str] = {}  # the graph's, by our names
        self.weights: dict[str, Any] = {}
        self.options: dict[str, Any] = {}
        self.types: dict[str, str] = {}
        self.contract: dict[str, bool] = {}
        if node := graph.maker(graph.output, "SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"):
            self._read_loss(node)
        elif node := graph.maker(graph.output, "LogSoftmax"):
            self._read_rows("log_softmax", "x", node.input[0], self._softmax_axes(node))
            self.types = {"y": graph.precision(graph.output)}
        else:
            self._read_norm()
        for name in graph.inputs:
            if name not in self.inputs.values():
                raise InputError(f"the graph's input {name} is no part of {self.op}")

    def _refuse(self, value: str, due: str) -> NoReturn:
        raise InputError(f"the graph is no norm and no loss: it has {self._graph.origin(value)} where {due} is due")

    def _softmax_axes(self, node: Any) -> list[int]:
        """Before opset 13, a row is every axis from that one on."""
        if self._graph.opset >= 13:
            return [attribute(node, "axis", -1)]
        first = attribute(node, "axis", 1)
        return list(range(first, 0 if first < 0 else len(self._graph.shape(node.input[0]))))

    def _read_input(self, name: str, value: str) -> None:
        self.inputs[name] = self._graph.source(value)
        if self.inputs[name] not in self._graph.inputs:
            self._refuse(value, f"the input {name}")

    def _read_rows(self, op: str, name: str, value: str, axes: Any) -> None:
        """A row lies along these axes of `value`."""
        self._read_input(name, value)
        self.op, self.main = op, self.inputs[name]
        shape, own = self._graph.shape(self.main), self._graph.shape(value)
        if not shape or not axes or not all(-len(own) <= axis < len(own) for axis in axes):
            raise InputError(f"the graph's {name} has {len(own)} axes, so a row cannot lie along {axes}")
        self.axes = sorted(axis % len(own) for axis in axes)
        if self._graph.is_reshaped(value):  # then it is the last axes of the input that have as many elements
            width = math.prod(own[axis] or 0 for axis in self.axes)
            starts = [start for start in range(len(shape)) if math.prod(size or -1 for size in shape[start:]) == width]
            if width and shape[-1] and not starts:
                raise InputError(f"a row of the graph's {name} is not the last axes of its input")
            self.axes = list(range(max(starts, default=len(shape) - 1), len(shape)))

    def _read_weight(self, name: str, value: str) -> None:
        self.options[name] = bool(value)
        constant = self._graph.constant(value)
        if value and constant is None:
            self._read_input(name, value)
            own = [size for size in self._graph.shape(self.inputs[name]) if size != 1]
            sizes = [self._graph.shape(self.main)[axis] for axis in self.axes]
            counts = {math.prod(size or 0 for size in one) for one in (own, sizes)}
            if len(own) > len(sizes) or len(counts - {0}) > 1:  # such as a residual
                raise InputError(f"the graph's {name} does not have the shape of a row")
        elif value:
            row = [self._graph.shape(self.main)[axis] or constant.size for axis in self.axes]
            try:
                fits = constant.size == math.prod(row)
                self.weights[name] = (constant if fits else numpy.broadcast_to(constant, row)).ravel()
            except ValueError:
                raise InputError(f"the graph's {name} has the shape {constant.shape}, but a row {tuple(row)}") from None

    def _read_loss(self, node: Any) -> None:
        logits, axes = node.input[0], [1]
        if node.op_type == "NegativeLogLikelihoodLoss":
            softmax = self._graph.maker(logits, "LogSoftmax") or self._refuse(logits, "that of LogSoftmax")
            if self._graph.is_reshaped(logits):
                axes = self._softmax_axes(softmax)
            logits = softmax.input[0]
        self._read_rows("cross_entropy", "logits", logits, axes)
        self._read_input("target", node.input[1])
        self._read_weight("weight", operand(node, 2))
        ignore_index = attribute(node, "ignore_index")
        self.options |= {"ignored": 0} if ignore_index is None else {"ignore_index": ignore_index}
        self.options["reduction"] = attribute(node, "reduction", b"mean").decode()
        self.options["cast"] = self._graph.precision(self._graph.output)

    def _read_norm(self) -> None:
        graph = self._graph
        product, beta = graph.split(graph.output, "Add", self._is_weight)
        xhat, gain = graph.split(product, "Mul", lambda value: self._is_weight(self._less_one(value)))
        self.contract["xhat_rounded"] = bool(gain or beta) and graph.precision(xhat) in NARROW
        self.contract["product_rounded"] = bool(beta) and graph.precision(product) in NARROW
        if node := graph.maker(xhat, *_FUSED_NORMS):
            x, eps = node.input[0], numpy.float32(attribute(node, "epsilon", 1e-5))
            first = attribute(node, "axis", -1)
            axes = range(first, 0 if first < 0 else len(graph.shape(x)))
            self._read_rows(_FUSED_NORMS[node.op_type], "x", x, list(axes))
            own_gain, own_beta = self._unless_neutral("gamma", operand(node, 1)), operand(node, 2)
            if gain and own_gain or (gain or beta) and self._unless_neutral("beta", own_beta):
                raise InputError(f"the graph scales or shifts the result of its {node.op_type} once more")
            gain, beta = gain or own_gain, beta or own_beta
            # By the specification, xhat and all that follows have the type of x.
            if type_name(graph.dtype(x)) in NARROW:
                self.contract = dict.fromkeys(self.contract, True)
        else:
            x, eps = self._read_steps(xhat)

        gain = self._unless_neutral("gamma", gain)
        weights = {"gamma": self._less_one(gain), "beta": self._unless_neutral("beta", beta)}
        for name, value in weights.items():
            self._read_weight(name, value)
        self.options |= {"dims": 1, "eps": _as_typed(eps), "zero_centered": weights["gamma"] != gain}
        self._read_types(x, [value for value in weights.values() if value])

    def _read_steps(self, xhat: str) -> tuple[str, Any]:
        """xhat = d / sqrt(avg(...) + eps), where d is x or x - mean. Gives x and eps."""
        graph = self._graph
        deviation, root = graph.split(xhat, "Div" if graph.maker(xhat, "Div") else "Mul", self._radicand)
        if not root:
            self._refuse(xhat, "x or x - mean over the root of a mean plus eps")
        variance, eps = graph.split(self._radicand(root), "Add", self._is_scalar)
        if difference := graph.maker(variance, "Sub"):  # avg(x * x) - mean * mean
            variance = difference.input[0]
        mean = graph.maker(variance, "ReduceMean") or self._refuse(variance, "a mean of squares")
        centring = graph.maker(deviation, "Sub")
        x = centring.input[0] if centring else deviation
        axes = graph.constant(mean.input[1]) if operand(mean, 1) else attribute(mean, "axes")
        axes = range(len(graph.shape(x))) if axes is None else numpy.ravel(axes).tolist()
        self._read_rows("layer_norm" if centring else "rms_norm", "x", x, list(axes))
        return x, graph.constant(eps).ravel()[0] if eps else numpy.float32(0)

    def _read_types(self, x: str, weights: list[str]) -> None:
        given, taken, y_type = map(self._graph.precision, (self.main, x, self._graph.output))
        if given == "f32" and taken in NARROW:
            if y_type != taken:
                raise InputError(f"the graph rounds x to {taken} as a low-precision norm does, but y is {y_type}")
            self.options["cast"] = taken
            return
        self.options["y_type"] = y_type
        if weight_types := set(map(self._graph.precision, weights)):
            self.options["weight_type"] = weight_types.pop() if len(weight_types) == 1 else "f32"

    def _is_scalar(self, value: str) -> bool:
        constant = self._graph.constant(value)
        return constant is not None and constant.size == 1

    def _is_all(self, value: str, number: float) -> bool:
        constant = self._graph.constant(value)
        return constant is not None and bool(numpy.all(constant == number))

    def _is_weight(self, value: str) -> bool:
        graph = self._graph
        x = max(graph.inputs, key=lambda name: len(graph.shape(name)), default="")
        return graph.constant(value) is not None or graph.source(value) in set(graph.inputs) - {x}

    def _unless_neutral(self, name: str, value: str) -> str:
        """A fused node must have a gamma, so exporters make one up for a layer that has none."""
        return "" if self._is_all(value, _NEUTRAL[name]) else value

    def _less_one(self, gain: str) -> str:
        """Of 1 + gamma, gamma."""
        return self._graph.split(gain, "Add", lambda value: self._is_scalar(value) and self._is_all(value, 1))[0]

    def _radicand(self, value: str) -> str:
        """What this is the root of, or one over the root of."""
        if node := self._graph.maker(value, "Reciprocal", "Div"):
            value = node.input[-1]
        node = self._graph.maker(value, "Sqrt", "Pow")
        return node.input[0] if node else ""


def _as_typed(eps: Any) -> float:
    """The shortest decimal that rounds to it, so that one that an exporter has put in 16 bits counts as meant."""
    stored = eps if type_name(eps.dtype) in NARROW else numpy.float32(eps)
    decimals = (float(f"{float(stored):.{digits}g}") for digits in range(1, 10))
    return next((decimal for decimal in decimals if type(stored)(decimal) == stored), float(stored))
