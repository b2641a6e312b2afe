"""The weights of a standard Transformer, arranged for inference. It does not import fairseq."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from fairseq_reorder.data.symbols import PAD
from fairseq_reorder.runtime.linear import apply_onednn_linear

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"relu": torch.relu_, "gelu": functional.gelu}
# The output layer is padded to a multiple of this size, with a bias of minus infinity.
VOCABULARY_BLOCK_SIZE = 32


class Linear(NamedTuple):
    """A linear layer."""

    weight: Tensor
    bias: Tensor

    def __call__(self, inputs: Tensor) -> Tensor:
        return apply_onednn_linear(inputs, self.weight, self.bias)


class LayerNorm(NamedTuple):
    """A layer normalization over the last axis."""

    weight: Tensor
    bias: Tensor

    def __call__(self, inputs: Tensor) -> Tensor:
        return functional.layer_norm(inputs, self.weight.shape, self.weight, self.bias)


class Sublayer(NamedTuple):
    """An attention or feed-forward block, with its residual connection and layer norm."""

    norm: LayerNorm
    input_layer: Linear  # For self-attention, the query, key and value projections together.
    output_layer: Linear
    normalize_before: bool

    def project_input(self, states: Tensor) -> Tensor:
        """Return the block's first projection of `states`."""
        return self.input_layer(self.norm(states) if self.normalize_before else states)

    def add_output(self, states: Tensor, hidden: Tensor) -> Tensor:
        """Return `states` plus the block's last projection of `hidden`."""
        states = self.output_layer(hidden).add_(states)
        return states if self.normalize_before else self.norm(states)


class TransformerStack:
    """The embeddings and layers of the `side` "encoder" or "decoder"."""

    def __init__(self, state: Mapping[str, Tensor], args: Any, side: str) -> None:
        self._state, self._side = state, side
        self._normalize_before = getattr(args, f"{side}_normalize_before")
        self._activation = ACTIVATIONS[args.activation_fn]
        self.head_count: int = getattr(args, f"{side}_attention_heads")
        self.embedding = state[f"{side}.embed_tokens.weight"]
        self._scale = 1.0 if args.no_scale_embedding else math.sqrt(self.embedding.size(1))
        self._learned_positions = state.get(f"{side}.embed_positions.weight")
        has_final_norm = f"{side}.layer_norm.weight" in state
        self._final_norm = LayerNorm(*self._concatenate("layer_norm")) if has_final_norm else None
        self.self_attention: list[Sublayer] = []
        self.cross_attention: list[Sublayer] = []
        self.memory_projections: list[Linear] = []  # The keys and values of cross-attention.
        self._feed_forward: list[Sublayer] = []
        for index in range(getattr(args, f"{side}_layers")):
            self._add_layer(f"layers.{index}")

    def embed_tokens(self, tokens: Tensor, positions: Tensor | int, max_position: int) -> Tensor:
        """Return the input of the first layer. `positions` count from 1 to `max_position`."""
        table = self._learned_positions
        if table is None:
            row_count = 1 << (PAD + max_position).bit_length()
            weight = self.embedding
            table = _build_sinusoids(row_count, weight.size(1), weight.dtype, weight.device)
        embedded = functional.embedding(tokens, self.embedding)
        return embedded.mul_(self._scale).add_(table[positions + PAD])

    def apply_feed_forward(self, index: int, states: Tensor) -> Tensor:
        """Apply the feed-forward block of layer `index`."""
        block = self._feed_forward[index]
        return block.add_output(states, self._activation(block.project_input(states)))

    def apply_final_norm(self, states: Tensor) -> Tensor:
        """Apply the layer norm that follows the last layer of a pre-norm model."""
        return self._final_norm(states) if self._final_norm else states

    def split_heads(self, states: Tensor, part_count: int) -> Tensor:
        """View (sentences, length, parts * D) as (parts, sentences, heads, length, D / heads)."""
        return states.unflatten(2, (part_count, self.head_count, -1)).permute(2, 0, 3, 1, 4)

    def _add_layer(self, prefix: str) -> None:
        def build_sublayer(norm: str, inputs: list[str], output: str) -> Sublayer:
            return Sublayer(
                LayerNorm(*self._concatenate(f"{prefix}.{norm}_layer_norm")),
                Linear(*self._concatenate(*(f"{prefix}.{name}" for name in inputs))),
                Linear(*self._concatenate(f"{prefix}.{output}")),
                self._normalize_before,
            )

        projections = [f"self_attn.{part}_proj" for part in "qkv"]
        self.self_attention.append(build_sublayer("self_attn", projections, "self_attn.out_proj"))
        self._feed_forward.append(build_sublayer("final", ["fc1"], "fc2"))
        if self._side == "decoder":
            self.cross_attention.append(
                build_sublayer("encoder_attn", ["encoder_attn.q_proj"], "encoder_attn.out_proj")
            )
            projections = [f"{prefix}.encoder_attn.{part}_proj" for part in "kv"]
            self.memory_projections.append(Linear(*self._concatenate(*projections)))

    def _concatenate(self, *names: str) -> list[Tensor]:
        """Return the weight and the bias of the modules `names`, joined on their output axis."""
        groups = (
            [self._state[f"{self._side}.{name}.{kind}"] for name in names]
            for kind in ("weight", "bias")
        )
        return [torch.cat(group) if len(group) > 1 else group[0] for group in groups]


class TransformerWeights:
    """A model for which `is_standard_transformer` holds, from its `state_dict` and its `args`."""

    def __init__(self, state: Mapping[str, Tensor], args: Any) -> None:
        self.encoder = TransformerStack(state, args, "encoder")
        self.decoder = TransformerStack(state, args, "decoder")
        self._max_target_positions: int = args.max_target_positions
        weight = state["decoder.output_projection.weight"]
        padding = -len(weight) % VOCABULARY_BLOCK_SIZE
        self.output_layer = Linear(
            functional.pad(weight, (0, 0, 0, padding)),
            functional.pad(weight.new_zeros(len(weight)), (0, padding), value=-math.inf),
        )

    def max_decoder_positions(self) -> int:
        """Return the maximum output length, like the method of a fairseq model."""
        return self._max_target_positions

    def encode_source(self, source: Tensor) -> tuple[Tensor, Tensor]:
        """Return the encoder's output, and the attention bias that masks the padding."""
        encoder, is_token = self.encoder, source.ne(PAD)
        states = encoder.embed_tokens(source, is_token.cumsum(1) * is_token, source.size(1))
        bias = states.new_zeros(source.shape).masked_fill_(~is_token, -math.inf)[:, None, None]
        for index, block in enumerate(encoder.self_attention):
            queries, keys, values = encoder.split_heads(block.project_input(states), 3)
            states = block.add_output(states, apply_attention(queries, keys, values, bias))
            states = encoder.apply_feed_forward(index, states)
        return encoder.apply_final_norm(states), bias


def apply_attention(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    """Return the attention output as (sentences, queries, D), with its heads concatenated."""
    outputs = functional.scaled_dot_product_attention(queries, keys, values, bias)
    return outputs.transpose(1, 2).flatten(2)


@lru_cache(maxsize=16)
def _build_sinusoids(row_count: int, dim: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Return fairseq's table of sinusoidal positional embeddings."""
    frequencies = torch.exp(torch.arange(dim // 2) * -(math.log(10_000) / (dim // 2 - 1)))
    angles = torch.arange(row_count)[:, None] * frequencies
    table = functional.pad(torch.cat([angles.sin(), angles.cos()], 1), (0, dim % 2))
    return table.to(device, dtype)
