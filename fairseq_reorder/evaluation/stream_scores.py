"""Score a preorderer's output against the reference streams."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairseq_reorder.alignment.ranks import TargetRanks
from fairseq_reorder.evaluation.order_scores import score_orders
from fairseq_reorder.evaluation.translation_scores import compute_bleu, compute_bleu_statistics
from fairseq_reorder.text.escaping import strip_tags
from fairseq_reorder.text.vocabulary import Vocabulary


class StreamScores(NamedTuple):
    """BLEU and word order scores of a preorderer's output. The fields are JSON keys."""

    bleu: float  # Including tags.
    word_bleu: float  # Excluding tags.
    tau: float | None  # Over the lines that are permutations; None if no line can be scored.
    frs: float | None
    intact: float  # The fraction of lines that are permutations of their source.
    unchanged_tau: float | None  # Of the source order, on the same sentences as `tau`.


def score_streams(
    lines: Sequence[str],
    reference_lines: Sequence[str],
    sources: Sequence[str],
    ranks: TargetRanks,
    *,
    allow_insertions: bool = False,
) -> StreamScores:
    """Score a preorderer's output `lines`. `allow_insertions` is for rules, which add words."""
    words, reference_words = _strip_line_tags(lines), _strip_line_tags(reference_lines)
    candidates = (
        find_permutation(line.split(), source.split(), allow_insertions=allow_insertions)
        for line, source in zip(words, sources, strict=True)
    )
    permutations = {row: order for row, order in enumerate(candidates) if order is not None}
    rows = np.fromiter(permutations, np.int64)
    reference = TargetRanks(ranks.ranks.take(rows), ranks.comparable[rows])
    order_scores = score_orders(reference, list(permutations.values()))
    return StreamScores(
        _compute_corpus_bleu(lines, reference_lines),
        _compute_corpus_bleu(words, reference_words),
        order_scores.tau if order_scores.scored_count else None,
        order_scores.frs if order_scores.scored_count else None,
        len(permutations) / len(lines),
        score_orders(reference).tau if order_scores.scored_count else None,
    )


def find_permutation(
    output: Sequence[str], source: Sequence[str], *, allow_insertions: bool = False
) -> list[int] | None:
    """Return the source index of each output word, or None if `output` is not a permutation.

    Equal words keep their order. With `allow_insertions`, additional output words are skipped.
    """
    indices: defaultdict[str, deque[int]] = defaultdict(deque)
    for index, word in enumerate(source):
        indices[word].append(index)
    permutation = [indices[word].popleft() for word in output if indices[word]]
    is_complete = len(permutation) == len(source)
    return permutation if is_complete and (allow_insertions or len(output) == len(source)) else None


def _strip_line_tags(lines: Sequence[str]) -> list[str]:
    return [strip_tags(line) if "<" in line else line for line in lines]


def _compute_corpus_bleu(lines: Sequence[str], reference_lines: Sequence[str]) -> float:
    vocabulary = Vocabulary()
    return float(
        compute_bleu(
            compute_bleu_statistics(
                vocabulary.encode(lines), vocabulary.encode(reference_lines)
            ).sum(0)
        )
    )
