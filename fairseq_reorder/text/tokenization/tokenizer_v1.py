"""Tokenizer version 1, which datasets and systems of release 0.3.0 use. Its output is frozen."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.tokenization.segmenters import (
    Segmentation,
    load_chinese_segmenter,
    load_japanese_segmenter,
)

if TYPE_CHECKING:
    from sacremoses import MosesDetokenizer

_LANGUAGE_ALIASES = {"jp": "ja", "jpn": "ja", "zho": "zh", "cmn": "zh", "cn": "zh"}
_CJK = "\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff"
_CHARACTERS = re.compile(f"[^\\W{_CJK}]+|\\S")
_SPACED_LETTER = f"[^\\W{_CJK}]"
_SEGMENTER_SPACE = re.compile(f"(?<!{_SPACED_LETTER}) | (?!{_SPACED_LETTER})")
# Moses' rules would split these, and its detokenizer could not restore them.
_PROTECTED_TOKEN = re.compile(r"(&#?\w{1,30};|</?\w{1,30}>|\|{3,}|@{2,}|DOT(?=MULTI))")
_FIRST_PLACEHOLDER = 0xA000  # Yi syllables: caseless letters to which no Moses rule applies.


class TokenizerV1:
    """Tokenizes with Moses' rules, or with a word segmenter for Japanese and Chinese."""

    def __init__(self, language: str, segmentation: Segmentation = "words") -> None:
        code = re.split("[-_]", language.lower())[0]
        self.language = _LANGUAGE_ALIASES.get(code, code)
        self.segmentation = segmentation

    @property
    def unspaced(self) -> bool:
        """Whether the language is written without spaces between words."""
        return self.language in ("ja", "zh")

    def tokenize(self, line: str) -> list[str]:
        """Return the tokens of `line`, in NFC."""
        line = unicodedata.normalize("NFC", line)  # Moses would split at a combining accent.
        line = " ".join(line.replace("\0", " ").split())
        parts = _PROTECTED_TOKEN.split(line)
        if len(parts) == 1:
            return self._split_line(line)
        if self.unspaced:
            return [
                token
                for index, part in enumerate(parts)
                for token in ([part] if index % 2 else self._split_line(part))
            ]
        return self._split_with_placeholders(parts)

    def tokenize_with_joiners(self, line: str) -> list[str]:
        """Raise `InputError`, because version 1 has no joiner marks."""
        raise InputError("tokenizer version 1 has no joiners; use version=2")

    def detokenize(self, tokens: Sequence[str]) -> str:
        """Join `tokens` with Moses' rules, or remove the spaces that the segmenter inserted."""
        if self.unspaced:
            return _SEGMENTER_SPACE.sub("", " ".join(tokens))
        return self._moses_detokenizer.detokenize(tokens, unescape=False)

    def _split_with_placeholders(self, parts: list[str]) -> list[str]:
        """Tokenize with an unused letter as the placeholder for each part at an odd index."""
        used_characters = set("".join(parts))
        placeholder = next(
            c for c in map(chr, range(_FIRST_PLACEHOLDER, 0xD800)) if c not in used_characters
        )
        protected_tokens = iter(parts[1::2])
        tokens = self._split_line(placeholder.join(parts[::2]))
        return [re.sub(placeholder, lambda _: next(protected_tokens), token) for token in tokens]

    @cached_property
    def _split_line(self) -> Callable[[str], list[str]]:
        if not self.unspaced:
            from fairseq_reorder.text.tokenization.moses_rules import MosesRules

            return MosesRules(self.language).split
        if self.segmentation == "characters":
            return _CHARACTERS.findall
        segment = load_japanese_segmenter() if self.language == "ja" else load_chinese_segmenter()
        return lambda line: segment(line).split()

    @cached_property
    def _moses_detokenizer(self) -> MosesDetokenizer:
        from fairseq_reorder.text.tokenization.moses_rules import create_moses_detokenizer

        return create_moses_detokenizer(self.language)
