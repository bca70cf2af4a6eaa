"""Training and scoring cost models."""

import json
import operator
import os
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from . import _native
from ._cost_model import Adapter, CostModel, Task
from ._dataset import Dataset, opened
from ._features import COLUMNS, Features
from ._options import Constants, FamilyRule, Precision, StrPath, Target, each_size, encode, measuring, names


class Bundle:
    """Cost models for each family, and the best schedules seen. It comes from `train`, `load` or `pretrained`."""

    def __init__(self, native: _native.Bundle) -> None:
        if not isinstance(native, _native.Bundle):
            raise TypeError("a Bundle comes from foresee.train, Bundle.load or Bundle.pretrained")
        self._native = native

    @staticmethod
    def load(path: StrPath) -> "Bundle":
        """Reads a bundle's folder, or the model in an output folder of `tune`."""
        return Bundle(_native.Bundle.load(path))

    @staticmethod
    def pretrained() -> "Bundle":
        """The bundle that is built in."""
        return Bundle(_native.Bundle.pretrained())

    def save(self, path: StrPath) -> None:
        """Writes a folder that the `foresee` command reads too."""
        self._native.save(path)

    def info(self) -> dict[str, Any]:
        """What `foresee train --json` prints, such as its `validation` scores and `history`, and its `curves`."""
        return dict(json.loads(self._native.info()))

    def score(self, task: Task, programs: Features | Sequence[Mapping[str, Any]]) -> NDArray[np.float32] | None:
        """A score for each of a task's programs, higher for faster, or `None` if it has learnt nothing of use.

        The programs are given by their features, or by their schedules, which are lowered for the task's machine.
        """
        if not task.definition:
            raise _native.Error("the task must come from Foresee, as those of `Dataset.groups` do")
        if isinstance(programs, Features):
            rows = np.ascontiguousarray(programs.rows, np.float32)
            if rows.shape[1:] != (len(COLUMNS),):
                raise _native.Error(f"feature rows have {len(COLUMNS)} columns, and these have the shape {rows.shape}")
            offsets, efficiency = programs.offsets.tolist(), programs.efficiency.tolist()
            scores = self._native.score_rows(task.definition, rows.ravel(), offsets, efficiency)
        elif isinstance(programs, Mapping):
            raise TypeError("`programs` is a list of schedules, even for one")
        else:
            scores = self._native.score_schedules(task.definition, json.dumps(task.machine), json.dumps(list(programs)))
        return None if scores is None else np.array(scores, np.float32)


def loaded(bundle: Bundle | StrPath) -> _native.Bundle:
    """A bundle as a command names one, or one in memory."""
    if isinstance(bundle, Bundle):
        return bundle._native
    return _native.Bundle.pretrained() if bundle == "pretrained" else _native.Bundle.load(bundle)


def native_model(model: Bundle | CostModel) -> object:
    return model._native if isinstance(model, Bundle) else Adapter(model)


def train(
    dataset: Dataset | StrPath,
    *,
    model: Literal["blend", "gbdt", "trunk", "mlp"] | None = None,
    loss: Literal["regression", "ranking"] | None = None,
    families: FamilyRule | None = None,
    hold_out: StrPath | Iterable[StrPath] = (),
    hold_out_machine: str | Iterable[str] = (),
    dims: Mapping[str, int] | None = None,
    init: Bundle | StrPath | None = None,
    machine: str | None = None,
    max_records: int | None = None,
    sample: float | None = None,
    rounds: int | None = None,
    depth: int | None = None,
    tree_rate: float | None = None,
    network_rate: float | None = None,
    width: int | None = None,
    validation: float | StrPath | Iterable[StrPath] = (),
    device: str = "cpu",
    seed: int = 0,
) -> Bundle:
    """Pretrains a bundle. The options are those of `foresee train`."""
    options = encode(
        model=model,
        loss=loss,
        families=families,
        hold_out=names(hold_out),
        hold_out_machines=names(hold_out_machine),
        dims=dict(dims or {}),
        machine=machine,
        max_records=max_records,
        sample=sample,
        rounds=rounds,
        depth=depth,
        tree_rate=tree_rate,
        network_rate=network_rate,
        width=width,
        validation=[str(validation)] if isinstance(validation, int | float | np.floating) else names(validation),
        device=device,
        seed=seed,
    )
    return Bundle(_native.train(opened(dataset), None if init is None else loaded(init), options))


def adapt(
    path: StrPath,
    networks: StrPath | Iterable[StrPath] = (),
    *,
    time: float = 120,
    init: Bundle | StrPath = "pretrained",
    records: StrPath | None = None,
    dims: Mapping[str, int | Iterable[int]] | None = None,
    constants: Constants | None = None,
    precision: Precision = "f32",
    target: Target = "cpu",
    threads: int | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Measures this machine for `time` seconds, and writes a bundle for it to the folder `path`.

    The options are those of `foresee adapt`, and it gives what that prints with `--json`.
    """
    options = encode(
        time=time,
        init_folder=None if isinstance(init, Bundle) or init == "pretrained" else os.fspath(init),
        records=None if records is None else os.fspath(records),
    )
    where = measuring(
        networks,
        each_size(dims or {}),
        constants,
        precision=precision,
        target=target,
        threads=threads,
        seed=seed,
        overwrite=False,
    )
    return dict(json.loads(_native.adapt(path, loaded(init), options, where)))


def _entrant(model: object, file: Path) -> object:
    """What the native part can evaluate. A table of scores goes there through `file`."""
    if isinstance(model, Bundle | CostModel):
        return native_model(model)
    if isinstance(model, str | os.PathLike):
        return model
    try:
        table = pa.table(model)
    except (TypeError, ValueError) as error:
        raise TypeError(f"expected a foresee.Bundle, a foresee.CostModel, a path or a table: {error}") from error
    pq.write_table(table, file)
    return file


def evaluate(
    model: Bundle | CostModel | StrPath | pa.Table,
    dataset: Dataset | StrPath,
    *,
    against: Bundle | CostModel | StrPath | pa.Table | None = None,
    networks: StrPath | Iterable[StrPath] = (),
    origin: Literal["random", "search"] | None = None,
    machine: str | None = None,
    families: FamilyRule | None = None,
    predictions: StrPath | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """What `foresee eval --json` prints: `top1`, `top5` and `pairwise`, in all and by network, family and origin.

    A path names a bundle or a file of scores. That file, or a table, has the columns `record` and `score`. With
    `against`, the result has that one's scores too, and the `difference`. `predictions` is the file of `eval -o`.
    `families` sorts the tasks, unless `model` is a bundle, which has its own rule.
    """
    options = encode(
        networks=names(networks),
        origin=origin,
        machine=machine,
        families=families,
        predictions=None if predictions is None else os.fspath(predictions),
        seed=seed,
    )
    with tempfile.TemporaryDirectory() as folder:
        own = _entrant(model, Path(folder, "scores.parquet"))
        rival = None if against is None else _entrant(against, Path(folder, "against.parquet"))
        result = dict(json.loads(_native.evaluate(own, rival, opened(dataset), options)))
    if result["unscored"]:
        warnings.warn(f"{result['unscored']} programs have no score, and were left out", stacklevel=2)
    return result


def explain(
    bundle: Bundle | StrPath, dataset: Dataset | StrPath, record: int, *, against: int | None = None
) -> dict[str, Any]:
    """What `foresee explain --json` prints: a record's `nest`, its `roofline` terms, and its `score` in `parts`."""
    if any(position is not None and operator.index(position) < 0 for position in (record, against)):
        raise _native.Error("records are numbered from 0")
    return dict(json.loads(loaded(bundle).explain(opened(dataset), record, against)))
