"""Recombines the candidates of a stack, and groups them for cube pruning."""

from typing import Any

import numpy as np

from fairseq_reorder.phrase_based.features.bits import combine_hash
from fairseq_reorder.phrase_based.search.containers import (
    EMPTY,
    clear_table,
    exchange_value,
    remove_top,
)
from fairseq_reorder.phrase_based.search.records import NO_HYPOTHESIS
from fairseq_reorder.runtime.jit import inlined_subroutine, subroutine


@inlined_subroutine
def hash_group(hypothesis: Any) -> int:
    """Hash the part of the state that determines the possible extensions of `hypothesis`."""
    key = combine_hash(hypothesis.covered, hypothesis.first_gap << 32 | hypothesis.end)
    return combine_hash(key, hypothesis.deferred)


@subroutine
def recombine_candidates(
    hypotheses: np.ndarray,
    candidates: np.ndarray,
    candidate_count: int,
    stack_size: int,
    table: np.ndarray,
) -> int:
    """Link the heap `candidates` into lists by state and by group, and return the first group."""
    clear_table(table)
    first_group, state_count = NO_HYPOTHESIS, 0
    while candidate_count and state_count < stack_size:
        index = candidates[0].value
        candidate_count = remove_top(candidates, candidate_count)
        hypothesis = hypotheses[index]
        last = exchange_value(table, 0 if hypothesis.is_complete else hypothesis.key, index)
        if last != EMPTY:
            hypotheses[last].next_recombined = index
            continue
        state_count += 1 - hypothesis.is_complete
        last = exchange_value(table, hash_group(hypothesis), index)
        if last != EMPTY:
            hypotheses[last].next_in_group = index
        else:
            hypothesis.next_group, first_group = first_group, index
    return first_group
