"""Reads tokenized source text and its word alignments, without the target text."""

import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fairseq_reorder.alignment.links import check_links, parse_links
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.reader import StrPath, get_display_name, read_blocks


class AlignedSourceBlock(NamedTuple):
    """A block of source sentences with their word alignments."""

    first_line: int
    sentences: list[list[str]]
    links: Ragged  # Every source index is in range.
    extra_columns: list[list[str]]  # The corresponding lines of each extra file.


def read_aligned_source_blocks(
    source: StrPath, links: StrPath, *extra_paths: StrPath, one_based: bool = False
) -> Iterator[AlignedSourceBlock]:
    """Yield the blocks of `source`, `links` and the line-parallel files in `extra_paths`."""
    name = get_display_name(links)
    blocks = read_blocks(source, links, *extra_paths, tokenized=1)
    for first_line, (lines, link_lines, *columns) in blocks:
        sentences = [line.split() for line in lines]
        parsed = parse_links(link_lines, name, first_line, one_based=one_based)
        check_links(parsed, np.array([len(words) for words in sentences]), None, name, first_line)
        yield AlignedSourceBlock(first_line, sentences, parsed, columns)


def read_aligned_source_corpus(
    source: StrPath, links: StrPath, *, one_based: bool = False
) -> tuple[list[list[str]], Ragged]:
    """Read all source sentences and their word alignments into memory."""
    sentences: list[list[str]] = []
    link_blocks = [Ragged.from_rows([], 2)]
    for block in read_aligned_source_blocks(source, links, one_based=one_based):
        # Interning reduces the memory per token from 60 bytes to 8.
        sentences += [list(map(sys.intern, words)) for words in block.sentences]
        link_blocks.append(block.links)
    return sentences, Ragged.concatenate(link_blocks)
