"""Stores a set of phrases as a trie in one sorted int64 array.

A node is an index into the array, and its key is `parent << 32 | word`. Node 0 is the empty phrase.
"""

import numpy as np

from fairseq_reorder.lm.ngram.counting import count_ngrams
from fairseq_reorder.runtime.jit import inlined_subroutine, kernel
from fairseq_reorder.text.ragged import Ragged, compute_offsets

NOT_FOUND = -1
_WORD_MASK = 0xFFFFFFFF


def index_phrases(
    sentences: Ragged, starts: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a trie of the n-grams of `sentences`, and the node of each span of its values."""
    keys = [np.array([NOT_FOUND], np.int64)]
    nodes = np.empty(len(starts), np.int32)
    first_parent, first_node = 0, 1
    levels = count_ngrams(sentences, int(sentences.values.max()) + 1, int(lengths.max()))
    for length, level in enumerate(levels, 1):
        keys.append((level.prefixes.astype(np.int64) + first_parent) << 32 | level.tokens)
        spans = np.flatnonzero(lengths == length)
        nodes[spans] = level.ids[starts[spans]] + first_node
        first_parent, first_node = first_node, first_node + len(level.tokens)
    return np.concatenate(keys), nodes


def prune_trie(trie: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the trie of only `nodes` and their prefixes, and the new ids of `nodes`."""
    is_kept = np.zeros(len(trie), np.bool_)
    is_kept[0] = is_kept[nodes] = True
    frontier = np.flatnonzero(is_kept)[1:]
    while len(frontier):
        parents = trie[frontier] >> 32
        frontier = parents[~is_kept[parents]]
        is_kept[frontier] = True
    new_ids = compute_offsets(is_kept)
    keys = trie[is_kept]
    keys[1:] = new_ids[keys[1:] >> 32] << 32 | keys[1:] & _WORD_MASK
    return keys, new_ids[nodes].astype(np.int32)


def get_phrases(trie: np.ndarray, nodes: np.ndarray, max_length: int) -> Ragged:
    """Return the words of each of `nodes`."""
    words = np.empty((len(nodes), max_length), np.int32)
    for column in reversed(range(max_length)):
        keys = trie[nodes]
        words[:, column] = np.where(nodes > 0, keys & _WORD_MASK, NOT_FOUND)
        nodes = np.maximum(keys >> 32, 0)
    is_word = words != NOT_FOUND
    return Ragged(words[is_word], compute_offsets(is_word.sum(axis=1)))


def check_trie(trie: np.ndarray, word_count: int) -> None:
    """Raise `ValueError` unless `trie` refers only to its own nodes and to `word_count` words."""
    keys = trie[1:]
    if not (
        trie.dtype == np.int64
        and trie.ndim == 1
        and 0 <= keys.min() <= keys.max() < len(trie) << 32
        and keys.astype(np.uint32).max() < word_count
    ):
        raise ValueError("invalid phrase trie")


@inlined_subroutine
def find_phrase(trie: np.ndarray, words: np.ndarray, start: int, end: int) -> int:
    """Return the node of the phrase `words[start:end]`, or `NOT_FOUND`."""
    node = 0
    for position in range(start, end):
        key = node << 32 | words[position] & _WORD_MASK
        node, high = node + 1, len(trie)
        while node < high:
            middle = (node + high) >> 1
            if trie[middle] < key:
                node = middle + 1
            else:
                high = middle
        if node == len(trie) or trie[node] != key:
            return NOT_FOUND
    return node


@kernel
def find_span_nodes(
    trie: np.ndarray, words: np.ndarray, offsets: np.ndarray, nodes: np.ndarray
) -> None:
    """Set `nodes[start, length - 1]` for each span of a sentence that is in `trie`."""
    for row in range(len(offsets) - 1):
        for start in range(offsets[row], offsets[row + 1]):
            for length in range(1, min(nodes.shape[1], offsets[row + 1] - start) + 1):
                node = find_phrase(trie, words, start, start + length)
                if node == NOT_FOUND:
                    break
                nodes[start, length - 1] = node
