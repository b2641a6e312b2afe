"""The pair scorer's inference in NumPy, which saves the seconds that importing torch takes."""

from collections.abc import Mapping

import numpy as np

from fairseq_reorder.preorder.features import ABSENT, END, WORD_FEATURE
from fairseq_reorder.preorder.pair_layout import (
    CPU_PAIR_CHUNK_SIZE,
    MAX_DISTANCE,
    PAIR_PRODUCT_WEIGHT,
    STEP_CLASS_COUNT,
    PairProbabilities,
)
from fairseq_reorder.preorder.settings import NetworkSettings

_DIRECTIONS = "rightwards", "leftwards"
_LAYER_NORM_EPSILON = 1e-5


class NumpyPairScorer:
    """Computes the probabilities of `PairScorer` from its `state_dict`, given as `weights`.

    Raises `KeyError` or `ValueError` if `weights` does not match `feature_count` and `settings`.
    """

    def __init__(
        self, weights: Mapping[str, np.ndarray], feature_count: int, settings: NetworkSettings
    ) -> None:
        self.settings = settings
        self._weights = {name: array.astype(np.float32) for name, array in weights.items()}
        for name, shape in _get_weight_shapes(
            feature_count, settings, get_context_dim(weights)
        ).items():
            if self._weights[name].shape != shape:
                raise ValueError(f"{name} has shape {self._weights[name].shape}, not {shape}")
        self._embedding = self._weights["embedding.weight"].copy()
        self._embedding[ABSENT] = 0
        self._layers = [
            _BiLSTM(self._weights, f"layers.{layer}") for layer in range(settings.lstm_layers)
        ]

    def export_weights(self) -> dict[str, np.ndarray]:
        """Return the weights by their `state_dict` keys."""
        return self._weights

    def predict_probabilities(
        self, features: np.ndarray, contexts: np.ndarray | None = None
    ) -> PairProbabilities:
        """Return the probabilities of a batch from `pad_features` and `pad_embeddings`."""
        words = self._encode_words(np.asarray(features).transpose(1, 0, 2), contexts)
        earlier_states = self._apply_linear("as_earlier", words)
        later_states = self._apply_linear("as_later", words)
        later, earlier = np.tril_indices(len(words), -1)
        distances = self._weights["distance.weight"][np.minimum(later - earlier, MAX_DISTANCE)]
        # The classes are on axis 0, where the softmax reduces over contiguous rows.
        logits = np.empty((STEP_CLASS_COUNT, len(later), len(features)), np.float32)
        chunk_size = max(1, CPU_PAIR_CHUNK_SIZE // len(features))
        for start in range(0, len(later), chunk_size):
            chunk = slice(start, start + chunk_size)
            logits[:, chunk] = self._compute_step_logits(
                earlier_states[earlier[chunk]], later_states[later[chunk]], distances[chunk]
            )
        steps = np.exp(logits - logits.max(0))
        steps /= steps.sum(0)
        aligned = 0.5 + 0.5 * np.tanh(0.5 * self._apply_linear("aligned_head", words)[..., 0])
        return PairProbabilities(np.ascontiguousarray(steps.T), np.ascontiguousarray(aligned.T))

    def _compute_step_logits(
        self, left: np.ndarray, right: np.ndarray, distances: np.ndarray
    ) -> np.ndarray:
        """Return the logits as (classes, pairs, sentences). `left` is overwritten."""
        pairs = left + right
        pairs += distances[:, None]
        np.maximum(pairs, 0, out=pairs)
        left *= right
        left *= PAIR_PRODUCT_WEIGHT
        left += pairs
        hidden = self._apply_linear("pair_layer", left)
        pairs += np.maximum(hidden, 0, out=hidden)
        logits = self._weights["step_head.weight"] @ pairs.reshape(-1, pairs.shape[-1]).T
        return (logits + self._weights["step_head.bias"][:, None]).reshape(-1, *pairs.shape[:2])

    def _encode_words(self, features: np.ndarray, contexts: np.ndarray | None) -> np.ndarray:
        end_positions = (features[..., WORD_FEATURE] == END).argmax(0)
        position = np.arange(len(features))[:, None]
        reversed_positions = np.where(position <= end_positions, end_positions - position, position)
        states = _apply_layer_norm(self._embedding[features.transpose(2, 0, 1)].sum(0))
        states *= self._weights["embedding_norm.weight"]
        states += self._weights["embedding_norm.bias"]
        if contexts is not None:
            states += self._apply_linear("context", contexts).transpose(1, 0, 2)
        for index, layer in enumerate(self._layers):
            outputs = _apply_layer_norm(layer.compute_states(states, reversed_positions))
            states = states + outputs if index else outputs
        return states

    def _apply_linear(self, name: str, inputs: np.ndarray) -> np.ndarray:
        outputs = inputs.reshape(-1, inputs.shape[-1]) @ self._weights[f"{name}.weight"].T
        outputs += self._weights[f"{name}.bias"]
        return outputs.reshape(*inputs.shape[:-1], -1)


class _BiLSTM:
    """Runs both directions together. Each weight has the axes (gate, direction, input, output)."""

    def __init__(self, weights: Mapping[str, np.ndarray], prefix: str) -> None:
        def stack_gates(name: str) -> np.ndarray:
            stacked = np.stack([weights[f"{prefix}.{side}.{name}_l0"] for side in _DIRECTIONS])
            gates = stacked.reshape(2, 4, stacked.shape[1] // 4, -1).transpose(1, 0, 3, 2)
            gates = np.ascontiguousarray(gates[[0, 1, 3, 2]])  # Input, forget, output, cell.
            gates[:3] *= 0.5  # sigmoid(x) = (1 + tanh(x / 2)) / 2, so one tanh serves all gates.
            return gates

        self._input_weight, self._hidden_weight = stack_gates("weight_ih"), stack_gates("weight_hh")
        self._bias = stack_gates("bias_ih") + stack_gates("bias_hh")

    def compute_states(self, inputs: np.ndarray, reversed_positions: np.ndarray) -> np.ndarray:
        """Return the forward and backward states of `inputs`, with positions on axis 0."""
        sentences = np.arange(inputs.shape[1])
        directed_inputs = np.stack([inputs, inputs[reversed_positions, sentences]], 1)
        states = np.empty((*directed_inputs.shape[:3], self._bias.shape[-1]), np.float32)
        cell = np.zeros_like(states[0])
        for position, step_inputs in enumerate(directed_inputs):
            gates = step_inputs @ self._input_weight
            gates += self._bias
            if position:
                gates += states[position - 1] @ self._hidden_weight
            np.tanh(gates, out=gates)
            gates[:3] *= 0.5
            gates[:3] += 0.5
            input_gate, forget_gate, output_gate, candidate = gates
            cell *= forget_gate
            cell += input_gate * candidate
            np.multiply(output_gate, np.tanh(cell), out=states[position])
        return np.concatenate([states[:, 0], states[reversed_positions, 1, sentences]], -1)


def _apply_layer_norm(states: np.ndarray) -> np.ndarray:
    """Normalize the last axis of `states` in place."""
    states -= states.mean(-1, keepdims=True)
    variance = np.vecdot(states, states)[..., None] / states.shape[-1]
    states /= np.sqrt(variance + _LAYER_NORM_EPSILON)
    return states


def get_context_dim(weights: Mapping[str, np.ndarray]) -> int:
    """Return the size of the contextual embeddings that a network with `weights` reads, or 0."""
    return weights["context.weight"].shape[-1] if "context.weight" in weights else 0


def _get_weight_shapes(
    feature_count: int, settings: NetworkSettings, context_dim: int
) -> dict[str, tuple[int, ...]]:
    """Return the shape of each weight that inference reads."""
    embed_dim, lstm_dim = settings.embedding_width, settings.lstm_width
    pair_dim = settings.pair_width
    shapes: dict[str, tuple[int, ...]] = {
        "embedding.weight": (feature_count, embed_dim),
        "embedding_norm.weight": (embed_dim,),
        "embedding_norm.bias": (embed_dim,),
        "distance.weight": (MAX_DISTANCE + 1, pair_dim),
    }
    linear_shapes = {
        "as_earlier.{}": (pair_dim, 2 * lstm_dim),
        "as_later.{}": (pair_dim, 2 * lstm_dim),
        "pair_layer.{}": (pair_dim, pair_dim),
        "step_head.{}": (STEP_CLASS_COUNT, pair_dim),
        "aligned_head.{}": (1, 2 * lstm_dim),
    }
    if context_dim:
        linear_shapes["context.{}"] = embed_dim, context_dim
    for layer in range(max(settings.lstm_layers, 1)):
        for side in _DIRECTIONS:
            input_dim = 2 * lstm_dim if layer else embed_dim
            linear_shapes[f"layers.{layer}.{side}.{{}}_ih_l0"] = 4 * lstm_dim, input_dim
            linear_shapes[f"layers.{layer}.{side}.{{}}_hh_l0"] = 4 * lstm_dim, lstm_dim
    for template, shape in linear_shapes.items():
        shapes |= {template.format("weight"): shape, template.format("bias"): shape[:1]}
    return shapes
