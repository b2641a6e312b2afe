"""A dataset wrapper that permutes whole words and inserts their reordering tags."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import torch
from fairseq.data import BaseWrapperDataset

from fairseq_reorder.data.order_encoding import encode_reordering
from fairseq_reorder.data.symbols import expand_to_subword_ids
from fairseq_reorder.plugins.datasets.dictionary import StreamDictionary, WordDictionary
from fairseq_reorder.plugins.datasets.word_boundaries import group_subwords
from fairseq_reorder.preorder.protocol import Preorderer, Reordering
from fairseq_reorder.streams.extraction import build_source_streams
from fairseq_reorder.streams.tags import StreamKind
from fairseq_reorder.text.ragged import Ragged, compute_offsets

_CHUNK_SIZE = 10_000


class PreorderedDataset(BaseWrapperDataset):
    """The sentences of `dataset`, permuted by `orders` and tagged as in `stream`.

    Each row of `dataset` has subword ids that end in EOS. Each row of `orders` is a result of
    `encode_reordering`, whose negative entries index `inserted_words`.
    """

    def __init__(
        self,
        dataset: Ragged | Sequence[torch.Tensor],
        orders: Ragged | Sequence[Sequence[int]],
        inserted_words: Sequence[str],
        stream: StreamKind,
        dictionary: StreamDictionary,
    ) -> None:
        super().__init__(dataset)
        self._orders = orders
        self._stream = stream
        self._dictionary = dictionary
        self._inserted = Ragged.from_rows([dictionary.encode_word(word) for word in inserted_words])

    @cached_property
    def rows(self) -> Ragged:
        """The subword ids of all preordered sentences."""
        rows = range(len(self.dataset))
        return Ragged.concatenate(
            [self._reorder_rows(rows[start : start + _CHUNK_SIZE]) for start in rows[::_CHUNK_SIZE]]
        )

    @property
    def sizes(self) -> np.ndarray:
        """The length of each preordered sentence, in subwords and tags."""
        return self.rows.lengths

    def __getitem__(self, index: int) -> torch.Tensor:
        return torch.from_numpy(self.rows[index]).long()

    def to_tensors(self) -> list[torch.Tensor]:
        """Return each preordered sentence as a tensor."""
        return [self[index] for index in range(len(self))]

    def _reorder_rows(self, rows: Sequence[int]) -> Ragged:
        subword_ids = np.concatenate([np.asarray(self.dataset[row]) for row in rows])
        words = group_subwords(subword_ids, ~self._dictionary.find_word_continuations(subword_ids))

        order_rows = [np.asarray(self._orders[row], np.int32) for row in rows]
        orders = Ragged(np.concatenate(order_rows), compute_offsets(list(map(len, order_rows))))
        is_source_word = orders.values >= 0
        word_offsets = np.repeat(
            compute_offsets(is_source_word)[orders.offsets[:-1]], orders.lengths
        )
        word_indices = np.where(
            is_source_word, word_offsets + orders.values, len(words) + ~orders.values
        )
        stream = build_source_streams(orders, word_indices, self._stream)
        table = Ragged.concatenate([words, self._inserted])
        return expand_to_subword_ids(stream, table, self._dictionary.tag_ids)


def encode_preordered_sentences(
    preorderer: Preorderer,
    stream: StreamKind,
    dictionary: WordDictionary,
    sentences: Sequence[Sequence[str]],
) -> list[torch.Tensor]:
    """Return the ids of the source stream of each tokenized sentence, ordered by `preorderer`."""
    sources = dictionary.encode_sentences(sentences)
    return apply_reorderings(preorderer.reorder(sentences), stream, dictionary, sources)


def apply_reorderings(
    reorderings: Iterable[Reordering],
    stream: StreamKind,
    dictionary: StreamDictionary,
    sources: Sequence[torch.Tensor],
) -> list[torch.Tensor]:
    """Return the ids of the source stream of each of `sources`, given its reordering."""
    inserted: list[str] = []
    orders = [encode_reordering(reordering, inserted) for reordering in reorderings]
    return PreorderedDataset(sources, orders, inserted, stream, dictionary).to_tensors()
