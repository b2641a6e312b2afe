"""Generates the operations that one phrase adds to a hypothesis' operation sequence.

The result is exactly that of `streams.operations` for the complete translation. There, an unaligned
source word is emitted right after its left neighbor, which may belong to another phrase. So the
words that the sequence has emitted differ from those that phrases cover, in two ways:

- The leading unaligned words of a phrase are pending until their left neighbor is covered.
- A phrase that precedes an uncovered word commits to the count of unaligned words that follow it,
  and emits them. The phrase that later starts there must have that many leading unaligned words.

A hypothesis' `deferred` mask holds both kinds. Bit 0 of each mask is the first uncovered word.

Operations are rows of an entry table. Row 0 ends the sentence, and the rows of the moves and the
orientations follow, at their negated tag ids.
"""

from typing import Any

import numpy as np

from fairseq_reorder.phrase_based.features.bits import (
    count_set_bits,
    count_trailing_ones,
    get_bit_length,
)
from fairseq_reorder.runtime.jit import inlined_subroutine, subroutine
from fairseq_reorder.streams.tags import BACKWARD, FORWARD, GAP, JUMP_BACK, JUMP_FORWARD, SWAP

END_ROW = 0
TAG_ROW_COUNT = 32 - JUMP_BACK  # A 64-bit mask has at most 32 gaps.
NO_WORD = -1

ENTRY = np.dtype(
    [
        ("word", np.int8),  # The phrase's source word that the cursor first moves to, or NO_WORD.
        ("starts_cept", np.bool_),
        ("ends_source", np.bool_),  # Whether the unaligned words at the cursor follow this entry.
    ]
)


@subroutine
def generate_operations(
    previous: Any,
    hypothesis: Any,
    option: Any,
    entries: np.ndarray,
    first_word_row: int,
    rows: np.ndarray,
) -> int:
    """Write the entry rows that `option` adds after `previous` to `rows`, and return their count.

    Sets the cursor, the `deferred` mask and the gap counts of `hypothesis`, whose span, coverage
    and commitment must be set. The source-only operation of word `i` is row `first_word_row + i`.
    """
    origin = previous.first_gap
    start, end = hypothesis.start - origin, hypothesis.end - origin
    cursor, previous_first = previous.cursor - origin, previous.cept_start - origin
    emitted = previous.covered ^ previous.deferred
    unaligned = previous.covered & previous.deferred | option.unaligned << start
    unaligned |= ((1 << hypothesis.commitment) - 1) << end
    hypothesis.gap_count = hypothesis.open_gap_count = hypothesis.gap_width = row_count = 0
    if start == end:  # The empty option emits the unaligned words that start the sentence.
        row_count = cursor = hypothesis.commitment
        emitted = unaligned
        for word in range(row_count):
            rows[word] = first_word_row + word
    source_only_start = cursor
    for row in range(option.entry_start, option.entry_end):
        entry = entries[row]
        if entry.word != NO_WORD:
            word = start + entry.word
            source_only_start = word + 1
            next_cursor = word + 1 + count_trailing_ones(unaligned >> word + 1)
            if word != cursor:
                row_count = _emit_moves(hypothesis, emitted, cursor, word, rows, row_count)
                if entry.starts_cept:
                    tag = SWAP if next_cursor == previous_first else BACKWARD
                    rows[row_count] = -(FORWARD if word > cursor else tag)
                    row_count += 1
            cursor = next_cursor
            emitted |= (1 << cursor) - (1 << word)
            if entry.starts_cept:
                previous_first = word
                hypothesis.open_gap_count += count_set_bits(~emitted & emitted >> 1)
                hypothesis.gap_width += max(0, word - count_trailing_ones(emitted))
        rows[row_count] = row
        row_count += 1
        if entry.ends_source:
            for word in range(source_only_start, cursor):
                rows[row_count] = first_word_row + origin + word
                row_count += 1
    hypothesis.cursor, hypothesis.cept_start = origin + cursor, origin + previous_first
    hypothesis.deferred = emitted >> hypothesis.first_gap - origin ^ hypothesis.covered
    rows[row_count] = END_ROW
    return row_count + hypothesis.is_complete


@inlined_subroutine
def _emit_moves(
    hypothesis: Any, emitted: int, cursor: int, word: int, rows: np.ndarray, row_count: int
) -> int:
    """Emit the moves from `cursor` to another `word`, like `streams.operations`, on a bit mask."""
    frontier = get_bit_length(emitted)
    if cursor < frontier:
        if cursor >= 0 and not emitted >> cursor & 1:
            rows[row_count] = -GAP
            row_count += 1
            hypothesis.gap_count += 1
        if word > cursor:
            rows[row_count] = -JUMP_FORWARD
            row_count += 1
    cursor = frontier
    if word < frontier:
        cursor = get_bit_length(emitted & (1 << word) - 1)
        rows[row_count] = count_set_bits((~emitted & emitted >> 1) >> word) - JUMP_BACK
        row_count += 1
    if cursor < word:
        rows[row_count] = -GAP
        row_count += 1
        hypothesis.gap_count += 1
    return row_count
