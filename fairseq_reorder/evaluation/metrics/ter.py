"""The edits that TER counts: insertions, deletions, substitutions and phrase shifts.

Minimizing them is NP-hard, so TER is defined by Tercom's greedy search. The limits and tie-breaking
rules are those of sacreBLEU's implementation, and the tests check that the results are equal.
"""

import math

import numpy as np

from fairseq_reorder.evaluation.metrics.kernel_input import Rows, get_max_row_length, get_row
from fairseq_reorder.runtime.jit import inlined_subroutine, kernel, subroutine
from fairseq_reorder.text.ragged import Ragged

_MAX_SHIFT_LENGTH, _MAX_SHIFT_DISTANCE, _MAX_SHIFT_CANDIDATES, _BEAM_WIDTH = 10, 50, 1000, 25
_UNREACHABLE = 1 << 30
# Fields of a band row: its column range, and the table offset of column 0.
_LOW, _HIGH, _ORIGIN = range(3)


def count_edits(hypotheses: Ragged, references: Ragged) -> np.ndarray:
    """Return the number of TER edits for each pair of `hypotheses` and `references`."""
    max_length = 1 + get_max_row_length(hypotheses, references)
    edits = np.zeros(len(hypotheses))
    band = np.empty((max_length, 3), np.int64)
    tables = np.empty((2, max_length * (2 * _BEAM_WIDTH + 6)), np.int32)
    scratch = np.empty((4, max_length), np.int32)
    mutable_hypotheses = hypotheses.values.copy(), hypotheses.offsets
    _count_sentence_edits(mutable_hypotheses, references.arrays, edits, band, tables, scratch)
    return edits


@kernel
def _count_sentence_edits(
    hypotheses: Rows,
    references: Rows,
    edits: np.ndarray,
    band: np.ndarray,
    tables: np.ndarray,
    scratch: np.ndarray,
) -> None:
    for row in range(len(edits)):
        words = get_row(hypotheses, row)
        reference = get_row(references, row)
        if len(words) and len(reference):
            _initialize_band(len(words), len(reference), band, tables[0])
            edits[row] = _shift_greedily(words, reference, band, tables, scratch)
        else:
            edits[row] = len(words) + len(reference)


@subroutine
def _shift_greedily(
    words: np.ndarray,
    reference: np.ndarray,
    band: np.ndarray,
    tables: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Apply the best shift until none reduces the distance, and return the total edit count.

    The search also stops after `_MAX_SHIFT_CANDIDATES` candidates. Modifies `words` in place.
    """
    current_table, candidate_table = tables[0], tables[1]
    hypothesis_errors, reference_errors, alignment, shifted = (
        scratch[0],
        scratch[1],
        scratch[2],
        scratch[3][: len(words)],
    )
    shift_count = candidate_count = prefix_length = np.int64(0)
    while True:
        distance = _compute_edit_distance(
            words, reference, band, current_table, current_table, prefix_length
        )
        _trace_alignment(
            words, reference, band, current_table, hypothesis_errors, reference_errors, alignment
        )
        best_rank, best_shift = 0, (0, 0, np.int64(0))
        for start in range(len(words)):
            first_match = max(start - _MAX_SHIFT_DISTANCE, 0)
            for match in range(first_match, min(start + _MAX_SHIFT_DISTANCE + 1, len(reference))):
                has_hypothesis_error = has_reference_error = 0
                max_length = min(_MAX_SHIFT_LENGTH, min(len(words) - start, len(reference) - match))
                for length in range(1, max_length + 1):
                    if words[start + length - 1] != reference[match + length - 1]:
                        break
                    has_hypothesis_error |= hypothesis_errors[start + length - 1]
                    has_reference_error |= reference_errors[match + length - 1]
                    if (
                        not (has_hypothesis_error and has_reference_error)
                        or 0 < alignment[match + 1] - start <= length
                    ):
                        continue
                    for position in range(match, match + length + 1):
                        destination = alignment[position]
                        if position > match and destination == alignment[position - 1]:
                            continue
                        candidate_count += 1
                        if candidate_count == _MAX_SHIFT_CANDIDATES:
                            return shift_count + distance
                        common_prefix_length = _apply_shift(
                            words, start, length, destination, shifted
                        )
                        gain = distance - _compute_edit_distance(
                            shifted,
                            reference,
                            band,
                            current_table,
                            candidate_table,
                            common_prefix_length,
                        )
                        # Break ties by longest phrase, earliest start, then earliest destination.
                        rank = (gain << 44) + (length << 40) - (start << 20) - destination
                        if gain > 0 and rank > best_rank:
                            best_rank, best_shift = rank, (start, length, np.int64(destination))
        if not best_rank:
            return shift_count + distance
        prefix_length = _apply_shift(words, best_shift[0], best_shift[1], best_shift[2], shifted)
        for position in range(len(words)):
            words[position] = shifted[position]
        shift_count += 1


@subroutine
def _apply_shift(
    words: np.ndarray, start: int, length: int, destination: int, shifted: np.ndarray
) -> int:
    """Write `words` to `shifted` with one phrase moved, and return the common prefix length."""
    new_start = (
        destination - length
        if destination > start + length
        else min(destination, len(words) - length)
    )
    for position in range(len(words)):
        if new_start <= position < new_start + length:
            shifted[position] = words[start + position - new_start]
        else:
            remainder_index = position if position < new_start else position - length
            shifted[position] = words[
                remainder_index if remainder_index < start else remainder_index + length
            ]
    return min(start, new_start)


@subroutine
def _initialize_band(rows: int, columns: int, band: np.ndarray, table: np.ndarray) -> None:
    """Compute the diagonal band of the edit distance table, and fill its first row."""
    slope = columns / rows
    half_width = math.ceil(slope / 2 + _BEAM_WIDTH) if slope / 2 > _BEAM_WIDTH else _BEAM_WIDTH
    offset = 0
    for row in range(rows + 1):
        diagonal = math.floor(row * slope)
        low = max(diagonal - half_width, 0)
        high = min(diagonal + half_width, columns + 1) if 0 < row < rows else columns + 1
        band[row, _LOW], band[row, _HIGH], band[row, _ORIGIN] = low, high, offset - low
        offset += high - low
    for column in range(columns + 1):
        table[column] = column


@inlined_subroutine
def _get_cell(table: np.ndarray, band: np.ndarray, row: int, column: int) -> int:
    if band[row, _LOW] <= column < band[row, _HIGH]:
        return table[np.uint64(band[row, _ORIGIN] + column)]
    return _UNREACHABLE


@subroutine
def _compute_edit_distance(
    words: np.ndarray,
    reference: np.ndarray,
    band: np.ndarray,
    cached_table: np.ndarray,
    table: np.ndarray,
    common_prefix_length: int,
) -> int:
    """Compute the edit distance, writing the dynamic programming rows to `table`.

    The rows for the first `common_prefix_length` words are read from `cached_table`.
    """
    for row in range(common_prefix_length + 1, len(words) + 1):
        low, origin, word = band[row, _LOW], band[row, _ORIGIN], words[row - 1]
        diagonal, cost = _get_cell(cached_table, band, row - 1, low - 1), _UNREACHABLE
        for column in range(low, band[row, _HIGH]):
            above = _get_cell(cached_table, band, row - 1, column)
            differs = word != reference[np.uint64(max(column - 1, 0))]
            cost = min(min(diagonal + differs, above + 1), cost + 1)
            table[np.uint64(origin + column)] = cost
            diagonal = above
        cached_table = table
    return _get_cell(cached_table, band, len(words), len(reference))


@subroutine
def _trace_alignment(
    words: np.ndarray,
    reference: np.ndarray,
    band: np.ndarray,
    table: np.ndarray,
    hypothesis_errors: np.ndarray,
    reference_errors: np.ndarray,
    alignment: np.ndarray,
) -> None:
    """Backtrace `table`, marking the edited words of the hypothesis and the reference.

    `alignment[k]` is the number of hypothesis words aligned to the first k reference words.
    """
    row, column = len(words), len(reference)
    alignment[0] = 0
    while row or column:
        cost = _get_cell(table, band, row, column)
        differs = words[row - 1] != reference[column - 1]
        if row and cost == _get_cell(table, band, row - 1, column - 1) + differs:
            hypothesis_errors[row - 1] = reference_errors[column - 1] = differs
            alignment[column] = row
            row, column = row - 1, column - 1
        elif row and cost == _get_cell(table, band, row - 1, column) + 1:
            hypothesis_errors[row - 1] = 1
            row -= 1
        else:
            reference_errors[column - 1] = 1
            alignment[column] = row
            column -= 1
