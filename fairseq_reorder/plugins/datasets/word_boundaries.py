"""Recovers the words of binarized text from the subword markers in its dictionary."""

from collections.abc import Sequence
from itertools import compress
from typing import Literal

import numpy as np
import regex

from fairseq_reorder.data.symbols import EOS, PAD, UNK
from fairseq_reorder.text.ragged import Ragged, compute_offsets

_CONTINUATION_MARKER, WORD_START_MARKER = "@@", "\u2581"  # Of subword-nmt and SentencePiece.
_PUNCTUATION = regex.compile(r"[\p{P}\p{S}]*")
_UNSPACED_SCRIPT = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
)

# SentencePiece usually segments untokenized text. In such text, "spaces" splits only at spaces,
# "words" also at each subword of a script without spaces, and "tokens" also at punctuation.
type Granularity = Literal["spaces", "words", "tokens"]


class WordBoundaries:
    """Groups ids of the dictionary `symbols` into the words of the original text."""

    def __init__(self, symbols: Sequence[str], granularity: Granularity = "spaces") -> None:
        continues = np.array([symbol.endswith(_CONTINUATION_MARKER) for symbol in symbols])
        starts = np.array([symbol.startswith(WORD_START_MARKER) for symbol in symbols])
        self.has_subwords = bool(continues.any() or starts.any())
        self.is_sentencepiece = bool(starts.sum() > continues.sum())
        if self.is_sentencepiece:
            forms = [symbol.removeprefix(WORD_START_MARKER) for symbol in symbols]
        else:
            forms = [symbol.removesuffix(_CONTINUATION_MARKER) for symbol in symbols]
        # The bare word-start marker counts as punctuation.
        self.is_punctuation = np.array([bool(_PUNCTUATION.fullmatch(form)) for form in forms])
        self._is_bare_marker = np.array([self.is_sentencepiece and not form for form in forms])
        if self.is_sentencepiece:
            ends = _find_unsegmented_subwords(symbols) & (granularity != "spaces")
            ends |= self.is_punctuation & (granularity == "tokens")
            starts |= ends
        else:
            ends, starts = ~continues, np.zeros_like(starts)
            # <unk> has lost its marker. Joining it to the next subword never splits a word.
            ends[UNK] = not self.has_subwords
        self._forms, self._ends_word, self._starts_word = forms, ends, starts

    def mark_word_ends(self, ids: np.ndarray) -> np.ndarray:
        """Mark the last subword of each word. Each EOS and each PAD counts as a word.

        The last axis of `ids` holds whole sentences.
        """
        next_ids = np.roll(ids, -1, axis=-1)
        ends = (self._ends_word[ids] | self._starts_word[next_ids]) & ~self._is_bare_marker[ids]
        return ends | (ids == EOS) | (ids == PAD) | (next_ids == EOS)

    def find_word_ends(self, rows: Ragged) -> Ragged:
        """Apply `mark_word_ends` to `rows`."""
        return Ragged(self.mark_word_ends(rows.values), rows.offsets)

    def count_words(self, rows: Ragged) -> np.ndarray:
        """Return the word count of each row, without EOS."""
        return np.diff(compute_offsets(self.find_word_ends(rows).values)[rows.offsets]) - 1

    def decode_lines(self, rows: Ragged) -> list[str]:
        """Return each row as a line with one token for each word."""
        lines = []
        for ids, ends in zip(rows.tolist(), self.find_word_ends(rows).tolist(), strict=True):
            words, word = [], ""
            for index, is_end in zip(ids[:-1], ends[:-1], strict=True):
                word += self._forms[index]
                if is_end:
                    words.append("_".join(word.split()) or "_")
                    word = ""
            lines.append(" ".join(words))
        return lines


def group_subwords(ids: np.ndarray, is_word_end: np.ndarray) -> Ragged:
    """Return a row of subword ids for each word in the concatenated rows `ids`, without EOS."""
    is_subword = ids != EOS
    offsets = np.append(0, np.flatnonzero(is_word_end[is_subword]) + 1)
    return Ragged(ids[is_subword].astype(np.int32), offsets)


def _find_unsegmented_subwords(symbols: Sequence[str]) -> np.ndarray:
    """Mark the SentencePiece `symbols` of scripts without spaces, unless the text was segmented.

    In segmented text, most such symbols of two or more characters start with the marker.
    """
    is_unspaced = np.array([bool(_UNSPACED_SCRIPT.search(symbol)) for symbol in symbols])
    merged = [symbol for symbol in compress(symbols, is_unspaced) if len(symbol) > 1]
    is_segmented = 2 * sum(symbol[0] == WORD_START_MARKER for symbol in merged) > len(merged)
    return is_unspaced & (not is_segmented)
