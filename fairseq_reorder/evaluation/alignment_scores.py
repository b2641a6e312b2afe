"""Score word alignments against gold alignments: precision, recall and AER (Och and Ney 2003)."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from fairseq_reorder.alignment.links import GoldLinks, parse_gold_links
from fairseq_reorder.errors import InputError
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.reader import STANDARD_STREAM, StrPath, get_display_name, read_lines

_MIN_LINKS_TO_INFER_BASE = 10


class LinkScores(NamedTuple):
    """Micro-averaged alignment scores in percent, and link counts. The fields are JSON keys."""

    aer: float
    precision: float
    recall: float
    pairs: int
    links: int
    sure: int
    possible: int  # Includes the sure links.


def score_links(links: Ragged, gold: GoldLinks) -> LinkScores:
    """Compute the alignment error rate, precision and recall of `links` against `gold`.

    Raises `InputError` if their sentence counts differ or `gold` has no sure links.
    """
    if len(links) != len(gold.sure):
        raise InputError(f"links has {len(links)} sentence pairs, but gold has {len(gold.sure)}")
    link_count, sure_count = len(links.values), len(gold.sure.values)
    if not sure_count:
        raise InputError("the gold alignments have no sure links, so recall and AER are undefined")
    sure_hits, possible_hits = (
        _count_common_links(links, gold.sure),
        _count_common_links(links, gold.possible),
    )
    return LinkScores(
        aer=100 - 100 * (sure_hits + possible_hits) / (link_count + sure_count),
        precision=100 * possible_hits / max(link_count, 1),
        recall=100 * sure_hits / sure_count,
        pairs=len(links),
        links=link_count,
        sure=sure_count,
        possible=len(gold.possible.values),
    )


def score_link_files(links: StrPath, gold: StrPath, *, one_based: bool | None = None) -> LinkScores:
    """Score the zero-based alignment file `links` against the file `gold`.

    `gold` may cover only the first lines of `links`. `one_based` is the index base of `gold`; None
    means zero-based. Raises `InputError` if the files appear to be swapped, to have opposite
    alignment directions, or to use another index base.
    """
    if links == gold == STANDARD_STREAM:
        raise InputError("only one of LINKS and GOLD can be standard input")
    links_name, gold_name = get_display_name(links), get_display_name(gold)
    gold_lines = list(read_lines(gold))
    if any("\r" in line.strip() for line in gold_lines):  # The file would be read as one line.
        raise InputError(f"{gold_name} uses carriage returns as line endings; use line feeds")
    line_iterator = read_lines(links)
    lines = list(islice(line_iterator, len(gold_lines)))
    if len(lines) + sum(1 for _ in line_iterator) != len(gold_lines):
        # Trailing blank lines in a partial gold file are not annotations.
        while gold_lines and not gold_lines[-1].strip():
            gold_lines.pop()
    if len(lines) < len(gold_lines):
        raise InputError(
            f"{links_name} has {len(lines)} lines, fewer than the {len(gold_lines)} of "
            f"{gold_name}. GOLD must be the second argument."
        )
    predicted = parse_gold_links(lines[: len(gold_lines)], links_name)
    if len(predicted.possible.values) > len(predicted.sure.values):
        raise InputError(
            f"{links_name} has possible links, which only gold alignments may have. "
            "GOLD must be the second argument."
        )
    gold_links = parse_gold_links(gold_lines, gold_name, one_based=bool(one_based))
    if one_based is None and _appears_one_based(gold_links.possible, predicted.sure):
        raise InputError(
            f"{gold_name} appears to use one-based indices; pass --one-based or --zero-based"
        )
    if one_based is not False and _appears_one_based(predicted.sure, gold_links.possible):
        raise InputError(
            f"{links_name} appears to use one-based indices, which only GOLD may use. "
            "If both files are zero-based, pass --zero-based."
        )
    swapped = Ragged(predicted.sure.values[:, ::-1], predicted.sure.offsets)
    hits = _count_common_links(predicted.sure, gold_links.possible)
    if _count_common_links(swapped, gold_links.possible) - hits > 2 * np.sqrt(hits + 1):
        raise InputError(
            f"{links_name} and {gold_name} appear to have opposite alignment directions. "
            "Align with the same source language as the gold alignments."
        )
    return score_links(predicted.sure, gold_links)


def format_link_scores(scores: LinkScores) -> str:
    """Format `scores` as one line of text."""
    return (
        f"AER {scores.aer:.2f}  precision {scores.precision:.2f}  recall {scores.recall:.2f}  "
        f"(first {scores.pairs} pairs: {scores.links} links; gold {scores.sure} sure, "
        f"{scores.possible - scores.sure} possible)"
    )


def _appears_one_based(links: Ragged, other_links: Ragged) -> bool:
    """Return whether `links` never use index 0 and `other_links` suggest an offset of one."""
    if not links.values.all():
        return False
    decremented = Ragged(links.values - 1, links.offsets)
    never_uses_index_zero = (
        len(links.values) >= _MIN_LINKS_TO_INFER_BASE and not other_links.values.all()
    )
    return never_uses_index_zero or _count_common_links(
        decremented, other_links
    ) > _count_common_links(links, other_links)


def _count_common_links(first: Ragged, second: Ragged) -> int:
    width = max(int(links.values.max(initial=0)) for links in (first, second)) + 1
    first_keys, second_keys = (
        (links.compute_row_indices() * width + links.values[:, 0]) * width + links.values[:, 1]
        for links in (first, second)
    )
    return len(np.intersect1d(first_keys, second_keys, assume_unique=True))
