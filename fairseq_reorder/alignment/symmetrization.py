"""Symmetrizes the word alignments of the two directions (Koehn, Och and Marcu 2003)."""

import numpy as np

from fairseq_reorder.alignment.symmetrization_methods import Symmetrization
from fairseq_reorder.runtime.jit import kernel
from fairseq_reorder.text.ragged import Ragged

FORWARD, REVERSE, BOTH = 1, 2, 3

# For each method: the directions of the initial links, whether to run the grow step, and how many
# of a link's two words must be unaligned for the final step to add it (3 disables that step).
_METHOD_PARAMETERS = {
    Symmetrization.FORWARD: (FORWARD, False, 3),
    Symmetrization.REVERSE: (REVERSE, False, 3),
    Symmetrization.INTERSECT: (BOTH, False, 3),
    Symmetrization.UNION: (BOTH, False, 0),
    Symmetrization.GROW_DIAG: (BOTH, True, 3),
    Symmetrization.GROW_DIAG_FINAL: (BOTH, True, 1),
    Symmetrization.GROW_DIAG_FINAL_AND: (BOTH, True, 2),
}


def symmetrize(union: Ragged, directions: np.ndarray, method: Symmetrization) -> Ragged:
    """Select links from the sorted `union` of both directions with `method`.

    `directions` labels each link as `FORWARD`, `REVERSE` or `BOTH`.
    """
    initial_directions, grow, min_unaligned_count = _METHOD_PARAMETERS[method]
    selected = directions & initial_directions == initial_directions
    is_aligned = np.zeros((2, int(union.values.max(initial=0)) + 1), np.int8)
    _extend_alignment(
        union.values, union.offsets, directions, grow, min_unaligned_count, is_aligned, selected
    )
    return union.filter_values(selected)


@kernel
def _extend_alignment(
    links: np.ndarray,
    offsets: np.ndarray,
    directions: np.ndarray,
    grow: bool,
    min_unaligned_count: int,
    is_aligned: np.ndarray,
    selected: np.ndarray,
) -> None:
    """Run the grow and final steps, updating the mask `selected` in place."""
    for pair in range(len(offsets) - 1):
        start, stop = offsets[pair], offsets[pair + 1]
        for index in range(start, stop):
            if selected[index]:
                is_aligned[0, links[index, 0]] = is_aligned[1, links[index, 1]] = 1
        changed = grow
        while changed:
            changed = False
            for index in range(start, stop):
                i, j = links[index, 0], links[index, 1]
                if is_aligned[0, i] and is_aligned[1, j]:
                    continue
                neighbor = index
                while neighbor > start and links[neighbor - 1, 0] >= i - 1:
                    neighbor -= 1
                while neighbor < stop and links[neighbor, 0] <= i + 1:
                    if selected[neighbor] and j - 1 <= links[neighbor, 1] <= j + 1:
                        selected[index] = changed = True
                        is_aligned[0, i] = is_aligned[1, j] = 1
                    neighbor += 1
        for direction in range(FORWARD, REVERSE + 1):
            for index in range(start, stop):
                i, j = links[index, 0], links[index, 1]
                if (
                    directions[index] & direction
                    and 2 - is_aligned[0, i] - is_aligned[1, j] >= min_unaligned_count
                ):
                    selected[index] = True
                    is_aligned[0, i] = is_aligned[1, j] = 1
        for index in range(start, stop):
            is_aligned[0, links[index, 0]] = is_aligned[1, links[index, 1]] = 0
