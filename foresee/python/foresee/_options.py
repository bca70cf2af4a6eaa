"""Options on their way to the native part."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

StrPath = str | os.PathLike[str]
Constants = Mapping[str, ArrayLike]
Dims = Mapping[str, int | tuple[int, int]]
Precision = Literal["f32", "bf16"]
Target = Literal["cpu", "cuda", "opencl"]
FamilyRule = Literal["core-op", "op-sequence", "op-count", "single", "per-task"]


def names(given: StrPath | Iterable[StrPath]) -> list[str]:
    """One name or path, or several, as a list."""
    return [os.fspath(given)] if isinstance(given, str | os.PathLike) else [os.fspath(name) for name in given]


def encode(**options: object) -> str:
    def plain(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        raise TypeError(f"a value of type {type(value).__name__} cannot be an option")

    return json.dumps(options, default=plain, allow_nan=False)


def widened(constants: Constants | None) -> dict[str, NDArray[Any]]:
    """The values of inputs, each in the widest type of its kind."""
    arrays = {}
    for name, value in (constants or {}).items():
        array = np.asarray(value)
        if array.dtype.kind not in "biuf":
            raise TypeError(f"the constant {name!r} must hold numbers or booleans, not {array.dtype}")
        arrays[name] = array.astype(np.float64 if array.dtype.kind == "f" else np.int64)
    return arrays


def measuring(
    networks: StrPath | Iterable[StrPath],
    sizes: Iterable[tuple[str, int]],
    constants: Constants | None,
    **options: object,
) -> tuple[str, dict[str, NDArray[Any]]]:
    return encode(networks=names(networks), dims=list(sizes), **options), widened(constants)


def sizes_and_ranges(dims: Dims | None) -> tuple[dict[str, int], dict[str, tuple[int, int]]]:
    """The dimensions that have one size, and those that have a least and a most."""
    sizes = {}
    ranges = {}
    for name, given in (dims or {}).items():
        if not isinstance(given, Iterable):
            sizes[name] = given
        elif isinstance(given, tuple | list) and len(given) == 2:
            ranges[name] = (given[0], given[1])
        else:
            raise TypeError(f"the dimension {name!r} takes a size, or a pair of its least and its most")
    return sizes, ranges


def each_size(dims: Mapping[str, int | Iterable[int]]) -> Iterator[tuple[str, int]]:
    """Each dimension's name with each of its sizes."""
    for name, given in dims.items():
        sizes = list(given) if isinstance(given, Iterable) else [given]
        if not sizes:
            raise ValueError(f"the dimension {name!r} has no sizes")
        yield from ((name, size) for size in sizes)
