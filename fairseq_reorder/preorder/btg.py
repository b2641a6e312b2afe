"""Finds the best permutation under a bracketing transduction grammar (BTG).

A BTG joins two adjacent spans in straight or inverted order. An objective that is a sum over word
pairs, such as Kendall's tau, decomposes over these joins, so chart parsing is exact.
"""

import numpy as np

from fairseq_reorder.runtime.jit import cached_njit, inlined_subroutine


@cached_njit(nogil=True)
def find_best_btg_order(swap_gains: np.ndarray) -> np.ndarray:
    """Return the BTG permutation with the highest total gain. Ties keep the source order.

    `swap_gains[i, j]` is the gain if word j precedes word i, for i < j.
    """
    word_count = len(swap_gains)
    order = np.arange(word_count)
    prefix_sums = compute_swap_prefix_sums(swap_gains, order)
    chart = np.zeros((word_count + 1, word_count + 1))
    splits = np.zeros((word_count + 1, word_count + 1), np.int64)  # Negative if inverted.
    for span_length in range(2, word_count + 1):
        for start in range(word_count - span_length + 1):
            end, best_score, best_split = start + span_length, -1.0, start + 1
            for split in range(start + 1, end):
                gain = compute_exchange_gain(prefix_sums, start, split, end)
                score = chart[start, split] + chart[split, end] + max(gain, 0.0)
                if score > best_score:
                    best_score, best_split = score, -split if gain > 0 else split
            chart[start, end], splits[start, end] = best_score, best_split

    stack = [(0, word_count)]
    for position in range(word_count):
        start, end = stack.pop()
        while end - start > 1:
            split = splits[start, end]
            stack.append((split, end) if split > 0 else (start, -split))
            start, end = (start, split) if split > 0 else (-split, end)
        order[position] = start
    return order


@cached_njit(nogil=True)
def compute_swap_prefix_sums(swap_gains: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Return the two-dimensional prefix sums of `swap_gains`, permuted by `order`."""
    prefix_sums = np.zeros((len(order) + 1, len(order) + 1))
    for x in range(len(order)):
        row_sum = 0.0
        for y in range(len(order)):
            row_sum += swap_gains[order[x], order[y]]
            prefix_sums[x + 1, y + 1] = prefix_sums[x, y + 1] + row_sum
    return prefix_sums


@inlined_subroutine
def compute_exchange_gain(prefix_sums: np.ndarray, start: int, split: int, end: int) -> float:
    """Return the gain from exchanging the spans [start, split) and [split, end)."""
    return (
        prefix_sums[split, end]
        - prefix_sums[start, end]
        - prefix_sums[split, split]
        + prefix_sums[start, split]
    )
