"""Estimates the score of translating each gap of a sentence (Koehn et al. 2003).

`gap_scores[start, column, count]` is the best sum of option estimates for the gap at `start`, if
its first phrase has `count` leading unaligned words. It is -inf if no such phrases exist, so the
search never enters a state that it cannot complete. `column` is the gap's length or `SUFFIX`.
"""

import numpy as np

from fairseq_reorder.phrase_based.search.records import NO_PHRASE, OptionTable
from fairseq_reorder.runtime.jit import inlined_subroutine, kernel

SUFFIX = -1  # The column of a gap that extends to the end of the sentence.
ANY_COUNT = -1  # The maximum over all counts of leading unaligned words.


def compute_gap_scores(table: OptionTable, phrases: np.ndarray, max_length: int) -> np.ndarray:
    """Return the scores of the gaps of up to `max_length` words, and of all suffixes.

    `phrases[start, length - 1]` is the phrase index of each span of the sentence.
    """
    word_count, max_phrase_length = phrases.shape
    gap_scores = np.full((word_count + 1, max_length + 2, max_phrase_length + 1), -np.inf)
    for count in (0, ANY_COUNT):
        gap_scores[:, 0, count] = gap_scores[word_count, SUFFIX, count] = 0
    _fill_gap_scores(table.options, table.option_offsets, phrases, gap_scores)
    return gap_scores


@kernel
def _fill_gap_scores(
    options: np.ndarray, option_offsets: np.ndarray, phrases: np.ndarray, gap_scores: np.ndarray
) -> None:
    suffix_column = gap_scores.shape[1] - 1
    for start in range(len(phrases) - 1, -1, -1):
        for length in range(1, phrases.shape[1] + 1):
            phrase = phrases[start, length - 1]
            for count in range(length if phrase != NO_PHRASE else 0):
                if option_offsets[phrase, count] == option_offsets[phrase, count + 1]:
                    continue
                estimate = options[option_offsets[phrase, count]].estimate
                for column in range(min(length, suffix_column), suffix_column + 1):
                    remainder = column if column == suffix_column else column - length
                    score = estimate + gap_scores[start + length, remainder, ANY_COUNT]
                    if score > gap_scores[start, column, count]:
                        gap_scores[start, column, count] = score
                    if score > gap_scores[start, column, ANY_COUNT]:
                        gap_scores[start, column, ANY_COUNT] = score


@inlined_subroutine
def get_gap_score(gap_scores: np.ndarray, start: int, end: int, unaligned_count: int) -> float:
    """Return the score of the gap from `start` to `end`, which is exclusive."""
    column = SUFFIX if end == len(gap_scores) - 1 else end - start
    return gap_scores[start, column, unaligned_count]
