"""Extracts cepts: the connected components of a sentence pair's word alignment."""

from typing import NamedTuple

import numpy as np

from fairseq_reorder.alignment.corpus import AlignedBlock
from fairseq_reorder.runtime.jit import cached_njit, inlined_subroutine
from fairseq_reorder.text.vocabulary import Vocabulary

UNALIGNED = -1


class Cepts(NamedTuple):
    """The cept id of every word of a block, or `UNALIGNED`.

    A cept's id is the position of its first target word, so the ids give the generation order.
    """

    source: np.ndarray
    target: np.ndarray


def extract_cepts(block: AlignedBlock) -> Cepts:
    """Return the cepts without dropping links, as the Moses export requires.

    A cept's target words may be discontiguous, so its operations can lose the target order.
    """
    return _build_cepts(block, np.empty(0, np.int32))


def extract_contiguous_cepts(block: AlignedBlock, vocabulary: Vocabulary) -> Cepts:
    """Return the cepts after dropping links until each one's target words are contiguous."""
    return _build_cepts(
        block, _count_characters(block.target.values, *vocabulary.word_bytes.arrays)
    )


def _build_cepts(block: AlignedBlock, character_counts: np.ndarray) -> Cepts:
    source, target, links = block
    return Cepts(*_find_cepts(source.offsets, target.offsets, *links.arrays, character_counts))


@cached_njit(nogil=True)
def _count_characters(words: np.ndarray, word_bytes: np.ndarray, starts: np.ndarray) -> np.ndarray:
    counts = np.zeros(len(words), np.int32)
    for token, word in enumerate(words):
        for index in range(starts[word], starts[word + 1]):
            counts[token] += word_bytes[index] & 0xC0 != 0x80
    return counts


@cached_njit(nogil=True)
def _find_cepts(
    source_offsets: np.ndarray,
    target_offsets: np.ndarray,
    links: np.ndarray,
    link_offsets: np.ndarray,
    character_counts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    source_cepts = np.empty(source_offsets[-1], np.int32)
    target_cepts = np.empty(target_offsets[-1], np.int32)
    dropped = np.zeros(target_offsets[-1], np.bool_)
    best_spans = np.empty((target_offsets[-1], 2), np.int32)
    for pair in range(len(link_offsets) - 1):
        pair_links = links[link_offsets[pair] : link_offsets[pair + 1]]
        source = source_cepts[source_offsets[pair] : source_offsets[pair + 1]]
        words = slice(target_offsets[pair], target_offsets[pair + 1])
        target = target_cepts[words]
        _label_components(pair_links, dropped[words], source, target)
        # Dropping links can split a cept into components that are discontiguous too.
        while len(character_counts) and _drop_short_spans(
            target, character_counts[words], dropped[words], best_spans
        ):
            _label_components(pair_links, dropped[words], source, target)
    return source_cepts, target_cepts


@inlined_subroutine
def _label_components(
    links: np.ndarray, dropped: np.ndarray, source: np.ndarray, target: np.ndarray
) -> None:
    """Label connected components by union-find, with the leftmost target word as the root."""
    source[:] = UNALIGNED
    target[:] = UNALIGNED
    for link in range(len(links)):
        i, j = links[link, 0], links[link, 1]
        if dropped[j]:
            continue
        if target[j] == UNALIGNED:
            target[j] = j
        if source[i] == UNALIGNED:
            source[i] = j
        target_root, source_root = j, source[i]
        while target[target_root] != target_root:
            target_root = target[target_root]
        while target[source_root] != source_root:
            source_root = target[source_root]
        target[target_root] = target[source_root] = target[j] = min(target_root, source_root)
    for j in range(len(target)):
        if target[j] != UNALIGNED:
            target[j] = target[target[j]]
    for i in range(len(source)):
        if source[i] != UNALIGNED:
            source[i] = target[source[i]]


@inlined_subroutine
def _drop_short_spans(
    target: np.ndarray, character_counts: np.ndarray, dropped: np.ndarray, best_spans: np.ndarray
) -> bool:
    """Drop all but each cept's target span with the most characters; return whether any was.

    `best_spans` is a buffer for the start and the character count of each cept's longest span.
    """
    start = size = 0
    for j, cept in enumerate(target):
        if j == 0 or cept != target[j - 1]:
            start, size = j, 0
        size += character_counts[j]
        if cept == j or (cept != UNALIGNED and size > best_spans[cept, 1]):
            best_spans[cept, 0], best_spans[cept, 1] = start, size
    changed = False
    for j, cept in enumerate(target):
        if j == 0 or cept != target[j - 1]:
            start = j
        if cept != UNALIGNED and best_spans[cept, 0] != start:
            dropped[j] = changed = True
    return changed
