"""The decoder's models, and the names, order and default weights of their features.

Every model that depends on the context is a `SequenceFeature`: it maps the entries of operation
sequences to its own tokens. The search generates each phrase's entries once, and feeds the tokens
to an n-gram automaton or a network, so a new model of either kind needs no change to the kernels.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from fairseq_reorder.errors import InputError
from fairseq_reorder.lm.examples import get_operation_mask
from fairseq_reorder.lm.ngram.automaton import END_TOKEN
from fairseq_reorder.lm.ngram.model import NgramModel
from fairseq_reorder.lm.ngram.operation_model import NO_TOKEN, OperationModel
from fairseq_reorder.phrase_based.features.feed_forward import FeedForwardModel
from fairseq_reorder.phrase_based.features.networks import pack_networks
from fairseq_reorder.phrase_based.features.ngrams import NgramModels, pack_ngram_models
from fairseq_reorder.phrase_based.features.operations import END_ROW
from fairseq_reorder.phrase_based.phrase_table import PhraseTable
from fairseq_reorder.streams.extraction import extract_stream
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.vocabulary import Vocabulary

PHRASE_FEATURES = tuple(f"phrase_{index}" for index in range(4))
REORDERING_FEATURES = tuple(f"reordering_{index}" for index in range(8))
# The values are Moses' initial weights. As there, the word penalty and the distortion are negative.
_STANDARD_WEIGHTS = {
    **dict.fromkeys(PHRASE_FEATURES, 0.2),
    "word_penalty": -1.0,
    "phrase_penalty": 0.2,
    "unknown_words": -100.0,
    "distortion": 0.3,
    **dict.fromkeys(REORDERING_FEATURES, 0.3),
    "language_model": 0.5,
}
_OSM_WEIGHTS = {
    "osm": 0.08,
    "osm_gaps": 0.02,
    "osm_open_gaps": -0.001,
    "osm_gap_width": -0.02,
    "osm_deletions": 0.03,
}
_CLASS_OSM_WEIGHT, _NEURAL_WEIGHT = 0.08, 0.2
_MAX_WEIGHT = 1e9  # Keeps every score finite.


class DecoderModels(NamedTuple):
    """The models of a phrase-based system. The keys of the mappings are feature names."""

    phrase_table: PhraseTable
    language_model: NgramModel
    operation_model: OperationModel | None = None
    class_operation_models: Mapping[str, OperationModel] = {}
    neural_models: Mapping[str, FeedForwardModel] = {}


class SequenceFeature(Protocol):
    """A model of a token sequence that is a function of the operation sequence."""

    def encode_entries(self, sequences: Ragged, vocabulary: Vocabulary) -> np.ndarray:
        """Return the token of each (operation, value) entry, or -1 if it adds none.

        Entry `END_ROW` stands for the end of the sentence.
        """
        ...


@dataclass(frozen=True, eq=False)
class _LanguageModelFeature:
    model: NgramModel

    def encode_entries(self, sequences: Ragged, vocabulary: Vocabulary) -> np.ndarray:
        words = extract_stream(sequences, "lex", "target").values
        is_word = get_operation_mask("lex", "target")[sequences.values[:, 0]]
        tokens = np.full(len(sequences.values), NO_TOKEN, np.int32)
        tokens[is_word] = self.model.map_vocabulary(vocabulary)[words]
        tokens[END_ROW] = END_TOKEN
        return tokens


@dataclass(frozen=True, eq=False)
class _OperationFeature:
    model: OperationModel

    def encode_entries(self, sequences: Ragged, vocabulary: Vocabulary) -> np.ndarray:
        tokens = self.model.encode_operations(sequences, vocabulary)
        tokens[END_ROW] = END_TOKEN
        return tokens


class FeatureSet:
    """The features of `models`, packed for the search. Raises `InputError` if a name repeats."""

    def __init__(self, models: DecoderModels) -> None:
        word_models = {"osm": models.operation_model} if models.operation_model else {}
        self.default_weights = _STANDARD_WEIGHTS | (_OSM_WEIGHTS if word_models else {})
        for names, weight in (
            (models.class_operation_models, _CLASS_OSM_WEIGHT),
            (models.neural_models, _NEURAL_WEIGHT),
        ):
            for name in names:
                if name in self.default_weights or name in _OSM_WEIGHTS:
                    raise InputError(f"the feature name {name!r} is already in use")
                self.default_weights[name] = weight
        operation_models = word_models | dict(models.class_operation_models)
        self.ngram_features: dict[str, SequenceFeature] = {
            "language_model": _LanguageModelFeature(models.language_model),
            **{name: _OperationFeature(model) for name, model in operation_models.items()},
        }
        self.neural_features: dict[str, SequenceFeature] = dict(models.neural_models)
        self.sequence_names = [*self.ngram_features, *self.neural_features]
        self.automata = [models.language_model]
        self.automata += [model.ngram_model for model in operation_models.values()]
        stored_models = [model.stored for model in models.neural_models.values()]
        self.networks = pack_networks(stored_models)
        self.uses_operations = len(self.sequence_names) > 1
        self.uses_orientations = any(model.settings.kind == "lexreo" for model in stored_models)

    @property
    def ngram_models(self) -> NgramModels:
        """The addresses of `automata`. Storing them would make a pickled copy unsafe."""
        return pack_ngram_models(self.automata)

    def check_weights(self, weights: Mapping[str, float]) -> None:
        """Raise `InputError` unless `weights` has exactly one finite value for each feature."""
        if mismatched := sorted(weights.keys() ^ self.default_weights.keys()):
            raise InputError(f"the weights and the features differ in: {', '.join(mismatched)}")
        for name, weight in weights.items():
            if not abs(weight) <= _MAX_WEIGHT:
                raise InputError(f"the weight of {name} ({weight}) must be within ±{_MAX_WEIGHT:g}")
