"""Datasets as Arrow tables and NumPy arrays."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from . import _native
from ._cost_model import Group, group_of
from ._features import Features, concatenate
from ._options import Constants, FamilyRule, Precision, StrPath, Target, each_size, encode, measuring, names
from ._records import as_parquet

Table = Literal["records", "tasks", "networks", "machines"]


class Dataset:
    """A folder of measured programs, or an output folder of `tune`. Records stay on the disk until they are needed."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).absolute()
        self._native = _native.Dataset(self.path)

    def __len__(self) -> int:
        return len(self._native)

    def __repr__(self) -> str:
        return f"Dataset({str(self.path)!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    def info(self) -> dict[str, Any]:
        """What `foresee dataset info --json` prints."""
        return dict(json.loads(self._native.info()))

    def tables(self, name: Table = "records", columns: list[str] | None = None) -> Iterator[pa.Table]:
        """A table in pieces of a few thousand rows."""
        if name not in get_args(Table):
            raise _native.Error(f"unknown table {name!r}; the tables are {', '.join(get_args(Table))}")
        return (pq.ParquetFile(file).read(columns) for file in _native.table_files(self.path, name))

    def table(self, name: Table = "records", columns: list[str] | None = None) -> pa.Table:
        """A whole table. One without rows has no columns either."""
        parts = list(self.tables(name, columns))
        # A part may lack the optional columns.
        return pa.concat_tables(parts, promote_options="default") if parts else pa.table({})

    def feature_batches(self) -> Iterator[tuple[NDArray[np.int64], Features]]:
        """What `features` gives, a few thousand records at a time."""
        for piece in range(self._native.pieces()):
            positions, rows = self._native.features(piece)
            yield positions, Features(*rows)

    def features(self) -> tuple[NDArray[np.int64], Features]:
        """The positions in the records table of all records whose schedule lowers, and their features."""
        batches = list(self.feature_batches())
        positions = np.concatenate([np.zeros(0, np.int64), *(positions for positions, _ in batches)])
        return positions, concatenate([features for _, features in batches])

    def labels(self) -> pa.Table:
        """A row for each `record`: its `task`, its `program`'s first record, and its `seconds` and `label` as scored.

        The label is the logarithm of its speed over the best of its task, machine and toolchain, as `featurize` writes.
        """
        program, seconds, label = self._native.labels()
        tasks = self.table(columns=["task"])["task"] if len(self) else pa.array([], pa.string())
        columns = {"record": np.arange(len(self)), "task": tasks, "program": program}
        return pa.table(columns | {"seconds": pa.array(seconds, mask=np.isnan(seconds)), "label": label})

    def groups(
        self,
        *,
        hold_out: StrPath | Iterable[StrPath] = (),
        machines: str | Iterable[str] = (),
        families: FamilyRule | None = None,
    ) -> list[Group]:
        """Its programs as `CostModel.fine_tune` gets them: a group for each task, machine and toolchain.

        `hold_out` leaves out these networks with their twins, as it does for `train`. Costs are seconds as scored.
        """
        options = encode(hold_out=names(hold_out), machines=names(machines), families=families)
        return [group_of(measured, records) for measured, records in self._native.groups(options)]

    def write(self, records: object, path: StrPath, *, overwrite: bool = False) -> "Dataset":
        """Writes a table like `table("records")` as a new dataset, with this one's tasks, networks and machines.

        It may be filtered, changed or new, and from pyarrow, pandas or polars. `seconds` may stand for `timings_ns`.
        """
        self._native.write(as_parquet(records), path, overwrite)
        return Dataset(path)


def opened(dataset: Dataset | StrPath) -> _native.Dataset:
    return (dataset if isinstance(dataset, Dataset) else Dataset(dataset))._native


def select(
    dataset: Dataset | StrPath,
    path: StrPath,
    *,
    networks: StrPath | Iterable[StrPath] = (),
    hold_out: StrPath | Iterable[StrPath] = (),
    families: str | Iterable[str] = (),
    machines: str | Iterable[str] = (),
    origins: str | Iterable[str] = (),
    share: float | None = None,
    rest: StrPath | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> Dataset:
    """Writes some records as a new dataset, and the others to `rest`. The options are those of `dataset select`."""
    options = encode(
        networks=names(networks),
        hold_out=names(hold_out),
        families=names(families),
        machines=names(machines),
        origins=names(origins),
        share=share,
        rest=None if rest is None else os.fspath(rest),
        seed=seed,
        overwrite=overwrite,
    )
    _native.select(dataset, path, options)
    return Dataset(path)


def featurize(dataset: Dataset | StrPath, path: StrPath) -> dict[str, Any]:
    """Writes the Parquet file of `foresee featurize`, and gives its `programs`, `rows` and `skipped` records."""
    return dict(json.loads(opened(dataset).featurize(path)))


def build_dataset(
    networks: StrPath | Iterable[StrPath],
    path: StrPath,
    *,
    per_task: int = 100,
    generate: int = 0,
    dims: Mapping[str, int | Iterable[int]] | None = None,
    constants: Constants | None = None,
    precision: Precision = "f32",
    target: Target = "cpu",
    threads: int | None = None,
    queue: str | None = None,
    machine: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> Dataset:
    """Measures programs of every task of `networks`, which are ONNX files or built-in names. The same call resumes.

    A dimension with several sizes is measured at each. The first `generate` generated tasks are measured too.
    """
    _native.build_dataset(
        path,
        per_task,
        generate,
        measuring(
            networks,
            each_size(dims or {}),
            constants,
            precision=precision,
            target=target,
            threads=threads,
            queue=queue,
            machine=machine,
            seed=seed,
            overwrite=overwrite,
        ),
    )
    return Dataset(path)
