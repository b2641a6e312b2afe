"""The output layer and the label-smoothed loss in one pass, with a sampled softmax.

Most entries of a joint dictionary are rare or absent in the target language. Each update scores
the batch's target tokens and a sample of the other entries. Importance weights make the estimate
of the partition function unbiased, so the model stays normalized.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_MIN_SAMPLING_PROBABILITY = 1 / 16
_ALWAYS_SAMPLED_FREQUENCY = 1e-4  # A relative frequency in the target text.
_CHUNK_SIZE = 256
_SHAPE_MULTIPLE = 64  # oneDNN compiles a kernel for each shape, so sizes are rounded up.


def compute_sampling_probabilities(counts: Tensor) -> Tensor:
    """Return the probability of scoring each entry, from its count in the target text."""
    frequencies = counts / counts.sum()
    return (frequencies / _ALWAYS_SAMPLED_FREQUENCY).clamp(_MIN_SAMPLING_PROBABILITY, 1).float()


def compute_sampled_loss(
    features: Tensor, embeddings: Tensor, target: Tensor, probabilities: Tensor, smoothing: float
) -> tuple[Tensor, Tensor]:
    """Estimate fairseq's smoothed loss and the negative log-likelihood.

    Both are summed over the rows of `features`, which has shape (N, D). Each row of `embeddings`
    that is not in `target` is scored with its value in `probabilities`.
    """
    probabilities = probabilities.index_fill(0, target, 1)
    is_sampled = torch.rand(len(probabilities)) < probabilities
    columns = is_sampled.nonzero().flatten()
    return _FusedLoss.apply(
        features,
        embeddings.index_select(0, columns),
        (is_sampled.cumsum(0) - 1)[target],
        1 / probabilities[columns],
        smoothing,
        smoothing / (len(probabilities) - 1),
    )


def _pad_rows(rows: Tensor) -> Tensor:
    return functional.pad(rows, (0, 0) * (rows.dim() - 1) + (0, -len(rows) % _SHAPE_MULTIPLE))


class _FusedLoss(torch.autograd.Function):
    """Computes the gradients in the forward pass, while each chunk of logits is in the cache."""

    @staticmethod
    def forward(
        context: Any,
        features: Tensor,
        embeddings: Tensor,
        target: Tensor,
        weights: Tensor,
        smoothing: float,
        uniform_weight: float,  # The smoothing mass of each dictionary entry.
    ) -> tuple[Tensor, Tensor]:
        projection = _pad_rows(embeddings.to(features.dtype))
        bias = _pad_rows(weights).log().to(features.dtype)
        padded_features = _pad_rows(features)
        confidence = 1 - smoothing - uniform_weight
        feature_gradient = torch.empty_like(padded_features)
        embedding_gradient = torch.zeros(projection.shape)
        likelihoods = []
        chunks = (
            tensor.split(_CHUNK_SIZE)
            for tensor in (padded_features, _pad_rows(target)[:, None], feature_gradient)
        )
        for rows, labels, row_gradient in zip(*chunks, strict=True):
            logit_gradient = torch.addmm(bias, rows, projection.T).softmax(1)
            likelihoods.append(logit_gradient.gather(1, labels))
            logit_gradient.scatter_(1, labels, likelihoods[-1] - confidence)
            torch.mm(logit_gradient, projection, out=row_gradient)
            embedding_gradient += logit_gradient.T @ rows

        # The smoothing term is linear in the logits, so it needs only sums.
        feature_sum, embedding_sum = features.sum(0, dtype=torch.float32), weights @ embeddings
        context.save_for_backward(
            feature_gradient[: len(features)].sub_(embedding_sum, alpha=uniform_weight),
            embedding_gradient[: len(weights)].addr_(weights, feature_sum, alpha=-uniform_weight),
        )

        nll_loss = -torch.cat(likelihoods)[: len(features)].float().clamp(1e-37).log().sum()
        log_partition = (features * projection[target]).sum(dtype=torch.float32) + nll_loss
        uniform_loss = weights.sum() * log_partition - feature_sum @ embedding_sum
        context.mark_non_differentiable(nll_loss)
        return confidence * nll_loss + uniform_weight * uniform_loss, nll_loss

    @staticmethod
    def backward(context: Any, scale: Tensor, _nll_scale: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * scale for gradient in context.saved_tensors), None, None, None, None
