"""Datasets as Arrow tables and NumPy arrays."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from . import _native
from ._features import Features, concatenate
from ._options import StrPath, Target, each_size, measuring

Table = Literal["records", "tasks", "networks", "machines"]


class Dataset:
    """A folder of measured programs. Its records stay on the disk until they are asked for."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).absolute()
        self._native = _native.Dataset(self.path)

    def __len__(self) -> int:
        return len(self._native)

    def __repr__(self) -> str:
        return f"Dataset({str(self.path)!r})"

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


def opened(dataset: Dataset | StrPath) -> _native.Dataset:
    return (dataset if isinstance(dataset, Dataset) else Dataset(dataset))._native


def build_dataset(
    networks: StrPath | Iterable[StrPath],
    path: StrPath,
    *,
    per_task: int = 100,
    generate: int = 0,
    dims: Mapping[str, int | Iterable[int]] | None = None,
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
            target=target,
            threads=threads,
            queue=queue,
            machine=machine,
            seed=seed,
            overwrite=overwrite,
        ),
    )
    return Dataset(path)
