"""Operators that rearrange, join or pad elements, and those that make constants."""

import math

import numpy as np
from onnx import TensorProto, helper

from differential.builder import Builder, Operand
from differential.draws.registry import draws
from differential.graph import is_float

INT64_MAX = 2**63 - 1


@draws("Reshape")
def reshape(g: Builder, op: str, x: Operand) -> None:
    rest = math.prod(x.shape)
    shape = []
    for _ in range(g.rng.randint(0, 3)):
        shape.append(g.divisor(rest))
        rest //= shape[-1]
    shape.append(rest)
    if g.chance(0.5):
        shape[g.rng.randrange(len(shape))] = -1
    if x.rank > 0 and shape[0] == x.shape[0] and g.chance(0.5):
        g.add(op, x, shape=[0, *shape[1:]])
    else:
        g.add(op, x, shape=shape, allowzero=g.maybe(0, 1))


@draws("Flatten", 1)
def flatten(g: Builder, op: str, x: Operand) -> None:
    g.add(op, x, axis=g.maybe(g.axis(x.rank), x.rank))


@draws("Squeeze", 1)
def squeeze(g: Builder, op: str, x: Operand) -> None:
    axes = [g.signed(axis, x.rank) for axis, extent in enumerate(x.shape) if extent == 1 and g.chance(0.7)]
    g.add(op, x, axes=axes or None)


@draws("Unsqueeze", 0, 4)
def unsqueeze(g: Builder, op: str, x: Operand) -> None:
    rank = x.rank + g.pick(1, 2)
    g.add(op, x, axes=[g.signed(axis, rank) for axis in g.rng.sample(range(rank), rank - x.rank)])


@draws("Transpose", 1)
def transpose(g: Builder, op: str, x: Operand) -> None:
    g.add(op, x, perm=g.maybe(g.rng.sample(range(x.rank), x.rank)))


@draws("Expand", 0, 4)
def expand(g: Builder, op: str, x: Operand) -> None:
    shape = [g.pick(1, 3, 17) if extent == 1 else g.pick(1, extent) for extent in x.shape]
    g.add(op, x, shape=g.each(g.pick(0, 1), 2, 3) + shape)


@draws("Tile", 1)
def tile(g: Builder, op: str, x: Operand) -> None:
    g.add(op, x, repeats=g.each(x.rank, 1, 1, 2, 3))


@draws("Slice", 1)
def slice_(g: Builder, op: str, x: Operand) -> None:
    axes = g.axes(x.rank)[:2]

    def bounds() -> list[int]:
        inside = [g.rng.randint(-x.shape[axis] - 1, x.shape[axis] + 1) for axis in axes]
        return [g.pick(bound, bound, 0, INT64_MAX, -INT64_MAX - 1) for bound in inside]

    starts = bounds()
    ends = bounds()
    # Each step leads from its start towards its end, or most slices would be empty.
    steps = [
        g.pick(1, 1, 2, 3) * (1 if start + x.shape[axis] * (start < 0) < end + x.shape[axis] * (end < 0) else -1)
        for axis, start, end in zip(axes, starts, ends, strict=True)
    ]
    g.add(op, x, starts=starts, ends=ends, axes=axes, steps=steps)


@draws("Split", 1)
def split(g: Builder, op: str, x: Operand) -> None:
    axis = g.axis(x.rank)
    extent = x.shape[axis]
    count = g.rng.randint(1, min(extent, 3))
    if g.chance(0.5):
        cuts = [0, *sorted(g.rng.sample(range(1, extent), count - 1)), extent]
        g.add(op, x, outputs=count, axis=axis, split=np.diff(cuts).tolist())
    elif g.has(op, "num_outputs") or extent % count == 0:
        g.add(op, x, outputs=count, axis=axis, num_outputs=count)
    else:
        g.add(op, x, axis=axis)


@draws("Concat", 1)
def concat(g: Builder, op: str, x: Operand) -> None:
    axis = g.rng.randrange(x.rank)
    parts = [x]
    for _ in range(g.pick(0, 1, 1, 2, 4)):
        shape = [*x.shape[:axis], g.pick(1, 2, 5), *x.shape[axis + 1 :]]
        parts.append(g.partner(x, lambda known: known == x.shape, shape))
    g.add(op, *g.rng.sample(parts, len(parts)), axis=g.signed(axis, x.rank))


@draws("DepthToSpace SpaceToDepth", 4, 4)
def blocks(g: Builder, op: str, x: Operand) -> None:
    block = g.pick(2, 2, 3)
    if op == "DepthToSpace" and x.shape[1] % block**2:
        x = g.fresh([g.pick(1, 2), block**2 * g.pick(1, 2), *g.each(2, 1, 2, 3)], x.dtype, constant=0.1)
    if op == "SpaceToDepth" and (x.shape[2] % block or x.shape[3] % block):
        x = g.fresh([*g.each(2, 1, 2, 3), *g.each(2, block, 2 * block)], x.dtype, constant=0.1)
    g.add(op, x, blocksize=block, mode=g.maybe("DCR", "CRD"))


@draws("Pad", 1)
def pad(g: Builder, op: str, x: Operand) -> None:
    axes = g.maybe(g.axes(x.rank)) if g.has(op, "axes") else None
    g.add(
        op,
        x,
        pads=g.each(2 * len(axes or x.shape), 0, 0, 0, 1, 2, 3, -1),
        axes=axes,
        mode=g.maybe("constant", "reflect", "edge", "wrap" if g.opset >= 19 else "edge"),
        value=g.maybe(1.5, -math.inf),
        constant_value=g.maybe(g.fresh([], x.dtype)),
    )


@draws("CenterCropPad", 1)
def center_crop_pad(g: Builder, op: str, x: Operand) -> None:
    axes = g.maybe(g.axes(x.rank))
    sizes = [max(1, x.shape[axis] + g.rng.randint(-3, 3)) for axis in axes or range(x.rank)]
    g.add(op, x, shape=sizes, axes=axes)


@draws("Trilu", 2)
def trilu(g: Builder, op: str, x: Operand) -> None:
    g.add(op, x, g.maybe(g.given(np.array(g.pick(-9, -1, 0, 1, 2, 40)))), upper=g.maybe(0, 1))


@draws("Shape Size")
def shape(g: Builder, op: str, x: Operand) -> None:
    g.add(op, x, start=g.maybe(-9, -2, 0, 1), end=g.maybe(-1, 2, 9))


@draws("EyeLike", 2, 2)
def eye_like(g: Builder, op: str, x: Operand) -> None:
    g.add(op, x, k=g.maybe(-2, -1, 1, 9), dtype=g.maybe(helper.np_dtype_to_tensor_dtype(g.dtype())))


@draws("Constant")
def constant(g: Builder, op: str, x: Operand) -> None:
    if g.opset < 12 or g.chance(0.6):
        g.add(op, value=g.elements(x.shape, x.dtype))
        return
    forms = {
        "value_float": 0.1,
        "value_floats": [1.5, -math.inf],
        "value_int": 2**53 + 1,
        "value_ints": [3, -INT64_MAX],
    }
    name = g.pick(*forms)
    g.add(op, outputs=1, **{name: forms[name]})


@draws("ConstantOfShape")
def constant_of_shape(g: Builder, op: str, x: Operand) -> None:
    g.add(op, g.constant(x.shape), value=g.maybe(g.elements([1], g.dtype())))


@draws("Range")
def range_(g: Builder, op: str, x: Operand) -> None:
    count = g.rng.randint(1, 40)
    start: float
    if is_float(x.dtype):
        # A limit that is a whole number of inexact steps away makes the length depend on rounding.
        delta = g.pick(0.1, 0.3, 1 / 3, 0.5, 1.0, -0.1, -0.7)
        start = g.pick(0.0, 1.0, -2.5, 0.1)
        limit = start + delta * (count + g.pick(0, 0, 0.5))
    else:
        delta = g.pick(1, 2, 7, -1, -3)
        start = g.pick(0, 5, -9, int(np.iinfo(x.dtype).max) // 2)
        limit = start + delta * count + g.pick(0, 1)
    g.add(op, *(g.constant(number, x.dtype) for number in (start, limit, delta)), stash_type=g.maybe(TensorProto.FLOAT))
