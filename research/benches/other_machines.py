#!/usr/bin/env python3
"""Scores the picks for a processor that was left out of training, from its stored records.

A figure is the geometric mean over tasks of a pick's time over that of the best measured program. The first line is of
all the processor's tasks. In the others, the picks are among the programs that the building processor has timed too, so
that its best can be taken over. It needs the `foresee` package. The same command resumes.
"""

import argparse
import json
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from cli import remembered
from numpy.typing import NDArray

import foresee

LEAST_PROGRAMS = 4


def groups_of(dataset: foresee.Dataset, key: str) -> list[foresee.Group]:
    """The programs of the processor that has the machine `key`, at all its vector widths and thread counts."""
    machines = {row["key"]: json.loads(row["definition"]) for row in dataset.table("machines").to_pylist()}

    def processor(machine: dict[str, Any]) -> list[object]:
        return [machine[field] for field in ("cpu", "l1_bytes", "l2_bytes")]

    (named,) = (machine for own, machine in machines.items() if own.startswith(key))
    return dataset.groups(machines=[own for own, machine in machines.items() if processor(machine) == processor(named)])


def losses(group: foresee.Group, among: NDArray[np.intp], scores: dict[str, NDArray[Any]]) -> dict[str, float]:
    costs = group.costs[among]
    picks = {name: float(costs[own[among].argmax()] / costs.min()) for name, own in scores.items()}
    return picks | {"random": statistics.geometric_mean(costs / costs.min())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--target", required=True, help="the key of one of the absent processor's machines")
    parser.add_argument("--builder", required=True, help="the key of one of the building processor's machines")
    parser.add_argument("--work", type=Path, required=True)
    arguments = parser.parse_args()
    folder = arguments.work / f"without_{arguments.target}"
    training = "--machine", "all", "--hold-out-machine", arguments.target
    remembered(folder.with_suffix(".json"), "train", arguments.dataset, *training, "-o", folder)
    bundle, dataset = foresee.Bundle.load(folder), foresee.Dataset(arguments.dataset)
    built = defaultdict(list)
    for group in groups_of(dataset, arguments.builder):
        built[group.task.key].append(group)

    rows = defaultdict(list)
    for group in groups_of(dataset, arguments.target):
        model = bundle.score(group.task, group.features)
        timed = np.flatnonzero(group.costs > 0)
        if model is None or len(timed) < LEAST_PROGRAMS:
            continue
        scores = {"model": model, "roofline": group.features.efficiency}
        rows["all tasks"].append(losses(group, timed, scores))
        for other in built[group.task.key]:
            speeds = {json.dumps(schedule): -cost for schedule, cost in zip(other.schedules, other.costs, strict=True)}
            theirs = np.array([speeds.get(json.dumps(schedule), np.nan) for schedule in group.schedules])
            shared = np.flatnonzero((group.costs > 0) & (theirs < 0))
            if len(shared) >= LEAST_PROGRAMS:
                is_alike = all(other.task.machine[field] == group.task.machine[field] for field in ("isa", "threads"))
                name = "shared, same vectors and threads" if is_alike else "shared, other vectors or threads"
                rows[name].append(losses(group, shared, scores | {"taken over": theirs}))
    for name, found in rows.items():
        means = {pick: statistics.geometric_mean(row[pick] for row in found) for pick in found[0]}
        print(json.dumps({"programs": name, "cases": len(found), **means}))


if __name__ == "__main__":
    main()
