#!/usr/bin/env python3
"""Build and run the small graphs of ../shared/cases, each of which stands for a kind of fault.

    tests/conformance/cases.py --cli foresee                    # every case in the folder's README
    tests/conformance/cases.py --cli foresee int_pow --timed    # one case, which must also be quick

A refusal or a wrong value makes the exit status 1. Times are printed, and count only with --timed.
A case that has an error.txt, as random_graphs.py saves for a bad index, must be refused in those words.
"""

import argparse
import json
import math
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_state
from runners import Array, CommandLine, Refused, call, widened

CASES = Path(__file__).resolve().parents[3] / "shared/cases"
TOLERANCE = 1e-4
MAX_BUILD_SECONDS = 20
MAX_RATIO = 10


@dataclass(frozen=True)
class Outcome:
    faults: list[str]
    build_seconds: float
    latency_ms: float
    runtime_ms: float

    @property
    def ratio(self) -> float:
        return self.latency_ms / self.runtime_ms

    def delays(self) -> list[str]:
        limits = [
            (self.build_seconds > MAX_BUILD_SECONDS, f"builds in over {MAX_BUILD_SECONDS} s"),
            (self.ratio > MAX_RATIO, f"takes over {MAX_RATIO} times as long as ONNX Runtime"),
        ]
        return [text for exceeded, text in limits if exceeded]


def listed_cases(folder: Path) -> list[str]:
    """The names in the first column of the README's tables."""
    rows = re.findall(r"^\|.*", (folder / "README.md").read_text(), re.MULTILINE)
    return [name for row in rows for name in re.findall(r"`(\w+)`", row.split("|")[1])]


def difference(result: Array, expected: Array) -> str | None:
    """How a port's values differ from those that the case expects, if they do."""
    expected = widened(expected)
    if (result.dtype, result.shape) != (expected.dtype, expected.shape):
        return f"is {result.dtype} {list(result.shape)}, not {expected.dtype} {list(expected.shape)}"
    if expected.dtype.kind == "f":
        right = np.isclose(result, expected, rtol=TOLERANCE, atol=TOLERANCE, equal_nan=True)
    else:
        right = result == expected
    wrong = np.flatnonzero(~right)
    if wrong.size == 0:
        return None
    first = wrong[0]
    return f"has {result.flat[first]} for {expected.flat[first]} at {first} ({wrong.size} of {result.size} are wrong)"


def runtime_latency_ms(model: Path, inputs: dict[str, Array], threads: int) -> float:
    """The median time of ONNX Runtime, with its optimizations on."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    try:
        session = onnxruntime.InferenceSession(model, options)
        session.run(None, inputs)
    except (runtime_state.Fail, runtime_state.InvalidArgument, runtime_state.NotImplemented):
        # A graph saved by random_graphs.py has widened inputs, and may have a type or an opset that it lacks.
        return math.nan
    seconds: list[float] = []
    while len(seconds) < 5 or sum(seconds) < 0.1:
        start = time.perf_counter()
        session.run(None, inputs)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds) * 1e3


def expected_error(case: Path) -> str | None:
    path = case / "error.txt"
    return path.read_text().strip() if path.exists() else None


def try_case(case: Path, cli: CommandLine, threads: int, work: Path) -> Outcome:
    model = case / "model.onnx"
    graph = onnx.load(model).graph
    constants = {tensor.name for tensor in graph.initializer}
    inputs = {port.name: np.load(case / f"{port.name}.npy") for port in graph.input if port.name not in constants}
    flags = shlex.split((case / "flags.txt").read_text()) if (case / "flags.txt").exists() else []

    start = time.perf_counter()
    cli.build(model, work / "out", ["--threads", str(threads), *flags])
    build_seconds = time.perf_counter() - start

    results = cli.run_built(work / "out", inputs, len(graph.output))
    if words := expected_error(case):
        raise RuntimeError(f"gives a result, not the error {words!r}")
    faults = []
    for k, result in enumerate(results):
        if fault := difference(result, np.load(case / f"expected_{k}.npy")):
            faults.append(f"output {k} {fault}")
    latency_ms = json.loads(call([cli.program, "bench", work / "out", "--json"]))["median_ms"]
    return Outcome(faults, build_seconds, latency_ms, runtime_latency_ms(model, inputs, threads))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="the cases to run, by name or by path")
    parser.add_argument("--cli", type=Path, default=Path("foresee"), help="the foresee binary")
    parser.add_argument("--cases", type=Path, default=CASES, help="the folder of cases")
    parser.add_argument("--threads", type=int, default=2, help="threads for Foresee and for ONNX Runtime")
    parser.add_argument(
        "--timed",
        action="store_true",
        help=f"also fail a build of over {MAX_BUILD_SECONDS} s, or a run of over {MAX_RATIO} times ONNX Runtime's",
    )
    arguments = parser.parse_args()
    if not shutil.which(arguments.cli):
        parser.error(f"{arguments.cli} is not a program")
    names = arguments.names or listed_cases(arguments.cases)
    if not names:
        parser.error(f"{arguments.cases / 'README.md'} lists no cases")
    folders = [Path(name) if "/" in name else arguments.cases / name for name in names]
    for folder in folders:
        if not (folder / "model.onnx").exists():
            parser.error(f"{folder} has no model.onnx")

    passed = 0
    print(f"{'case':34}{'build s':>8}{'run ms':>11}{'ORT ms':>11}{'ratio':>9}  result")
    for folder in folders:
        try:
            with tempfile.TemporaryDirectory() as work:
                outcome = try_case(folder, CommandLine(arguments.cli), arguments.threads, Path(work))
        except (Refused, RuntimeError, subprocess.TimeoutExpired) as error:
            words = expected_error(folder)
            is_right = isinstance(error, Refused) and words is not None and words in str(error)
            passed += is_right
            print(f"{folder.name:73}  {'right' if is_right else error}", flush=True)
            continue
        faults = outcome.faults + (outcome.delays() if arguments.timed else [])
        passed += not faults
        times = f"{outcome.build_seconds:8.1f}{outcome.latency_ms:11.4f}{outcome.runtime_ms:11.4f}{outcome.ratio:9.1f}"
        print(f"{folder.name:34}{times}  {'; '.join(faults) or 'right'}", flush=True)
    print(f"{passed} of {len(folders)} cases pass")
    return int(passed < len(folders))


if __name__ == "__main__":
    sys.exit(main())
