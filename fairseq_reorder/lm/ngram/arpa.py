"""Reads and writes n-gram models in ARPA format.

A word that resembles `<unk>`, `<s>` or `</s>` is stored with one more backslash at its end.
"""

import math
import re
from array import array
from collections.abc import Iterator

import numpy as np

from fairseq_reorder.errors import InputError
from fairseq_reorder.lm.ngram import automaton
from fairseq_reorder.lm.ngram.automaton import RECORD_SIZE, SPECIAL_TOKENS, NgramTrie
from fairseq_reorder.lm.ngram.estimation import MAX_ORDER
from fairseq_reorder.lm.ngram.model import NgramModel
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.reader import StrPath, get_display_name, read_lines
from fairseq_reorder.text.vocabulary import Vocabulary
from fairseq_reorder.text.writer import open_output

_LOG_10 = math.log(10)
_MAX_MAGNITUDE = 1000.0
_DEFAULT_UNKNOWN_SCORE = -100.0  # As in KenLM, for a file without <unk>.
_ESCAPABLE_WORD = re.compile(r"<(?:unk|/?s)>\\*")
_COUNT_LINE = re.compile(rb"ngram([0-9]{1,2})=([0-9]{1,12})")
_BLOCK_LINES = 100_000


def write_arpa(model: NgramModel, path: StrPath) -> None:
    """Write `model` to `path`. A suffix such as `.gz` selects compression."""
    words = model.vocabulary.get_words()
    escaped_words = (word + "\\" if _ESCAPABLE_WORD.fullmatch(word) else word for word in words)
    names = Vocabulary([*SPECIAL_TOKENS, *escaped_words])
    levels = list(_list_ngrams(model))
    with open_output(path) as output:
        output.write("\\data\\\n")
        output.write_lines(f"ngram {len(ngrams.T)}={len(ngrams)}" for ngrams, _ in levels)
        for order, (ngrams, scores) in enumerate(levels, 1):
            output.write(f"\n\\{order}-grams:\n")
            template = "{:.7g}\t{}\t{:.7g}\n" if order < model.order else "{:.7g}\t{}\n"
            for start in range(0, len(ngrams), _BLOCK_LINES):
                block = ngrams[start : start + _BLOCK_LINES]
                rows = Ragged(block.ravel(), np.arange(len(block) + 1) * order)
                texts = names.decode(rows).decode().split("\n")[:-1]
                probabilities, backoffs = scores[:, start : start + _BLOCK_LINES].tolist()
                lines = map(template.format, probabilities, texts, backoffs, strict=True)
                output.write("".join(lines))
        output.write("\n\\end\\\n")


def _list_ngrams(model: NgramModel) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each order's tokens, and its log10 probabilities and backoffs, in two rows."""
    records = model.records.reshape(-1, RECORD_SIZE)
    scores = records[:, 1].view(np.float32)
    headers, contexts = np.zeros(1, np.int64), np.empty((1, 0), np.int32)
    for _ in range(model.order):
        capacities = records[headers, 0]
        parents = np.repeat(np.arange(len(headers)), capacities)
        slots = np.arange(len(parents)) - np.repeat(np.cumsum(capacities) - capacities, capacities)
        indices = headers[parents] + 1 + slots
        is_used = records[indices, 0] != automaton.VACANT
        parents, indices = parents[is_used], indices[is_used]
        ngrams = np.column_stack([contexts[parents], records[indices, 0]])
        # States are stored by order, so a later one is the n-gram's own and not a suffix's.
        next_headers = records[indices, 2] // RECORD_SIZE
        is_state = next_headers > headers.max(initial=0)
        backoffs = np.where(is_state, scores[next_headers], 0)
        yield ngrams, np.stack([scores[indices], backoffs]) / _LOG_10
        headers, contexts = next_headers[is_state], ngrams[is_state]


def read_arpa(path: StrPath) -> NgramModel:
    """Read a plain or compressed ARPA file. Raises `InputError` if it is malformed."""
    parser = _ArpaParser(path)
    counts = parser.parse_header()
    builder = _TrieBuilder(get_display_name(path), parser.parse_unigrams(counts[0]))
    for order, count in enumerate(counts[1:], 2):
        builder.add_ngrams(*parser.parse_section(order, count))
    parser.expect_line("\\end\\")
    builder.trie.backoffs[len(builder.keys) - counts[-1] :] = 0
    words = [_unescape_word(word.decode()) for word in list(parser.tokens)[len(SPECIAL_TOKENS) :]]
    vocabulary = Vocabulary(words)
    if len(vocabulary) != len(words):
        raise InputError(f"{get_display_name(path)} has words that differ only in whitespace")
    return NgramModel(automaton.compile_automaton(builder.trie), vocabulary, len(counts))


def _unescape_word(word: str) -> str:
    # Other tools allow a no-break space in a word. No token matches it, but it keeps its id.
    word = re.sub(r"\s", lambda match: f"\0{ord(match[0])}", word)
    return word[:-1] if _ESCAPABLE_WORD.fullmatch(word) else word


class _ArpaParser:
    """Parses the sections of an ARPA file in order, and assigns a token to each unigram."""

    def __init__(self, path: StrPath) -> None:
        self.tokens = {name.encode(): token for token, name in enumerate(SPECIAL_TOKENS)}
        self._name = get_display_name(path)
        self._lines = enumerate(read_lines(path), 1)
        self._line_number = 0
        self._advance()

    def _advance(self) -> None:
        """Read the fields of the next non-blank line, or none at the end of the file."""
        self._fields: list[bytes] = []
        for line_number, line in self._lines:
            self._line_number, self._fields = line_number, line.encode().split()
            if self._fields:
                return

    def _build_error(self, expected: str) -> InputError:
        text = b" ".join(self._fields).decode()[:60]
        actual = repr(text) if text else "the end of the file"
        return InputError(
            f"{self._name}, line {self._line_number}: invalid ARPA file: "
            f"expected {expected}, got {actual}"
        )

    def expect_line(self, text: str) -> None:
        if self._fields != [text.encode()]:
            raise self._build_error(text)
        self._advance()

    def parse_header(self) -> list[int]:
        while self._fields and self._fields[0].startswith(b"#"):
            self._advance()
        self.expect_line("\\data\\")
        counts: list[int] = []
        while (match := _COUNT_LINE.fullmatch(b"".join(self._fields))) or not counts:
            if not match or int(match[1]) != len(counts) + 1:
                raise self._build_error(f"ngram {len(counts) + 1}=COUNT")
            if len(counts) == MAX_ORDER:
                raise self._build_error(f"an order of at most {MAX_ORDER}")
            counts.append(int(match[2]))
            self._advance()
        return counts

    def parse_unigrams(self, count: int) -> np.ndarray:
        """Return the log-probability and backoff of each token."""
        ngrams, scores = self.parse_section(1, count)
        occurrences = np.bincount(ngrams[:, 0], minlength=len(self.tokens))
        if occurrences.max() > 1 or not occurrences[automaton.START_TOKEN :].all():
            raise InputError(f"{self._name}: the 1-grams must be distinct and include <s> and </s>")
        token_scores = np.zeros((len(self.tokens), 2), np.float32)
        token_scores[automaton.UNKNOWN_TOKEN, 0] = _DEFAULT_UNKNOWN_SCORE * _LOG_10
        token_scores[ngrams[:, 0]] = scores
        return token_scores

    def parse_section(self, order: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the tokens of `count` n-grams, and their log-probabilities and backoffs."""
        self.expect_line(f"\\{order}-grams:")
        tokens, scores = array("i"), array("f")
        for _ in range(count):
            fields = self._fields
            try:
                (backoff,) = map(float, fields[order + 1 :] or [b"0"])
                score = max(float(fields[0]), -_MAX_MAGNITUDE)
                if not (len(fields) > order and score <= 0 and abs(backoff) <= _MAX_MAGNITUDE):
                    raise ValueError
                if order == 1:
                    self.tokens.setdefault(fields[1], len(self.tokens))
                tokens.extend(map(self.tokens.__getitem__, fields[1 : order + 1]))
            except KeyError:
                raise self._build_error("words that are among the 1-grams") from None
            except IndexError, ValueError:
                raise self._build_error(f"a log-probability and a {order}-gram") from None
            scores.extend((score * _LOG_10, backoff * _LOG_10))
            self._advance()
        return np.asarray(tokens).reshape(-1, order), np.asarray(scores).reshape(-1, 2)


class _TrieBuilder:
    """Builds an `NgramTrie` by increasing order. `keys` holds `prefix << 32 | token`, sorted."""

    def __init__(self, name: str, unigram_scores: np.ndarray) -> None:
        self._name = name
        self.keys = np.arange(-1, len(unigram_scores))
        roots = np.zeros(len(self.keys), np.int32)
        scores = np.pad(unigram_scores, ((1, 0), (0, 0))).T.copy()
        self.trie = NgramTrie(roots, roots, self.keys.astype(np.int32), *scores)

    def add_ngrams(self, ngrams: np.ndarray, scores: np.ndarray) -> None:
        order = ngrams.shape[1]
        prefixes = ngrams[:, 0] + 1
        for column in ngrams.T[1:-1]:
            prefixes = self._find_nodes(prefixes, column)
            if (prefixes < 0).any():
                raise InputError(f"{self._name}: the context of a {order}-gram is not in the file")
        keys, indices = np.unique(
            prefixes.astype(np.int64) << 32 | ngrams[:, -1], return_index=True
        )
        if len(keys) < len(ngrams):
            raise InputError(f"{self._name} has a duplicate {order}-gram")
        prefixes, tokens = prefixes[indices], ngrams[indices, -1]
        # A pruned model may lack an n-gram's suffix. Shorter ones are tried until one exists.
        suffixes, contexts = np.full_like(prefixes, -1), prefixes
        while len(missing := np.flatnonzero(suffixes < 0)):
            contexts = self.trie.suffixes[contexts]
            suffixes[missing] = self._find_nodes(contexts[missing], tokens[missing])
        level = (prefixes, suffixes, tokens, *scores[indices].T)
        self.trie = NgramTrie(*map(np.concatenate, zip(self.trie, level, strict=True)))
        self.keys = np.concatenate([self.keys, keys])

    def _find_nodes(self, prefixes: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        keys = prefixes.astype(np.int64) << 32 | tokens
        nodes = np.searchsorted(self.keys, keys, "right").astype(np.int32) - 1
        return np.where(self.keys[nodes] == keys, nodes, -1)
