"""Derives streams and permutations from the binaries and alignments of `fairseq-preprocess`."""

import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fairseq_reorder.alignment.corpus import AlignedBlock, encode_aligned_block
from fairseq_reorder.alignment.permutations import parse_permutations
from fairseq_reorder.alignment.projection import project_links
from fairseq_reorder.data.settings import GOLD_ORDER
from fairseq_reorder.data.symbols import expand_to_subword_ids
from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.datasets.upstream_corpus import UpstreamCorpus, iterate_block_indices
from fairseq_reorder.plugins.datasets.word_boundaries import group_subwords
from fairseq_reorder.streams.cepts import extract_contiguous_cepts
from fairseq_reorder.streams.extraction import (
    StreamSide,
    compute_reference_permutations,
    extract_stream,
)
from fairseq_reorder.streams.operations import build_operation_sequences
from fairseq_reorder.streams.tags import StreamKind, TagSides
from fairseq_reorder.text.ragged import Ragged, compute_offsets
from fairseq_reorder.text.reader import read_blocks
from fairseq_reorder.text.vocabulary import Vocabulary

_SIDES: tuple[StreamSide, ...] = ("source", "target")


class WordBlock(NamedTuple):
    """A block of sentence pairs as words. Each list has a source entry and a target entry."""

    lines: list[list[str]]
    subword_ids: list[Ragged]  # A row for each word.
    aligned: AlignedBlock
    vocabulary: Vocabulary  # Of `aligned`.


def iterate_word_blocks(corpus: UpstreamCorpus, split: str, shard: int = 0) -> Iterator[WordBlock]:
    """Yield the words of `split` and their alignments.

    Target words never move, so their punctuation is split off, which gives finer cepts.
    """
    sides, all_links, unit_end_finders = corpus.read_alignments(split, shard)
    boundaries = corpus.dictionaries[0].word_boundaries, corpus.get_word_boundaries("tokens")[1]
    for indices in iterate_block_indices(len(all_links)):
        rows = [side.take(indices) for side in sides]
        unit_ends = (find(side) for find, side in zip(unit_end_finders, rows, strict=True))
        links = project_links(all_links.take(indices), *unit_ends)
        lines, subword_ids, word_ends = [], [], []
        for side, side_boundaries in zip(rows, boundaries, strict=True):
            word_ends.append(side_boundaries.find_word_ends(side))
            lines.append(side_boundaries.decode_lines(side))
            subword_ids.append(group_subwords(side.values, word_ends[-1].values))
        is_punctuation = boundaries[0].is_punctuation[rows[0].values]
        links = _drop_attached_punctuation(links, word_ends[0], is_punctuation)
        vocabulary = Vocabulary()
        links = _merge_subword_links(links, word_ends)
        aligned = encode_aligned_block(lines[0], lines[1], links, vocabulary)
        yield WordBlock(lines, subword_ids, aligned, vocabulary)


def _drop_attached_punctuation(links: Ragged, ends: Ragged, is_punctuation: np.ndarray) -> Ragged:
    """Drop the links of punctuation inside a source word, so that its letters decide its order."""
    words = compute_offsets(ends.values)[:-1]
    has_letters = np.bincount(words, ~is_punctuation) > 0
    positions = ends.offsets[links.compute_row_indices()] + links.values[:, 0]
    return links.filter_values(~(is_punctuation & has_letters[words])[positions])


def _merge_subword_links(links: Ragged, word_ends: list[Ragged]) -> Ragged:
    """Return the sorted, distinct links between the words that contain the subwords of `links`."""
    rows = links.compute_row_indices()
    columns = [rows]
    for ends, positions in zip(word_ends, links.values.T, strict=True):
        words, starts = compute_offsets(ends.values), ends.offsets[rows]
        columns.append(words[starts + positions] - words[starts])
    shape = [column.max(initial=0) + 1 for column in columns]
    rows, *pairs = np.unravel_index(np.unique(np.ravel_multi_index(columns, shape)), shape)
    offsets = compute_offsets(np.bincount(rows, minlength=len(links)))
    return Ragged(np.column_stack(pairs).astype(np.int32), offsets)


def build_streams(
    corpus: UpstreamCorpus, split: str, kind: StreamKind, tags: TagSides, shard: int = 0
) -> tuple[Ragged, Ragged]:
    """Return the source and target streams of `split` as ids. `tags` selects the tagged sides."""
    streams = [[Ragged.from_rows([])] for _ in _SIDES]
    for _, subword_ids, aligned, vocabulary in iterate_word_blocks(corpus, split, shard):
        source_words, target_words = (
            Ragged(np.arange(len(side.values), dtype=np.int32), side.offsets)
            for side in (aligned.source, aligned.target)
        )
        cepts = extract_contiguous_cepts(aligned, vocabulary)
        sequences = build_operation_sequences(source_words, target_words, cepts)
        for index, side in enumerate(_SIDES):
            stream = extract_stream(sequences, kind, side, tags)
            tag_ids = corpus.dictionaries[index].tag_ids
            streams[index].append(expand_to_subword_ids(stream, subword_ids[index], tag_ids))
    return Ragged.concatenate(streams[0]), Ragged.concatenate(streams[1])


def read_aligned_sources(
    corpus: UpstreamCorpus, split: str, shard: int = 0
) -> tuple[list[list[str]], Ragged]:
    """Return the source words of `split` and their word alignments."""
    sentences, links = [], [Ragged.from_rows([], 2)]
    for block in iterate_word_blocks(corpus, split, shard):
        sentences += [list(map(sys.intern, line.split())) for line in block.lines[0]]
        links.append(block.aligned.links)
    return sentences, Ragged.concatenate(links)


def read_permutations(corpus: UpstreamCorpus, split: str, order: str, shard: int = 0) -> Ragged:
    """Return the permutations of `split` for the stored `order`, or for the reference order."""
    blocks = [Ragged.from_rows([])]
    if order == GOLD_ORDER:
        for block in iterate_word_blocks(corpus, split, shard):
            blocks.append(compute_reference_permutations(block.aligned, block.vocabulary))
        return Ragged.concatenate(blocks)
    paths = [
        corpus.get_text_path(part, f"order.{order}", shard)
        for part in corpus.list_parts(split, shard)
    ]
    sources = corpus.read_side(split, corpus.source, shard)
    word_counts = corpus.dictionaries[0].word_boundaries.count_words(sources).tolist()
    line_count = 0
    for path in paths:
        if not path.is_file():
            raise InputError(
                f"--order {order} requires {path}.\nRun `fairseq-reorder add-alignments "
                f"{corpus.directories[shard]} --order {order}=MODEL|RULES`, or use --order gold."
            )
        for first_line, (lines,) in read_blocks(path):
            lengths = word_counts[line_count : line_count + len(lines)]
            line_count += len(lines)
            rows = parse_permutations(lines[: len(lengths)], lengths, str(path), first_line)
            blocks.append(Ragged.from_rows(rows))
    if line_count != len(sources):
        raise InputError(f"{paths[-1]} has {line_count} lines for {len(sources)} sentences")
    return Ragged.concatenate(blocks)
