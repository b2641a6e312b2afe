"""Interpolates the network's pair probabilities with those of similar training sentences.

Corpora repeat phrases, and a small network cannot memorize the reordering of each.
"""

import zlib
from functools import cached_property

import numpy as np
from numba import njit

from fairseq_reorder.alignment.ranks import UNALIGNED
from fairseq_reorder.preorder.features import Sentences
from fairseq_reorder.preorder.nearest_neighbors import Neighbors, SentenceIndex
from fairseq_reorder.preorder.pair_layout import (
    STEP_CLASS_COUNT,
    TIED,
    PairProbabilities,
    get_pair_index,
)
from fairseq_reorder.runtime.jit import cached_njit
from fairseq_reorder.text.ragged import Ragged, compute_offsets

# The network's probabilities have weight 1. A neighbor has _NEIGHBOR_WEIGHT times its squared
# similarity.
_NEIGHBOR_WEIGHT = 1.0
_SUBSTITUTION_WEIGHT = 0.4  # The relative weight of a word that is substituted rather than matched.
_MATCH_SCORE, _SUBSTITUTION_SCORE = 8, 1


def hash_words(sentences: Sentences) -> Ragged:
    """Return a case-insensitive 32-bit hash of each word, with one row per sentence."""
    hashes = [
        zlib.crc32(word.lower().encode(errors="surrogatepass")) for row in sentences for word in row
    ]
    lengths = [len(row) for row in sentences]
    return Ragged(np.array(hashes, np.uint32).view(np.int32), compute_offsets(lengths))


class RetrievalMemory:
    """Stores hashed training sentences and their target ranks for nearest-neighbor retrieval."""

    def __init__(self, words: Ragged, ranks: np.ndarray) -> None:
        """Store `words`, a result of `hash_words`, and the target rank of each word in `ranks`."""
        self.words = words
        self.ranks = ranks.astype(np.int8)

    @classmethod
    def build(cls, sentences: Sentences, targets: Ragged) -> RetrievalMemory:
        """Build a memory from `sentences` and their `compute_alignment_targets`.

        No sentence may have more than `MAX_CHUNK_LENGTH` words.
        """
        return cls(hash_words(sentences), targets.values[:, 0])

    def interpolate_probabilities(
        self, predict_probabilities: PairProbabilities, sentences: Sentences
    ) -> None:
        """Interpolate `probabilities` in place with the target ranks of the nearest neighbors."""
        queries = hash_words(sentences)
        neighbors = self._index.find_neighbors(queries)
        _interpolate_neighbors(
            predict_probabilities, *queries.arrays, neighbors, *self.words.arrays, self.ranks
        )

    @cached_property
    def _index(self) -> SentenceIndex:
        return SentenceIndex(self.words)


@cached_njit(nogil=True)
def _interpolate_neighbors(
    predict_probabilities: PairProbabilities,
    queries: np.ndarray,
    query_offsets: np.ndarray,
    neighbors: Neighbors,
    words: np.ndarray,
    offsets: np.ndarray,
    ranks: np.ndarray,
) -> None:
    for sentence in range(len(query_offsets) - 1):
        query = queries[query_offsets[sentence] : query_offsets[sentence + 1]]
        steps, aligned = (
            predict_probabilities.steps[sentence],
            predict_probabilities.aligned[sentence],
        )
        position_count = len(query) + 2
        weight_sums = np.ones(position_count)
        for neighbor_index, row in enumerate(neighbors.rows[sentence]):
            weight = _NEIGHBOR_WEIGHT * neighbors.similarities[sentence, neighbor_index] ** 2
            if weight == 0:
                break
            neighbor_span = slice(offsets[row], offsets[row + 1])
            projected, word_weights = _project_ranks(
                query, words[neighbor_span], ranks[neighbor_span]
            )
            for j in range(position_count):
                weight_sums[j] += weight * word_weights[j]
                if projected[j] != UNALIGNED:
                    aligned[j] += weight * word_weights[j]
                    for i in range(j):
                        if projected[i] != UNALIGNED:
                            step = TIED + min(max(projected[j] - projected[i], -TIED), TIED)
                            steps[get_pair_index(i, j), step] += (
                                weight * word_weights[i] * word_weights[j]
                            )
        for j in range(position_count):
            aligned[j] /= weight_sums[j]
        for pair in range(get_pair_index(0, position_count)):
            total = 0.0
            for step in range(STEP_CLASS_COUNT):
                total += steps[pair, step]
            for step in range(STEP_CLASS_COUNT):
                steps[pair, step] /= total


@njit(nogil=True)
def _project_ranks(
    query: np.ndarray, words: np.ndarray, ranks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Project a neighbor's `ranks` onto `query` through a monotone alignment with its `words`.

    Returns the projected rank and the weight of each query position, including the sentinels.
    """
    scores = np.zeros((len(query) + 1, len(words) + 1), np.int32)
    for i in range(len(query)):
        score = 0
        for j in range(len(words)):
            gain = _MATCH_SCORE if query[i] == words[j] else _SUBSTITUTION_SCORE
            score = max(score, max(scores[i, j + 1], scores[i, j] + gain))
            scores[i + 1, j + 1] = score

    projected, word_weights = np.full(len(query) + 2, UNALIGNED), np.zeros(len(query) + 2)
    projected[0], projected[-1] = 0, ranks.max() + 2
    word_weights[0] = word_weights[-1] = 1
    i, j = len(query), len(words)
    while i and j:
        is_match = query[i - 1] == words[j - 1]
        if scores[i, j] == scores[i - 1, j - 1] + (
            _MATCH_SCORE if is_match else _SUBSTITUTION_SCORE
        ):
            projected[i] = ranks[j - 1] + (ranks[j - 1] != UNALIGNED)
            word_weights[i] = 1 if is_match else _SUBSTITUTION_WEIGHT
            i, j = i - 1, j - 1
        elif scores[i, j] == scores[i - 1, j]:
            i -= 1
        else:
            j -= 1
    return projected, word_weights
