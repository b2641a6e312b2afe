"""Retrieves similar sentences by the cosine similarity of IDF-weighted unigrams and bigrams."""

from typing import NamedTuple

import numpy as np

from fairseq_reorder.runtime.jit import cached_njit
from fairseq_reorder.text.ragged import Ragged, compute_offsets

NEIGHBOR_COUNT = 16
# Terms that occur in more sentences are skipped: they have low IDF and long postings lists.
MAX_POSTINGS = 500
_MIN_BUCKETS, _MAX_BUCKETS = 1 << 18, 1 << 24


class Neighbors(NamedTuple):
    """The nearest indexed sentences of each query, by descending similarity."""

    rows: np.ndarray  # (queries, NEIGHBOR_COUNT)
    similarities: np.ndarray  # Same shape, from 0 to 1. It is 0 if there is no neighbor.


class SentenceIndex:
    """An inverted index of sentences whose words are 32-bit hashes."""

    def __init__(self, sentences: Ragged) -> None:
        min_bucket_count = 4 << len(sentences.values).bit_length()
        self._bucket_count = min(max(min_bucket_count, _MIN_BUCKETS), _MAX_BUCKETS)
        terms = self._extract_terms(sentences)
        counts = np.bincount(terms.values, minlength=self._bucket_count)
        idf = 1 + np.log((1 + len(sentences)) / (1 + np.arange(len(sentences) + 1)))
        self._weights = (idf**2).astype(np.float32)  # Indexed by document frequency.
        self._starts = compute_offsets(counts)
        self._postings, self._inverse_norms = _build_inverted_index(
            terms.values, terms.offsets, self._starts, self._weights
        )

    def find_neighbors(self, queries: Ragged) -> Neighbors:
        """Return the `NEIGHBOR_COUNT` most similar sentences for each row of `queries`."""
        terms = self._extract_terms(queries)
        index = (self._starts, self._weights, self._postings, self._inverse_norms)
        return Neighbors(*_search_index(terms.values, terms.offsets, *index))

    def _extract_terms(self, sentences: Ragged) -> Ragged:
        return Ragged(
            *_hash_distinct_terms(sentences.values, sentences.offsets, self._bucket_count)
        )


@cached_njit(nogil=True)
def _hash_distinct_terms(
    words: np.ndarray, offsets: np.ndarray, bucket_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct hash buckets of each sentence's unigrams and bigrams, with offsets."""
    terms = np.empty(2 * len(words), np.int32)
    ends = np.zeros(len(offsets), np.int64)
    term_count = 0
    for row in range(len(offsets) - 1):
        for index in range(offsets[row], offsets[row + 1]):
            for lag in range(min(2, index - offsets[row] + 1)):
                hash_value = (
                    words[index] + lag * words[index - lag] * 0x9E3779B1
                ) * 0x2545F4914F6CDD1D
                term = hash_value >> 24 & bucket_count - 1
                duplicate_count = 0
                for earlier in range(ends[row], term_count):
                    duplicate_count += terms[earlier] == term
                terms[term_count] = term
                term_count += duplicate_count == 0
        ends[row + 1] = term_count
    return terms[:term_count], ends


@cached_njit(nogil=True)
def _build_inverted_index(
    terms: np.ndarray, offsets: np.ndarray, starts: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the postings of each term, and the inverse norm of each sentence vector."""
    postings = np.empty(len(terms), np.int32)
    inverse_norms = np.empty(len(offsets) - 1, np.float32)
    ends = starts.copy()
    for row in range(len(inverse_norms)):
        squared_norm = 1e-9
        for term in terms[offsets[row] : offsets[row + 1]]:
            postings[ends[term]] = row
            ends[term] += 1
            squared_norm += weights[starts[term + 1] - starts[term]]
        inverse_norms[row] = squared_norm**-0.5
    return postings, inverse_norms


@cached_njit(nogil=True)
def _search_index(
    terms: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    postings: np.ndarray,
    inverse_norms: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    rows = np.zeros((len(offsets) - 1, NEIGHBOR_COUNT), np.int32)
    similarities = np.zeros(rows.shape, np.float32)
    dot_products = np.zeros(len(inverse_norms), np.float32)
    candidates = np.empty(len(inverse_norms) + 1, np.int32)
    for query in range(len(rows)):
        squared_norm, candidate_count = 1e-9, 0
        for term in terms[offsets[query] : offsets[query + 1]]:
            term_postings = postings[starts[term] : starts[term + 1]]
            weight = weights[len(term_postings)]
            squared_norm += weight
            if len(term_postings) <= MAX_POSTINGS:
                for row in term_postings:
                    candidates[candidate_count] = row
                    candidate_count += dot_products[row] == 0
                    dot_products[row] += weight
        best_scores, best_rows = similarities[query], rows[query]
        for row in candidates[:candidate_count]:
            score = dot_products[row] * inverse_norms[row]
            dot_products[row] = 0
            if score > best_scores[-1]:
                position = NEIGHBOR_COUNT - 1
                while position > 0 and score > best_scores[position - 1]:
                    best_scores[position], best_rows[position] = (
                        best_scores[position - 1],
                        best_rows[position - 1],
                    )
                    position -= 1
                best_scores[position], best_rows[position] = score, row
        best_scores *= squared_norm**-0.5
    return rows, similarities
