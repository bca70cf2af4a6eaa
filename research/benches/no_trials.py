#!/usr/bin/env python3
"""What pretraining gives on networks and a processor that the bundle has not seen.

Each network gets a bundle that holds it out, with its twins and the processor. Its libraries are then built in each of
the `ways`, and timed in turns. One JSON line for each network gives their latencies over that of a minute's tuning, and
a last line the means and the worst. Needs `pip install numpy`.
"""

import argparse
import json
import statistics
from pathlib import Path

from cli import remembered
from tuned import Tuned, turn

REFERENCE = "60 s"
# Each load puts the libraries into other memory, which moves their times by a few percent.
LOADS = 5
TURNS = 8
TURN_SECONDS = 0.04


def ways(bundle: Path, roofline: Path) -> dict[str, list[str | int | Path]]:
    ansor: list[str | int | Path] = ["--cost-model", "scratch", "--strategy", "ansor", "--families", "single"]
    return {
        "defaults": ["--trials", 0, "--cost-model", "scratch"],
        "roofline": ["--trials", 0, "--cost-model", roofline, "--warm-start", "model"],
        "no trials": ["--trials", 0, "--cost-model", bundle],
        "10 s": ["--time", "10s", "--cost-model", bundle],
        REFERENCE: ["--time", "60s", "--cost-model", bundle],
        "Ansor, 100 s": ["--time", "100s", *ansor],
    }


def ratios(folders: dict[str, Path], threads: int) -> dict[str, float]:
    turns: list[dict[str, float]] = []
    for _ in range(LOADS):
        libraries = {way: Tuned(folder, threads) for way, folder in folders.items()}
        turns += [{way: turn(it.run, TURN_SECONDS) for way, it in libraries.items()} for _ in range(TURNS)]
        for library in libraries.values():
            library.close()
    return {way: round(statistics.median(it[way] / it[REFERENCE] for it in turns), 3) for way in folders}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("networks", nargs="+", help="built-in names")
    parser.add_argument("--processor", required=True, help="a machine of the dataset that has this one's processor")
    parser.add_argument("--work", type=Path, required=True, help="running again resumes")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    work: Path = arguments.work
    training = ("train", arguments.dataset, "--machine", "all", "--hold-out-machine", arguments.processor)
    # Trees that take next to no step leave the estimate that they start from.
    untrained = ("--model", "gbdt", "--rounds", 1, "--tree-rate", "1e-9", "--max-records", 100)
    remembered(work / "roofline.json", *training, *untrained, "-o", work / "roofline")
    results = []
    for network in arguments.networks:
        own = work / network
        remembered(own / "bundle.json", *training, "--hold-out", network, "-o", own / "bundle")
        folders, seconds = {}, {}
        for number, (way, options) in enumerate(ways(own / "bundle", work / "roofline").items()):
            folders[way] = own / f"out-{number}"
            command = ("tune", network, *options, "--threads", arguments.threads, "--overwrite", "-o", folders[way])
            seconds[way] = round(remembered(own / f"out-{number}.json", *command)["wall"], 1)
        results.append(ratios(folders, arguments.threads))
        print(json.dumps({"network": network, "ratios": results[-1], "seconds": seconds}), flush=True)
    by_way = {way: [it[way] for it in results] for way in results[0]}
    means = {way: round(statistics.mean(own), 3) for way, own in by_way.items()}
    print(json.dumps({"means": means, "worst": {way: max(own) for way, own in by_way.items()}}))


if __name__ == "__main__":
    main()
