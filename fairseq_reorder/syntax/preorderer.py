"""Preordering with Tsurgeon rules, in parallel worker processes."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

from fairseq_reorder.errors import InputError
from fairseq_reorder.preorder.protocol import Reordering
from fairseq_reorder.runtime.cpu import get_core_count
from fairseq_reorder.syntax.engine.pool import WorkerPool
from fairseq_reorder.syntax.engine.results import ReorderingResult, Summary
from fairseq_reorder.syntax.engine.worker import Sentence
from fairseq_reorder.syntax.parsers.protocol import DEFAULT_PARSER, find_parser
from fairseq_reorder.syntax.rule_sets import find_rules
from fairseq_reorder.syntax.settings import SentenceLimits, WorkerSettings
from fairseq_reorder.syntax.tsurgeon.script import Script
from fairseq_reorder.text.reader import StrPath


class RulePreorderer:
    """A `Preorderer` that parses each sentence and applies Tsurgeon rules to its tree.

    Workers start on first use, and stop on `close` or when the preorderer is garbage-collected.
    """

    def __init__(self, settings: WorkerSettings, workers: int) -> None:
        self.rule_names = [rule.name for rule in Script.load(*settings.rule_files).rules]
        self.summary = Summary()  # Accumulates over all calls.
        self._pool = WorkerPool(settings, workers)

    @classmethod
    def load(
        cls,
        rules: StrPath | Sequence[StrPath],
        parser: str | None = DEFAULT_PARSER,
        *,
        limits: SentenceLimits | None = None,
        workers: int | None = None,
        trace: bool = False,
    ) -> Self:
        """Load `rules`: a built-in rule set's name, a rule file's path, or a sequence of these.

        If `parser` is None, the input must be trees. `workers` defaults to the core count. With
        `trace`, each result includes the tree and the word order after each rule that fired.
        """
        names = [rules] if isinstance(rules, str | os.PathLike) else rules
        settings = WorkerSettings(
            tuple(map(find_rules, names)), parser, limits or SentenceLimits(), trace
        )
        if parser:
            find_parser(parser)
        return cls(settings, get_core_count(workers))

    def reorder(self, sentences: Iterable[Sequence[str]]) -> Iterator[Reordering]:
        """Return the reordering of each tokenized sentence, in input order."""
        return (result.reordering for result in self.apply_rules(map(list, sentences)))

    def apply_rules(self, sentences: Iterable[Sentence]) -> Iterator[ReorderingResult]:
        """Yield the result of each sentence, which is a list of tokens or a bracketed tree."""
        for result in self._pool.run(sentences):
            self.summary.add(result)
            yield result

    def close(self) -> None:
        """Stop the idle worker processes."""
        self._pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()


def load_rules(
    rules: Sequence[StrPath],
    parser: str | None,
    trees: bool,
    limits: SentenceLimits,
    workers: int | None,
    trace: bool,
) -> RulePreorderer:
    """Load a preorderer for input that is either `trees`, or text for `parser` or the default.

    Raises `InputError` if both `trees` and `parser` are set.
    """
    if trees and parser:
        raise InputError("--trees and --parser are mutually exclusive")
    parser = None if trees else parser or DEFAULT_PARSER
    return RulePreorderer.load(rules, parser, limits=limits, workers=workers, trace=trace)
