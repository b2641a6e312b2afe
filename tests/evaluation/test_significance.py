"""Significance tests on simulated experiments.

`SIMULATED_EXPERIMENTS=2000 pytest -s` prints the false positive rates and the power.
"""

import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_reorder.evaluation.comparison import SystemStatistics, compare_statistics
from fairseq_reorder.evaluation.significance import apply_holm_correction, resample_totals
from fairseq_reorder.evaluation.translation_scores import compute_bleu

EXPERIMENT_COUNT = int(os.environ.get("SIMULATED_EXPERIMENTS", 200))


def simulate_systems(rng, gains, seeds, seed_noise, sentences=100):
    """Simulate BLEU statistics near 30 BLEU for one system per element of `gains`.

    `gains` and `seed_noise` are in log-odds of an n-gram match; 0.1 is about 2 BLEU. Each sentence
    has a shared difficulty, a per-system effect and per-run noise.
    """
    lengths = rng.integers(5, 30, sentences)
    ngrams = lengths[:, None] - np.arange(4)
    difficulty = rng.normal(0, 0.8, sentences)
    systems = []
    for index, (gain, noise) in enumerate(np.broadcast(gains, seed_noise)):
        log_odds = gain + difficulty + rng.normal(0, 0.15, sentences)
        log_odds = (
            log_odds + rng.normal(0, noise, (seeds, 1)) + rng.normal(0, 0.4, (seeds, sentences))
        )
        matches = rng.binomial(
            ngrams, 1 / (1 + np.exp([-0.5, 0.6, 1.4, 2.0] - log_odds[..., None]))
        )
        counts = np.stack(
            [np.column_stack([run_matches, ngrams, lengths]) for run_matches in matches]
        )
        systems.append(SystemStatistics(f"system{index}" if index else "baseline", counts))
    return systems


def compare_bleu(systems):
    return compare_statistics(systems, {"BLEU": compute_bleu})


def simulate_verdicts(experiment_count, *args):
    rng = np.random.default_rng(1)
    return [compare_bleu(simulate_systems(rng, *args)).verdict for _ in range(experiment_count)]


def compute_detection_rate(verdicts):
    return np.mean([bool(verdict.better or verdict.worse) for verdict in verdicts])


@pytest.mark.parametrize(
    ("systems", "seeds", "seed_noise"),
    [
        (2, 1, 0),
        (6, 1, 0),
        (2, 3, 0),
        (2, 3, 0.2),
        (2, 3, (0.05, 0.2)),
        (6, 3, 0),
        (6, 3, 0.2),
        (6, 3, [0.05] + [0.1] * 5),
    ],
)
def test_false_positive_rate_is_near_five_percent(systems, seeds, seed_noise):
    verdicts = simulate_verdicts(EXPERIMENT_COUNT, np.zeros(systems), seeds, seed_noise)
    rate = compute_detection_rate(verdicts)
    print(f"{systems} systems, {seeds} seeds, seed noise {seed_noise}: {rate:.1%} false positives")
    assert 0.015 <= rate <= 0.085


@pytest.mark.parametrize("sentences", [1, 8])
def test_small_test_set_does_not_inflate_false_positive_rate(sentences):
    verdicts = simulate_verdicts(EXPERIMENT_COUNT, [0, 0], 1, 0, sentences)
    rate = compute_detection_rate(verdicts)
    print(f"2 systems, 1 seed, {sentences} sentences: {rate:.1%} false positives")
    assert rate <= 0.08


def test_single_runs_have_high_false_positive_rate_and_caveat():
    verdicts = simulate_verdicts(EXPERIMENT_COUNT // 5, [0, 0], 1, 0.2)
    rate = compute_detection_rate(verdicts)
    print(f"2 systems, 1 seed, seed noise 0.2: {rate:.1%} false positives")
    assert rate > 0.3
    assert all("single runs, not methods" in verdict.caveats[0] for verdict in verdicts)


@pytest.mark.parametrize(("seeds", "seed_noise"), [(1, 0), (3, 0.025)])
def test_simulated_gain_is_detected(seeds, seed_noise):
    verdicts = simulate_verdicts(EXPERIMENT_COUNT // 5, [0, 0, 0.35, 0], seeds, seed_noise)
    rate = np.mean(["system2" in verdict.better for verdict in verdicts])
    print(f"4 systems, {seeds} seeds, seed noise {seed_noise}: power {rate:.1%}")
    assert rate > 0.85
    assert not any("system2" in verdict.worse for verdict in verdicts)


def test_oracle_is_excluded_from_verdict_and_correction():
    baseline, non_oracle, oracle = simulate_systems(np.random.default_rng(2), [0, -0.5, 2], 3, 0.02)
    without_oracle = compare_bleu([baseline, non_oracle])
    with_oracle = compare_bleu([oracle._replace(oracle=True), baseline, non_oracle])
    assert (
        with_oracle.baseline == "baseline"
        and with_oracle.systems[0].primary_score.gain.is_significant
    )
    assert with_oracle.verdict.sentence == without_oracle.verdict.sentence
    assert (with_oracle.verdict.better, with_oracle.verdict.worse) == ([], ["system1"])
    assert with_oracle.verdict.compares == "methods"
    assert with_oracle.systems[1:] == without_oracle.systems


@pytest.mark.parametrize("seeds", [1, 3])
def test_copy_of_baseline_has_p_value_one(seeds):
    (baseline,) = simulate_systems(np.random.default_rng(3), [0], 1, 0)
    baseline = baseline._replace(counts=baseline.counts.repeat(seeds, axis=0))
    comparison = compare_bleu([baseline, baseline._replace(name="copy")])
    assert comparison.systems[1].primary_score.gain.corrected_p_value == 1
    assert (
        comparison.verdict.sentence
        == "No significant difference from the baseline for copy (+0.0 BLEU)."
    )


def test_system_with_too_few_seeds_adds_single_run_caveat():
    *others, last = simulate_systems(np.random.default_rng(4), [0, 1, -1, 0], 3, 0.02)
    verdict = compare_bleu([*others, last._replace(counts=last.counts[:2])]).verdict
    assert (verdict.better, verdict.worse) == (["system1"], ["system2"])
    assert verdict.compares == "single runs" and "system3 has fewer" in verdict.caveats[0]
    for phrase in ("significantly better", "significantly worse", "no significant difference for"):
        assert phrase in verdict.sentence


def test_verdict_truncates_long_system_list():
    verdict = compare_bleu(simulate_systems(np.random.default_rng(5), [0] + [1] * 11, 1, 0)).verdict
    assert len(verdict.better) == 11
    assert verdict.sentence.endswith("and 8 others are significantly better than the baseline.")


@pytest.mark.parametrize("oracle", [False, True])
def test_single_system_is_scored_without_comparison(oracle):
    (system,) = simulate_systems(np.random.default_rng(6), [0], 1, 0)
    comparison = compare_bleu([system._replace(oracle=oracle)])
    assert comparison.verdict.sentence.endswith("nothing to compare.")
    assert (
        comparison.systems[0].primary_score.low
        < comparison.systems[0].primary_score.mean
        < comparison.systems[0].primary_score.high
    )


@given(st.lists(st.floats(0, 1), max_size=8))
def test_holm_correction_matches_naive_implementation(p_values):
    def correct_p_value(p_value):
        return max(p * sum(other >= p for other in p_values) for p in p_values if p <= p_value)

    assert apply_holm_correction(p_values) == pytest.approx(
        [min(correct_p_value(p), 1) for p in p_values]
    )


def test_resample_size_equals_sentence_count():
    totals = resample_totals(np.column_stack([np.ones(5000), np.arange(5000) % 2]), 900)
    assert totals.shape == (900, 2) and (totals[:, 0] == 5000).all()
    assert totals[:, 1].std() == pytest.approx(np.sqrt(5000) / 2, rel=0.1)
