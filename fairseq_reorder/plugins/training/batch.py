"""The tensors of a training batch, in one layout for padded and for packed rows.

Shapes: R rows, S source and T target positions in a row.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from fairseq_reorder.data.symbols import EOS, PAD

PADDING_SEGMENT = -1
# The token id, position and segment of a padding entry.
PADDING = (PAD, 0, PADDING_SEGMENT)
_MASKED_SCORE = -3e4  # Finite in float16, so that a fully masked row does not give NaN.


class Batch(NamedTuple):
    """Rows of sentence pairs.

    Each side stacks the token ids, the positions within each sentence, and the segments. Tokens
    of one row belong to the same sentence pair if their segments are equal.
    """

    source: Tensor  # (3, R, S)
    target: Tensor  # (3, R, T)
    alignments: Tensor | None  # (R, T, S), boolean

    @classmethod
    def from_sample(cls, sample: dict[str, Any]) -> Batch:
        """Convert the output of a collater: packed rows, or one padded sentence in each row."""
        if "packed" in sample:
            source, target = sample["packed"]
        else:
            source = _stack_padded_side(sample["net_input"]["src_tokens"])
            target = _stack_padded_side(sample["target"])
        return cls(source, target, sample.get("links"))

    def reverse_alternate_rows(self, parity: int) -> Batch:
        """Swap source and target in each row whose index has the given `parity`."""
        length = max(self.source.size(2), self.target.size(2))
        source, target = _pad_side(self.source, length), _pad_side(self.target, length)
        is_reversed = torch.arange(source.size(1), device=source.device)[:, None] % 2 == parity
        alignments = self.alignments
        if alignments is not None:
            alignments = functional.pad(
                alignments, (0, length - alignments.size(2), 0, length - alignments.size(1))
            )
            alignments = torch.where(is_reversed[..., None], alignments.mT, alignments)
        return Batch(
            torch.where(is_reversed, target, source),
            torch.where(is_reversed, source, target),
            alignments,
        )


def shift_right(tokens: Tensor, positions: Tensor) -> Tensor:
    """Return the decoder input for the target `tokens`. Each sentence starts with EOS."""
    return torch.where(positions == 0, EOS, tokens.roll(1, 1))


def build_attention_bias(
    query_segments: Tensor, key_segments: Tensor, dtype: torch.dtype, causal: bool = False
) -> Tensor:
    """Return the (R, 1, queries, keys) additive mask that keeps attention within a segment."""
    allowed = query_segments[:, :, None] == key_segments[:, None]
    if causal:
        allowed = allowed.tril()
    return torch.where(allowed, 0.0, _MASKED_SCORE).to(dtype)[:, None]


def _stack_padded_side(tokens: Tensor) -> Tensor:
    is_token = tokens != PAD
    positions = (is_token.cumsum(1) - 1) * is_token
    return torch.stack([tokens, positions, torch.where(is_token, 0, PADDING_SEGMENT)])


def _pad_side(side: Tensor, length: int) -> Tensor:
    if side.size(2) == length:
        return side
    padding = side.new_tensor(PADDING)[:, None, None]
    return torch.cat([side, padding.expand(-1, side.size(1), length - side.size(2))], 2)
