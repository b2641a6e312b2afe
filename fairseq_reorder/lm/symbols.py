"""The symbol table of a reordering model. A symbol is a row index of its embedding table.

The output symbols come first: the boundary, the tags, the unknown target word and the target words.
The unknown source word and the source words follow.
"""

from collections.abc import Sequence

import numpy as np

from fairseq_reorder.errors import InputError
from fairseq_reorder.lm.examples import BOUNDARY, END, NgramExamples
from fairseq_reorder.lm.settings import ModelSettings
from fairseq_reorder.streams.tags import get_tag_tokens
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.vocabulary import UNKNOWN_ID, Vocabulary

TAG_COUNT = len(get_tag_tokens(max_jump_depth=16))  # Deeper jumps share the last symbol.
UNKNOWN_TARGET = TAG_COUNT + 1
# The minimum word type counts of a text and of a model for detecting a language mismatch.
_MIN_TEXT_WORD_TYPES, _MIN_VOCABULARY_SIZE = 200, 1000


def is_tag_symbol(symbols: np.ndarray) -> np.ndarray:
    """Return whether each of `symbols` is a reordering tag."""
    return (symbols > BOUNDARY) & (symbols <= TAG_COUNT)


class SymbolTable:
    """Maps source words, target words and tags to symbols."""

    def __init__(
        self, source_words: Sequence[str], target_words: Sequence[str], lowercase: bool
    ) -> None:
        self._lowercase = lowercase
        self.source, self.target = Vocabulary(source_words), Vocabulary(target_words)
        self.output_size = UNKNOWN_TARGET + 1 + len(self.target)

    def __len__(self) -> int:
        return self.output_size + 1 + len(self.source)

    @classmethod
    def from_most_frequent(
        cls, examples: NgramExamples, vocabulary: Vocabulary, settings: ModelSettings
    ) -> SymbolTable:
        """Build a table of the most frequent words of `examples`, within the `settings` limits."""
        case_folded = Vocabulary()
        folded_ids = case_folded.encode(_join_words(vocabulary, settings.lowercase)).values
        words = case_folded.get_words()

        def select_frequent_words(stream: Ragged, max_size: int) -> list[str]:
            counts = np.bincount(folded_ids[stream.values[stream.values >= 0]])
            ranked = np.argsort(-counts, kind="stable")[:max_size]
            return [words[word] for word in ranked[counts[ranked] >= settings.min_count]]

        return cls(
            select_frequent_words(examples.source, settings.source_vocabulary),
            select_frequent_words(examples.target, settings.target_vocabulary),
            settings.lowercase,
        )

    def encode(self, examples: NgramExamples, vocabulary: Vocabulary) -> NgramExamples:
        """Convert the tag ids and the `vocabulary` word ids of `examples` to symbols."""
        source, target = self._look_up_words(vocabulary)
        return NgramExamples(
            _map_to_symbols(examples.source, source - UNKNOWN_ID + self.output_size),
            _map_to_symbols(examples.target, target - UNKNOWN_ID + UNKNOWN_TARGET),
            examples.window_ends,
        )

    def validate_language_direction(self, examples: NgramExamples, vocabulary: Vocabulary) -> None:
        """Raise `InputError` if the source and target of unencoded `examples` appear swapped."""
        in_source, in_target = (
            (ids != UNKNOWN_ID).astype(int) for ids in self._look_up_words(vocabulary)
        )
        source_bias = in_source - in_target
        source, target = (stream.values[stream.values >= 0] for stream in examples[:2])
        direction_scores = np.concatenate([source_bias[source], -source_bias[target]])
        swapped_count, expected_count = np.sum(direction_scores < 0), np.sum(direction_scores > 0)
        if swapped_count > 4 * expected_count + 4 and np.any(source_bias[source] < 0):
            raise InputError(
                "the source and target seem to be swapped, or the model is for the other direction"
            )

    def validate_source_language(
        self, sources: Ragged, vocabulary: Vocabulary, reverse: bool
    ) -> None:
        """Raise `InputError` if `sources` appear to be in another language than the model's.

        Targets are not validated, because a hypothesis can contain arbitrary text.
        """
        in_vocabulary = [
            ids[sources.values] != UNKNOWN_ID for ids in self._look_up_words(vocabulary)
        ]
        in_expected_side, in_opposite_side = in_vocabulary[::-1] if reverse else in_vocabulary
        if np.count_nonzero(np.bincount(sources.values)) < _MIN_TEXT_WORD_TYPES:
            return
        has_large_vocabulary = len(self.target if reverse else self.source) >= _MIN_VOCABULARY_SIZE
        if in_opposite_side.mean() > 1.5 * in_expected_side.mean() or (
            has_large_vocabulary and in_expected_side.mean() < 1 / 3
        ):
            raise InputError(
                f"only {in_expected_side.mean():.0%} of the source tokens are in the model's "
                "vocabulary. The model seems to be for another source language."
            )

    def _look_up_words(self, vocabulary: Vocabulary) -> list[np.ndarray]:
        words = _join_words(vocabulary, self._lowercase)
        return [side.encode(words, grow=False).values for side in (self.source, self.target)]


def _join_words(vocabulary: Vocabulary, lowercase: bool) -> list[str]:
    line = " ".join(vocabulary.get_words())
    return [line.lower() if lowercase else line]


def _map_to_symbols(stream: Ragged, word_symbols: np.ndarray) -> Ragged:
    # Negative indices select the tags and the boundary at the end of the table.
    table = np.concatenate([word_symbols, [BOUNDARY], np.arange(TAG_COUNT, 0, -1)]).astype(np.int32)
    indices = np.maximum(stream.values, -TAG_COUNT)
    indices[stream.values == END] = -TAG_COUNT - 1
    return Ragged(table[indices], stream.offsets)
