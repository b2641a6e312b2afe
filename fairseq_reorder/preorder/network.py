"""The pair scorer: a BiLSTM encoder followed by an MLP over each pair of words."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fairseq_reorder.preorder.features import ABSENT, END, FEATURES_PER_WORD, WORD_FEATURE
from fairseq_reorder.preorder.numpy_network import get_context_dim
from fairseq_reorder.preorder.pair_layout import (
    CPU_PAIR_CHUNK_SIZE,
    MAX_DISTANCE,
    PAIR_PRODUCT_WEIGHT,
    STEP_CLASS_COUNT,
    PairProbabilities,
)
from fairseq_reorder.preorder.settings import NetworkSettings
from fairseq_reorder.runtime.device import select_device_type

# Label ranges of the auxiliary losses, which improve training on a small corpus.
MAX_OFFSET = 6  # The distance between the aligned target words of two source words.
MAX_SPREAD = 4  # The length of the target span that a source word is aligned to.
# The next word if it is frequent, or else its suffix.
PREDICTED_WORD_COUNT, PREDICTED_SUFFIX_COUNT = 384, 128

_WORD_PREDICTION_DIM = 64


class PairScores(NamedTuple):
    """The logits and hidden states of a batch.

    The sentence axis follows the position or pair axis, so gathering pairs copies contiguous
    memory.
    """

    steps: Tensor  # (STEP_CLASS_COUNT, pairs, sentences)
    aligned: Tensor  # (positions, sentences)
    pair_states: Tensor  # (pairs, sentences, pair_width)
    word_states: Tensor  # (positions, sentences, 2 * lstm_width)
    first_layer: Tensor  # Same shape: the forward states, then the backward states.


class PairScorer(nn.Module):
    """Predicts the relative target order of each word pair, and whether each word is aligned.

    The names of its submodules are `state_dict` keys in model files, so they must not change.
    """

    def __init__(self, feature_count: int, settings: NetworkSettings, context_dim: int = 0) -> None:
        """Initialize the weights randomly. `feature_count` is the length of the `Featurizer`.

        With a positive `context_dim`, the network also reads contextual embeddings of that size.
        """
        super().__init__()
        self.settings = settings
        encoder_dim, pair_dim = 2 * settings.lstm_width, settings.pair_width
        self.embedding = nn.EmbeddingBag(
            feature_count, settings.embedding_width, mode="sum", padding_idx=ABSENT
        )
        self.embedding_norm = nn.LayerNorm(settings.embedding_width)
        self.layers = nn.ModuleList(
            _BiLSTM(encoder_dim if layer else settings.embedding_width, settings.lstm_width)
            for layer in range(settings.lstm_layers)
        )
        self.as_earlier = nn.Linear(encoder_dim, pair_dim)
        self.as_later = nn.Linear(encoder_dim, pair_dim)
        self.distance = nn.Embedding(MAX_DISTANCE + 1, pair_dim)
        self.pair_layer = nn.Linear(pair_dim, pair_dim)
        self.step_head = nn.Linear(pair_dim, STEP_CLASS_COUNT)
        self.aligned_head = nn.Linear(encoder_dim, 1)

        self.offset_head = nn.Linear(pair_dim, 2 * MAX_OFFSET + 1)
        self.spread_head = nn.Linear(encoder_dim, MAX_SPREAD + 1)
        self.guess_head = nn.Sequential(
            nn.Linear(settings.lstm_width, _WORD_PREDICTION_DIM),
            nn.Linear(_WORD_PREDICTION_DIM, PREDICTED_WORD_COUNT + PREDICTED_SUFFIX_COUNT),
        )
        if context_dim:
            self.context = nn.Linear(context_dim, settings.embedding_width)
        with torch.no_grad():
            self.embedding.weight *= 0.12
            self.distance.weight *= 0.1

    @classmethod
    def from_weights(
        cls, weights: Mapping[str, np.ndarray], feature_count: int, settings: NetworkSettings
    ) -> PairScorer:
        """Build a network from the result of `export_weights`, on a GPU if there is one."""
        # Weight initialization must not advance the caller's random number generator.
        with torch.random.fork_rng(devices=[]):
            network = cls(feature_count, settings, get_context_dim(weights))
        network.load_state_dict(
            {name: torch.tensor(weights[name]) for name in network.state_dict()}
        )
        return network.to(select_device_type()).eval()

    def export_weights(self) -> dict[str, np.ndarray]:
        """Return the weights by their `state_dict` keys, in float32."""
        return {name: value.float().cpu().numpy() for name, value in self.state_dict().items()}

    def forward(self, features: Tensor, contexts: np.ndarray | None = None) -> PairScores:
        """Score a batch from `Featurizer.encode_batch`, and from `pad_embeddings` if required."""
        first_layer, words = self._encode_words(features.transpose(0, 1), contexts)
        pair_positions = get_pair_positions(len(words), words.device)
        pairs = self._compute_pair_states(
            self.as_earlier(words), self.as_later(words), pair_positions
        )
        steps = compute_class_major_logits(self.step_head, pairs)
        return PairScores(
            steps, self.aligned_head(words)[..., 0].float(), pairs, words, first_layer
        )

    @torch.inference_mode()
    def predict_probabilities(
        self, features: Tensor | np.ndarray, contexts: np.ndarray | None = None
    ) -> PairProbabilities:
        """Return the probabilities of `forward`, computed in cache-sized chunks on a CPU."""
        self.eval()
        features = torch.as_tensor(features, device=self.distance.weight.device)
        _, words = self._encode_words(features.transpose(0, 1), contexts)
        projections = self.as_earlier(words), self.as_later(words)
        pair_positions = get_pair_positions(len(words), words.device)
        chunk_size = (
            max(1, CPU_PAIR_CHUNK_SIZE // len(features))
            if words.is_cpu
            else pair_positions.shape[1]
        )
        steps = [
            compute_class_major_logits(
                self.step_head, self._compute_pair_states(*projections, chunk)
            )
            for chunk in pair_positions.split(chunk_size, 1)
        ]
        return PairProbabilities(
            torch.cat(steps, 1).softmax(0).permute(2, 1, 0).contiguous().cpu().numpy(),
            self.aligned_head(words)[..., 0].sigmoid().T.contiguous().cpu().numpy(),
        )

    def _compute_pair_states(
        self, earlier_states: Tensor, later_states: Tensor, pair_positions: Tensor
    ) -> Tensor:
        later, earlier = pair_positions
        left, right = earlier_states.index_select(0, earlier), later_states.index_select(0, later)
        distance = self.distance((later - earlier).clamp(max=MAX_DISTANCE)).to(left.dtype)
        pairs = (left + right).add_(distance[:, None]).relu_()
        mixed = torch.addcmul(pairs, left, right, value=PAIR_PRODUCT_WEIGHT)
        return pairs + self.pair_layer(mixed).relu_()

    def _encode_words(self, features: Tensor, contexts: np.ndarray | None) -> tuple[Tensor, Tensor]:
        position_count, sentence_count, _ = features.shape
        reversal_indices = _compute_reversal_indices(
            (features[..., WORD_FEATURE] == END).int().argmax(0), position_count
        )
        if self.training:
            features = features.clone()
            uniform_samples = torch.rand(position_count, sentence_count, device=features.device)
            features[..., WORD_FEATURE].masked_fill_(
                uniform_samples < self.settings.word_dropout, ABSENT
            )
        embedded = self.embedding(features.reshape(-1, FEATURES_PER_WORD))
        states = self.embedding_norm(embedded).view(position_count, sentence_count, -1)
        if contexts is not None:
            vectors = torch.as_tensor(contexts, device=features.device).transpose(0, 1)
            states = states + self.context(self._apply_dropout(vectors))
        first_layer = states = self.layers[0](self._apply_dropout(states), reversal_indices)
        states = _apply_layer_norm(states)
        for layer in self.layers[1:]:
            states = states + _apply_layer_norm(
                layer(self._apply_dropout(states), reversal_indices)
            )
        return first_layer, self._apply_dropout(states)

    def _apply_dropout(self, states: Tensor) -> Tensor:
        """Apply one dropout mask to all positions of a sentence: sampling is slow on a CPU."""
        if not self.training:
            return states
        return states * nn.functional.dropout(torch.ones_like(states[0]), self.settings.dropout)


def get_pair_positions(position_count: int, device: torch.device) -> Tensor:
    """Return the later and the earlier position of each pair, with shape (2, pairs)."""
    return torch.tril_indices(position_count, position_count, -1, device=device)


def compute_class_major_logits(head: nn.Linear, states: Tensor) -> Tensor:
    """Return `head(states)` with the classes on axis 0, where a small softmax is faster."""
    logits = torch.addmm(head.bias[:, None], head.weight, states.flatten(0, -2).T)
    return logits.float().view(-1, *states.shape[:-1])


class _BiLSTM(nn.Module):
    """A BiLSTM that reverses padded sentences, since packed sequences bypass fast CPU kernels."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.rightwards = nn.LSTM(input_size, hidden_size)
        self.leftwards = nn.LSTM(input_size, hidden_size)

    def forward(self, states: Tensor, reversal_indices: Tensor) -> Tensor:
        def reverse_sentences(rows: Tensor) -> Tensor:
            return rows.flatten(0, 1).index_select(0, reversal_indices).view(rows.shape)

        backward_states = reverse_sentences(self.leftwards(reverse_sentences(states))[0])
        return torch.cat([self.rightwards(states)[0], backward_states], -1)


def _compute_reversal_indices(end_positions: Tensor, position_count: int) -> Tensor:
    """Return indices into flattened (positions, sentences) that reverse each unpadded sentence."""
    position = torch.arange(position_count, device=end_positions.device)[:, None]
    sentence = torch.arange(len(end_positions), device=end_positions.device)
    reversed_position = torch.where(position <= end_positions, end_positions - position, position)
    return (reversed_position * len(end_positions) + sentence).flatten()


def _apply_layer_norm(states: Tensor) -> Tensor:
    return nn.functional.layer_norm(states, states.shape[-1:])
