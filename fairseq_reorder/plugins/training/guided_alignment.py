"""Guided alignment losses, which supervise three attention heads and the encoder output.

An encoder head attends from each source token to the one that is translated next. A decoder head
attends to the source of the previous target token, and a head one layer above it to the source of
the current one. Inference is unchanged, so the checkpoint is an ordinary Transformer's.

Shapes: R rows, S source and T target positions in a row, D features.
"""

from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn import functional

from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.training.batch import Batch, build_attention_bias
from fairseq_reorder.plugins.training.compilation import Compiler, skip_compilation
from fairseq_reorder.plugins.training.cross_entropy import compute_logits

_UNSUPPORTED_OPTIONS = (
    "checkpoint_activations",
    "decoder_layerdrop",
    "encoder_layerdrop",
    "no_cross_attention",
)
_CANDIDATE_MULTIPLE = 128  # oneDNN compiles a kernel for each shape, so sizes are rounded up.


class GuidedLossWeights(NamedTuple):
    """The weight of each guided alignment loss."""

    attention: float = 0.0
    order: float = 0.0
    words: float = 0.0


class Activations(Protocol):
    """What the guided alignment losses read from a completed forward pass."""

    memory: Tensor  # The encoder output, (R, S, D).

    def get_query_input(self, attention: Any) -> Tensor:
        """Return the tensor from which the module `attention` computed its queries."""

    def get_parameter(self, parameter: Tensor) -> Tensor:
        """Return the tensor that represents `parameter` in this pass."""


def validate_guided_model(model_args: Any, weights: GuidedLossWeights) -> None:
    """Raise `InputError` if the losses cannot be computed for a Transformer with `model_args`."""
    for name in _UNSUPPORTED_OPTIONS:
        if getattr(model_args, name, None):
            raise InputError(f"guided alignment does not work with --{name.replace('_', '-')}")
    if weights.words and (
        model_args.adaptive_softmax_cutoff
        or model_args.encoder_embed_dim != model_args.decoder_output_dim
    ):
        raise InputError(
            "--guide-words requires a full softmax and --decoder-output-dim equal to "
            "--encoder-embed-dim"
        )


def compute_guided_loss(
    model: Any,
    activations: Activations,
    batch: Batch,
    weights: GuidedLossWeights,
    *,
    fixed_shape: bool = False,
    compiler: Compiler = skip_compilation,
) -> Tensor:
    """Return the weighted sum of the guided alignment losses over the rows of `batch`.

    Further rows of `activations` are ignored. Unless `fixed_shape` is set, the word prediction
    loss is normalized over the batch's target tokens and a few sampled negatives only.
    """
    assert batch.alignments is not None
    alignments, source_segments = batch.alignments.float(), batch.source[2]
    memory = activations.memory[: len(alignments)]

    def compute_head_loss(attention: Any, head: int, expected: Tensor) -> Tensor:
        queries = activations.get_query_input(attention)[: len(alignments)]
        rows = slice(head * attention.head_dim, (head + 1) * attention.head_dim)
        query, key = (
            functional.linear(
                inputs,
                activations.get_parameter(projection.weight)[rows],
                activations.get_parameter(projection.bias)[rows],
            )
            for inputs, projection in (
                (queries, attention.q_proj),
                (queries if attention.self_attention else memory, attention.k_proj),
            )
        )
        segments = source_segments if attention.self_attention else batch.target[2]
        return compiler(_compute_attention_loss)(query, key, segments, source_segments, expected)

    layers = model.decoder.layers
    loss = alignments.new_zeros(())
    if weights.attention:
        loss = loss + weights.attention * compute_head_loss(layers[-1].encoder_attn, 0, alignments)
    if weights.order:
        attention = layers[-2:][0].encoder_attn
        previous = functional.pad(alignments, (0, 0, 1, -1))
        successors = compute_successors(alignments, source_segments)
        loss = loss + weights.order * (
            compute_head_loss(attention, min(1, attention.num_heads - 1), previous)
            + compute_head_loss(model.encoder.layers[-1].self_attn, 0, successors)
        )
    if weights.words:
        embeddings = activations.get_parameter(model.decoder.output_projection.weight)
        target = batch.target[0]
        if not fixed_shape:
            embeddings, target = _sample_candidates(embeddings, target)
        aligned = functional.embedding(target, embeddings)
        word_loss = compiler(_compute_word_loss)(memory, embeddings, aligned, alignments)
        loss = loss + weights.words * word_loss
    return loss


def compute_successors(alignments: Tensor, source_segments: Tensor) -> Tensor:
    """Return a (R, S, S) mask of the source tokens that are translated directly after each one."""
    _, target_length, source_length = alignments.shape
    device = alignments.device
    indices = torch.where(
        alignments.any(2), torch.arange(target_length, device=device), target_length
    )
    shifted = functional.pad(indices, (0, 1), value=target_length)[:, 1:]
    next_aligned = shifted.flip(1).cummin(1).values.flip(1)
    following = functional.pad(alignments, (0, 0, 0, 1)).gather(
        1, next_aligned[..., None].expand_as(alignments)
    )
    same_sentence = source_segments[:, :, None] == source_segments[:, None]
    is_successor = (alignments.mT @ following > 0) & same_sentence
    return is_successor * (1 - torch.eye(source_length, device=device))


def _compute_attention_loss(
    query: Tensor, key: Tensor, query_segments: Tensor, key_segments: Tensor, expected: Tensor
) -> Tensor:
    """Sum the negative log of the attention mass on `expected` over the queries that have any."""
    bias = build_attention_bias(query_segments, key_segments, torch.float32)[:, 0]
    scores = (query * query.size(2) ** -0.5 @ key.mT).float() + bias
    mass = (scores.softmax(2) * expected).sum(2)
    return -((mass + 1e-6).log() * expected.any(2)).sum()


def _sample_candidates(embeddings: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Return the embeddings of `target` and of a few negatives, and `target` as their indices."""
    priority = torch.rand(len(embeddings), device=target.device).index_fill_(0, target.flatten(), 2)
    count = (int(priority.eq(2).sum()) // _CANDIDATE_MULTIPLE + 1) * _CANDIDATE_MULTIPLE
    candidates = priority.topk(min(count, len(priority))).indices.sort().values
    return embeddings.index_select(0, candidates), torch.searchsorted(candidates, target)


def _compute_word_loss(
    memory: Tensor, embeddings: Tensor, target_embeddings: Tensor, alignments: Tensor
) -> Tensor:
    """Sum the cross-entropy of predicting the aligned target tokens from each encoder state."""
    weights = (alignments / alignments.sum(1, keepdim=True).clamp(min=1)).mT
    scores = (memory @ target_embeddings.to(memory.dtype).mT).float()
    log_partition = compute_logits(memory, embeddings).logsumexp(2, keepdim=True)
    return ((log_partition - scores) * weights).sum()
