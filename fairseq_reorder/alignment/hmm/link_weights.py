"""Combines the link posteriors of the two directions into weights, and prunes the links."""

from typing import NamedTuple

import numpy as np
from numba import float32, uint64

from fairseq_reorder.alignment.hmm.forward_backward import (
    SideArrays,
    get_padded_width,
    normalize_scores,
    run_forward_backward,
)
from fairseq_reorder.runtime.jit import kernel
from fairseq_reorder.runtime.simd import (
    VECTOR_WIDTH,
    broadcast,
    store_vector,
)

_THRESHOLD_COUNT = 4096
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class LinkWeighting(NamedTuple):
    """Defines how a link's two posteriors are combined, and which links are pruned."""

    agreement_weight: float  # From 0 for the mean of the posteriors to 1 for their product.
    min_weight: float  # The minimum weight of a link that is kept.
    noise_factor: float  # Links under both `min_weight` and this times uniform are pruned.
    thresholds: np.ndarray  # float32, (_THRESHOLD_COUNT,): pruning thresholds, used cyclically

    @classmethod
    def from_threshold(cls, agreement_weight: float, min_weight: float) -> LinkWeighting:
        """Return a weighting that prunes every link at or below `min_weight`."""
        return cls(
            agreement_weight, min_weight, np.inf, np.full(_THRESHOLD_COUNT, min_weight, np.float32)
        )

    @classmethod
    def with_stochastic_rounding(
        cls, agreement_weight: float, min_weight: float, noise_factor: float
    ) -> LinkWeighting:
        """Return a weighting that rounds lower weights to 0 or `min_weight`, preserving their sum.

        Pruning them all would lose the expected counts of long sentences, whose posteriors are
        flat.
        """
        low_discrepancy = np.arange(1, _THRESHOLD_COUNT + 1) * _GOLDEN_RATIO % 1
        return cls(
            agreement_weight,
            min_weight,
            noise_factor,
            (min_weight * low_discrepancy).astype(np.float32),
        )


class WeightedLinks(NamedTuple):
    """The links that remain after pruning. Token indices run across all pairs of the batch."""

    counts: np.ndarray  # int16, (source tokens,)
    targets: np.ndarray  # int32, (links,)
    weights: np.ndarray  # float32, (links,)


def compute_link_weights(
    scores: np.ndarray,
    source: SideArrays,
    target: SideArrays,
    weighting: LinkWeighting,
    *,
    use_jumps: bool,
    count_jumps: bool,
) -> WeightedLinks:
    """Compute the weight of each link from its two posteriors, and prune by `weighting`.

    `scores` is the concatenation of each pair's (source words, target words) matrix. The
    accumulators of `source` and `target` are updated in place.
    """
    max_length = int(max(np.diff(side.offsets).max(initial=0) for side in (source, target)))
    size = (max_length + 1) * (max_length // VECTOR_WIDTH + 1) * VECTOR_WIDTH
    buffer = np.zeros(7 * size + VECTOR_WIDTH, np.float32)
    # Seven matrices, each starting on a cache line.
    workspace = buffer[-buffer.ctypes.data // 4 % VECTOR_WIDTH :][: 7 * size].reshape(7, size)
    counts = np.empty(len(source.classes), np.int16)
    links = WeightedLinks(
        counts, np.empty(len(scores), np.int32), np.empty(len(scores), np.float32)
    )
    link_count = _fill_link_weights(
        scores, source, target, weighting, use_jumps, count_jumps, workspace, links
    )
    return WeightedLinks(
        counts, links.targets[:link_count].copy(), links.weights[:link_count].copy()
    )


@kernel
def _fill_link_weights(
    scores: np.ndarray,
    source: SideArrays,
    target: SideArrays,
    weighting: LinkWeighting,
    use_jumps: bool,
    count_jumps: bool,
    workspace: np.ndarray,
    links: WeightedLinks,
) -> int:
    link_count = cell = 0
    by_target, by_source = workspace[5], workspace[6]
    for pair in range(len(source.offsets) - 1):
        first_source, first_target = source.offsets[pair], target.offsets[pair]
        source_length = source.offsets[pair + 1] - first_source
        target_length = target.offsets[pair + 1] - first_target
        if source_length == 0:
            continue
        source_width, target_width = (
            get_padded_width(source_length),
            get_padded_width(target_length),
        )
        for j in range(target_length):
            store_vector(by_target, (j + 1) * source_width - VECTOR_WIDTH, broadcast(0.0))
        for i in range(source_length):
            store_vector(by_source, (i + 1) * target_width - VECTOR_WIDTH, broadcast(0.0))
            for j in range(target_length):
                score = scores[uint64(cell + i * target_length + j)]
                by_source[uint64(i * target_width + j)] = score
                by_target[uint64(j * source_width + i)] = score
        source_unaligned = source.unaligned_scores[first_source : first_source + source_length]
        target_unaligned = target.unaligned_scores[first_target : first_target + target_length]
        if use_jumps:
            run_forward_backward(by_target, target_unaligned, source, pair, count_jumps, workspace)
            run_forward_backward(by_source, source_unaligned, target, pair, count_jumps, workspace)
        else:
            normalize_scores(by_target, target_unaligned, source_length)
            normalize_scores(by_source, source_unaligned, target_length)
        noise_floor = float32(
            min(
                weighting.min_weight,
                weighting.noise_factor / np.sqrt(source_length * target_length),
            )
        )
        for i in range(source_length):
            first = link_count
            for j in range(target_length):
                links.targets[uint64(link_count)] = j
                # No weight exceeds the mean, so filter by the mean first, without a branch.
                posterior_sum = (
                    by_target[uint64(j * source_width + i)]
                    + by_source[uint64(i * target_width + j)]
                )
                link_count += posterior_sum > noise_floor + noise_floor
            candidate_end, link_count = link_count, first
            for index in range(first, candidate_end):
                j = links.targets[uint64(index)]
                p = by_target[uint64(j * source_width + i)]
                q = by_source[uint64(i * target_width + j)]
                weight = (
                    weighting.agreement_weight * p * q
                    + (1 - weighting.agreement_weight) * (p + q) / 2
                )
                links.targets[uint64(link_count)] = first_target + j
                links.weights[uint64(link_count)] = max(weight, weighting.min_weight)
                link_count += weight > max(
                    noise_floor, weighting.thresholds[uint64(cell + j) % uint64(_THRESHOLD_COUNT)]
                )
            for index in range(first, link_count):
                source.link_counts[first_source + i] += links.weights[uint64(index)]
                target.link_counts[uint64(links.targets[uint64(index)])] += links.weights[
                    uint64(index)
                ]
            links.counts[first_source + i] = link_count - first
            cell += target_length
    return link_count
