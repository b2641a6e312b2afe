"""Copies protected spans and words with unknown characters from a source to its translation.

The model reads such a word as a placeholder symbol, which it has learned to write in the right
position. Words that it must not read or did not write are inserted by word alignment.
"""

import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from fairseq_reorder.data.codec import Codec
from fairseq_reorder.data.symbols import PAD, PLACEHOLDER_IDS, UNK
from fairseq_reorder.decoding.coverage import Lexicon
from fairseq_reorder.decoding.word_insertion import insert_copied_words
from fairseq_reorder.text.markup import parse_tag
from fairseq_reorder.text.tokenization.spacing import Sentence

# In nats, for each placeholder that a hypothesis lacks or has in excess.
_PLACEHOLDER_ERROR_PENALTY = 5.0
_SENTENCE_ENDS = frozenset(".!?。！？।؟")


class MaskedSource:
    """Masks the copied words of `source_ids` for the model, and unmasks the model's output."""

    def __init__(self, codec: Codec, source_ids: Sequence[int]) -> None:
        self._codec = codec
        self._copied_ids: dict[int, list[int]] = {}  # By placeholder, in source order.
        self.ids: list[int] = []
        self.positions: list[int] = []  # Of each of `ids` in `source_ids`.
        placeholders: dict[int, int] = {}
        for position, index in enumerate(source_ids):
            if index not in codec.copied_words:
                self.ids.append(index if index < codec.size else UNK)
            elif self._needs_placeholder(source_ids, position):
                next_placeholder = PLACEHOLDER_IDS[len(placeholders) % len(PLACEHOLDER_IDS)]
                self.ids.append(placeholders.setdefault(index, next_placeholder))
                self._copied_ids.setdefault(self.ids[-1], []).append(index)
            else:
                continue
            self.positions.append(position)

    def unmask(self, output_ids: Sequence[int]) -> list[int]:
        """Replace each placeholder by the id of its word, or by `PAD` if it is in excess."""
        remaining = {placeholder: iter(ids) for placeholder, ids in self._copied_ids.items()}
        return [next(remaining[i], PAD) if i in remaining else i for i in output_ids]

    def compute_penalty(self, output_ids: Sequence[int]) -> float:
        """Return the log-probability penalty for missing and excess placeholders."""
        if self._codec.spacing is None:
            return 0.0
        counts = Counter(output_ids)
        errors = (abs(counts[i] - len(self._copied_ids.get(i, ()))) for i in PLACEHOLDER_IDS)
        return _PLACEHOLDER_ERROR_PENALTY * sum(errors)

    def _needs_placeholder(self, source_ids: Sequence[int], position: int) -> bool:
        """Return False for a tag, punctuation, or a word after the end of the sentence."""
        codec = self._codec
        word = codec.copied_words[source_ids[position]]
        if codec.spacing is None or parse_tag(word) or _is_punctuation(word):
            return False
        preceding_ids = [
            index for index in source_ids[:position] if index not in codec.copied_words
        ]
        following_ids = [
            index for index in source_ids[position:] if index not in codec.copied_words
        ]
        return bool(codec.decode_words(following_ids)) or _SENTENCE_ENDS.isdisjoint(
            codec.decode_words(preceding_ids)[-1:]
        )


def has_translatable_word(codec: Codec, words: Sequence[str]) -> bool:
    """Return False if `words` are only copied words and punctuation, which pass through."""
    ordinary_words = [word for word in words if not codec.is_copied(word)]
    return len(ordinary_words) == len(words) or any(map(str.isalnum, "".join(ordinary_words)))


def complete_translation(
    codec: Codec, lexicon: Lexicon, source: Sentence, translation: Sentence
) -> Sentence:
    """Return `translation` with each copied word of `source` exactly once."""
    is_copied = list(map(codec.is_copied, source.words))
    if not any(is_copied):
        return translation
    if not has_translatable_word(codec, source.words):
        return source
    scores = lexicon.score_word_pairs(
        *(list(map(codec.encode_word, side.words)) for side in (source, translation))
    )
    word_forms = (np.array([w.lower() for w in side.words], str) for side in (source, translation))
    scores[np.equal.outer(*word_forms)] = 1
    return insert_copied_words(source, is_copied, translation, scores, codec.spacing)


def _is_punctuation(word: str) -> bool:
    return len(set(word)) == 1 and unicodedata.category(word[0]).startswith("P")
