"""k-best batch MIRA (Cherry & Foster 2012), which fits feature weights to fixed n-best lists."""

import math

import numpy as np

from fairseq_reorder.evaluation.translation_scores import (
    BLEU_COLUMNS,
    MATCH_COLUMNS,
    NGRAM_COLUMNS,
    REFERENCE_LENGTH_COLUMN,
    compute_bleu,
)
from fairseq_reorder.runtime.jit import inlined_subroutine, kernel

MAX_STEP_SIZE = 0.01  # The paper's C.
BACKGROUND_DECAY = 0.999
_EPOCH_COUNT = 30
_ORDER_COUNT, _FIRST_NGRAM_COLUMN = MATCH_COLUMNS.stop, NGRAM_COLUMNS.start


def optimize_weights(
    features: np.ndarray,
    counts: np.ndarray,
    offsets: np.ndarray,
    initial_weights: np.ndarray,
    is_tunable: np.ndarray,
    rng: np.random.Generator,
    epoch_count: int = _EPOCH_COUNT,
) -> tuple[np.ndarray, float]:
    """Return the averaged weights of the epoch with the highest BLEU on the lists, and that BLEU.

    `features` and the BLEU statistics `counts` have one row per hypothesis. `offsets` groups the
    rows into nonempty n-best lists. A weight changes only if its entry of `is_tunable` is true.
    """
    weights, weight_sums = initial_weights.astype(np.float64), np.zeros(len(initial_weights))
    background = np.ones(BLEU_COLUMNS)
    best_rows = np.empty(len(offsets) - 1, np.int64)
    best_weights, best_bleu = initial_weights, -math.inf
    for epoch in range(1, epoch_count + 1):
        order = rng.permutation(len(best_rows))
        _run_epoch(features, counts, offsets, order, is_tunable, weights, weight_sums, background)
        averaged = np.where(is_tunable, weight_sums / (epoch * len(order)), initial_weights)
        _find_best_rows(features, offsets, averaged, best_rows)
        if (bleu := float(compute_bleu(counts[best_rows].sum(axis=0)))) > best_bleu:
            best_weights, best_bleu = averaged, bleu
    return best_weights, best_bleu


@inlined_subroutine
def _compute_score(features: np.ndarray, row: int, weights: np.ndarray) -> float:
    score = 0.0
    for column in range(len(weights)):
        score += features[row, column] * weights[column]
    return score


@inlined_subroutine
def _compute_gain(counts: np.ndarray, row: int, background: np.ndarray) -> float:
    """Return the BLEU of the background corpus plus `row`, times their reference length."""
    matches = ngrams = 1.0
    for column in range(_ORDER_COUNT):
        matches *= background[column] + counts[row, column]
        ngram_column = _FIRST_NGRAM_COLUMN + column
        ngrams *= background[ngram_column] + counts[row, ngram_column]
    length = background[_FIRST_NGRAM_COLUMN] + counts[row, _FIRST_NGRAM_COLUMN]
    reference_length = background[REFERENCE_LENGTH_COLUMN] + counts[row, REFERENCE_LENGTH_COLUMN]
    gain = reference_length * math.sqrt(math.sqrt(matches / ngrams))
    return gain if length >= reference_length else gain * math.exp(1 - reference_length / length)


@kernel
def _run_epoch(
    features: np.ndarray,
    counts: np.ndarray,
    offsets: np.ndarray,
    order: np.ndarray,
    is_tunable: np.ndarray,
    weights: np.ndarray,
    weight_sums: np.ndarray,
    background: np.ndarray,
) -> None:
    """Update `weights` from the hope and fear hypotheses of each list in `order`."""
    for sentence in order:
        hope = fear = offsets[sentence]
        hope_objective = fear_objective = -math.inf
        for row in range(offsets[sentence], offsets[sentence + 1]):
            score = _compute_score(features, row, weights)
            gain = _compute_gain(counts, row, background)
            if score + gain > hope_objective:
                hope, hope_objective = row, score + gain
            if score - gain > fear_objective:
                fear, fear_objective = row, score - gain
        loss = _compute_gain(counts, hope, background) - _compute_gain(counts, fear, background)
        squared_norm = 0.0
        for column in range(len(weights)):
            difference = features[hope, column] - features[fear, column]
            loss -= difference * weights[column]
            squared_norm += is_tunable[column] * difference * difference
        step_size = min(MAX_STEP_SIZE, loss / squared_norm) if loss > 0 and squared_norm else 0.0
        for column in range(len(weights)):
            difference = features[hope, column] - features[fear, column]
            weights[column] += is_tunable[column] * step_size * difference
            weight_sums[column] += weights[column]
        for column in range(len(background)):
            background[column] = BACKGROUND_DECAY * background[column] + counts[hope, column]


@kernel
def _find_best_rows(
    features: np.ndarray, offsets: np.ndarray, weights: np.ndarray, best_rows: np.ndarray
) -> None:
    for sentence in range(len(best_rows)):
        best_score = -math.inf
        for row in range(offsets[sentence], offsets[sentence + 1]):
            score = _compute_score(features, row, weights)
            if score > best_score:
                best_rows[sentence], best_score = row, score
