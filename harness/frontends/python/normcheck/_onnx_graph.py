"""An ONNX graph, to be followed from a value back to what made it."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy
import onnx
import onnx.inliner
from onnx import helper, numpy_helper

from normcheck._arrays import type_name
from normcheck._core import InputError

_RESHAPING = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Expand")
# Their first input comes out again, at most in another type or shape.
_PASSING = ("Cast", "CastLike", "Identity", *_RESHAPING)

NARROW = ("f16", "bf16")
Sizes = list[int | None]  # None for one that is not fixed


def attribute(node: Any, name: str, default: Any = None) -> Any:
    return next((helper.get_attribute_value(one) for one in node.attribute if one.name == name), default)


def operand(node: Any, index: int) -> str:
    """Empty if it is left out, as in ONNX."""
    return node.input[index] if index < len(node.input) else ""


def held_by(node: Any) -> Any:
    """The value of a Constant, or what a ConstantOfShape fills its shape with."""
    held = helper.get_attribute_value(node.attribute[0]) if node.attribute else 0.0
    if isinstance(held, onnx.TensorProto):
        return numpy_helper.to_array(held)
    array = numpy.array(held)
    return array.astype(numpy.float32) if array.dtype == float else array


class Graph:
    def __init__(self, path: Path) -> None:
        try:
            model = onnx.load(path, format="protobuf")
            # A file that is cut between two fields still parses, and the opsets come after the graph.
            if not model.opset_import or not model.graph.output:
                raise ValueError("it has no opset or no output")
            graph = onnx.shape_inference.infer_shapes(onnx.inliner.inline_local_functions(model), data_prop=True).graph
            self.constants = {one.name: numpy_helper.to_array(one) for one in graph.initializer}
        except OSError:
            raise
        except Exception as error:
            raise InputError(f"it is cut off, or no ONNX model: {error}") from error
        self._types = {one.name: one.type.tensor_type for one in (*graph.input, *graph.value_info, *graph.output)}
        self.inputs = [one.name for one in graph.input if one.name not in self.constants]
        for name in self.inputs:
            if self._types[name].HasField("shape") and 0 in self.shape(name):
                raise InputError(f"the graph's input {name} has a fixed size of 0, and an empty input cannot be judged")
        self.outputs: list[str] = [one.name for one in graph.output]
        self.output = self.outputs[0]
        self._nodes = list(graph.node)
        self.opset = max((one.version for one in model.opset_import if one.domain in ("", "ai.onnx")), default=0)
        self._makers: dict[str, Any] = {}
        made = {"", *self.inputs, *self.constants}
        for node in graph.node:  # in order, so that no way back is a loop
            if not made.issuperset(node.input) or made.intersection(filter(None, node.output)):
                raise InputError(f"the graph's {node.op_type} node is out of order, or part of a loop")
            made.update(node.output)
            self._makers.update((name, node) for name in node.output if name)
        for name in {*self.outputs} - made:
            raise InputError(f"no node of the graph makes its output {name}")

    def needed_nodes(self) -> list[Any]:
        """Those that the outputs depend on, in order."""
        wanted, nodes = {*self.outputs}, []
        for node in reversed(self._nodes):
            if wanted.intersection(filter(None, node.output)):
                wanted.update(node.input)
                nodes.append(node)
        return nodes[::-1]

    def named_shape(self, value: str) -> list[int | str | None]:
        if value not in self._types or not self._types[value].HasField("shape"):
            raise InputError(f"the graph does not give the rank of {value}")
        sizes = self._types[value].shape.dim  # some exporters write -1 for one that is not fixed
        return [
            one.dim_value if one.HasField("dim_value") and one.dim_value >= 0 else one.dim_param or None
            for one in sizes
        ]

    def shape(self, value: str) -> Sizes:
        return [size if isinstance(size, int) else None for size in self.named_shape(value)]

    def dtype(self, value: str) -> Any:
        """None if the graph does not tell."""
        if value in self.constants:
            return self.constants[value].dtype
        code = self._types[value].elem_type if value in self._types else 0
        return helper.tensor_dtype_to_np_dtype(code) if code else None

    def _copies(self, value: str) -> Iterator[str]:
        yield value
        while (node := self._makers.get(value)) and node.op_type in _PASSING:
            yield (value := node.input[0])

    def source(self, value: str) -> str:
        """What it was before any cast or reshaping."""
        return list(self._copies(value))[-1]

    def precision(self, value: str) -> str:
        """The 16-bit type that it has been in since its source, or else f32."""
        names = (type_name(self.dtype(copy)) for copy in self._copies(value))
        return next((name for name in names if name in NARROW), "f32")

    def is_reshaped(self, value: str) -> bool:
        return any(self._makers[copy].op_type in _RESHAPING for copy in list(self._copies(value))[:-1])

    def maker(self, value: str, *kinds: str) -> Any:
        """The node that made its source, if that is of one of these kinds."""
        node = self._makers.get(self.source(value))
        return node if node and node.op_type in kinds else None

    def origin(self, value: str) -> str:
        """In words."""
        source = self.source(value)
        if source in self._makers:
            return f"the result of {self._makers[source].op_type}"
        return f"the {'input' if source in self.inputs else 'constant'} {source}"

    def constant(self, value: str) -> Any:
        """None if it is not one. What only fills a shape is a scalar."""
        node = self.maker(value, "Constant", "ConstantOfShape")
        if node is None:
            return self.constants.get(self.source(value))
        return held_by(node)

    def split(self, value: str, kind: str, is_wanted: Callable[[str], Any]) -> tuple[str, str]:
        """The rest and the wanted operand, where a node of this kind joins two such; else the value and nothing."""
        node = self.maker(value, kind)
        for rest, wanted in (node.input, node.input[::-1]) if node else ():
            if is_wanted(wanted):
                return rest, wanted
        return value, ""
