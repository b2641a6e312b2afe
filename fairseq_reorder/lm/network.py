"""The feed-forward network: an embedding table, one ReLU hidden layer and an output layer.

The hidden layer is a sum over context positions, and a batch has few distinct symbols at each
position. Each distinct (position, symbol), called a slot, is therefore multiplied once per batch,
and each example sums the products of its slots.

Shapes: B examples, P positions, S slots per position, E embedding size, H hidden size.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from fairseq_reorder.lm.examples import BOUNDARY
from fairseq_reorder.runtime.jit import cached_njit
from fairseq_reorder.runtime.linear import apply_onednn_linear

_SLOT_COUNT_MULTIPLE = 32  # Limits the distinct shapes, since oneDNN compiles a kernel for each.
_MAX_LOGITS_PER_CHUNK = 1 << 22


class Network(NamedTuple):
    """The network's parameters. The field names are stored as array names in model files."""

    embeddings: torch.Tensor  # (symbols, E)
    hidden: torch.Tensor  # (P, E, H)
    hidden_bias: torch.Tensor  # (H,)
    output: torch.Tensor  # (labels, H)
    output_bias: torch.Tensor  # (labels,)

    def to_tensor(self, array: np.ndarray) -> torch.Tensor:
        """Convert `array` to a tensor on the network's device."""
        return torch.from_numpy(array).to(self.hidden.device)

    def compute_hidden_states(
        self, inputs: torch.Tensor, weights: torch.Tensor, slots: np.ndarray
    ) -> torch.Tensor:
        """Return the (B, H) activations for the slot embeddings `inputs`, of shape (P, S, E).

        `weights` is `hidden` converted to the dtype of `inputs`.
        """
        products = torch.bmm(inputs, weights).flatten(0, 1)
        sums = functional.embedding_bag(self.to_tensor(slots), products, mode="sum")
        return sums.add_(self.hidden_bias.to(sums.dtype)).relu_()

    def score(self, ngrams: np.ndarray, normalized: bool) -> np.ndarray:
        """Return the log-probability of each n-gram's label, or its logit if not `normalized`."""
        symbols, slots = assign_slots(ngrams[:, :-1], len(self.embeddings))
        hidden = self.compute_hidden_states(
            self.embeddings[self.to_tensor(symbols)], self.hidden, slots
        )
        labels = self.to_tensor(ngrams[:, -1].astype(np.int64))
        if normalized:
            scores = self._compute_log_probabilities(hidden, labels)
        else:
            rows = self.output.index_select(0, labels)
            scores = rows.mul_(hidden).sum(1) + self.output_bias[labels]
        return scores.cpu().numpy()

    def _compute_log_probabilities(
        self, hidden: torch.Tensor, labels: torch.Tensor
    ) -> torch.Tensor:
        chunk_size = max(256, _MAX_LOGITS_PER_CHUNK // len(self.output))
        chunk_scores = []
        for hidden_chunk, label_chunk in zip(
            hidden.split(chunk_size), labels.split(chunk_size), strict=True
        ):
            logits = apply_onednn_linear(hidden_chunk, self.output, self.output_bias)
            chunk_scores.append(-functional.cross_entropy(logits, label_chunk, reduction="none"))
        return torch.cat(chunk_scores)


@cached_njit(nogil=True)
def assign_slots(contexts: np.ndarray, symbol_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the symbol of each slot, (P, S), and the flat slot indices of each context, (B, P)."""
    example_count, position_count = contexts.shape
    slots = np.empty((example_count, position_count), np.int64)
    symbols = np.full((position_count, example_count + _SLOT_COUNT_MULTIPLE), BOUNDARY, np.int64)
    slot_by_symbol = np.full(symbol_count, -1, np.int32)
    max_slot_count = 0
    for position in range(position_count):
        slot_count = 0
        for example in range(example_count):
            symbol = contexts[example, position]
            if slot_by_symbol[symbol] < 0:
                slot_by_symbol[symbol], symbols[position, slot_count] = slot_count, symbol
                slot_count += 1
            slots[example, position] = slot_by_symbol[symbol]
        for slot in range(slot_count):
            slot_by_symbol[symbols[position, slot]] = -1
        max_slot_count = max(max_slot_count, slot_count)
    padded_slot_count = max_slot_count + -max_slot_count % _SLOT_COUNT_MULTIPLE
    for example in range(example_count):
        for position in range(position_count):
            slots[example, position] += position * padded_slot_count
    return symbols[:, :padded_slot_count].copy(), slots
