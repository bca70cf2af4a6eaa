"""Running a tuned network."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _forking, _native
from ._options import StrPath

DTYPES = {"F32": np.float32, "F64": np.float64, "I64": np.int64, "Bool": np.bool_}

Inputs = ArrayLike | Mapping[str, ArrayLike]


@dataclass(frozen=True)
class Port:
    """An input or an output of a network. An extent that varies is given at its most."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


def _fitted(port: Port, value: ArrayLike) -> NDArray[Any]:
    array = np.asarray(value)
    if not np.can_cast(array.dtype, port.dtype, "same_kind"):
        raise _native.Error(f"input {port.name!r} must be {port.dtype}, not {array.dtype}")
    return np.require(array, port.dtype, ["A", "C"])


def _arrays(ports: Sequence[Port], inputs: Sequence[Inputs]) -> list[NDArray[Any]]:
    expected = [port.name for port in ports]
    values = [value for value in inputs if not isinstance(value, Mapping)]
    if len(inputs) == 1 and isinstance(inputs[0], Mapping):
        if set(inputs[0]) != set(expected):
            raise _native.Error(f"the network's inputs are {expected}, not {list(inputs[0])}")
        values = [inputs[0][name] for name in expected]
    elif not len(inputs) == len(values) == len(expected):
        raise _native.Error(f"the network takes an array for each of {expected}, or one dict of them")
    return [_fitted(port, value) for port, value in zip(ports, values, strict=True)]


class TunedNetwork:
    """The library of an output folder. Opening one runs its code, so open only folders that you trust."""

    def __init__(self, path: StrPath, threads: int | None = None, weights: StrPath | bytes | None = None) -> None:
        """`weights` is a file of `repack`, or its content, to use in place of the folder's own."""
        content = weights if weights is None or isinstance(weights, bytes) else Path(weights).read_bytes()
        self._native = _native.TunedNetwork(path, threads, content)
        # The native lock is taken only inside this one, so a fork never copies it held.
        self._lock = _forking.new_lock()
        *sides, dimensions, self._caches = json.loads(self._native.ports())
        self.inputs, self.outputs = (
            [Port(port["name"], np.dtype(DTYPES[port["dtype"]]), tuple(port["shape"])) for port in ports]
            for ports in sides
        )
        self.dims: dict[str, tuple[int, int]] = {it["name"]: (it["min"], it["max"]) for it in dimensions}

    def run(self, *inputs: Inputs) -> list[NDArray[Any]]:
        """Runs on arrays in the order of `inputs`, or on one dict of them by name. Gives those of `outputs`.

        The arrays' shapes give the sizes of `dims`.
        """
        arrays = _arrays(self.inputs, inputs)
        with self._lock:
            return self._native.run(arrays)

    def bench(self, runs: int = 30, dims: Mapping[str, int] | None = None) -> NDArray[np.float64]:
        """The seconds of each of `runs` runs on seeded inputs. A dimension that `dims` lacks has its typical size."""
        with self._lock:
            return np.array(self._native.bench(runs, dict(dims or {})))


class Decoder:
    """One text in the making: a network with ranges, and the keys and values that its earlier steps have left.

    Its `inputs` and `outputs` are the network's without those caches. Several decoders may share one network.
    """

    def __init__(self, network: TunedNetwork) -> None:
        if not network._caches:
            raise _native.Error("the network has no caches: no Concat joins an input with a range into an output")
        self._network = network
        self._held = _native.Caches()
        self.inputs, self.outputs = (
            [port for n, port in enumerate(ports) if all(cache[side] != n for cache in network._caches)]
            for side, ports in [("input", network.inputs), ("output", network.outputs)]
        )

    def __len__(self) -> int:
        """The positions that it has seen."""
        with self._network._lock:
            return self._held.rows()

    def step(self, *inputs: Inputs) -> list[NDArray[Any]]:
        """Runs on a prompt or on further tokens, which are given as for `TunedNetwork.run`. No cache is copied."""
        arrays = _arrays(self.inputs, inputs)
        with self._network._lock:
            return self._network._native.step(arrays, self._held)
