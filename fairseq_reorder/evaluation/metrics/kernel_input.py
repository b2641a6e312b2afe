"""Access to the rows of ragged arrays in the metric kernels."""

import numpy as np
from numba import njit

from fairseq_reorder.text.ragged import Ragged

Rows = tuple[np.ndarray, np.ndarray]  # Values and offsets, as returned by `Ragged.arrays`.


def get_max_row_length(*texts: Ragged) -> int:
    """Return the length of the longest row in any of `texts`, or 0 if they are empty."""
    return max(int(text.lengths.max(initial=0)) for text in texts)


@njit(inline="always")  # Without reference counts, a non-inlined call cannot return a slice.
def get_row(rows: Rows, row: int) -> np.ndarray:
    """Return a view of row `row` of `rows`."""
    values, offsets = rows
    return values[offsets[row] : offsets[row + 1]]
