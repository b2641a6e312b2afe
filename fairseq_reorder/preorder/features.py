"""Extracts the network's word features: the word form, prefixes, suffixes, length and shape."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from fairseq_reorder.text.ragged import Ragged, compute_offsets

if TYPE_CHECKING:
    import torch

Sentences = Sequence[Sequence[str]]

# ABSENT is the id of padding and of out-of-vocabulary features. Its embedding is zero.
ABSENT, START, END = range(3)
FIRST_FEATURE = 3
FEATURES_PER_WORD = 9
WORD_FEATURE, SUFFIX_FEATURE = 0, 2  # Indices into the result of `_extract_feature_names`.

_WORD_PREFIX = "w"
_MIN_WORD_COUNT, _MIN_SUBWORD_FEATURE_COUNT = 3, 8
_MAX_FEATURES = 20_000
_MAX_WORD_LENGTH = 14


class Featurizer:
    """Maps word features to ids. The JSON-serializable list `names` is its complete state."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        self._ids = {name: feature_id for feature_id, name in enumerate(self.names, FIRST_FEATURE)}

    @classmethod
    def build(cls, sentences: Iterable[Sequence[str]]) -> Featurizer:
        """Build a vocabulary of frequent features: word forms first, by descending count."""
        counts: Counter[str] = Counter()
        for word, count in Counter(chain.from_iterable(sentences)).items():
            for name in filter(None, _extract_feature_names(word)):
                counts[name] += count
        # Ties are sorted by name: in order of first occurrence they would reveal training text.
        frequent_names = [
            name
            for name, count in sorted(counts.items(), key=lambda item: (-item[1], item[0]))
            if count >= (_MIN_WORD_COUNT if name[0] == _WORD_PREFIX else _MIN_SUBWORD_FEATURE_COUNT)
        ]
        return cls(sorted(frequent_names[:_MAX_FEATURES], key=lambda name: name[0] != _WORD_PREFIX))

    def __len__(self) -> int:
        return FIRST_FEATURE + len(self.names)

    def encode(self, sentences: Sentences) -> Ragged:
        """Return the `FEATURES_PER_WORD` feature ids of each word, with one row per sentence."""
        word_type_ids: dict[str, int] = {}
        words = [
            word_type_ids.setdefault(word, len(word_type_ids)) for row in sentences for word in row
        ]
        ids = [
            self._ids.get(name, ABSENT)
            for word in word_type_ids
            for name in _extract_feature_names(word)
        ]
        feature_table = np.array(ids, np.int32).reshape(-1, FEATURES_PER_WORD)
        return Ragged(feature_table[words], compute_offsets([len(row) for row in sentences]))

    def encode_batch(self, sentences: Sentences) -> torch.Tensor:
        """Return the network's input, of shape (sentences, max length + 2, FEATURES_PER_WORD)."""
        return collate_features(self.encode(sentences))


def collate_features(encoded: Ragged) -> torch.Tensor:
    """Return the result of `pad_features` as a tensor."""
    import torch

    return torch.from_numpy(pad_features(encoded))


def pad_features(encoded: Ragged) -> np.ndarray:
    """Pad the result of `Featurizer.encode` to an array, with start and end sentinels."""
    return pad_with_sentinels(encoded, START, END, ABSENT)


def pad_embeddings(embeddings: Ragged) -> np.ndarray:
    """Pad contextual embeddings like `pad_features`, with zeros for the sentinels."""
    return pad_with_sentinels(embeddings, 0, 0, 0, np.float32)


def pad_with_sentinels(
    rows: Ragged, start: int, end: int | np.ndarray, padding: int, dtype: type = np.int64
) -> np.ndarray:
    """Enclose each row in `start` and `end`, and pad to (rows, max length + 2, value size)."""
    lengths = rows.lengths
    padded = np.full((len(rows), lengths.max() + 2, rows.values.shape[1]), padding, dtype)
    padded[:, 0] = start
    padded[rows.compute_row_indices(), rows.compute_positions().values + 1] = rows.values
    padded[np.arange(len(rows)), lengths + 1] = end
    return padded


def _extract_feature_names(word: str) -> tuple[str, ...]:
    """Return the feature names of `word`. Only the shape feature is case-sensitive.

    The names are stored in model files, so their format must not change.
    """
    lowercased = word.lower()
    if word[:1].isdigit():
        shape = "#digit"
    elif word == lowercased:
        shape = ""
    else:
        shape = "#capitals" if word.isupper() else "#capitalised"
    suffixes = (
        "1" + lowercased[-1:],
        "2" + lowercased[-2:],
        "3" + lowercased[-3:],
        "5" + lowercased[-5:],
    )
    prefixes = "<" + lowercased[:2], "^" + lowercased[:4]
    return (
        _WORD_PREFIX + lowercased,
        *suffixes,
        *prefixes,
        f"={min(len(word), _MAX_WORD_LENGTH)}",
        shape,
    )
