"""The record types and array bundles that the search kernels share."""

from typing import NamedTuple

import numpy as np

from fairseq_reorder.phrase_based.orientations import ORIENTATIONS

NO_PHRASE = NO_HYPOTHESIS = -1
EMPTY_OPTION = 0  # Translates no word. The hypotheses of stack 0 extend the root by it.
ROOT = 0  # The index of the hypothesis from which all others descend.

# A phrase pair that translates a source phrase. Scores are weighted.
OPTION = np.dtype(
    [
        ("score", np.float64),  # The features that do not depend on the context.
        ("estimate", np.float64),  # `score` plus an estimate of the sequence models' scores.
        ("neural_estimate", np.float64),  # The feed-forward models' part of `estimate`.
        ("backward_scores", np.float64, len(ORIENTATIONS)),
        ("forward_scores", np.float64, len(ORIENTATIONS)),
        ("backward_estimate", np.float64),  # The expected orientation scores, in `estimate`.
        ("forward_estimate", np.float64),
        ("forward_key", np.int64),  # A hash of `forward_scores`.
        ("unaligned", np.int64),  # A bit mask of the unaligned source words.
        ("entry_start", np.int32),
        ("entry_end", np.int32),
    ],
    align=True,
)

HYPOTHESIS = np.dtype(
    [
        ("score", np.float64),
        ("future_score", np.float64),  # `gap_score` plus the estimated cost of the jumps.
        ("gap_score", np.float64),
        ("total", np.float64),  # The estimated score of the best completion.
        ("covered", np.int64),  # A bit mask, in which bit 0 is the word `first_gap`.
        ("deferred", np.int64),  # See `features.operations`, also for `commitment`.
        ("key", np.int64),  # A hash of the recombination state.
        ("block_key", np.int64),  # A hash of the shift-reduce stack.
        ("predecessor", np.int32),
        ("next_recombined", np.int32),  # The next best hypothesis with the same state.
        ("next_in_group", np.int32),  # The next best one with the same coverage and `end`.
        ("next_group", np.int32),  # The best one of the stack's next group.
        ("option", np.int32),
        ("start", np.int32),
        ("end", np.int32),
        ("first_gap", np.int32),
        ("cursor", np.int32),
        ("cept_start", np.int32),
        ("block_start", np.int32),
        ("block_end", np.int32),
        ("block_below", np.int32),
        # The last phrase's contributions to the features.
        ("gap_count", np.int16),
        ("open_gap_count", np.int16),
        ("gap_width", np.int16),
        ("distortion", np.int8),
        ("backward_orientation", np.int8),
        ("forward_orientation", np.int8),
        ("commitment", np.int8),
        ("is_complete", np.bool_),
    ],
    align=True,
)

# The extensions of a group of hypotheses by the options of a span: one grid of cube pruning.
EDGE = np.dtype(
    [
        ("score_change", np.float64),  # The change of `total`, without the option's estimate.
        ("future_score", np.float64),
        ("gap_score", np.float64),
        ("group", np.int32),
        ("option_start", np.int32),
        ("option_end", np.int32),
        ("start", np.int32),
        ("end", np.int32),
        ("commitment", np.int32),
    ],
    align=True,
)

PARAMETERS = np.dtype(
    [
        ("distortion_weight", np.float64),
        ("gap_weight", np.float64),
        ("open_gap_weight", np.float64),
        ("gap_width_weight", np.float64),
        ("gap_estimate", np.float64),
        ("distortion_limit", np.int64),
        ("pop_limit", np.int64),
        ("stack_size", np.int64),
        ("neural_limit", np.int64),
        ("tracks_cursor", np.int64),  # 1 if `cursor` is part of the recombination state.
        ("tracks_cept_start", np.int64),
    ]
)


class OptionTable(NamedTuple):
    """The translation options of the source phrases of a batch of sentences."""

    options: np.ndarray
    # The options of phrase `p` with `n` leading unaligned words start at `[p, n]` and end at
    # `[p, n + 1]`. They are sorted by descending estimate.
    option_offsets: np.ndarray
    entries: np.ndarray  # See `features.operations`.
    tokens: np.ndarray  # (n-gram model, entry)
    symbols: np.ndarray  # (entry, network, source or target)


class Sentence(NamedTuple):
    """The inputs of the search that depend on the sentence."""

    phrases: np.ndarray  # The phrase index or `NO_PHRASE` of each (start, length - 1).
    gap_scores: np.ndarray
    deletion_estimates: np.ndarray  # The estimated score of each word's source-only operation.
    first_word_row: int  # The entry row of the first word's source-only operation.
