"""Aligns the files of a corpus of any size in bounded memory."""

import marshal
import re
from collections.abc import Iterator
from contextlib import ExitStack
from tempfile import SpooledTemporaryFile

from fairseq_reorder.alignment.aligner import Aligner, sample_pairs
from fairseq_reorder.alignment.links import format_links
from fairseq_reorder.alignment.pretrained.prior import split_sides
from fairseq_reorder.alignment.pretrained.reference import DEFAULT_ENCODER_PAIRS
from fairseq_reorder.alignment.symmetrization_methods import Symmetrization
from fairseq_reorder.errors import InputError
from fairseq_reorder.runtime.progress import show_progress
from fairseq_reorder.text.format_detection import check_plain_text
from fairseq_reorder.text.reader import (
    Block,
    StrPath,
    check_segmentation,
    get_display_name,
    read_blocks,
)
from fairseq_reorder.text.writer import atomic_write, check_output_paths, open_output

_SEPARATOR = re.compile(r"\|\|\|(?<!\S\|\|\|)(?!\S)")  # `|||` as a separate token.
_BLOCK_SIZE = 20_000
_MAX_SPOOL_MEMORY_BYTES = 1 << 26

ParallelLines = tuple[list[str], list[str]]


def align_files(
    source: StrPath,
    target: StrPath | None = None,
    output: StrPath | None = None,
    *,
    model: StrPath | None = None,
    save_model: StrPath | None = None,
    method: Symmetrization | str = Symmetrization.GROW_DIAG_FINAL_AND,
    seed: int = 1,
    threads: int | None = None,
    encoder: StrPath | None = None,
    encoder_layer: int | None = None,
    encoder_pairs: int | None = None,
) -> None:
    """Write one line of word alignments per pair to `output`, or to standard output.

    If `target` is None, each line of `source` is `source ||| target`. The aligner is loaded from
    `model` if given. Otherwise it is trained on the corpus, and saved to `save_model` if given.
    The `encoder` parameters are those of `Aligner.train` and `Aligner.load`.
    """
    if model is not None and save_model is not None:
        raise InputError("--save-model cannot be combined with --model, which skips training")
    if (model is not None or encoder is None) and (encoder_layer, encoder_pairs) != (None, None):
        raise InputError("--encoder-layer and --encoder-pairs require --encoder, without --model")
    check_output_paths([output, save_model], [source, target, model])
    with ExitStack() as stack:
        output_file = stack.enter_context(open_output(output))
        blocks, pair_count = _read_pairs(source, target), None
        if model is None:
            with ExitStack() as model_stack:  # Open the file first, to fail before training.
                temporary_path = save_model and model_stack.enter_context(atomic_write(save_model))
                corpus = _CorpusSpool(
                    stack.enter_context(SpooledTemporaryFile(_MAX_SPOOL_MEMORY_BYTES))
                )
                aligner = Aligner.train(
                    *split_sides(sample_pairs(corpus.record_blocks(blocks), seed)),
                    seed=seed,
                    threads=threads,
                    encoder=encoder,
                    encoder_layer=encoder_layer,
                    encoder_pairs=encoder_pairs or DEFAULT_ENCODER_PAIRS,
                )
                if temporary_path:
                    aligner.save(temporary_path)
            blocks, pair_count = corpus.replay_blocks(), corpus.pair_count
        else:
            aligner = Aligner.load(model, encoder=encoder)
        advance = stack.enter_context(show_progress("Aligning", pair_count))
        for block_index, block in enumerate(blocks):
            if model is not None and block_index == 0:
                aligner.check_language_direction(*block)
            links = aligner.align(*block, method=method, threads=threads, encode=model is not None)
            output_file.write(format_links(links))
            advance(len(block[0]))


class _CorpusSpool:
    """Spools the corpus for a second pass, since the input may be a pipe."""

    def __init__(self, file: SpooledTemporaryFile) -> None:
        self._file = file
        self._block_sizes: list[int] = []
        self.pair_count = 0

    def record_blocks(self, blocks: Iterator[ParallelLines]) -> Iterator[tuple[str, str]]:
        """Yield the pairs of `blocks`, and write each block to the spool file."""
        for block in blocks:
            self._block_sizes.append(self._file.write(marshal.dumps(block)))
            self.pair_count += len(block[0])
            yield from zip(*block, strict=True)

    def replay_blocks(self) -> Iterator[ParallelLines]:
        """Return an iterator over the recorded blocks."""
        self._file.seek(0)
        return (marshal.loads(self._file.read(size)) for size in self._block_sizes)


def _read_pairs(source: StrPath, target: StrPath | None) -> Iterator[ParallelLines]:
    paths = [source] if target is None else [source, target]
    for block in read_blocks(*paths, size=_BLOCK_SIZE):
        sources, targets = (
            _split_joined_lines(block, get_display_name(source))
            if target is None
            else block.columns
        )
        if block.first_line == 1:
            for lines, path in ((sources, paths[0]), (targets, paths[-1])):
                check_plain_text(lines, get_display_name(path))
                check_segmentation(lines, get_display_name(path))
        yield sources, targets


def _split_joined_lines(block: Block, name: str) -> ParallelLines:
    sources, targets = [], []
    for line_number, line in enumerate(block.columns[0], block.first_line):
        sides = _SEPARATOR.split(line) if line.strip() else ["", ""]
        if len(sides) != 2:
            raise InputError(
                f"{name}, line {line_number}: expected one ||| between the source and the target, "
                f"got {len(sides) - 1}.\nIf ||| is part of the text, pass two files."
            )
        sources.append(sides[0])
        targets.append(sides[1])
    return sources, targets
