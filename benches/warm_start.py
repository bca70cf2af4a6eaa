#!/usr/bin/env python3
"""Tunes a network from a bundle and from scratch at equal trials, and times all the libraries in turns.

Needs `pip install numpy`. Prints one JSON line for each seed, then their means. Tuning results are kept in the work
folder, so running it again only repeats the timing.
"""

import argparse
import json
import statistics
from pathlib import Path

from cli import remembered
from tuned import Tuned, turn

# The differences are small beside the machine's changes of speed, which many short turns cancel best.
TURNS = 60
TURN_SECONDS = 0.03


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", help="an ONNX file or a built-in name that the bundle has not seen")
    parser.add_argument("bundle")
    parser.add_argument("--work", type=Path, required=True, help="folder for the tuned networks")
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()

    libraries: dict[tuple[int, str], Tuned] = {}
    for seed in range(arguments.seeds):
        for start, model in (("warm", arguments.bundle), ("scratch", "scratch")):
            folder = arguments.work / f"{start}-{seed}"
            options = ("--cost-model", model, "--trials", arguments.trials, "--threads", arguments.threads)
            remembered(folder.with_suffix(".json"), "tune", arguments.network, *options, "--seed", seed, "-o", folder)
            libraries[seed, start] = Tuned(folder, arguments.threads)

    turns = [{key: turn(library.run, TURN_SECONDS) for key, library in libraries.items()} for _ in range(TURNS)]
    rows = [
        {
            "warm_ms": statistics.median(times[seed, "warm"] for times in turns),
            "scratch_ms": statistics.median(times[seed, "scratch"] for times in turns),
            "ratio": statistics.median(times[seed, "warm"] / times[seed, "scratch"] for times in turns),
        }
        for seed in range(arguments.seeds)
    ]
    means = {name: statistics.mean(row[name] for row in rows) for name in rows[0]}
    for label, row in (*enumerate(rows), ("mean", means)):
        print(json.dumps({"network": Path(arguments.network).stem, "trials": arguments.trials, "seed": label, **row}))


if __name__ == "__main__":
    main()
