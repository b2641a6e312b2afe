"""The token boundaries of a corpus as arrays: which are joined, and their character classes."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.tokenization.joiners import SPACER, remove_marks
from fairseq_reorder.text.tokenization.spacing import (
    LETTER_CLASS,
    SpacingTable,
    classify_edges,
    joins_next,
    joins_previous,
)
from fairseq_reorder.text.vocabulary import Vocabulary

_CODE_POINT_BITS = 21


class BoundaryReader:
    """Reads lines with joiner marks. Each distinct marked token is analyzed once."""

    def __init__(self) -> None:
        self._vocabulary = Vocabulary()
        self._features = np.empty((0, 5), np.int64)

    def count_votes(self, lines: Sequence[str]) -> Counter[str]:
        """Count joined minus spaced boundaries per class pair, for `SpacingTable.from_votes`."""
        _, joined, class_pairs, inverse = self._read_boundaries(lines)
        votes = np.bincount(inverse, np.where(joined, 1, -1)).astype(int).tolist()
        return Counter(dict(zip(class_pairs, votes, strict=True)))

    def find_exceptions(
        self, lines: Sequence[str], table: SpacingTable, is_masked: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the tokens whose left boundary differs from `table`, and whether each is joined.

        Tokens are indexed across all `lines`. Those in `is_masked` count as letters.
        """
        indices, joined, class_pairs, inverse = self._read_boundaries(lines, is_masked)
        differs = joined != np.array(list(map(table.get_default, class_pairs)), np.bool_)[inverse]
        return indices[differs], joined[differs]

    def _read_boundaries(
        self, lines: Sequence[str], is_masked: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, list[str], np.ndarray]:
        """Analyze the left boundary of every token except the first of each line.

        Returns the token indices, whether each is joined, the distinct character class pairs, and
        the index of each token's class pair.
        """
        tokens = self._encode(lines)
        features = self._features[tokens.values]
        if is_masked is not None:
            features[is_masked, :2] = ord(LETTER_CLASS)
        first_class, last_class, joins_left, joins_right, has_spacer = features.T
        right = np.flatnonzero(tokens.compute_positions().values)
        joined = (joins_left[right] | (joins_right[right - 1] > has_spacer[right])).astype(np.bool_)
        keys, inverse = np.unique(
            last_class[right - 1] << _CODE_POINT_BITS | first_class[right], return_inverse=True
        )
        pairs = ["".join(map(chr, divmod(key, 1 << _CODE_POINT_BITS))) for key in keys.tolist()]
        return right, joined, pairs, inverse

    def _encode(self, lines: Sequence[str]) -> Ragged:
        tokens = self._vocabulary.encode(lines)
        new_features = [
            (
                *map(ord, classify_edges(remove_marks(token))),
                joins_previous(token),
                joins_next(token),
                token.startswith(SPACER),
            )
            for token in self._vocabulary.get_words(len(self._features))
        ]
        if new_features:
            self._features = np.concatenate([self._features, new_features])
        return tokens
