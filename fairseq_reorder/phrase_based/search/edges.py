"""Finds the most promising ways to extend earlier stacks into the next one."""

from typing import Any

import numpy as np

from fairseq_reorder.phrase_based.features.bits import count_set_bits, count_trailing_ones
from fairseq_reorder.phrase_based.features.reordering import (
    get_backward_orientation,
    get_forward_orientation,
)
from fairseq_reorder.phrase_based.search.containers import push_item, replace_top
from fairseq_reorder.phrase_based.search.future_costs import SUFFIX, get_gap_score
from fairseq_reorder.phrase_based.search.records import EMPTY_OPTION, NO_HYPOTHESIS, NO_PHRASE, ROOT
from fairseq_reorder.runtime.jit import inlined_subroutine, subroutine


@inlined_subroutine
def estimate_extension(previous: Any, edge: Any, options: np.ndarray, option: int) -> float:
    """Estimate the `total` of extending `previous` by `option`, ignoring n-gram contexts."""
    return edge.score_change + _estimate_option(previous, edge.start, edge.end, options, option)


@inlined_subroutine
def _estimate_option(previous: Any, start: int, end: int, options: np.ndarray, index: int) -> float:
    option, previous_option = options[np.uint64(index)], options[np.uint64(previous.option)]
    backward = option.backward_scores[get_backward_orientation(previous, start, end)]
    forward = previous_option.forward_scores[get_forward_orientation(previous, start)]
    expected = option.backward_estimate + previous_option.forward_estimate
    return previous.total + option.estimate + backward + forward - expected


@inlined_subroutine
def _estimate_jumps(covered: int, end: int, parameters: Any) -> float:
    """Estimate the score of the jumps that the mask `covered` still requires after bit `end`.

    The distortion is that of a jump to the first gap and then over the covered words (Moore & Quirk
    2007).
    """
    first_gap = count_trailing_ones(covered)
    covered >>= first_gap
    distortion = abs(first_gap - end) + count_set_bits(covered)
    gap_count = count_set_bits(~covered & covered >> 1)
    return parameters.gap_estimate * gap_count - parameters.distortion_weight * distortion


@subroutine
def collect_edges(
    hypotheses: np.ndarray,
    first_groups: np.ndarray,
    covered_count: int,
    options: np.ndarray,
    option_offsets: np.ndarray,
    phrases: np.ndarray,
    gap_scores: np.ndarray,
    parameters: Any,
    edges: np.ndarray,
    heap: np.ndarray,
) -> int:
    """Write the best edges into the stack `covered_count` to `edges`, and return their count.

    At most `pop_limit` edges are kept, because cube pruning cannot reach more. A phrase may not end
    more than `distortion_limit` words after the first gap, unless it starts there. The jump back
    to that gap is therefore always allowed.
    """
    word_count, max_phrase_length = phrases.shape
    limit, weight = parameters.distortion_limit, parameters.distortion_weight
    edge_count, threshold = 0, -np.inf
    for length in range(1, min(covered_count, max_phrase_length) + 1):
        span_mask = (1 << length) - 1
        group = first_groups[covered_count - length]
        while group != NO_HYPOTHESIS:
            best = hypotheses[group]
            origin = best.first_gap
            last_start = min(origin + max(limit - length, 0), word_count - length)
            for start in range(max(origin, best.end - limit), last_start + 1):
                phrase, end, offset = phrases[start, length - 1], start + length, start - origin
                distortion = abs(start - best.end)
                if phrase == NO_PHRASE or best.covered >> offset & span_mask or distortion > limit:
                    continue
                gap_start, following = start, best.covered >> offset
                while gap_start > origin and not best.covered >> gap_start - origin - 1 & 1:
                    gap_start -= 1
                gap_end = start + count_trailing_ones(~following) if following else word_count
                committed = count_trailing_ones(
                    (best.deferred & ~best.covered) >> gap_start - origin
                )
                other_gaps_score = best.gap_score
                other_gaps_score -= get_gap_score(gap_scores, gap_start, gap_end, committed)
                min_count, max_count = committed, min(committed, length - 1)
                if start > gap_start:
                    other_gaps_score += get_gap_score(gap_scores, gap_start, start, committed)
                    min_count, max_count = 0, length - 1
                jump_score = _estimate_jumps(
                    best.covered | span_mask << offset, end - origin, parameters
                )
                if covered_count == word_count:
                    jump_score = 0.0
                for commitment in range(max(1, min(max_phrase_length, gap_end - end))):
                    gap_score = get_gap_score(gap_scores, end, gap_end, commitment)
                    gap_score += other_gaps_score
                    if gap_score == -np.inf:
                        continue
                    future_score = gap_score + jump_score
                    score_change = future_score - best.future_score - weight * distortion
                    for count in range(min_count, max_count + 1):
                        option_start = option_offsets[phrase, count]
                        option_end = option_offsets[phrase, count + 1]
                        if option_start == option_end:
                            continue
                        priority = score_change + _estimate_option(
                            best, start, end, options, option_start
                        )
                        if priority <= threshold:
                            continue
                        if edge_count < parameters.pop_limit:
                            edge = edges[edge_count]
                            edge_count = push_item(heap, edge_count, -priority, edge_count)
                        else:
                            edge = edges[heap[0].value]
                            replace_top(heap, edge_count, -priority, heap[0].value)
                        if edge_count == parameters.pop_limit:
                            threshold = -heap[0].priority
                        edge.group, edge.start, edge.end = group, start, end
                        edge.option_start, edge.option_end = option_start, option_end
                        edge.commitment, edge.score_change = commitment, score_change
                        edge.future_score, edge.gap_score = future_score, gap_score
            group = best.next_group
    return edge_count


@subroutine
def collect_initial_edges(gap_scores: np.ndarray, edges: np.ndarray) -> int:
    """Write an edge for each possible count of unaligned words that start the sentence."""
    edge_count = 0
    for commitment in range(gap_scores.shape[2] - 1):
        score = gap_scores[0, SUFFIX, commitment]
        if score > -np.inf and edge_count < len(edges):
            edge = edges[edge_count]
            edge.group, edge.start, edge.end, edge.commitment = ROOT, 0, 0, commitment
            edge.option_start, edge.option_end = EMPTY_OPTION, EMPTY_OPTION + 1
            edge.score_change = edge.future_score = edge.gap_score = score
            edge_count += 1
    return edge_count
