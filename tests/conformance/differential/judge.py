"""Whether Foresee's results are right."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np
from runners import Array, widened

from differential.conditioning import noisy_runs
from differential.graph import HALVES, Sample, Value, is_float


class Kind(Enum):
    REFUSED = "refused"
    CRASHED = "crashed"
    HUNG = "hung"
    ACCEPTED = "bad index accepted"
    PORT = "wrong type or shape"
    NON_FINITE = "wrong NaN or infinity"
    UNROUNDED = "not rounded to its half type"
    VALUE = "wrong value"


@dataclass(frozen=True)
class Failure:
    kind: Kind
    detail: str


@dataclass(frozen=True)
class Tolerance:
    relative: float
    absolute: float


TOLERANCES = {
    # One step of a half type, since a result near a tie may round either way.
    "bfloat16": Tolerance(8e-3, 1e-6),
    "float16": Tolerance(1e-3, 1e-6),
    "float32": Tolerance(1e-4, 1e-6),
    # Far below float32's rounding, so that a detour through float32 shows.
    "float64": Tolerance(1e-10, 1e-13),
}
WINOGRAD_SLACK = 1e-4
"""Winograd rounds even a sum that is exactly zero. A tipped threshold, or a mask that leaks, is off by far more."""
NOISE_MARGIN = 2
"""How much further than the furthest noisy run a result may lie."""


def at_port(array: Array, value: Value) -> Array:
    """Elements of a value as an output port holds them: rounded to the file's type, then widened."""
    return widened(array.astype(value.dtype))


def distance(a: Array, b: Array) -> Array:
    """Zero between two NaNs or two like infinities, and infinite between either and anything else."""
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    gap = np.abs(a.astype(np.float64) - b.astype(np.float64))
    return np.where(same, 0, np.where(np.isnan(gap), np.inf, gap))


def may_use_winograd(sample: Sample) -> bool:
    kernels = [sample.values[node.inputs[1]].plain.shape for node in sample.graph.nodes if node.op == "Conv"]
    return any(shape[2:] == (3, 3) and min(shape[:2]) >= 16 for shape in kernels)


def wrong_elements(result: Array, value: Value, noisy: Sequence[Value], slack: float) -> Array:
    plain = at_port(value.plain, value)
    precise = at_port(value.precise, value)
    others = [at_port(run.plain, value) for run in noisy]
    if not is_float(value.dtype):
        settled = np.all([other == plain for other in [precise, *others]], axis=0)
        return np.asarray(settled & (result != plain))
    tolerance = TOLERANCES[value.dtype.name]
    allowed = slack + tolerance.absolute + tolerance.relative * np.where(np.isfinite(precise), np.abs(precise), 0)
    # A result that is as near the float64 one as ONNX Runtime's is, is right.
    allowed = allowed + distance(plain, precise)
    if others:
        allowed = allowed + NOISE_MARGIN * np.max([distance(other, plain) for other in others], axis=0)
    return np.asarray(distance(result, precise) > allowed)


def judge_output(sample: Sample, name: str, result: Array) -> Failure | None:
    value = sample.values[name]
    expected = at_port(value.plain, value)
    if (result.dtype, result.shape) != (expected.dtype, expected.shape):
        stated = f"{expected.dtype}{list(expected.shape)}"
        return Failure(Kind.PORT, f"{name} is {result.dtype}{list(result.shape)}, not {stated}")
    slack = WINOGRAD_SLACK if may_use_winograd(sample) else 0
    wrong = wrong_elements(result, value, [], slack)
    if wrong.any():
        # The noisy runs are slow, and few results need them.
        wrong = wrong_elements(result, value, [run[name] for run in noisy_runs(sample)], slack)
    kind = Kind.VALUE
    if not wrong.any() and value.dtype in HALVES:
        wrong = distance(result, at_port(result, value)) > 0
        kind = Kind.UNROUNDED
    if not wrong.any():
        return None
    first = np.flatnonzero(wrong)[0]
    got = result.flat[first]
    if kind == Kind.VALUE and not np.isfinite([got, expected.flat[first]]).all():
        kind = Kind.NON_FINITE
    return Failure(
        kind, f"{name}[{first}] is {got!s}, not {expected.flat[first]!s} ({wrong.sum()} of {wrong.size} wrong)"
    )


def judge(sample: Sample, results: Sequence[Array]) -> Failure | None:
    """What is wrong with the first of a graph's outputs that is wrong."""
    if sample.graph.bad_index:
        return Failure(Kind.ACCEPTED, "an index is out of range, and there is no error")
    failures = (judge_output(sample, *pair) for pair in zip(sample.graph.outputs, results, strict=True))
    return next(filter(None, failures), None)
