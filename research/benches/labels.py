#!/usr/bin/env python3
"""Measures how well the labels of `dataset build` repeat, and what they cost. Run nothing else meanwhile.

Needs `pip install pyarrow`. Prints one JSON line. `--builder` names the binary under test, such as a release's; the
one on the PATH does the repeating.
"""

import argparse
import json
import math
import multiprocessing
import shutil
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow.parquet as pq
from cli import foresee

# A task's key, a variant and its steps.
Program = tuple[str, str, str]
REPEATS = 3
SPIN_SECONDS = 0.05
SPIN_PERIOD = 0.3


def ratios(dataset: Path) -> dict[Program, list[float]]:
    """Each program's times over its default kernel's, oldest first."""
    found = defaultdict(list)
    for part in sorted((dataset / "records").glob("*.parquet")):
        for row in pq.read_table(part).to_pylist():
            if row["versus_default"] is not None:
                found[row["task"], row["variant"], row["steps"]].append(row["versus_default"])
    return found


def build(arguments: argparse.Namespace, name: str, *options: str) -> float:
    """Builds a new dataset, and gives its milliseconds a program."""
    command = [arguments.builder, "dataset", "build", *arguments.networks, *options, "--overwrite", "--json"]
    command += [word for dim in arguments.dim for word in ("--dim", dim)]
    printed = subprocess.run([*command, "-o", arguments.work / name], stdout=subprocess.PIPE, check=True).stdout
    built = json.loads(printed)
    return float(1000 * built["seconds"] / built["records"])


def bias(arguments: argparse.Namespace) -> dict[str, float]:
    """How much slower each task's best program repeats than its label says."""
    cost = build(arguments, "built", "--per-task", str(arguments.per_task))
    labels = {program: found[0] for program, found in ratios(arguments.work / "built").items()}
    best = {program[0]: program for program in sorted(labels, key=labels.__getitem__, reverse=True)}
    fresh: dict[Program, list[float]] = defaultdict(list)
    for seed in range(REPEATS):
        copy = arguments.work / "repeated"
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(arguments.work / "built", copy)
        foresee("dataset", "repeat", copy, "--fastest", 1, "--sample", 0, "--seed", seed + 1)
        repeated = ratios(copy)
        # Only the first repeat counts: a further one is made on condition that the program still leads.
        for program in best.values():
            fresh[program] += repeated[program][1:2]
    slower = [statistics.median(fresh[program]) / labels[program] for program in best.values() if fresh[program]]
    return {
        "tasks": len(slower),
        "ms_per_program": cost,
        "mean_bias": statistics.geometric_mean(slower) - 1,
        "median_bias": statistics.median(slower) - 1,
        "worst_bias": max(slower) - 1,
    }


def spin() -> None:
    while True:
        until = time.monotonic() + SPIN_SECONDS
        while time.monotonic() < until:
            pass
        time.sleep(SPIN_PERIOD - SPIN_SECONDS)


@contextmanager
def spinners() -> Iterator[None]:
    processes = [multiprocessing.Process(target=spin, daemon=True) for _ in range(2)]
    for process in processes:
        process.start()
    try:
        yield
    finally:
        for process in processes:
            process.kill()


def stalls(arguments: argparse.Namespace) -> dict[str, float]:
    """How often the labels of a calm and of a disturbed build disagree."""
    # The first batch of a task depends on no timing, so both builds have the same programs.
    options = ("--per-task", "32", "--cost-model", "pretrained")
    calm_cost = build(arguments, "calm", *options)
    with spinners():
        disturbed_cost = build(arguments, "disturbed", *options)
    calm, disturbed = ratios(arguments.work / "calm"), ratios(arguments.work / "disturbed")
    pairs = [(calm[program][0], disturbed[program][0]) for program in calm.keys() & disturbed.keys()]
    apart = [abs(math.log(one / other)) for one, other in pairs if min(one, other) <= 2]
    return {
        "programs": len(apart),
        "share_apart": sum(gap > math.log(1.5) for gap in apart) / len(apart),
        "median_apart": math.expm1(statistics.median(apart)),
        "calm_ms_per_program": calm_cost,
        "disturbed_ms_per_program": disturbed_cost,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", choices=("bias", "stalls"))
    parser.add_argument("networks", nargs="+")
    parser.add_argument("--work", type=Path, required=True, help="folder for datasets")
    parser.add_argument("--builder", default="foresee")
    parser.add_argument("--dim", action="append", default=[])
    parser.add_argument("--per-task", type=int, default=96, help="for the test of bias")
    arguments = parser.parse_args()
    result = bias(arguments) if arguments.test == "bias" else stalls(arguments)
    rounded = {name: round(value, 4) for name, value in result.items()}
    print(json.dumps({"test": arguments.test, "builder": Path(arguments.builder).name, **rounded}))


if __name__ == "__main__":
    main()
