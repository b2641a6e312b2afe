"""Ranks source words by their target positions, as in Nakagawa's top-down BTG preordering.

Word a precedes or ties with word b if neither its minimum nor its maximum target position exceeds
that of b. Ranks are dense and zero-based.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairseq_reorder.alignment.links import check_links
from fairseq_reorder.text.ragged import Ragged, compute_offsets

UNALIGNED = -1


class TargetRanks(NamedTuple):
    """The target-order ranks of the source words of a corpus."""

    ranks: Ragged  # One rank per source word, or UNALIGNED.
    # False for a sentence in which one word's target span is strictly inside another's. Such
    # words are incomparable, and are ranked by their first target position.
    comparable: np.ndarray


def compute_target_spans(
    links: Ragged, lengths: np.ndarray | Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the first and last target position of every source word, or `UNALIGNED`."""
    check_links(links, np.asarray(lengths, np.int64), None)
    offsets = compute_offsets(lengths)
    words = offsets[links.compute_row_indices()] + links.values[:, 0]
    last = np.full(offsets[-1], UNALIGNED, np.int32)
    np.maximum.at(last, words, links.values[:, 1])
    first = last.copy()
    np.minimum.at(first, words, links.values[:, 1])
    return first, last


def target_ranks(links: Ragged, lengths: np.ndarray | Sequence[int]) -> TargetRanks:
    """Rank the words of source sentences of the given `lengths` by their target positions.

    Raises `InputError` if a link is out of range.
    """
    first, last = compute_target_spans(links, lengths)
    ranks = Ragged(np.full(len(first), UNALIGNED, np.int32), compute_offsets(lengths))
    sentence_indices = ranks.compute_row_indices()

    words = np.flatnonzero(first != UNALIGNED)
    words = words[np.lexsort((last[words], first[words], sentence_indices[words]))]
    sentence_step, first_step, last_step = (
        np.diff(column[words], prepend=-1) for column in (sentence_indices, first, last)
    )
    cumulative_ranks = np.cumsum((first_step != 0) | (last_step != 0))
    ranks.values[words] = cumulative_ranks - np.maximum.accumulate(
        np.where(sentence_step > 0, cumulative_ranks, 0)
    )

    comparable = np.ones(len(ranks), np.bool_)
    comparable[sentence_indices[words[(sentence_step == 0) & (last_step < 0)]]] = False
    return TargetRanks(ranks, comparable)


def compute_oracle_permutation(ranks: Sequence[int]) -> list[int]:
    """Return the permutation that sorts `ranks`. An unaligned word follows its left neighbor."""
    sort_keys: list[int] = []
    for rank in ranks:
        sort_keys.append(sort_keys[-1] if rank == UNALIGNED and sort_keys else rank)
    return sorted(range(len(sort_keys)), key=sort_keys.__getitem__)
