"""Kendall's tau and the fuzzy reordering score (FRS), as defined by Nakagawa's top-down BTG."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairseq_reorder.alignment.ranks import UNALIGNED, TargetRanks
from fairseq_reorder.errors import InputError
from fairseq_reorder.evaluation.significance import paired_bootstrap  # noqa: F401  Documented import.
from fairseq_reorder.runtime.jit import cached_njit
from fairseq_reorder.text.ragged import Ragged


class OrderScores(NamedTuple):
    """Per-sentence order scores. Sentences whose alignments define no total order are skipped."""

    sentence_tau: np.ndarray
    sentence_frs: np.ndarray
    skipped: int
    word_count: int  # In the scored sentences.
    unaligned_count: int  # In the scored sentences. Both scores exclude these words.

    @classmethod
    def concatenate(cls, blocks: Sequence[OrderScores]) -> OrderScores:
        """Concatenate the scores of consecutive blocks of sentences."""
        return cls(
            np.concatenate([np.empty(0), *(block.sentence_tau for block in blocks)]),
            np.concatenate([np.empty(0), *(block.sentence_frs for block in blocks)]),
            sum(block.skipped for block in blocks),
            sum(block.word_count for block in blocks),
            sum(block.unaligned_count for block in blocks),
        )

    @property
    def scored_count(self) -> int:
        """The number of scored sentences."""
        return len(self.sentence_tau)

    @property
    def unaligned_fraction(self) -> float:
        """The fraction of words in the scored sentences that are unaligned."""
        return self.unaligned_count / max(self.word_count, 1)

    @property
    def tau(self) -> float:
        """The mean Kendall's tau. Raises `InputError` if no sentence was scored."""
        return self._compute_mean(self.sentence_tau)

    @property
    def frs(self) -> float:
        """The mean fuzzy reordering score. Raises `InputError` if no sentence was scored."""
        return self._compute_mean(self.sentence_frs)

    def _compute_mean(self, scores: np.ndarray) -> float:
        if not self.scored_count:
            raise InputError(f"no sentence can be scored ({self.skipped} skipped)")
        return float(scores.mean())


def score_orders(
    reference: TargetRanks, permutations: Sequence[Sequence[int]] | None = None
) -> OrderScores:
    """Score one permutation per sentence, or the unchanged order if `permutations` is None.

    Raises `InputError` if a row of `permutations` is not a permutation of its sentence.
    """
    ranks = reference.ranks
    if permutations is not None:
        ranks = _permute_rows(ranks, Ragged.from_rows(permutations))
    aligned = ranks.filter_values(ranks.values != UNALIGNED)
    tau, frs = _score_rows(aligned.values, aligned.offsets)
    is_scored = reference.comparable
    word_count = int(ranks.lengths[is_scored].sum())
    unaligned_count = word_count - int(aligned.lengths[is_scored].sum())
    skipped_count = int(np.count_nonzero(~is_scored))
    return OrderScores(tau[is_scored], frs[is_scored], skipped_count, word_count, unaligned_count)


def _permute_rows(rows: Ragged, permutations: Ragged) -> Ragged:
    if np.array_equal(rows.offsets, permutations.offsets):
        row_indices = rows.compute_row_indices()
        indices = permutations.values + rows.offsets[row_indices]
        if (
            np.array_equal(np.sort(indices), np.arange(len(row_indices)))
            and (row_indices[indices] == row_indices).all()
        ):
            return Ragged(rows.values[indices], rows.offsets)
    raise InputError("permutations must contain one permutation of the word indices per sentence")


@cached_njit(nogil=True)
def _score_rows(ranks: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    tau, frs = np.ones(len(offsets) - 1), np.ones(len(offsets) - 1)
    for sentence in range(len(tau)):
        row = ranks[offsets[sentence] : offsets[sentence + 1]]
        word_count = len(row)
        if word_count > 1:
            tau[sentence] = 1 - _count_inversions(row) / (word_count * (word_count - 1) / 2)
            breaks = int(row[0] != 0) + int(row[-1] != row.max())
            for position in range(1, word_count):
                breaks += not 0 <= row[position] - row[position - 1] <= 1
            frs[sentence] = 1 - breaks / (word_count + 1)
    return tau, frs


@cached_njit(nogil=True)
def _count_inversions(ranks: np.ndarray) -> int:
    """Count the inverted pairs in `ranks` in O(n log n), with a Fenwick tree."""
    tree = np.zeros(len(ranks) + 1, np.int64)
    inversions = 0
    for preceding_count, rank in enumerate(ranks):
        inversions += preceding_count
        node = rank + 1
        while node > 0:
            inversions -= tree[node]
            node &= node - 1
        node = rank + 1
        while node < len(tree):
            tree[node] += 1
            node += node & -node
    return inversions
