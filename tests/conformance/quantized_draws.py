"""Seeded nodes of every quantized operator, with scales under which few results saturate."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from runners import Array

MICROSOFT = "com.microsoft."
# ONNX Runtime's sums saturate on AVX2 if signed weights go beyond this.
SAFE_WEIGHT = 64


@dataclass
class Node:
    inputs: list[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    ports: tuple[int, ...] = (0,)
    """The inputs that are not constants."""
    outputs: int = 1


class Draw:
    """One node's choices. ONNX Runtime has no kernel for signed data with unsigned weights."""

    def __init__(self, seed: int | list[int], largest: int = 40) -> None:
        self.rng = np.random.default_rng(seed)
        self.largest = largest
        self.data_type, self.weight_type = self.pick((np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.int8))

    def pick(self, *choices: Any) -> Any:
        return choices[self.rng.integers(len(choices))]

    def size(self) -> int:
        return int(self.rng.integers(2, self.largest + 1))

    def channels(self) -> int:
        return int(self.pick(self.size(), (self.size() + 3) // 4 * 4))

    def floats(self, *shape: int) -> Array:
        return (self.rng.integers(-300, 400, shape) / 100).astype(np.float32)

    def integers(self, dtype: Any, *shape: int) -> Array:
        return self.rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)

    def scale(self, size: float, *shape: int) -> Array:
        return (size * self.rng.integers(700, 1400, shape) / 1000).astype(np.float32)

    def zero(self, dtype: Any, *shape: int) -> Array:
        return (self.rng.integers(-20, 21, shape) + (128 if dtype == np.uint8 else 0)).astype(dtype)

    def coding(self, size: float = 0.03) -> list[Array]:
        return [self.scale(size), self.zero(self.data_type)]

    def data(self, *shape: int) -> list[Array]:
        return [self.integers(self.data_type, *shape), *self.coding()]

    def weights(self, shape: tuple[int, ...], outputs: int, terms: int, zeros_differ: bool = True) -> list[Array]:
        """Weights, their scale and their zero point, for results of about the data's size."""
        each = self.pick((), (outputs,))
        if self.weight_type == np.uint8:
            values = self.integers(np.uint8, *shape)
            zero = self.zero(np.uint8, *each) if zeros_differ else np.full(each, self.zero(np.uint8))
        else:
            values = self.rng.integers(-SAFE_WEIGHT, SAFE_WEIGHT + 1, shape).astype(np.int8)
            zero = np.zeros(each, np.int8)
        return [values, self.scale(0.01 / terms**0.5, *each), zero]

    def product(self) -> tuple[list[Array], list[Array]]:
        depth, columns = self.channels(), self.channels()
        return self.data(*self.pick((), (2,)), self.size(), depth), self.weights((depth, columns), columns, depth)

    def convolution(self) -> tuple[list[Array], list[Array], dict[str, Any]]:
        groups, inputs, outputs = self.pick(
            (1, self.channels(), self.channels()), (1, self.channels(), self.channels()), (self.size(), 1, 1), (2, 2, 3)
        )
        kernel = self.pick((1, 1), (3, 3), (2,), (2, 3))
        spatial = [extent + self.size() // 3 for extent in kernel]
        attributes = {
            "group": groups,
            "strides": [self.pick(1, 2)] * len(kernel),
            "pads": [self.pick(0, extent // 2) for extent in kernel * 2],
        }
        shape = (groups * outputs, inputs, *kernel)
        weights = self.weights(shape, shape[0], int(np.prod(shape[1:])), zeros_differ=False)
        return self.data(1, groups * inputs, *spatial), weights, attributes

    def bias(self, count: int) -> Any:
        return self.pick(None, self.rng.integers(-5000, 5000, count).astype(np.int32))


Maker = Callable[[Draw], Node]


def parameters(draw: Draw, shape: tuple[int, ...], dtype: Any, has_blocks: bool) -> tuple[list[Array], dict[str, int]]:
    """A scale and a zero point for a whole tensor, for each position along an axis, or for each block."""
    axis = draw.pick(0, 1)
    blocks = [(extent + 2) // 3 if k == axis else extent for k, extent in enumerate(shape)]
    forms = [((), {}), ((shape[axis],), {"axis": axis}), (blocks, {"axis": axis, "block_size": 3})]
    each, attributes = draw.pick(*forms[: 3 if has_blocks else 2])
    return [draw.scale(0.03, *each), draw.zero(dtype, *each)], attributes


def linear(is_quantizing: bool, has_blocks: bool) -> Maker:
    def node(draw: Draw) -> Node:
        shape = (draw.size(), draw.size())
        dtype = draw.pick(np.uint8, np.int8, np.uint8, np.int8, np.uint16, np.int16)
        coding, attributes = parameters(draw, shape, dtype, has_blocks)
        return Node([draw.floats(*shape) if is_quantizing else draw.integers(dtype, *shape), *coding], attributes)

    return node


def conv(draw: Draw) -> Node:
    x, weights, attributes = draw.convolution()
    return Node([*x, *weights, *draw.coding(), draw.bias(len(weights[0]))], attributes)


def conv_integer(draw: Draw) -> Node:
    x, weights, attributes = draw.convolution()
    return Node([x[0], weights[0], x[2], weights[2].reshape(-1)[0]], attributes)


def matmul(draw: Draw) -> Node:
    a, b = draw.product()
    return Node([*a, *b, *draw.coding()], ports=draw.pick((0,), (0,), (0, 3)))


def matmul_integer(draw: Draw) -> Node:
    a, b = draw.product()
    return Node([a[0], b[0], a[2], b[2]], ports=draw.pick((0,), (0, 2), (0, 1)))


def matmul_to_float(draw: Draw) -> Node:
    a, b = draw.product()
    return Node([a[0], b[0], a[1], b[1], a[2], b[2], draw.floats(b[0].shape[1])], ports=(0, 2, 4))


def dynamic_matmul(draw: Draw) -> Node:
    a, b = draw.product()
    # Values that are far from ties, which ONNX Runtime's ways to quantize break differently.
    levels = draw.rng.integers(-100, 156, a[0].shape)
    levels.flat[:2] = (-100, 155)
    return Node([(levels / 64).astype(np.float32), *b, draw.floats(b[0].shape[1])])


def gemm(draw: Draw) -> Node:
    depth, columns, is_turned = draw.channels(), draw.channels(), draw.pick(0, 1)
    b = draw.weights((columns, depth) if is_turned else (depth, columns), columns, depth)
    inputs = [*draw.data(draw.size(), depth), *b, draw.bias(columns), *draw.pick([], draw.coding())]
    return Node(inputs, {"transB": is_turned, "alpha": draw.pick(1.0, 0.5)})


def attention(draw: Draw) -> Node:
    tokens, width = draw.size(), 2 * (draw.size() // 2)
    draw.data_type = np.uint8
    x, weights = draw.data(1, tokens, width), draw.weights((width, 3 * width), 3 * width, width)
    mask = np.array([tokens - 1], np.int32)
    inputs = [x[0], weights[0], draw.floats(3 * width) / 4, x[1], weights[1], mask, x[2], weights[2]]
    return Node(inputs, {"num_heads": 2}, ports=(0, 3, 5, 6))


def embedding(draw: Draw) -> Node:
    tokens, width = draw.size(), draw.size() + 1
    draw.data_type = np.uint8
    parts = [draw.data(*shape) for shape in ((3, width), (tokens, width), (2, width), (width,), (width,))]
    values, scales, zeros = zip(*parts, strict=True)
    ids = [draw.rng.integers(count, size=(1, tokens)).astype(np.int32) for count in (3, 2, 2)]
    ids[2][...] = 1
    return Node([*ids[:2], *values, ids[2], *scales, *zeros], {"epsilon": 1e-5}, ports=(0, 1, 7), outputs=2)


def nibbles(draw: Draw) -> Node:
    length, columns = draw.pick(16, 32), draw.channels()
    depth = draw.pick(draw.size(), length * (draw.size() // 8 + 1))
    blocks = -(-depth // length)
    zeros = draw.pick(None, draw.integers(np.uint8, columns, (blocks + 1) // 2), draw.floats(columns, blocks) + 8)
    weights = [draw.integers(np.uint8, columns, blocks, length // 2), draw.scale(0.1, columns, blocks), zeros]
    attributes = {"K": depth, "N": columns, "bits": 4, "block_size": length}
    return Node([draw.floats(draw.pick(1, draw.size()), depth), *weights, None, draw.floats(columns)], attributes)


def binary(size: float) -> Maker:
    def node(draw: Draw) -> Node:
        shape = (draw.size(), draw.size())
        return Node([*draw.data(*shape), *draw.data(*draw.pick(shape, shape[1:])), *draw.coding(size)], ports=(0, 3))

    return node


def pool(**attributes: Any) -> Maker:
    def node(draw: Draw) -> Node:
        x = draw.data(1, *(2 + draw.size() // 3 for _ in range(3)))
        return Node([*x, *draw.coding()], attributes | {"channels_last": draw.pick(0, 1)})

    return node


def unary(size: float, **attributes: Any) -> Maker:
    return lambda draw: Node([*draw.data(draw.size(), draw.size()), *draw.coding(size)], attributes)


def softmax(draw: Draw) -> Node:
    coding = [np.float32(1 / 256), np.array(np.iinfo(draw.data_type).min, draw.data_type)]
    return Node([*draw.data(draw.size(), draw.size()), *coding], {"axis": -1, "opset": 13})


def concat(draw: Draw) -> Node:
    rows = draw.size()
    return Node([*draw.coding(), *draw.data(rows, draw.size()), *draw.data(rows, 2)], {"axis": 1}, ports=(2, 5))


def choice(draw: Draw) -> Node:
    count = draw.size()
    return Node([draw.floats(count) > 0, *draw.data(count), *draw.data(count), *draw.coding()], ports=(0, 1, 4))


DRAWS: dict[str, Maker] = {
    "ConvInteger": conv_integer,
    "DequantizeLinear": linear(is_quantizing=False, has_blocks=True),
    "DynamicQuantizeLinear": lambda draw: Node([draw.floats(draw.size(), draw.size())], outputs=3),
    "MatMulInteger": matmul_integer,
    "QLinearConv": conv,
    "QLinearMatMul": matmul,
    "QuantizeLinear": linear(is_quantizing=True, has_blocks=True),
    MICROSOFT + "DequantizeLinear": linear(is_quantizing=False, has_blocks=False),
    MICROSOFT + "DynamicQuantizeMatMul": dynamic_matmul,
    MICROSOFT + "MatMulIntegerToFloat": matmul_to_float,
    MICROSOFT + "MatMulNBits": nibbles,
    MICROSOFT + "QAttention": attention,
    MICROSOFT + "QEmbedLayerNormalization": embedding,
    MICROSOFT + "QGemm": gemm,
    MICROSOFT + "QLinearAdd": binary(0.05),
    MICROSOFT + "QLinearAveragePool": pool(kernel_shape=[2, 2], pads=[1, 0, 0, 1]),
    MICROSOFT + "QLinearConcat": concat,
    MICROSOFT + "QLinearGlobalAveragePool": pool(),
    MICROSOFT + "QLinearLeakyRelu": unary(0.03, alpha=0.25),
    MICROSOFT + "QLinearMul": binary(0.1),
    MICROSOFT + "QLinearSigmoid": unary(0.01),
    MICROSOFT + "QLinearSoftmax": softmax,
    MICROSOFT + "QLinearWhere": choice,
    MICROSOFT + "QuantizeLinear": linear(is_quantizing=True, has_blocks=False),
}
