"""The residual blocks of a Transformer as pure functions, which `torch.compile` compiles once.

Shapes: R rows, L positions in a row, D features, H heads.
"""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional

from fairseq_reorder.plugins.training.dropout import apply_dropout

type Affine = tuple[Tensor, Tensor]  # A weight and a bias.


class BlockConfig(NamedTuple):
    """The hyperparameters of one block."""

    normalize_before: bool
    residual_dropout: float
    inner_dropout: float  # Of the attention weights, or of the feed-forward activations.
    fused: bool  # Use torch's fused attention, which is slower for short rows on a CPU.
    head_count: int = 0


def apply_layer_norm(x: Tensor, norm: Affine) -> Tensor:
    """Normalize `x` with float32 parameters, keeping its data type."""
    inputs = x if x.is_cpu else x.float()  # The CUDA kernel does not take mixed types.
    return functional.layer_norm(inputs, x.shape[-1:], *norm).to(x.dtype)


def apply_self_attention(
    x: Tensor, bias: Tensor, norm: Affine, inputs: Affine, output: Affine, config: BlockConfig
) -> Tensor:
    """Apply a self-attention block. `inputs` projects to queries, keys and values at once."""
    query, key, value = _project_heads(_prepare_input(x, norm, config), inputs, 3, config)
    return _add_residual(x, _attend(query, key, value, bias, config), norm, output, config)


def apply_cross_attention(
    x: Tensor,
    memory: Tensor,
    bias: Tensor,
    norm: Affine,
    queries: Affine,
    keys_and_values: Affine,
    output: Affine,
    config: BlockConfig,
) -> Tensor:
    """Apply a block that attends to the encoder output `memory`."""
    (query,) = _project_heads(_prepare_input(x, norm, config), queries, 1, config)
    key, value = _project_heads(memory, keys_and_values, 2, config)
    return _add_residual(x, _attend(query, key, value, bias, config), norm, output, config)


def apply_feed_forward(
    x: Tensor,
    activation: Callable[[Tensor], Tensor],
    norm: Affine,
    hidden: Affine,
    output: Affine,
    config: BlockConfig,
) -> Tensor:
    """Apply a feed-forward block."""
    inner = activation(functional.linear(_prepare_input(x, norm, config), *hidden))
    return _add_residual(x, apply_dropout(inner, config.inner_dropout), norm, output, config)


def _prepare_input(x: Tensor, norm: Affine, config: BlockConfig) -> Tensor:
    return apply_layer_norm(x, norm) if config.normalize_before else x


def _add_residual(
    x: Tensor, inner: Tensor, norm: Affine, output: Affine, config: BlockConfig
) -> Tensor:
    x = x + apply_dropout(functional.linear(inner, *output), config.residual_dropout)
    return x if config.normalize_before else apply_layer_norm(x, norm)


def _project_heads(
    x: Tensor, projection: Affine, count: int, config: BlockConfig
) -> tuple[Tensor, ...]:
    """Return `count` tensors of shape (R, H, L, D / H)."""
    heads = functional.linear(x, *projection).unflatten(2, (count, config.head_count, -1))
    if config.fused:
        return tuple(part.transpose(1, 2) for part in heads.unbind(2))
    return heads.permute(2, 0, 3, 1, 4).contiguous().unbind()


def _attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor, config: BlockConfig) -> Tensor:
    if config.fused:
        heads = functional.scaled_dot_product_attention(
            query, key, value, bias, config.inner_dropout
        )
    else:
        weights = bias.add(query @ key.mT, alpha=query.size(3) ** -0.5).softmax(3)
        heads = apply_dropout(weights, config.inner_dropout) @ value
    return heads.transpose(1, 2).flatten(2)
