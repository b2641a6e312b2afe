"""Decodes pair probabilities to a permutation that maximizes expected Kendall's tau plus FRS.

Chart parsing finds the best BTG permutation for tau. The fuzzy reordering score (FRS) depends on
which aligned words become adjacent, and does not decompose over the chart. A local search therefore
exchanges adjacent spans while the sum of both scores increases.
"""

import numpy as np
from numba import njit

from fairseq_reorder.preorder.btg import (
    compute_exchange_gain,
    compute_swap_prefix_sums,
    find_best_btg_order,
)
from fairseq_reorder.preorder.pair_layout import (
    FAR_AFTER,
    FAR_BEFORE,
    JUST_AFTER,
    JUST_BEFORE,
    TIED,
    PairProbabilities,
    get_pair_index,
)
from fairseq_reorder.runtime.jit import cached_njit

_MIN_GAIN = 1e-5


def decode_permutations(probabilities: PairProbabilities, lengths: np.ndarray) -> list[list[int]]:
    """Return a permutation for each sentence of a batch. `lengths` excludes the sentinels."""
    orders = _decode_batch(probabilities.steps, probabilities.aligned, lengths).tolist()
    return [order[:length] for order, length in zip(orders, lengths.tolist(), strict=True)]


@cached_njit(nogil=True)
def _decode_batch(
    steps: np.ndarray, aligned_probabilities: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    orders = np.zeros((len(lengths), aligned_probabilities.shape[1] - 2), np.int32)
    for row, length in enumerate(lengths):
        aligned = np.ones(length + 2)  # The sentinels are always aligned.
        for word in range(1, length + 1):
            aligned[word] = aligned_probabilities[row, word]
        swap_gains, adjacency_gains = _compute_gains(steps[row], aligned)
        order = np.arange(length + 2)
        for position, word in enumerate(find_best_btg_order(swap_gains[1:-1, 1:-1].copy())):
            order[position + 1] = word + 1
        for _ in range(length):
            if not _apply_best_exchange(order, swap_gains, adjacency_gains, aligned):
                break
        for position in range(length):
            orders[row, position] = order[position + 1] - 1
    return orders


@njit(nogil=True)
def _compute_gains(steps: np.ndarray, aligned: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the expected tau and FRS gains of each pair of positions.

    `swap_gains[i, j]` is the tau gained by moving j from after i to before it. `adjacency_gains[i,
    j]` is the FRS gained if both are aligned and j is the next aligned word after i.
    """
    position_count = len(aligned)
    aligned_count = max(aligned.sum() - 2, 2.0)
    tau_per_pair, frs_per_adjacency = (
        2 / (aligned_count * (aligned_count - 1)),
        1 / (aligned_count + 1),
    )
    swap_gains, adjacency_gains = (
        np.zeros((position_count, position_count)),
        np.zeros((position_count, position_count)),
    )
    for j in range(position_count):
        for i in range(j):
            pair = get_pair_index(i, j)
            before, tied, after = (
                steps[pair, JUST_BEFORE],
                steps[pair, TIED],
                steps[pair, JUST_AFTER],
            )
            swap_margin = steps[pair, FAR_BEFORE] + before - after - steps[pair, FAR_AFTER]
            swap_gains[i, j] = swap_margin * aligned[i] * aligned[j] * tau_per_pair
            swap_gains[j, i] = -swap_gains[i, j]
            adjacency_gains[i, j] = (tied + after) * frs_per_adjacency
            adjacency_gains[j, i] = (tied + before) * frs_per_adjacency
    return swap_gains, adjacency_gains


@njit(nogil=True, fastmath={"contract", "reassoc"})
def _apply_best_exchange(
    order: np.ndarray, swap_gains: np.ndarray, adjacency_gains: np.ndarray, aligned: np.ndarray
) -> bool:
    """Exchange the spans X = [a, k) and Y = [k, c) of `order` with the highest gain, in place.

    Returns false if no exchange gains more than `_MIN_GAIN`.
    """
    prefix_sums = compute_swap_prefix_sums(swap_gains, order)
    adjacency, unaligned = _compute_adjacency_scores(order, adjacency_gains, aligned)
    # An exchange creates three adjacencies, which bounds its FRS gain.
    max_frs_gain = 3 * adjacency_gains.max()
    best_gain, best_exchange = _MIN_GAIN, (0, 0, 0)
    for a in range(1, len(order) - 2):
        for k in range(a + 1, len(order) - 1):
            for c in range(k + 1, len(order)):
                gain = compute_exchange_gain(prefix_sums, a, k, c)
                if gain + max_frs_gain <= best_gain:
                    continue
                # If a span has no aligned word, its two neighbors become adjacent.
                x, y = unaligned[a, k], unaligned[k, c]
                prefix_x, prefix_y = (
                    adjacency[a, a] - x * adjacency[a, k],
                    adjacency[a, k] - y * adjacency[a, c],
                )
                x_suffix, y_suffix = (
                    adjacency[k, c] - x * adjacency[a, c],
                    adjacency[c, c] - y * adjacency[k, c],
                )
                x_y = adjacency[k, k] - y * adjacency[k, c] - x * prefix_y
                y_x = (
                    adjacency[c, a]
                    - x * adjacency[c, k]
                    - y * (adjacency[k, a] - x * adjacency[k, k])
                )
                gain += (1 - x) * (prefix_y - y_suffix) + (1 - y) * (x_suffix - prefix_x)
                gain += y_x - x_y
                if gain > best_gain:
                    best_gain, best_exchange = gain, (a, k, c)
    a, k, c = best_exchange
    blocks = order[a:c].copy()
    for position in range(c - a):
        order[a + position] = blocks[(position + k - a) % (c - a)]
    return a > 0


@njit(nogil=True)
def _compute_adjacency_scores(
    order: np.ndarray, adjacency_gains: np.ndarray, aligned: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the adjacency score and the unaligned probability of each pair of positions.

    `adjacency[x, y]` is the expected FRS at the boundary of `order[:x]` followed by `order[y:]`.
    `unaligned[x, y]` is the probability that no word of `order[x:y]` is aligned.
    """
    position_count = len(order)
    adjacency, unaligned = (
        np.zeros((position_count, position_count)),
        np.ones((position_count, position_count)),
    )
    after_prefix = np.zeros(position_count)
    for x in range(1, position_count):
        last_word, adjacency_score = order[x - 1], 0.0
        for y in range(position_count - 1, 0, -1):
            after_prefix[y] += aligned[last_word] * (
                adjacency_gains[last_word, order[y]] - after_prefix[y]
            )
            adjacency_score += aligned[order[y]] * (after_prefix[y] - adjacency_score)
            adjacency[x, y] = adjacency_score
        for y in range(x + 1, position_count):
            unaligned[x, y] = unaligned[x, y - 1] * (1 - aligned[order[y - 1]])
    return adjacency, unaligned
