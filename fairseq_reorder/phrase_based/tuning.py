"""Tunes the decoder's weights for BLEU, alternating n-best decoding with MIRA."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from fairseq_reorder.errors import InputError
from fairseq_reorder.evaluation.translation_scores import compute_bleu, compute_bleu_statistics
from fairseq_reorder.phrase_based.mira import optimize_weights
from fairseq_reorder.phrase_based.search.decoder import Decoder, DecoderModels, NBestList
from fairseq_reorder.phrase_based.search.settings import SearchSettings
from fairseq_reorder.phrase_based.settings import TuningSettings
from fairseq_reorder.text.ragged import compute_offsets
from fairseq_reorder.text.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

MAX_SENTENCE_LENGTH = 100
_FIXED_FEATURES = ("unknown_words",)
_MIN_BLEU_GAIN = 0.05
_MAX_STEP_FRACTION = 0.5
_PLATEAU_LENGTH, _PLATEAU_BLEU_RANGE = 3, 1.0


class TuningResult(NamedTuple):
    """The weights of the best iteration, and each iteration's BLEU on the tuning sentences."""

    weights: dict[str, float]
    bleu_scores: list[float]
    sentence_count: int
    has_converged: bool


class _HypothesisPool:
    """The distinct hypotheses of all iterations, ordered by sentence, with BLEU statistics."""

    def __init__(self, references: Sequence[str]) -> None:
        self._vocabulary = Vocabulary()
        self._references = self._vocabulary.encode(references)
        self._indices: dict[tuple[int, str, bytes], int] = {}
        self._blocks: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def add_lists(self, nbest_lists: Sequence[NBestList]) -> float:
        """Add the new hypotheses of `nbest_lists`, and return the BLEU of the top hypotheses."""
        sizes = [len(nbest.translations) for nbest in nbest_lists]
        sentences = np.repeat(np.arange(len(sizes)), sizes)
        texts = list(map(" ".join, chain(*(nbest.translations for nbest in nbest_lists))))
        features = np.concatenate([nbest.features for nbest in nbest_lists]).astype(np.float32)
        counts = compute_bleu_statistics(
            self._vocabulary.encode(texts), self._references.take(sentences)
        ).astype(np.int32)
        indices, previous_count = self._indices, len(self._indices)
        keys = zip(sentences.tolist(), texts, map(np.ndarray.tobytes, features), strict=True)
        is_new = np.array([indices.setdefault(key, len(indices)) for key in keys]) >= previous_count
        self._blocks.append((sentences[is_new], features[is_new], counts[is_new]))
        return float(compute_bleu(counts[compute_offsets(sizes)[:-1]].sum(axis=0)))

    def build_arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the features, the BLEU statistics and the offsets of the sentences."""
        sentences, features, counts = map(np.concatenate, zip(*self._blocks, strict=True))
        order = np.argsort(sentences, kind="stable")
        return features[order], counts[order], compute_offsets(np.bincount(sentences))


def tune_weights(
    models: DecoderModels,
    search: SearchSettings,
    sources: Sequence[Sequence[str]],
    references: Sequence[str],
    settings: TuningSettings | None = None,
    *,
    seed: int = 1,
    threads: int | None = None,
) -> TuningResult:
    """Tune the weights of `models` on `sources` and their tokenized `references`.

    Each iteration steps from the best weights so far toward MIRA's optimum on all hypotheses, until
    BLEU reaches a plateau. Class and neural models join with weight 0 after the other weights have
    converged, which saves their slower iterations. The result does not depend on `threads`.

    Raises `InputError` if no pair has 1 to `MAX_SENTENCE_LENGTH` words on each side.
    """
    settings = settings or TuningSettings()
    sources, references = _select_pairs(sources, references, settings.tuning_sentences)
    initial_weights = None
    if models.class_operation_models or models.neural_models:
        base_models = models._replace(class_operation_models={}, neural_models={})
        initial_weights = tune_weights(
            base_models, search, sources, references, settings, seed=seed, threads=threads
        ).weights
        logger.info("Adding the further models")
    search = replace(search, pop_limit=min(search.pop_limit, settings.tuning_pop_limit))
    decoder, pool = Decoder(models, search, threads), _HypothesisPool(references)
    is_tunable = np.array([name not in _FIXED_FEATURES for name in decoder.feature_names])
    rng = np.random.default_rng(seed)
    initial_weights = initial_weights or decoder.default_weights
    weights = np.array([initial_weights.get(name, 0.0) for name in decoder.feature_names])
    best_weights = weights
    bleu_scores: list[float] = []
    step_fraction, has_converged = _MAX_STEP_FRACTION, False
    for iteration in range(1, settings.tuning_iterations + 1):
        named_weights = dict(zip(decoder.feature_names, weights.tolist(), strict=True))
        bleu = pool.add_lists(decoder.decode(sources, named_weights, settings.nbest_size))
        logger.info("Iteration %d: BLEU %.2f on %d sentences", iteration, bleu, len(sources))
        best_bleu = max(bleu_scores, default=-1)
        if bleu > best_bleu:
            best_weights, step_fraction = weights, _MAX_STEP_FRACTION
        elif bleu < best_bleu - _PLATEAU_BLEU_RANGE:
            step_fraction /= 2
        bleu_scores.append(bleu)
        has_converged = has_reached_plateau(bleu_scores)
        if has_converged or iteration == settings.tuning_iterations:
            break
        optimum, _ = optimize_weights(*pool.build_arrays(), best_weights, is_tunable, rng)
        weights = interpolate_weights(best_weights, optimum, step_fraction, is_tunable)
    if not has_converged:
        logger.warning("Tuning did not converge in %d iterations", settings.tuning_iterations)
    named_weights = dict(zip(decoder.feature_names, best_weights.tolist(), strict=True))
    return TuningResult(named_weights, bleu_scores, len(sources), has_converged)


def interpolate_weights(
    start: np.ndarray, end: np.ndarray, fraction: float, is_tunable: np.ndarray
) -> np.ndarray:
    """Move `fraction` of the way from `start`, rescaled to the L1 norm of `end`, to `end`.

    A full step can reach weights that rank the n-best lists well but cause many search errors, such
    as a large reward for distortion. MIRA cannot detect that: the lists outscore the search.
    """
    scaled_start = start * np.abs(end[is_tunable]).sum() / np.abs(start[is_tunable]).sum()
    return np.where(is_tunable, scaled_start + fraction * (end - scaled_start), start)


def has_reached_plateau(bleu_scores: Sequence[float]) -> bool:
    """Return whether `_PLATEAU_LENGTH` iterations since the last gain came close to the best BLEU.

    A much lower score does not count: it shows that the step was too long.
    """
    best_bleu, plateau_length = bleu_scores[0], 0
    for bleu in bleu_scores[1:]:
        if bleu > best_bleu + _MIN_BLEU_GAIN:
            best_bleu, plateau_length = bleu, 0
        elif bleu > best_bleu - _PLATEAU_BLEU_RANGE:
            plateau_length += 1
    return plateau_length >= _PLATEAU_LENGTH


def _select_pairs(
    sources: Sequence[Sequence[str]], references: Sequence[str], max_count: int
) -> tuple[list[Sequence[str]], list[str]]:
    """Return an evenly spaced sample of the pairs that are neither empty nor overlong."""
    rows = [
        row
        for row, (source, reference) in enumerate(zip(sources, references, strict=True))
        if all(0 < len(words) <= MAX_SENTENCE_LENGTH for words in (source, reference.split()))
    ]
    if not rows:
        raise InputError(
            f"tuning requires a sentence pair with 1 to {MAX_SENTENCE_LENGTH} words on each side"
        )
    count = min(max_count, len(rows))
    rows = [rows[index * len(rows) // count] for index in range(count)]
    return [sources[row] for row in rows], [references[row] for row in rows]
