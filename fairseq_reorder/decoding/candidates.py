"""Translation candidates, their feature scores and their ranking."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

# Feature names follow Moses. n-best lists and `rescoring_weights` store the first.
MODEL_FEATURE = "Translator0"  # The translation model's log-probability.
COVERAGE_FEATURE = "Coverage0"
PLACEHOLDER_FEATURE = "Placeholder0"  # The penalty for missing and excess placeholders.


class Candidate(NamedTuple):
    """A translation of one sentence, as words."""

    tokens: list[str]
    features: Mapping[str, float] = {MODEL_FEATURE: 0.0}  # Weighted scores; higher is better.
    length: int = 1  # For length normalization. A neural engine counts subwords, tags and EOS.
    joined: Sequence[bool] = ()  # Whether each token follows the previous one without a space.

    def compute_score(self, length_penalty: float) -> float:
        """Return the length-normalized sum of the feature scores."""
        return normalize_score(sum(self.features.values()), self.length, length_penalty)

    def get_model_features(self) -> dict[str, float]:
        """Return the features for n-best lists, which omit coverage and the placeholder penalty."""
        omitted_names = COVERAGE_FEATURE, PLACEHOLDER_FEATURE
        return {name: score for name, score in self.features.items() if name not in omitted_names}


class Translation(NamedTuple):
    """The result of translating one line."""

    source: list[str]  # The source tokens, in their original order.
    stream: list[str]  # The engine's input.
    candidates: list[Candidate]  # By descending score.


def normalize_score(score: float, length: int, length_penalty: float) -> float:
    """Apply fairseq's length normalization to `score`."""
    return score / length**length_penalty


def rank_candidates(candidates: Iterable[Candidate], length_penalty: float) -> list[Candidate]:
    """Sort `candidates` by descending score. Ties keep their order."""
    return sorted(candidates, key=lambda candidate: -candidate.compute_score(length_penalty))
