"""Tokenizer version 2, which is reversible: it marks the spacing between tokens with joiners."""

import unicodedata
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise

from fairseq_reorder.text.languages import UNSPACED_LANGUAGES, normalize_language_code
from fairseq_reorder.text.protected_spans import (
    escape_spaces_in_spans,
    is_protected,
    split_at_spans,
)
from fairseq_reorder.text.tokenization.joiners import (
    JOINER,
    SPACER,
    escape_text,
    has_unspaced_script,
    is_joined_by_default,
    remove_marks,
)
from fairseq_reorder.text.tokenization.segmenters import Segmentation
from fairseq_reorder.text.tokenization.word_rules import WordRules

_MAX_CACHE_SIZE, _MAX_CACHED_LENGTH = 1 << 17, 60
_INNER_PERIOD = f" {JOINER}. "  # Adjoins the preceding token and does not end the line.
_SPAN_PRIORITY = 1
_NUMERIC_ONLY = " #NUMERIC_ONLY#"


class TokenizerV2:
    """Tokenizes each space-delimited chunk by itself, then reattaches abbreviation periods."""

    def __init__(self, language: str, segmentation: Segmentation) -> None:
        self.language = normalize_language_code(language) or language.lower()
        self.unspaced = self.language in UNSPACED_LANGUAGES
        self._segmentation = segmentation
        self._cache = _ChunkCache(self._mark_chunk)

    def tokenize(self, line: str) -> list[str]:
        """Return the tokens of `line`, in NFC and without joiner marks."""
        return remove_marks(self._mark_line(line)).split()

    def tokenize_with_joiners(self, line: str) -> list[str]:
        """Return the tokens of `line`, in NFC and with joiner marks."""
        return self._mark_line(line).split()

    def detokenize(self, tokens: Sequence[str]) -> str:
        """Join `tokens` without joiner marks by the spacing conventions of the language."""
        from fairseq_reorder.text.tokenization.detokenization import detokenize_bare_tokens

        return detokenize_bare_tokens(tokens, self.language)

    def _mark_line(self, line: str) -> str:
        """Return the tokens of `line`, with joiner marks, separated by spaces."""
        line = unicodedata.normalize("NFC", line)
        if self.unspaced and (segmented := self._rules.segment_plain_run(line)):
            return segmented
        line = escape_text(line)
        chunks = escape_spaces_in_spans(line).split()
        if not has_unspaced_script(line):
            text = " ".join(map(self._cache.__getitem__, chunks))
        else:
            marked = list(map(self._mark_chunk, chunks))
            for index, (left, right) in enumerate(pairwise(chunks), 1):
                if is_joined_by_default(left, right):
                    marked[index] = SPACER + marked[index]
            text = " ".join(marked)
        return self._attach_abbreviation_periods(text) if _INNER_PERIOD in text else text

    def _mark_chunk(self, chunk: str) -> str:
        items: list[str] = []
        spans: set[str] = set()
        for index, part in enumerate(split_at_spans(chunk)):
            if index % 2:
                items.append(part)
                spans.add(part)
            else:
                items += self._rules.split_text(part)
        parts = items[:1]
        for left, right in pairwise(items):
            parts += _choose_separator(left, right, spans), right
        return "".join(parts)

    def _attach_abbreviation_periods(self, text: str) -> str:
        segments = text.split(_INNER_PERIOD)
        parts = segments[:1]
        for left, right in pairwise(segments):
            is_abbreviation = self._is_abbreviation(left.rpartition(" ")[2], right)
            parts += ". " if is_abbreviation else _INNER_PERIOD, right
        return "".join(parts)

    def _is_abbreviation(self, token: str, following_text: str) -> bool:
        word = remove_marks(token)
        if not word[-1].isalnum() or has_unspaced_script(word) or is_protected(word):
            return False
        following = following_text.removeprefix(JOINER)[0]
        return (
            following.islower()
            or following == ","
            or word in self._nonbreaking_prefixes
            or (following.isdigit() and word + _NUMERIC_ONLY in self._nonbreaking_prefixes)
        )

    @cached_property
    def _rules(self) -> WordRules:
        return WordRules(self.language, self._segmentation)

    @cached_property
    def _nonbreaking_prefixes(self) -> frozenset[str]:
        from fairseq_reorder.text.tokenization.moses_rules import load_nonbreaking_prefixes

        return load_nonbreaking_prefixes(self.language)


class _ChunkCache(dict[str, str]):
    """A bounded cache of marked chunks without unspaced scripts. A hit runs no Python code."""

    def __init__(self, mark_chunk: Callable[[str], str]) -> None:
        self._mark_chunk = mark_chunk

    def __missing__(self, chunk: str) -> str:
        if chunk.isalnum():  # The two most frequent cases need no regular expression.
            marked = chunk
        elif chunk[-1] in ".,;:?!)" and chunk[:-1].isalnum():
            marked = f"{chunk[:-1]} {JOINER}{chunk[-1]}"
        else:
            marked = self._mark_chunk(chunk)
        if len(self) >= _MAX_CACHE_SIZE:
            self.clear()
        if len(chunk) <= _MAX_CACHED_LENGTH:
            self[chunk] = marked
        return marked


def _choose_separator(left: str, right: str, spans: set[str]) -> str:
    """Return the separator of two joined tokens: a space, with a joiner if one is needed."""
    if is_joined_by_default(left, right):
        return " "
    left_priority = _SPAN_PRIORITY if left in spans else _get_joiner_priority(left[-1])
    right_priority = _SPAN_PRIORITY if right in spans else _get_joiner_priority(right[0])
    return f"{JOINER} " if left_priority > right_priority else f" {JOINER}"


def _get_joiner_priority(edge_character: str) -> int:
    """Rank the candidates for a joiner: opening bracket, other symbol, protected span, word."""
    category = unicodedata.category(edge_character)
    return 3 if category == "Ps" else 2 if category[0] in "PS" else 0
