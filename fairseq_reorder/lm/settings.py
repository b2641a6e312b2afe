"""The hyperparameters of a reordering model."""

from dataclasses import dataclass

from fairseq_reorder.errors import InputError
from fairseq_reorder.streams.tags import STREAM_KINDS, StreamKind


@dataclass(frozen=True)
class ModelSettings:
    """The hyperparameters of a reordering model. Invalid values raise `InputError`.

    The defaults up to `epochs` follow Durrani & Dalvi (2017). The class and field names are stored
    in model files and checkpoint fingerprints, so they must not change.
    """

    kind: StreamKind = "osm"
    target_context: int = 6
    source_window: int = 7
    embedding_width: int = 150
    hidden_width: int = 750
    source_vocabulary: int = 20_000
    target_vocabulary: int = 40_000
    noise_samples: int = 100
    batch_size: int = 1000
    epochs: int = 25
    patience: int = 2  # Stop after this many epochs without a lower held-out perplexity.
    min_count: int = 2  # Rarer words are mapped to the unknown word, which trains its embedding.
    dropout: float = 0.3
    learning_rate: float = 0.001
    lowercase: bool = False
    reverse: bool = False  # Whether to predict the source from the target.
    seed: int = 1

    def __post_init__(self) -> None:
        if self.kind not in STREAM_KINDS:
            raise InputError(f"invalid kind {self.kind!r}; expected osm, lexreo or lex")
        if not 0 <= self.dropout < 1:
            raise InputError(f"dropout ({self.dropout}) must be at least 0 and less than 1")
        for name, value in vars(self).items():
            if name not in ("kind", "dropout", "lowercase", "reverse", "seed") and not value > 0:
                raise InputError(f"{name} ({value}) must be greater than 0")

    @property
    def name(self) -> str:
        """The stream kind and direction, which name the model's rescoring feature."""
        return f"{self.kind}-reverse" if self.reverse else self.kind
