"""Operators that index by data."""

import math
from collections.abc import Sequence

import numpy as np
from runners import Array

from differential.builder import Builder, Operand
from differential.draws.registry import draws


def positions(g: Builder, extent: int | Array, shape: Sequence[int]) -> Array:
    return np.asarray(g.arrays.integers(0, extent, shape))


def as_indices(g: Builder, op: str, indices: Array, extent: int | Array) -> Operand:
    """Positions in a type that the operator takes, with some counted from the end if it allows that."""
    if g.opset >= 11:
        indices = indices - extent * (g.arrays.random(indices.shape) < 0.3)
    return g.given(np.asarray(indices, g.dtype(op, 1)))


def reduction(g: Builder) -> str | None:
    return g.maybe("none", *["add", "mul"] * (g.opset >= 16), *["max", "min"] * (g.opset >= 18))


@draws("Gather", 1, 4)
def gather(g: Builder, op: str, x: Operand) -> None:
    axis = g.axis(x.rank)
    indices = positions(g, x.shape[axis], g.each(g.rng.randint(0, 2), 1, 2, 3, 17))
    g.add(op, x, as_indices(g, op, indices, x.shape[axis]), axis=axis)


@draws("GatherElements", 1)
def gather_elements(g: Builder, op: str, x: Operand) -> None:
    axis = g.axis(x.rank)
    shape = [g.pick(extent, g.rng.randint(1, extent)) for extent in x.shape]
    shape[axis] = g.pick(1, 3, 9)
    g.add(op, x, as_indices(g, op, positions(g, x.shape[axis], shape), x.shape[axis]), axis=axis)


@draws("GatherND", 1, 4)
def gather_nd(g: Builder, op: str, x: Operand) -> None:
    batch = g.rng.randrange(min(x.rank, 3)) if g.has(op, "batch_dims") else 0
    extents = np.array(x.shape[batch : g.rng.randint(batch + 1, x.rank)])
    indices = positions(g, extents, [*x.shape[:batch], *g.each(g.rng.randint(0, 2), 1, 2, 3), len(extents)])
    g.add(op, x, as_indices(g, op, indices, extents), batch_dims=batch)


@draws("Scatter ScatterElements", 1)
def scatter_elements(g: Builder, op: str, x: Operand) -> None:
    axis = g.axis(x.rank)
    how = reduction(g)
    shape = [g.pick(extent, g.rng.randint(1, extent)) for extent in x.shape]
    if how in (None, "none"):
        # The start of a permutation repeats no position.
        order = g.arrays.random([x.shape[axis] if k == axis % x.rank else n for k, n in enumerate(shape)]).argsort(axis)
        indices = order.take(range(shape[axis]), axis)
    else:
        indices = positions(g, x.shape[axis], shape)
    g.add(op, x, as_indices(g, op, indices, x.shape[axis]), g.fresh(shape, x.dtype), axis=axis, reduction=how)


@draws("ScatterND", 1, 4)
def scatter_nd(g: Builder, op: str, x: Operand) -> None:
    how = reduction(g)
    extents = x.shape[: g.rng.randint(1, x.rank)]
    count = g.rng.randint(1, min(math.prod(extents), 6))
    outer = g.pick([count], [1, count], [count, 1])
    targets = g.arrays.choice(math.prod(extents), outer, replace=how not in (None, "none"))
    indices = as_indices(g, op, np.stack(np.unravel_index(targets, extents), -1), np.array(extents))
    g.add(op, x, indices, g.fresh([*outer, *x.shape[len(extents) :]], x.dtype), reduction=how)


@draws("OneHot", 0, 3)
def one_hot(g: Builder, op: str, x: Operand) -> None:
    depth = g.pick(1, 3, 5, 17)
    dtype = g.pick(np.dtype(np.int64), g.dtype(op, 0))
    # An index out of range is defined here: its row is all off.
    least = -depth - 1 if g.opset >= 11 and dtype.kind != "u" else 0
    indices = g.given(np.asarray(g.arrays.integers(least, depth + 2, x.shape or [1]), dtype), constant=0.2)
    depth_input = g.constant(g.pick(depth, [depth]), g.pick(np.dtype(np.int64), g.dtype(op, 1)))
    g.add(op, indices, depth_input, g.fresh([2], x.dtype), axis=g.maybe(g.axis(indices.rank + 1)))


@draws("ReverseSequence", 2)
def reverse_sequence(g: Builder, op: str, x: Operand) -> None:
    batch = g.pick(0, 1)
    time = 1 - batch
    lengths = g.given(positions(g, x.shape[time] + 1, [x.shape[batch]]))
    g.add(op, x, lengths, batch_axis=batch, time_axis=time)
