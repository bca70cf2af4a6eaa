"""What the benchmarks of cost models share: the held-out networks, and bundles that are trained only once."""

import argparse
import statistics
from pathlib import Path
from typing import Any

from cli import remembered

HELD_OUT = ("resnet50", "mobilenet_v2", "resnext50", "bert_base", "vit_huge")


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("dataset", type=Path)
    made.add_argument("--work", type=Path, required=True, help="folder for bundles; running again resumes")
    made.add_argument("--hold-out", nargs="+", default=HELD_OUT, metavar="NETWORK")
    return made


def each(option: str, values: list[str]) -> list[str]:
    return [word for value in values for word in (option, value)]


def trained(arguments: argparse.Namespace, name: str, *options: str | int | Path) -> tuple[Path, dict[str, Any]]:
    """A bundle that has not seen the held-out networks, and what `train` said of it."""
    bundle = arguments.work / name
    command = ("train", arguments.dataset, *each("--hold-out", arguments.hold_out), *options, "-o", bundle)
    return bundle, remembered(arguments.work / f"{name}.json", *command)


def summary(evaluation: dict[str, Any], ranker: str | None = None) -> dict[str, Any]:
    """The scores of the bundle, or else of its `roofline` or `random` baseline.

    Means over the networks come first. The scores over all tasks, and each network's, are followed by their intervals.
    """
    if evaluation["overlap"]["twin_tasks"] > 0:
        raise SystemExit("the bundle has seen tasks that it is scored on")
    networks = {name: scores[ranker] if ranker else scores for name, scores in evaluation["by_network"].items()}
    kinds = ("top1", "top5", "pairwise")
    means = {kind: round(statistics.mean(scores[kind] for scores in networks.values()), 4) for kind in kinds}

    def with_intervals(scores: dict[str, Any]) -> dict[str, list[float]]:
        return {kind: [round(it, 4) for it in (scores[kind], *scores[f"{kind}_interval"])] for kind in kinds}

    pooled = with_intervals(evaluation[ranker] if ranker else evaluation)
    return {**means, "pooled": pooled, "networks": {name: with_intervals(it) for name, it in networks.items()}}
