"""MIRA against a direct implementation, and the tuning loop on a small grammar."""

import numpy as np
import pytest
from grammar import write_corpus

from fairseq_reorder.errors import InputError
from fairseq_reorder.evaluation.translation_scores import compute_bleu
from fairseq_reorder.phrase_based.mira import BACKGROUND_DECAY, MAX_STEP_SIZE, optimize_weights
from fairseq_reorder.phrase_based.model import PhraseBasedModel
from fairseq_reorder.phrase_based.model_training import train_model_directory
from fairseq_reorder.phrase_based.search.settings import SearchSettings
from fairseq_reorder.phrase_based.settings import TableSettings, TuningSettings
from fairseq_reorder.phrase_based.tuning import (
    has_reached_plateau,
    interpolate_weights,
    tune_weights,
)

LIST_COUNT, LIST_SIZE = 30, 8
OFFSETS = np.arange(LIST_COUNT + 1) * LIST_SIZE
IS_TUNABLE = np.array([True, True, False])


def build_lists(rng):
    """Return features and BLEU statistics in which only feature 0 predicts the matches."""
    features = rng.normal(size=(OFFSETS[-1], 3)).astype(np.float32)
    ngrams = rng.integers(12, 16, (OFFSETS[-1], 1)) - np.arange(4)
    matches = np.clip(np.round(5 + 2 * features[:, :1]) - np.arange(4), 0, ngrams)
    return features, np.column_stack([matches, ngrams, np.full(len(ngrams), 14)]).astype(np.int32)


def run_reference_epoch(features, counts, weights, order):
    background, history = np.ones(9), []
    for sentence in order:
        rows = slice(*OFFSETS[sentence : sentence + 2])
        totals = counts[rows] + background
        gains, scores = compute_bleu(totals) / 100 * totals[:, 8], features[rows] @ weights
        hope, fear = np.argmax(scores + gains), np.argmax(scores - gains)
        direction = (features[rows][hope] - features[rows][fear]) * IS_TUNABLE
        loss = gains[hope] - gains[fear] - (scores[hope] - scores[fear])
        if loss > 0:
            weights = weights + min(MAX_STEP_SIZE, loss / (direction @ direction)) * direction
        background = BACKGROUND_DECAY * background + counts[rows][hope]
        history.append(weights)
    return np.mean(history, axis=0)


@pytest.mark.parametrize("seed", range(5))
def test_one_epoch_equals_the_reference_implementation(seed):
    features, counts = build_lists(np.random.default_rng(seed))
    initial = np.array([0.0, 0.5, 0.25])
    weights, _ = optimize_weights(
        features, counts, OFFSETS, initial, IS_TUNABLE, np.random.default_rng(1), epoch_count=1
    )
    order = np.random.default_rng(1).permutation(LIST_COUNT)
    assert weights == pytest.approx(run_reference_epoch(features, counts, initial, order), abs=1e-6)


def test_mira_selects_the_predictive_feature_and_keeps_a_fixed_weight():
    rng = np.random.default_rng(1)
    features, counts = build_lists(rng)
    weights, bleu = optimize_weights(
        features, counts, OFFSETS, np.array([-0.5, 0.5, 0.1]), IS_TUNABLE, rng
    )
    assert weights[0] > 2 * abs(weights[1])
    assert weights[2] == 0.1
    best_rows = (features @ weights).reshape(LIST_COUNT, -1).argmax(axis=1) + OFFSETS[:-1]
    assert bleu == pytest.approx(compute_bleu(counts[best_rows].sum(axis=0)))


@pytest.mark.parametrize(
    ("bleu_scores", "expected"),
    [
        ([30, 27, 25, 26], False),
        ([30, 35, 34.5, 35.04, 34.9], True),
        ([30, 35, 34.5, 34.9, 35.1, 35], False),
        ([30, 35, 34.5, 20, 34.9, 35], True),
    ],
)
def test_only_scores_near_the_best_form_a_plateau(bleu_scores, expected):
    assert has_reached_plateau(bleu_scores) == expected


def test_interpolation_ignores_the_scale_of_the_start_and_keeps_a_fixed_weight():
    start, end = np.array([0.1, 0.1, -100]), np.array([6, -2, -100])
    assert interpolate_weights(start, end, 0.25, IS_TUNABLE) == pytest.approx([4.5, 2.5, -100])


@pytest.fixture(scope="module")
def tuning_arguments(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tuning")
    write_corpus(directory, {"train": 150, "valid": 40})
    files = tuple(str(directory / f"train.{suffix}") for suffix in ("en", "xx", "align"))
    search = SearchSettings(distortion_limit=12, pop_limit=50)
    train_model_directory(files, directory / "model", TableSettings(), search)
    sources, references = (
        (directory / f"valid.{suffix}").read_text().splitlines() for suffix in ("en", "xx")
    )
    models = PhraseBasedModel(directory / "model").models
    return models, search, [line.split() for line in sources], references


def test_tuning_converges_to_a_higher_bleu_and_depends_only_on_the_seed(tuning_arguments):
    settings = TuningSettings(nbest_size=20)
    first, repeated, reseeded = (
        tune_weights(*tuning_arguments, settings, seed=seed, threads=threads)
        for seed, threads in [(1, 1), (1, 2), (2, 1)]
    )
    assert first.has_converged
    assert max(first.bleu_scores) > first.bleu_scores[0] + 3
    assert first.weights["unknown_words"] == -100
    assert first == repeated
    assert first.weights != reseeded.weights


def test_tuning_samples_the_usable_pairs_and_warns_at_the_iteration_limit(tuning_arguments, caplog):
    models, search, sources, references = tuning_arguments
    settings = TuningSettings(tuning_sentences=7, tuning_iterations=1)
    result = tune_weights(models, search, sources, references, settings)
    assert (result.sentence_count, len(result.bleu_scores), result.has_converged) == (7, 1, False)
    assert "did not converge" in caplog.text
    with pytest.raises(InputError, match="1 to 100 words"):
        tune_weights(models, search, [[], ["a"] * 101, ["a"]], ["b", "b", ""])
