"""The array layout of pair probabilities, shared by the network, retrieval and decoding.

A sentence of n words has n + 2 positions: a start sentinel, the words and an end sentinel. Each
pair of aligned positions i < j has a step class: j's target rank minus i's, clipped to [-2, 2].
"""

from typing import NamedTuple

import numpy as np

from fairseq_reorder.runtime.jit import cached_njit

FAR_BEFORE, JUST_BEFORE, TIED, JUST_AFTER, FAR_AFTER = range(5)
STEP_CLASS_COUNT = 5
MAX_DISTANCE = 32  # Pairs that are further apart share one distance embedding.
PAIR_PRODUCT_WEIGHT = 0.3  # The weight of the product of a pair's two word states.
CPU_PAIR_CHUNK_SIZE = 3000  # The number of pair states that fit in the CPU cache.


class PairProbabilities(NamedTuple):
    """The step class and alignment probabilities of a padded batch."""

    steps: np.ndarray  # (sentences, pairs, STEP_CLASS_COUNT)
    aligned: np.ndarray  # (sentences, positions)


@cached_njit(inline="always")
def get_pair_index(earlier: int, later: int) -> int:
    """Return the index of a pair in `tril_indices` order, where pairs with padding come last."""
    return later * (later - 1) // 2 + earlier
