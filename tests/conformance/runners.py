"""Two ways to run an ONNX file through Foresee: the plain interpreter, and the real command line."""

import json
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]


class Refused(Exception):
    """Foresee exited with status 1 and a message, as it should for what it does not support."""


def call(command: list[str | Path], timeout: float = 600) -> str:
    """The command's output. A crash is not a refusal, and raises RuntimeError."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False)
    if done.returncode == 1:
        raise Refused(" ".join(done.stderr.rpartition("error: ")[2].split()))
    if done.returncode != 0:
        raise RuntimeError(f"exit status {done.returncode}: {done.stderr.strip()}")
    return done.stdout


def widened(array: Array) -> Array:
    """The array in the type that Foresee's ports have for it. uint64 keeps its bits."""
    if array.dtype in (np.bool_, np.float64):
        return array
    return array.astype(np.int64 if array.dtype.kind in "iu" else np.float32)


class Runner(Protocol):
    def run(self, model: Path, inputs: Mapping[str, Array], outputs: int) -> list[Array]:
        """The outputs of a model, which lies in a folder that may be used for scratch files."""


@dataclass(frozen=True)
class Interpreter:
    """The program `compiler/graph/examples/interpret.rs`."""

    program: Path

    def operators(self) -> list[str]:
        return call([self.program, "--operators"]).split()

    def run(self, model: Path, inputs: Mapping[str, Array], outputs: int) -> list[Array]:
        folder = model.parent
        for k, array in enumerate(inputs.values()):
            (folder / f"input_{k}.bin").write_bytes(widened(array).tobytes())
        ports = [line.split(" ", 1) for line in call([self.program, model, folder]).splitlines()]
        return [
            np.fromfile(folder / f"output_{k}.bin", dtype).reshape(json.loads(shape))
            for k, (dtype, shape) in enumerate(ports)
        ]


@dataclass(frozen=True)
class CommandLine:
    """The `foresee` binary: builds a library from default schedules, and runs it."""

    program: Path

    def run(self, model: Path, inputs: Mapping[str, Array], outputs: int) -> list[Array]:
        self.build(model, model.parent / "out")
        return self.run_built(model.parent / "out", inputs, outputs)

    def build(self, model: Path, library: Path, flags: Sequence[str] = ()) -> None:
        call([self.program, "tune", model, "--trials", "0", "-o", library, *flags])

    def run_built(self, library: Path, inputs: Mapping[str, Array], outputs: int) -> list[Array]:
        """The outputs of a library, whose parent folder may be used for scratch files."""
        folder = library.parent
        command: list[str | Path] = [self.program, "run", library]
        for k, (name, array) in enumerate(inputs.items()):
            np.save(folder / f"input_{k}.npy", widened(array))
            command += ["--input", f"{name}={folder / f'input_{k}.npy'}"]
        results = [folder / f"output_{k}.npy" for k in range(outputs)]
        for path in results:
            command += ["--output", path]
        call(command)
        return [np.load(path) for path in results]
