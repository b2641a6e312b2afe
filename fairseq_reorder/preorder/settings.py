"""The learned preorderer's hyperparameters. Their field names are stored in model files."""

from dataclasses import dataclass, field, replace
from typing import Any

# The maximum number of words that are scored and decoded together.
MAX_CHUNK_LENGTH = 100


@dataclass(frozen=True)
class NetworkSettings:
    """The layer sizes and dropout probabilities of `PairScorer`. Each is also a fairseq flag."""

    embedding_width: int = 96
    lstm_width: int = 96  # For each direction.
    lstm_layers: int = 2
    pair_width: int = 48
    dropout: float = 0.2
    word_dropout: float = 0.2


@dataclass(frozen=True)
class TrainingSettings:
    """The hyperparameters of `train_preorderer`."""

    network: NetworkSettings = field(default_factory=NetworkSettings)
    epochs: int | None = None  # The maximum epoch count. None derives it from the corpus size.
    # Limits the epoch count to the full epochs within this many updates, and at least 1.
    max_updates: int | None = None
    patience: int = 3  # Stop after this many epochs without a lower validation loss.
    batch_words: int = 1500
    learning_rate: float = 1e-2
    weight_decay: float = 0.2
    memory: bool = False  # Store the training sentences, for retrieval and for `has_seen`.
    seed: int = 1

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> TrainingSettings:
        """Build settings from the result of `dataclasses.asdict`."""
        return replace(cls(**stored), network=NetworkSettings(**stored["network"]))
