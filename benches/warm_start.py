#!/usr/bin/env python3
"""Tunes a network from a bundle and from scratch at equal trials, and times all the libraries in turns.

Needs `pip install numpy`. Prints one JSON line for each seed, then their means. To show how much there is to gain,
each line also compares the untuned network, and one tuned ten times as long, with the run from scratch. Tuning results
are kept in the work folder, so running it again only repeats the timing.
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

    def tuned(name: str, model: str, trials: int, seed: int) -> Tuned:
        folder = arguments.work / name
        options = ("--cost-model", model, "--trials", trials, "--threads", arguments.threads, "--seed", seed)
        remembered(folder.with_suffix(".json"), "tune", arguments.network, *options, "-o", folder)
        return Tuned(folder, arguments.threads)

    runs = {"untuned": ("scratch", 0, 0), "long": ("scratch", 10 * arguments.trials, 0)}
    for seed in range(arguments.seeds):
        runs[f"warm-{seed}"] = (arguments.bundle, arguments.trials, seed)
        runs[f"scratch-{seed}"] = ("scratch", arguments.trials, seed)
    libraries = {name: tuned(name, *run) for name, run in runs.items()}
    turns = [{name: turn(library.run, TURN_SECONDS) for name, library in libraries.items()} for _ in range(TURNS)]

    def over_scratch(name: str, seed: int) -> float:
        return statistics.median(times[name] / times[f"scratch-{seed}"] for times in turns)

    rows = [
        {
            "warm_ms": statistics.median(times[f"warm-{seed}"] for times in turns),
            "scratch_ms": statistics.median(times[f"scratch-{seed}"] for times in turns),
            "ratio": over_scratch(f"warm-{seed}", seed),
            "untuned_ratio": over_scratch("untuned", seed),
            "long_ratio": over_scratch("long", seed),
        }
        for seed in range(arguments.seeds)
    ]
    means = {name: statistics.mean(row[name] for row in rows) for name in rows[0]}
    for label, row in (*enumerate(rows), ("mean", means)):
        print(json.dumps({"network": Path(arguments.network).stem, "trials": arguments.trials, "seed": label, **row}))


if __name__ == "__main__":
    main()
