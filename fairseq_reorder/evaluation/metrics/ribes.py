"""RIBES, a word order metric (Isozaki et al. 2010), as defined by NTT's RIBES.py 1.03."""

import numpy as np

from fairseq_reorder.evaluation.metrics.kernel_input import Rows, get_max_row_length, get_row
from fairseq_reorder.runtime.jit import kernel, subroutine
from fairseq_reorder.text.ragged import Ragged

ALPHA, BETA = 0.25, 0.10  # The weights of precision and of the brevity penalty.
_UNALIGNED_CONTEXT = 1 << 30


def compute_sentence_ribes(hypotheses: Ragged, references: Ragged) -> np.ndarray:
    """Compute each sentence's RIBES, from 0 to 1.

    With fewer than two aligned words the score is 0, unless the reference is that one word.
    """
    max_length = 1 + get_max_row_length(hypotheses, references)
    aligned_counts, concordant_counts = np.zeros((2, len(hypotheses)))
    _count_concordant_pairs(
        hypotheses.arrays,
        references.arrays,
        aligned_counts,
        concordant_counts,
        np.empty((4, max_length), np.int32),
    )
    lengths = np.maximum(hypotheses.lengths, 1)
    brevity_penalty = np.exp(np.minimum(1 - references.lengths / lengths, 0))
    tau = concordant_counts / np.maximum(aligned_counts * (aligned_counts - 1) / 2, 1)
    tau[(aligned_counts == 1) & (references.lengths == 1)] = 1
    return tau * (aligned_counts / lengths) ** ALPHA * brevity_penalty**BETA


@kernel
def _count_concordant_pairs(
    hypotheses: Rows,
    references: Rows,
    aligned_counts: np.ndarray,
    concordant_counts: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Count each hypothesis's aligned words, and their pairs that are in reference order."""
    context_widths, reference_positions = scratch[0], scratch[1]
    for row in range(len(aligned_counts)):
        words = get_row(hypotheses, row)
        reference = get_row(references, row)
        context_widths[: len(words)] = _UNALIGNED_CONTEXT
        for step in (-1, 1):  # On a tie, the left context takes precedence.
            _align_words(words, reference, step, scratch)
        for position in range(len(words)):
            if context_widths[position] < _UNALIGNED_CONTEXT:
                aligned_counts[row] += 1
                pair_count = 0
                for earlier in range(position):
                    pair_count += (context_widths[earlier] < _UNALIGNED_CONTEXT) & (
                        reference_positions[earlier] < reference_positions[position]
                    )
                concordant_counts[row] += pair_count


@subroutine
def _align_words(words: np.ndarray, reference: np.ndarray, step: int, scratch: np.ndarray) -> None:
    """Align each word by the shortest context in direction `step` that is unique in both texts."""
    context_widths, reference_positions = scratch[0], scratch[1]
    reference_match_lengths, hypothesis_match_lengths = (
        scratch[2][: len(reference)],
        scratch[3][: len(words)],
    )
    reference_match_lengths[:] = 0
    hypothesis_match_lengths[:] = 0
    for index in range(len(words)):
        position = len(words) - 1 - index if step > 0 else index
        longest, second_longest, match_position = _extend_matches(
            words[position], reference, step, reference_match_lengths
        )
        # The longest match in the hypothesis is the word's match with itself.
        context_width = max(
            second_longest,
            _extend_matches(words[position], words, step, hypothesis_match_lengths)[1],
        )
        if context_width < longest and context_width < context_widths[position]:
            context_widths[position], reference_positions[position] = context_width, match_position


@subroutine
def _extend_matches(
    word: int, text: np.ndarray, step: int, match_lengths: np.ndarray
) -> tuple[int, int, int]:
    """Update `match_lengths` from the adjacent word to `word`.

    `match_lengths[k]` is the number of equal tokens in direction `step`, starting at `word` and at
    `text[k]`. Returns the two greatest lengths and the start position of the greatest.
    """
    longest = second_longest = match_position = 0
    for index in range(len(text)):
        position = index if step > 0 else len(text) - 1 - index
        match_length = 0
        if text[position] == word:
            match_length = 1 + (match_lengths[position + step] if index + 1 < len(text) else 0)
            second_longest = max(second_longest, min(match_length, longest))
            if match_length > longest:
                longest, match_position = match_length, position
        match_lengths[position] = match_length
    return longest, second_longest, match_position
