"""Tuning networks, and running the result."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _forking, _native
from ._cost_model import CostModel
from ._learning import Bundle, native_model
from ._options import Constants, FamilyRule, Precision, StrPath, Target, encode, measuring, names

DTYPES = {"F32": np.float32, "F64": np.float64, "I64": np.int64, "Bool": np.bool_}


def tune(
    networks: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    time: float | None = None,
    trials: int | None = None,
    latency: float | None = None,
    cost_model: Bundle | CostModel | StrPath | None = None,
    experience: StrPath | Iterable[StrPath] = (),
    strategy: Literal["foresee", "ansor"] = "foresee",
    families: FamilyRule | None = None,
    name: str | None = None,
    dims: Mapping[str, int] | None = None,
    constants: Constants | None = None,
    precision: Precision = "f32",
    target: Target = "cpu",
    threads: int | None = None,
    queue: str | None = None,
    machine: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Tunes ONNX files or built-in networks into the folder `out`, and gives what `foresee tune --json` prints.

    `time` and `latency` are in seconds. `cost_model` may also be "pretrained", "scratch" or a bundle's folder. By
    default it is the model that an earlier call left in `out`, or else the pretrained one. Ctrl-C raises once the best
    so far is saved, and the same call resumes.
    """
    model = None
    bundle_folder = None
    if isinstance(cost_model, str | os.PathLike):
        if cost_model not in ("pretrained", "scratch"):
            bundle_folder = os.fspath(cost_model)
    elif cost_model is not None:
        model = native_model(cost_model)
    options = encode(
        time=time,
        trials=trials,
        latency=latency,
        scratch=cost_model == "scratch",
        pretrained=cost_model == "pretrained",
        bundle_folder=bundle_folder,
        experience=names(experience),
        strategy=strategy,
        families=families,
        name=name,
    )
    where = measuring(
        networks,
        (dims or {}).items(),
        constants,
        precision=precision,
        target=target,
        threads=threads,
        queue=queue,
        machine=machine,
        seed=seed,
        overwrite=overwrite,
    )
    return dict(json.loads(_native.tune(out, model, options, where)))


@dataclass(frozen=True)
class Port:
    """An input or an output of a network."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


def _fitted(port: Port, value: ArrayLike) -> NDArray[Any]:
    array = np.asarray(value)
    if not np.can_cast(array.dtype, port.dtype, "same_kind"):
        raise _native.Error(f"input {port.name!r} must be {port.dtype}, not {array.dtype}")
    return np.require(array, port.dtype, ["A", "C"])


class TunedNetwork:
    """The library of an output folder. Opening one runs its code, so open only folders that you trust."""

    def __init__(self, path: StrPath, threads: int | None = None) -> None:
        self._native = _native.TunedNetwork(path, threads)
        # The native lock is taken only inside this one, so a fork never copies it held.
        self._lock = _forking.new_lock()
        self.inputs, self.outputs = (
            [Port(port["name"], np.dtype(DTYPES[port["dtype"]]), tuple(port["shape"])) for port in ports]
            for ports in json.loads(self._native.ports())
        )

    def run(self, *inputs: ArrayLike | Mapping[str, ArrayLike]) -> list[NDArray[Any]]:
        """Runs on arrays in the order of `inputs`, or on one dict of them by name. Gives those of `outputs`."""
        expected = [port.name for port in self.inputs]
        values = [value for value in inputs if not isinstance(value, Mapping)]
        if len(inputs) == 1 and isinstance(inputs[0], Mapping):
            if set(inputs[0]) != set(expected):
                raise _native.Error(f"the network's inputs are {expected}, not {list(inputs[0])}")
            values = [inputs[0][name] for name in expected]
        elif not len(inputs) == len(values) == len(expected):
            raise _native.Error(f"the network takes an array for each of {expected}, or one dict of them")
        arrays = [_fitted(port, value) for port, value in zip(self.inputs, values, strict=True)]
        with self._lock:
            return self._native.run(arrays)

    def bench(self, runs: int = 30) -> NDArray[np.float64]:
        """The seconds of each of `runs` runs on seeded inputs."""
        with self._lock:
            return np.array(self._native.bench(runs))
