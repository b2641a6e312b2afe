"""Ragged arrays, the representation of a corpus in numba kernels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


def compute_offsets(lengths: np.ndarray | Sequence[int]) -> np.ndarray:
    """Return the cumulative sums of `lengths`, starting with 0."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


@dataclass(frozen=True, eq=False)
class Ragged:
    """A ragged array, whose row `k` is `values[offsets[k]:offsets[k + 1]]`."""

    values: np.ndarray  # int32, (value_count,) or (value_count, width)
    offsets: np.ndarray  # int64, (row_count + 1,), from 0 to value_count

    @classmethod
    def from_rows(cls, rows: Sequence[Any], width: int | None = None) -> Ragged:
        """Pack rows of integers, or with `width`, rows of tuples of that many integers."""
        values = np.array([value for row in rows for value in row], np.int32)
        shaped = values if width is None else values.reshape(-1, width)
        return cls(shaped, compute_offsets([len(row) for row in rows]))

    @classmethod
    def concatenate(cls, ragged_arrays: Sequence[Ragged]) -> Ragged:
        """Concatenate the rows of `ragged_arrays`."""
        lengths = np.concatenate([part.lengths for part in ragged_arrays])
        return cls(
            np.concatenate([part.values for part in ragged_arrays]), compute_offsets(lengths)
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[row] for row in range(len(self)))

    @property
    def lengths(self) -> np.ndarray:
        """The length of each row."""
        return np.diff(self.offsets)

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """The tuple `(values, offsets)`, to pass to a kernel."""
        return self.values, self.offsets

    def compute_positions(self) -> Ragged:
        """Return the index of each value within its row."""
        positions = np.arange(self.offsets[-1]) - np.repeat(self.offsets[:-1], self.lengths)
        return Ragged(positions.astype(np.int32), self.offsets)

    def compute_row_indices(self) -> np.ndarray:
        """Return the row index of each value."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def tolist(self) -> list[list[Any]]:
        """Convert the rows to Python lists."""
        values, offsets = self.values.tolist(), self.offsets.tolist()
        return [values[offsets[row] : offsets[row + 1]] for row in range(len(self))]

    def take(self, rows: np.ndarray) -> Ragged:
        """Select the rows with the indices `rows`, in that order."""
        starts = self.offsets[:-1][rows]
        lengths = self.offsets[1:][rows] - starts
        offsets = compute_offsets(lengths)
        positions = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        return Ragged(self.values[positions], offsets)

    def filter_values(self, mask: np.ndarray) -> Ragged:
        """Keep the values for which `mask` is true. The row count does not change."""
        return Ragged(self.values[mask], compute_offsets(mask)[self.offsets])

    def expand(self, table: Ragged) -> Ragged:
        """Replace each value with the row of `table` that it indexes."""
        expanded = table.take(self.values)
        return Ragged(expanded.values, expanded.offsets[self.offsets])
