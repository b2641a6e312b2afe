"""Computes the pair scorer's training targets from word alignments, and its loss."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fairseq_reorder.alignment.ranks import UNALIGNED, compute_target_spans, target_ranks
from fairseq_reorder.preorder.features import (
    ABSENT,
    END,
    SUFFIX_FEATURE,
    WORD_FEATURE,
    pad_with_sentinels,
)
from fairseq_reorder.preorder.network import (
    MAX_OFFSET,
    MAX_SPREAD,
    PREDICTED_SUFFIX_COUNT,
    PREDICTED_WORD_COUNT,
    PairScorer,
    compute_class_major_logits,
    get_pair_positions,
)
from fairseq_reorder.preorder.pair_layout import TIED
from fairseq_reorder.text.ragged import Ragged

_AUXILIARY_LOSS_WEIGHT = 0.5
# The pair count is quadratic in sentence length, so pair losses are scaled to be linear in it.
_PAIRS_PER_WORD = 5


class PairLoss(NamedTuple):
    """Losses summed over a batch. Divide them by its word count."""

    total: Tensor  # The training objective, including the auxiliary losses.
    order: Tensor  # Without the auxiliary losses, for model selection.


def compute_alignment_targets(links: Ragged, lengths: np.ndarray | Sequence[int]) -> Ragged:
    """Return each source word's target rank and its first and last aligned target position."""
    ranks = target_ranks(links, lengths).ranks
    return Ragged(
        np.column_stack([ranks.values, *compute_target_spans(links, lengths)]), ranks.offsets
    )


def collate_targets(targets: Ragged) -> Tensor:
    """Pad rows of `compute_alignment_targets` to shape (sentences, max length + 2, 3)."""
    shifted = Ragged(targets.values + (targets.values != UNALIGNED), targets.offsets)
    batch = pad_with_sentinels(shifted, 0, 0, UNALIGNED)
    batch[np.arange(len(targets)), targets.lengths + 1] = batch.max(1) + 1
    return torch.from_numpy(batch)


def compute_pair_loss(
    network: PairScorer, features: Tensor, targets: Tensor, contexts: np.ndarray | None = None
) -> PairLoss:
    """Compute the loss on a batch from `collate_features`, `collate_targets`, `pad_embeddings`."""
    scores = network(features, contexts)
    words = features[..., WORD_FEATURE].T
    ranks, first_target, last_target = targets.permute(2, 1, 0).contiguous()
    end_positions = (words == END).int().argmax(0)
    position = torch.arange(len(words), device=words.device)[:, None]
    is_word = (position > 0) & (position < end_positions)
    aligned = ranks != UNALIGNED

    later, earlier = get_pair_positions(len(words), words.device)
    pair_weights = (aligned[earlier] & aligned[later]) * (2 * _PAIRS_PER_WORD / (end_positions + 1))
    steps = _bucketize_differences(ranks[later] - ranks[earlier], TIED)
    order_loss = _compute_cross_entropy(scores.steps, steps, pair_weights)
    order_loss += functional.binary_cross_entropy_with_logits(
        scores.aligned, aligned.float(), is_word.float(), reduction="sum"
    )

    offsets = _bucketize_differences(first_target[later] - first_target[earlier], MAX_OFFSET)
    offset_logits = compute_class_major_logits(network.offset_head, scores.pair_states)
    spread_logits = compute_class_major_logits(network.spread_head, scores.word_states)
    auxiliary_loss = _compute_cross_entropy(offset_logits, offsets, pair_weights)
    auxiliary_loss += _compute_cross_entropy(
        spread_logits, (last_target - first_target).clamp(max=MAX_SPREAD), aligned & is_word
    )
    auxiliary_loss += _compute_word_prediction_loss(network, scores.first_layer, features, is_word)
    return PairLoss(order_loss + _AUXILIARY_LOSS_WEIGHT * auxiliary_loss, order_loss.detach())


def _compute_word_prediction_loss(
    network: PairScorer, states: Tensor, features: Tensor, is_word: Tensor
) -> Tensor:
    """Compute the loss of predicting each word from its left and from its right context."""
    left, right = states.chunk(2, -1)
    logits = network.guess_head(torch.stack([left[:-2], right[2:]])).float()
    words, suffixes = features[..., WORD_FEATURE].T, features[..., SUFFIX_FEATURE].T
    is_frequent = (words != ABSENT) & (words < PREDICTED_WORD_COUNT)
    labels = words.where(is_frequent, PREDICTED_WORD_COUNT + suffixes % PREDICTED_SUFFIX_COUNT)
    labels = labels.where(is_word, -1)[1:-1].flatten()
    return functional.cross_entropy(
        logits.flatten(0, -2), labels.repeat(2), ignore_index=-1, reduction="sum"
    )


def _bucketize_differences(differences: Tensor, max_difference: int) -> Tensor:
    return differences.clamp(-max_difference, max_difference) + max_difference


def _compute_cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    return -(logits.log_softmax(0).gather(0, labels[None])[0] * weights).sum()
