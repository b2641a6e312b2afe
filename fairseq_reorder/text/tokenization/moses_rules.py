"""The sacremoses tokenizer, applied only to the spans of a line that its rules can change.

The rules split at punctuation: any character but a letter, digit, hyphen or space. They depend on
the adjacent characters, and on the entire word if it contains a period. Such spans recur, so their
tokenization is cached.
"""

import re
from functools import lru_cache
from string import ascii_lowercase, ascii_uppercase, digits

from fairseq_reorder.runtime.lazy_import import lazy_imports

with lazy_imports("joblib"):  # Half of the import time, and only used by the sacremoses CLI.
    from sacremoses import MosesDetokenizer, MosesTokenizer, NonbreakingPrefixes

_CACHE_SIZE, _MAX_CACHED_LENGTH = 1 << 16, 100
_CONTEXT_WIDTH = 2  # A space and the next character.
# As context, the characters of each class are equivalent. `s` is special, as in 1990's.
_CLASS_REPRESENTATIVES = {
    ord(character): character_class[0]
    for character_class in (ascii_lowercase.replace("s", ""), ascii_uppercase, digits)
    for character in character_class
}


class MosesRules(MosesTokenizer):
    """A `MosesTokenizer` with a cache of tokenized spans."""

    def __init__(self, language: str) -> None:
        super().__init__(language)
        self._lowercase_letters, self._letters = frozenset(self.IsLower), frozenset(self.IsAlpha)
        plain = re.escape(f" -{self.IsAlnum}")
        punctuated = rf"(?:(?<![^ ])[^ .]*+\.[^ ]*+|[^{plain}])"
        self._span_pattern = re.compile(f"{punctuated}(?:.{{0,{_CONTEXT_WIDTH}}}?{punctuated})*+")
        self._tokenize_span_cached = lru_cache(_CACHE_SIZE)(self._tokenize_span)

    def split(self, line: str) -> list[str]:
        """Tokenize `line`, whose words must be separated by single spaces."""
        return self._span_pattern.sub(self._replace_span, line).split()

    def _replace_span(self, match: re.Match[str]) -> str:
        line, (start, end) = match.string, match.span()
        left_context, right_context = (
            line[max(start - _CONTEXT_WIDTH, 0) : start],
            line[end : end + _CONTEXT_WIDTH],
        )
        tokenize_span = (
            self._tokenize_span_cached if end - start < _MAX_CACHED_LENGTH else self._tokenize_span
        )
        return tokenize_span(
            left_context.translate(_CLASS_REPRESENTATIVES),
            match[0],
            right_context.translate(_CLASS_REPRESENTATIVES),
        )

    def _tokenize_span(self, left_context: str, span: str, right_context: str) -> str:
        text = " ".join(self.tokenize(left_context + span + right_context, escape=False))
        return text[len(left_context.strip()) : len(text) - len(right_context.strip())]

    # sacremoses rebuilds these sets on every call.
    def islower(self, text: str) -> bool:
        """Return whether all characters of `text` are lowercase letters."""
        return self._lowercase_letters.issuperset(text)

    def isanyalpha(self, text: str) -> bool:
        """Return whether `text` contains a letter."""
        return not self._letters.isdisjoint(text)


def create_moses_detokenizer(language: str) -> MosesDetokenizer:
    """Create the sacremoses detokenizer for `language`."""
    # The Czech rules attach every number to the previous word, if the line ends like "5 ."
    return MosesDetokenizer("" if language == "cs" else language)


def load_nonbreaking_prefixes(language: str) -> frozenset[str]:
    """Load Moses' list of abbreviations for `language`, or the English list if it has none."""
    return frozenset(NonbreakingPrefixes().words(language))
