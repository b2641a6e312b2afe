"""The result of reordering a sentence, and a summary of many results."""

from collections import Counter
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from fairseq_reorder.preorder.protocol import Reordering


class Status(Enum):
    """Whether a sentence was reordered, skipped or failed. The values appear in the summary."""

    REORDERED = "reordered"
    IN_ORDER = "already in order"
    LENGTH = "outside the length limits"
    SYMBOLS = "mostly symbols"
    PARSER_FAILED = "parser failed"
    RULE_FAILED = "rule failed"
    CLAUSE_SPLIT = "move out of a clause"
    CRASHED = "crashed"
    TIMED_OUT = "timed out"


class RuleApplication(NamedTuple):
    """A rule that fired, and the word order after it was applied."""

    rule_index: int  # In `Script.rules`.
    firing_count: int
    reordering: Reordering | None  # None if a word is missing or duplicated.


class ReorderingResult(NamedTuple):
    """The reordering and status of one sentence."""

    words: Sequence[str]
    reordering: Reordering
    status: Status
    reason: str = ""  # The error message, if the sentence failed.
    # Only when tracing:
    tree: str = ""
    steps: Sequence[RuleApplication] = ()

    @classmethod
    def create_unchanged(
        cls, words: Sequence[str], status: Status, reason: str = ""
    ) -> ReorderingResult:
        """Return a result that keeps `words` in their original order."""
        return cls(words, Reordering(list(range(len(words)))), status, reason)


class Summary:
    """Counts results by status, and records the first sentence number for each failure reason."""

    _MAX_REASONS = 10

    def __init__(self) -> None:
        self.counts: Counter[Status] = Counter()
        self._first_failures: dict[str, int] = {}

    def add(self, result: ReorderingResult) -> None:
        """Count `result` as the next sentence."""
        self.counts[result.status] += 1
        if result.reason and len(self._first_failures) < self._MAX_REASONS:
            self._first_failures.setdefault(result.reason, self.counts.total())

    def __str__(self) -> str:
        counts = ", ".join(f"{self.counts[status]} {status.value}" for status in Status)
        lines = [f"{self.counts.total()} sentences: {counts}"]
        lines += [
            f"first in sentence {sentence_number}: {reason}"
            for reason, sentence_number in self._first_failures.items()
        ]
        return "\n".join(lines)
