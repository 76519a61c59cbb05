"""An ONNX model as two kernels: in ONNX Runtime with its optimiser off, and with it on."""

import ctypes
import dataclasses
import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy
import onnxruntime
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from normcheck._arrays import type_name
from normcheck._core import InputError
from normcheck._declare import kernel
from normcheck._kernel import Fields, Kernel
from normcheck._onnx_formula import translated
from normcheck._onnx_graph import Graph, Sizes
from normcheck._onnx_meaning import Meaning
from normcheck._signature import taking

_NUMPY_TYPES = {"f32": numpy.float32, "f16": numpy.float16, "bf16": ml_dtypes.bfloat16}
_Run = Callable[[list[str], dict[str, Any]], list[Any]]
_LARGEST_TABLE = 1  # larger constants are built-in inputs, so that the formula stays short
_LEVELS = {
    "unoptimized": onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "optimized": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL,
}


def kernels_of(path: Path) -> list[Kernel]:
    graph, runtime = Graph(path), _Runtime(path)
    try:
        model: _BuiltIn | _AsFormula = _BuiltIn(graph)
    except InputError:  # it is no norm and no loss
        model = _AsFormula(graph, path.stem)
    runtime.try_out()

    def at(level: str) -> Kernel:
        function = taking(model.inputs, lambda **tensors: model.run(functools.partial(runtime.run, level), tensors))
        named: Fields = {"name": f"{path.stem}/{level}", "version": onnxruntime.__version__, "arrays": "numpy"}
        return dataclasses.replace(kernel(function, model.op, **(named | model.declared)), _weights=model.weights)

    return list(map(at, _LEVELS))


class _Runtime:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._sessions: dict[str, Any] = {}

    def try_out(self) -> None:
        """What goes wrong only with the optimiser on is a verdict, and so is left to the first call."""
        try:
            self._session("unoptimized")
        except NotImplementedError:
            pass
        except Exception as error:
            raise InputError(f"ONNX Runtime rejects it: {error}") from error

    def run(self, level: str, outputs: list[str], inputs: dict[str, Any]) -> list[Any]:
        feeds = {name: _to_runtime(value) for name, value in inputs.items()}
        return list(map(_from_runtime, self._session(level).run_with_ort_values(outputs, feeds)))

    def _session(self, level: str) -> Any:
        if level not in self._sessions:
            options = onnxruntime.SessionOptions()
            options.graph_optimization_level = _LEVELS[level]
            options.intra_op_num_threads = 1
            options.log_severity_level = 4
            try:
                self._sessions[level] = onnxruntime.InferenceSession(self._path, options, ["CPUExecutionProvider"])
            except errors.NotImplemented as error:
                raise NotImplementedError(str(error).rpartition("NOT_IMPLEMENTED : ")[2]) from error
        return self._sessions[level]


class _AsFormula:
    def __init__(self, graph: Graph, name: str) -> None:
        self._graph = graph
        found = translated(graph, name, _LARGEST_TABLE)
        self.op, self.inputs, self.weights, self._outputs = (
            found.formula.name,
            found.inputs,
            found.weights,
            found.outputs,
        )
        self.declared: Fields = {}

    def run(self, run: _Run, tensors: dict[str, Any]) -> Any:
        graph = self._graph
        feeds = {
            theirs: tensors[ours].astype(graph.dtype(theirs), order="C", copy=False)
            for ours, theirs in self.inputs.items()
        }
        results = zip(self._outputs, run(list(self._outputs.values()), feeds), strict=True)
        return {name: one.astype(numpy.float32) if one.dtype == float else one for name, one in results}


class _BuiltIn:
    """Raises InputError unless the graph is one of the built-in operators."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._meaning = meaning = Meaning(graph)
        self.op, self.inputs, self.weights = meaning.op, meaning.inputs, meaning.weights
        dtype = type_name(graph.dtype(meaning.main))
        if dtype not in _NUMPY_TYPES:
            raise InputError(f"the graph's input has the type {dtype}")
        shape = graph.shape(meaning.main)
        self._row = [shape[axis] for axis in meaning.axes]
        self._batch = [size for axis, size in enumerate(shape) if axis not in meaning.axes]
        widths = [f"cols=={weight.size}" for weight in meaning.weights.values()]
        self.declared: Fields = {
            "contract": meaning.contract,
            "where": [f"dtype=={dtype}", *_domain("cols", self._row), *_domain("rows", self._batch), *widths],
            "options": meaning.options,
            "types": meaning.types,
            "supports": "ignore_index" if "ignore_index" in meaning.options else "",
        }

    def run(self, run: _Run, tensors: dict[str, Any]) -> Any:
        graph, meaning = self._graph, self._meaning
        rows, cols = (matrix := tensors["x" if "x" in tensors else "logits"]).shape
        last = range(-len(self._row), 0)
        main = numpy.moveaxis(matrix.reshape(_filled(self._batch, rows) + _filled(self._row, cols)), last, meaning.axes)
        feeds = {}
        for ours, theirs in meaning.inputs.items():
            value = tensors[ours]
            value = main if value is matrix else value.reshape(_filled(graph.shape(theirs), value.size))
            feeds[theirs] = value.astype(graph.dtype(theirs), order="C", copy=False)
        (result,) = run([graph.output], feeds)
        # Exact, since the graph has at most widened it since.
        result = result.astype(_NUMPY_TYPES[graph.precision(graph.output)], copy=False)
        if "target" in tensors:  # a loss, which has no rows of columns
            return result.reshape(-1)
        return numpy.moveaxis(result.reshape(main.shape), meaning.axes, last).reshape(rows, cols)


def _to_runtime(array: Any) -> Any:
    """ONNX Runtime knows no array of bf16, so all go as their bits."""
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(array.view(f"u{array.itemsize}"), code)


def _from_runtime(value: Any) -> Any:
    bits = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return numpy.frombuffer(bits, helper.tensor_dtype_to_np_dtype(value.element_type())).reshape(value.shape())


def _domain(field: str, sizes: Sizes) -> list[str]:
    fixed = math.prod(size or 1 for size in sizes)
    return [f"{field}%{fixed}==0", f"{field}>0"] if None in sizes else [f"{field}=={fixed}"]


def _filled(sizes: Sizes, total: int) -> list[int]:
    """The first that is not fixed takes up the rest."""
    result = [size or 1 for size in sizes]
    if None in sizes:
        result[sizes.index(None)] = total // math.prod(result)
    return result
