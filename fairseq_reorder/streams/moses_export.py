"""Writes the operation corpus of Moses' operation sequence model (OSM), byte for byte."""

import tempfile
from functools import cache

import numpy as np

from fairseq_reorder.alignment.corpus import AlignedBlock, read_aligned_blocks
from fairseq_reorder.runtime.jit import cached_njit, inlined_subroutine
from fairseq_reorder.streams import operations as op
from fairseq_reorder.streams.cepts import extract_cepts
from fairseq_reorder.streams.tags import GAP, JUMP_BACK, JUMP_FORWARD
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.reader import StrPath
from fairseq_reorder.text.vocabulary import Vocabulary, encode_utf8_lines
from fairseq_reorder.text.writer import check_output_paths, open_output

# The prefix of each operation's value. Moses ends every operation with a space.
_PREFIXES = {
    op.FIRST_TARGET: "_TRANS_",
    op.FURTHER_TARGET: "^_^",
    op.FIRST_SOURCE: "_TO_",
    op.FURTHER_SOURCE: "^_^",
    op.SOURCE_ONLY: "_INS_",
    op.TARGET_ONLY: "_DEL_",
    op.CONTINUE_CEPT: "_CONT_CEPT_",
}
_MOVES = {GAP: "_INS_GAP_", JUMP_FORWARD: "_JMP_FWD_"} | {
    JUMP_BACK - gaps: f"_JMP_BCK_{gaps}" for gaps in range(1, op.MAX_ALIGNED_WORDS // 2 + 1)
}
_IDENTICAL = op.MOVE  # Moves are indexed by their tag, so this index is unused.
_SPACE, _LINE_FEED = b" \n"


def write_operations(
    source: StrPath,
    target: StrPath,
    links: StrPath,
    output: StrPath | None = None,
    *,
    one_based: bool = False,
) -> None:
    """Write one line of operations per pair to `output`, or to standard output."""
    check_output_paths([output], [source, target, links])
    vocabulary = Vocabulary()
    link_counts = np.zeros(0, np.int64)
    block_count = 0
    # Generate Identical needs corpus-wide counts, and the input may be a pipe, so spool it.
    with tempfile.TemporaryFile() as spool, open_output(output) as output_file:
        for block in read_aligned_blocks(source, target, links, vocabulary, one_based=one_based):
            link_counts = vocabulary.update_counts(link_counts, get_aligned_source_words(block))
            for array in op.build_operation_sequences(*block[:2], extract_cepts(block)).arrays:
                np.save(spool, array)
            block_count += 1
        spool.seek(0)
        aligned_once = link_counts == 1
        for _ in range(block_count):
            sequences = Ragged(np.load(spool), np.load(spool))
            output_file.write(format_operations(sequences, vocabulary, aligned_once))


def format_operations(sequences: Ragged, vocabulary: Vocabulary, aligned_once: np.ndarray) -> bytes:
    """Return one line of operations for each of `sequences`.

    `aligned_once` is the mask of the words whose one-to-one copy is written as Generate Identical.
    """
    names, words = _build_operation_names(), vocabulary.word_bytes
    text = _format_operations(*sequences.arrays, aligned_once, *names.arrays, *words.arrays)
    return text.tobytes()


def get_aligned_source_words(block: AlignedBlock) -> np.ndarray:
    """Return the source word of each link."""
    starts = np.repeat(block.source.offsets[:-1], block.links.lengths)
    return block.source.values[starts + block.links.values[:, 0]]


@cache
def _build_operation_names() -> Ragged:
    """Return the operation names: row n for operation n, and row `MOVE - tag` for a move."""
    names = [*_PREFIXES.values(), "_TRANS_SLF_"]
    names += [_MOVES.get(tag, "") for tag in range(-1, min(_MOVES) - 1, -1)]
    lengths = [len(name) for name in names]
    return Ragged(encode_utf8_lines(["".join(names)]), np.cumsum([0, *lengths]))


@cached_njit(nogil=True)
def _format_operations(
    entries: np.ndarray,
    offsets: np.ndarray,
    aligned_once: np.ndarray,
    names: np.ndarray,
    name_offsets: np.ndarray,
    word_bytes: np.ndarray,
    word_offsets: np.ndarray,
) -> np.ndarray:
    size = len(offsets) + 16 * len(entries)
    for index in range(len(entries)):
        if entries[index, 0] < op.CONTINUE_CEPT:
            size += word_offsets[entries[index, 1] + 1] - word_offsets[entries[index, 1]]
    text = np.empty(size, np.uint8)
    end = 0
    for row in range(len(offsets) - 1):
        index, stop = offsets[row], offsets[row + 1]
        while index < stop:
            name_index, value = entries[index, 0], entries[index, 1]
            index += 1
            if name_index == op.ORIENTATION:
                continue
            if name_index == op.MOVE:
                name_index -= value
            elif (
                name_index == op.FIRST_TARGET
                and aligned_once[value]
                and entries[index, 0] == op.FIRST_SOURCE
                and entries[index, 1] == value
                and (index + 1 == stop or entries[index + 1, 0] != op.FURTHER_SOURCE)
            ):
                name_index = _IDENTICAL
                index += 1
            end = _copy_bytes(
                names, name_offsets[name_index], name_offsets[name_index + 1], text, end
            )
            if name_index < op.CONTINUE_CEPT:
                end = _copy_bytes(
                    word_bytes, word_offsets[value], word_offsets[value + 1], text, end
                )
            if index == stop or not op.FURTHER_TARGET <= entries[index, 0] <= op.FURTHER_SOURCE:
                text[end] = _SPACE
                end += 1
        text[end] = _LINE_FEED
        end += 1
    return text[:end]


@inlined_subroutine
def _copy_bytes(data: np.ndarray, start: int, stop: int, text: np.ndarray, end: int) -> int:
    for index in range(stop - start):
        text[end + index] = data[start + index]
    return end + stop - start
