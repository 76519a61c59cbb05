"""An ONNX graph as a formula, node by node."""

import contextlib
import copy
import dataclasses
import json
import keyword
import math
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy
import onnx
from onnx import defs, helper, numpy_helper

from normcheck._arrays import formula_type, type_name
from normcheck._core import InputError
from normcheck._names import free_name, identifier
from normcheck._onnx_graph import NARROW, Graph, attribute, held_by
from normcheck._onnx_known import array_of, known_results
from normcheck._onnx_rules import RULES, Size, listed, product, to_formula
from normcheck._operator import Formula, added, operator
from normcheck._tracing.file import LARGEST_TABLE, Trace, file_of
from normcheck._tracing.lines import Lines, table

_FLOATS = ("f32", *NARROW)
_TYPES = (*_FLOATS, "e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz", "i8", "u8", "i64", "bool")
_RESERVED = "seed saved dtype inputs shape op on dy dims pad out_pad misalign in_place layout view frozen stats"
_PREDEFINED = "pi inf true false if recompute"
_MOST_INPUTS = 256
_LARGEST_KNOWN = 4096  # a larger mask, say, is better made by the formula than written into it
_FUNCTIONS_OPSET = 18  # in which most of the older operators got their function bodies


@dataclasses.dataclass
class Value:
    dtype: Any
    shape: Sequence[Size | None]
    text: str = ""
    known: Any = None  # its elements, if they do not depend on the values of the inputs
    name: str = "constant"
    indices: frozenset[str] = frozenset()  # the inputs of whole numbers that it is a selection of

    @classmethod
    def of(cls, known: Any, name: str = "constant", dtype: Any = None) -> "Value":
        return cls(known.dtype if dtype is None else dtype, known.shape, known=known, name=name)

    def declared(self) -> Any:
        return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(self.dtype), self.shape)


def _type_of(dtype: Any) -> str:
    kind = formula_type(dtype).replace("i32", "i64")  # the back ends narrow indices themselves
    if kind not in _TYPES:
        raise InputError(f"a formula does not have the type {dtype}")
    return kind


def _with_defaults(node: Any, opset: int) -> Any:
    whole = copy.copy(node)
    if defs.has(node.op_type, opset):
        usual = (one.default_value for one in defs.get_schema(node.op_type, opset).attributes.values())
        whole.attribute.extend(one for one in usual if one.type and attribute(node, one.name) is None)
    return whole


class _Node:
    """See _onnx_rules.Node."""

    def __init__(self, writer: "_Writer", node: Any, opset: int, operands: Sequence[Value | None]) -> None:
        self.opset, self.count, self.outputs = opset, len(operands), len(node.output)
        self.step = writer.step
        self._writer, self._node = writer, _with_defaults(node, opset)
        self._operands = {i: one for i, one in enumerate(operands) if one is not None}
        self._schema = defs.get_schema(node.op_type, opset) if defs.has(node.op_type, opset) else None
        self.results = self._inferred()

    def _inferred(self) -> list[Value]:
        """Where onnx cannot tell a type or a rank, it is that of the first operand."""
        given = {self._node.input[i]: one for i, one in self._operands.items()}
        types = {name: one.declared() for name, one in given.items()}
        data = {  # Pad may have its axes in i32, which onnx then fails to read
            name: numpy_helper.from_array(one.known.astype("int64") if one.known.dtype == "int32" else one.known)
            for name, one in given.items()
            if one.known is not None and one.known.dtype != object and one.known.size <= _LARGEST_KNOWN
        }
        opsets = [helper.make_opsetid("", self.opset)]
        found = self._schema and onnx.shape_inference.infer_node_outputs(
            self._schema, self._node, types, data, None, opsets
        )
        results = []
        for name in self._node.output:
            one = found[name].tensor_type if found and name in found else onnx.TypeProto.Tensor()
            sizes = [getattr(size, size.WhichOneof("value") or "dim_param") for size in one.shape.dim]
            shape = sizes if one.HasField("shape") else [""] * len(self._operands[0].shape)
            dtype = helper.tensor_dtype_to_np_dtype(one.elem_type) if one.elem_type else self._operands[0].dtype
            results.append(Value(dtype, [None if size == "" else size for size in shape]))
        return results

    def __getitem__(self, operand: int) -> str:
        """A scalar stands as a plain number where a tensor beside it gives it its type."""
        value = self._operands[operand]
        beside = any(one.dtype == value.dtype and one.known is None for one in self._operands.values())
        if beside and value.known is not None and not value.shape:
            return to_formula(value.known.item())
        return self._writer.text(value)

    def __getattr__(self, name: str) -> Any:
        value = attribute(self._node, name)
        if isinstance(value, onnx.TensorProto):
            return numpy_helper.to_array(value)
        return value.decode() if isinstance(value, bytes) else value

    def has(self, operand: int) -> bool:
        return operand in self._operands

    def is_float(self, operand: int) -> bool:
        return _type_of(self._operands[operand].dtype) in _FLOATS

    def sizes(self, operand: int) -> list[Size]:
        value = self._operands[operand]
        return [f"size({self._writer.text(value)}, {i})" if one is None else one for i, one in enumerate(value.shape)]

    def numbers(self, operand: int, attribute: str = "") -> list[Any]:
        """Of an operand, or of the attribute that it was in older opsets. Empty if there is neither."""
        if not self.has(operand):
            return list(getattr(self, attribute) or ())
        if self._operands[operand].known is None:
            raise InputError(f"its operand {self._node.input[operand]} must be a constant, or follow from sizes")
        return list(self._operands[operand].known.ravel().tolist())

    def cast(self, text: str) -> str:
        return f"{_type_of(self.results[0].dtype)}({text})"

    def sized(self, text: str, sizes: Sequence[Size]) -> str:
        """For where the rule knows more of the result's shape than onnx does. A size that is worked out may be -1."""
        inferred = self.results[0].shape if len(self.results[0].shape) == len(sizes) else [None] * len(sizes)
        sure = [one if re.fullmatch(r"\w+", str(one)) else None for one in sizes]
        self.results[0].shape = [one or other for one, other in zip(sure, inferred, strict=True)]
        return text

    def picks(self, operand: int, among: Size) -> None:
        for name in self._operands[operand].indices if re.fullmatch(r"\w+", str(among)) else ():
            self._writer.ranges.setdefault(name, []).append(among)


class _Writer:
    def __init__(self, graph: Graph, largest_table: int, tables: Collection[str], ties_axes: bool) -> None:
        self.ranges: dict[str, list[Size]] = {}  # of the axes that an input of indices picks from
        self.weights: dict[str, Any] = {}
        self._largest_table, self._tables = largest_table, tables
        self._lines = Lines()
        self._place = ""
        self._taken = {*f"{_RESERVED} {_PREDEFINED}".split(), *keyword.kwlist, *(f"axis{i}" for i in range(16))}
        self._dimensions: dict[str, str] = {}
        self.inputs = {self._named(name): name for name in graph.inputs}
        self.outputs = {self._named(name): name for name in graph.outputs}
        self._values = {name: Value.of(array, name) for name, array in graph.constants.items()}
        for ours, theirs in self.inputs.items():
            if (kind := type_name(graph.dtype(theirs))) not in (*_TYPES, "i32"):
                raise InputError(f"the graph's input {theirs} has the type {kind}, which a formula does not take")
            shape = [self._size(one, axis, ties_axes) for axis, one in enumerate(graph.named_shape(theirs))]
            indices = frozenset([ours] * (_type_of(graph.dtype(theirs)) == "i64"))
            self._values[theirs] = Value(graph.dtype(theirs), shape, ours, indices=indices)
        nodes = graph.needed_nodes()
        self._used = {*graph.outputs, *(name for node in nodes for name in node.input if name)}
        for node in nodes:
            self._place = re.sub(r"[^ -~]|['#]", "_", f"{node.op_type} node {node.name or 'for ' + node.output[0]}")
            try:
                self._add(node, graph.opset, self._values)
            except InputError as error:
                raise InputError(f"the graph's {self._place}: {error}") from error
            except Exception as error:
                cause = str(error).partition("\n")[0]
                raise InputError(f"the graph's {self._place} is not valid: {type(error).__name__}: {cause}") from error
        self._place = ""

    def _named(self, theirs: str) -> str:
        name = free_name(re.sub(r"^_*(?=\d)|^_*$", "v", identifier(theirs).lstrip("_")), self._taken)
        self._taken.add(name)
        return name

    def _size(self, size: Size | None, axis: int, ties_axes: bool) -> Size:
        """Sizes with no name are taken to be the same on the same axis of each input. A name may be such as 2*n."""

        def dimension(name: str) -> str:
            return self._dimensions.get(name) or self._dimensions.setdefault(name, self._named(name))

        if isinstance(size, int):
            return size
        if size is None or ties_axes:
            return dimension(f"n{axis}")
        if re.fullmatch(r"\w+( ?[+*] ?\w+)+( - \d+)?|\w+ - \d+", size, re.ASCII):
            expression: str = re.sub(r"\b[A-Za-z_]\w*", lambda found: dimension(str(found[0])), size)
            return f"({expression.replace(' ', '')})"
        return dimension(size)

    def step(self, text: str) -> str:
        return self._lines.add(text, self._place)

    def text(self, value: Value) -> str:
        """A constant is written down when it is first used."""
        if value.text:
            return value.text
        known, kind = value.known, _type_of(value.dtype)
        has_room = len(self.inputs) + len(self.weights) < _MOST_INPUTS and type_name(known.dtype) in (
            *_FLOATS,
            "i8",
            "u8",
        )
        if not value.shape:
            return f"{kind}({to_formula(known.item())})"
        if has_room and known.size > self._largest_table and value.name not in self._tables:
            name = self._named(value.name)
            self.weights[name] = value
            value.text = name if known.ndim == 1 else self.step(f"reshape({name}, {listed(known.shape)})")
        elif known.size > LARGEST_TABLE:
            raise InputError(f"its operand {value.name} has {known.size} elements, which is too many to write down")
        else:
            numbers = (known if known.dtype == object else known.astype(float)).ravel().tolist()
            value.text = self._lines.add(f"{kind}({table(numbers, listed(known.shape))})", identifier(value.name))
        return value.text

    def _add(self, node: Any, opset: int, values: dict[str, Value]) -> None:
        operands = [values[name] if name else None for name in node.input]
        if node.domain not in ("", "ai.onnx"):
            raise InputError(f"a formula does not have the operators of {node.domain}")
        if node.op_type == "Constant":
            results: Sequence[Value | None] = [Value.of(held_by(node), node.output[0])]
        elif node.op_type == "Identity":
            results = operands
        elif node.op_type in (*RULES, "Shape", "Size"):
            results = self._translated(node, opset, operands)
        else:
            results = self._expanded(node, opset, values)
        for name in self._used.intersection(node.output[len(results) :]):
            raise InputError(f"a formula does not have its result {name}")
        values.update((name, one) for name, one in zip(node.output, results, strict=False) if one is not None)

    def _translated(self, node: Any, opset: int, operands: Sequence[Value | None]) -> list[Value]:
        n = _Node(self, node, opset, operands)
        first = n.results[0]
        if node.op_type in ("Shape", "Size"):
            sizes = n.sizes(0)[n.start : n.end]
            count = product(sizes) if str in map(type, sizes) else math.prod(map(int, sizes))
            return [Value.of(array_of(sizes if node.op_type == "Shape" else count), dtype=first.dtype)]
        used = operands[:1] if node.op_type == "CastLike" else operands
        is_small = math.prod(one for one in first.shape if isinstance(one, int)) <= _LARGEST_KNOWN
        is_known = is_small and all(one is None or one.known is not None for one in used)
        arrays = [one and one.known for one in used]
        if is_known and (known := known_results(node, opset, arrays, first.dtype, self.step)):
            return [Value.of(one, dtype=first.dtype) for one in known]
        rule = RULES[node.op_type]
        texts = rule.format(*(n[i] for i in range(n.count))) if isinstance(rule, str) else rule(n)
        results = []
        for result, text in zip(n.results, [texts] if isinstance(texts, str) else texts, strict=False):
            sources = [one.indices for one in operands if one and formula_type(result.dtype) in ("i32", "i64")]
            results.append(dataclasses.replace(result, text=self.step(text), indices=frozenset().union(*sources)))
        return results

    def _expanded(self, node: Any, opset: int, values: Mapping[str, Value]) -> list[Value | None]:
        """The function body depends on the operands' types, so onnx inlines it in a model of this node alone."""
        node = _with_defaults(node, opset)  # which the inliner would leave out
        inner = {name: values[name] for name in node.input if name}
        inputs = [helper.make_value_info(name, one.declared()) for name, one in inner.items()]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        graph = helper.make_graph([node], "alone", inputs, outputs)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
        if opset < _FUNCTIONS_OPSET:
            with contextlib.suppress(RuntimeError):  # then it stays as it is, and has no body
                model, opset = onnx.version_converter.convert_version(model, _FUNCTIONS_OPSET), _FUNCTIONS_OPSET
        body = onnx.inliner.inline_selected_functions(model, [("", node.op_type)], inline_schema_functions=True)
        if any(one.op_type == node.op_type for one in body.graph.node):
            raise InputError(f"a formula does not have {node.op_type}")
        inner |= {one.name: Value.of(numpy_helper.to_array(one)) for one in body.graph.initializer}
        for one in body.graph.node:
            self._add(one, opset, inner)
        return [inner.get(name) for name in node.output]

    def file(self, name: str) -> str:
        results = {ours: self._values[theirs] for ours, theirs in self.outputs.items()}
        marks = {ours: self.step(self.text(one)) for ours, one in results.items()}
        inputs = {ours: self._values[theirs] for ours, theirs in self.inputs.items()}
        types = [_type_of(one.dtype) for one in (*inputs.values(), *results.values())]
        dtype = next((one for one in types if one in _FLOATS), "f32")
        declared = []
        for ours, one in (inputs | self.weights).items():
            traits = [_type_of(one.dtype)] * (_type_of(one.dtype) != dtype)
            if ours in self.weights:  # it takes no input family, and as a vector it is not mistaken for rows
                traits.append("uniform(-1, 1), constant")
            elif one.indices:
                traits.append(f"index({_least(self.ranges.get(ours, [2]))})")
            sizes = " ".join(map(str, [one.known.size] if ours in self.weights else one.shape))
            declared.append(f"{ours} = {json.dumps(sizes + ': ' * bool(traits) + ', '.join(traits))}")
        return file_of(name, {dtype: Trace(declared, [], results, self._lines.written(marks, self._taken))})


def _least(sizes: Collection[Size]) -> str:
    first, *others = dict.fromkeys(sizes)
    return f"minimum({first}, {_least(others)})" if others else str(first)


@dataclasses.dataclass
class Translation:
    formula: Formula
    inputs: dict[str, str]  # the graph's, by the formula's names
    outputs: dict[str, str]
    weights: dict[str, Any]  # further inputs of the formula, which are constants of the graph


def translated(graph: Graph, name: str, largest_table: int) -> Translation:
    """Constants of up to that size are written into the formula."""
    if not graph.inputs:
        raise InputError("the graph has no input")
    try:
        return _translated(graph, name[:80], largest_table, ties_axes=False)
    except InputError:
        with contextlib.suppress(InputError):  # exporters often give each input's batch a name of its own
            return _translated(graph, name[:80], largest_table, ties_axes=True)
        raise


def _translated(graph: Graph, name: str, largest_table: int, ties_axes: bool) -> Translation:
    tables: set[str] = set()
    while True:
        writer = _Writer(graph, largest_table, tables, ties_axes)
        text = writer.file(name)
        try:
            formula = added(text, "formula")
        except InputError as error:
            raise _at_its_node(error, text) from error
        # A constant with an element for each row cannot be built into a kernel.
        inputs = operator(formula.name).inputs
        with_rows = {one.name for ours, one in writer.weights.items() if not inputs[ours].is_weight}
        if not with_rows:
            weights = {ours: numpy.ravel(one.known) for ours, one in writer.weights.items()}
            return Translation(formula, writer.inputs, writer.outputs, weights)
        tables |= with_rows


def formula_in(path: Path, name: str | None) -> Formula:
    """It stands alone, unless a constant is too large to write down."""
    try:
        return translated(Graph(path), name or path.stem, LARGEST_TABLE).formula
    except (InputError, OSError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', error)}") from error


def _at_its_node(error: InputError, text: str) -> InputError:
    found = re.match(r"formula:(\d+):[\d:]* *(.*)", str(error), re.DOTALL)
    line = text.split("\n")[int(found[1]) - 1] if found else ""
    if found and "  # " in line:
        return InputError(f"the graph's {line.rpartition('  # ')[2]}: {found[2]}")
    return InputError(f"the graph cannot be a formula: {found[2] if found else error}")
