"""A seed's model of nested branches, loops, functions and sequences.

Every statement maps a float matrix of one shape to another, so statements nest and follow each other freely. They read
earlier values from the graphs around them, and inner graphs reuse the names of their siblings.
"""

import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from runners import Array

DOMAIN = "local"
MAX_DEPTH = 3


def declared(name: str, dtype: int = TensorProto.FLOAT, shape: Sequence[int] | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, dtype, shape)


class Block:
    """The nodes of one graph or function."""

    def __init__(self, program: "Program", depth: int, visible: list[str], has_scale: bool = False) -> None:
        self.program = program
        self.rng = program.rng
        self.depth = depth
        self.visible = list(visible)
        """The matrices that it may read."""
        self.has_scale = has_scale
        """Whether it lies in a function, whose attribute `scale` it may refer to."""
        self.nodes: list[onnx.NodeProto] = []

    def several(self, op: str, inputs: Sequence[str], outputs: int, **attributes: Any) -> list[str]:
        names = [f"v{self.depth}_{len(self.nodes)}_{k}" for k in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        return names

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.several(op, inputs, 1, **attributes)[0]

    def constant(self, value: Any, dtype: Any = np.int64) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def inner(self, *matrices: str) -> "Block":
        return Block(self.program, self.depth + 1, [*self.visible, *matrices], self.has_scale)

    def graph(self, inputs: list[onnx.ValueInfoProto], outputs: list[onnx.ValueInfoProto]) -> onnx.GraphProto:
        return helper.make_graph(self.nodes, "body", inputs, outputs)

    def statements(self, x: str) -> str:
        for _ in range(self.rng.randint(1, 2)):
            nested = STRUCTURES if self.depth < MAX_DEPTH and self.rng.random() < 0.9 - 0.25 * self.depth else [plain]
            x = self.rng.choice(nested)(self, x)
            self.visible.append(x)
        return x


def plain(block: Block, x: str) -> str:
    columns = block.program.shape[1]
    match block.rng.randrange(4):
        case 0:
            weights = block.program.arrays.standard_normal([columns, columns]) / columns
            return block.add("Gemm", x, block.constant(weights, np.float32), transB=1)
        case 1 if block.has_scale:
            y = block.add("LeakyRelu", x)
            reference = onnx.AttributeProto(name="alpha", ref_attr_name="scale", type=onnx.AttributeProto.FLOAT)
            block.nodes[-1].attribute.append(reference)
            return y
        case _:
            return block.add(
                "Tanh", block.add(block.rng.choice(["Add", "Sub", "Mul"]), x, block.rng.choice(block.visible))
            )


def extent(block: Block, x: str, axis: int) -> str:
    return block.add("Gather", block.add("Shape", x), block.constant(axis))


def branch(block: Block, x: str) -> str:
    condition = block.add("Less", extent(block, x, block.rng.randrange(2)), block.constant(block.rng.randint(1, 6)))
    branches = {}
    for name in ("then_branch", "else_branch"):
        inner = block.inner()
        branches[name] = inner.graph([], [declared(inner.statements(x))])
    return block.add("If", condition, **branches)


def loop_inputs(depth: int, state: onnx.ValueInfoProto) -> list[onnx.ValueInfoProto]:
    return [declared(f"i{depth}", TensorProto.INT64, []), declared(f"go{depth}", TensorProto.BOOL, []), state]


def loop(block: Block, x: str) -> str:
    """It ends by its count or by its condition, and the mean of all its passes is added to the last."""
    depth = block.depth
    inner = block.inner(f"state{depth}")
    counted = inner.add("Add", f"state{depth}", inner.add("Cast", f"i{depth}", to=TensorProto.FLOAT))
    state = inner.statements(counted)
    go_on = inner.add("Less", f"i{depth}", inner.constant(block.rng.randint(0, 3)))
    outputs = [declared(go_on, TensorProto.BOOL, []), declared(state), declared(inner.add("Neg", state))]
    body = inner.graph(loop_inputs(depth, declared(f"state{depth}")), outputs)
    count = block.rng.choice(["", block.constant(2), extent(block, x, 0)])
    last, every = block.several("Loop", [count, block.constant(True, bool), x], 2, body=body)
    return block.add("Add", last, block.add("ReduceMean", every, axes=[0], keepdims=0))


def scan(block: Block, x: str) -> str:
    """It goes over the rows or the columns, and collects a matrix's first of those at each."""
    depth = block.depth
    axis = block.rng.randrange(2)
    inner = block.inner(f"state{depth}")
    line = inner.add("Unsqueeze", f"line{depth}", inner.constant([axis]))
    state = inner.statements(inner.add("Add", f"state{depth}", line))
    first = inner.add("Gather", state, inner.constant(0), axis=axis)
    shape = block.program.shape
    outputs = [declared(state, shape=shape), declared(first, shape=[shape[1 - axis]])]
    body = inner.graph([declared(f"state{depth}"), declared(f"line{depth}")], outputs)
    last, collected = block.several(
        "Scan",
        [block.rng.choice(block.visible), x],
        2,
        body=body,
        num_scan_inputs=1,
        scan_input_axes=[axis - block.rng.choice([0, 2])],
        scan_output_axes=[axis - block.rng.choice([0, 2])],
        scan_input_directions=[block.rng.randrange(2)],
        scan_output_directions=[block.rng.randrange(2)],
    )
    return block.add("Sub", last, collected)


def call(block: Block, x: str) -> str:
    functions = block.program.functions
    inner = Block(block.program, block.depth + 1, ["a", "b"], has_scale=True)
    result = inner.statements("a")
    default = [helper.make_attribute("scale", 0.5)]
    name = f"f{len(functions)}"
    functions.append(
        helper.make_function(DOMAIN, name, ["a", "b"], [result], inner.nodes, OPSETS, attribute_protos=default)
    )
    for _ in range(block.rng.randint(1, 2)):
        x = block.add(name, x, block.rng.choice(block.visible), domain=DOMAIN, scale=block.rng.choice([None, -0.25]))
    return x


def shuffled(block: Block, x: str) -> str:
    """The last part of a split moves to another place."""
    axis = block.rng.randrange(2)
    size = block.program.shape[axis]
    split = block.rng.choice([[], [block.constant(2)], [block.constant([size // 2, size - size // 2])]])
    keeps = 1 if split else block.rng.randrange(2)
    parts = block.add("SplitToSequence", x, *split, axis=axis, keepdims=keeps)
    last = block.add("Sub", block.add("SequenceLength", parts), block.constant(1))
    moved = block.add("SequenceAt", parts, block.rng.choice([last, block.constant(-1)]))
    rest = block.add("SequenceErase", parts, *block.rng.choice([[], [last]]))
    parts = block.add("SequenceInsert", rest, moved, block.constant(0))
    return block.add("ConcatFromSequence", parts, axis=axis, new_axis=1 - keeps)


def mapped(block: Block, x: str) -> str:
    # ONNX Runtime writes each SequenceMap out under the same names, and then refuses a model that has two.
    if block.program.has_map or block.has_scale:
        return plain(block, x)
    block.program.has_map = True
    inner = block.inner(f"item{block.depth}")
    body = inner.graph([declared(f"item{block.depth}")], [declared(inner.statements(f"item{block.depth}"))])
    results = block.add("SequenceMap", block.add("SequenceConstruct", x, block.rng.choice(block.visible)), body=body)
    return block.add("ReduceMean", block.add("ConcatFromSequence", results, axis=-1, new_axis=1), axes=[2], keepdims=0)


def appended(block: Block, x: str) -> str:
    """A loop that grows a list, as TorchScript writes one."""
    depth = block.depth
    inner = block.inner()
    row = inner.add("Gather", inner.statements(x), f"i{depth}")
    grown = inner.add("SequenceInsert", f"list{depth}", row)
    as_list = helper.make_tensor_sequence_value_info
    outputs = [
        declared(inner.add("Identity", f"go{depth}"), TensorProto.BOOL, []),
        as_list(grown, TensorProto.FLOAT, None),
    ]
    body = inner.graph(loop_inputs(depth, as_list(f"list{depth}", TensorProto.FLOAT, None)), outputs)
    rows = block.add("Loop", extent(block, x, 0), block.constant(True, bool), block.add("SequenceEmpty"), body=body)
    return block.add("ConcatFromSequence", rows, axis=0, new_axis=1)


def optional(block: Block, x: str) -> str:
    held = block.add("Optional", x)
    weight = block.add("Cast", block.add("OptionalHasElement", held), to=TensorProto.FLOAT)
    return block.add("Mul", block.add("OptionalGetElement", held), weight)


STRUCTURES: list[Callable[[Block, str], str]] = [branch, loop, scan, call, shuffled, mapped, appended, optional]
OPSETS = [helper.make_opsetid("", 17), helper.make_opsetid(DOMAIN, 1)]


class Program:
    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        self.arrays = np.random.default_rng(seed)
        # Enough columns that a scan over them reads its input through windows.
        self.shape = [self.rng.randint(2, 4), self.rng.choice([2, 3, 5, 17])]
        self.has_map = False
        self.functions: list[onnx.FunctionProto] = []


def draw(seed: int) -> tuple[onnx.ModelProto, dict[str, Array]]:
    """A model with one output, and its inputs. The seeds take the structures in turn."""
    program = Program(seed)
    inputs = {name: program.arrays.standard_normal(program.shape).astype(np.float32) for name in ("x", "other")}
    block = Block(program, 0, list(inputs))
    result = block.statements(STRUCTURES[seed % len(STRUCTURES)](block, "x"))
    graph = block.graph([declared(name, shape=program.shape) for name in inputs], [declared(result)])
    return helper.make_model(graph, opset_imports=OPSETS, functions=program.functions, ir_version=10), inputs
