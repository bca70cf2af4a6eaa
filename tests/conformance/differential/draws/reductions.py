"""Reductions, searches, scans and normalizations."""

import numpy as np
from onnx import TensorProto

from differential.builder import Builder, Operand
from differential.draws.registry import draws
from differential.numbers import DENORMAL_EPSILON


def epsilon(g: Builder) -> float | None:
    return g.maybe(1e-12, 1e-6, 0.5, DENORMAL_EPSILON)


def stash_type(g: Builder) -> int | None:
    return g.maybe(TensorProto.FLOAT)


@draws("ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum", 1)
@draws("ReduceSumSquare", 1)
def reduce(g: Builder, op: str, x: Operand) -> None:
    g.add(op, x, axes=g.maybe(g.axes(x.rank)), keepdims=g.maybe(0, 1), noop_with_empty_axes=g.maybe(0, 0, 1))


@draws("ArgMax ArgMin", 1)
def search(g: Builder, op: str, x: Operand) -> None:
    g.add(op, x, axis=g.maybe(g.axis(x.rank)), keepdims=g.maybe(0, 1), select_last_index=g.maybe(0, 1))


@draws("TopK", 1)
def top_k(g: Builder, op: str, x: Operand) -> None:
    axis = g.axis(x.rank)
    count = g.rng.randint(1, x.shape[axis])
    # With sorted=0 the order of the results is undefined.
    g.add(op, x, outputs=2, k=count, K=[count], axis=axis, largest=g.maybe(0, 1), sorted=g.maybe(1))


@draws("CumProd CumSum", 1)
def scan(g: Builder, op: str, x: Operand) -> None:
    g.add(op, x, g.constant(g.axis(x.rank), g.dtype(op, 1)), exclusive=g.maybe(0, 1), reverse=g.maybe(0, 1))


@draws("Hardmax LogSoftmax Softmax", 1)
def softmax(g: Builder, op: str, x: Operand) -> None:
    axis = g.axis(x.rank)
    # Before opset 13 the default axis is 1, which a vector lacks.
    g.add(op, x, axis=g.maybe(axis) if x.rank > 1 else axis)


@draws("LpNormalization", 1)
def lp_normalization(g: Builder, op: str, x: Operand) -> None:
    g.add(op, x, axis=g.maybe(g.axis(x.rank)), p=g.maybe(1, 2))


@draws("MeanVarianceNormalization", 1)
def mean_variance(g: Builder, op: str, x: Operand) -> None:
    axes = sorted(axis % x.rank for axis in g.axes(x.rank))
    g.add(op, x, axes=g.maybe(axes) if x.rank == 4 else axes, epsilon=epsilon(g))


@draws("LayerNormalization RMSNormalization", 1)
def layer(g: Builder, op: str, x: Operand) -> None:
    axis = g.pick(-1, g.axis(x.rank))
    scale = g.weights(x.shape[axis:], x.dtype)
    if op == "RMSNormalization":
        g.add(op, x, scale, axis=axis, epsilon=epsilon(g), stash_type=stash_type(g))
        return
    # The statistics of float64 data are declared as float32, so only narrower data is asked for them.
    outputs = 1 if x.dtype == np.float64 else g.pick(1, 1, 3)
    bias = g.maybe(g.weights(x.shape[axis:], x.dtype))
    g.add(op, x, scale, bias, outputs=outputs, axis=axis, epsilon=epsilon(g), stash_type=stash_type(g))


@draws("BatchNormalization", 2)
def batch(g: Builder, op: str, x: Operand) -> None:
    parameters = [g.weights([x.shape[1]], x.dtype) for _ in range(3)]
    variance = g.given(np.abs(g.elements([x.shape[1]], x.dtype, awkward=0.2)), constant=0.8)
    g.add(op, x, *parameters, variance, epsilon=epsilon(g), momentum=g.maybe(0.5), training_mode=g.maybe(0))


@draws("GroupNormalization InstanceNormalization", 3)
def group(g: Builder, op: str, x: Operand) -> None:
    parameters = [g.weights([x.shape[1]], x.dtype) for _ in range(2)]
    g.add(op, x, *parameters, num_groups=g.divisor(x.shape[1]), epsilon=epsilon(g), stash_type=stash_type(g))


@draws("LRN", 4, 4)
def local_response(g: Builder, op: str, x: Operand) -> None:
    g.add(op, x, size=g.pick(1, 3, 5), alpha=g.maybe(0.01, 2.0), beta=g.maybe(0.5, 1.0), bias=g.maybe(0.5, 2.0))
