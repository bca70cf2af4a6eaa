#!/usr/bin/env python3
"""Trains a scikit-learn model on a dataset, scores it on a network that it has not seen, and tunes that network.

own_model.py DATASET NETWORK OUT [TRIALS]
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingRegressor

import foresee

SHARE = foresee.COLUMNS.index("roofline.share")


def vectors(features: foresee.Features) -> NDArray[np.float32]:
    """One vector for each program: the mean of its statements' rows, weighted by their estimated times."""
    weighted = features.rows * features.rows[:, [SHARE]]
    return foresee.Features(weighted, features.offsets, features.efficiency).sums()


class Trees(foresee.CostModel):
    """Learns what the roofline estimate gets wrong about the logarithm of a program's speed."""

    def __init__(self, groups: Sequence[foresee.Group]) -> None:
        inputs, errors = [], []
        for group in groups:
            timed = group.costs > 0
            if timed.any():
                error = -np.log(group.costs[timed] * group.features.efficiency[timed])
                inputs.append(vectors(group.features)[timed])
                # Only the order within a task counts.
                errors.append(error - np.median(error))
        self.trees = HistGradientBoostingRegressor(random_state=0).fit(np.concatenate(inputs), np.concatenate(errors))

    def score(self, task: foresee.Task, features: foresee.Features, schedules: Sequence[Any]) -> NDArray[Any]:
        corrections = self.trees.predict(vectors(features)) if len(features) else np.zeros(0)
        return np.asarray(np.log(features.efficiency) + corrections)


def main(data: str, network: str, out: str, trials: str = "200") -> None:
    dataset = foresee.Dataset(data)
    model = Trees(dataset.groups(hold_out=network))
    scores = foresee.evaluate(model, dataset, networks=network)
    print(f"pairwise {scores['pairwise']:.3f}, where the roofline estimate has {scores['roofline']['pairwise']:.3f}")

    tuned = foresee.tune(network, out, trials=int(trials), cost_model=model)
    print(f"{tuned['default_ms']:.3f} ms with the defaults, and {tuned['latency_ms']:.3f} ms tuned")


if __name__ == "__main__":
    main(*sys.argv[1:])
