"""Runs and times an output folder's library in this process."""

import ctypes
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

TYPES: dict[str, Any] = {"F32": np.float32, "F64": np.float64, "I64": np.int64, "Bool": np.bool_}


class Tuned:
    """An output folder's library, called through its C interface."""

    def __init__(self, folder: Path, threads: int, feeds: dict[str, NDArray[Any]] | None = None) -> None:
        """`feeds` are its inputs, by default random ones. A library with ranges needs them, and takes their sizes."""
        manifest = json.loads((folder / "manifest.json").read_text())
        prefix = manifest["prefix"]
        library = ctypes.CDLL(str(next(folder.glob(f"lib{prefix}.*")).resolve()))
        weights, self.context = ctypes.c_void_p(), ctypes.c_void_p()
        code = library[f"{prefix}_weights_load"](bytes(folder / f"{prefix}.weights"), ctypes.byref(weights))
        placement = -1 if "gpu" in manifest["machine"] else threads
        if code or library[f"{prefix}_context_create"](weights, placement, ctypes.byref(self.context)):
            raise SystemExit(f"cannot load {folder}")
        self.releases = [
            (library[f"{prefix}_context_destroy"], self.context),
            (library[f"{prefix}_weights_free"], weights),
        ]
        rng = np.random.default_rng(0)
        self.inputs = {port["name"]: feeds[port["name"]] if feeds else sample(port, rng) for port in manifest["inputs"]}
        if "ranges" in manifest:
            self._set_sizes(library, manifest)
        self.outputs = [np.empty(port["shape"], TYPES[port["dtype"]]) for port in manifest["outputs"]]
        self.entry = library[f"{prefix}_run"]
        self.pointers = [
            (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
            for arrays in (list(self.inputs.values()), self.outputs)
        ]

    def _set_sizes(self, library: ctypes.CDLL, manifest: dict[str, Any]) -> None:
        """Sets the inputs' sizes, and puts the outputs' shapes at those into `manifest`."""
        prefix, ranges = manifest["prefix"], manifest["ranges"]
        extents = [extent for array in self.inputs.values() for extent in array.shape]
        formulas = [formula for shape in ranges["inputs"] for formula in shape]
        sizes = [extents[formulas.index([[[{"dimension": dimension}], 1]])] for dimension in ranges["dimensions"]]
        if library[f"{prefix}_set_sizes"](self.context, (ctypes.c_int64 * len(sizes))(*sizes)):
            raise SystemExit(f"the library refuses the sizes {sizes}")
        for n, port in enumerate(manifest["outputs"]):
            shape = (ctypes.c_int64 * len(port["shape"]))()
            library[f"{prefix}_output_shape"](self.context, n, shape)
            port["shape"] = list(shape)

    def run(self) -> None:
        if self.entry(self.context, *self.pointers):
            raise SystemExit("the library reported an error")

    def close(self) -> None:
        for release, handle in self.releases:
            release(handle)


def sample(port: dict[str, Any], rng: np.random.Generator) -> NDArray[Any]:
    """Normal floats; zeros and ones otherwise, which suit masks and token ids alike."""
    is_float = port["dtype"] in ("F32", "F64")
    values = rng.standard_normal(port["shape"]) if is_float else rng.random(port["shape"]) < 0.85
    return np.asarray(values).astype(TYPES[port["dtype"]])


def turn(run: Callable[[], object], seconds: float = 0.4, least: int = 3) -> float:
    """The median milliseconds of one turn, whose first run only warms the caches."""
    run()
    timings: list[float] = []
    while len(timings) < least or sum(timings) < seconds:
        start = time.perf_counter()
        run()
        timings.append(time.perf_counter() - start)
    return statistics.median(timings) * 1e3
