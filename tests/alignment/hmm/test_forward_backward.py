"""Compares the aligner's kernels with naive reference implementations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_reorder.alignment.hmm import forward_backward, link_weights
from fairseq_reorder.alignment.symmetrization import FORWARD, REVERSE, symmetrize
from fairseq_reorder.alignment.symmetrization_methods import Symmetrization
from fairseq_reorder.text.ragged import Ragged, compute_offsets

MAX_JUMP_DISTANCE = 64


def compute_reference_posteriors(scores, unaligned_scores, classes, jumps, jump_counts):
    """Compute posteriors from (generated words, positions) `scores`, unscaled and unpadded."""
    words, size = scores.shape
    rows = np.array([*classes, forward_backward.BOUNDARY_CLASS])[:, None]
    columns = MAX_JUMP_DISTANCE + np.arange(size + 1) - np.array([*range(size), -1])[:, None]
    transitions = jumps[rows, columns] / jumps[rows, columns].sum(
        axis=1, keepdims=True, dtype=float
    )
    aligned_steps = [transitions * np.append(row, 0) for row in scores]
    steps = [
        link + unaligned_score * np.eye(size + 1)
        for link, unaligned_score in zip(aligned_steps, unaligned_scores, strict=True)
    ]
    boundary = np.eye(size + 1)[size]
    aligned_steps.append(transitions * boundary)
    steps.append(aligned_steps[-1])
    alpha, beta = [boundary], [boundary]
    for forwards, backwards in zip(steps, steps[::-1], strict=True):
        alpha.append(alpha[-1] @ forwards)
        beta.insert(0, backwards @ beta[0])
    jump_posteriors = np.array(
        [np.outer(alpha[w], beta[w + 1]) * aligned_steps[w] for w in range(words + 1)]
    )
    jump_posteriors /= alpha[-1][size]
    np.add.at(jump_counts, (rows, columns), jump_posteriors.sum(axis=0))
    return jump_posteriors.sum(axis=1)[:words, :size]


def build_random_side(random, lengths):
    tokens = sum(lengths)
    return forward_backward.SideArrays(
        compute_offsets(lengths),
        random.integers(1, 4, tokens, np.int32),
        random.random(tokens, np.float32),
        random.random((4, 2 * MAX_JUMP_DISTANCE), np.float32) + 0.01,
        np.zeros((4, 2 * MAX_JUMP_DISTANCE), np.float32),
        np.zeros(tokens, np.float32),
    )


@pytest.mark.parametrize("use_jumps", [True, False])
@pytest.mark.parametrize("agreement_weight", [0.0, 0.8])
def test_link_weights_and_counts_match_reference(use_jumps, agreement_weight):
    random = np.random.default_rng(1)
    shapes = [(40, 33), (1, 1), (0, 0), (15, 16), (16, 15), (17, 1), (2, 32), (5, 7)]
    sides = [build_random_side(random, lengths) for lengths in zip(*shapes, strict=True)]
    matrices = [random.random(shape, np.float32) ** 4 * 9 + 0.01 for shape in shapes]
    links = link_weights.compute_link_weights(
        np.concatenate([matrix.ravel() for matrix in matrices]),
        *sides,
        link_weights.LinkWeighting.from_threshold(agreement_weight, 0.0),
        use_jumps=use_jumps,
        count_jumps=use_jumps,
    )

    expected = np.zeros([len(side.classes) for side in sides])
    jump_counts = np.zeros((2, 4, 2 * MAX_JUMP_DISTANCE))
    for pair, matrix in enumerate(matrices):
        if not matrix.size:
            continue
        spans = tuple(slice(*side.offsets[pair : pair + 2]) for side in sides)
        posteriors = []
        for given_side, scores in enumerate([matrix.T, matrix]):
            side = sides[given_side]
            unaligned_scores = sides[1 - given_side].unaligned_scores[spans[1 - given_side]]
            if use_jumps:
                jumps = side.classes[spans[given_side]], side.jumps, jump_counts[given_side]
                posteriors.append(compute_reference_posteriors(scores, unaligned_scores, *jumps))
            else:
                posteriors.append(
                    scores / (scores.sum(1) + unaligned_scores * scores.shape[1])[:, None]
                )
        p, q = posteriors[0].T, posteriors[1]
        expected[spans] = agreement_weight * p * q + (1 - agreement_weight) * (p + q) / 2

    actual = np.zeros_like(expected)
    actual[np.repeat(np.arange(len(actual)), links.counts), links.targets] = links.weights
    assert np.allclose(actual, expected, rtol=1e-3, atol=1e-7)
    for side_index, side in enumerate(sides):
        assert np.allclose(side.link_counts, expected.sum(axis=1 - side_index), rtol=1e-3)
        assert np.allclose(side.jump_counts, jump_counts[side_index], rtol=1e-3, atol=1e-6)


def test_stochastic_rounding_preserves_total_weight():
    random = np.random.default_rng(2)
    scores = random.random(50 * 40 * 40, np.float32)
    exact_weights, rounded_weights = (
        link_weights.compute_link_weights(
            scores,
            *(build_random_side(np.random.default_rng(side), [40] * 50) for side in range(2)),
            weighting,
            use_jumps=False,
            count_jumps=False,
        ).weights
        for weighting in (
            link_weights.LinkWeighting.from_threshold(0.0, 0.0),
            link_weights.LinkWeighting.with_stochastic_rounding(0.0, 0.1, 0.0),
        )
    )
    assert rounded_weights.sum() == pytest.approx(exact_weights.sum(), rel=0.02)
    assert len(rounded_weights) < len(exact_weights) / 5


def compute_reference_symmetrization(forward, reverse, method):
    direct_results = {"forward": forward, "reverse": reverse, "union": forward | reverse}
    if method in direct_results:
        return direct_results[method]
    links = forward & reverse

    def count_unaligned_words(link):
        return sum(all(link[side] != other[side] for other in links) for side in range(2))

    size = -1
    while method.startswith("grow") and size < len(links):
        size = len(links)
        for i, j in sorted(forward | reverse):
            if count_unaligned_words((i, j)) and any(
                max(abs(i - k), abs(j - m)) == 1 for k, m in links
            ):
                links.add((i, j))
    for link in [*sorted(forward), *sorted(reverse)] if "final" in method else []:
        if count_unaligned_words(link) >= (2 if method.endswith("and") else 1):
            links.add(link)
    return links


link_sets = st.sets(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=12)


@given(st.lists(st.tuples(link_sets, link_sets), max_size=4), st.sampled_from(Symmetrization))
def test_symmetrization_matches_reference(pairs, method):
    union = [sorted(forward | reverse) for forward, reverse in pairs]
    directions = [
        FORWARD * (link in forward) + REVERSE * (link in reverse)
        for (forward, reverse), links in zip(pairs, union, strict=True)
        for link in links
    ]
    actual = symmetrize(Ragged.from_rows(union, 2), np.array(directions, np.int64), method)
    expected = [
        sorted(map(list, compute_reference_symmetrization(*pair, method))) for pair in pairs
    ]
    assert actual.tolist() == expected
