"""Arrays of ordinary and awkward values."""

from collections.abc import Sequence

import ml_dtypes
import numpy as np
from runners import Array

from differential.graph import HALVES, DType, is_float

FLOATS: list[DType] = [*HALVES, np.dtype(np.float32), np.dtype(np.float64)]
INTEGERS: list[DType] = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
BOOL: DType = np.dtype(bool)
DTYPES = [*FLOATS, *INTEGERS, BOOL]

DENORMAL_EPSILON = 1e-40


def ordinary(rng: np.random.Generator, shape: Sequence[int], dtype: DType) -> Array:
    if dtype == BOOL:
        return np.asarray(rng.random(shape) < 0.5)
    if is_float(dtype):
        return np.asarray(rng.standard_normal(shape), dtype)
    return np.asarray(rng.integers(0 if dtype.kind == "u" else -9, 10, shape), dtype)


def sprinkled(rng: np.random.Generator, array: Array, choices: Array) -> Array:
    """The array with at least one element replaced. Few are, so that a NaN which spreads too far shows."""
    count = rng.choice([1, 2, 1 + array.size // 4])
    result = array.copy()
    result.flat[rng.integers(array.size, size=count)] = rng.choice(choices, count)
    return result


def flat_rows(rng: np.random.Generator, shape: Sequence[int], choices: Array) -> Array:
    """One value along some of the last axes."""
    varying = int(rng.integers(max(len(shape), 1)))
    rows = rng.choice(choices, [*shape[:varying], *[1] * (len(shape) - varying)])
    return np.broadcast_to(rows, shape).copy()


def awkward_floats(rng: np.random.Generator, shape: Sequence[int], dtype: DType) -> Array:
    limits = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    normal = ordinary(rng, shape, dtype)
    match rng.integers(9):
        case 0:
            return sprinkled(rng, normal, np.array([np.nan, np.inf, -np.inf]))
        case 1:
            return sprinkled(rng, normal, np.array([limits.max, limits.min, limits.tiny, -limits.tiny, 0.0, -0.0]))
        case 2:
            return sprinkled(rng, normal, np.array([0, limits.smallest_subnormal, limits.tiny / 8, -limits.tiny / 8]))
        case 3:
            # Masks, where exp overflows and underflows, and where whole numbers lose their last bit.
            return sprinkled(rng, normal, np.array([-1e9, -1e4, 89, -89, -104, 710, 20, -20, 2049, 2**24 + 1]))
        case 4:
            return flat_rows(rng, shape, np.array([0, 0.1, 1, -7, 121, 1000.1]))
        case 5:
            # Halves are ties for Round, and their sums are exact.
            return np.asarray(rng.integers(-6, 7, shape) / 2)
        case 6:
            return np.asarray(rng.choice(rng.standard_normal(3), shape))
        case 7:
            # Small differences on a large offset, as in timestamps.
            return np.asarray(normal + (1.7e9 if dtype == np.float64 else 300))
        case _:
            return np.asarray(normal * 10 ** rng.uniform(-6, 4, shape))


def awkward_integers(rng: np.random.Generator, shape: Sequence[int], dtype: DType) -> Array:
    limits = np.iinfo(dtype)
    # The last three are the first whole numbers that float32, int32 and float64 cannot hold.
    edges = [limits.min, limits.min + 1, limits.max, limits.max // 2 + 1, 2**24 + 1, 2**31, 2**53 + 1]
    extremes = np.array([edge for edge in edges if edge <= limits.max], dtype)
    match rng.integers(3):
        case 0:
            return sprinkled(rng, ordinary(rng, shape, dtype), extremes)
        case 1:
            return flat_rows(rng, shape, np.concatenate([extremes, ordinary(rng, [4], dtype)]))
        case _:
            return np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))


def awkward(rng: np.random.Generator, shape: Sequence[int], dtype: DType) -> Array:
    if dtype == BOOL:
        return flat_rows(rng, shape, np.array([False, True]))
    draw = awkward_floats if is_float(dtype) else awkward_integers
    return np.asarray(draw(rng, shape, dtype), dtype)
