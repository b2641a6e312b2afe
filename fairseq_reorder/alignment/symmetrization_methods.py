"""The symmetrization methods, in a module that `--help` can import without numba."""

from enum import StrEnum


class Symmetrization(StrEnum):
    """A heuristic that combines the word alignments of the two directions."""

    GROW_DIAG_FINAL_AND = "grow-diag-final-and"
    GROW_DIAG_FINAL = "grow-diag-final"
    GROW_DIAG = "grow-diag"
    INTERSECT = "intersect"
    UNION = "union"
    FORWARD = "forward"  # At most one link for each target word.
    REVERSE = "reverse"  # At most one link for each source word.
