"""Extracts the osm, lexreo and lex streams from operation sequences."""

from typing import Literal, get_args

import numpy as np

from fairseq_reorder.alignment.corpus import AlignedBlock
from fairseq_reorder.errors import InputError
from fairseq_reorder.runtime.jit import cached_njit
from fairseq_reorder.streams import operations as op
from fairseq_reorder.streams.cepts import UNALIGNED, Cepts, extract_contiguous_cepts
from fairseq_reorder.streams.tags import STREAM_KINDS, StreamKind, TagSides
from fairseq_reorder.text.ragged import Ragged, compute_offsets
from fairseq_reorder.text.vocabulary import Vocabulary

StreamSide = Literal["source", "target"]

_WORD_OPERATIONS = {
    "source": [op.FIRST_SOURCE, op.FURTHER_SOURCE, op.SOURCE_ONLY],
    "target": [op.FIRST_TARGET, op.FURTHER_TARGET, op.TARGET_ONLY],
}
_TAG_OPERATIONS = {"osm": [op.MOVE], "lexreo": [op.ORIENTATION], "lex": []}


def build_target_order_sequences(block: AlignedBlock, vocabulary: Vocabulary) -> Ragged:
    """Build operation sequences from contiguous cepts, which preserves the target order."""
    return op.build_operation_sequences(
        block.source, block.target, extract_contiguous_cepts(block, vocabulary)
    )


def extract_stream(
    sequences: Ragged, kind: StreamKind, side: StreamSide, tags: TagSides = "both"
) -> Ragged:
    """Return one side of a stream as word ids and negative tag ids.

    `tags` selects the sides that carry tags. Raises `InputError` for an unknown `kind` or `tags`.
    """
    if kind not in STREAM_KINDS or tags not in get_args(TagSides):
        raise InputError(f"invalid stream kind {kind!r} or tag sides {tags!r}")
    operation_mask = np.zeros(len(op.OPERATIONS), np.bool_)
    operation_mask[
        _WORD_OPERATIONS[side] + (_TAG_OPERATIONS[kind] if tags in ("both", side) else [])
    ] = True
    return Ragged(*_select_entries(*sequences.arrays, operation_mask))


def compute_reference_permutations(block: AlignedBlock, vocabulary: Vocabulary) -> Ragged:
    """Return the permutations that reorder the source sentences into their lex streams."""
    cepts = extract_contiguous_cepts(block, vocabulary)
    sequences = op.build_operation_sequences(block.source.compute_positions(), block.target, cepts)
    return extract_stream(sequences, "lex", "source")


def build_source_streams(permutations: Ragged, words: np.ndarray, kind: StreamKind) -> Ragged:
    """Build source streams from permutations, treating every word as a separate cept.

    `permutations` holds source indices, and a negative value for each inserted word. `words` holds
    the word id of each of its entries.
    """
    is_source_word = permutations.values >= 0
    output_positions = permutations.compute_positions().values
    offsets = compute_offsets(is_source_word)[permutations.offsets]
    source_cepts = np.empty(offsets[-1], np.int32)
    source_cepts[
        (offsets[permutations.compute_row_indices()] + permutations.values)[is_source_word]
    ] = output_positions[is_source_word]
    # The reordered sentence is used as the target, with inserted words unaligned.
    cepts = Cepts(source_cepts, np.where(is_source_word, output_positions, np.int32(UNALIGNED)))
    reordered = Ragged(words.astype(np.int32), permutations.offsets)
    sequences = op.build_operation_sequences(Ragged(source_cepts, offsets), reordered, cepts)
    return extract_stream(sequences, kind, "target")


@cached_njit(nogil=True)
def _select_entries(
    entries: np.ndarray, offsets: np.ndarray, operation_mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    values = np.empty(len(entries), np.int32)
    output_offsets = np.zeros(len(offsets), np.int64)
    end = 0
    for row in range(len(offsets) - 1):
        for index in range(offsets[row], offsets[row + 1]):
            values[end] = entries[index, 1]
            end += operation_mask[entries[index, 0]]
        output_offsets[row + 1] = end
    return values[:end], output_offsets
