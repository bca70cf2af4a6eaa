#!/usr/bin/env python3
"""Tunes ONNX files, then compares each library with ONNX Runtime: its output, and its latency in turns.

Needs `pip install numpy onnxruntime`. Prints one JSON line for each network. Tuning results are kept in the work
folder, so running it again only repeats the comparison.
"""

import argparse
import json
import math
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from cli import remembered
from numpy.typing import NDArray
from tuned import Tuned, turn

TURNS = 12
# ONNX Runtime's threads spin for a while after a run, and would take a core from the next turn.
SETTLE_SECONDS = 0.25


def distance(ours: NDArray[Any], theirs: NDArray[Any]) -> float:
    """The relative L2 error, which is infinite if the shapes differ or only one has a NaN."""
    if ours.shape != theirs.shape:
        return math.inf
    if np.array_equal(ours, theirs):
        return 0.0
    error = np.linalg.norm(ours.astype(np.float64) - theirs) / np.linalg.norm(theirs.astype(np.float64))
    return float(np.nan_to_num(error, nan=math.inf, posinf=math.inf))


def compare(
    model: Path, folder: Path, threads: int, turns: int, feeds: dict[str, NDArray[Any]] | None = None
) -> dict[str, float]:
    """`feeds` are the file's inputs, which by default are random."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
    tuned = Tuned(folder, threads)
    feeds = feeds or tuned.inputs
    for name, array in tuned.inputs.items():
        array[...] = feeds[name]
    tuned.run()
    result = {"error": max(distance(*pair) for pair in zip(tuned.outputs, session.run(None, feeds), strict=True))}
    timings = []
    for _ in range(turns):
        time.sleep(SETTLE_SECONDS)
        timings.append((turn(tuned.run), turn(lambda: session.run(None, feeds))))
    tuned.close()
    if timings:
        ratios = sorted(ours / theirs for ours, theirs in timings)
        result["foresee_ms"], result["onnxruntime_ms"] = (
            statistics.median(side) for side in zip(*timings, strict=True)
        )
        result |= {"ratio": statistics.median(ratios), "lowest_ratio": ratios[0], "highest_ratio": ratios[-1]}
    return result


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to `foresee tune`.", allow_abbrev=False
    )
    parser.add_argument("models", nargs="+", type=Path, help="ONNX files with their weights")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--work", type=Path, help="folder for the tuned networks")
    source.add_argument("--tuned", type=Path, help="a library of the one model, to compare in place of tuning")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=TURNS, help="0 checks the output only")
    parser.add_argument("--max-error", type=float, default=1e-4, help="fail above this relative L2 error")
    arguments, tuning = parser.parse_known_args()
    if arguments.tuned and (tuning or len(arguments.models) > 1):
        parser.error("--tuned takes one model, and no options of `foresee tune`")
    for model in arguments.models:
        folder, report = arguments.tuned or arguments.work / model.stem, {}
        if not arguments.tuned:
            command = ("tune", model, *tuning, "--threads", arguments.threads, "-o", folder)
            report = remembered(arguments.work / f"{model.stem}.json", *command)
            del report["tasks"]
        compared = compare(model, folder, arguments.threads, arguments.turns)
        print(
            json.dumps({"network": model.stem, "onnxruntime": onnxruntime.__version__, **compared, **report}),
            flush=True,
        )
        if not compared["error"] <= arguments.max_error:
            raise SystemExit(f"{model}: the output differs from ONNX Runtime's")


if __name__ == "__main__":
    main()
