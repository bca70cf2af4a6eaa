"""Functions of one element of each input, and casts."""

import numpy as np
from onnx import helper

from differential.builder import Builder, Operand
from differential.draws.registry import draws
from differential.graph import is_float
from differential.numbers import BOOL, DENORMAL_EPSILON


def broadcasts(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    return all(1 in pair or pair[0] == pair[1] for pair in zip(reversed(a), reversed(b), strict=False))


def other(g: Builder, x: Operand) -> Operand:
    """A second operand, which broadcasts with `x` in either direction."""
    shape = [g.pick(1, 1, 3) if extent == 1 else extent for extent in x.shape]
    return g.partner(x, lambda known: broadcasts(known, x.shape), g.broadcastable(shape))


@draws("Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor HardSwish Identity IsNaN Log1p Mish")
@draws("Neg Not Reciprocal Relu Round Sigmoid Sign Sin Sinh Softplus Softsign Tan Tanh")
def unary(g: Builder, op: str, x: Operand) -> None:
    g.add(op, x)


@draws("Log Sqrt")
def guarded(g: Builder, op: str, x: Operand) -> None:
    """Networks keep these away from zero with an epsilon."""
    if g.chance(0.4):
        g.add("Relu", x)
        g.add("Add", g.results()[-1], g.constant(g.pick(1e-5, 1e-12, DENORMAL_EPSILON), x.dtype))
        x = g.results()[-1]
    g.add(op, x)


@draws("Celu Elu HardSigmoid LeakyRelu Selu Shrink Swish ThresholdedRelu Gelu IsInf")
def activation(g: Builder, op: str, x: Operand) -> None:
    g.add(
        op,
        x,
        alpha=g.maybe(0.1, 0.5, 1.0, 2.0, -0.5),
        beta=g.maybe(0.0, 0.6),
        gamma=g.maybe(0.5, 3.0),
        bias=g.maybe(0.0, 1.0, 1.5),
        lambd=g.maybe(0.0, 1.0, 1.5),
        approximate=g.maybe("none", "tanh"),
        detect_negative=g.maybe(0, 1),
        detect_positive=g.maybe(0, 1),
    )


@draws("GeGLU SwiGLU")
def gated(g: Builder, op: str, x: Operand) -> None:
    value = g.partner(x, lambda shape: shape == x.shape, x.shape)
    g.add(op, x, value, alpha=g.maybe(0.5, 1.702), approximate=g.maybe("none", "tanh"))


@draws("Add And Equal Greater GreaterOrEqual Less LessOrEqual Mul Or Sub Xor")
def binary(g: Builder, op: str, x: Operand) -> None:
    g.add(op, *g.rng.sample([x, other(g, x)], 2))


@draws("Div Mod")
def quotient(g: Builder, op: str, x: Operand) -> None:
    if is_float(x.dtype):
        # Before opset 28, floats have only C's remainder.
        g.add(op, *g.rng.sample([x, other(g, x)], 2), fmod=g.maybe(0, 1) if g.opset >= 28 else 1)
        return
    divisor = g.elements(g.broadcastable(x.shape), x.dtype)
    g.add(op, x, g.given(np.where(divisor == 0, 3, divisor)), fmod=g.maybe(0, 1))


@draws("Pow")
def power(g: Builder, op: str, x: Operand) -> None:
    dtype = g.dtype(op, 1) if g.opset >= 12 and g.chance(0.4) else x.dtype
    choices = np.array([0, 1, 2, 2, 3, 9, 19, -1, -2, -0.5, 0.5, 2.5])
    choices = choices[choices.astype(dtype) == choices]
    shape = g.pick([], g.broadcastable(x.shape))
    exponent = np.asarray(g.arrays.choice(choices, shape), dtype)
    g.add(op, x, g.given(exponent) if g.chance(0.8) else g.fresh(shape, dtype))


@draws("Max Mean Min Sum")
def variadic(g: Builder, op: str, x: Operand) -> None:
    g.add(op, x, *(other(g, x) for _ in range(g.pick(0, 1, 1, 2, 3))))


@draws("PRelu")
def prelu(g: Builder, op: str, x: Operand) -> None:
    g.add(op, x, g.weights(g.broadcastable(x.shape), x.dtype))


@draws("Clip")
def clip(g: Builder, op: str, x: Operand) -> None:
    if g.opset < 11:
        g.add(op, x, min=g.maybe(-1.0, 0.0, 2.0), max=g.maybe(0.5, 6.0))
    else:
        g.add(op, x, g.maybe(g.fresh([], x.dtype)), g.maybe(g.fresh([], x.dtype)))


@draws("Where")
def where(g: Builder, op: str, x: Operand) -> None:
    known = [mask for mask in g.results() if mask.dtype == BOOL and broadcasts(mask.shape, x.shape)]
    condition = g.pick(*known, g.fresh(g.broadcastable(x.shape), BOOL))
    g.add(op, condition, *g.rng.sample([x, other(g, x)], 2))


@draws("Cast")
def cast(g: Builder, op: str, x: Operand) -> None:
    g.add(op, x, to=helper.np_dtype_to_tensor_dtype(g.dtype()), saturate=g.maybe(1), round_mode=g.maybe("up"))


@draws("CastLike")
def cast_like(g: Builder, op: str, x: Operand) -> None:
    g.add(op, x, g.pick(*g.results(), g.fresh([2], g.dtype())), saturate=g.maybe(1), round_mode=g.maybe("up"))


@draws("Dropout")
def dropout(g: Builder, op: str, x: Operand) -> None:
    if g.opset < 12:
        # ONNX Runtime leaves the mask of these versions unwritten.
        g.add(op, x, ratio=g.maybe(0.25))
    else:
        training = g.maybe(g.constant(False, bool))
        g.add(op, x, g.maybe(g.constant(0.25, np.float32)), training, outputs=g.pick(1, 2), seed=g.maybe(7))
