"""Byte-pair encoding (BPE) with subword-nmt. A non-final subword ends in `@@`."""

import heapq
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from subword_nmt import learn_bpe
from subword_nmt.apply_bpe import encode

from fairseq_reorder.text.escaping import escape_subword, unescape_subword

JOINER = "@@"
HEADER, VERSION_1_HEADER = "#version: 0.2", "#version: 0.1"
# Merging is quadratic in a word's length, so longer words are first split into chunks of this size.
MAX_WORD_LENGTH = 100
_MIN_PAIR_FREQUENCY = 2
_INVERTED_BYTES = bytes([*range(254, -1, -1), 0])  # Reverses byte order. UTF-8 has no byte 255.


def get_default_merge_count(token_count: int) -> int:
    """Return the default number of BPE merges for a corpus of `token_count` tokens."""
    return min(32_000, max(500, round(5 * token_count**0.5 / 500) * 500))


def learn_bpe_codes(counts: Mapping[str, int], merges: int) -> list[str]:
    """Learn up to `merges` BPE merges from word `counts`, as the lines of a codes file.

    The result equals subword-nmt's, but a heap replaces its scan of all pairs for each merge.
    """
    words = [
        ((*word[:-1], word[-1] + "</w>"), count)
        for word, count in counts.items()
        if 1 < len(word) <= MAX_WORD_LENGTH
    ]
    frequencies, word_indices = learn_bpe.get_pair_statistics(words)
    heap = sorted(_build_heap_entry(pair, count) for pair, count in frequencies.items())
    codes = [HEADER]
    while heap and len(codes) <= merges and -heap[0][0] >= _MIN_PAIR_FREQUENCY:
        negated_count, _, pair = heapq.heappop(heap)
        changed_pairs = {pair}  # A stale entry is pushed again with its current count.
        if frequencies[pair] == -negated_count:
            codes.append(" ".join(pair))
            merged, changes = "".join(pair), learn_bpe.replace_pair(pair, words, word_indices)
            learn_bpe.update_pair_statistics(pair, changes, frequencies, word_indices)
            frequencies[pair] = 0
            changed_pairs = {
                bigram for _, word, _, _ in changes for bigram in pairwise(word) if merged in bigram
            }
        for bigram in changed_pairs:
            if frequencies[bigram] >= _MIN_PAIR_FREQUENCY:
                heapq.heappush(heap, _build_heap_entry(bigram, frequencies[bigram]))
    return codes


def _build_heap_entry(pair: tuple[str, str], count: int) -> tuple[int, bytes, tuple[str, str]]:
    """Return an entry that sorts by descending count, then in reverse lexicographic order."""
    first, second = (symbol.encode().translate(_INVERTED_BYTES) for symbol in pair)
    return -count, b"%b\xff%b\xff" % (first, second), pair


class BpeSegmenter:
    """Applies BPE `codes`, and reverses merges whose result is outside a non-empty `vocabulary`."""

    def __init__(
        self, codes: Sequence[str], vocabulary: Iterable[str] = (), lowercase: bool = False
    ) -> None:
        pairs = [tuple(line.split(" ")) for line in codes[1:]]
        self._version = (0, 1) if codes[0] == VERSION_1_HEADER else (0, 2)
        self._ranks = {pair: rank for rank, pair in reversed(list(enumerate(pairs)))}
        self._reverse_merges = {"".join(pair): pair for pair in self._ranks}
        self._vocabulary = set(map(unescape_subword, vocabulary))
        if self._vocabulary:
            # Reversing a merge of a literal `</w>` can yield an empty subword, on which subword-nmt
            # recurses forever unless it is in the vocabulary. `split` discards such results.
            self._vocabulary.add("")
        self._lowercase = lowercase

    def split(self, word: str) -> list[str]:
        """Split `word` into subwords, and escape the last if it resembles a special symbol."""
        if self._lowercase:
            word = word.lower()
        subwords: list[str] = []
        for start in range(0, len(word), MAX_WORD_LENGTH):
            chunk = word[start : start + MAX_WORD_LENGTH]
            subwords += encode(
                chunk,
                self._ranks,
                self._reverse_merges,
                self._vocabulary,
                JOINER,
                self._version,
                {},
            )
        if "".join(subwords) != word or "" in subwords:  # A literal `</w>` was read as a marker.
            subwords = list(word)
        return [subword + JOINER for subword in subwords[:-1]] + [escape_subword(subwords[-1])]


def format_subword(text: str, is_final: bool) -> str:
    """Return the dictionary symbol of `text`, which ends a word if `is_final`."""
    return escape_subword(text) if is_final else text + JOINER


def join_subwords(subwords: Iterable[str]) -> list[str]:
    """Join `subwords` into words, and remove their escapes."""
    return "".join(
        subword.removesuffix(JOINER)
        if subword.endswith(JOINER)
        else unescape_subword(subword) + " "
        for subword in subwords
    ).split()
