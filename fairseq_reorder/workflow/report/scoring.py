"""Score the systems on each test set, and on the concatenation of all test sets."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fairseq_reorder.errors import InputError
from fairseq_reorder.evaluation.comparison import (
    System,
    SystemStatistics,
    compare_statistics,
    compute_system_statistics,
)
from fairseq_reorder.evaluation.records import Comparison
from fairseq_reorder.evaluation.sentence_scores import read_sentence_scores
from fairseq_reorder.evaluation.translation_scores import TranslationScorer
from fairseq_reorder.text.reader import read_lines
from fairseq_reorder.workflow.report.inputs import ScoringOptions, SystemRun, TestSetInfo
from fairseq_reorder.workflow.report.reference_data import ReferenceData
from fairseq_reorder.workflow.report.results import TestSetResults

_VARIABLE_REFERENCE_COUNT = -1  # sacreBLEU's value for `nrefs:var`.


class ScoredSystems(NamedTuple):
    """The statistics and the comparison on all lines, and the comparison on each test set."""

    statistics: list[SystemStatistics]
    comparison: Comparison
    test_sets: list[TestSetResults]  # Empty if there is only one test set.


def read_system(
    runs: Sequence[SystemRun], reference_data: ReferenceData, options: ScoringOptions
) -> System:
    """Read the hypotheses and external sentence scores of one system's `runs`."""
    name, paths = runs[0].name, [run.translations for run in runs]
    sentence_scores = {}
    for metric, score_paths in options.sentence_scores.items():
        if name not in score_paths:
            raise InputError(f"sentence_scores has no {metric} file for the system {name}")
        sentence_scores[metric] = read_sentence_scores(
            score_paths[name], paths, len(reference_data.sources)
        )
    hypotheses = list(map(reference_data.read_parallel_lines, paths))
    return System(name, hypotheses, runs[0].oracle, sentence_scores)


def score_systems(
    references: Sequence[str],
    systems: Sequence[System],
    scorer: TranslationScorer,
    options: ScoringOptions,
) -> ScoredSystems:
    """Compare `systems` on each of `options.test_sets`, and on all lines of `references`.

    Raises `InputError` if the line counts of the test sets or their references do not match.
    """
    test_sets = options.test_sets or [TestSetInfo("test", len(references))]
    offsets = [0, *accumulate(test_set.line_count for test_set in test_sets)]
    if offsets[-1] != len(references):
        raise InputError(
            f"the test sets have {offsets[-1]} lines in total, "
            f"but the test split has {len(references)}"
        )

    def compare_systems(statistics: list[SystemStatistics], reference_count: int) -> Comparison:
        return compare_statistics(
            statistics,
            scorer.metrics,
            signatures=scorer.get_signatures(reference_count),
            verdict_metric=options.metric,
            lower_is_better=options.lower_is_better,
        )

    statistics_by_set = [
        compute_system_statistics(
            references[start:stop],
            [_slice_system(system, slice(start, stop)) for system in systems],
            scorer,
            extra_references=_read_extra_references(test_set),
        )
        for test_set, (start, stop) in zip(test_sets, pairwise(offsets), strict=True)
    ]
    reference_counts = [1 + len(test_set.extra_references) for test_set in test_sets]
    pooled = list(map(_concatenate_statistics, zip(*statistics_by_set, strict=True)))
    pooled_count = (
        reference_counts[0] if len(set(reference_counts)) == 1 else _VARIABLE_REFERENCE_COUNT
    )
    test_set_results = [
        TestSetResults(name=test_set.name, **dict(compare_systems(statistics, reference_count)))
        for test_set, statistics, reference_count in zip(
            test_sets, statistics_by_set, reference_counts, strict=True
        )
        if len(test_sets) > 1
    ]
    return ScoredSystems(pooled, compare_systems(pooled, pooled_count), test_set_results)


def _read_extra_references(test_set: TestSetInfo) -> list[list[str]]:
    references = [list(read_lines(path)) for path in test_set.extra_references]
    for path, lines in zip(test_set.extra_references, references, strict=True):
        if len(lines) != test_set.line_count:
            raise InputError(
                f"the reference {Path(path).name} has {len(lines)} lines, "
                f"but the test set {test_set.name} has {test_set.line_count}"
            )
    return references


def _slice_system(system: System, rows: slice) -> System:
    return system._replace(
        runs=[lines[rows] for lines in system.runs],
        sentence_scores={
            metric: [scores[rows] for scores in runs]
            for metric, runs in system.sentence_scores.items()
        },
    )


def _concatenate_statistics(parts: Sequence[SystemStatistics]) -> SystemStatistics:
    """Concatenate one system's statistics on several test sets along the sentence axis."""
    return parts[0]._replace(
        counts=np.concatenate([part.counts for part in parts], axis=1),
        sentence_scores={
            metric: np.concatenate([part.sentence_scores[metric] for part in parts], axis=1)
            for metric in parts[0].sentence_scores
        },
    )
