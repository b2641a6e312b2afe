from itertools import combinations, permutations

import numpy as np
import pytest

from fairseq_reorder.preorder.btg import find_best_btg_order
from fairseq_reorder.preorder.decoding import decode_permutations
from fairseq_reorder.preorder.pair_layout import (
    STEP_CLASS_COUNT,
    TIED,
    PairProbabilities,
    get_pair_index,
)


def is_btg(order):
    """Return whether `order` avoids the patterns 2413 and 3142, as BTG permutations do."""
    return not any(c < a < d < b or b < d < a < c for a, b, c, d in combinations(order, 4))


def compute_expected_score(order, steps, aligned):
    """Return the expected tau plus FRS of `order`, up to a constant."""
    aligned = [1, *aligned[1:-1], 1]
    word_count = max(sum(aligned) - 2, 2)
    positions = [0, *(word + 1 for word in order), len(order) + 1]
    total = 0
    for x, y in combinations(range(len(positions)), 2):
        i, j = positions[x], positions[y]
        step = steps[get_pair_index(i, j)] if i < j else steps[get_pair_index(j, i)][::-1]
        adjacency_probability = np.prod([1 - aligned[between] for between in positions[x + 1 : y]])
        frs = adjacency_probability * step[TIED : TIED + 2].sum() / (word_count + 1)
        tau = -step[:TIED].sum() / (word_count * (word_count - 1) / 2)
        total += aligned[i] * aligned[j] * (tau + frs)
    return total


@pytest.mark.parametrize("seed", range(14))
def test_chart_parsing_matches_exhaustive_search(seed):
    word_count = seed % 7
    swap_gains = np.random.default_rng(seed).normal(size=(word_count, word_count))

    def compute_gain(order):
        return sum(swap_gains[j, i] for i, j in combinations(order, 2) if i > j)

    best = max(filter(is_btg, permutations(range(word_count))), key=compute_gain)
    assert tuple(find_best_btg_order(swap_gains)) == best


@pytest.mark.parametrize("seed", range(24))
def test_decoded_permutation_is_a_local_optimum(seed):
    rng, word_count = np.random.default_rng(seed), 2 + seed % 6
    steps = rng.dirichlet([0.3] * STEP_CLASS_COUNT, get_pair_index(0, word_count + 2)).astype(
        np.float32
    )
    aligned = rng.random(word_count + 2, np.float32)
    (order,) = decode_permutations(
        PairProbabilities(steps[None], aligned[None]), np.array([word_count])
    )

    assert sorted(order) == list(range(word_count))
    score = compute_expected_score(order, steps, aligned)
    for a, k, c in combinations(range(word_count + 1), 3):
        exchanged = order[:a] + order[k:c] + order[a:k] + order[c:]
        assert compute_expected_score(exchanged, steps, aligned) <= score + 1e-4


@pytest.mark.parametrize("value", [np.nan, np.inf, 0.2])
def test_uninformative_probabilities_give_identity_permutation(value):
    predict_probabilities = PairProbabilities(
        np.full((1, 21, STEP_CLASS_COUNT), value, np.float32), np.ones((1, 7), np.float32)
    )
    assert decode_permutations(predict_probabilities, np.array([5])) == [[0, 1, 2, 3, 4]]
