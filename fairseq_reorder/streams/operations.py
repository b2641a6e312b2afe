"""Builds operation sequences: a cursor moves over the source as the target is generated in order.

A sequence is a row of (operation, value) entries. A Generate operation has one entry per word,
target words first. The value is a word id or a tag id, so every stream is a subset of the entries.
"""

import numpy as np

from fairseq_reorder.errors import InputError
from fairseq_reorder.runtime.jit import cached_njit, inlined_subroutine
from fairseq_reorder.streams.cepts import UNALIGNED, Cepts
from fairseq_reorder.streams.tags import BACKWARD, FORWARD, GAP, JUMP_BACK, JUMP_FORWARD, SWAP
from fairseq_reorder.text.ragged import Ragged

OPERATIONS = range(9)
(
    FIRST_TARGET,
    FURTHER_TARGET,
    FIRST_SOURCE,
    FURTHER_SOURCE,
    SOURCE_ONLY,
    TARGET_ONLY,
    CONTINUE_CEPT,
    MOVE,  # Insert gap, jump forward or jump back.
    ORIENTATION,  # The lexreo tag of the next cept; not an operation of the OSM.
) = OPERATIONS

# Counting gaps is quadratic in a sentence's length.
MAX_ALIGNED_WORDS = 10_000
_NONE = -1


def build_operation_sequences(source: Ragged, target: Ragged, cepts: Cepts) -> Ragged:
    """Return one row of (operation, value) entries per sentence pair.

    Raises `InputError` if an aligned source sentence has more than `MAX_ALIGNED_WORDS` words.
    """
    lengths = source.lengths
    for pair in np.flatnonzero(lengths > MAX_ALIGNED_WORDS).tolist():
        if (Ragged(cepts.source, source.offsets)[pair] != UNALIGNED).any():
            raise InputError(
                f"an aligned source line has {lengths[pair]} words; the limit is "
                f"{MAX_ALIGNED_WORDS}. Split the text into sentences."
            )
    return Ragged(*_build_sequences(*source.arrays, *target.arrays, *cepts))


@cached_njit(nogil=True)
def _build_sequences(
    source: np.ndarray,
    source_offsets: np.ndarray,
    target: np.ndarray,
    target_offsets: np.ndarray,
    source_cepts: np.ndarray,
    target_cepts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    # A source word needs at most its entry, an orientation or a continuation, and four moves.
    entries = np.empty((6 * len(source) + len(target), 2), np.int32)
    offsets = np.zeros(len(source_offsets), np.int64)
    for pair in range(len(offsets) - 1):
        source_span = slice(source_offsets[pair], source_offsets[pair + 1])
        target_span = slice(target_offsets[pair], target_offsets[pair + 1])
        offsets[pair + 1] = _emit_sequence(
            source[source_span],
            target[target_span],
            source_cepts[source_span],
            target_cepts[target_span],
            entries,
            offsets[pair],
        )
    return entries[: offsets[-1]], offsets


@cached_njit(nogil=True)
def _emit_sequence(
    source: np.ndarray,
    target: np.ndarray,
    source_cepts: np.ndarray,
    target_cepts: np.ndarray,
    entries: np.ndarray,
    end: int,
) -> int:
    first_source, next_source = _build_cept_lists(source_cepts, len(target))
    _, next_target = _build_cept_lists(target_cepts, len(target))
    covered = np.zeros(len(source) + 1, np.bool_)
    cursor, end = _emit_source_only(source, source_cepts, covered, 0, entries, end)
    frontier = cursor
    previous_first = _NONE
    for cept in range(len(target)):
        if target_cepts[cept] == UNALIGNED:
            end = _emit_entry(entries, end, TARGET_ONLY, target[cept])
        if target_cepts[cept] != cept:
            continue
        word = first = first_source[cept]
        while word != _NONE:
            end = _emit_moves(covered, cursor, frontier, word, entries, end)
            if word == first:
                # The cursor is at the first aligned word after the previous cept.
                if first != cursor:
                    tag = _get_orientation(source_cepts, first, previous_first, cursor)
                    end = _emit_entry(entries, end, ORIENTATION, tag)
                end = _emit_cept_words(entries, end, FIRST_TARGET, target, cept, next_target)
                end = _emit_cept_words(entries, end, FIRST_SOURCE, source, first, next_source)
            else:
                end = _emit_entry(entries, end, CONTINUE_CEPT, 0)
            covered[word] = True
            cursor, end = _emit_source_only(source, source_cepts, covered, word + 1, entries, end)
            frontier = max(frontier, cursor)
            word = next_source[word]
        previous_first = first
    return end


@inlined_subroutine
def _emit_moves(
    covered: np.ndarray, cursor: int, frontier: int, word: int, entries: np.ndarray, end: int
) -> int:
    """Emit the moves from `cursor` to `word`.

    An open gap is a span of uncovered words before `frontier`.
    """
    if word == cursor:
        return end
    if cursor < frontier:
        if not covered[cursor]:
            end = _emit_entry(entries, end, MOVE, GAP)
        if word > cursor:
            end = _emit_entry(entries, end, MOVE, JUMP_FORWARD)
    cursor = frontier
    if word < frontier:
        gap_count = 0
        while cursor > 0 and (cursor > word or not covered[cursor - 1]):
            cursor -= 1
            gap_count += not covered[cursor] and covered[cursor + 1]
        end = _emit_entry(entries, end, MOVE, JUMP_BACK - gap_count)
    return _emit_entry(entries, end, MOVE, GAP) if cursor < word else end


@inlined_subroutine
def _get_orientation(source_cepts: np.ndarray, first: int, previous_first: int, cursor: int) -> int:
    if first > cursor:
        return FORWARD
    following = first + 1
    while following < previous_first and source_cepts[following] == UNALIGNED:
        following += 1
    return SWAP if following == previous_first else BACKWARD


@inlined_subroutine
def _emit_source_only(
    source: np.ndarray,
    source_cepts: np.ndarray,
    covered: np.ndarray,
    cursor: int,
    entries: np.ndarray,
    end: int,
) -> tuple[int, int]:
    while cursor < len(source) and source_cepts[cursor] == UNALIGNED:
        end = _emit_entry(entries, end, SOURCE_ONLY, source[cursor])
        covered[cursor] = True
        cursor += 1
    return cursor, end


@cached_njit(nogil=True)
def _build_cept_lists(cepts: np.ndarray, cept_id_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each cept's first word, and each word's successor in its cept."""
    first = np.empty(cept_id_count, np.int64)
    first[:] = _NONE
    successor = np.empty(len(cepts), np.int64)
    for word in range(len(cepts) - 1, -1, -1):
        if cepts[word] != UNALIGNED:
            successor[word] = first[cepts[word]]
            first[cepts[word]] = word
    return first, successor


@inlined_subroutine
def _emit_cept_words(
    entries: np.ndarray,
    end: int,
    first_operation: int,
    words: np.ndarray,
    first: int,
    successor: np.ndarray,
) -> int:
    word = first
    while word != _NONE:
        end = _emit_entry(entries, end, first_operation + (word != first), words[word])
        word = successor[word]
    return end


@inlined_subroutine
def _emit_entry(entries: np.ndarray, end: int, operation: int, value: int) -> int:
    entries[end, 0], entries[end, 1] = operation, value
    return end + 1
