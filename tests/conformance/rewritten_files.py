#!/usr/bin/env python3
"""Rewrites networks, and checks each result with `onnx.checker` and against its original under ONNX Runtime.

The search's choice is kept even if it is no faster, so that there is something to check. With no files it takes small
networks of its own, made to invite many kinds of rule, under an old and a new opset.
"""

import argparse
import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

MAX_ERROR = 1e-4
DIMS = {"batch": 1, "sequence": 128}


class Builder:
    def __init__(self, shape: list[int]) -> None:
        self.shape, self.rng = shape, np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def weight(self, *shape: int, mean: float = 0) -> str:
        values = mean + self.rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]) if len(shape) > 1 else 25)
        self.weights.append(numpy_helper.from_array(values.astype(np.float32), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def op(self, name: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(name, inputs, [f"v{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def conv(self, x: str, inputs: int, outputs: int, size: int, groups: int = 1, stride: int = 1) -> str:
        weights = self.weight(outputs, inputs // groups, size, size), self.weight(outputs)
        return self.op("Conv", x, *weights, pads=[size // 2] * 4, group=groups, strides=[stride] * 2)

    def model(self, opset: int, *outputs: str) -> onnx.ModelProto:
        ports = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs]
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.shape)
        graph = helper.make_graph(self.nodes, "small", [x], ports, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)


def small_models(opset: int) -> Iterator[tuple[str, onnx.ModelProto]]:
    b = Builder([1, 16, 20, 20])
    normed = b.op("BatchNormalization", b.conv("x", 16, 16, 3), *(b.weight(16, mean=mean) for mean in (1, 0, 0, 1)))
    yield "chain", b.model(opset, b.conv(b.op("Relu", normed), 16, 8, 3))

    b = Builder([1, 96, 28, 28])
    branches = [b.op("Relu", b.conv("x", 96, outputs, size, stride=2)) for outputs, size in [(5, 3), (4, 3), (6, 3)]]
    yield "parallel", b.model(opset, *(b.op("Softplus", branch) for branch in branches))

    b = Builder([2, 32, 30, 30])
    pooled = b.op("AveragePool", "x", kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1)
    mixed = b.op("Add", b.op("Add", b.conv("x", 32, 32, 3, groups=32), pooled), "x")
    summed = b.op("Add", b.conv(mixed, 32, 32, 3), b.conv(mixed, 32, 32, 1))
    joined = b.op("Concat", b.conv(summed, 32, 7, 1), b.conv(summed, 32, 9, 1), axis=1)
    yield "branches", b.model(opset, b.conv(joined, 16, 16, 3, groups=8), mixed)

    b = Builder([2, 40, 96])
    q, k, v = (b.op("Add", b.op("MatMul", "x", b.weight(96, 10)), b.weight(10)) for _ in range(3))
    scores = b.op("Mul", b.op("MatMul", q, b.op("Transpose", k, perm=[0, 2, 1])), b.weight(1, mean=0.3))
    attended = b.op("Flatten", b.op("MatMul", b.op("Softmax", scores, axis=2), v), axis=2)
    wide = b.op("Gemm", attended, b.weight(300, 10), b.weight(300), transB=1)
    yield "attention", b.model(opset, b.op("MatMul", wide, b.weight(300, 3)), b.op("Cast", b.op("Shape", k), to=1))


def run(path: Path, shapes: dict[str, list[int]]) -> list[Any]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session, rng, inputs = onnxruntime.InferenceSession(path, options), np.random.default_rng(0), {}
    for port in session.get_inputs():
        shape, is_float = shapes[port.name], port.type == "tensor(float)"
        values = (
            rng.normal(size=shape)
            if is_float
            else np.ones(shape)
            if "mask" in port.name
            else rng.integers(5, 999, shape)
        )
        inputs[port.name] = values.astype(np.float32 if is_float else np.int64)
    outputs: list[Any] = session.run(None, inputs)
    return outputs


def check(path: Path, output: Path, time: str) -> dict[str, Any]:
    original = onnx.load(path, load_external_data=False).graph
    axes = {port.name: port.type.tensor_type.shape.dim for port in original.input}
    shapes = {name: [axis.dim_value or DIMS[axis.dim_param] for axis in own] for name, own in axes.items()}
    dims = {f"--dim={axis.dim_param}={DIMS[axis.dim_param]}" for own in axes.values() for axis in own if axis.dim_param}
    command = [os.environ.get("FORESEE", "foresee"), "rewrite", str(path), "-o", str(output), "--json", *dims]
    command += ["--force", "--confirm-time", "0s", "--time", time]
    done = subprocess.run(command, capture_output=True, text=True)
    report = json.loads(done.stdout) if done.returncode == 0 else None
    if report is None or report["applied"] != report["proposed"]:
        raise SystemExit(f"{path}: {done.stderr}")
    onnx.checker.check_model(output, full_check=True)
    pairs = zip(run(path, shapes), run(output, shapes), strict=True)
    error = max(float(np.linalg.norm(actual - expected) / np.linalg.norm(expected)) for expected, actual in pairs)
    # Each keeps its inputs and attributes, unless it only made a constant.
    kept = {node.output[0]: node for node in onnx.load(output, load_external_data=False).graph.node}
    foreign = [node for node in original.node if node.op_type in ("BatchNormalization", "Erf", "Softmax", "Softplus")]
    form = [
        [(n.op_type, n.input, n.attribute) for n in nodes] for nodes in (foreign, [kept[n.output[0]] for n in foreign])
    ]
    if not error <= MAX_ERROR or form[0] != form[1]:
        raise SystemExit(f"{path}: the error is {error}, or an operator that no rule knows has changed")
    moves = sum(rule["count"] for rule in report["applied"])
    return {"network": path.stem, "moves": moves, "error": error, "search_seconds": report["search_seconds"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="ONNX files with their weights")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--time", default="40s", help="for each search")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    files, moves = list(arguments.files), 0
    for opset in () if files else (9, 18):
        for name, model in small_models(opset):
            files.append(arguments.work / f"{name}{opset}.onnx")
            onnx.save(model, files[-1])
    for path in files:
        result = check(path, arguments.work / "rewritten.onnx", arguments.time)
        print(json.dumps(result), flush=True)
        moves += result["moves"]
    if not arguments.files and moves == 0:
        raise SystemExit("nothing was rewritten, so nothing was checked")


if __name__ == "__main__":
    main()
