"""The spacing between tokens: exact in a `Sentence`, and by default in a `SpacingTable`.

A model marks only the token boundaries that differ from the table. Its subwords stay bare, so both
languages share them, and most sentences get no longer.
"""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from fairseq_reorder.text.protected_spans import is_protected
from fairseq_reorder.text.tokenization.joiners import (
    JOINER,
    SPACER,
    has_unspaced_script,
    is_joined_by_default,
    strip_joiners,
    unescape_text,
)

# Each class of characters is named by one member. A punctuation character is a separate class.
LETTER_CLASS, _DIGIT_CLASS, _UNSPACED_CLASS = "a", "0", "字"
_SYMBOL_CATEGORIES = ("Sc", "Sk", "Sm")
_FREESTANDING_PUNCTUATION = "\"'#&*/@\\¡¿§•"


class Sentence(NamedTuple):
    """Tokens without joiner marks, and for each whether it is joined to the previous token."""

    words: list[str]
    joined: list[bool]

    @classmethod
    def from_words(cls, words: Iterable[str]) -> Sentence:
        """Build a sentence with a space between all `words`."""
        words = list(words)
        return cls(words, [False] * len(words))

    @classmethod
    def from_joiners(cls, tokens: Sequence[str]) -> Sentence:
        """Build a sentence from the result of `tokenize_with_joiners`."""
        joined = [
            joins_previous(right) or (joins_next(left) and not right.startswith(SPACER))
            for left, right in pairwise(tokens)
        ]
        return cls(strip_joiners(tokens), [False, *joined][: len(tokens)])

    def format_text(self) -> str:
        """Return the raw text."""
        parts = (word if joined else f" {word}" for word, joined in zip(*self, strict=True))
        return unescape_text("".join(parts).lstrip())


def joins_previous(marked_token: str) -> bool:
    """Return whether `marked_token` adjoins the token before it, whichever that is."""
    return marked_token[0] == JOINER or has_unspaced_script(marked_token[0])


def joins_next(marked_token: str) -> bool:
    """Return whether `marked_token` adjoins the next token, unless that starts with `SPACER`."""
    return marked_token[-1] == JOINER or has_unspaced_script(marked_token[-1])


@lru_cache(maxsize=100_000)
def classify_edges(word: str) -> str:
    """Return the classes of the first and last character. A protected span counts as letters."""
    if is_protected(word):
        return 2 * LETTER_CLASS
    return _classify_character(word[0]) + _classify_character(word[-1])


class SpacingTable:
    """The default spacing between two tokens, by the character classes at their boundary."""

    def __init__(self, lines: Iterable[str] = ()) -> None:
        """Parse `lines` of a left class, a right class, and 1 if they are joined or else 0."""
        self.lines = list(lines)
        self._defaults = {line[0] + line[2]: line[4] == "1" for line in self.lines}

    @classmethod
    def from_votes(cls, margins: Mapping[str, int]) -> SpacingTable:
        """Build the table from each class pair's count of joined minus spaced boundaries."""
        return cls(
            f"{pair[0]} {pair[1]} {int(margin > 0)}" for pair, margin in sorted(margins.items())
        )

    def get_default(self, class_pair: str) -> bool:
        """Return whether the two classes are joined. Unicode categories decide an unseen pair."""
        if class_pair in self._defaults:
            return self._defaults[class_pair]
        left, right = class_pair[0], class_pair[1]
        return (
            is_joined_by_default(left, right)
            or unicodedata.category(left) in ("Ps", "Pi")
            or (
                unicodedata.category(right) in ("Pe", "Pf", "Po")
                and right not in _FREESTANDING_PUNCTUATION
            )
        )

    def predict_joined(self, left: str, right: str) -> bool:
        """Return whether the bare tokens `left` and `right` are joined by default."""
        return self.get_default(classify_edges(left)[1] + classify_edges(right)[0])


def _classify_character(character: str) -> str:
    category = unicodedata.category(character)
    if category[0] == "P" or category in _SYMBOL_CATEGORIES:
        return character
    if has_unspaced_script(character):
        return _UNSPACED_CLASS
    return _DIGIT_CLASS if category == "Nd" else LETTER_CLASS
