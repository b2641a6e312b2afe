"""Computes sparse parameter updates by noise-contrastive estimation (NCE).

The backward pass is explicit, because autograd would make the gradients dense or accumulate them in
bfloat16.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional
from torch.optim.adamw import adamw

from fairseq_reorder.lm.network import Network, assign_slots
from fairseq_reorder.lm.settings import ModelSettings
from fairseq_reorder.runtime.cpu import supports_native_bfloat16

_EMBEDDING_INIT_STD = 0.3
_WARMUP_UPDATES = 50
# Adagrad's learning rates, as multiples of Adam's.
_ADAGRAD_LEARNING_RATE_FACTORS = {"embeddings": 300, "output": 20, "output_bias": 50}


class RowGradients(NamedTuple):
    """A sparse gradient: row indices of a parameter table, and the gradient of each row."""

    rows: torch.Tensor  # Distinct row indices.
    values: torch.Tensor


class Gradients(NamedTuple):
    """The gradients of the NCE loss summed over a batch."""

    embeddings: RowGradients
    hidden: torch.Tensor
    hidden_bias: torch.Tensor
    output: RowGradients
    output_bias: RowGradients
    hidden_mean: torch.Tensor  # The `output` gradient is for hidden states centered on this mean.


def initialize_network(symbol_count: int, unigram: np.ndarray, settings: ModelSettings) -> Network:
    """Return a network that predicts the `unigram` distribution, and so starts normalized."""
    generator = torch.Generator().manual_seed(settings.seed)
    context_width = settings.source_window + settings.target_context
    embed_dim, hidden_dim = settings.embedding_width, settings.hidden_width
    return Network(
        torch.randn(symbol_count, embed_dim, generator=generator) * _EMBEDDING_INIT_STD,
        torch.randn(context_width, embed_dim, hidden_dim, generator=generator)
        / (context_width * embed_dim) ** 0.5,
        torch.zeros(hidden_dim),
        torch.zeros(len(unigram), hidden_dim),
        torch.from_numpy(np.log(unigram)).float(),
    )


def compute_nce_gradients(
    network: Network,
    ngrams: np.ndarray,
    noise: np.ndarray,
    log_expected_noise: torch.Tensor,
    mask: torch.Tensor,
) -> Gradients:
    """Compute the NCE gradients of a batch of `ngrams`, which all share the `noise` samples.

    `log_expected_noise` is the log of each symbol's expected noise count. `mask` is the dropout
    mask, of shape (examples, hidden size), and its dtype sets the precision of the computation.
    """
    symbols, slots = assign_slots(ngrams[:, :-1], len(network.embeddings))
    inputs = functional.embedding(network.to_tensor(symbols), network.embeddings).to(mask.dtype)
    weights = network.hidden.to(mask.dtype)
    hidden = network.compute_hidden_states(inputs, weights, slots).mul_(mask)

    candidates = np.concatenate([ngrams[:, -1], noise])
    candidate_ids, sizes = network.to_tensor(candidates), [len(ngrams), len(noise)]
    rows = network.output.index_select(0, candidate_ids).to(mask.dtype)
    offsets = network.output_bias[candidate_ids] - log_expected_noise[candidate_ids]
    (label_rows, noise_rows), (label_offsets, noise_offsets) = (
        rows.split(sizes),
        offsets.split(sizes),
    )
    label_gradients = torch.sigmoid((hidden * label_rows).sum(1) + label_offsets) - 1
    noise_gradients = torch.sigmoid(hidden @ noise_rows.T + noise_offsets)
    bias_gradients = torch.cat([label_gradients, noise_gradients.sum(0)])
    label_gradients, noise_gradients = (
        label_gradients[:, None].to(mask.dtype),
        noise_gradients.to(mask.dtype),
    )

    hidden_mean = hidden.mean(0)
    centered = hidden - hidden_mean
    row_gradients = torch.cat([label_gradients * centered, noise_gradients.T @ centered])
    hidden_gradients = (label_gradients * label_rows).addmm_(noise_gradients, noise_rows)
    hidden_gradients.mul_(mask).mul_(hidden.sign())
    slot_gradients = _sum_by_key(network, hidden_gradients, slots, np.arange(symbols.size))
    slot_gradients = slot_gradients.view(*symbols.shape, -1)
    input_gradients = torch.bmm(slot_gradients, weights.transpose(1, 2)).flatten(0, 1)
    return Gradients(
        _sum_gradients_by_row(network, input_gradients, symbols.ravel()),
        torch.bmm(inputs.transpose(1, 2), slot_gradients).float(),
        hidden_gradients.sum(0, dtype=torch.float32),
        _sum_gradients_by_row(network, row_gradients, candidates),
        _sum_gradients_by_row(network, bias_gradients[:, None], candidates),
        hidden_mean.float(),
    )


class NceOptimizer:
    """Updates the hidden layer with Adam, and the embedding tables with row-wise Adagrad."""

    def __init__(self, network: Network, unigram: np.ndarray, settings: ModelSettings) -> None:
        self.network, self._settings = network, settings
        self._unigram_cdf = np.cumsum(unigram)[:-1]
        self._log_expected = network.to_tensor(np.log(settings.noise_samples * unigram)).float()
        use_bfloat16 = network.hidden.is_cpu and supports_native_bfloat16()
        self._dtype = torch.bfloat16 if use_bfloat16 else torch.float32
        self.state = {
            f"{name}.{moment}": torch.zeros_like(getattr(network, name))
            for name in ("hidden", "hidden_bias")
            for moment in ("mean", "square")
        }
        for name in _ADAGRAD_LEARNING_RATE_FACTORS:
            self.state[f"{name}.square"] = network.hidden.new_zeros(len(getattr(network, name)))

    def update(self, ngrams: np.ndarray, update_index: int) -> None:
        """Update the network on a batch of `ngrams`.

        Sampling depends only on the seed and `update_index`, so a resumed run is reproducible.
        """
        rng = np.random.default_rng([self._settings.seed, update_index])
        mask = self._sample_dropout_mask(len(ngrams), rng)
        gradients = compute_nce_gradients(
            self.network, ngrams, self._sample_noise(rng), self._log_expected, mask
        )
        self._apply_adam(gradients, update_index)
        self._apply_adagrad("embeddings", gradients.embeddings)
        self._apply_adagrad("output_bias", gradients.output_bias)
        # ReLU activations have a large common mean, which would add noise to every output row. The
        # rows are therefore trained on centered activations, and the biases cancel the effect of
        # the row updates on the mean.
        row_deltas = self._apply_adagrad("output", gradients.output)
        self.network.output_bias[gradients.output.rows] -= row_deltas @ gradients.hidden_mean

    def _sample_noise(self, rng: np.random.Generator) -> np.ndarray:
        """Draw a stratified sample from the unigram distribution, which reduces variance."""
        sample_count = self._settings.noise_samples
        return np.searchsorted(
            self._unigram_cdf, (np.arange(sample_count) + rng.random(sample_count)) / sample_count
        )

    def _sample_dropout_mask(self, example_count: int, rng: np.random.Generator) -> torch.Tensor:
        """Return dropout masks as sliding windows over one random vector, to sample less."""
        hidden_dim, dropout_probability = self._settings.hidden_width, self._settings.dropout
        row = self.network.to_tensor(
            (rng.random(example_count + hidden_dim - 1) >= dropout_probability)
            / (1 - dropout_probability)
        )
        return row.to(self._dtype).unfold(0, hidden_dim, 1)

    def _apply_adam(self, gradients: Gradients, update_index: int) -> None:
        names = "hidden", "hidden_bias"
        adamw(
            [self.network.hidden, self.network.hidden_bias],
            [gradients.hidden, gradients.hidden_bias],
            [self.state[f"{name}.mean"] for name in names],
            [self.state[f"{name}.square"] for name in names],
            [],
            [self.network.hidden.new_tensor(update_index) for _ in names],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.99,
            lr=self._settings.learning_rate * min(1, (update_index + 1) / _WARMUP_UPDATES),
            weight_decay=0.0,
            eps=1e-6,
            maximize=False,
        )

    def _apply_adagrad(self, name: str, gradients: RowGradients) -> torch.Tensor:
        """Update the rows of the table `name`, and return their deltas."""
        table, squared_gradient_sums = getattr(self.network, name), self.state[f"{name}.square"]
        rows, values = gradients
        squared_gradient_sums[rows] += values.square().mean(1)
        step_sizes = (
            -_ADAGRAD_LEARNING_RATE_FACTORS[name]
            * self._settings.learning_rate
            * (squared_gradient_sums[rows] + 1e-6).rsqrt()
        )
        row_deltas = values.mul_(step_sizes[:, None])
        table.view(len(table), -1).index_add_(0, rows, row_deltas)
        return row_deltas


def _sum_gradients_by_row(
    network: Network, gradients: torch.Tensor, rows: np.ndarray
) -> RowGradients:
    distinct = np.unique(rows)
    sums = _sum_by_key(network, gradients, rows[:, None], distinct)
    return RowGradients(network.to_tensor(distinct), sums.float())


def _sum_by_key(
    network: Network, values: torch.Tensor, keys: np.ndarray, distinct_keys: np.ndarray
) -> torch.Tensor:
    """Sum, for each of the sorted `distinct_keys`, the rows of `values` that have it in `keys`."""
    order = np.argsort(keys, axis=None)
    starts = np.searchsorted(keys.ravel()[order], distinct_keys)
    members = network.to_tensor(order // keys.shape[1])
    return functional.embedding_bag(members, values, network.to_tensor(starts), mode="sum")
