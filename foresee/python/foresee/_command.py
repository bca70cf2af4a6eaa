"""The jobs that take and give only files, through the `foresee` command that the wheel brings."""

import functools
import importlib.metadata
import json
import os
import signal
import subprocess
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from . import _progress
from ._native import Error
from ._options import Constants, Dims, Precision, StrPath, names, sizes_and_ranges, widened


@functools.cache
def program() -> Path:
    """This wheel's own command, which need not be on the PATH."""
    files = importlib.metadata.files("foresee") or []
    return next(Path(str(file.locate())) for file in files if file.parts[-2:] == ("bin", "foresee"))


def _word(value: object) -> str:
    return str(os.fspath(value) if isinstance(value, os.PathLike) else value)


def milliseconds(seconds: float) -> str:
    return f"{round(seconds * 1e3)}ms"


def command(*arguments: StrPath | int | float) -> dict[str, Any]:
    """Runs `foresee` with these arguments, and gives what `--json` prints. Ctrl-C raises once it has saved its work."""
    words = [_word(argument) for argument in arguments]
    with (
        tempfile.TemporaryFile() as printed,
        subprocess.Popen(
            [program(), "--json", *words], stdout=printed, stderr=subprocess.PIPE, text=True, start_new_session=True
        ) as process,
    ):
        try:
            failure = _follow(process.stderr or [])
        except BaseException:
            # In a session of its own it has not had the terminal's signal, and a second one would end it at once.
            process.send_signal(signal.SIGINT)
            process.communicate()
            raise
        finally:
            _progress.end()
        if process.wait() != 0:
            raise Error(failure or f"foresee ended with the status {process.returncode}")
        printed.seek(0)
        return dict(json.load(printed))


def _follow(lines: Iterable[str]) -> str:
    """Passes on the command's progress and notices, and gives its error."""
    failure = ""
    for line in lines:
        if failure or line.startswith("error: "):
            failure += line
        elif line.startswith("note: "):
            warnings.warn(line.removeprefix("note: ").rstrip(), stacklevel=3)
        else:
            _progress.say(line.rstrip())
    return failure.removeprefix("error: ").rstrip()


def dimension_words(dims: Dims | None) -> list[str]:
    sizes, ranges = sizes_and_ranges(dims)
    return [f"{name}={size}" for name, size in sizes.items()] + [f"{name}={a}..{b}" for name, (a, b) in ranges.items()]


def flags(**options: object) -> Iterator[str]:
    for name, value in options.items():
        flag = "--" + name.rstrip("_").replace("_", "-")
        if value is True:
            yield flag
        elif value is not None and value is not False:
            yield from (f"{flag}={_word(one)}" for one in (value if isinstance(value, list) else [value]))


def _bound(words: list[StrPath], dims: Dims | None, constants: Constants | None, **options: object) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        given = []
        for position, (name, value) in enumerate(widened(constants).items()):
            np.save(Path(folder, f"{position}.npy"), value)
            given.append(f"{name}={Path(folder, f'{position}.npy')}")
        return command(words[0], *flags(dim=dimension_words(dims), const=given, **options), "--", *words[1:])


def doctor(*, save: StrPath | None = None, threads: int | None = None) -> dict[str, Any]:
    """Checks that this machine can tune. `save` is a file for its description, which `build_for` takes elsewhere."""
    return command("doctor", *flags(save=save, threads=threads))


def described_machines() -> dict[str, Path]:
    """The descriptions of the processors that the pretrained models have seen, by name."""
    return {path.stem: path for path in sorted(Path(__file__).with_name("machines").glob("*.json"))}


def build_for(
    network: StrPath,
    out: StrPath,
    machines: StrPath | Iterable[StrPath],
    *,
    dims: Dims | None = None,
    constants: Constants | None = None,
    precision: Precision = "f32",
    cost_model: StrPath | None = None,
    name: str | None = None,
    threads: int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Builds one library for the `machines` that these files describe, as `foresee tune --for` does."""
    if not (files := names(machines)):
        raise Error("there is no machine to build for")
    options = {"precision": precision, "cost_model": cost_model, "name": name, "threads": threads}
    return _bound(["tune", network], dims, constants, output=out, for_=files, overwrite=overwrite, **options)


def repack(
    out: StrPath,
    network: StrPath,
    path: StrPath,
    *,
    dims: Dims | None = None,
    constants: Constants | None = None,
    precision: Precision = "f32",
) -> None:
    """Writes the weights of `network` at `path`, packed for the library in `out`. The options are its tuning's."""
    _bound(["repack", out, network], dims, constants, output=path, precision=precision)


def rewrite(
    network: StrPath,
    path: StrPath,
    *,
    time: float = 40,
    confirm_time: float = 40,
    dims: Dims | None = None,
    constants: Constants | None = None,
    threads: int | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Rewrites the graph into the ONNX file at `path`, as `foresee rewrite` does. The times are in seconds."""
    times = {"time": milliseconds(time), "confirm_time": milliseconds(confirm_time)}
    return _bound(["rewrite", network], dims, constants, output=path, threads=threads, force=force, **times)
