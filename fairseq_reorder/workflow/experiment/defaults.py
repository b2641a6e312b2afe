"""Default hyperparameters, as functions of the corpus size and the device."""

from typing import Any, NamedTuple

from fairseq_reorder.runtime.cpu import get_core_count
from fairseq_reorder.text.bpe import get_default_merge_count
from fairseq_reorder.workflow.experiment.corpus_size import CorpusSize

_DEFAULT_EPOCHS = 20  # For an architecture that has no row in the table.
_MAX_WEIGHT_DECAY, _DECAY_TIMES_UPDATES, _MAX_DECAY_TIMESCALE_EPOCHS = 0.2, 300, 8
_OVERFIT_MAX_SUBWORDS, _OVERFIT_MIN_EPOCHS = 350_000, 16
_MIN_UPDATES, _MAX_CPU_UPDATES, _MAX_GPU_UPDATES = 1000, 20_000, 100_000


class TrainingDefaults(NamedTuple):
    """One row of `TRAINING_DEFAULTS`. None keeps the architecture's default."""

    min_pairs: int
    architecture: str
    epochs: float
    max_tokens: int | None = None
    dropout: float | None = None
    flags: dict[str, Any] = {}  # noqa: RUF012  # Extra flags of fairseq-train, without dashes.


# By device. The last row whose `min_pairs` the training corpus reaches applies.
TRAINING_DEFAULTS = {
    "cpu": [TrainingDefaults(0, "reorder_muon", 20)],
    "gpu": [
        TrainingDefaults(0, "reorder_muon", 20, None, None, {}),
        TrainingDefaults(10_000, "reorder_medium", 20, None, None, {}),
        TrainingDefaults(100_000, "reorder_large", 20, None, None, {}),
    ],
}


def get_training_defaults(
    corpus: CorpusSize, gpu: bool, architecture: str | None = None
) -> TrainingDefaults:
    """Return the row of `TRAINING_DEFAULTS` for a corpus and a device.

    Given the user's `architecture`, only rows with that architecture are considered.
    """
    rows = TRAINING_DEFAULTS["gpu" if gpu else "cpu"]
    if architecture:
        rows = [row for row in rows if row.architecture == architecture]
        if not rows:
            return TrainingDefaults(0, architecture, _DEFAULT_EPOCHS)
    return next((row for row in reversed(rows) if corpus.pairs >= row.min_pairs), rows[0])


def get_default_experiment_merge_count(corpus: CorpusSize) -> int:
    """Return about twice the default of `prepare`.

    With a fixed number of updates, shorter subword sequences give better results.
    """
    return get_default_merge_count(8 * corpus.subwords)


def get_default_weight_decay(updates: int, epochs: float) -> float:
    """Return the weight decay for Muon.

    Its timescale is a fixed fraction of `updates`, limited to `_MAX_DECAY_TIMESCALE_EPOCHS`.
    """
    decay = _DECAY_TIMES_UPDATES / updates * max(epochs / _MAX_DECAY_TIMESCALE_EPOCHS, 1)
    return round(min(decay, _MAX_WEIGHT_DECAY), 4)


def is_overfitting_expected(corpus: CorpusSize, epochs: float) -> bool:
    """Return whether `reorder_muon` would overfit. Higher dropout helps only in that case."""
    return corpus.subwords <= _OVERFIT_MAX_SUBWORDS and epochs >= _OVERFIT_MIN_EPOCHS


def get_default_max_updates(
    corpus: CorpusSize, batch_subwords: int, epochs: float, gpu: bool
) -> int:
    """Convert `epochs` to a number of batches, clamped to the limits for the device."""
    updates = round(epochs * corpus.subwords / batch_subwords, -2)
    max_updates = _MAX_GPU_UPDATES if gpu else _MAX_CPU_UPDATES
    return int(min(max(updates, _MIN_UPDATES), max_updates))


def get_default_thread_count(gpu: bool) -> int:
    """Return the thread count of a training process.

    Small models use cores more efficiently as parallel jobs. The count must not depend on the
    experiment's other systems, because it affects the floating-point results.
    """
    return min(max(get_core_count() // 2, 1), 2 if gpu else 4)
