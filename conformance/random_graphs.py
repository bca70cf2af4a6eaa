#!/usr/bin/env python3
"""Compare Foresee with ONNX Runtime on seeded random graphs.

ONNX's node cases test operators alone. These graphs test what happens between them: views of views, mixed
layouts, shared values and fusion. A failure replays with `--first SEED --count 1 --show`.
"""

import argparse
import random
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from runners import Array, CommandLine, Interpreter, Refused, Runner

OPSET = 21
MAX_ELEMENTS = 4000

onnxruntime.set_default_logger_severity(4)


class Graph:
    """Grows a node at a time. ONNX Runtime evaluates each, and a node that it refuses is left out."""

    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        spatial = [self.rng.randint(3, 8) for _ in range(self.rng.choice([1, 2, 2, 2, 3]))]
        self.values = {"x": self.noise([self.rng.choice([1, 1, 2]), self.rng.choice([2, 4, 6]), *spatial])}
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, Array] = {}

    def noise(self, shape: list[int]) -> Array:
        return self.numbers.standard_normal(shape, dtype=np.float32)

    def constant(self, array: Array | list[int]) -> str:
        name = f"c{len(self.constants)}"
        self.constants[name] = np.array(array, np.int64) if isinstance(array, list) else array
        return name

    def weights(self, *shape: int) -> str:
        return self.constant(self.noise(list(shape)) / np.float32(2))

    def model(self, nodes: list[onnx.NodeProto], inputs: list[str], outputs: list[str]) -> onnx.ModelProto:
        used = {name for node in nodes for name in node.input}
        graph = helper.make_graph(
            nodes,
            "random",
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, self.values[name].shape) for name in inputs],
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs],
            [numpy_helper.from_array(array, name) for name, array in self.constants.items() if name in used],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10)

    def add(self, op: str, inputs: list[str], **attributes: Any) -> None:
        node = helper.make_node(op, inputs, [f"v{len(self.values)}"], **attributes)
        feeds = {name: self.values[name] for name in inputs if name in self.values}
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            model = self.model([node], list(feeds), list(node.output)).SerializeToString()
            (result,) = onnxruntime.InferenceSession(model, options).run(None, feeds)
        except Exception as error:
            if "ONNXRuntimeError" in str(error):
                return
            raise
        if 0 < result.size <= MAX_ELEMENTS and result.ndim > 0 and np.abs(result).max() < 1e3:
            self.nodes.append(node)
            self.values[node.output[0]] = result

    def each(self, count: int, *choices: int) -> list[int]:
        return [self.rng.choice(choices) for _ in range(count)]

    def divisor(self, number: int) -> int:
        return self.rng.choice([k for k in range(1, number + 1) if number % k == 0])


def convolve(g: Graph, x: str, shape: list[int]) -> None:
    rank = len(shape) - 2
    if not 1 <= rank <= 3:
        return
    groups, each, kernel = g.rng.choice([1, g.divisor(shape[1])]), g.rng.randint(1, 3), g.each(rank, 1, 1, 2, 3, 4)
    window = {
        "strides": g.each(rank, 1, 1, 2, 3),
        "pads": g.each(2 * rank, 0, 0, 1),
        "dilations": g.each(rank, 1, 1, 2),
    }
    bias = g.rng.choice(["", g.weights(groups * each)])
    if g.rng.random() < 0.6:
        g.add("Conv", [x, g.weights(groups * each, shape[1] // groups, *kernel), bias], group=groups, **window)
    else:
        extra = [g.rng.randrange(stride) for stride in window["strides"]]
        g.add(
            "ConvTranspose", [x, g.weights(shape[1], each, *kernel), bias], group=groups, output_padding=extra, **window
        )


def pool(g: Graph, x: str, shape: list[int]) -> None:
    rank = len(shape) - 2
    if not 1 <= rank <= 3 or min(shape[2:]) < 3:
        return
    op = g.rng.choice(["MaxPool", "AveragePool"])
    extra = {"count_include_pad": g.rng.randint(0, 1)} if op == "AveragePool" else {}
    window = {"kernel_shape": g.each(rank, 2, 3), "strides": g.each(rank, 1, 2), "pads": g.each(2 * rank, 0, 1)}
    g.add(op, [x], ceil_mode=g.rng.randint(0, 1), **window, **extra)


def normalize(g: Graph, x: str, shape: list[int]) -> None:
    axis, op = g.rng.randrange(len(shape)), g.rng.choice(["Softmax", "LogSoftmax", "Batch", "Layer", "Instance"])
    if op in ("Softmax", "LogSoftmax"):
        g.add(op, [x], axis=axis)
    elif op == "Layer":
        g.add("LayerNormalization", [x, g.weights(*shape[axis:]), g.weights(*shape[axis:])], axis=axis, epsilon=0.5)
    elif len(shape) > 2:
        parameters = [g.weights(shape[1]), g.weights(shape[1])]
        if op == "Batch":
            parameters += [g.weights(shape[1]), g.constant(np.abs(g.noise([shape[1]])))]
        g.add(f"{op}Normalization", [x, *parameters], epsilon=0.5)


def elementwise(g: Graph, x: str, shape: list[int]) -> None:
    others = [name for name, value in g.values.items() if value.ndim == len(shape)]
    other = g.rng.choice([*others, g.weights(*[g.rng.choice([1, extent]) for extent in shape]), g.weights(1)])
    if g.rng.random() < 0.3:
        g.add(g.rng.choice(["Relu", "Tanh", "Sigmoid", "Gelu", "HardSwish", "Neg"]), [x])
    else:
        g.add(g.rng.choice(["Add", "Mul", "Sub", "Max"]), g.rng.sample([x, other], 2))


def rearrange(g: Graph, x: str, shape: list[int]) -> None:
    if g.rng.random() < 0.5:
        g.add("Transpose", [x], perm=g.rng.sample(range(len(shape)), len(shape)))
        return
    rest, extents = int(np.prod(shape)), []
    for _ in range(g.rng.randint(1, 3)):
        extents.append(g.divisor(rest))
        rest //= extents[-1]
    g.add("Reshape", [x, g.constant([*extents, -1])])


def move(g: Graph, x: str, shape: list[int]) -> None:
    axis = g.rng.randrange(len(shape))
    extent = shape[axis]
    match g.rng.randrange(6):
        case 0:
            bounds = [
                g.rng.randint(-extent, extent),
                g.rng.choice([-99, 99, -1, 2]),
                axis,
                g.rng.choice([1, 2, -1, -2]),
            ]
            g.add("Slice", [x, *(g.constant([bound]) for bound in bounds)])
        case 1:
            g.add("Concat", [x, g.rng.choice([x, *g.values]), g.weights(*shape)][: g.rng.randint(2, 3)], axis=axis)
        case 2:
            mode = g.rng.choice(["constant", "reflect", "edge"])
            g.add("Pad", [x, g.constant(g.each(2, 0, 1, 2, -1)), "", g.constant([axis])], mode=mode)
        case 3:
            g.add("Tile", [x, g.constant(g.each(len(shape), 1, 1, 2))])
        case 4:
            g.add(
                "Gather",
                [x, g.constant(g.numbers.integers(-extent, extent, g.each(g.rng.randint(0, 2), 1, 3)))],
                axis=axis,
            )
        case _ if len(shape) == 4:
            scales = np.array([1, 1, *(g.rng.choice([0.5, 1.5, 2]) for _ in range(2))], np.float32)
            coordinates = g.rng.choice(["asymmetric", "half_pixel"])
            mode = g.rng.choice(["nearest", "linear", "cubic"])
            if list(scales[2:] * shape[2:] >= np.add(shape[2:], 1)) != [False, False]:
                g.add("Resize", [x, "", g.constant(scales)], mode=mode, coordinate_transformation_mode=coordinates)


def contract(g: Graph, x: str, shape: list[int]) -> None:
    match g.rng.randrange(4):
        case 0:
            axes = g.constant(g.rng.sample(range(len(shape)), g.rng.randint(1, len(shape))))
            g.add(g.rng.choice(["ReduceMean", "ReduceMax", "ReduceSum"]), [x, axes], keepdims=g.rng.randint(0, 1))
        case 1:
            g.add("MatMul", [x, g.weights(shape[-1], g.rng.randint(1, 5))])
        case 2 if len(shape) > 1:
            g.add("Transpose", [x], perm=[*range(len(shape) - 2), len(shape) - 1, len(shape) - 2])
            g.add("MatMul", [x, list(g.values)[-1]])
        case _:
            labels = "abcdefgh"[: len(shape)]
            kept = "".join(g.rng.sample(labels, g.rng.randint(1, len(labels))))
            g.add("Einsum", [x, x], equation=f"{labels},{labels[:-1]}z->{kept}")


STEPS: list[Callable[[Graph, str, list[int]], None]] = [
    convolve,
    pool,
    normalize,
    elementwise,
    rearrange,
    move,
    contract,
]


def check(seed: int, runner: Runner, show: bool) -> str | None:
    """What went wrong with this seed's graph, if anything did."""
    g = Graph(seed)
    while len(g.nodes) < 10:
        x = list(g.values)[-1] if g.rng.random() < 0.85 else g.rng.choice(list(g.values))
        g.rng.choices(STEPS, [3, 1, 2, 4, 3, 3, 2])[0](g, x, list(g.values[x].shape))
    used = {name for node in g.nodes for name in node.input}
    outputs = [name for name in g.values if name not in used or g.rng.random() < 0.05]
    model = g.model(g.nodes, ["x"], outputs)
    if show:
        print(onnx.printer.to_text(model))
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder) / "random.onnx")
        try:
            results = runner.run(Path(folder) / "random.onnx", {"x": g.values["x"]}, len(outputs))
        except (Refused, RuntimeError) as error:
            return str(error)
    for name, result in zip(outputs, results, strict=True):
        expected = g.values[name]
        if result.shape != expected.shape:
            return f"{name} is {result.shape}, not {expected.shape}"
        if not np.allclose(result, expected, rtol=1e-3, atol=2e-4 * max(1, np.abs(expected).max())):
            return f"{name} is off by {np.abs(result - expected).max():.3g}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    built = Path(__file__).resolve().parent.parent / "target/debug/examples/interpret"
    parser.add_argument("--interpreter", type=Path, default=built, help="the built example")
    parser.add_argument("--cli", type=Path, help="run through this foresee binary instead of the interpreter")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=200, help="how many graphs")
    parser.add_argument("--show", action="store_true", help="print each graph")
    arguments = parser.parse_args()
    runner: Runner = CommandLine(arguments.cli) if arguments.cli else Interpreter(arguments.interpreter)
    failures = 0
    for seed in range(arguments.first, arguments.first + arguments.count):
        if fault := check(seed, runner, arguments.show):
            failures += 1
            print(f"seed {seed}: {fault}", file=sys.stderr)
    print(f"{arguments.count - failures} of {arguments.count} graphs match ONNX Runtime")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
