"""Adds word alignments, streams and permutations to a directory that `fairseq-preprocess` wrote."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import batched
from tempfile import TemporaryDirectory

from fairseq_reorder.alignment.aligner import Aligner, sample_pairs
from fairseq_reorder.alignment.links import format_links
from fairseq_reorder.alignment.permutations import format_permutation
from fairseq_reorder.alignment.projection import project_links
from fairseq_reorder.data.settings import GOLD_ORDER
from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.datasets.binarization import open_binary_writer
from fairseq_reorder.plugins.datasets.upstream_corpus import (
    UpstreamCorpus,
    is_upstream_dataset,
    iterate_block_indices,
)
from fairseq_reorder.plugins.datasets.upstream_streams import iterate_word_blocks, read_permutations
from fairseq_reorder.plugins.datasets.word_boundaries import WordBoundaries
from fairseq_reorder.plugins.preorderers import (
    PREORDERER_KINDS,
    detect_preorderer_kind,
    load_preorderer,
)
from fairseq_reorder.preorder.protocol import Preorderer
from fairseq_reorder.runtime.progress import show_progress
from fairseq_reorder.streams.extraction import build_target_order_sequences
from fairseq_reorder.streams.formatting import StreamFormatter
from fairseq_reorder.streams.tags import STREAM_KINDS
from fairseq_reorder.syntax.parsers.protocol import DEFAULT_PARSER
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.reader import BLOCK_LINES
from fairseq_reorder.text.writer import open_output

logger = logging.getLogger(__name__)

_SPLITS = "train", "valid", "test"


def add_alignments(
    data: str,
    source: str | None = None,
    target: str | None = None,
    *,
    orders: Mapping[str, str] | None = None,
    parser: str = DEFAULT_PARSER,
    seed: int = 1,
    threads: int | None = None,
) -> None:
    """Align the splits of `data` that have no alignment binaries, and write their text files.

    Words, word alignments and streams go to the subdirectory `reorder/SOURCE-TARGET`, and so do the
    permutations of each preorderer in `orders`, which maps names to models or rules.
    """
    if not (os.path.isdir(data) and is_upstream_dataset(data)):
        raise InputError(f"{data} is not an output directory of fairseq-preprocess")
    # Without a training split, each part such as `train1` is read separately.
    corpus = UpstreamCorpus(data, source, target, train_split=None)
    orders = orders or {}
    for name in orders:
        if name == GOLD_ORDER or not re.fullmatch(r"[\w-]+", name):
            raise InputError(
                f"the name in --order must consist of letters, digits, _ and -, "
                f"and must not be {GOLD_ORDER}; got {name!r}"
            )
    preorderers = {name: load_preorderer(value, parser) for name, value in orders.items()}
    corpus.list_parts("train")  # Raises `InputError` if it is missing.
    parts = [part for split in _SPLITS for part in corpus.find_numbered_parts(split)]
    parallel_parts = list(filter(corpus.has_target, parts))
    corpus.get_text_path("train", "align").parent.mkdir(parents=True, exist_ok=True)
    aligner = None
    for part in parallel_parts:
        if corpus.has_alignments(part):
            logger.info("Keeping the existing %s.idx and .bin", corpus.get_alignment_prefix(part))
        else:
            aligner = aligner or _train_aligner(corpus, seed, threads)
            _align_part(corpus, part, aligner, threads)
        _write_text_files(corpus, part)
    for name, preorderer in preorderers.items():
        is_trained = PREORDERER_KINDS[detect_preorderer_kind(orders[name])].is_pair_scorer
        for part in parts:
            # As in `prepare`, a model is not applied to the text that it overfits.
            is_overfit = is_trained and part.startswith("train")
            _write_order(corpus, part, name, None if is_overfit else preorderer)


def _iterate_blocks(sides: tuple[Ragged, Ragged]) -> Iterator[list[Ragged]]:
    for indices in iterate_block_indices(len(sides[0])):
        yield [side.take(indices) for side in sides]


def _train_aligner(corpus: UpstreamCorpus, seed: int, threads: int | None) -> Aligner:
    boundaries = corpus.get_word_boundaries("tokens")
    pairs = (
        pair
        for part in corpus.find_numbered_parts("train")
        for block in _iterate_blocks(corpus.read_pairs(part))
        for pair in zip(
            *map(WordBoundaries.decode_lines, boundaries, block, strict=True), strict=True
        )
    )
    if not (sample := sample_pairs(pairs, seed)):
        raise InputError(f"the train split of {corpus.directories[0]} is empty")
    return Aligner.train(*zip(*sample, strict=True), seed=seed, threads=threads)


def _align_part(corpus: UpstreamCorpus, part: str, aligner: Aligner, threads: int | None) -> None:
    """Write the alignment binary of `part`. Its index appears last, so it is never partial."""
    sides, boundaries = corpus.read_pairs(part), corpus.get_word_boundaries("tokens")
    with TemporaryDirectory(dir=corpus.get_text_path(part, "align").parent) as staging_directory:
        staged_prefix = os.path.join(staging_directory, part)
        with (
            open_binary_writer(staged_prefix) as append_rows,
            show_progress(f"Aligning {part}", len(sides[0])) as advance,
        ):
            for block in _iterate_blocks(sides):
                columns = map(WordBoundaries.decode_lines, boundaries, block, strict=True)
                ends = map(WordBoundaries.find_word_ends, boundaries, block, strict=True)
                links = project_links(aligner.align(*columns, threads=threads), *ends)
                links = corpus.orient_links(links, part)
                append_rows(Ragged(links.values.ravel(), 2 * links.offsets))
                advance(len(links))
        for suffix in (".bin", ".idx"):
            os.replace(staged_prefix + suffix, corpus.get_alignment_prefix(part) + suffix)


def _write_text_files(corpus: UpstreamCorpus, part: str) -> None:
    """Write the words, links and streams that the tasks derive from the binaries of `part`."""
    languages = corpus.source, corpus.target
    stream_suffixes = [f"{kind}.{language}" for kind in STREAM_KINDS for language in languages]
    with ExitStack() as stack:
        files = {
            suffix: stack.enter_context(open_output(corpus.get_text_path(part, suffix)))
            for suffix in (*languages, "align", *stream_suffixes)
        }
        for block in iterate_word_blocks(corpus, part):
            for language, lines in zip(languages, block.lines, strict=True):
                files[language].write_lines(lines)
            files["align"].write(format_links(block.aligned.links))
            formatter = StreamFormatter(block.vocabulary)
            sequences = build_target_order_sequences(block.aligned, block.vocabulary)
            for kind in STREAM_KINDS:
                texts = formatter.format_both_sides(sequences, kind, "both")
                for language, text in zip(languages, texts, strict=True):
                    files[f"{kind}.{language}"].write(text)


def _write_order(
    corpus: UpstreamCorpus, part: str, name: str, preorderer: Preorderer | None
) -> None:
    """Write the permutations of `preorderer`, or the reference permutations if it is None."""
    sources = corpus.read_side(part, corpus.source)
    permutations: Iterable[Iterable[int]]
    if preorderer is None:
        permutations = read_permutations(corpus, part, GOLD_ORDER)
    else:
        sentences = (
            line.split()
            for indices in iterate_block_indices(len(sources))
            for line in corpus.dictionaries[0].word_boundaries.decode_lines(sources.take(indices))
        )
        permutations = (reordering.permutation for reordering in preorderer.reorder(sentences))
    with (
        open_output(corpus.get_text_path(part, f"order.{name}")) as file,
        show_progress(f"Ordering {part} as {name}", len(sources)) as advance,
    ):
        for block in batched(permutations, BLOCK_LINES, strict=False):
            file.write_lines(map(format_permutation, block))
            advance(len(block))
