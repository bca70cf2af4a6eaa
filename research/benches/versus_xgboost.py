#!/usr/bin/env python3
"""Checks that XGBoost predicts the same from a bundle's trees, and times both trainers to equal accuracy.

Needs `pip install numpy pyarrow xgboost`. Foresee's time is that of its whole `train` command, with reading,
featurizing and validation. XGBoost is handed the features, gets the same rows, objective and tree settings, and is
timed until its pairwise accuracy on the held-out networks reaches Foresee's.
"""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import xgboost
from cli import foresee
from held_out import each, parser
from numpy.typing import NDArray

Array = NDArray[Any]

SETTINGS = {
    **{"tree_method": "hist", "max_bin": 64, "max_depth": 6, "eta": 0.08, "lambda": 10, "min_child_weight": 10},
    **{"subsample": 0.7, "colsample_bytree": 0.3, "base_score": 0, "disable_default_eval_metric": True},
}
MOST_ROUNDS = 1000
CHECK = 25
# Foresee's pairwise accuracy counts as reached this far below it.
MARGIN = 0.001


@dataclass
class Programs:
    """Programs with their feature rows. `owner` gives each row's program, and `task` each program's task."""

    rows: Array
    owner: Array
    task: Array
    family: Array
    label: Array
    prior: Array
    score: Array

    def total(self, by_row: Array) -> Array:
        summed: Array = self.prior + np.bincount(self.owner, by_row, len(self.prior))
        return summed

    def pairwise(self, scores: Array) -> float:
        shares = []
        for task in np.unique(self.task):
            score, label = scores[self.task == task], self.label[self.task == task]
            faster = label[:, None] > label
            shares.append((np.sign(score[:, None] - score)[faster].mean() + 1) / 2)
        return float(np.mean(shares))

    def slopes(self, by_row: Array, _: xgboost.DMatrix) -> tuple[Array, Array]:
        """Foresee's regression loss, with each row getting its program's slope."""

        def weight(label: Array) -> Array:
            weights: Array = 0.1 + 0.9 * np.exp(4 * np.minimum(label, 0))
            return weights

        def centred(values: Array, weights: Array) -> Array:
            means = np.bincount(self.task, values * weights) / np.bincount(self.task, weights)
            less: Array = values - means[self.task]
            return less

        error = centred(self.total(by_row) - self.label, weight(self.label))
        hessian = weight(self.label + np.maximum(error, 0))
        return (hessian * centred(error.clip(-0.5, 0.5), hessian))[self.owner], hessian[self.owner]


def read(features: Path, predictions: Path, keys: set[str] | None = None) -> Programs:
    """The programs that `eval` scored, of the tasks with these keys if any are given."""
    scored = pq.read_table(predictions).to_pylist()
    scored = [it for it in scored if it["record"] == it["program"] and (keys is None or it["task"] in keys)]
    records = np.array([it["record"] for it in scored])
    table = pq.read_table(features)
    table = table.filter(np.isin(table["record"].to_numpy(), records))
    owner = np.searchsorted(records, table["record"].to_numpy())
    task = np.unique([it["task"] for it in scored], return_inverse=True)[1]
    seconds = np.array([it["seconds"] or np.inf for it in scored])
    best = np.full(task.max() + 1, np.inf)
    np.minimum.at(best, task, seconds)
    prior = np.zeros(len(scored))
    prior[owner] = -0.6 * np.log(np.exp2(table["roofline.program_over_ideal"].to_numpy().astype(float)) - 1)
    rows = np.column_stack(
        [column.to_numpy() for column in table.drop_columns(["record", "task", "family", "label"]).columns]
    )
    family, score = (np.array([it[name] for it in scored]) for name in ("family", "score"))
    return Programs(rows, owner, task, family, np.log(np.maximum(best[task] / seconds, np.exp(-4))), prior, score)


def largest_difference(bundle: Path, programs: Programs) -> float:
    """Between Foresee's scores and those that XGBoost makes of the bundle's files."""
    manifest = json.loads((bundle / "manifest.json").read_text())

    def predict(layer: dict[str, str]) -> Array:
        predicted: Array = xgboost.Booster(model_file=bundle / layer["file"]).inplace_predict(programs.rows)
        return predicted

    by_row = predict(manifest["fallback"])
    for family, layers in manifest["families"].items():
        if layers["pretrained"]:
            by_row += predict(layers["pretrained"]) * (programs.family[programs.owner] == family)
    return float(np.abs(programs.total(by_row) - programs.score).max())


def race(training: Programs, test: Programs) -> dict[str, Any]:
    started = time.perf_counter()
    data = xgboost.QuantileDMatrix(training.rows, max_bin=64)
    booster = xgboost.Booster(SETTINGS, [data])
    seconds, accuracy, goal = time.perf_counter() - started, 0.0, test.pairwise(test.score) - MARGIN
    while accuracy < goal and booster.num_boosted_rounds() < MOST_ROUNDS:
        started = time.perf_counter()
        for _ in range(CHECK):
            booster.update(data, booster.num_boosted_rounds(), training.slopes)
        seconds += time.perf_counter() - started
        accuracy = test.pairwise(test.total(booster.inplace_predict(test.rows)))
    return {"seconds": seconds, "trees": booster.num_boosted_rounds(), "pairwise": accuracy}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--check-only", action="store_true", help="train a few trees, and time nothing")
    options.add_argument("--machine", required=True, help="the machine whose records both train on")
    arguments = options.parse_args()
    machine = ("--machine", arguments.machine)
    work, dataset = arguments.work, arguments.dataset
    bundle, features = work / "versus-xgboost", work / "features.parquet"
    flags = ["--rounds", "20", "--sample", "0.1"] if arguments.check_only else ["--families", "single"]
    flags += ("--model", "gbdt", "--loss", "regression", *each("--hold-out", arguments.hold_out))
    ours = foresee("train", dataset, *machine, *flags, "-o", bundle)
    foresee("featurize", dataset, "-o", features)
    foresee("eval", bundle, dataset, *machine, *each("--network", arguments.hold_out), "-o", work / "test.parquet")
    test = read(features, work / "test.parquet")
    result: dict[str, Any] = {
        "xgboost_version": xgboost.__version__,
        "largest_difference": largest_difference(bundle, test),
    }
    if not result["largest_difference"] < 1e-3:
        raise SystemExit(f"XGBoost predicts otherwise: {result}")
    if not arguments.check_only:
        foresee("eval", bundle, dataset, *machine, "-o", work / "all.parquet")
        keys = set(json.loads((bundle / "manifest.json").read_text())["training"]["tasks"])
        theirs = race(read(features, work / "all.parquet", keys), test)
        result["foresee"] = {"seconds": ours["seconds"], "pairwise": test.pairwise(test.score)}
        result |= {"xgboost": theirs, "ratio": ours["seconds"] / theirs["seconds"]}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
