"""Predicts out-of-fold permutations, which are as accurate on training data as on new text."""

import logging

import numpy as np

from fairseq_reorder.preorder.features import Sentences
from fairseq_reorder.preorder.learned import LearnedPreorderer
from fairseq_reorder.preorder.protocol import Reordering
from fairseq_reorder.preorder.training import train_preorderer
from fairseq_reorder.text.ragged import Ragged

FOLD_COUNT = 3

logger = logging.getLogger(__name__)


def predict_out_of_fold(
    model: LearnedPreorderer, sentences: Sentences, links: Ragged
) -> list[Reordering]:
    """Reorder `sentences`, using a fold model for each one that `model` was trained on.

    A fold model is trained on the other folds of `sentences` and their word alignments, `links`. If
    `model` stores no sentence hashes, fold models reorder every sentence.
    """
    reorderings = list(model.reorder(sentences))
    is_training_sentence = (
        np.full(len(sentences), True) if model.fingerprints is None else model.has_seen(sentences)
    )
    folds = np.random.default_rng(model.settings.seed).permutation(len(sentences)) % FOLD_COUNT
    for fold in np.unique(folds[is_training_sentence]):
        logger.info("Training held-out preorderer %d of %d", fold + 1, FOLD_COUNT)
        training_rows, held_out_rows = (
            np.flatnonzero(folds != fold),
            np.flatnonzero(is_training_sentence & (folds == fold)).tolist(),
        )
        fold_model = train_preorderer(
            [sentences[row] for row in training_rows.tolist()],
            links.take(training_rows),
            model.settings,
            encoder=model.embedder.reference if model.embedder else None,
        )
        for row, reordering in zip(
            held_out_rows, fold_model.reorder(sentences[row] for row in held_out_rows), strict=True
        ):
            reorderings[row] = reordering
    return reorderings
