"""Tunes rescoring weights for expected BLEU, regularized toward the decoder's ranking.

Cross-validation selects the L2 penalty, also by expected BLEU, because the BLEU of the top
hypotheses is too noisy on a few hundred sentences.

Shapes: S sentences, N hypotheses per sentence, F features, C BLEU statistics.
"""

import logging
from typing import NamedTuple

import numpy as np
import torch

from fairseq_reorder.evaluation.translation_scores import (
    MATCH_COLUMNS,
    NGRAM_COLUMNS,
    REFERENCE_LENGTH_COLUMN,
    compute_bleu,
)

logger = logging.getLogger(__name__)

MIN_SENTENCES = 20
_FOLD_COUNT = 5
_L2_PENALTIES = (10_000.0, 3000.0, 1000.0, 300.0)  # In BLEU points times sentences.
_SCORE_STD = 4.0  # The within-list standard deviation of the scores before the softmax.
_BREVITY_SMOOTHING = 0.005  # Makes the brevity penalty differentiable, so L-BFGS does not stall.


class _PaddedLists(NamedTuple):
    features: torch.Tensor  # (S, N, F), centered per list and scaled to unit variance.
    padding: torch.Tensor  # (S, N): 0, or minus infinity past a list's end.
    counts: torch.Tensor  # (S, N, C)
    covariance: torch.Tensor  # (F, F)

    def take(self, sentences: np.ndarray) -> _PaddedLists:
        features, padding, counts = (tensor[sentences] for tensor in self[:3])
        return _PaddedLists(features, padding, counts, self.covariance)

    def sum_best_counts(self, weights: torch.Tensor) -> torch.Tensor:
        best = (self.features @ weights + self.padding).argmax(1)
        return self.counts[torch.arange(len(best)), best].sum(0)

    def sum_expected_counts(self, weights: torch.Tensor) -> torch.Tensor:
        """Return the expected BLEU statistics under a softmax over each list's scores."""
        deviation = (weights @ self.covariance @ weights + 1e-4).sqrt()
        scores = self.features @ (weights * _SCORE_STD / deviation)
        return torch.softmax(scores + self.padding, 1).flatten() @ self.counts.flatten(0, 1)


def tune_weights(
    features: np.ndarray, counts: np.ndarray, list_sizes: np.ndarray, seed: int
) -> np.ndarray:
    """Return one weight for each column of `features`. Column 0 is the decoder's score.

    `features` and the BLEU statistics `counts` have one row per hypothesis, and `list_sizes` groups
    the rows into n-best lists. Only column 0 gets a nonzero weight if there are fewer than
    `MIN_SENTENCES` lists, or if cross-validation shows no gain.
    """
    default_weights = np.eye(1, features.shape[1])[0]
    list_sizes = list_sizes[list_sizes > 0]
    if len(list_sizes) < MIN_SENTENCES:
        logger.warning(
            "Tuning requires %d sentences, got %d; keeping the decoder's ranking",
            MIN_SENTENCES,
            len(list_sizes),
        )
        return default_weights
    lists, deviations = _standardize_and_pad(features, counts, list_sizes)
    prior_weights = torch.from_numpy(default_weights).float()
    folds = np.random.default_rng(seed).permutation(len(list_sizes)) % _FOLD_COUNT
    fitted_weights, expected_counts, best_counts = _cross_validate(lists, prior_weights, folds)
    penalty_index = int(compute_bleu(expected_counts).argmax())
    if not compute_bleu(expected_counts[penalty_index]) > compute_bleu(
        lists.sum_expected_counts(prior_weights).numpy()
    ):
        logger.info("Cross-validation shows no gain; keeping the decoder's ranking")
        return default_weights
    initial_bleu, tuned_bleu = (
        compute_bleu(lists.sum_best_counts(prior_weights).numpy()),
        compute_bleu(best_counts[penalty_index]),
    )
    logger.info(
        "BLEU on the tuning set: %.2f before, %.2f cross-validated", initial_bleu, tuned_bleu
    )
    return fitted_weights[penalty_index] * deviations[0] / deviations


def _standardize_and_pad(
    features: np.ndarray, counts: np.ndarray, list_sizes: np.ndarray
) -> tuple[_PaddedLists, np.ndarray]:
    means = np.add.reduceat(features, np.cumsum(list_sizes) - list_sizes) / list_sizes[:, None]
    scaled = features - np.repeat(means, list_sizes, axis=0)
    deviations = scaled.std(axis=0)
    # A feature that never varies within a list must not have its rounding errors scaled up.
    is_constant = deviations <= 1e-9 * np.abs(features).max(axis=0)
    scaled[:, is_constant], deviations[is_constant] = 0, 1
    scaled /= deviations

    def pad_lists(values: np.ndarray, padding_value: float = 0) -> torch.Tensor:
        rows = torch.from_numpy(values).float().split(list_sizes.tolist())
        return torch.nn.utils.rnn.pad_sequence(
            list(rows), batch_first=True, padding_value=padding_value
        )

    padding = pad_lists(np.zeros(len(features)), -np.inf)
    covariance = torch.from_numpy(scaled.T @ scaled / len(scaled)).float()
    return _PaddedLists(pad_lists(scaled), padding, pad_lists(counts), covariance), deviations


def _cross_validate(
    lists: _PaddedLists, prior_weights: torch.Tensor, folds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each penalty's mean weights and held-out expected and top-1 BLEU statistics."""
    fitted_weights = np.zeros((len(_L2_PENALTIES), len(prior_weights)))
    expected_counts, best_counts = np.zeros((2, len(_L2_PENALTIES), lists.counts.shape[2]))
    for fold in range(_FOLD_COUNT):
        training_lists, held_out_lists = (
            lists.take(np.flatnonzero(rows)) for rows in (folds != fold, folds == fold)
        )
        weights = prior_weights
        for penalty_index, penalty in enumerate(_L2_PENALTIES):
            weights = _fit_weights(
                training_lists, weights, prior_weights, penalty / len(training_lists.counts)
            )
            fitted_weights[penalty_index] += weights.double().numpy() / _FOLD_COUNT
            expected_counts[penalty_index] += held_out_lists.sum_expected_counts(weights).numpy()
            best_counts[penalty_index] += held_out_lists.sum_best_counts(weights).numpy()
    return fitted_weights, expected_counts, best_counts


def _fit_weights(
    lists: _PaddedLists, initial_weights: torch.Tensor, prior_weights: torch.Tensor, penalty: float
) -> torch.Tensor:
    weights = initial_weights.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([weights], tolerance_change=1e-4, line_search_fn="strong_wolfe")

    def compute_loss() -> torch.Tensor:
        optimizer.zero_grad()
        bleu = _compute_smooth_bleu(lists.sum_expected_counts(weights))
        value = penalty * (weights - prior_weights).square().sum() - bleu
        value.backward()
        return value.detach()

    optimizer.step(compute_loss)
    return weights.detach()


def _compute_smooth_bleu(counts: torch.Tensor) -> torch.Tensor:
    counts = counts + 1
    shortfall = counts[REFERENCE_LENGTH_COLUMN] / counts[NGRAM_COLUMNS.start] - 1
    brevity = torch.nn.functional.softplus(shortfall, beta=1 / _BREVITY_SMOOTHING)
    return 100 * torch.exp(
        torch.log(counts[MATCH_COLUMNS] / counts[NGRAM_COLUMNS]).mean() - brevity
    )
