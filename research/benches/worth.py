#!/usr/bin/env python3
"""Gives each way of collecting generated tasks the same time, trains on its records, and scores held-out networks.

Run nothing else meanwhile. Prints one JSON line for each way, with means over the networks and training seeds.
"""

import argparse
import json
import statistics
from pathlib import Path
from typing import Any, NamedTuple

from cli import foresee, remembered
from held_out import each, parser, summary


class Way(NamedTuple):
    per_task: int
    programs: str
    guided: bool

    def __str__(self) -> str:
        return f"{self.per_task}-{self.programs}-{'guided' if self.guided else 'scratch'}"


WAYS = [
    Way(128, "mixed", guided=False),
    *(Way(per_task, "mixed", guided=True) for per_task in (128, 32, 8)),
    *(Way(32, programs, guided=True) for programs in ("random", "searched", "unsure")),
]
FIRST_PROGRAMS = 128


def collect(arguments: argparse.Namespace, way: Way) -> dict[str, Any]:
    """Adds tasks in steps until the time is used. Gives the last step's result, with the seconds of all."""
    guide = arguments.guide if way.guided else "scratch"
    options = ("--per-task", way.per_task, "--programs", way.programs, "--cost-model", guide)
    tasks = FIRST_PROGRAMS // way.per_task
    spent = 0.0
    while True:
        command = ("dataset", "build", "--generate", tasks, *options, "-o", arguments.work / str(way))
        built = remembered(arguments.work / f"{way}-{tasks}.json", *command)
        spent += built["seconds"]
        affordable = round((arguments.seconds - spent) / spent * tasks)
        if affordable < 1 or spent > 0.97 * arguments.seconds:
            return {**built, "seconds": spent}
        # Tasks differ in cost, so each step takes only a part of what seems to fit.
        tasks += max(1, min(2 * tasks, affordable * 2 // 3))


def scores(arguments: argparse.Namespace, way: Way, seed: int) -> dict[str, dict[str, Any]]:
    name = f"{way}-bundle-{seed}"
    bundle = arguments.work / name
    command = ("train", arguments.work / str(way), *each("--hold-out", arguments.hold_out), "--seed", seed)
    remembered(arguments.work / f"{name}.json", *command, "-o", bundle)
    networks = each("--network", arguments.hold_out)
    every = foresee("eval", bundle, arguments.dataset, "--machine", arguments.machine, *networks)
    return {"all": summary(every), "roofline": summary(every, "roofline"), "search": every["by_origin"]["search"]}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--guide", type=Path, required=True, help="a bundle that holds out the same networks")
    options.add_argument("--machine", required=True, help="the machine whose records are scored")
    options.add_argument("--seconds", type=float, default=150)
    options.add_argument("--seeds", type=int, default=3)
    arguments = options.parse_args()
    for way in WAYS:
        built = collect(arguments, way)
        seeds = [scores(arguments, way, seed) for seed in range(arguments.seeds)]
        row = {"way": str(way), **{key: round(built[key]) for key in ("tasks", "records", "seconds")}}
        for part, kind in [("all", "top1"), ("all", "top5"), ("all", "pairwise"), ("search", "pairwise")]:
            values = [seed[part][kind] for seed in seeds]
            row[f"{part}_{kind}"] = [round(it, 4) for it in (statistics.mean(values), min(values), max(values))]
        print(json.dumps(row), flush=True)
    print(json.dumps({"way": "roofline", **seeds[0]["roofline"]}))


if __name__ == "__main__":
    main()
