"""Estimates the orientation probabilities of phrase pairs.

Most pairs occur once, so each is smoothed toward the distributions of its source phrase and its
target phrase, and those toward the corpus-wide one: recursive MAP smoothing (Chen et al. 2013).
"""

import numpy as np

from fairseq_reorder.lm.ngram.counting import PairGroups
from fairseq_reorder.phrase_based.orientations import ORIENTATIONS

# The weights of the priors, as pseudo-counts, chosen by held-out perplexity.
_CORPUS_PRIOR_WEIGHT = 3.0
_PHRASE_PRIOR_WEIGHT = 3.0


def estimate_reordering_scores(
    occurrences: np.ndarray, pairs: PairGroups, selected: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log-probabilities of the `selected` pairs, and those of an unseen pair.

    `pairs` groups `occurrences` by source phrase and target phrase.
    """
    scores, default_scores = [], []
    for direction in ("previous_orientation", "next_orientation"):
        orientations = occurrences[direction]
        prior = np.bincount(orientations, minlength=len(ORIENTATIONS)) + 1.0
        prior = (prior / prior.sum()).astype(np.float32)
        counts = _count_orientations(pairs.ids, orientations).take(selected, axis=0)
        for phrases in (pairs.first, pairs.second):
            phrase_counts = _count_orientations(phrases[pairs.ids], orientations)
            phrase_counts += _CORPUS_PRIOR_WEIGHT * prior
            phrase_priors = _normalize_rows(phrase_counts).take(phrases[selected], axis=0)
            counts += _PHRASE_PRIOR_WEIGHT * phrase_priors
        scores.append(np.log(_normalize_rows(counts)).astype(np.float16))
        default_scores.append(np.log(prior))
    return np.hstack(scores), np.concatenate(default_scores)


def _count_orientations(ids: np.ndarray, orientations: np.ndarray) -> np.ndarray:
    width = len(ORIENTATIONS)
    keys = ids.astype(np.int64) * width + orientations
    counts = np.bincount(keys, minlength=(int(ids.max()) + 1) * width)
    return counts.astype(np.float32).reshape(-1, width)


def _normalize_rows(counts: np.ndarray) -> np.ndarray:
    counts /= np.einsum("ij->i", counts)[:, None]
    return counts
