"""The worker process, which parses and reorders batches of sentences.

It receives its settings, then batches. It replies with lists of results, with an error message if a
batch raised an exception, or with a `ReorderError` if the error is fatal.
"""

import os
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection

from fairseq_reorder.errors import InputError, ReorderError
from fairseq_reorder.runtime.child_processes import exit_with_parent
from fairseq_reorder.runtime.process import tune_gc_for_trees
from fairseq_reorder.syntax.engine.reordering import reorder_tree
from fairseq_reorder.syntax.engine.results import ReorderingResult, Status
from fairseq_reorder.syntax.parsers.protocol import find_parser
from fairseq_reorder.syntax.parsers.treebank_tokens import convert_to_treebank_tokens
from fairseq_reorder.syntax.settings import WorkerSettings
from fairseq_reorder.syntax.trees import (
    assign_word_indices,
    decode_labels,
    parse_sentence_tree,
)
from fairseq_reorder.syntax.tsurgeon.script import Script

Sentence = Sequence[str] | str  # A list of tokens, or a bracketed tree.


_REPLY_INTERVAL_SECONDS = 0.5


class Pipeline:
    """Filters, parses and reorders sentences with the parser and rules in `settings`."""

    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self._script = Script.load(*settings.rule_files)
        self._parser = find_parser(settings.parser)() if settings.parser else None

    def run(self, batch: Sequence[Sentence]) -> Iterator[ReorderingResult]:
        """Yield the result of each sentence. A timeout terminates the process with SIGPROF."""
        limits = self._settings.limits
        unparsed_sentences = [
            sentence
            for sentence in batch
            if not isinstance(sentence, str) and not limits.get_skip_status(sentence)
        ]
        if unparsed_sentences and self._parser is None:
            raise InputError(
                "the input must be trees, because the rules were loaded with parser=None"
            )
        treebank_tokens = list(map(convert_to_treebank_tokens, unparsed_sentences))
        # SIGPROF has no handler, so it terminates the process even inside native code.
        signal.setitimer(signal.ITIMER_PROF, limits.timeout_seconds)
        trees = (
            self._parser.parse(treebank_tokens) if self._parser and treebank_tokens else iter(())
        )
        for sentence in batch:
            signal.setitimer(signal.ITIMER_PROF, limits.timeout_seconds)
            tree, words = (
                parse_sentence_tree(sentence) if isinstance(sentence, str) else (None, sentence)
            )
            if status := limits.get_skip_status(words):
                yield ReorderingResult.create_unchanged(words, status)
                continue
            if tree is None:
                tree = next(trees)
                if tree is None or len(assign_word_indices(tree)) != len(words):
                    yield ReorderingResult.create_unchanged(words, Status.PARSER_FAILED)
                    continue
                decode_labels(tree)
            yield reorder_tree(self._script, tree, words, self._settings.trace)


def main() -> None:
    """Process batches from standard input until the process is killed."""
    requests = Connection(0, writable=False)
    replies = Connection(os.dup(1), readable=False)
    os.dup2(2, 1)  # Redirect stdout, so that parser output cannot corrupt the replies.
    settings, parent_pid = requests.recv()
    exit_with_parent(parent_pid)
    if settings.parser == "spacy":
        # spaCy imports torch if available, which takes seconds. The default model does not use it.
        sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        pipeline = Pipeline(settings)
    except Exception as error:
        is_expected = isinstance(error, ReorderError)
        replies.send(
            error
            if is_expected
            else ReorderError(f"cannot load the parser: {_format_error(error)}")
        )
        return
    tune_gc_for_trees()
    replies.send([])
    while True:
        batch = requests.recv()
        try:
            for results in _group_partial_results(pipeline.run(batch), len(batch)):
                replies.send(results)
        except Exception as error:
            replies.send(error if isinstance(error, ReorderError) else _format_error(error))
        signal.setitimer(signal.ITIMER_PROF, 0)


def _group_partial_results(
    results: Iterator[ReorderingResult], batch_size: int
) -> Iterator[list[ReorderingResult]]:
    """Group `results` into periodic replies, so that a slow batch does not time out."""
    partial_results: list[ReorderingResult] = []
    last_reply_time = time.monotonic()
    for result_count, result in enumerate(results, 1):
        partial_results.append(result)
        if (
            result_count == batch_size
            or time.monotonic() > last_reply_time + _REPLY_INTERVAL_SECONDS
        ):
            yield partial_results
            partial_results, last_reply_time = [], time.monotonic()


def _format_error(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).partition(os.linesep)[0][:200]}"


if __name__ == "__main__":
    main()
