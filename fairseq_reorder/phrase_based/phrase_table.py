"""The phrase table, with each pair's word alignment and reordering scores, and its file format."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from fairseq_reorder.lm.ngram.storage import (
    check_indices,
    load_model,
    pack_vocabulary,
    unpack_vocabulary,
)
from fairseq_reorder.phrase_based.extraction import LINK_MASK_STRIDE, MAX_PHRASE_LENGTH
from fairseq_reorder.phrase_based.orientations import ORIENTATIONS
from fairseq_reorder.phrase_based.phrase_trie import check_trie, find_span_nodes, get_phrases
from fairseq_reorder.serialization import save_archive
from fairseq_reorder.text.ragged import Ragged, compute_offsets
from fairseq_reorder.text.reader import StrPath
from fairseq_reorder.text.vocabulary import Vocabulary

SCORE_COUNT = 4
REORDERING_SCORE_COUNT = 2 * len(ORIENTATIONS)

_KIND, _VERSION = "phrase table", 1


class PhrasePairs(NamedTuple):
    """Entries of a phrase table, one in each row. All scores are natural logarithms."""

    source: Ragged
    target: Ragged
    links: Ragged  # Relative to the starts of the two phrases, and sorted.
    scores: np.ndarray  # p(source|target), lex(source|target), p(target|source), lex(target|source)
    reordering_scores: np.ndarray  # The orientations to the previous block, then to the next.


@dataclass(frozen=True, eq=False)
class PhraseTable:
    """Phrase pairs, sorted by source phrase and then by decreasing score."""

    vocabulary: Vocabulary  # Of both languages.
    max_phrase_length: int
    source_trie: np.ndarray
    target_trie: np.ndarray
    pair_offsets: np.ndarray  # The first pair of each source node, and the pair count.
    target_nodes: np.ndarray
    link_masks: np.ndarray
    scores: np.ndarray  # float16
    reordering_scores: np.ndarray  # float16
    default_reordering_scores: np.ndarray  # For a word that is not in the table.

    def __len__(self) -> int:
        return len(self.target_nodes)

    def find_spans(self, sentences: Ragged) -> np.ndarray:
        """Return the (start, end) range of pairs of each span, at `[first token, length - 1]`.

        The range is empty if the span is not in the table or crosses the end of its sentence.
        """
        nodes = np.zeros((len(sentences.values), self.max_phrase_length), np.int64)
        find_span_nodes(self.source_trie, *sentences.arrays, nodes)
        return self.pair_offsets[np.stack([nodes, nodes + 1], axis=-1)].astype(np.int64)

    def get_pairs(self, indices: np.ndarray) -> PhrasePairs:
        """Return the pairs with the given `indices`."""
        indices = np.asarray(indices, np.int32)
        source_nodes = np.searchsorted(self.pair_offsets, indices, "right") - 1
        masks = self.link_masks[indices]
        bits = np.unpackbits(masks.astype("<i8").view(np.uint8), bitorder="little")
        positions = np.flatnonzero(bits.view(np.bool_)) % 64
        links = np.column_stack(np.divmod(positions, LINK_MASK_STRIDE)).astype(np.int32)
        return PhrasePairs(
            get_phrases(self.source_trie, source_nodes, self.max_phrase_length),
            get_phrases(self.target_trie, self.target_nodes[indices], self.max_phrase_length),
            Ragged(links, compute_offsets(np.bitwise_count(masks))),
            self.scores[indices].astype(np.float32),
            self.reordering_scores[indices].astype(np.float32),
        )

    def save(self, path: StrPath) -> None:
        """Write the table to `path`."""
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays["vocabulary"] = pack_vocabulary(self.vocabulary)
        save_archive(path, _KIND, _VERSION, {}, arrays)

    @classmethod
    def load(cls, path: StrPath) -> PhraseTable:
        """Load the table at `path`. Raises `FormatError` if the file is not a valid table."""
        return load_model(path, _KIND, _VERSION, cls._from_arrays)

    @classmethod
    def _from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> PhraseTable:
        table = cls(
            unpack_vocabulary(arrays["vocabulary"]),
            int(arrays["max_phrase_length"]),
            *(arrays[field.name] for field in fields(cls)[2:]),
        )
        check_trie(table.source_trie, len(table.vocabulary))
        check_trie(table.target_trie, len(table.vocabulary))
        check_indices(table.pair_offsets, len(table.source_trie) + 1, len(table) + 1)
        check_indices(table.target_nodes, len(table), len(table.target_trie))
        if not (
            1 <= table.max_phrase_length <= MAX_PHRASE_LENGTH
            and table.link_masks.shape == (len(table),)
            and table.scores.shape == (len(table), SCORE_COUNT)
            and table.reordering_scores.shape == (len(table), REORDERING_SCORE_COUNT)
            and table.default_reordering_scores.shape == (REORDERING_SCORE_COUNT,)
        ):
            raise ValueError("the arrays of the phrase table have inconsistent shapes")
        return table
