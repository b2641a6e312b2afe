"""Stores a backoff n-gram model as an automaton in one flat int32 array.

The array consists of records of three fields. A state is the offset of a header record, (capacity,
backoff, suffix state), and is followed by its own hash table of `capacity` transition records,
(token, log-probability, next state). Most states have one transition, so a backoff step usually
reads one cache line. The empty context is indexed by token, without hashing. An n-gram is a state
only if it can affect a later score, so hypotheses recombine as early as possible.
"""

from typing import NamedTuple

import numpy as np

from fairseq_reorder.errors import InputError
from fairseq_reorder.runtime.jit import inlined_subroutine, kernel
from fairseq_reorder.runtime.simd import prefetch
from fairseq_reorder.text.ragged import compute_offsets

SPECIAL_TOKENS = ("<unk>", "<s>", "</s>")
UNKNOWN_TOKEN, START_TOKEN, END_TOKEN = range(len(SPECIAL_TOKENS))
EMPTY_STATE = 0
RECORD_SIZE = 3
VACANT = -1

_MAX_UNPADDED_CAPACITY = 4  # Larger hash tables have a load factor of 0.5.
_MAX_RECORD_COUNT = 2**31 // RECORD_SIZE


class NgramTrie(NamedTuple):
    """The n-grams of a backoff model, by increasing order.

    Node 0 is the empty context, and node `1 + token` is a unigram. Logarithms are natural.
    """

    prefixes: np.ndarray  # int32
    suffixes: np.ndarray  # int32, the longest proper suffix that is a node.
    tokens: np.ndarray  # int32
    log_probabilities: np.ndarray  # float32
    backoffs: np.ndarray  # float32


@inlined_subroutine
def score_token(records: np.ndarray, state: int, token: int) -> tuple[np.float32, int]:
    """Return the natural log-probability of `token` in `state`, and the next state."""
    backoff = np.float32(0)
    header = np.int64(state)
    while header != EMPTY_STATE:
        capacity, suffix = _read_field(records, header), _read_field(records, header + 2)
        prefetch(records, suffix)
        slot = _hash_token(token, capacity)
        for _ in range(capacity):
            record = header + RECORD_SIZE * (slot + 1)
            stored_token = _read_field(records, record)
            if stored_token == token:
                next_state = _read_field(records, record + 2)
                # The end of the first transition may be in the cache line after the header's.
                prefetch(records, next_state + 2 * RECORD_SIZE - 1)
                return backoff + _read_float(records, record + 1), next_state
            if stored_token == VACANT:
                break
            slot = slot + 1 if slot + 1 < capacity else 0
        backoff += _read_float(records, header + 1)
        header = suffix
    record = RECORD_SIZE * (np.int64(token) + 1)
    return backoff + _read_float(records, record + 1), _read_field(records, record + 2)


@inlined_subroutine
def _read_field(records: np.ndarray, offset: int) -> np.int64:
    return np.int64(records[np.uint64(offset)])


@inlined_subroutine
def _read_float(records: np.ndarray, offset: int) -> np.float32:
    return np.int32(records[np.uint64(offset)]).view(np.float32)


@inlined_subroutine
def _hash_token(token: int, capacity: int) -> np.int64:
    """Map `token` to a slot below `capacity` by Fibonacci hashing."""
    return (np.int64(token) * 0x9E3779B1 & 0xFFFFFFFF) * capacity >> 32


def compile_automaton(trie: NgramTrie) -> np.ndarray:
    """Return the records of `trie`. Raises `InputError` if their offsets would overflow int32."""
    child_counts = np.bincount(trie.prefixes[1:], minlength=len(trie.tokens))
    capacities = np.where(child_counts > _MAX_UNPADDED_CAPACITY, 2 * child_counts, child_counts)
    capacities[0] = child_counts[0]
    offsets = compute_offsets(capacities + ((capacities > 0) | (trie.backoffs != 0)))
    if offsets[-1] > _MAX_RECORD_COUNT:
        raise InputError(
            f"a model of {len(trie.tokens) - 1} n-grams exceeds the limit of 8 GiB. "
            "Use a lower order or less text."
        )
    records = np.full(RECORD_SIZE * offsets[-1], VACANT, np.int32)
    fields = (array.view(np.int32) for array in trie)
    _write_records(*fields, offsets, np.zeros(len(trie.tokens), np.int32), records)
    return records


@kernel
def _write_records(
    prefixes: np.ndarray,
    suffixes: np.ndarray,
    tokens: np.ndarray,
    log_probability_bits: np.ndarray,
    backoff_bits: np.ndarray,
    offsets: np.ndarray,
    states: np.ndarray,
    records: np.ndarray,
) -> None:
    for node in range(len(tokens)):
        states[node] = states[suffixes[node]]
        if offsets[node + 1] > offsets[node]:
            header = RECORD_SIZE * offsets[node]
            records[header] = offsets[node + 1] - offsets[node] - 1
            records[header + 1] = backoff_bits[node]
            records[header + 2] = states[node]
            states[node] = header
    for node in range(1, len(tokens)):
        header = states[prefixes[node]]
        capacity = records[header]
        slot = tokens[node] if header == EMPTY_STATE else _hash_token(tokens[node], capacity)
        while records[header + RECORD_SIZE * (slot + 1)] != VACANT:
            slot = (slot + 1) % capacity
        record = header + RECORD_SIZE * (slot + 1)
        records[record] = tokens[node]
        records[record + 1] = log_probability_bits[node]
        records[record + 2] = states[node]


def find_headers(records: np.ndarray) -> np.ndarray:
    """Return the mask of the header records.

    Raises `ValueError` unless every query of `records` terminates and stays within the array.
    """
    is_header = np.zeros(len(records) // RECORD_SIZE, np.bool_)
    is_flat = records.dtype == np.int32 and records.shape == (RECORD_SIZE * len(is_header),)
    if not (is_flat and len(records) and _mark_headers(records, is_header)):
        raise ValueError("records is not a valid n-gram automaton")
    return is_header


@kernel
def _mark_headers(records: np.ndarray, is_header: np.ndarray) -> bool:
    """Fill `is_header`, and return whether all capacities and state references are valid."""
    index = 0
    while index < len(is_header):
        header = RECORD_SIZE * index
        if records[header] < 0 or (header and records[header + 2] >= header):
            return False
        is_header[index] = True
        index += records[header] + 1
    if index != len(is_header):
        return False
    for index in range(len(is_header)):
        state = records[RECORD_SIZE * index + 2]
        if index > records[0] and records[RECORD_SIZE * index] == VACANT:
            continue
        if not 0 <= state < len(records) or state % RECORD_SIZE:
            return False
        if not is_header[state // RECORD_SIZE]:
            return False
    return True


@kernel
def score_rows(
    records: np.ndarray,
    start_state: int,
    tokens: np.ndarray,
    offsets: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add the log-probabilities of each row's tokens to `totals`."""
    for row in range(len(totals)):
        state = start_state
        for index in range(offsets[row], offsets[row + 1]):
            log_probability, state = score_token(records, state, tokens[index])
            totals[row] += log_probability
        totals[row] += score_token(records, state, END_TOKEN)[0]
