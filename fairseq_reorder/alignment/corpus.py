"""Reads tokenized parallel text and its word alignments as token ids."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fairseq_reorder.alignment.links import check_links, parse_links
from fairseq_reorder.errors import InputError
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.reader import StrPath, get_display_name, read_blocks
from fairseq_reorder.text.vocabulary import Vocabulary


class AlignedBlock(NamedTuple):
    """A block of sentence pairs, encoded with one vocabulary, with every link in range."""

    source: Ragged
    target: Ragged
    links: Ragged


def encode_aligned_block(
    source: Sequence[str],
    target: Sequence[str],
    links: Ragged,
    vocabulary: Vocabulary,
    name: str = "links",
    first_line: int = 1,
) -> AlignedBlock:
    """Encode the sentence pairs, adding new words to `vocabulary`.

    Raises `InputError` if the line counts differ or a link is out of range. `name` and `first_line`
    give the location of `links` in the error message.
    """
    if len(source) != len(target):
        raise InputError(f"there are {len(source)} source and {len(target)} target sentences")
    block = AlignedBlock(vocabulary.encode(source), vocabulary.encode(target), links)
    check_links(links, block.source.lengths, block.target.lengths, name, first_line)
    return block


def read_aligned_blocks(
    source: StrPath,
    target: StrPath,
    links: StrPath,
    vocabulary: Vocabulary,
    *,
    one_based: bool = False,
) -> Iterator[AlignedBlock]:
    """Yield the blocks of the three files, adding new words to `vocabulary`."""
    name = get_display_name(links)
    blocks = read_blocks(source, target, links, tokenized=2)
    for first_line, (source_lines, target_lines, link_lines) in blocks:
        parsed = parse_links(link_lines, name, first_line, one_based=one_based)
        yield encode_aligned_block(source_lines, target_lines, parsed, vocabulary, name, first_line)
