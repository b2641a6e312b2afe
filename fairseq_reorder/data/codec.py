"""Converts words to dictionary ids and back, without torch or fairseq."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from fairseq_reorder.data.layout import DatasetLayout
from fairseq_reorder.data.symbols import BOS, EOS, JOIN_ID, PAD, PLACEHOLDER_IDS, SPACE_ID, TAG_IDS
from fairseq_reorder.text.bpe import JOINER, join_subwords
from fairseq_reorder.text.escaping import escape_subword, escape_word, is_tag_token, strip_tags
from fairseq_reorder.text.protected_spans import is_protected
from fairseq_reorder.text.reader import read_lines
from fairseq_reorder.text.scripts import HAN, HANGUL
from fairseq_reorder.text.tokenization.spacing import Sentence, SpacingTable

_FAIRSEQ_SYMBOLS = ["<s>", "<pad>", "</s>", "<unk>"]
_LARGE_SCRIPT_CHARACTER = re.compile(f"[{HAN}{HANGUL}]")
ASCII_PUNCTUATION = str.maketrans("‘’ʼ“”„‐‑–—", "'''\"\"\"----") | {ord("…"): "..."}
_CACHED_WORD_COUNT = 100_000


class Codec:
    """Encodes and decodes text with the subword model and the dictionary of a prepared dataset.

    Out-of-vocabulary subwords get extended-vocabulary ids, starting at `size`, so encoding is
    lossless. From dataset version 2, a word that translations copy gets a single such id.
    """

    def __init__(self, layout: DatasetLayout, lowercase: bool) -> None:
        self._tokens = _FAIRSEQ_SYMBOLS + layout.read_symbols(layout.source)
        self.size = len(self._tokens)
        self._segmenter = layout.read_subword_model().build_segmenter(lowercase, self._tokens)
        self._ids = {token: index for index, token in enumerate(self._tokens)}
        self._continuation_mask = np.empty(0, np.bool_)
        self.spacing = SpacingTable(read_lines(layout.spacing)) if layout.has_joiners else None
        self.copies_words = layout.version >= 2
        self.copied_words: dict[int, str] = {}  # By extended-vocabulary id.
        self._word_ids: dict[str, list[int]] = {}
        self._copy_ids: dict[str, int] = {}
        self._non_word_ids = {BOS, PAD, EOS, *TAG_IDS}
        if self.spacing:
            self._non_word_ids |= {JOIN_ID, SPACE_ID, *PLACEHOLDER_IDS}

    def encode(
        self, sentences: Iterable[Sequence[str]], *, tagged: bool = False
    ) -> list[list[int]]:
        """Return the ids of each sentence, ending in EOS. If `tagged`, parse reordering tags."""

        @lru_cache(maxsize=100_000)
        def encode_token(token: str) -> list[int]:
            if tagged and is_tag_token(token):
                return [self._ids.get(token, TAG_IDS[-1])]
            return self.encode_word(strip_tags(token) if tagged else token)

        return [
            [index for token in tokens for index in encode_token(token)] + [EOS]
            for tokens in sentences
        ]

    def encode_word(self, word: str) -> list[int]:
        """Return the ids of a source word. In raw text, unknown quotes and dashes become ASCII."""
        if word not in self._word_ids:
            if len(self._word_ids) >= _CACHED_WORD_COUNT:
                self._word_ids.clear()
            subwords = self._split_unless_copied(word)
            if not subwords and self.spacing and not is_protected(word):
                subwords = self._split_unless_copied(word.translate(ASCII_PUNCTUATION))
            self._word_ids[word] = self._get_word_ids(word, subwords)
        return self._word_ids[word]

    def is_copied(self, word: str) -> bool:
        """Return whether a translation must contain `word` unchanged."""
        return self.encode_word(word)[0] in self.copied_words

    def encode_sentence(self, sentence: Sentence) -> list[int]:
        """Return the ids of a target sentence, with its spacing marks and EOS."""
        ids: list[int] = []
        for position, (word, joined) in enumerate(zip(*sentence, strict=True)):
            if self.spacing and position:
                default = self.spacing.predict_joined(sentence.words[position - 1], word)
                ids += [] if joined == default else [JOIN_ID if joined else SPACE_ID]
            ids += self._get_word_ids(word, self._split_unless_copied(word))
        return [*ids, EOS]

    def decode_sentence(self, ids: Iterable[int]) -> Sentence:
        """Return the words of `ids`, spaced by their marks and otherwise by default."""
        if not self.spacing:
            return Sentence.from_words(self.decode_words(ids))
        words: list[str] = []
        marks: dict[int, bool] = {}  # By word position.
        subwords: list[str] = []
        for index in ids:
            if index not in self._non_word_ids and index not in self.copied_words:
                subwords.append(self._tokens[index])
            elif index not in TAG_IDS:  # It cannot continue an unfinished word.
                words += join_subwords(subwords)
                subwords = []
                if index in self.copied_words:
                    words.append(self.copied_words[index])
                elif index in (JOIN_ID, SPACE_ID):
                    marks[len(words)] = index == JOIN_ID
                else:
                    marks.pop(len(words), None)
        words += join_subwords(subwords)
        joined = [
            position > 0
            and marks.get(position, self.spacing.predict_joined(words[position - 1], word))
            for position, word in enumerate(words)
        ]
        return Sentence(words, joined)

    def _split_unless_copied(self, word: str) -> list[str]:
        """Return the subwords of `word`, or none if it is copied."""
        if not self.copies_words:
            return self._segmenter.split(word)
        if is_protected(word):
            # In pretokenized text, a span that is one dictionary entry, such as <2fr>, is a word.
            subwords = [] if self.spacing else self._segmenter.split(word)
            return subwords if len(subwords) == 1 and not self._find_unknown(subwords) else []
        subwords = self._segmenter.split(word)
        if not (unknown := self._find_unknown(subwords)):
            return subwords
        # A word with a minority of unknown Han or Hangul characters is still translated.
        if 2 * len(unknown) < len(word) and all(map(_LARGE_SCRIPT_CHARACTER.match, unknown)):
            return subwords
        return []

    def _find_unknown(self, subwords: list[str]) -> list[str]:
        return [subword for subword in subwords if self._ids.get(subword, self.size) >= self.size]

    def _get_word_ids(self, word: str, subwords: list[str]) -> list[int]:
        if subwords:
            return list(map(self.get_token_id, subwords))
        if word not in self._copy_ids:
            self._copy_ids[word] = len(self._tokens)
            self.copied_words[len(self._tokens)] = word
            self._tokens.append(escape_subword(word))
        return [self._copy_ids[word]]

    def get_token_id(self, token: str) -> int:
        """Return the id of `token`, and assign an extended-vocabulary id if it has none."""
        if token not in self._ids:
            self._ids[token] = len(self._tokens)
            self._tokens.append(token)
        return self._ids[token]

    def continues_word(self, ids: np.ndarray) -> np.ndarray:
        """Return a mask of the `ids` that are non-final subwords."""
        if new_tokens := self._tokens[len(self._continuation_mask) :]:
            self._continuation_mask = np.append(
                self._continuation_mask, [token.endswith(JOINER) for token in new_tokens]
            )
        return self._continuation_mask[ids]

    def decode_words(self, ids: Iterable[int]) -> list[str]:
        """Decode `ids` to unescaped words, and drop reordering tags."""
        if self.spacing:
            return self.decode_sentence(ids).words
        return join_subwords(
            self._tokens[index] for index in ids if index not in self._non_word_ids
        )

    def decode_stream(self, ids: Iterable[int]) -> list[str]:
        """Decode `ids` to the tokens of a stream: reordering tags and escaped words."""
        tokens: list[str] = []
        word_ids: list[int] = []
        for index in ids:
            if index in TAG_IDS:
                tokens += [*map(escape_word, self.decode_words(word_ids)), self._tokens[index]]
                word_ids = []
            else:
                word_ids.append(index)
        return [*tokens, *map(escape_word, self.decode_words(word_ids))]
