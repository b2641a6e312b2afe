"""Counts integer pairs and n-grams by sorting, in linear time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fairseq_reorder.runtime.jit import kernel
from fairseq_reorder.text.ragged import Ragged, compute_offsets


class PairGroups(NamedTuple):
    """The distinct pairs of two parallel arrays, in lexicographic order."""

    first: np.ndarray
    second: np.ndarray
    ids: np.ndarray  # The group of each input index.
    members: Ragged  # The input indices of each group, ascending.


class NgramCounts(NamedTuple):
    """The distinct n-grams of one order, sorted by prefix and then by last token."""

    prefixes: np.ndarray  # Indices into the previous order, or 0 for unigrams.
    suffixes: np.ndarray  # Likewise, of the n-gram without its first token.
    tokens: np.ndarray
    counts: np.ndarray
    ids: np.ndarray  # The n-gram that starts at each corpus position, or -1.


def group_pairs(first: np.ndarray, second: np.ndarray) -> PairGroups:
    """Group the equal pairs `(first[k], second[k])` of two non-negative int32 arrays."""
    order = np.arange(len(first), dtype=np.int32)
    for keys in (second, first):
        sorted_order = np.empty_like(order)
        _scatter_by_key(keys[order], order, compute_offsets(np.bincount(keys)), sorted_order)
        order = sorted_order
    first, second = first[order], second[order]
    is_start = np.ones(len(order), np.bool_)
    is_start[1:] = (first[1:] != first[:-1]) | (second[1:] != second[:-1])
    starts = np.flatnonzero(is_start)
    ids = np.empty_like(order)
    ids[order] = np.cumsum(is_start, dtype=np.int32) - 1
    members = Ragged(order, np.append(starts, len(order)))
    return PairGroups(first[starts], second[starts], ids, members)


@kernel
def _scatter_by_key(
    keys: np.ndarray, values: np.ndarray, cursors: np.ndarray, output: np.ndarray
) -> None:
    """Run one pass of a stable counting sort. `cursors` holds each key's first output index."""
    for index in range(len(keys)):
        output[cursors[keys[index]]] = values[index]
        cursors[keys[index]] += 1


def count_ngrams(sentences: Ragged, token_count: int, max_order: int) -> Iterator[NgramCounts]:
    """Yield the n-grams of orders 1 to `max_order`. Unigrams are all ids below `token_count`."""
    ids = tokens = sentences.values
    roots = np.zeros(token_count, np.int32)
    unigrams = np.arange(token_count, dtype=np.int32)
    yield NgramCounts(roots, roots, unigrams, np.bincount(tokens, minlength=token_count), ids)
    remaining = np.repeat(sentences.offsets[1:], sentences.lengths) - np.arange(len(tokens))
    for order in range(2, max_order + 1):
        positions = np.flatnonzero(remaining >= order)
        groups = group_pairs(ids[positions], tokens[positions + (order - 1)])
        suffixes = ids[positions[groups.members.values[groups.members.offsets[:-1]]] + 1]
        ids = np.full(len(tokens), -1, np.int32)
        ids[positions] = groups.ids
        yield NgramCounts(groups.first, suffixes, groups.second, groups.members.lengths, ids)


def add_boundaries(sentences: Ragged, start_token: int, end_token: int) -> Ragged:
    """Return `sentences` with `start_token` before and `end_token` after each row."""
    offsets = compute_offsets(sentences.lengths + 2)
    values = np.full(offsets[-1], end_token, np.int32)
    values[offsets[:-1]] = start_token
    shifts = 2 * sentences.compute_row_indices() + 1
    values[np.arange(len(shifts)) + shifts] = sentences.values
    return Ragged(values, offsets)
