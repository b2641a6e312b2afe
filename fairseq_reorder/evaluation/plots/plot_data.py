"""Format-independent plot data for the `show` commands, and its file readers."""

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

from fairseq_reorder.alignment.corpus import read_aligned_blocks
from fairseq_reorder.alignment.permutations import parse_permutations
from fairseq_reorder.alignment.ranks import compute_oracle_permutation, target_ranks
from fairseq_reorder.alignment.source_corpus import read_aligned_source_blocks
from fairseq_reorder.errors import InputError
from fairseq_reorder.evaluation.formatting.control_characters import escape_control_characters
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.reader import StrPath, get_display_name, read_blocks
from fairseq_reorder.text.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

MAX_PLOT_WORDS = 200
DEFAULT_LINE_COUNT = 10
_MAX_WORD_LENGTH = 30


class AlignmentPlot(NamedTuple):
    """A sentence pair and its word alignment, as (source index, target index) links."""

    title: str
    source: Sequence[str]
    target: Sequence[str]
    links: frozenset[tuple[int, int]]

    @property
    def size(self) -> int:
        """The number of words in the longer sentence."""
        return max(len(self.source), len(self.target))


class PermutationPlot(NamedTuple):
    """A sentence and a permutation, which lists the source index of each output word."""

    title: str
    words: Sequence[str]
    permutation: Sequence[int]

    @property
    def size(self) -> int:
        """The number of words in the sentence."""
        return len(self.words)

    def find_spans(self) -> tuple[list[range], list[range]]:
        """Return the maximal spans that stay contiguous, in source order and in output order."""
        reordered_spans: list[range] = []
        for index in self.permutation:
            start = (
                reordered_spans.pop().start
                if reordered_spans and reordered_spans[-1].stop == index
                else index
            )
            reordered_spans.append(range(start, index + 1))
        return sorted(reordered_spans, key=lambda span: span.start), reordered_spans


Plot = AlignmentPlot | PermutationPlot


def format_word(word: str) -> str:
    """Truncate `word` to `_MAX_WORD_LENGTH` characters, and escape its control characters."""
    return escape_control_characters(
        word if len(word) <= _MAX_WORD_LENGTH else word[: _MAX_WORD_LENGTH - 1] + "…"
    )


def get_skip_reason(plot: Plot) -> str | None:
    """Return the reason why `plot` cannot be rendered, or None if it can."""
    if plot.size > MAX_PLOT_WORDS:
        return f"{plot.size} words; the plot limit is {MAX_PLOT_WORDS}"
    return None if plot.size else "no words"


def read_alignment_plots(
    source: StrPath,
    target: StrPath,
    links: StrPath,
    lines: str | None = None,
    *,
    one_based: bool = False,
) -> list[AlignmentPlot]:
    """Read an alignment plot for each line in `lines`, a selection such as `3,7-9`.

    Raises `InputError` if `lines` is malformed or a range starts after the end of the file.
    """
    selection, vocabulary, plots = _LineSelection(lines), Vocabulary(), []
    for block in read_aligned_blocks(source, target, links, vocabulary, one_based=one_based):
        for row, title in selection.select_rows(len(block.links)):
            sentence_pair = Ragged.from_rows([block.source[row], block.target[row]])
            source_words, target_words, _ = map(
                str.split, vocabulary.decode(sentence_pair).decode().split("\n")
            )
            cells = frozenset(map(tuple, block.links[row].tolist()))
            plots.append(AlignmentPlot(title, source_words, target_words, cells))
    selection.check_line_count(source)
    return plots


def read_permutation_plots(
    source: StrPath, order: StrPath, lines: str | None = None
) -> list[PermutationPlot]:
    """Read a plot for each line in `lines`, using the permutations in the file `order`."""
    selection, plots = _LineSelection(lines), []
    for first_line, (texts, order_lines) in read_blocks(source, order, tokenized=1):
        for row, title in selection.select_rows(len(texts)):
            words = texts[row].split()
            (permutation,) = parse_permutations(
                [order_lines[row]], [len(words)], get_display_name(order), first_line + row
            )
            plots.append(PermutationPlot(title, words, permutation))
    selection.check_line_count(source)
    return plots


def read_reference_order_plots(
    source: StrPath, links: StrPath, lines: str | None = None, *, one_based: bool = False
) -> list[PermutationPlot]:
    """Read a plot for each line in `lines`, using the oracle permutation derived from `links`."""
    selection, plots = _LineSelection(lines), []
    for block in read_aligned_source_blocks(source, links, one_based=one_based):
        ranks = target_ranks(block.links, [len(words) for words in block.sentences]).ranks
        for row, title in selection.select_rows(len(ranks)):
            permutation = compute_oracle_permutation(ranks[row].tolist())
            plots.append(PermutationPlot(title, block.sentences[row], permutation))
    selection.check_line_count(source)
    return plots


class _LineSelection:
    """A selection of line numbers such as `3,7-9`, applied to a file block by block."""

    def __init__(self, text: str | None) -> None:
        self._is_default = text is None
        self._lines_read = 0
        self._ranges = []
        for item in (f"1-{DEFAULT_LINE_COUNT}" if text is None else text).split(","):
            match = re.fullmatch(r"([0-9]{1,12})(?:-([0-9]{1,12}))?", item.strip())
            if not match or not 0 < int(match[1]) <= int(match[2] or match[1]):
                raise InputError(
                    f"--lines: expected line numbers from 1, such as 3,7-9, got {text!r}"
                )
            self._ranges.append(range(int(match[1]), int(match[2] or match[1]) + 1))

    def select_rows(self, row_count: int) -> list[tuple[int, str]]:
        """Return the row index and title of each selected line in the next `row_count` lines."""
        first_line = self._lines_read + 1
        self._lines_read += row_count
        selected_lines = {
            line
            for lines in self._ranges
            for line in range(max(lines.start, first_line), min(lines.stop, first_line + row_count))
        }
        return [(line - first_line, f"line {line}") for line in sorted(selected_lines)]

    def check_line_count(self, path: StrPath) -> None:
        """Raise `InputError` if a selected range starts after the last line of `path`."""
        line_count, required_line = self._lines_read, max(lines.start for lines in self._ranges)
        if required_line > line_count:
            raise InputError(
                f"{get_display_name(path)} has {line_count} lines, "
                f"but --lines selects line {required_line}"
            )
        if self._is_default and line_count > DEFAULT_LINE_COUNT:
            logger.info(
                "Plotting the first %d of %d lines; use --lines to select others",
                DEFAULT_LINE_COUNT,
                line_count,
            )
