"""Extracts the phrase pairs that are consistent with a word alignment (Koehn et al. 2003).

Within a sentence pair, positions start at 1. Position 0 and the position after the last word are
sentinels, aligned to each other, which gives the first and last phrase their orientations.
"""

from typing import NamedTuple

import numpy as np

from fairseq_reorder.alignment.corpus import AlignedBlock
from fairseq_reorder.phrase_based.orientations import (
    DISCONTINUOUS_LEFT,
    DISCONTINUOUS_RIGHT,
    MONOTONE,
    SWAP,
)
from fairseq_reorder.runtime.jit import inlined_subroutine, kernel

MAX_PHRASE_LENGTH = 7
LINK_MASK_STRIDE = 8  # The link i-j of a phrase pair is bit `LINK_MASK_STRIDE * i + j`.

OCCURRENCE = np.dtype(
    [
        ("link_mask", np.int64),
        ("source_start", np.int32),  # An index into the values of the corpus.
        ("target_start", np.int32),
        ("source_length", np.uint8),
        ("target_length", np.uint8),
        ("previous_orientation", np.uint8),
        ("next_orientation", np.uint8),
    ]
)

# The corners of a block: its first or last target word, with its left or right source word.
_FIRST_LEFT, _FIRST_RIGHT, _LAST_LEFT, _LAST_RIGHT = 1, 2, 4, 8
_INITIAL_OCCURRENCES_PER_WORD = 8


class _SentenceIndex(NamedTuple):
    """Buffers that describe the links of the current sentence pair."""

    source_link_offsets: np.ndarray  # The number of links before each source position.
    target_link_counts: np.ndarray
    min_sources: np.ndarray  # The leftmost and rightmost link of each target position.
    max_sources: np.ndarray
    corners: np.ndarray  # By target position and source position.


def extract_phrase_pairs(corpus: AlignedBlock, max_length: int) -> np.ndarray:
    """Return an `OCCURRENCE` for each phrase pair of up to `max_length` words on each side.

    Time and memory are quadratic in the length of a sentence.
    """
    size = int(max(side.lengths.max(initial=0) for side in corpus[:2])) + 3
    index = _SentenceIndex._make([*np.zeros((4, size), np.int64), np.zeros((size, size), np.uint8)])
    arguments = (corpus.source.offsets, corpus.target.offsets, *corpus.links.arrays, max_length)
    occurrences = np.empty(_INITIAL_OCCURRENCES_PER_WORD * len(corpus.source.values), OCCURRENCE)
    while (count := _extract_corpus(*arguments, index, occurrences)) > len(occurrences):
        occurrences = np.empty(count, OCCURRENCE)
    return occurrences[:count]


@kernel
def _extract_corpus(
    source_offsets: np.ndarray,
    target_offsets: np.ndarray,
    links: np.ndarray,
    link_offsets: np.ndarray,
    max_length: int,
    index: _SentenceIndex,
    occurrences: np.ndarray,
) -> int:
    """Write the occurrences that fit in `occurrences`, and return the number of all."""
    count = 0
    offsets = index.source_link_offsets
    for pair in range(len(link_offsets) - 1):
        pair_links = links[link_offsets[pair] : link_offsets[pair + 1]]
        source_length = source_offsets[pair + 1] - source_offsets[pair]
        target_length = target_offsets[pair + 1] - target_offsets[pair]
        _index_links(pair_links, source_length + 1, target_length + 1, index)
        _mark_corners(source_length + 1, target_length + 1, index)
        for first in range(1, target_length + 1):
            low, high, link_count = source_length + 1, -1, 0
            for last in range(first, min(first + max_length, target_length + 1)):
                low, high = min(low, index.min_sources[last]), max(high, index.max_sources[last])
                link_count += index.target_link_counts[last]
                if not link_count or offsets[high + 1] - offsets[low] != link_count:
                    continue
                link_mask = 0
                for link in range(offsets[low] - 1, offsets[high + 1] - 1):
                    i, j = pair_links[link, 0] + 1 - low, pair_links[link, 1] + 1 - first
                    link_mask |= 1 << (LINK_MASK_STRIDE * min(i, max_length) + j)
                min_left, max_right = _extend_span(offsets, low, high, source_length + 1)
                for left in range(max(min_left, high + 1 - max_length), low + 1):
                    for right in range(high, min(max_right + 1, left + max_length)):
                        if count < len(occurrences):
                            record = occurrences[count]
                            record.link_mask = link_mask << LINK_MASK_STRIDE * (low - left)
                            record.source_start = source_offsets[pair] + left - 1
                            record.target_start = target_offsets[pair] + first - 1
                            record.source_length = right - left + 1
                            record.target_length = last - first + 1
                            record.previous_orientation = _orient_previous(
                                index, left, right, first - 1
                            )
                            record.next_orientation = _orient_next(index, left, right, last + 1)
                        count += 1
    return count


@inlined_subroutine
def _index_links(
    links: np.ndarray, source_end: int, target_end: int, index: _SentenceIndex
) -> None:
    """Index `links` and the sentinel links. The last one is `source_end`-`target_end`."""
    offsets = index.source_link_offsets
    for i in range(source_end + 2):
        offsets[i] = 0
    for j in range(target_end + 1):
        index.target_link_counts[j], index.min_sources[j], index.max_sources[j] = 0, source_end, -1
    for link in range(-1, len(links) + 1):
        i, j = (0, 0) if link < 0 else (source_end, target_end)
        if 0 <= link < len(links):
            i, j = links[link, 0] + 1, links[link, 1] + 1
        offsets[i + 1] += 1
        index.target_link_counts[j] += 1
        index.min_sources[j], index.max_sources[j] = min(index.min_sources[j], i), i
    for i in range(source_end + 1):
        offsets[i + 1] += offsets[i]


@inlined_subroutine
def _mark_corners(source_end: int, target_end: int, index: _SentenceIndex) -> None:
    """Mark the corners of all blocks in `index.corners`."""
    offsets, corners = index.source_link_offsets, index.corners
    for j in range(target_end + 1):
        for i in range(source_end + 1):
            corners[j, i] = 0
    for first in range(target_end + 1):
        low, high, link_count = source_end, -1, 0
        for last in range(first, target_end + 1):
            low, high = min(low, index.min_sources[last]), max(high, index.max_sources[last])
            link_count += index.target_link_counts[last]
            if link_count and offsets[high + 1] - offsets[low] == link_count:
                min_left, max_right = _extend_span(offsets, low, high, source_end)
                for left in range(min_left, low + 1):
                    corners[first, left] |= _FIRST_LEFT
                    corners[last, left] |= _LAST_LEFT
                for right in range(high, max_right + 1):
                    corners[first, right] |= _FIRST_RIGHT
                    corners[last, right] |= _LAST_RIGHT


@inlined_subroutine
def _extend_span(offsets: np.ndarray, low: int, high: int, source_end: int) -> tuple[int, int]:
    """Extend the inclusive source span from `low` to `high` over adjacent unaligned words."""
    while low > 0 and offsets[low - 1] == offsets[low]:
        low -= 1
    while high < source_end and offsets[high + 1] == offsets[high + 2]:
        high += 1
    return low, high


@inlined_subroutine
def _orient_previous(index: _SentenceIndex, left: int, right: int, previous: int) -> int:
    """Return the orientation of the jump from the target position `previous` to a source span."""
    if index.corners[previous, left - 1] & _LAST_RIGHT:
        return MONOTONE
    if index.corners[previous, right + 1] & _LAST_LEFT:
        return SWAP
    while not index.target_link_counts[previous]:
        previous -= 1
    return DISCONTINUOUS_RIGHT if index.max_sources[previous] < left else DISCONTINUOUS_LEFT


@inlined_subroutine
def _orient_next(index: _SentenceIndex, left: int, right: int, following: int) -> int:
    """Return the orientation of the jump from a source span to the target position `following`."""
    if index.corners[following, right + 1] & _FIRST_LEFT:
        return MONOTONE
    if index.corners[following, left - 1] & _FIRST_RIGHT:
        return SWAP
    while not index.target_link_counts[following]:
        following += 1
    return DISCONTINUOUS_RIGHT if index.min_sources[following] > right else DISCONTINUOUS_LEFT
