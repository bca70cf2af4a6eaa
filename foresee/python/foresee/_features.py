"""Feature rows as NumPy arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from . import _native

COLUMNS: tuple[str, ...] = tuple(_native.COLUMNS)
"""The name of each column of a row."""


@dataclass(frozen=True, eq=False)
class Features:
    """The rows of some programs: one row for each statement."""

    rows: NDArray[np.float32]
    """All programs' rows, with a column for each of `COLUMNS`."""
    offsets: NDArray[np.int64]
    """Program `n` has `rows[offsets[n]:offsets[n + 1]]`."""
    efficiency: NDArray[np.float32]
    """Each program's ideal time over its analytic estimate, which ranks programs without any training."""

    def __len__(self) -> int:
        return len(self.efficiency)

    def __getitem__(self, program: int) -> NDArray[np.float32]:
        position = range(len(self))[program]
        return self.rows[self.offsets[position] : self.offsets[position + 1]]

    def sums(self) -> NDArray[np.float32]:
        """One row for each program: the sum of its rows."""
        sums = np.zeros((len(self), len(COLUMNS)), np.float32)
        np.add.at(sums, np.repeat(np.arange(len(self)), np.diff(self.offsets)), self.rows)
        return sums


def concatenate(parts: Sequence[Features]) -> Features:
    counts = np.concatenate([np.zeros(1, np.int64), *(np.diff(part.offsets) for part in parts)])
    return Features(
        np.concatenate([np.zeros((0, len(COLUMNS)), np.float32), *(part.rows for part in parts)]),
        np.cumsum(counts),
        np.concatenate([np.zeros(0, np.float32), *(part.efficiency for part in parts)]),
    )
