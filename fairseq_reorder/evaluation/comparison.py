"""Score translation systems, and test each against the baseline."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from fairseq_reorder.errors import InputError
from fairseq_reorder.evaluation.records import (
    BUILT_IN_METRICS,
    LOWER_IS_BETTER,
    MAIN_METRIC,
    MIN_SEED_COUNT,
    Comparison,
    Gain,
    Score,
    SystemScores,
    normalize_metric_name,
    resolve_metric_name,
)
from fairseq_reorder.evaluation.significance import (
    RESAMPLE_COUNT,
    BootstrapScores,
    apply_holm_correction,
    estimate_mean,
    resample_totals,
)
from fairseq_reorder.evaluation.summary import summarize_comparison
from fairseq_reorder.evaluation.translation_scores import (
    METRICS,
    Metric,
    TranslationScorer,
    compute_brevity_penalty,
    compute_ter,
)


class System(NamedTuple):
    """A named system and its hypotheses. `oracle` means that its input uses the reference."""

    name: str
    runs: Sequence[Sequence[str]]  # The hypotheses of each training seed.
    oracle: bool = False
    # The scores of external metrics by name, each with shape (runs, sentences).
    sentence_scores: Mapping[str, Sequence[Sequence[float]]] = MappingProxyType({})


class SystemStatistics(NamedTuple):
    """A system's per-sentence sufficient statistics for the metrics."""

    name: str
    counts: np.ndarray  # (runs, sentences, statistics)
    oracle: bool = False
    sentence_scores: Mapping[str, np.ndarray] = MappingProxyType({})  # (runs, sentences)


def compare_translations(
    references: Sequence[str],
    systems: Sequence[System],
    scorer: TranslationScorer,
    *,
    extra_references: Sequence[Sequence[str]] = (),
    verdict_metric: str = MAIN_METRIC,
    lower_is_better: Collection[str] = (),
    seed: int = 1,
    threads: int | None = None,
) -> Comparison:
    """Score `systems` against `references`, and test each against the baseline.

    The baseline is the first non-oracle system. Each of `extra_references` is a further translation
    of the whole test set. See `compare_statistics` for the other options. Raises `InputError` if a
    reference is blank or a run has a different number of lines.
    """
    return compare_statistics(
        compute_system_statistics(
            references, systems, scorer, threads, extra_references=extra_references
        ),
        scorer.metrics,
        signatures=scorer.get_signatures(1 + len(extra_references)),
        verdict_metric=verdict_metric,
        lower_is_better=lower_is_better,
        seed=seed,
    )


def compute_system_statistics(
    references: Sequence[str],
    systems: Sequence[System],
    scorer: TranslationScorer,
    threads: int | None = None,
    *,
    extra_references: Sequence[Sequence[str]] = (),
) -> list[SystemStatistics]:
    """Compute the sufficient statistics of every run of `systems` against all references."""
    for number, lines in enumerate((references, *extra_references), 1):
        name = f"reference {number}" if extra_references else "the reference"
        if isinstance(lines, str):
            raise InputError(f"{name} must be a list of lines, not a string")
        if not any(map(str.strip, lines)):
            raise InputError(f"{name} contains only blank lines")
        scorer.check_text(lines, name)
    _check_sentence_scores(systems, len(references))
    runs = (run for system in systems for run in system.runs)
    counts = scorer.compute_statistics(references, runs, threads, extra_references=extra_references)
    split_indices = np.cumsum([len(system.runs) for system in systems])
    return [
        SystemStatistics(
            system.name,
            system_counts,
            system.oracle,
            {name: np.array(scores, float) for name, scores in system.sentence_scores.items()},
        )
        for system, system_counts in zip(systems, np.split(counts, split_indices[:-1]), strict=True)
    ]


def compare_statistics(
    systems: Sequence[SystemStatistics],
    metrics: Mapping[str, Metric] = METRICS,
    *,
    signatures: Mapping[str, str] | None = None,
    verdict_metric: str = MAIN_METRIC,
    lower_is_better: Collection[str] = (),
    seed: int = 1,
) -> Comparison:
    """Compute `metrics` from sufficient statistics, and run the paired bootstrap tests.

    `signatures` is copied to the result. `seed` seeds the bootstrap. `verdict_metric` names one of
    `metrics` or of the systems' `sentence_scores`. `lower_is_better` names those of the latter
    that measure errors. Raises `InputError` for an unknown name.
    """
    external_metrics = list(systems[0].sentence_scores)
    verdict_metric = resolve_metric_name(verdict_metric, [*metrics, *external_metrics])
    error_metrics = LOWER_IS_BETTER | {
        resolve_metric_name(name, [*LOWER_IS_BETTER, *external_metrics]) for name in lower_is_better
    }
    # Keep the minimum corrected p-value well below the significance level for any system count.
    resamples = max(RESAMPLE_COUNT, 80 * sum(not system.oracle for system in systems))
    counts = np.concatenate([system.counts.swapaxes(0, 1) for system in systems], axis=1)
    totals, resampled_totals = counts.sum(axis=0), resample_totals(counts, resamples, seed)
    split_indices = np.cumsum([len(system.counts) for system in systems])[:-1]
    rows = [
        SystemScores(
            name=system.name,
            oracle=system.oracle,
            runs=len(penalties),
            brevity_penalty=penalties.mean(),
            scores={},
        )
        for system, penalties in zip(
            systems, np.split(compute_brevity_penalty(totals), split_indices), strict=True
        )
    ]
    baseline = next((index for index, row in enumerate(rows) if not row.oracle), None)
    metric_scores = [
        (
            name,
            metric(totals),
            metric(resampled_totals),
            (0, np.inf if metric is compute_ter else 100),
        )
        for name, metric in metrics.items()
    ]
    for name, observed, resampled, bounds in (
        *metric_scores,
        *_resample_sentence_scores(systems, resamples, seed),
    ):
        system_scores = zip(
            np.split(observed, split_indices),
            np.split(resampled, split_indices, axis=1),
            strict=True,
        )
        scores = [BootstrapScores(*arrays, len(counts)) for arrays in system_scores]
        gains = {} if baseline is None else _compute_gains(rows, scores, baseline, seed)
        for index, row in enumerate(rows):
            row.scores[name] = _summarize_score(scores[index], gains.get(index), bounds, seed)
    return Comparison(
        verdict=summarize_comparison(
            rows,
            None if baseline is None else rows[baseline],
            verdict_metric,
            lower_is_better=verdict_metric in error_metrics,
        ),
        baseline=None if baseline is None else rows[baseline].name,
        sentences=len(counts),
        resamples=resamples,
        seed=seed,
        signatures=dict(signatures or {}),
        systems=rows,
        metric=verdict_metric,
        lower_is_better=sorted(error_metrics),
    )


def _check_sentence_scores(systems: Sequence[System], sentence_count: int) -> None:
    names = list(dict.fromkeys(name for system in systems for name in system.sentence_scores))
    used_names = set(map(normalize_metric_name, BUILT_IN_METRICS))
    for name in names:
        if normalize_metric_name(name) in used_names:
            raise InputError(f"duplicate metric {name!r}; give its sentence scores another name")
        used_names.add(normalize_metric_name(name))
        for system in systems:
            scores = system.sentence_scores.get(name, ())
            expected_shapes = [(sentence_count,)] * len(system.runs)
            if list(map(np.shape, scores)) != expected_shapes or not np.isfinite(scores).all():
                raise InputError(
                    f"sentence_scores[{name!r}] of system {system.name!r} must have one list of "
                    f"{sentence_count} finite numbers for each run"
                )


def _resample_sentence_scores(
    systems: Sequence[SystemStatistics], resamples: int, seed: int
) -> Iterator[tuple[str, np.ndarray, np.ndarray, tuple[float, float]]]:
    """Yield each external metric's name, observed means, resampled means and range."""
    for name in systems[0].sentence_scores:
        scores = np.concatenate([system.sentence_scores[name] for system in systems]).T
        resampled_means = resample_totals(scores, resamples, seed) / len(scores)
        yield name, scores.mean(axis=0), resampled_means, (-np.inf, np.inf)


def _summarize_score(
    scores: BootstrapScores, gain: Gain | None, bounds: tuple[float, float], seed: int
) -> Score:
    runs = scores.observed
    mean, low, high, _ = estimate_mean(scores, across_seeds=len(runs) >= MIN_SEED_COUNT, seed=seed)
    low, high = max(low, bounds[0]), min(high, bounds[1])  # Student's t is unbounded.
    deviation = runs.std(ddof=1) if len(runs) > 1 else None
    return Score(mean=mean, low=low, high=high, runs=runs.tolist(), deviation=deviation, gain=gain)


def _compute_gains(
    rows: Sequence[SystemScores], scores: Sequence[BootstrapScores], baseline_index: int, seed: int
) -> dict[int, Gain]:
    """Test each system against the baseline, and return the gains by system index.

    Oracles form a separate family for Holm's correction, so that adding one does not change the
    p-values of other systems.
    """
    gains = {}
    for oracle in (False, True):
        family = {
            index: estimate_mean(
                scores[index],
                scores[baseline_index],
                across_seeds=min(row.runs, rows[baseline_index].runs) >= MIN_SEED_COUNT,
                seed=seed,
            )
            for index, row in enumerate(rows)
            if row.oracle == oracle and index != baseline_index
        }
        corrected_p_values = apply_holm_correction(
            [difference.p_value for difference in family.values()]
        )
        for (index, difference), p_value in zip(family.items(), corrected_p_values, strict=True):
            gains[index] = Gain(**difference._asdict(), corrected_p_value=p_value)
    return gains
