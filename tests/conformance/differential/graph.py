"""A graph as plain data, as text and as an ONNX model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper
from runners import Array

DType = np.dtype[Any]

BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
HALVES: list[DType] = [np.dtype(np.float16), BFLOAT16]


def is_float(dtype: DType) -> bool:
    # NumPy does not count bfloat16 among its floats.
    return dtype.kind == "f" or dtype == BFLOAT16


@dataclass(frozen=True)
class Node:
    op: str
    """One of another domain than ONNX's stands after that domain and a dot."""
    inputs: tuple[str, ...]
    """An optional input that is left out has the empty name."""
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]

    def proto(self) -> onnx.NodeProto:
        attributes = {
            name: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            for name, value in self.attributes.items()
        }
        domain, _, name = self.op.rpartition(".")
        return helper.make_node(name, self.inputs, self.outputs, domain=domain, **attributes)

    def renamed(self, prefix: str) -> "Node":
        inputs = tuple(name and prefix + name for name in self.inputs)
        return replace(self, inputs=inputs, outputs=tuple(prefix + name for name in self.outputs))

    def __str__(self) -> str:
        arguments = [name or "_" for name in self.inputs]
        for name, value in self.attributes.items():
            arguments.append(f"{name}={array_text(value) if isinstance(value, np.ndarray) else value}")
        return f"{', '.join(self.outputs)} = {self.op}({', '.join(arguments)})"


@dataclass(frozen=True)
class Value:
    """What a tensor of a graph should hold."""

    dtype: DType
    """Its type in the file."""
    plain: Array
    """ONNX Runtime's result. A half type is held unrounded in float32, as Foresee holds it."""
    precise: Array
    """The result when all floats are float64."""


@dataclass(frozen=True)
class Graph:
    opset: int
    nodes: tuple[Node, ...]
    sources: Mapping[str, Array]
    """The inputs and the initializers."""
    constants: frozenset[str]
    """The names of the initializers."""
    outputs: tuple[str, ...]
    bad_index: bool = False
    """An index is out of range, so the right result is an error."""

    def inputs(self) -> dict[str, Array]:
        return {name: array for name, array in self.sources.items() if name not in self.constants}

    def pruned(self) -> "Graph":
        """The graph without what no output depends on."""
        needed = set(self.outputs)
        nodes: list[Node] = []
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs) - self.sources.keys():
                nodes.insert(0, node)
                needed.update(node.inputs)
        sources = {name: array for name, array in self.sources.items() if name in needed}
        return replace(self, nodes=tuple(nodes), sources=sources, constants=self.constants & needed)

    def __str__(self) -> str:
        sources = [
            f"{name} = {'constant ' * (name in self.constants)}{array_text(array)}"
            for name, array in self.sources.items()
        ]
        return "; ".join([f"opset {self.opset}", *sources, *map(str, self.nodes), f"return {', '.join(self.outputs)}"])


@dataclass(frozen=True)
class Sample:
    """A graph, and the value of each of its tensors."""

    graph: Graph
    values: Mapping[str, Value]


def array_text(array: Array) -> str:
    elements = f" {{{', '.join(map(str, array.flat))}}}" if array.size <= 12 else ""
    return f"{array.dtype}{list(array.shape)}{elements}"


def port(name: str, dtype: DType, shape: Sequence[int]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


def model_of(graph: onnx.GraphProto, opset: int) -> onnx.ModelProto:
    others = [helper.make_opsetid(domain, 1) for domain in sorted({node.domain for node in graph.node} - {""})]
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset), *others], ir_version=10)


def side_by_side(samples: Sequence[Sample]) -> tuple[onnx.ModelProto, dict[str, Array]]:
    """One model that holds graphs of one opset, and its inputs. Its outputs are each graph's, in order."""
    whole = helper.make_graph([], "random", [], [])
    inputs = {}
    for number, sample in enumerate(samples):
        graph = sample.graph
        prefix = f"g{number}_" if len(samples) > 1 else ""
        whole.node.extend(node.renamed(prefix).proto() for node in graph.nodes)
        for name, array in graph.sources.items():
            if name in graph.constants:
                whole.initializer.append(numpy_helper.from_array(array, prefix + name))
            else:
                whole.input.append(port(prefix + name, array.dtype, array.shape))
                inputs[prefix + name] = array
        for name in graph.outputs:
            whole.output.append(port(prefix + name, sample.values[name].dtype, sample.values[name].plain.shape))
    return model_of(whole, samples[0].graph.opset), inputs
