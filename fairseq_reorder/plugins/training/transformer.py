"""The training forward pass of fairseq's Transformer, on working copies of its weights.

Shapes: R rows, S source and T target positions in a row, D features.
"""

from typing import Any

import torch
from fairseq.models.transformer import TransformerModel
from fairseq.modules import LearnedPositionalEmbedding
from torch import Tensor
from torch.nn import functional

from fairseq_reorder.data.symbols import PAD
from fairseq_reorder.plugins.models.recipes import has_standard_options
from fairseq_reorder.plugins.training import blocks
from fairseq_reorder.plugins.training.batch import build_attention_bias, shift_right
from fairseq_reorder.plugins.training.blocks import Affine, BlockConfig
from fairseq_reorder.plugins.training.compilation import Compiler
from fairseq_reorder.plugins.training.dropout import apply_dropout
from fairseq_reorder.plugins.training.weights import WorkingWeights


def is_standard_transformer(model: Any) -> bool:
    """Return whether `model` is a pre-norm or post-norm Transformer without optional parts."""
    return (
        type(model) is TransformerModel
        and model.decoder.project_in_dim is model.decoder.project_out_dim is None
        and has_standard_options(model.args)
    )


class TransformerPass:
    """One forward pass of `model` in training mode. It implements `Activations`."""

    memory: Tensor  # The encoder output, (R, S, D).

    def __init__(
        self, model: TransformerModel, weights: WorkingWeights, compiler: Compiler, fused: bool
    ) -> None:
        self._model, self._weights, self._compiler, self._fused = model, weights, compiler, fused
        # The input of each attention block, and its layer norm if the block applies that first.
        self._block_inputs: dict[Any, tuple[Tensor, Any]] = {}

    def compute_features(self, source: Tensor, target: Tensor, token_cutoff: float) -> Tensor:
        """Return the decoder output (R, T, D) for two sides in the layout of `Batch`.

        In the second half of the rows, each token embedding is zeroed with probability
        `token_cutoff`.
        """
        encoder, decoder = self._model.encoder, self._model.decoder
        dtype, build_bias = self._weights.dtype, self._compiler(build_attention_bias)
        tokens, positions, source_segments = source
        bias = build_bias(source_segments, source_segments, dtype)
        x = self._embed_tokens(encoder, tokens, positions, token_cutoff)
        for layer in encoder.layers:
            x = self._apply_feed_forward(layer, self._apply_self_attention(layer, x, bias))
        self.memory = self._apply_layer_norm(x, encoder.layer_norm)

        tokens, positions, target_segments = target
        cross_bias = build_bias(target_segments, source_segments, dtype)
        bias = build_bias(target_segments, target_segments, dtype, causal=True)
        x = self._embed_tokens(decoder, shift_right(tokens, positions), positions, token_cutoff)
        for layer in decoder.layers:
            x = self._apply_self_attention(layer, x, bias)
            x = self._apply_feed_forward(layer, self._apply_cross_attention(layer, x, cross_bias))
        return self._apply_layer_norm(x, decoder.layer_norm)

    def get_query_input(self, attention: Any) -> Tensor:
        """Return the tensor from which the module `attention` computed its queries."""
        return self._apply_layer_norm(*self._block_inputs[attention])

    def get_parameter(self, parameter: Tensor) -> Tensor:
        """Return the working copy of `parameter`."""
        return self._weights.get_parameter(parameter)

    def _embed_tokens(self, stack: Any, tokens: Tensor, positions: Tensor, cutoff: float) -> Tensor:
        embedding = stack.embed_positions
        is_learned = isinstance(embedding, LearnedPositionalEmbedding)
        table = self._weights.get_group(embedding.weight) if is_learned else embedding.weights
        return self._compiler(_combine_embeddings)(
            functional.embedding(tokens, self._weights.get_group(stack.embed_tokens.weight)),
            functional.embedding(positions + (PAD + 1), table),
            stack.embed_scale,
            cutoff,
            stack.dropout_module.p,
            self._weights.dtype,
        )

    def _apply_layer_norm(self, x: Tensor, norm: Any) -> Tensor:
        if norm is None:
            return x
        return self._compiler(blocks.apply_layer_norm)(x, *self._get_affines(norm))

    def _apply_self_attention(self, layer: Any, x: Tensor, bias: Tensor) -> Tensor:
        attention, norm = layer.self_attn, layer.self_attn_layer_norm
        self._block_inputs[attention] = x, norm if layer.normalize_before else None
        return self._compiler(blocks.apply_self_attention)(
            x,
            bias,
            *self._get_affines(norm, attention.q_proj, attention.out_proj),
            self._get_config(layer, attention.dropout_module.p, attention.num_heads),
        )

    def _apply_cross_attention(self, layer: Any, x: Tensor, bias: Tensor) -> Tensor:
        attention, norm = layer.encoder_attn, layer.encoder_attn_layer_norm
        self._block_inputs[attention] = x, norm if layer.normalize_before else None
        return self._compiler(blocks.apply_cross_attention)(
            x,
            self.memory,
            bias,
            *self._get_affines(norm, attention.q_proj, attention.k_proj, attention.out_proj),
            self._get_config(layer, attention.dropout_module.p, attention.num_heads),
        )

    def _apply_feed_forward(self, layer: Any, x: Tensor) -> Tensor:
        return self._compiler(blocks.apply_feed_forward)(
            x,
            layer.activation_fn,
            *self._get_affines(layer.final_layer_norm, layer.fc1, layer.fc2),
            self._get_config(layer, layer.activation_dropout_module.p),
        )

    def _get_affines(self, *modules: Any) -> list[Affine]:
        get_group = self._weights.get_group
        return [(get_group(module.weight), get_group(module.bias)) for module in modules]

    def _get_config(self, layer: Any, inner_dropout: float, head_count: int = 0) -> BlockConfig:
        return BlockConfig(
            layer.normalize_before, layer.dropout_module.p, inner_dropout, self._fused, head_count
        )


def _combine_embeddings(
    tokens: Tensor,
    positions: Tensor,
    scale: float,
    cutoff: float,
    dropout_probability: float,
    dtype: torch.dtype,
) -> Tensor:
    if cutoff:
        row_count, length, _ = tokens.shape
        is_kept = torch.rand(row_count, length, 1, device=tokens.device) >= cutoff
        is_first_view = torch.arange(row_count, device=tokens.device) < row_count // 2
        tokens = tokens * (is_kept | is_first_view[:, None, None])
    return apply_dropout(positions.add(tokens, alpha=scale).to(dtype), dropout_probability)
