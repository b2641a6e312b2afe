"""The interface of a beam search over subword ids."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

# The maximum output length in subwords is this factor times the input length, plus this offset.
MAX_LENGTH_RATIO, MAX_LENGTH_OFFSET = 3, 50


class SubwordHypothesis(NamedTuple):
    """A finished hypothesis of a beam search."""

    ids: list[int]  # The last is EOS.
    log_probability: float


class SubwordSearch(Protocol):
    """A beam search with a neural model, from dictionary ids to dictionary ids."""

    def search(self, sources: Sequence[Sequence[int]]) -> list[list[SubwordHypothesis]]:
        """Return the beam of each source, best first. A beam may be empty."""
        ...
