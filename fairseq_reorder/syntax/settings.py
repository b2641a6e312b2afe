"""The settings of rule-based preordering."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fairseq_reorder.errors import InputError
from fairseq_reorder.syntax.engine.results import Status

_QUOTES = "\"'`“”‘’"


@dataclass(frozen=True)
class SentenceLimits:
    """Limits on the sentences to reorder. A sentence outside them keeps its order."""

    min_words: int = 1
    max_words: int = 100
    max_symbol_fraction: float = 0.5  # Quotation marks do not count as symbols.
    timeout_seconds: float = 10  # CPU time per sentence.

    def __post_init__(self) -> None:
        if self.min_words > self.max_words:
            raise InputError(
                f"--min-words ({self.min_words}) must not exceed --max-words ({self.max_words})"
            )
        if not 0 < self.timeout_seconds <= 86_400:
            raise InputError(
                f"--timeout ({self.timeout_seconds:g}) must be above 0 and at most 86400 seconds"
            )

    def get_skip_status(self, words: Sequence[str]) -> Status | None:
        """Return the status for the limit that `words` violates, or None if it violates none."""
        if not max(self.min_words, 1) <= len(words) <= self.max_words:
            return Status.LENGTH
        non_alphanumeric = [word for word in words if not word.isalnum() and word.strip(_QUOTES)]
        symbol_count = sum(not any(map(str.isalnum, word)) for word in non_alphanumeric)
        return Status.SYMBOLS if symbol_count > self.max_symbol_fraction * len(words) else None


@dataclass(frozen=True)
class WorkerSettings:
    """The settings that are sent to each worker process at startup."""

    rule_files: tuple[Path, ...]
    parser: str | None  # None if the input is trees.
    limits: SentenceLimits
    trace: bool
