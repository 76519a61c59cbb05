"""The cases that the onnx package has for single nodes. Its later releases make them on the spot, and ship no files."""

import dataclasses
import functools
import warnings

import numpy
import onnx
from onnx.backend.test.case.node import collect_testcases


@dataclasses.dataclass
class NodeCase:
    model: onnx.ModelProto
    inputs: list
    outputs: list


def _arrays(values):
    return [onnx.numpy_helper.to_array(one) if isinstance(one, onnx.TensorProto) else one for one in values]


@functools.cache
def node_cases():
    """By name, without those that spell another out in primitives."""
    numpy.random.seed(0)
    with warnings.catch_warnings(), numpy.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        found = [one for one in collect_testcases(None) if "expanded" not in one.name]
    return {one.name.removeprefix("test_"): NodeCase(one.model, *map(_arrays, one.data_sets[0])) for one in found}
