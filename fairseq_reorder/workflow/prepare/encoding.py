"""The last step of `prepare`: writes the streams and reference permutations, and binarizes them."""

from collections.abc import Mapping
from contextlib import ExitStack
from itertools import islice

import numpy as np

from fairseq_reorder.alignment.corpus import AlignedBlock, read_aligned_blocks
from fairseq_reorder.data.layout import BASELINE_STREAM, DatasetLayout
from fairseq_reorder.data.settings import GOLD_ORDER
from fairseq_reorder.data.symbols import (
    JOIN_ID,
    PLACEHOLDER_IDS,
    SPACE_ID,
    UNK,
    UNK_INSIDE_WORD,
    assign_symbol_ids,
    expand_to_subword_ids,
    get_subword_id,
)
from fairseq_reorder.plugins.datasets.binarization import open_binary_writer
from fairseq_reorder.runtime.progress import show_progress
from fairseq_reorder.streams.cepts import extract_contiguous_cepts
from fairseq_reorder.streams.extraction import (
    StreamSide,
    compute_reference_permutations,
    extract_stream,
)
from fairseq_reorder.streams.formatting import StreamFormatter
from fairseq_reorder.streams.operations import build_operation_sequences
from fairseq_reorder.streams.tags import STREAM_KINDS
from fairseq_reorder.text.ragged import Ragged, compute_offsets
from fairseq_reorder.text.reader import read_lines
from fairseq_reorder.text.vocabulary import Vocabulary
from fairseq_reorder.text.writer import open_output
from fairseq_reorder.workflow.prepare.boundaries import BoundaryReader
from fairseq_reorder.workflow.prepare.masking import NOT_MASKED, Masker
from fairseq_reorder.workflow.prepare.vocabulary import SubwordVocabulary


class Encoder:
    """Binarizes the splits of a dataset, segmenting each distinct word into subwords only once."""

    def __init__(
        self,
        layout: DatasetLayout,
        vocabulary: SubwordVocabulary,
        word_counts: Mapping[str, int],
        seed: int,
    ) -> None:
        self._layout = layout
        self._ids: Mapping[str, int] = assign_symbol_ids(vocabulary.symbols)
        self._split_word = vocabulary.split_word
        self._masks_unknown_words = vocabulary.is_reused
        self._unknown_words: list[int] = []
        self._vocabulary = Vocabulary()
        self._formatter = StreamFormatter(self._vocabulary)
        self._subword_ids = Ragged.from_rows([])
        self._spacing = vocabulary.spacing
        self._boundaries = BoundaryReader()
        self._masker = Masker(self._vocabulary, word_counts, seed)

    def encode(self, split: str, pair_count: int) -> None:
        """Write the binaries and text files of `split`, which has `pair_count` sentence pairs."""
        layout = self._layout
        languages: dict[StreamSide, str] = {"source": layout.source, "target": layout.target}
        with ExitStack() as stack:
            binaries = {
                (stream, side): stack.enter_context(
                    open_binary_writer(
                        layout.get_binary_prefix(split, language, stream), UNK + 1 + len(self._ids)
                    )
                )
                for stream in (BASELINE_STREAM, *STREAM_KINDS)
                for side, language in languages.items()
            }
            texts = {
                (kind, side): stack.enter_context(
                    open_output(layout.get_text_path(split, language, kind))
                )
                for kind in STREAM_KINDS
                for side, language in languages.items()
            }
            append_permutations = stack.enter_context(
                open_binary_writer(layout.get_order_binary_prefix(split, GOLD_ORDER))
            )
            permutations_file = stack.enter_context(
                open_output(layout.get_permutations_path(split, GOLD_ORDER))
            )
            advance = stack.enter_context(show_progress(f"Binarizing {split}", pair_count))
            source, target = (
                layout.get_text_path(split, language) for language in languages.values()
            )
            # Lazy, so it is opened only in a dataset with joiners.
            marked_targets = read_lines(layout.get_joiner_text_path(split, layout.target))
            for block in read_aligned_blocks(
                source, target, layout.get_alignment_path(split), self._vocabulary
            ):
                self._split_new_words()
                # A word's subwords depend on its context, so streams hold indices into `words`.
                words = np.concatenate([block.source.values, block.target.values])
                indices = np.arange(len(words), dtype=np.int32)
                source_indices = Ragged(indices[: len(block.source.values)], block.source.offsets)
                target_indices = Ragged(indices[len(block.source.values) :], block.target.offsets)
                if layout.has_joiners:
                    lines = list(islice(marked_targets, len(block.target)))
                    subword_ids = self._encode_raw_tokens(
                        block, words, lines, pair_count * (split == "train")
                    )
                else:
                    subword_ids = self._subword_ids.take(words)
                binaries[BASELINE_STREAM, "source"](
                    expand_to_subword_ids(source_indices, subword_ids)
                )
                binaries[BASELINE_STREAM, "target"](
                    expand_to_subword_ids(target_indices, subword_ids)
                )
                cepts = extract_contiguous_cepts(block, self._vocabulary)
                sequences = build_operation_sequences(source_indices, target_indices, cepts)
                for (kind, side), text in texts.items():
                    stream = extract_stream(sequences, kind, side)
                    binaries[kind, side](expand_to_subword_ids(stream, subword_ids))
                    is_word = stream.values >= 0
                    stream.values[is_word] = words[stream.values[is_word]]
                    text.write(self._formatter.format_stream(stream))
                permutations = compute_reference_permutations(block, self._vocabulary)
                append_permutations(permutations)
                permutations_file.write(
                    Vocabulary(map(str, range(permutations.lengths.max()))).decode(permutations)
                )
                advance(len(permutations))

    def _encode_raw_tokens(
        self,
        block: AlignedBlock,
        words: np.ndarray,
        marked_targets: list[str],
        training_pair_count: int,
    ) -> Ragged:
        """Return the ids of each of `words`: any spacing mark, then subwords or a placeholder."""
        special_ids = [JOIN_ID, SPACE_ID, *PLACEHOLDER_IDS]
        table = Ragged.concatenate(
            [Ragged.from_rows([[i] for i in special_ids]), self._subword_ids]
        )
        placeholders = self._masker.assign_placeholders(
            block, training_pair_count, self._unknown_words
        )
        is_masked = placeholders != NOT_MASKED
        first_placeholder = special_ids.index(PLACEHOLDER_IDS[0])
        rows = np.where(is_masked, first_placeholder + placeholders, len(special_ids) + words)
        source_count = len(block.source.values)
        marked, joined = self._boundaries.find_exceptions(
            marked_targets, self._spacing, is_masked[source_count:]
        )
        marks = np.where(joined, special_ids.index(JOIN_ID), special_ids.index(SPACE_ID))
        lengths = 1 + np.bincount(source_count + marked, minlength=len(words))
        return Ragged(
            np.insert(rows, source_count + marked, marks), compute_offsets(lengths)
        ).expand(table)

    def _split_new_words(self) -> None:
        rows = [
            [get_subword_id(subword, self._ids) for subword in self._split_word(word)]
            for word in self._vocabulary.get_words(len(self._subword_ids))
        ]
        if self._masks_unknown_words:
            self._unknown_words += [
                word
                for word, row in enumerate(rows, len(self._subword_ids))
                if UNK in row or UNK_INSIDE_WORD in row
            ]
        self._subword_ids = Ragged.concatenate([self._subword_ids, Ragged.from_rows(rows)])
