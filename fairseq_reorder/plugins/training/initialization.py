"""A structured initialization of fairseq's Transformer, for `--initialization structured`.

From random weights, a small corpus is memorized before attention becomes useful. This one starts
with heads that attend to neighboring positions and along the diagonal. All weights stay trainable,
so the checkpoint is an ordinary Transformer's.
"""

from typing import Any

import torch
from fairseq.models.transformer import TransformerModelBase
from fairseq.modules import MultiheadAttention, SinusoidalPositionalEmbedding
from torch import Tensor, nn

from fairseq_reorder.errors import InputError

_EMBEDDING_GAIN = 0.3  # Token embeddings at full size would mask the positional ones.
_SOURCE_COPY_GAIN = 0.5
# For each positional head, the key's position minus the query's.
_ENCODER_OFFSETS, _DECODER_OFFSETS, _CROSS_OFFSETS = (1, -1), (-1, -2), (0, 0)
# Cross-attention skips this fraction of the highest frequencies, which widens its diagonal.
_CROSS_SKIPPED_FREQUENCIES = 1 / 8
_UNIT_GAIN_HEAD_DIM = 32


@torch.no_grad()
def apply_structured_initialization(model: Any, flags: Any) -> None:
    """Overwrite fairseq's initial weights of `model`, which was built from `flags`.

    Raises `InputError` if `model` is not a Transformer.
    """
    if not isinstance(model, TransformerModelBase):
        raise InputError("--initialization structured requires a Transformer")
    stacks = model.encoder, model.decoder
    if not any(getattr(flags, f"{side}_embed_path", None) for side in ("encoder", "decoder")):
        for embedding in {stack.embed_tokens for stack in stacks}:
            if isinstance(embedding, nn.Embedding):
                embedding.weight.mul_(_EMBEDDING_GAIN)
    has_sinusoids = all(
        isinstance(stack.embed_positions, SinusoidalPositionalEmbedding) for stack in stacks
    )
    for stack, offsets in zip(stacks, (_ENCODER_OFFSETS, _DECODER_OFFSETS), strict=True):
        for name, module in stack.named_modules():
            if name.endswith(".fc2"):
                _zero_parameters(module)
            elif isinstance(module, MultiheadAttention):
                _initialize_attention(module, offsets, has_sinusoids)


def _initialize_attention(
    attention: MultiheadAttention, offsets: tuple[int, ...], has_sinusoids: bool
) -> None:
    _zero_parameters(attention.out_proj)
    if attention.kdim != attention.embed_dim:  # The encoder and the decoder differ in width.
        return
    first_frequency = 0
    if not attention.self_attention:
        # The output starts as a multiple of the attended encoder states.
        rotation = nn.init.orthogonal_(attention.v_proj.weight)
        attention.out_proj.weight.copy_(_SOURCE_COPY_GAIN * rotation.T)
        offsets = _CROSS_OFFSETS
        first_frequency = int(attention.embed_dim // 2 * _CROSS_SKIPPED_FREQUENCIES)
    if not has_sinusoids:
        return
    head_dim = attention.head_dim
    for head, offset in enumerate(offsets[: attention.num_heads // 2]):
        rows = slice(head * head_dim, (head + 1) * head_dim)
        for projection, shift in ((attention.q_proj, offset), (attention.k_proj, 0)):
            projection.weight[rows] = _build_position_projection(
                head_dim, attention.embed_dim, first_frequency, shift
            )


def _build_position_projection(
    head_dim: int, embed_dim: int, first_frequency: int, shift: int
) -> Tensor:
    """Return the matrix that maps a position's sinusoids to those of that position plus `shift`.

    It keeps `head_dim // 2` consecutive frequencies. The gain makes the peak attention score
    independent of `head_dim`.
    """
    frequency_count, rows = embed_dim // 2, torch.arange(head_dim // 2)
    sine_columns = first_frequency + rows
    cosine_columns, cosine_rows = sine_columns + frequency_count, rows + len(rows)
    sinusoids = SinusoidalPositionalEmbedding.get_embedding(abs(shift) + 1, embed_dim)[-1]
    sines, cosines = sinusoids[sine_columns] * (-1 if shift < 0 else 1), sinusoids[cosine_columns]
    projection = torch.zeros(head_dim, embed_dim)
    projection[rows, sine_columns] = projection[cosine_rows, cosine_columns] = cosines
    projection[rows, cosine_columns] = sines
    projection[cosine_rows, sine_columns] = -sines
    return projection * (_UNIT_GAIN_HEAD_DIM / head_dim) ** 0.25


def _zero_parameters(layer: nn.Module) -> None:
    for parameter in layer.parameters():
        parameter.zero_()
