"""Formats streams as text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fairseq_reorder.alignment.corpus import encode_aligned_block, read_aligned_blocks
from fairseq_reorder.alignment.links import parse_links
from fairseq_reorder.errors import InputError
from fairseq_reorder.streams.extraction import build_target_order_sequences, extract_stream
from fairseq_reorder.streams.operations import MAX_ALIGNED_WORDS
from fairseq_reorder.streams.tags import StreamKind, TagSides, get_tag_tokens
from fairseq_reorder.text.escaping import escape_word
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.reader import StrPath, check_segmentation
from fairseq_reorder.text.vocabulary import Vocabulary
from fairseq_reorder.text.writer import STANDARD_OUTPUT, check_output_paths, open_outputs


class Streams(NamedTuple):
    """The source and target streams of a corpus, one line per sentence pair."""

    source: list[str]
    target: list[str]


class StreamFormatter:
    """Formats streams of ids from `vocabulary`, which may grow between calls."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        # Tags are stored in reverse, so one offset maps both tag ids and word ids.
        self._tokens = Vocabulary(reversed(get_tag_tokens(MAX_ALIGNED_WORDS // 2)))
        self._id_offset = len(self._tokens)

    def format_stream(self, stream: Ragged) -> bytes:
        """Return `stream` as UTF-8 lines, escaping the words that look like tags."""
        new_words = self._vocabulary.get_words(len(self._tokens) - self._id_offset)
        self._tokens.encode([escape_word(word) for word in new_words])
        return self._tokens.decode(
            Ragged(stream.values + np.int32(self._id_offset), stream.offsets)
        )

    def format_both_sides(
        self, sequences: Ragged, kind: StreamKind, tags: TagSides
    ) -> Iterator[bytes]:
        """Yield the formatted source stream and then the target stream of `sequences`."""
        yield self.format_stream(extract_stream(sequences, kind, "source", tags))
        yield self.format_stream(extract_stream(sequences, kind, "target", tags))


def make_streams(
    source: Sequence[str],
    target: Sequence[str],
    links: Sequence[str] | Ragged,
    kind: StreamKind,
    tags: TagSides = "both",
) -> Streams:
    """Return the `kind` streams of tokenized lines.

    `links` is lines of `i-j` links or the result of `Aligner.align`. `tags` selects the sides that
    carry tags. Raises `InputError` if the line counts differ or a link is invalid.
    """
    check_segmentation(source, "the source")
    check_segmentation(target, "the target")
    vocabulary = Vocabulary()
    parsed = links if isinstance(links, Ragged) else parse_links(links)
    sequences = build_target_order_sequences(
        encode_aligned_block(source, target, parsed, vocabulary), vocabulary
    )
    sides = StreamFormatter(vocabulary).format_both_sides(sequences, kind, tags)
    return Streams(*(text.decode().split("\n")[:-1] for text in sides))


def write_streams(
    source: StrPath,
    target: StrPath,
    links: StrPath,
    kind: StreamKind,
    out_source: StrPath,
    out_target: StrPath,
    *,
    tags: TagSides = "both",
    one_based: bool = False,
) -> None:
    """Write the `kind` streams of an aligned corpus to `out_source` and `out_target`.

    Either output, but not both, may be `-` for standard output.
    """
    if out_source in STANDARD_OUTPUT and out_target in STANDARD_OUTPUT:
        raise InputError("--out-source and --out-target cannot both be standard output")
    check_output_paths([out_source, out_target], [source, target, links])
    vocabulary = Vocabulary()
    formatter = StreamFormatter(vocabulary)
    with open_outputs(out_source, out_target) as (source_file, target_file):
        for block in read_aligned_blocks(source, target, links, vocabulary, one_based=one_based):
            sequences = build_target_order_sequences(block, vocabulary)
            source_text, target_text = formatter.format_both_sides(sequences, kind, tags)
            source_file.write(source_text)
            target_file.write(target_text)
