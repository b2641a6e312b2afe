"""BLEU on subsets of the test set, grouped by sentence length and by amount of reordering."""

from collections.abc import Iterator, Sequence

import numpy as np

from fairseq_reorder.alignment.ranks import UNALIGNED, TargetRanks
from fairseq_reorder.evaluation.comparison import SystemStatistics, compare_statistics
from fairseq_reorder.evaluation.order_scores import score_orders
from fairseq_reorder.evaluation.records import MAIN_METRIC
from fairseq_reorder.evaluation.translation_scores import BLEU_COLUMNS, compute_bleu
from fairseq_reorder.workflow.report.results import Group

_MAX_GROUPS, _MIN_GROUP_SIZE = 4, 25


def score_by_length(systems: Sequence[SystemStatistics], lengths: Sequence[int]) -> list[Group]:
    """Group sentences by their source `lengths`, and score `systems` on each group."""
    return [
        _score_group(systems, rows, f"{value_range} words")
        for value_range, rows in _split_by_quantile(np.array(lengths), _MAX_GROUPS)
    ]


def score_by_reordering(systems: Sequence[SystemStatistics], ranks: TargetRanks) -> list[Group]:
    """Group sentences by the percentage of aligned word pairs that the reference inverts.

    A sentence with no inverted pair but with unaligned words may still need reordering, so it
    goes to the last group, "unknown".
    """
    all_ranks = ranks._replace(comparable=np.ones_like(ranks.comparable))
    inverted_percentages = np.ceil(
        np.round(100 * (1 - score_orders(all_ranks).sentence_tau), 6)
    ).astype(int)
    has_unaligned = ranks.ranks.filter_values(ranks.ranks.values == UNALIGNED).lengths > 0
    is_unknown = (inverted_percentages == 0) & has_unaligned
    known_rows = np.flatnonzero(~is_unknown)
    monotone, reordered = (
        known_rows[inverted_percentages[known_rows] == 0],
        np.flatnonzero(inverted_percentages),
    )
    if min(len(monotone), len(reordered)) < _MIN_GROUP_SIZE:
        buckets = [
            (value_range, known_rows[rows])
            for value_range, rows in _split_by_quantile(
                inverted_percentages[known_rows], _MAX_GROUPS
            )
        ]
    else:
        buckets = [("0", monotone)]
        buckets += [
            (value_range, reordered[rows])
            for value_range, rows in _split_by_quantile(
                inverted_percentages[reordered], _MAX_GROUPS - 1
            )
        ]
    groups = [_score_group(systems, rows, f"{value_range}%") for value_range, rows in buckets]
    if is_unknown.any():
        groups.append(_score_group(systems, np.flatnonzero(is_unknown), "unknown"))
    return groups


def _split_by_quantile(values: np.ndarray, max_groups: int) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the range label and row indices of each group, as equal in size as ties allow."""
    if not len(values):
        return
    group_count = min(max_groups, len(values) // _MIN_GROUP_SIZE)
    boundaries = np.quantile(values, np.linspace(0, 1, group_count + 1)[1:-1], method="lower")
    group_indices = np.searchsorted(boundaries, values)
    for group_index in np.unique(group_indices):
        rows = np.flatnonzero(group_indices == group_index)
        low, high = values[rows].min(), values[rows].max()
        yield f"{low}–{high}" if low < high else str(low), rows


def _score_group(systems: Sequence[SystemStatistics], rows: np.ndarray, label: str) -> Group:
    subsets = [system._replace(counts=system.counts[:, rows, :BLEU_COLUMNS]) for system in systems]
    system_scores = compare_statistics(subsets, {MAIN_METRIC: compute_bleu}).systems
    return Group(
        label=label,
        sentences=len(rows),
        bleu={system.name: system.primary_score.mean for system in system_scores},
        gains={
            system.name: system.primary_score.gain
            for system in system_scores
            if system.primary_score.gain
        },
    )
