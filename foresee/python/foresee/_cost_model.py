"""What a search asks of a model that is written in Python."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._features import Features
from ._native import Error

Rows = tuple[NDArray[np.float32], NDArray[np.int64], NDArray[np.float32]]
Measured = tuple[str, Rows, NDArray[np.float64], str]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Task:
    """A subgraph that becomes one kernel, on the machine that its programs are for."""

    key: str
    """Its key in a dataset's tables."""
    family: str
    ops: tuple[str, ...]
    flops: float
    input_shapes: tuple[Shape, ...] = ()
    """Those of its weights too. Axes are in the kernel's order, so an image has its channels last."""
    output_shapes: tuple[Shape, ...] = ()
    reduction: Shape = ()
    """The extents of its main reduction."""
    machine: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """Its `key`, `cpu`, `isa`, `threads`, `l1_bytes`, `l2_bytes` and `l3_bytes`, and for a GPU the sizes in `gpu`."""
    definition: str = field(default="", compare=False, repr=False)
    """Its tensor expressions as JSON, as a dataset's table of tasks has them."""


@dataclass(frozen=True, eq=False)
class Group:
    """Programs whose times compare: those of one task on one machine."""

    task: Task
    features: Features
    costs: NDArray[np.float64]
    """Each program's time, in a unit that differs between groups. A failure has NaN."""
    schedules: Sequence[dict[str, Any]] = ()
    """Each program's `variant` and `steps`."""
    records: NDArray[np.int64] | None = None
    """In a group of a dataset, the position of each program's first record."""


class CostModel(ABC):
    """A model for `tune` and `evaluate`. It is called on the thread that called them."""

    @abstractmethod
    def score(self, task: Task, features: Features, schedules: Sequence[dict[str, Any]]) -> ArrayLike | None:
        """A finite score for each program, higher for faster. Scores compare only within a task.

        `None` means that nothing has been learnt that could serve this task, and a search then ranks by the analytic
        estimate. To find that out, it also calls with no programs.
        """

    def fine_tune(self, family: str, groups: Sequence[Group]) -> None:  # noqa: B027
        """Called after each round of a search, with what it has measured in one family. It need not do anything."""


def _task(text: str) -> Task:
    fields = json.loads(text)
    for name in ("ops", "reduction"):
        fields[name] = tuple(fields[name])
    for name in ("input_shapes", "output_shapes"):
        fields[name] = tuple(map(tuple, fields[name]))
    return Task(**fields)


def group_of(measured: Measured, records: NDArray[np.int64] | None = None) -> Group:
    task, rows, costs, schedules = measured
    return Group(_task(task), Features(*rows), costs, json.loads(schedules), records)


class Adapter:
    """Gives a model typed arguments, and checks its answers."""

    def __init__(self, model: CostModel) -> None:
        if not isinstance(model, CostModel):
            raise TypeError(f"expected a foresee.Bundle or a foresee.CostModel, not {model!r}")
        self.model = model

    def score(self, task: str, rows: Rows, schedules: str) -> NDArray[np.float32] | None:
        features = Features(*rows)
        answer = self.model.score(_task(task), features, json.loads(schedules))
        if answer is None:
            return None
        scores, name = np.array(answer, np.float32), type(self.model).__name__
        if scores.shape != (len(features),):
            raise Error(f"{name}.score gave the shape {scores.shape} for {len(features)} programs")
        if not np.isfinite(scores).all():
            raise Error(f"{name}.score gave a score that is not finite")
        return scores

    def fine_tune(self, family: str, groups: list[Measured]) -> None:
        self.model.fine_tune(family, [group for group in map(group_of, groups) if len(group.costs)])
