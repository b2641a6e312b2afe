"""An incremental Transformer decoder for beam searches. It does not import fairseq.

The hypotheses of a sentence form one attention batch. They share the keys and values of the
source, and one cache with the keys and values of every step. A mask selects the ancestors of each
hypothesis, so reordering the beam does not copy the cache.

Shapes: B sentences, K hypotheses for each sentence, S source positions, V vocabulary entries.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Protocol

import torch
from torch import Tensor

from fairseq_reorder.plugins.generation.transformer_weights import (
    TransformerWeights,
    apply_attention,
)

# On a CPU, the output layer runs on chunks of this many logits, which fit in the cache.
_CPU_CHUNK_LOGITS, _MIN_CHUNK_ROWS = 1 << 19, 128
_INITIAL_CACHE_STEPS = 16


class BeamDecoder(Protocol):
    """The state of a model or an ensemble while it decodes one batch."""

    def run_step(
        self, tokens: Tensor, is_active: Tensor | None = None
    ) -> Iterator[tuple[slice, Tensor]]:
        """Append `tokens`, (B, K), and yield slices of B with log-probabilities, (_, K, V).

        With the mask `is_active`, (B, K), the slices are of its true entries, with (_, V).
        """
        ...

    def reorder_beams(self, parents: Tensor, sentences: Tensor | None) -> None:
        """Continue the hypotheses whose indices within each beam are `parents`, (B, K).

        `sentences` is the result of `select_unfinished`, or None if all sentences continue.
        """
        ...


def select_unfinished(is_finished: Tensor) -> Tensor:
    """Return the indices of the unfinished sentences, in the order that moves the fewest."""
    unfinished = (~is_finished).nonzero().flatten()
    sentences = torch.arange(len(unfinished), device=unfinished.device)
    sentences[is_finished[: len(unfinished)]] = unfinished[unfinished >= len(unfinished)]
    return sentences


class TransformerDecoder:
    """A `BeamDecoder` for `source`, (B, S), that averages the probabilities of `models`.

    V includes the padding of the output layer. If `needs_attention` is true, `get_attention` is
    available after each step.
    """

    def __init__(
        self,
        models: Sequence[TransformerWeights],
        source: Tensor,
        beam_size: int,
        *,
        temperature: float = 1.0,
        needs_attention: bool = False,
    ) -> None:
        self._members = [_ModelState(model, source, beam_size, needs_attention) for model in models]
        self._temperature = temperature
        self._vocabulary_size = len(models[0].output_layer.weight)

    def run_step(
        self, tokens: Tensor, is_active: Tensor | None = None
    ) -> Iterator[tuple[slice, Tensor]]:
        """Append `tokens`, and yield the float32 log-probabilities in chunks."""
        features = [member.compute_features(tokens, is_active) for member in self._members]
        chunk_size = row_count = len(features[0])
        if tokens.is_cpu:
            chunk_rows = max(_MIN_CHUNK_ROWS, _CPU_CHUNK_LOGITS // self._vocabulary_size)
            chunk_size = math.ceil(chunk_rows / features[0].shape[1:-1].numel())
        for start in range(0, row_count, chunk_size):
            chunk = slice(start, start + chunk_size)
            lprobs = [
                self._normalize_logits(member.model.output_layer(states[chunk]))
                for member, states in zip(self._members, features, strict=True)
            ]
            if len(lprobs) == 1:
                yield chunk, lprobs[0]
            else:
                yield chunk, torch.stack(lprobs).logsumexp(0).sub_(math.log(len(lprobs)))

    def reorder_beams(self, parents: Tensor, sentences: Tensor | None) -> None:
        """Continue the hypotheses `parents` of `sentences`."""
        for member in self._members:
            member.reorder_beams(parents, sentences)

    def get_attention(self) -> Tensor:
        """Return the last step's cross-attention in the last layer, (B, K, S), as in fairseq."""
        return torch.stack([member.attention for member in self._members]).mean(0)

    def _normalize_logits(self, logits: Tensor) -> Tensor:
        if self._temperature != 1:
            logits /= self._temperature
        return logits.log_softmax(-1, dtype=torch.float32)


class _ModelState:
    """The caches of one model. Each is (keys and values, B, heads, positions, head size)."""

    attention: Tensor

    def __init__(
        self, model: TransformerWeights, source: Tensor, beam_size: int, needs_attention: bool
    ) -> None:
        self.model, self._needs_attention = model, needs_attention
        memory, self._source_bias = model.encode_source(source)
        self._memories = [
            model.decoder.split_heads(projection(memory), 2).contiguous()
            for projection in model.decoder.memory_projections
        ]
        capacity = _INITIAL_CACHE_STEPS * beam_size
        self._caches = [_allocate_cache(memory, capacity) for memory in self._memories]
        # (B, K, cached positions): zero for a hypothesis's ancestors, or else minus infinity.
        self._ancestor_bias = memory.new_zeros(len(source), 1, 0)
        self._position = 0

    def compute_features(self, tokens: Tensor, is_active: Tensor | None) -> Tensor:
        """Append `tokens` to the caches, and return the input of the output layer, (B, K, D).

        With the mask `is_active`, the linear layers and the result have only its true entries.
        """
        decoder, (sentence_count, width) = self.model.decoder, tokens.shape
        self._position += 1
        rows = _ActiveRows(is_active)
        states = decoder.embed_tokens(rows.pack(tokens), self._position, self._position)
        start = self._ancestor_bias.size(2)
        end = start + width
        self._reserve_capacity(start, end)
        self_bias = states.new_full((width, width), -math.inf).fill_diagonal_(0)
        self._ancestor_bias = torch.cat(
            [self._ancestor_bias.expand(-1, width, -1), self_bias.expand(sentence_count, -1, -1)], 2
        )
        for index, cache in enumerate(self._caches):
            block = decoder.self_attention[index]
            projections = decoder.split_heads(rows.unpack(block.project_input(states)), 3)
            cache[..., start:end, :] = projections[1:]
            keys, values = cache[..., :end, :]
            hidden = apply_attention(projections[0], keys, values, self._ancestor_bias[:, None])
            states = block.add_output(states, rows.pack(hidden))
            block = decoder.cross_attention[index]
            hidden = self._attend_to_source(index, rows.unpack(block.project_input(states)))
            states = block.add_output(states, rows.pack(hidden))
            states = decoder.apply_feed_forward(index, states)
        return decoder.apply_final_norm(states)

    def reorder_beams(self, parents: Tensor, sentences: Tensor | None) -> None:
        """Continue the hypotheses `parents` of `sentences`."""
        if sentences is None:
            sentences = torch.arange(len(parents), device=parents.device)
        else:
            self._remove_finished(sentences)
        self._ancestor_bias = self._ancestor_bias[sentences[:, None], parents]

    def _attend_to_source(self, index: int, queries: Tensor) -> Tensor:
        (queries,) = self.model.decoder.split_heads(queries, 1)
        keys, values = self._memories[index]
        if not self._needs_attention or index < len(self._memories) - 1:
            return apply_attention(queries, keys, values, self._source_bias)
        # The heads and queries are the last axes, since a softmax over a short last axis is slow.
        scores = keys @ (queries * queries.size(-1) ** -0.5).mT + self._source_bias.mT
        weights = scores.permute(2, 0, 1, 3).softmax(0, dtype=torch.float32).permute(1, 2, 3, 0)
        self.attention = weights.mean(1)
        return (weights.to(values.dtype).contiguous() @ values).transpose(1, 2).flatten(2)

    def _reserve_capacity(self, used_count: int, required_count: int) -> None:
        for index, cache in enumerate(self._caches):
            if required_count > cache.size(3):
                self._caches[index] = _allocate_cache(cache, 2 * required_count)
                self._caches[index][..., :used_count, :] = cache[..., :used_count, :]

    def _remove_finished(self, sentences: Tensor) -> None:
        """Move the last sentences into the rows of the finished ones."""
        rows = (sentences >= len(sentences)).nonzero().flatten()
        moved_rows, used_count = sentences[rows], self._ancestor_bias.size(2)
        for used in (*self._memories, *(cache[..., :used_count, :] for cache in self._caches)):
            used[:, rows] = used[:, moved_rows]
        self._memories = [memory[:, : len(sentences)] for memory in self._memories]
        self._caches = [cache[:, : len(sentences)] for cache in self._caches]
        self._source_bias = self._source_bias[sentences]


class _ActiveRows:
    """Converts between (B, K, ...) and one row for each true entry of the mask `is_active`."""

    def __init__(self, is_active: Tensor | None) -> None:
        self._is_active = is_active
        if is_active is not None:
            self._rows = is_active.flatten().nonzero().flatten()
            # An inactive hypothesis reads a neighbor's row, which is cheaper than writing zeros.
            self._sources = is_active.flatten().cumsum(0).sub_(1).clamp_(0)

    def pack(self, values: Tensor) -> Tensor:
        if self._is_active is None:
            return values
        return values.flatten(0, 1).index_select(0, self._rows)

    def unpack(self, values: Tensor) -> Tensor:
        if self._is_active is None:
            return values
        return values.index_select(0, self._sources).unflatten(0, self._is_active.shape)


def _allocate_cache(template: Tensor, position_count: int) -> Tensor:
    return template.new_empty(*template.shape[:3], position_count, template.size(4))
