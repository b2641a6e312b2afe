"""Looks up the phrase pairs of a batch of sentences."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairseq_reorder.alignment.corpus import AlignedBlock
from fairseq_reorder.errors import InputError
from fairseq_reorder.phrase_based.phrase_table import PhraseTable
from fairseq_reorder.phrase_based.search.records import NO_PHRASE
from fairseq_reorder.text.ragged import Ragged, compute_offsets
from fairseq_reorder.text.vocabulary import Vocabulary


class BatchPairs(NamedTuple):
    """The pairs of every distinct source phrase of a batch, encoded with its own `vocabulary`.

    The empty pair comes first, and a pair that copies each unknown word comes last.
    """

    vocabulary: Vocabulary
    sentences: Ragged
    span_phrases: np.ndarray  # The phrase index or `NO_PHRASE` of each (token, length - 1).
    block: AlignedBlock
    phrases: np.ndarray  # The phrase index of each pair, in ascending order.
    scores: np.ndarray
    reordering_scores: np.ndarray
    is_unknown: np.ndarray

    def take(self, indices: np.ndarray) -> BatchPairs:
        """Keep only the pairs at the ascending `indices`."""
        block = AlignedBlock(*(column.take(indices) for column in self.block))
        return BatchPairs(*self[:3], block, *(column[indices] for column in self[4:]))


def look_up_pairs(table: PhraseTable, sentences: Sequence[Sequence[str]]) -> BatchPairs:
    """Return the pairs for `sentences`. A word is unknown if it is not a source phrase by itself.

    Raises `InputError` if a word is empty or contains whitespace.
    """
    for words in sentences:
        for word in words:
            if word.split() != [word]:
                raise InputError(f"the source word {word[:40]!r} is empty or contains whitespace")
    lines = [" ".join(words) for words in sentences]
    vocabulary = Vocabulary()
    encoded = vocabulary.encode(lines)
    spans = table.find_spans(table.vocabulary.encode(lines, grow=False))
    is_found = spans[..., 0] < spans[..., 1]
    starts, first_indices, found_phrases = np.unique(
        spans[is_found, 0], return_index=True, return_inverse=True
    )
    pair_counts = spans[is_found, 1][first_indices] - starts
    offsets = compute_offsets(pair_counts)
    pairs = table.get_pairs(np.repeat(starts - offsets[:-1], pair_counts) + np.arange(offsets[-1]))
    unknown_words, unknown_phrases = np.unique(encoded.values[~is_found[:, 0]], return_inverse=True)
    unknown_count = len(unknown_words)
    span_phrases = np.full(is_found.shape, NO_PHRASE, np.int32)
    span_phrases[is_found] = 1 + found_phrases
    span_phrases[~is_found[:, 0], 0] = 1 + len(starts) + unknown_phrases

    word_ids = _add_words(vocabulary, table.vocabulary, pairs.source.values, pairs.target.values)
    source, target = (Ragged(word_ids[side.values], side.offsets) for side in pairs[:2])

    def add_special_pairs(column: Ragged, unknown_values: np.ndarray) -> Ragged:
        empty_row = Ragged(column.values[:0], np.zeros(2, np.int64))
        unknown_rows = Ragged(unknown_values, np.arange(unknown_count + 1))
        return Ragged.concatenate([empty_row, column, unknown_rows])

    block = AlignedBlock(
        add_special_pairs(source, unknown_words),
        add_special_pairs(target, unknown_words),
        add_special_pairs(pairs.links, np.zeros((unknown_count, 2), np.int32)),
    )
    scores, reordering_scores = (
        np.pad(array.astype(np.float64), [(1, unknown_count), (0, 0)])
        for array in (pairs.scores, pairs.reordering_scores)
    )
    is_unknown = np.arange(len(scores)) > offsets[-1]
    reordering_scores[is_unknown] = table.default_reordering_scores
    pair_counts = np.pad(pair_counts, (1, unknown_count), constant_values=1)
    phrases = np.repeat(np.arange(len(pair_counts)), pair_counts)
    return BatchPairs(
        vocabulary, encoded, span_phrases, block, phrases, scores, reordering_scores, is_unknown
    )


def _add_words(vocabulary: Vocabulary, original: Vocabulary, *id_arrays: np.ndarray) -> np.ndarray:
    """Add the `original` words in `id_arrays` to `vocabulary`, and map the old ids to the new."""
    is_used = np.zeros(len(original), np.bool_)
    for ids in id_arrays:
        is_used[ids] = True
    used_ids = np.flatnonzero(is_used).astype(np.int32)
    line = original.decode(Ragged(used_ids, np.array([0, len(used_ids)]))).decode()
    new_ids = np.empty(len(original), np.int32)
    new_ids[used_ids] = vocabulary.encode([line]).values
    return new_ids
