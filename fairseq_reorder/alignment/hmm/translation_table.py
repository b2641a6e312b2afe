"""The sparse lexical translation table, which both directions share.

A score is p(source, target) / (p(source) p(target)), so 1 means independence. It differs from
either conditional probability by a factor that is constant over the links of the generated word.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import float32, uint64

from fairseq_reorder.runtime.jit import kernel
from fairseq_reorder.runtime.simd import prefetch
from fairseq_reorder.text.ragged import Ragged, compute_offsets

_DISCOUNT = 0.25  # A count c becomes c² / (c + _DISCOUNT), which suppresses spurious pairs.
_MIN_SCORE = 0.3  # Lower scores are not stored.
_SCORE_FLOOR = 0.03  # Added to every score, so that no link is impossible.
_PREFETCH_DISTANCE = 12  # In tokens.
_ITEMS_PER_TASK = 1 << 21


class TranslationTable(NamedTuple):
    """The scores in compressed sparse row format, with one row per source form.

    The field names are stored as array names in model files.
    """

    offsets: np.ndarray  # int64, (forms + 1,)
    targets: np.ndarray  # int32, (entries,)
    scores: np.ndarray  # float32, (entries,)


class ExpectedCounts(NamedTuple):
    """Weighted links. Source token t has the `sizes[t]` entries that begin at `starts[t]`."""

    starts: np.ndarray  # int64, (source tokens,)
    sizes: np.ndarray  # int16, (source tokens,)
    targets: np.ndarray  # int32
    weights: np.ndarray  # float32, one for each of `targets`


def estimate_table(
    expected_counts: ExpectedCounts, tokens_by_form: Ragged, scales: np.ndarray, map_tasks: Callable
) -> TranslationTable:
    """Sum the expected counts of each pair of forms, discount them and multiply by `scales`.

    `tokens_by_form` lists the source tokens of each form. `scales` has one row per side.
    """
    order = tokens_by_form.values
    expected_counts = expected_counts._replace(
        starts=expected_counts.starts.take(order), sizes=expected_counts.sizes.take(order)
    )
    count_offsets = compute_offsets(expected_counts.sizes)[tokens_by_form.offsets]

    def estimate_rows(rows: tuple[int, int]) -> tuple[np.ndarray, ...]:
        start, stop = rows
        capacity = count_offsets[stop] - count_offsets[start] + 1
        lengths = np.empty(stop - start, np.int64)
        targets, scores = np.empty(capacity, np.int32), np.empty(capacity, np.float32)
        sums = np.zeros(scales.shape[1], np.float32)
        offsets = tokens_by_form.offsets[start:]
        _accumulate_rows(
            expected_counts, offsets, scales[0, start:], scales[1], sums, lengths, targets, scores
        )
        return lengths, targets[: lengths.sum()].copy(), scores[: lengths.sum()].copy()

    chunks = map_tasks(estimate_rows, split_row_ranges(count_offsets, _ITEMS_PER_TASK))
    lengths, targets, scores = map(np.concatenate, zip(*chunks, strict=True))
    return TranslationTable(compute_offsets(lengths), targets, scores)


def split_row_ranges(offsets: np.ndarray, size: int) -> list[tuple[int, int]]:
    """Split the rows delimited by `offsets` into (start, stop) ranges of about `size` values."""
    boundaries = np.searchsorted(offsets, np.arange(size, offsets[-1], size)).tolist()
    starts = sorted({0, *(boundary for boundary in boundaries if boundary < len(offsets) - 1)})
    return list(zip(starts, [*starts[1:], len(offsets) - 1], strict=True))


def argsort_stable(keys: np.ndarray) -> np.ndarray:
    """Return the stable `argsort` of `keys`.

    Sorting keys with the index packed into their low bits is several times faster than
    `np.argsort`.
    """
    packed_keys = keys.astype(np.int64) << 32 | np.arange(len(keys))
    packed_keys.sort()
    return packed_keys.astype(np.int32)


@kernel
def _accumulate_rows(
    expected_counts: ExpectedCounts,
    offsets: np.ndarray,
    source_scales: np.ndarray,
    target_scales: np.ndarray,
    sums: np.ndarray,
    lengths: np.ndarray,
    targets: np.ndarray,
    scores: np.ndarray,
) -> None:
    entry_count = 0
    for row in range(len(lengths)):
        first = row_end = entry_count
        for token in range(offsets[row], offsets[row + 1]):
            if token + _PREFETCH_DISTANCE < len(expected_counts.starts):
                prefetch(
                    expected_counts.targets, expected_counts.starts[token + _PREFETCH_DISTANCE]
                )
                prefetch(
                    expected_counts.weights, expected_counts.starts[token + _PREFETCH_DISTANCE]
                )
            start = expected_counts.starts[token]
            for link in range(start, start + expected_counts.sizes[token]):
                target = uint64(expected_counts.targets[uint64(link)])
                targets[uint64(row_end)] = target
                row_end += sums[target] == 0
                sums[target] += expected_counts.weights[uint64(link)]
        for index in range(first, row_end):
            target = uint64(targets[uint64(index)])
            count, sums[target] = sums[target], 0
            score = count * count / (count + _DISCOUNT) * source_scales[row] * target_scales[target]
            targets[uint64(entry_count)], scores[uint64(entry_count)] = target, score
            entry_count += score > _MIN_SCORE
        lengths[row] = entry_count - first


class FormTokens(NamedTuple):
    """The tokens of one language of a batch, as word ids or as stem ids."""

    ids: np.ndarray  # int32, (tokens,)
    interpolation_weights: np.ndarray  # float32, (tokens,): 0 if unseen, near 1 if frequent


@kernel
def interpolate_scores(
    table: TranslationTable,
    source: FormTokens,
    target: FormTokens,
    match_scores: np.ndarray,
    order: np.ndarray,
    rows: np.ndarray,
    dense_row: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Replace each entry of `scores` with the table's score plus its backoff-weighted old value.

    `rows[t]` holds source token t's first cell in `scores`, its pair's first target token and the
    target length. `order` groups equal forms, so each table row is scattered once into the zeroed
    buffer `dense_row`, and no lookup needs a search.
    """
    form = start = stop = 0
    for index in range(len(order)):
        token = uint64(order[index])
        if index + _PREFETCH_DISTANCE < len(order):
            prefetch_token = uint64(order[index + _PREFETCH_DISTANCE])
            prefetch(scores, rows[prefetch_token, 0])
            prefetch(scores, rows[prefetch_token, 0] + rows[prefetch_token, 2])
        if index == 0 or source.ids[token] != form:
            for entry in range(start, stop):
                dense_row[uint64(table.targets[uint64(entry)])] = 0
            dense_row[form] = 0
            form, start, stop = source.ids[token], 0, 0
            if form < len(table.offsets) - 1:
                start, stop = table.offsets[form], table.offsets[form + 1]
            for entry in range(start, stop):
                dense_row[uint64(table.targets[uint64(entry)])] = table.scores[uint64(entry)]
            dense_row[form] += match_scores[token]
        cell, first = rows[token, 0], rows[token, 1]
        source_weight = source.interpolation_weights[token]
        for j in range(rows[token, 2]):
            target_token, cell_index = uint64(first + j), uint64(cell + j)
            backoff_weight = float32(1) - source_weight * target.interpolation_weights[target_token]
            scores[cell_index] = (
                dense_row[uint64(target.ids[target_token])]
                + backoff_weight * scores[cell_index]
                + float32(_SCORE_FLOOR)
            )
