"""Family cost models for TVM's MetaSchedule, over TVM's own feature rows."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import numpy as np
import tvm
import tvm_ffi
from numpy.typing import NDArray
from tvm.ir.utils import derived_object
from tvm.s_tir import meta_schedule as ms

from ._native import Error, RowModels
from ._options import StrPath, names

__all__ = ["FamilyModel", "family_of"]

SCHEMA = "tvm-per-store"
# MetaSchedule stores 1e10 seconds for a program that failed.
FAILED = 1e9
# Schedules are replayed so many at a time, since each holds a whole module.
CHUNK = 256

Program = tuple[NDArray[np.float32], float | None]


def family_of(module: tvm.IRModule) -> str:
    """The name of a workload's heaviest reduction, such as `conv2d_nhwc`, or `elementwise` if it has none."""
    anchor = tvm.s_tir.analysis.find_anchor_sblock(module)
    return "elementwise" if anchor is None else str(anchor.name_hint).rstrip("_0123456789")


def _seconds(timings: Iterable[float] | None) -> float | None:
    usable = [float(timing) for timing in timings or () if 0 < float(timing) < FAILED]
    return median(usable) if usable else None


@dataclass
class _Task:
    family: str
    programs: list[Program] = field(default_factory=list)


@derived_object
class FamilyModel(ms.cost_model.PyCostModel):  # type: ignore[misc]
    """Pass it as `cost_model=` to `tune_tir`, `tune_relax` or `tune_tasks`.

    It starts from the file `path` that `save` wrote, or else from nothing. `family` names a workload's family.
    """

    def __init__(
        self, path: StrPath | None = None, *, family: Callable[[tvm.IRModule], str] = family_of, seed: int = 0
    ) -> None:
        super().__init__()
        self._family = family
        self._seed = seed
        self._random = np.random.default_rng(seed)
        self._extractor = ms.feature_extractor.PerStoreFeature()
        self._width = int(self._extractor.feature_vector_length)
        self._models = RowModels(SCHEMA, self._width) if path is None else RowModels.load(path, SCHEMA, self._width)
        self._tasks: dict[tuple[int, str], _Task] = {}

    def pretrain(self, work_dirs: StrPath | Iterable[StrPath]) -> int:
        """Learns from the records in MetaSchedule's work folders, and gives their number."""
        groups = [task for folder in names(work_dirs) for task in self._read(Path(folder))]
        self._models.pretrain([(task.family, task.programs) for task in groups], self._seed)
        return sum(len(task.programs) for task in groups)

    def _read(self, folder: Path) -> list[_Task]:
        for name in ("database_workload.json", "database_tuning_record.json"):
            if not (folder / name).is_file():
                raise Error(f"{folder} is not a work folder of MetaSchedule: it has no {name}")
        records: dict[tuple[int, str], list[ms.database.TuningRecord]] = {}
        try:
            database = ms.database.JSONDatabase(work_dir=str(folder), allow_missing=False)
            for record in database.get_all_tuning_records():
                if record.run_secs and record.target is not None:
                    key = (tvm_ffi.structural_hash(record.workload.mod), str(record.target))
                    records.setdefault(key, []).append(record)
            return [self._replay(own) for own in records.values()]
        except (RuntimeError, TypeError, ValueError) as error:
            raise Error(f"TVM cannot read the records in {folder}: {str(error).strip()[-500:]}") from error

    def _replay(self, records: Sequence[ms.database.TuningRecord]) -> _Task:
        context = ms.TuneContext(mod=records[0].workload.mod, target=records[0].target, num_threads="logical")
        task = _Task(self._family(context.mod))
        for first in range(0, len(records), CHUNK):
            chunk = records[first : first + CHUNK]
            rows = self._rows(context, [record.as_measure_candidate() for record in chunk])
            task.programs += zip(rows, (_seconds(record.run_secs) for record in chunk), strict=True)
        return task

    def _rows(self, context: ms.TuneContext, candidates: Sequence[ms.MeasureCandidate]) -> list[NDArray[np.float32]]:
        extracted = self._extractor.extract_from(context, candidates)
        return [np.nan_to_num(rows.numpy().astype(np.float32)).reshape(-1, self._width) for rows in extracted]

    def _task(self, context: ms.TuneContext) -> _Task:
        key = (tvm_ffi.structural_hash(context.mod), str(context.target))
        if key not in self._tasks:
            self._tasks[key] = _Task(self._family(context.mod))
        return self._tasks[key]

    def load(self, path: StrPath) -> None:
        """Replaces the models with those in the file `path`."""
        self._models = RowModels.load(path, SCHEMA, self._width)
        self._tasks.clear()

    def save(self, path: StrPath) -> None:
        """Writes the models, with what they learnt while tuning, to the file `path`."""
        self._models.save(path)

    def update(
        self,
        context: ms.TuneContext,
        candidates: Sequence[ms.MeasureCandidate],
        results: Sequence[ms.runner.RunnerResult],
    ) -> None:
        """Fine-tunes the model of the task's family on everything measured in that family."""
        task = self._task(context)
        task.programs += zip(self._rows(context, candidates), (_seconds(it.run_secs) for it in results), strict=True)
        siblings = [(other.family, other.programs) for other in self._tasks.values() if other.family == task.family]
        self._models.fine_tune(task.family, siblings)

    def predict(self, context: ms.TuneContext, candidates: Sequence[ms.MeasureCandidate]) -> NDArray[np.float64]:
        """A positive score for each candidate, higher for faster. They are random until something is learnt."""
        family = self._task(context).family
        if self._models.score(family, []) is None:
            return self._random.random(len(candidates))
        scores = np.array(self._models.score(family, self._rows(context, candidates)), np.float64)
        # The search draws parents in proportion to their scores, so these are speeds and not their logarithms.
        return np.exp(np.clip(scores, -math.log(1e12), math.log(1e12)))


# TVM's wrapper would pass these two through C++, which takes no `Path` and changes the type of an exception.
for _name in ("load", "save"):
    setattr(FamilyModel, _name, lambda self, path, name=_name: getattr(self._inst, name)(path))
