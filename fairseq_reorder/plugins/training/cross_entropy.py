"""The label-smoothed loss over the whole dictionary, with consistency regularization.

Shapes: N target positions, D features, V dictionary entries.
"""

import torch
from torch import Tensor
from torch.nn import functional

from fairseq_reorder.data.symbols import PAD

_DICTIONARY_MULTIPLE = 64  # Tensor cores are several times slower on unaligned matrices.


def compute_logits(features: Tensor, embeddings: Tensor) -> Tensor:
    """Multiply in the data type of `features`, and return float32 logits of shape (..., V)."""
    size = len(embeddings)
    padded = functional.pad(embeddings.to(features.dtype), (0, 0, 0, -size % _DICTIONARY_MULTIPLE))
    return (features @ padded.T)[..., :size].float()


def compute_cross_entropy(
    views: list[Tensor], embeddings: Tensor, target: Tensor, smoothing: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Return fairseq's smoothed loss, the negative log-likelihood, and the divergence.

    `views` holds the (N, D) features of one or two passes over the same `target`. The losses are
    averaged over the views. The divergence is the mean of the two KL divergences between them.
    """
    is_token = target != PAD
    log_probabilities = [compute_logits(view, embeddings).log_softmax(1) for view in views]
    nll_loss = uniform_loss = divergence = torch.zeros((), device=target.device)
    for view in log_probabilities:
        nll_loss = nll_loss + functional.nll_loss(view, target, ignore_index=PAD, reduction="sum")
        uniform_loss = uniform_loss - (view.sum(1) * is_token).sum()
    if len(views) == 2:
        first, second = log_probabilities
        divergence = (((first.exp() - second.exp()) * (first - second)).sum(1) * is_token).sum() / 2
    uniform_weight = smoothing / (len(embeddings) - 1)
    loss = (1 - smoothing - uniform_weight) * nll_loss + uniform_weight * uniform_loss
    return loss / len(views), nll_loss / len(views), divergence
