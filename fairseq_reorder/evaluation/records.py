"""The JSON schema of a comparison of translation systems. This module does not import numba."""

import re
from collections.abc import Collection, Sequence
from typing import Literal

from pydantic import BaseModel

from fairseq_reorder.errors import InputError

FORMAT_VERSION = 2
MAIN_METRIC = "BLEU"  # The default metric of the verdict.
LOWER_IS_BETTER = {"TER"}
SIGNIFICANCE_LEVEL = 0.05
MIN_SEED_COUNT = 3
WHITESPACE_CHRF = "chrF with spaces"
METRIC_NAMES = ("BLEU", "chrF", "TER", "RIBES", "word F")  # Computed for every language.
BUILT_IN_METRICS = (*METRIC_NAMES, WHITESPACE_CHRF)


def normalize_metric_name(name: str) -> str:
    """Return `name` without case, spaces, hyphens and underscores."""
    return re.sub(r"[ _-]", "", name).casefold()


def resolve_metric_name(name: str, available: Collection[str] = METRIC_NAMES) -> str:
    """Return the metric in `available` that `name` denotes, or raise `InputError`."""
    for metric in available:
        if normalize_metric_name(metric) == normalize_metric_name(name):
            return metric
    raise InputError(f"unknown metric {name!r}; expected one of {', '.join(available)}")


def choose_decimals(metric: str, systems: Sequence[SystemScores]) -> int:
    """Choose the display precision of `metric`: 1 decimal, or more for small external scores."""
    if metric in BUILT_IN_METRICS:
        return 1
    return 4 if all(abs(system.scores[metric].mean) <= 2 for system in systems) else 2


class Gain(BaseModel):
    """A system's score minus the baseline's, with its 95% confidence interval and p-values."""

    mean: float
    low: float
    high: float
    p_value: float
    corrected_p_value: float

    @property
    def is_significant(self) -> bool:
        """Whether the Holm-corrected p-value is below `SIGNIFICANCE_LEVEL`."""
        return self.corrected_p_value < SIGNIFICANCE_LEVEL


class GainAttribution(BaseModel):
    """The BLEU gain of `recommended` over `baseline`, and the two differences that sum to it."""

    total: Gain
    word_order: Gain  # recommended - control
    auxiliary_loss: Gain  # control - baseline


class Score(BaseModel):
    """One metric's mean over seeds, its 95% confidence interval, and each seed's score."""

    mean: float
    low: float
    high: float
    runs: list[float]
    deviation: float | None  # The standard deviation of two or more runs.
    gain: Gain | None = None


class SystemScores(BaseModel):
    """One system's scores by metric name. `runs` is the number of training seeds."""

    name: str
    oracle: bool
    runs: int
    brevity_penalty: float
    scores: dict[str, Score]

    @property
    def label(self) -> str:
        """The display name, which marks oracle systems."""
        return f"{self.name} (oracle)" if self.oracle else self.name

    @property
    def primary_score(self) -> Score:
        """The score for `MAIN_METRIC`."""
        return self.scores[MAIN_METRIC]


class Verdict(BaseModel):
    """The summary of a comparison: which systems differ significantly from the baseline."""

    sentence: str
    caveats: list[str]
    compares: Literal["methods", "single runs"]
    better: list[str]  # Non-oracle systems significantly better than the baseline, best first.
    worse: list[str]


class Comparison(BaseModel):
    """The scores, significance tests and metric signatures of a set of systems."""

    format: Literal["fairseq-reorder results"] = "fairseq-reorder results"
    version: int = FORMAT_VERSION
    verdict: Verdict
    baseline: str | None
    sentences: int
    resamples: int
    seed: int
    signatures: dict[str, str]
    systems: Sequence[SystemScores]
    metric: str = MAIN_METRIC  # The metric of the verdict.
    lower_is_better: list[str] = sorted(LOWER_IS_BETTER)

    def get_decimals(self, metric: str) -> int:
        """Return the number of decimals with which `metric` is displayed."""
        return choose_decimals(metric, self.systems)
