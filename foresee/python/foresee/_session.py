"""A session of ONNX Runtime in which Foresee runs the parts that it is faster at."""

import hashlib
import json
import os
import statistics
import sys
import tempfile
import threading
import time as clock
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ._command import dimension_words, program
from ._native import Error
from ._options import Dims, StrPath, sizes_and_ranges

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

PROVIDER = "ForeseeExecutionProvider"
TURNS = 5
TURN_SECONDS = 0.05
FATAL = 4
# A run may pass by a branch that has parts, and then only noise parts it from ONNX Runtime's.
LEVEL = 1.03
NUMPY_TYPES = {"float": "float32", "double": "float64"}

Report = dict[str, Any]
_registering = threading.Lock()


def provider_path() -> Path:
    """The plug-in provider, which ONNX Runtime loads from any language."""
    return next(Path(__file__).parent.glob("libforesee_onnxruntime.*"))


def session(
    model: StrPath | bytes,
    *,
    time: float | None = None,
    dims: Dims | None = None,
    threads: int | None = None,
    cache: StrPath | None = None,
    force: bool = False,
    verbose: bool = True,
) -> "InferenceSession":
    """An `onnxruntime.InferenceSession` of an ONNX file, or of its content.

    The first call tunes for `time` seconds, or else builds from the cost model alone. Later ones read the `cache`.
    `dims` has the sizes or ranges to build for, and ONNX Runtime runs all others. Those of text and images are guessed.
    The session's attribute `foresee` says which nodes were taken, and why not the others. With `force`, none is given
    back for being slower.
    """
    if time is not None and not 0 <= time < 1e7:
        raise Error(f"the time must be a number of seconds, not {time}")
    if threads is not None and not 1 <= threads <= 1024:
        raise Error(f"the threads must be from 1 to 1024, not {threads}")
    sizes, ranges = sizes_and_ranges(dims)
    for name, (least, most) in ({name: (size, size) for name, size in sizes.items()} | ranges).items():
        if not 0 <= least <= most:
            raise Error(f"the dimension {name!r} needs a size of 0 or more, or a range whose least comes first")
    source = model if isinstance(model, bytes) else os.fspath(model)
    folder = Path(cache or os.environ.get("FORESEE_CACHE") or _general_cache() / "foresee")
    settings = {"time": str(time or 0), "dims": ";".join(dimension_words(dims)), "cache": str(folder)}
    settings |= {"threads": str(threads)} if threads is not None else {}
    settings |= {"force": "1"} if force else {}
    note = folder / f"{_key(source, settings)}.json"
    if (report := _read(note)) is not None:
        opened = _alone(source, threads)
    else:
        opened, report = _with_provider(source, threads, settings)
        if report["parts"] and report["left"] and report["folder"] and not force:
            built = {**(dims or {}), **_guessed(report)}
            report = _judged(report, lambda: _race(opened, _alone(source, threads, stops_spinning=True), built))
        if not report["parts"]:
            opened = _alone(source, threads)
            if report["folder"] and not report["failure"]:
                _keep(note, report | {"cached": True})
    opened.foresee = report
    if report["failure"]:
        outcome = "Foresee built only some of the model" if report["parts"] else "ONNX Runtime runs the whole model"
        warnings.warn(f"{outcome}: {report['failure']}", stacklevel=2)
    elif verbose:
        print("\n".join(_summary(report)), file=sys.stderr)
    return opened


def _guessed(report: Report) -> Dims:
    return {name: least if least == most else (least, most) for name, (least, most) in report["guessed"].items()}


def _general_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


def _key(source: str | bytes, settings: dict[str, str]) -> str:
    """Names the note that a model is best left to ONNX Runtime. A stale one could cost speed, but no right answer."""
    import onnxruntime

    if isinstance(source, bytes):
        identity: object = hashlib.sha256(source).hexdigest()
    else:
        status = os.stat(source)
        identity = [os.path.realpath(source), status.st_size, status.st_mtime_ns]
    facts = [
        identity,
        settings,
        program().stat().st_mtime_ns,
        onnxruntime.__version__,
        os.uname().nodename,
        os.cpu_count(),
    ]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]


def _read(note: Path) -> Report | None:
    try:
        report = json.loads(note.read_text())
        return dict(report) if report["parts"] == [] and list(_summary(report)) and not report["failure"] else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _keep(path: Path, content: object) -> None:
    # A cache may be read-only.
    with suppress(OSError):
        path.write_text(json.dumps(content))


def _alone(source: str | bytes, threads: int | None, stops_spinning: bool = False) -> "InferenceSession":
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    options.add_session_config_entry("session.force_spinning_stop", str(int(stops_spinning)))
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def _with_provider(
    source: str | bytes, threads: int | None, settings: dict[str, str]
) -> tuple["InferenceSession", Report]:
    import onnxruntime

    def devices(name: str = PROVIDER) -> list[Any]:
        return [device for device in onnxruntime.get_ep_devices() if device.ep_name == name]

    with _registering:
        if not devices():
            onnxruntime.register_execution_provider_library(PROVIDER, str(provider_path()))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    # Threads of ONNX Runtime that spin after its own nodes would take the cores from Foresee's.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        options.add_provider_for_devices(devices(), settings | {"command": str(program()), "report": str(report)})
        # Unless its own provider is asked for, ONNX Runtime warns of the nodes that go there.
        options.add_provider_for_devices(devices("CPUExecutionProvider")[:1], {})
        # Its fallback would hide a refused option, and open the model a second time.
        opened = onnxruntime.InferenceSession(source, options, enable_fallback=False)
        # The provider is not asked about a graph that has no nodes.
        nothing = {"parts": [], "left": [], "guessed": {}, "cached": False, "folder": None, "failure": None}
        return opened, json.loads(report.read_text()) if report.exists() else nothing


def _made_up_inputs(opened: "InferenceSession", dims: Dims | None) -> dict[str, NDArray[Any]]:
    sizes, ranges = sizes_and_ranges(dims)
    sizes |= {name: (2 * least + most) // 3 for name, (least, most) in ranges.items()}

    def extent(port: str, axis: int, given: int | str | None) -> int:
        if f"{port}:{axis}" in sizes or isinstance(given, int):
            return sizes.get(f"{port}:{axis}", given if isinstance(given, int) else 1)
        return sizes.get(given or "") or sum(sizes.get(term.strip(), 1) for term in (given or "").split("+"))

    inputs = {}
    for port in opened.get_inputs():
        kind = port.type.removeprefix("tensor(").removesuffix(")")
        shape = [extent(port.name, axis, given) for axis, given in enumerate(port.shape)]
        dtype = np.dtype(NUMPY_TYPES.get(kind, kind))
        values = np.random.default_rng(0).uniform(-1, 1, shape) if dtype.kind == "f" else np.ones(shape)
        inputs[port.name] = values.astype(dtype)
    return inputs


def _turn(opened: "InferenceSession", inputs: dict[str, NDArray[Any]]) -> float:
    import onnxruntime

    # The user did not ask for these runs, so what ONNX Runtime thinks of their inputs is not logged.
    quiet = onnxruntime.RunOptions()
    quiet.log_severity_level = FATAL
    times: list[float] = []
    while len(times) < 2 or sum(times) < TURN_SECONDS:
        started = clock.perf_counter()
        opened.run(None, inputs, quiet)
        times.append(clock.perf_counter() - started)
    return min(times)


def _race(shared: "InferenceSession", alone: "InferenceSession", dims: Dims | None) -> float:
    """The worst ratio of their times. An input of one truth may choose a branch, so it is tried both ways."""
    # A model may refuse made-up inputs in any way. Its parts have each won their own race.
    worst = 0.0
    with suppress(Exception):
        inputs = _made_up_inputs(alone, dims)
        flipped = {name: ~array for name, array in inputs.items() if array.dtype == bool and array.size == 1}
        for given in [inputs, inputs | flipped] if flipped else [inputs]:
            worst = max(worst, statistics.median(_turn(shared, given) / _turn(alone, given) for _ in range(TURNS)))
    return worst


def _judged(report: Report, race: Callable[[], float]) -> Report:
    """Gives all parts back if the whole is no faster: cutting a graph costs ONNX Runtime fusions and spinning."""
    # The main graph's entry says nothing of its branches, but the parts' own ratios differ with every build.
    parts = hashlib.sha256(json.dumps(report["parts"]).encode()).hexdigest()[:16]
    verdict = Path(report["folder"], f"whole-{parts}.json")
    try:
        ratio = float(verdict.read_text())
    except (OSError, ValueError):
        ratio = race()
        _keep(verdict, ratio)
    if ratio < (LEVEL if any(part["branch"] for part in report["parts"]) else 1):
        return report
    reason = f"with its part, the whole model took {ratio:.2f} of ONNX Runtime's time"
    nodes = [
        {"node": node, "branch": part["branch"], "operator": "", "reason": reason}
        for part in report["parts"]
        for node in part["nodes"]
    ]
    return report | {"parts": [], "left": report["left"] + nodes}


def _summary(report: Report) -> Iterator[str]:
    taken = sum(len(part["nodes"]) for part in report["parts"])
    yield f"Foresee runs {taken} of {taken + len(report['left'])} nodes"
    if report["guessed"]:
        yield f"  it guessed {', '.join(dimension_words(_guessed(report)))}; give your own sizes as `dims`"
    for reason, count in Counter(node["reason"] for node in report["left"]).most_common(5):
        operators = sorted({node["operator"] for node in report["left"] if node["reason"] == reason} - {""})
        listed = ", ".join(operators[:4]) + (", ..." if len(operators) > 4 else "")
        yield f"  {count} stay with ONNX Runtime{f' ({listed})' if listed else ''}: {reason}"
