"""Builds n-gram examples from the source and target streams, extracting contexts on demand."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairseq_reorder.alignment.corpus import AlignedBlock
from fairseq_reorder.alignment.links import sort_links
from fairseq_reorder.lm.settings import ModelSettings
from fairseq_reorder.runtime.jit import kernel
from fairseq_reorder.streams import operations as op
from fairseq_reorder.streams.extraction import (
    StreamSide,
    build_target_order_sequences,
    extract_stream,
)
from fairseq_reorder.streams.tags import StreamKind
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.vocabulary import Vocabulary

# The symbol that pads a context before the sentence start, and labels the sentence end.
BOUNDARY = 0
# Marks the sentence end among word ids and tag ids, before they are encoded as symbols.
END = np.iinfo(np.int32).min


class NgramExamples(NamedTuple):
    """One example for each target stream token and sentence end, with one row per sentence pair."""

    source: Ragged
    target: Ragged
    window_ends: Ragged  # Parallel to `target`: the exclusive end of each source window.

    @classmethod
    def concatenate(cls, chunks: Sequence[NgramExamples]) -> NgramExamples:
        """Concatenate the sentence pairs of `chunks`."""
        return cls(*(Ragged.concatenate(column) for column in zip(*chunks, strict=True)))

    @property
    def target_ids(self) -> np.ndarray:
        """The label of each example, as a flat array."""
        return self.target.values

    def take(self, pair_indices: np.ndarray) -> NgramExamples:
        """Return the examples of the sentence pairs at `pair_indices`."""
        return NgramExamples(*(column.take(pair_indices) for column in self))

    def get_ngrams(self, example_indices: np.ndarray, settings: ModelSettings) -> np.ndarray:
        """Return one row per example index: its source window, target context and label."""
        width = settings.source_window + settings.target_context + 1
        ngrams = np.empty((len(example_indices), width), np.int32)
        pair_indices = np.searchsorted(self.target.offsets, example_indices, "right") - 1
        streams = *self.source.arrays, *self.target.arrays, self.window_ends.values
        _fill_ngrams(
            *streams, example_indices.astype(np.int64), pair_indices, settings.source_window, ngrams
        )
        return ngrams


def build_operation_sequences(block: AlignedBlock, vocabulary: Vocabulary, reverse: bool) -> Ragged:
    """Convert `block` to operation sequences. If `reverse`, swap source and target first."""
    if reverse:
        flipped = Ragged(np.ascontiguousarray(block.links.values[:, ::-1]), block.links.offsets)
        block = AlignedBlock(block.target, block.source, sort_links(flipped))
    return build_target_order_sequences(block, vocabulary)


def build_ngram_examples(sequences: Ragged, kind: StreamKind) -> NgramExamples:
    """Build the examples of the `kind` stream, whose values are word ids, tag ids and `END`."""
    source, target = (extract_stream(sequences, kind, side) for side in ("source", "target"))
    offsets = target.offsets + np.arange(len(target.offsets))
    window_ends = np.empty(offsets[-1], np.int32)
    on_source, on_target = (get_operation_mask(kind, side) for side in ("source", "target"))
    _compute_window_ends(*sequences.arrays, on_source, on_target, window_ends)
    terminated_target = np.insert(target.values, target.offsets[1:], END)
    return NgramExamples(source, Ragged(terminated_target, offsets), Ragged(window_ends, offsets))


def get_operation_mask(kind: StreamKind, side: StreamSide) -> np.ndarray:
    """Return whether each operation emits a token on `side` of the `kind` stream."""
    single_operations = Ragged.from_rows([[(operation, 0)] for operation in op.OPERATIONS], width=2)
    return extract_stream(single_operations, kind, side).lengths > 0


@kernel
def _compute_window_ends(
    entries: np.ndarray,
    offsets: np.ndarray,
    on_source: np.ndarray,
    on_target: np.ndarray,
    window_ends: np.ndarray,
) -> None:
    example = 0
    for pair in range(len(offsets) - 1):
        source_token_count, cept_start = 0, example
        for index in range(offsets[pair], offsets[pair + 1]):
            operation = entries[index, 0]
            if operation == op.FIRST_TARGET:
                cept_start = example
            # A tag is counted after its example, so that its source window excludes it.
            if on_target[operation]:
                window_ends[example] = source_token_count
                example += 1
            source_token_count += on_source[operation]
            # A cept's source words follow its target words, but belong in their source windows.
            if operation == op.FIRST_SOURCE or operation == op.FURTHER_SOURCE:
                window_ends[cept_start:example] = source_token_count
        window_ends[example] = source_token_count
        example += 1


@kernel
def _fill_ngrams(
    source: np.ndarray,
    source_offsets: np.ndarray,
    target: np.ndarray,
    target_offsets: np.ndarray,
    window_ends: np.ndarray,
    example_indices: np.ndarray,
    pair_indices: np.ndarray,
    source_window: int,
    ngrams: np.ndarray,
) -> None:
    width = ngrams.shape[1]
    for row in range(len(example_indices)):
        example, pair = example_indices[row], pair_indices[row]
        for column in range(source_window):
            index = window_ends[example] - source_window + column
            ngrams[row, column] = source[source_offsets[pair] + index] if index >= 0 else BOUNDARY
        for column in range(source_window, width):
            index = example - (width - 1 - column)
            ngrams[row, column] = target[index] if index >= target_offsets[pair] else BOUNDARY
