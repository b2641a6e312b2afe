"""Clipped n-gram matches, of words for BLEU and of characters for chrF."""

from collections.abc import Sequence

import numpy as np

from fairseq_reorder.evaluation.metrics.kernel_input import Rows, get_max_row_length, get_row
from fairseq_reorder.runtime.jit import kernel
from fairseq_reorder.text.ragged import Ragged

_EMPTY = -1
_FIBONACCI_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def count_matches(hypotheses: Ragged, references: Sequence[Ragged], max_order: int) -> np.ndarray:
    """Count the n-gram matches of each sentence, with shape (sentences, `max_order`).

    An n-gram's count is clipped to its maximum count in any one of `references`.
    """
    max_length = sum(map(get_max_row_length, [hypotheses, *references]))
    reference_rows = Ragged.concatenate(references)
    matches = np.zeros((len(hypotheses), max_order))
    table = np.zeros((3, 4 * max_length + 1), np.int64)
    ngrams = np.empty(max_length, np.int64)
    _count_clipped_matches(
        hypotheses.arrays, reference_rows.arrays, len(references), matches, ngrams, table
    )
    return matches


def count_ngrams(sentences: Ragged, max_order: int) -> np.ndarray:
    """Count the n-grams of each sentence, with shape (sentences, `max_order`)."""
    return np.maximum(sentences.lengths[:, None] - np.arange(max_order), 0)


@kernel
def _count_clipped_matches(
    hypotheses: Rows,
    references: Rows,
    reference_count: int,
    matches: np.ndarray,
    ngrams: np.ndarray,
    table: np.ndarray,
) -> None:
    """Fill `matches`, identifying each n-gram by its slot in an open-addressing hash table.

    The key of an n-gram is the slot of its prefix and its last token. `references` has all rows of
    the first reference, then all rows of the second, and so on.
    """
    keys, counts, max_counts = table[0], table[1], table[2]
    for row in range(len(matches)):
        total_length = len(get_row(hypotheses, row))
        for index in range(reference_count):
            total_length += len(get_row(references, index * len(matches) + row))
        table_size = 1
        while table_size < 2 * total_length:
            table_size *= 2
        ngrams[:total_length] = 0
        for order in range(matches.shape[1]):
            keys[:table_size] = _EMPTY
            max_counts[:table_size] = 0
            offset = 0
            for index in range(reference_count + 1):
                is_hypothesis = index == reference_count
                tokens = get_row(
                    hypotheses if is_hypothesis else references,
                    row if is_hypothesis else index * len(matches) + row,
                )
                counts[:table_size] = 0
                for position in range(len(tokens) - order):
                    key = ngrams[offset + position] << 32 | tokens[position + order]
                    slot = np.int64(
                        np.uint64(key) * _FIBONACCI_HASH_MULTIPLIER >> np.uint64(40)
                    ) & (table_size - 1)
                    while keys[slot] != _EMPTY and keys[slot] != key:
                        slot = (slot + 1) & (table_size - 1)
                    keys[slot] = key
                    ngrams[offset + position] = slot
                    counts[slot] += 1
                    if is_hypothesis:
                        matches[row, order] += counts[slot] <= max_counts[slot]
                    else:
                        max_counts[slot] = max(max_counts[slot], counts[slot])
                offset += len(tokens)
