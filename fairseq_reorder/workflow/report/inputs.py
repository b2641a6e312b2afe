"""The data about each trained system that an experiment passes to the report."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from fairseq_reorder.evaluation.records import MAIN_METRIC

# The values are stored in results.json.
ModelRole = Literal["translator", "stage 1"]
StreamName = Literal["baseline", "lex", "lexreo", "osm"]
Setting = bool | int | float | str


@dataclass(frozen=True)
class CurvePoint:
    """A point of a learning curve. Perplexities are per target subword, including tags."""

    update: int
    train_perplexity: float | None
    valid_perplexity: float | None


@dataclass(frozen=True)
class Environment:
    """The machine and package versions with which a step ran. The fields are JSON keys."""

    cpu: str
    threads: int
    versions: dict[str, str]


@dataclass(frozen=True)
class TrainingSetup:
    """How fairseq-train trained a model. The fields are JSON keys. None means not recorded."""

    architecture: str
    parameters: int | None
    flags: dict[str, Setting]  # The model's dimensions and the training recipe.
    precision: str | None
    gpus: list[str]  # The device name of each process. Empty on a CPU.
    processes: int | None
    environment: Environment | None
    # The update count of the selected checkpoint, or of each averaged checkpoint.
    checkpoint_updates: tuple[int, ...] = ()


@dataclass(frozen=True)
class TrainedModel:
    """The training totals and learning curve of one model. The fields are JSON keys."""

    role: ModelRole
    updates: int | None
    seconds: float
    valid_perplexity: float | None
    curve: list[CurvePoint]  # Empty for the learned preorderer.
    setup: TrainingSetup | None = None  # None unless fairseq trained the model.
    # The settings of a phrase-based model, grouped by their label in the methods section.
    phrase_settings: dict[str, dict[str, Setting]] | None = None


@dataclass(frozen=True)
class SystemRun:
    """One system, trained with one seed."""

    name: str
    seed: int
    description: str
    oracle: bool  # Whether its input derives from the reference.
    translations: Path  # Of the test set.
    stream: StreamName
    preordered: Path | None  # The translation model's input stream for the test set.
    models: list[TrainedModel]
    preordering_seconds: float  # For the test set.
    decoding_seconds: float  # For the test set.
    corpus_preordering_seconds: float  # For the training text, by rules.
    inserts_words: bool = False  # Rules may add words to `preordered`.
    decoding: dict[str, Setting] | None = None  # The search settings for the test set.


@dataclass(frozen=True)
class TestSetInfo:
    """A named test set, which is `line_count` consecutive lines of the `test` split."""

    __test__ = False  # Prevents collection by pytest.

    name: str
    line_count: int
    extra_references: tuple[str, ...] = ()  # Paths of files with `line_count` lines each.


@dataclass(frozen=True)
class ScoringOptions:
    """The test sets and metrics of a report."""

    test_sets: Sequence[TestSetInfo] = ()  # In line order. Empty means one set with one reference.
    metric: str = MAIN_METRIC  # The metric of the verdict.
    # Paths by metric name and system name, with one file for each seed in ascending order.
    sentence_scores: Mapping[str, Mapping[str, Sequence[str]]] = field(default_factory=dict)
    lower_is_better: Collection[str] = ()  # The keys of `sentence_scores` that measure errors.
