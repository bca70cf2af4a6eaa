#!/usr/bin/env python3
"""Compare Foresee with ONNX Runtime on quantized graphs.

Each seed makes one node of every quantized operator. Sums of integers must be equal, and a requantized value may be one
step off in a few places, where a rounding tips. Each seed also has ONNX Runtime quantize a small network in one of its
ways. Foresee's result may then be at most 1.25 times as far from the float network's as ONNX Runtime's is.
"""

import argparse
import itertools
import logging
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime import quantization
from quantized_draws import DRAWS, Draw, Node
from runners import Array, CommandLine, Interpreter, Runner

Arrays = dict[str, Array]
ROOT = Path(__file__).resolve().parents[2]
MAX_DISTANCE = 1.25
TYPES = (quantization.QuantType.QUInt8, quantization.QuantType.QInt8)
FORMATS = (quantization.QuantFormat.QDQ, quantization.QuantFormat.QOperator, None)
WAYS = list(itertools.product((True, False), TYPES, FORMATS))


def model_of(nodes: list[onnx.NodeProto], ports: Arrays, constants: Arrays, outputs: list[str]) -> onnx.ModelProto:
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in ports.items()
    ]
    initializers = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "graph", inputs, [onnx.ValueInfoProto(name=it) for it in outputs], initializers)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def side_by_side(drawn: dict[str, Node]) -> tuple[onnx.ModelProto, Arrays]:
    """One model with all of the `drawn` nodes, and its inputs."""
    nodes = []
    ports: Arrays = {}
    constants: Arrays = {}
    for operator, node in drawn.items():
        names = ["" if array is None else f"{operator}.x{k}" for k, array in enumerate(node.inputs)]
        for k, (name, array) in enumerate(zip(names, node.inputs, strict=True)):
            if name:
                (ports if k in node.ports else constants)[name] = np.asarray(array)
        domain, _, op_type = operator.rpartition(".")
        outputs = [f"{operator}.y{k}" for k in range(node.outputs)]
        nodes.append(helper.make_node(op_type, names, outputs, domain=domain, **node.attributes))
    return model_of(nodes, ports, constants, [name for node in nodes for name in node.output]), ports


def expected(model: onnx.ModelProto, ports: Arrays) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, ports)


def agree(ours: Array, theirs: Array) -> bool:
    if ours.shape != theirs.shape:
        return False
    errors = np.abs(ours.astype(np.float64) - theirs)
    if theirs.dtype.kind == "f":
        return bool(errors.max() <= 1e-4 * np.abs(theirs).max())
    if theirs.dtype == np.int32:
        return not errors.any()
    return bool(errors.max() <= 1 and errors.sum() <= 1 + 0.02 * errors.size)


def faults_of_nodes(runner: Runner, seed: int, folder: Path) -> list[str]:
    model, ports = side_by_side({name: make(Draw([seed, k])) for k, (name, make) in enumerate(DRAWS.items())})
    onnx.save(model, folder / "nodes.onnx")
    ours = runner.run(folder / "nodes.onnx", ports, len(model.graph.output))
    results = zip(model.graph.output, ours, expected(model, ports), strict=True)
    return [output.name for output, own, other in results if not agree(own, other)]


def float_network(rng: np.random.Generator) -> tuple[onnx.ModelProto, Arrays]:
    """A stem, a pool, an inverted residual block, a concatenation and a classifier."""
    nodes: list[onnx.NodeProto] = []
    constants: Arrays = {}

    def add(op_type: str, *inputs: Any, **attributes: Any) -> str:
        names = [it if isinstance(it, str) else f"w{len(nodes)}.{k}" for k, it in enumerate(inputs)]
        constants.update({name: it for name, it in zip(names, inputs, strict=True) if name is not it})
        nodes.append(helper.make_node(op_type, names, [f"t{len(nodes)}"], f"n{len(nodes)}", **attributes))
        return str(nodes[-1].output[0])

    def weights(*shape: int) -> tuple[Array, Array]:
        values = rng.standard_normal(shape) / np.prod(shape[1:]) ** 0.5
        return values.astype(np.float32), (rng.standard_normal(shape[0]) / 4).astype(np.float32)

    stem = add("Relu", add("Conv", "x", *weights(16, 3, 3, 3), pads=[1] * 4, strides=[2, 2]))
    pooled = add("MaxPool", stem, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    wide = add("Clip", add("Conv", pooled, *weights(48, 16, 1, 1)), np.array(0, "f"), np.array(6, "f"))
    mixed = add("Relu", add("Conv", wide, *weights(48, 1, 3, 3), pads=[1] * 4, group=48))
    block = add("Add", add("Conv", mixed, *weights(16, 48, 1, 1)), pooled)
    joined = add("Concat", block, add("Conv", block, *weights(18, 16, 3, 3), pads=[1] * 4), axis=1)
    scores = add("Gemm", add("Flatten", add("GlobalAveragePool", joined)), *weights(100, 34), transB=1)
    ports = {"x": rng.standard_normal((2, 3, 30, 34)).astype(np.float32)}
    return onnx.shape_inference.infer_shapes(model_of(nodes, ports, constants, [scores])), ports


class Calibration:
    def __init__(self, ports: Arrays) -> None:
        self.pending = [ports]

    def get_next(self) -> Arrays | None:
        return self.pending.pop() if self.pending else None


def faults_of_network(runner: Runner, seed: int, folder: Path) -> list[str]:
    by_channel, kind, form = WAYS[seed % len(WAYS)]
    model, ports = float_network(np.random.default_rng(seed))
    source, path = folder / "float.onnx", folder / "quantized.onnx"
    onnx.save(model, source)
    if form is None:
        quantization.quantize_dynamic(source, path, weight_type=TYPES[0])
    else:
        # ONNX Runtime's QLinearConv takes one zero point for all channels.
        options = {"activation_type": kind, "weight_type": TYPES[1] if by_channel else kind, "per_channel": by_channel}
        quantization.quantize_static(source, path, Calibration(ports), quant_format=form, reduce_range=True, **options)
    exact = expected(model, ports)[0]
    ours, theirs = (
        np.linalg.norm(it[0] - exact) for it in (runner.run(path, ports, 1), expected(onnx.load(path), ports))
    )
    return [] if ours <= MAX_DISTANCE * theirs else [f"the network ({form}, {kind}): {ours} against {theirs}"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--interpreter", type=Path, default=ROOT / "target/debug/examples/interpret")
    parser.add_argument("--cli", type=Path, help="run through this foresee binary instead of the interpreter")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=len(WAYS), help="how many seeds")
    arguments = parser.parse_args()
    runner: Runner = CommandLine(arguments.cli) if arguments.cli else Interpreter(arguments.interpreter)
    logging.disable(logging.WARNING)
    failures = 0
    for seed in range(arguments.first, arguments.first + arguments.count):
        for faults_of in (faults_of_nodes, faults_of_network):
            with tempfile.TemporaryDirectory() as folder:
                for fault in faults_of(runner, seed, Path(folder)):
                    print(f"seed {seed}: {fault}")
                    failures += 1
    print(f"{arguments.count} seeds, {failures} failures")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
