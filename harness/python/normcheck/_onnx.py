"""An ONNX model as two kernels: in ONNX Runtime with its optimiser off, and with it on."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy
import onnx
import onnxruntime

from normcheck._arrays import type_name
from normcheck._core import InputError
from normcheck._kernel import Kernel, kernel
from normcheck._onnx_graph import Graph
from normcheck._signature import taking

_LEVELS = {
    "unoptimized": onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "optimized": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL,
}


def kernels_of(path: Path) -> list[Kernel]:
    try:
        graph = Graph(onnx.load(path))
    except Exception as error:
        raise InputError(f"it is cut off, or no ONNX model: {error}") from error
    return [_Session(path, graph, level).kernel(f"{path.stem}/{name}") for name, level in _LEVELS.items()]


class _Session:
    def __init__(self, path: Path, graph: Graph, level: Any) -> None:
        self._graph = graph
        self._meaning = meaning = graph.meaning()
        self._main = next(iter(meaning.inputs.values()))
        shape = graph.shape(self._main)
        self._row = [shape[axis] for axis in meaning.axes]
        self._batch = [size for axis, size in enumerate(shape) if axis not in meaning.axes]
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = level
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        self._refusal = ""
        try:
            self._session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented as error:
            self._refusal = str(error)

    def kernel(self, name: str) -> Kernel:
        meaning = self._meaning
        dtype = type_name(self._graph.dtype(self._main))
        if dtype not in ("f32", "bf16", "f16"):
            raise InputError(f"the graph's input has the type {dtype}, and normcheck judges f32, bf16 and f16")
        widths = [f"cols=={weight.size}" for weight in meaning.weights.values()]
        result = kernel(
            taking(meaning.inputs, self._run),
            meaning.op,
            name=name,
            version=onnxruntime.__version__,
            arrays="numpy",
            # ONNX casts xhat back to the input's type, and each node after it gives that type.
            contract="xhat_rounded,product_rounded" if meaning.op.endswith("norm") else "",
            where=[f"dtype=={dtype}", *_conditions("cols", self._row), *_conditions("rows", self._batch), *widths],
            options=meaning.options | ({"dims": 1} if meaning.op.endswith("norm") else {}),
            supports="ignore_index" if "ignore_index" in meaning.options else "",
        )
        return dataclasses.replace(result, _weights=meaning.weights)

    def _run(self, **tensors: Any) -> Any:
        if self._refusal:
            raise NotImplementedError(self._refusal)
        meaning = self._meaning
        main = tensors[next(iter(meaning.inputs))]
        batch, row = _sizes(self._batch, main.shape[0]), _sizes(self._row, main.shape[1])
        last = range(len(batch), len(batch) + len(row))
        feeds = {}
        for ours, theirs in meaning.inputs.items():
            if theirs == self._main:
                value = numpy.moveaxis(main.reshape(*batch, *row), last, meaning.axes)
            else:
                value = tensors[ours].reshape(_sizes(self._graph.shape(theirs), tensors[ours].size))
            feeds[theirs] = numpy.ascontiguousarray(value, self._graph.dtype(theirs))
        (result,) = self._session.run(list(meaning.outputs.values()), feeds)
        if "loss" in meaning.outputs:
            return result.reshape(-1)
        return numpy.moveaxis(result.reshape(feeds[self._main].shape), meaning.axes, last).reshape(main.shape)


def _conditions(field: str, sizes: list[int | None]) -> list[str]:
    fixed = math.prod(size or 1 for size in sizes)
    return [f"{field}%{fixed}==0", f"{field}>0"] if None in sizes else [f"{field}=={fixed}"]


def _sizes(sizes: list[int | None], total: int) -> list[int]:
    """The first that is not fixed takes up the rest."""
    result = [size or 1 for size in sizes]
    if None in sizes:
        result[sizes.index(None)] = total // math.prod(result)
    return result
