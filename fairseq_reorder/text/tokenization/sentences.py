"""Splits a paragraph of raw text into sentences, and joins translated sentences.

ICU proposes the boundaries. It also breaks after abbreviations and inside quotations, so those
boundaries are removed. An ambiguous boundary is removed too: a model translates two sentences
better than two fragments.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from itertools import accumulate, pairwise

from fairseq_reorder.text.markup import find_tag_spans, parse_tag
from fairseq_reorder.text.protected_spans import split_at_spans

_LANGUAGES_WITHOUT_SENTENCE_SPACING = frozenset({"ja", "zh"})
_UNSPACED_TERMINATORS = "。｡！？।॥"  # These end a sentence even if no space follows.
_OPENING_TAG_MASK, _CLOSING_TAG_MASK = "⟦", "⟧"  # ICU treats them as brackets.
_BRACKET_PAIRS = ("“”", "„“", "„”", "«»", "「」", "『』", "《》", "()", "（）", "[]")
_QUOTATION_PATTERN = re.compile(
    "|".join(
        [
            r'(?<![A-Za-z0-9])"[^"]*+"',
            r"(?<!\w)['‘](?=\w)(?:[^'‘’]|(?<=\w)['’](?=[a-z]))*+['’]",
            r"(?<!\S)»(?=\w)[^»«]*+«",
            *(rf"\{start}[^\{start}\{end}]*+\{end}" for start, end in map(list, _BRACKET_PAIRS)),
        ]
    )
)
_CLOSING_QUOTES = "\"'”“’»«」』)）]"
_OPENING_BRACKETS = f"「『《（([{_OPENING_TAG_MASK}"
_CONTEXT_WIDTH = 50  # The characters on each side of a boundary that the rules read.
_DOTTED_ABBREVIATION_PATTERN = re.compile(r"(?:[^\W\d]{1,2}\.)+[^\W\d]{1,2}")  # U.S or Ph.D


def split_paragraph(paragraph: str, language: str) -> list[str]:
    """Return the sentences of `paragraph`. Concatenating them gives `paragraph`.

    A protected span, a pair of tags, a quotation and a parenthesis are never split.
    """
    from icu4py.breakers import SentenceBreaker

    text, spans = _mask_protected_spans(paragraph)
    # The segments' own offsets count UTF-16 code units, so the lengths are summed instead.
    offsets = list(accumulate(map(len, SentenceBreaker(text, language))))[:-1]
    if not offsets:
        return [paragraph]
    is_enclosed = bytearray(len(text))
    for start, end in (*spans, *(match.span() for match in _QUOTATION_PATTERN.finditer(text))):
        is_enclosed[start + 1 : end] = b"\1" * (end - start - 1)
    boundaries = [0]
    for offset in offsets:
        if text[offset : offset + 2] == "» ":  # French has a space before a closing quote.
            offset += 2
        while offset > boundaries[-1] and text[offset - 1] in _OPENING_BRACKETS:
            offset -= 1
        before = text[max(offset - _CONTEXT_WIDTH, boundaries[-1]) : offset]
        after = text[offset : offset + _CONTEXT_WIDTH]
        if _is_sentence_boundary(before, after, language) and not is_enclosed[offset]:
            boundaries.append(offset)
    return [paragraph[start:end] for start, end in pairwise([*boundaries, len(paragraph)])]


def join_sentences(sentences: Iterable[str], language: str) -> str:
    """Join `sentences` with spaces, or in Japanese and Chinese without, except between ASCII."""
    is_spaced = language not in _LANGUAGES_WITHOUT_SENTENCE_SPACING
    paragraph = ""
    for sentence in filter(None, sentences):
        if paragraph and (is_spaced or (paragraph[-1] + sentence[0]).isascii()):
            paragraph += " "
        paragraph += sentence
    return paragraph


def _mask_protected_spans(paragraph: str) -> tuple[str, list[tuple[int, int]]]:
    """Return `paragraph` with its protected spans masked, and the ranges that must not be split."""
    parts = split_at_spans(paragraph)
    offsets = [0, *accumulate(map(len, parts))]
    tags = [parse_tag(part) if index % 2 else None for index, part in enumerate(parts)]
    for index in range(1, len(parts), 2):
        tag = tags[index]
        mask = "X" if tag is None else _CLOSING_TAG_MASK if tag.is_closing else _OPENING_TAG_MASK
        parts[index] = mask * len(parts[index])
    spans = [(offsets[first], offsets[last + 1]) for first, last in find_tag_spans(tags)]
    return "".join(parts), spans


def _is_sentence_boundary(before: str, after: str, language: str) -> bool:
    """Return whether a sentence that ends with `before` is followed by one that starts `after`."""
    if not all(any(map(str.isalpha, context)) for context in (before, after)):
        return False  # A list number, or trailing symbols.
    has_space = before[-1].isspace()
    ending = before.rstrip().rstrip(_CLOSING_TAG_MASK)
    unquoted_ending = ending.rstrip(_CLOSING_QUOTES).rstrip()
    if unquoted_ending != ending:  # In `"Why?" Tom asked.`, the sentence continues.
        return has_space and unquoted_ending.endswith(".") and not after[0].islower()
    if ending[-1] in _UNSPACED_TERMINATORS:
        return True
    if not has_space or after[0].islower() or ending.endswith(".."):
        return False
    if ending[-1] != ".":
        return True
    word = ending.split()[-1][:-1].lstrip(_OPENING_BRACKETS + _CLOSING_QUOTES)
    return not (after[0].isdigit() or _is_abbreviation(word, language))


def _is_abbreviation(word: str, language: str) -> bool:
    word = unicodedata.normalize("NFC", word)
    is_initial = len(word) == 1 and word.lower() != word.upper()
    is_dotted = _DOTTED_ABBREVIATION_PATTERN.fullmatch(word) is not None
    return is_initial or is_dotted or word in _load_abbreviations(language)


@cache
def _load_abbreviations(language: str) -> frozenset[str]:
    """Return the non-breaking prefixes of Moses, which fall back to the English ones."""
    from fairseq_reorder.text.tokenization.moses_rules import MosesRules

    return frozenset(MosesRules(language).NONBREAKING_PREFIXES)
