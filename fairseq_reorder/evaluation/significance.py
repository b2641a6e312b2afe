"""The paired bootstrap, over sentences and over training seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

RESAMPLE_COUNT = 1000
_MAX_WEIGHTS_PER_BLOCK = 1 << 21
_MIN_SENTENCES_FOR_NORMAL_TAILS = 100
_SEED_SAMPLES_PER_RESAMPLE = 10  # Seed samples are cheap, and their distribution is heavy-tailed.
# Lower bound on the seed variance, as a fraction of what per-sentence noise alone predicts.
_MIN_SEED_VARIANCE_RATIO = 0.25


class Difference(NamedTuple):
    """A system's score minus the baseline's, its 95% interval, and a two-sided p-value."""

    mean: float
    low: float
    high: float
    p_value: float


class BootstrapScores(NamedTuple):
    """One system's scores for one metric, on the test set and on each bootstrap resample."""

    observed: np.ndarray  # (seeds,)
    resampled: np.ndarray  # (resamples, seeds)
    sentence_count: int


def resample_totals(
    counts: np.ndarray, resamples: int = RESAMPLE_COUNT, seed: int = 1
) -> np.ndarray:
    """Sum `counts` over each bootstrap resample of the sentences.

    `counts` has shape (sentences, ...), and the result has shape (resamples, ...).
    """
    rng, sentence_count = np.random.default_rng(seed), len(counts)
    columns = counts.reshape(sentence_count, -1)
    block_size = max(_MAX_WEIGHTS_PER_BLOCK // sentence_count, 1)
    totals = []
    for start in range(0, resamples, block_size):
        indices = rng.integers(
            sentence_count, size=(min(block_size, resamples - start), sentence_count)
        )
        indices += sentence_count * np.arange(len(indices))[:, None]
        weights = np.bincount(indices.ravel(), minlength=indices.size).reshape(indices.shape)
        totals.append(weights.astype(np.float64) @ columns)
    return np.concatenate(totals).reshape(resamples, *counts.shape[1:])


def paired_bootstrap(
    system: np.ndarray, baseline: np.ndarray, *, resamples: int = RESAMPLE_COUNT, seed: int = 1
) -> Difference:
    """Test the mean difference between the per-sentence scores `system` and `baseline`."""
    gains = system - baseline
    return _summarize_samples(gains.mean(), resample_totals(gains, resamples, seed) / len(gains))


def estimate_mean(
    system: BootstrapScores,
    baseline: BootstrapScores | None = None,
    *,
    across_seeds: bool,
    seed: int = 1,
) -> Difference:
    """Estimate the mean score over seeds, minus that of `baseline` if it is given.

    With `across_seeds`, the interval and p-value include the variance between training seeds.
    """
    observed, samples = system.observed.mean(), system.resampled.mean(axis=1)
    if baseline:
        observed -= baseline.observed.mean()
        samples -= baseline.resampled.mean(axis=1)
    rng, sentence_count = np.random.default_rng([seed, 1]), system.sentence_count
    deviations = samples - observed
    if 1 < sentence_count < _MIN_SENTENCES_FOR_NORMAL_TAILS:
        deviations = _scale_to_students_t(deviations, sentence_count - 1, rng)
    if across_seeds:
        systems = [system, baseline] if baseline else [system]
        deviations = _add_seed_variance(deviations - deviations.mean(), systems, rng)
    difference = _summarize_samples(observed, observed + deviations)
    # The sign test's p-value for a system that is better on every sentence is a lower bound.
    return difference._replace(p_value=max(difference.p_value, 0.5 ** (sentence_count - 1)))


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Adjust `p_values` with the Holm-Bonferroni method, to control the family-wise error rate."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    scaled = np.sort(p_values) * np.arange(len(order), 0, -1)
    corrected[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return corrected.tolist()


def _add_seed_variance(
    deviations: np.ndarray, systems: Sequence[BootstrapScores], rng: np.random.Generator
) -> np.ndarray:
    """Add the variance between training seeds to the sentence bootstrap's `deviations`.

    Resampling a few seeds underestimates their variance, so seed noise is sampled from a normal
    distribution with the observed variance.
    """
    seed_counts = np.array([len(system.observed) for system in systems])
    seed_variances = np.array([system.observed.var(ddof=1) for system in systems]) / seed_counts
    # Per-sentence noise between seeds appears in both the seed variance and the resamples.
    # Subtract it from the resamples so that it is counted once.
    shifts = [system.resampled - system.observed for system in systems]
    shared_variance = (
        np.array([shift.var(axis=1, ddof=1).mean() for shift in shifts]) / seed_counts
    ).sum()
    if deviations.any():
        deviations = deviations * np.sqrt(max(1 - shared_variance / deviations.var(), 0))

    variance = max(seed_variances.sum(), _MIN_SEED_VARIANCE_RATIO * shared_variance)
    if not variance:
        return deviations
    degrees_of_freedom = (seed_counts - 1).sum()
    if seed_variances.any():  # Welch: unequal variances reduce the degrees of freedom.
        degrees_of_freedom = min(
            degrees_of_freedom,
            seed_variances.sum() ** 2 / (seed_variances**2 / (seed_counts + 1)).sum() - 2,
        )
    # Satterthwaite: they increase with the fraction of the variance that is due to sentences.
    degrees_of_freedom *= (1 + deviations.var() / variance) ** 2
    seed_noise = rng.normal(0, np.sqrt(variance), (_SEED_SAMPLES_PER_RESAMPLE, len(deviations)))
    return _scale_to_students_t((deviations + seed_noise).ravel(), degrees_of_freedom, rng)


def _scale_to_students_t(
    deviations: np.ndarray, degrees_of_freedom: float, rng: np.random.Generator
) -> np.ndarray:
    """Scale `deviations` to a Student's t distribution, for a variance from a small sample."""
    return deviations * np.sqrt(
        degrees_of_freedom / rng.chisquare(degrees_of_freedom, len(deviations))
    )


def _summarize_samples(observed: float, samples: np.ndarray) -> Difference:
    low, high = np.quantile(samples, [0.025, 0.975]).tolist()
    # The centered samples approximate the null distribution. The tolerance keeps rounding error
    # from making equal scores differ.
    extreme_count = int(np.count_nonzero(np.abs(samples - observed) >= abs(observed) - 1e-9))
    return Difference(float(observed), low, high, (extreme_count + 1) / (len(samples) + 1))
