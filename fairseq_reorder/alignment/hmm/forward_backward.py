"""Computes link posteriors with two hidden Markov models, one for each direction.

A direction generates one sentence word by word. Its state is the position, in the other sentence,
of the last aligned word (Vogel et al. 1996); an unaligned word does not change it (Och and Ney
2003). The jump distribution depends on the word at the previous position (He 2007). An additional
boundary state is the origin of the first jump and the destination of the last.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, uint64

from fairseq_reorder.runtime.jit import inlined_subroutine, subroutine
from fairseq_reorder.runtime.simd import (
    VECTOR_WIDTH,
    add,
    broadcast,
    load_vector,
    multiply,
    multiply_add,
    reduce_sum,
    store_vector,
)

BOUNDARY_CLASS = 0
_EPSILON = 1e-20  # Keeps probabilities out of the denormal range, where arithmetic is slow.


class SideArrays(NamedTuple):
    """The kernel inputs and accumulators for one language of a batch."""

    offsets: np.ndarray  # int64, (pairs + 1,)
    classes: np.ndarray  # int32, (tokens,): the row of `jumps` for jumps from the token
    unaligned_scores: np.ndarray  # float32, (tokens,): the score of no link
    jumps: np.ndarray  # float32, (classes, 2 * d): weights of the distances from -d to d - 1
    jump_counts: np.ndarray  # Accumulates the expected jump counts; shaped like `jumps`.
    link_counts: np.ndarray  # float32, (tokens,): accumulates each token's link weights


@subroutine
def get_padded_width(word_count: int) -> int:
    """Return the row width for `word_count` positions and the boundary, in whole SIMD vectors."""
    return (word_count // VECTOR_WIDTH + 1) * VECTOR_WIDTH


@subroutine
def normalize_scores(scores: np.ndarray, unaligned_scores: np.ndarray, position_count: int) -> None:
    """Convert `scores` in place to posteriors with uniform jumps, as in IBM Model 1."""
    width = get_padded_width(position_count)
    for word in range(len(unaligned_scores)):
        sums = broadcast(0.0)
        for index in range(word * width, (word + 1) * width, VECTOR_WIDTH):
            sums = add(sums, load_vector(scores, index))
        scale = broadcast(1 / (reduce_sum(sums) + unaligned_scores[word] * position_count))
        for index in range(word * width, (word + 1) * width, VECTOR_WIDTH):
            store_vector(scores, index, multiply(load_vector(scores, index), scale))


@subroutine
def run_forward_backward(
    scores: np.ndarray,
    unaligned_scores: np.ndarray,
    given: SideArrays,
    pair: int,
    count_jumps: bool,
    workspace: np.ndarray,
) -> None:
    """Convert `scores`, a padded (generated words, given positions) matrix, to posteriors."""
    first = given.offsets[pair]
    boundary = given.offsets[pair + 1] - first
    word_count, width = len(unaligned_scores), get_padded_width(boundary)
    transitions, transposed, alpha, beta, arrivals = (
        workspace[0],
        workspace[1],
        workspace[2],
        workspace[3],
        workspace[4],
    )

    # Until the forward pass, `arrivals` is the padding mask.
    for i in range(width):
        arrivals[i] = i <= boundary
        alpha[i] = i == boundary
    for k in range(boundary + 1):
        start = _get_jump_offset(given, first, k, boundary)
        sums = broadcast(0.0)
        for i in range(0, width, VECTOR_WIDTH):
            sums = multiply_add(load_vector(given.jumps, start + i), load_vector(arrivals, i), sums)
        scale = broadcast(1 / reduce_sum(sums))
        for i in range(0, width, VECTOR_WIDTH):
            store_vector(
                transitions, k * width + i, multiply(load_vector(given.jumps, start + i), scale)
            )
        store_vector(transposed, (k + 1) * width - VECTOR_WIDTH, broadcast(0.0))
    for k in range(boundary + 1):
        for i in range(boundary + 1):
            transposed[uint64(i * width + k)] = transitions[uint64(k * width + i)]

    # Row w + 1 of alpha and beta is the state after word w. Each row of alpha sums to 1, and
    # `beta` holds its scaling factor. `aligned` is the part of alpha in which w is aligned.
    for row in range(0, word_count * width, width):
        unaligned_score, sums = broadcast(unaligned_scores[row // width]), broadcast(0.0)
        for i in range(0, width, VECTOR_WIDTH):
            score = load_vector(scores, row + i)
            aligned = multiply(
                _sum_weighted_rows(alpha, row, 1, transitions, i, width, boundary + 1), score
            )
            state = multiply_add(load_vector(alpha, row + i), unaligned_score, aligned)
            store_vector(arrivals, row + i, score)
            store_vector(scores, row + i, aligned)
            store_vector(alpha, row + width + i, state)
            sums = add(sums, state)
        beta[row] = float32(1) / reduce_sum(sums)
        scale = broadcast(beta[row])
        for index in range(row + width, row + 2 * width, VECTOR_WIDTH):
            store_vector(
                alpha, index, multiply_add(load_vector(alpha, index), scale, broadcast(_EPSILON))
            )

    last, sums = word_count * width, broadcast(0.0)
    for i in range(0, width, VECTOR_WIDTH):
        sums = multiply_add(
            load_vector(alpha, last + i), load_vector(transposed, boundary * width + i), sums
        )
    scale = broadcast(1 / reduce_sum(sums))
    for i in range(0, width, VECTOR_WIDTH):
        store_vector(beta, last + i, multiply(load_vector(transposed, boundary * width + i), scale))
        store_vector(arrivals, last + i, broadcast(0.0))
    arrivals[last + boundary] = 1 / reduce_sum(sums)

    for row in range(last - width, -1, -width):
        unaligned_score, scale = broadcast(unaligned_scores[row // width]), broadcast(beta[row])
        for index in range(row, row + width, VECTOR_WIDTH):
            scaled_beta = multiply(load_vector(beta, index + width), scale)
            store_vector(scores, index, multiply(load_vector(scores, index), scaled_beta))
            store_vector(arrivals, index, multiply(load_vector(arrivals, index), scaled_beta))
            store_vector(beta, index, multiply(unaligned_score, scaled_beta))
        for k in range(0, width, VECTOR_WIDTH):
            outgoing = _sum_weighted_rows(arrivals, row, 1, transposed, k, width, boundary)
            store_vector(beta, row + k, add(load_vector(beta, row + k), outgoing))

    if count_jumps:
        for k in range(boundary + 1):
            start = _get_jump_offset(given, first, k, boundary)
            for i in range(0, width, VECTOR_WIDTH):
                expected_jumps = _sum_weighted_rows(
                    alpha, k, width, arrivals, i, width, word_count + 1
                )
                previous_counts = load_vector(given.jump_counts, start + i)
                counts = multiply_add(
                    expected_jumps, load_vector(transitions, k * width + i), previous_counts
                )
                store_vector(given.jump_counts, start + i, counts)


@subroutine
def _get_jump_offset(side: SideArrays, first: int, position: int, boundary: int) -> int:
    """Return the index, in the flattened jump table, of the jump from `position` to 0."""
    span = side.jumps.shape[1]
    if position == boundary:
        return BOUNDARY_CLASS * span + span // 2 + 1
    return side.classes[first + position] * span + span // 2 - position


@inlined_subroutine
def _sum_weighted_rows(
    weights: np.ndarray,
    index: int,
    stride: int,
    matrix: np.ndarray,
    start: int,
    width: int,
    row_count: int,
) -> object:
    """Return one SIMD vector of the sum of the rows of `matrix`, weighted by strided `weights`."""
    a = b = c = d = broadcast(0.0)  # Four accumulators hide the latency of the addition.
    for _ in range(row_count >> 2):
        a = multiply_add(broadcast(weights[uint64(index)]), load_vector(matrix, start), a)
        b = multiply_add(
            broadcast(weights[uint64(index + stride)]), load_vector(matrix, start + width), b
        )
        c = multiply_add(
            broadcast(weights[uint64(index + 2 * stride)]),
            load_vector(matrix, start + 2 * width),
            c,
        )
        d = multiply_add(
            broadcast(weights[uint64(index + 3 * stride)]),
            load_vector(matrix, start + 3 * width),
            d,
        )
        index += 4 * stride
        start += 4 * width
    for _ in range(row_count & 3):
        a = multiply_add(broadcast(weights[uint64(index)]), load_vector(matrix, start), a)
        index += stride
        start += width
    return add(add(a, b), add(c, d))
