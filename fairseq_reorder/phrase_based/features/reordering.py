"""The orientations of the hierarchical lexicalized reordering model (Galley & Manning 2008).

The arguments `previous` and `hypothesis` are `HYPOTHESIS` records.
"""

from typing import Any

import numpy as np

from fairseq_reorder.phrase_based.features.bits import combine_hash
from fairseq_reorder.phrase_based.orientations import (
    DISCONTINUOUS_LEFT,
    DISCONTINUOUS_RIGHT,
    MONOTONE,
    SWAP,
)
from fairseq_reorder.runtime.jit import inlined_subroutine

NO_BLOCK = -1


@inlined_subroutine
def get_backward_orientation(previous: Any, start: int, end: int) -> int:
    """Return the orientation of the span from `start` to `end` relative to the preceding block."""
    if start >= previous.block_end:
        return MONOTONE if start == previous.block_end else DISCONTINUOUS_RIGHT
    return SWAP if end == previous.block_start else DISCONTINUOUS_LEFT


@inlined_subroutine
def push_block(hypotheses: np.ndarray, hypothesis: Any) -> None:
    """Push the phrase of `hypothesis` on the shift-reduce stack, and merge adjacent blocks.

    The stack is a linked list of the hypotheses that pushed its blocks. The initial block is the
    empty span at index 0.
    """
    start, end, below = hypothesis.start, hypothesis.end, hypothesis.predecessor
    key = 0
    while below != NO_BLOCK:
        top = hypotheses[below]
        if top.block_start == top.block_end or start == top.block_end or end == top.block_start:
            if top.block_start < top.block_end:
                start, end = min(start, top.block_start), max(end, top.block_end)
            below = top.block_below
        else:
            key = top.block_key
            break
    hypothesis.block_start, hypothesis.block_end, hypothesis.block_below = start, end, below
    hypothesis.block_key = combine_hash(key, start << 32 | end)


@inlined_subroutine
def get_forward_orientation(previous: Any, start: int) -> int:
    """Return the orientation of the phrase of `previous` relative to the next, at `start`.

    The next block is incomplete, so it counts as adjacent if the adjacent word is uncovered.
    """
    is_right = start >= previous.end
    adjacent_bit = (previous.end if is_right else previous.start - 1) - previous.first_gap
    if adjacent_bit >= 0 and not previous.covered >> adjacent_bit & 1:
        return MONOTONE if is_right else SWAP
    return DISCONTINUOUS_RIGHT if is_right else DISCONTINUOUS_LEFT
