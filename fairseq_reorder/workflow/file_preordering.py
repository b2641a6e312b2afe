"""Applies a learned or rule-based preorderer to a stream of sentences, for `preorder apply`.

Importing this module loads neither torch nor fairseq.
"""

import sys
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import tee
from typing import TYPE_CHECKING

from fairseq_reorder.alignment.permutations import format_permutation
from fairseq_reorder.preorder.protocol import Preorderer, Reordering
from fairseq_reorder.runtime.progress import show_progress
from fairseq_reorder.syntax.engine.trace_formatting import format_trace
from fairseq_reorder.text.reader import StrPath
from fairseq_reorder.text.writer import open_output

if TYPE_CHECKING:
    from fairseq_reorder.syntax.preorderer import RulePreorderer
    from fairseq_reorder.text.tokenizer import TokenizerVersion

# The words of a sentence in source order, and their reordering.
type ReorderedSentence = tuple[Sequence[str], Reordering]


def load_learned_model(
    path: str, threads: int | None = None, encoder: str | None = None
) -> tuple[Preorderer, TokenizerVersion]:
    """Load a model file or a fairseq checkpoint, with the tokenizer version for its raw input.

    `encoder` is the new location of the model's encoder directory.
    """
    from fairseq_reorder.plugins.preorderers import load_preorderer
    from fairseq_reorder.preorder.learned import LearnedPreorderer

    preorderer = load_preorderer(path) if zipfile.is_zipfile(path) else LearnedPreorderer.load(path)
    assert isinstance(preorderer, LearnedPreorderer)
    preorderer.thread_count = threads
    if encoder:
        preorderer.relocate_encoder(encoder)
    # A model file of format version 1 was trained on the tokens of tokenizer version 1.
    return preorderer, 1 if preorderer.format_version == 1 else 2


def reorder_with_model(
    preorderer: Preorderer, sentences: Iterable[Sequence[str]]
) -> Iterator[ReorderedSentence]:
    """Yield each tokenized sentence with its reordering, iterating over `sentences` once."""
    model_input, source_words = tee(map(list, sentences))
    return zip(source_words, preorderer.reorder(model_input), strict=True)


def reorder_with_rules(
    preorderer: RulePreorderer, sentences: Iterable[list[str] | str], *, print_traces: bool = False
) -> Iterator[ReorderedSentence]:
    """Yield the words and the reordering of each token list or bracketed tree in `sentences`.

    Prints a summary to standard error at the end, and each rule trace if `print_traces` is true.
    """
    for sentence_number, result in enumerate(preorderer.apply_rules(sentences), 1):
        if print_traces:
            lines = format_trace(sentence_number, result, preorderer.rule_names)
            print(*lines, sep="\n", file=sys.stderr)
        yield result.words, result.reordering
    print(preorderer.summary, file=sys.stderr)


def write_reordered_sentences(
    sentences: Iterable[ReorderedSentence], output: StrPath | None, *, as_indices: bool = False
) -> None:
    """Write one line per sentence to `output`, or to standard output if it is None.

    A line holds the reordered words, or their source indices if `as_indices` is true.
    """
    with open_output(output) as file, show_progress("Preordering") as advance:
        for words, reordering in sentences:
            if as_indices:
                file.write(f"{format_permutation(reordering.permutation)}\n")
            else:
                file.write(f"{' '.join(reordering.apply(words))}\n")
            advance(1)
