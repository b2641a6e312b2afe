"""The count-based operation sequence model (OSM), over words, tags or word classes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fairseq_reorder.alignment.corpus import AlignedBlock
from fairseq_reorder.lm.ngram.automaton import UNKNOWN_TOKEN
from fairseq_reorder.lm.ngram.estimation import train_ngram_model
from fairseq_reorder.lm.ngram.model import NgramModel
from fairseq_reorder.lm.ngram.storage import load_model
from fairseq_reorder.lm.word_classes import WordClasses
from fairseq_reorder.serialization import save_archive
from fairseq_reorder.streams import operations as op
from fairseq_reorder.streams.extraction import build_target_order_sequences
from fairseq_reorder.streams.moses_export import format_operations, get_aligned_source_words
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.reader import StrPath
from fairseq_reorder.text.vocabulary import Vocabulary

NO_TOKEN = -1

_KIND, _VERSION = "operation sequence model", 1
_SIDE_OPERATIONS = {
    "source": [op.FIRST_SOURCE, op.FURTHER_SOURCE, op.SOURCE_ONLY],
    "target": [op.FIRST_TARGET, op.FURTHER_TARGET, op.TARGET_ONLY],
}
_FIRST_ENTRIES = [op.FIRST_TARGET, op.SOURCE_ONLY, op.TARGET_ONLY, op.CONTINUE_CEPT, op.MOVE]
_BLOCK_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class OperationModel:
    """An n-gram model whose words are operations, spelled as in Moses.

    `classes` holds the source and target classes that replace the words, or is None.
    """

    ngram_model: NgramModel
    classes: tuple[WordClasses, ...] | None = None

    def encode_operations(self, sequences: Ragged, vocabulary: Vocabulary) -> np.ndarray:
        """Return the token of each operation at its first entry, and `NO_TOKEN` at other entries.

        An unseen operation is Generate Identical if it copies one word, and otherwise unknown.
        """
        if self.classes:
            sequences, vocabulary = _replace_words(sequences, vocabulary, self.classes)
        literal_tokens, copy_tokens = (
            self.ngram_model.encode(
                _format_lines(sequences, vocabulary, np.full(len(vocabulary), is_copyable))
            ).values
            for is_copyable in (False, True)
        )
        tokens = np.full(len(sequences.values), NO_TOKEN, np.int32)
        tokens[np.isin(sequences.values[:, 0], _FIRST_ENTRIES)] = np.where(
            literal_tokens == UNKNOWN_TOKEN, copy_tokens, literal_tokens
        )
        return tokens

    def save(self, path: StrPath) -> None:
        """Write the model to `path`."""
        arrays = self.ngram_model.to_arrays()
        for side, classes in zip(_SIDE_OPERATIONS, self.classes or (), strict=False):
            arrays |= classes.to_arrays(side)
        save_archive(path, _KIND, _VERSION, {}, arrays)

    @classmethod
    def load(cls, path: StrPath) -> OperationModel:
        """Load the model at `path`. Raises `FormatError` if the file is not a valid model."""
        return load_model(path, _KIND, _VERSION, cls._from_arrays)

    @classmethod
    def _from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> OperationModel:
        classes = None
        if "source_words" in arrays:
            classes = tuple(WordClasses.from_arrays(arrays, side) for side in _SIDE_OPERATIONS)
        return cls(NgramModel.from_arrays(arrays), classes)


def train_operation_model(
    corpus: AlignedBlock,
    vocabulary: Vocabulary,
    order: int = 5,
    classes: tuple[WordClasses, WordClasses] | None = None,
    *,
    prune_order: int | None = None,
) -> OperationModel:
    """Estimate the OSM of `corpus`, over words or else over the source and target `classes`.

    `order` and `prune_order` are those of `train_ngram_model`.
    """
    sequences = build_target_order_sequences(corpus, vocabulary)
    if classes:
        sequences, vocabulary = _replace_words(sequences, vocabulary, classes)
        is_copyable = np.zeros(len(vocabulary), np.bool_)
    else:
        is_copyable = np.bincount(get_aligned_source_words(corpus), minlength=len(vocabulary)) == 1
    names = Vocabulary()
    blocks = [
        names.encode(_format_lines(sequences.take(rows), vocabulary, is_copyable))
        for rows in np.array_split(np.arange(len(sequences)), len(sequences) // _BLOCK_ROWS + 1)
    ]
    model = train_ngram_model(Ragged.concatenate(blocks), names, order, prune_order=prune_order)
    return OperationModel(model, classes)


def _format_lines(sequences: Ragged, vocabulary: Vocabulary, is_copyable: np.ndarray) -> list[str]:
    return format_operations(sequences, vocabulary, is_copyable).decode().split("\n")[:-1]


def _replace_words(
    sequences: Ragged, vocabulary: Vocabulary, classes: tuple[WordClasses, ...]
) -> tuple[Ragged, Vocabulary]:
    """Return `sequences` with class labels in place of words, and the vocabulary of the labels."""
    labels = Vocabulary()
    entries = sequences.values.copy()
    for operations, side_classes in zip(_SIDE_OPERATIONS.values(), classes, strict=True):
        label_ids = labels.encode(side_classes.labels.get_words()).values
        is_word = np.isin(entries[:, 0], operations)
        word_labels = label_ids[side_classes.map_vocabulary(vocabulary)]
        entries[is_word, 1] = word_labels[entries[is_word, 1]]
    return Ragged(entries, sequences.offsets), labels
