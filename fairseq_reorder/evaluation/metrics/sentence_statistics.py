"""Compute each sentence's sufficient statistics against one or more references.

BLEU, chrF and TER combine references as sacreBLEU does. RIBES and the word F-measure use each
sentence's best reference.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairseq_reorder.errors import InputError
from fairseq_reorder.evaluation.metrics.ngram_matches import count_matches, count_ngrams
from fairseq_reorder.evaluation.metrics.ribes import compute_sentence_ribes
from fairseq_reorder.evaluation.metrics.ter import count_edits
from fairseq_reorder.text.ragged import Ragged

WORD_ORDERS, _CHARACTER_ORDERS = 4, 6


class EncodedText(NamedTuple):
    """A text as token ids, in the segmentation of each metric."""

    words: Ragged
    ter_words: Ragged
    characters: Sequence[Ragged]  # Without spaces, and optionally also with spaces.


def compute_run_statistics(
    hypotheses: EncodedText, references: Sequence[EncodedText]
) -> np.ndarray:
    """Compute the statistics of all metrics, in the column order of `translation_scores`."""
    words = [reference.words for reference in references]
    ter_words = [reference.ter_words for reference in references]
    columns = [
        count_bleu_ngrams(hypotheses.words, words),
        np.min([count_edits(hypotheses.ter_words, reference) for reference in ter_words], axis=0),
        np.mean([reference.lengths for reference in ter_words], axis=0),
        np.max(
            [compute_sentence_ribes(hypotheses.words, reference) for reference in words], axis=0
        ),
        np.any([reference.lengths for reference in words], axis=0),  # RIBES excludes empty ones.
        _compute_word_f_statistics(hypotheses.words, words),
    ]
    columns += [
        _compute_chrf_statistics(
            characters, [reference.characters[index] for reference in references]
        )
        for index, characters in enumerate(hypotheses.characters)
    ]
    return np.column_stack(columns)


def count_bleu_ngrams(hypotheses: Ragged, references: Sequence[Ragged]) -> np.ndarray:
    """Count BLEU's clipped matches, hypothesis n-grams and closest reference length.

    Raises `InputError` if the sentence counts differ.
    """
    for reference in references:
        if len(hypotheses) != len(reference):
            raise InputError(f"got {len(hypotheses)} hypotheses for {len(reference)} references")
    # Sorting selects the shorter of two equally close references.
    lengths = np.sort([reference.lengths for reference in references], axis=0)
    return np.column_stack(
        [
            count_matches(hypotheses, references, WORD_ORDERS),
            count_ngrams(hypotheses, WORD_ORDERS),
            _select_best(lengths, -np.abs(lengths - hypotheses.lengths)),
        ]
    )


def compute_character_f_score(chrf_counts: np.ndarray) -> np.ndarray:
    """Compute chrF2 from the matches, hypothesis n-grams and reference n-grams of each order."""
    matches, ngrams, reference_ngrams = np.split(chrf_counts, 3, axis=-1)
    orders = np.count_nonzero(ngrams, axis=-1)
    precision = divide_or_zero(divide_or_zero(matches, ngrams).sum(axis=-1), orders)
    recall = divide_or_zero(divide_or_zero(matches, reference_ngrams).sum(axis=-1), orders)
    return 100 * divide_or_zero(5 * precision * recall, 4 * precision + recall)


def divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide elementwise, returning 0 where `denominator` is 0."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


def _compute_chrf_statistics(hypotheses: Ragged, references: Sequence[Ragged]) -> np.ndarray:
    candidates = []
    for reference in references:
        matches = count_matches(hypotheses, [reference], _CHARACTER_ORDERS)
        reference_ngrams = count_ngrams(reference, _CHARACTER_ORDERS)
        ngrams = count_ngrams(hypotheses, _CHARACTER_ORDERS) * (reference_ngrams > 0)
        candidates.append(np.column_stack([matches, ngrams, reference_ngrams]))
    counts = np.stack(candidates)
    return _select_best(counts, compute_character_f_score(counts))


def _compute_word_f_statistics(hypotheses: Ragged, references: Sequence[Ragged]) -> np.ndarray:
    counts = np.stack(
        [
            np.column_stack(
                [count_matches(hypotheses, [reference], 1), hypotheses.lengths + reference.lengths]
            )
            for reference in references
        ]
    )
    return _select_best(counts, divide_or_zero(counts[..., 0], counts[..., 1]))


def _select_best(values: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Select each sentence's `values` from the first reference with the highest of `scores`.

    Both arrays have shape (references, sentences, ...).
    """
    return values[scores.argmax(axis=0), np.arange(scores.shape[1])]
