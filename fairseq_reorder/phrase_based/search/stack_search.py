"""The stack search with cube pruning (Koehn et al. 2003; Huang & Chiang 2007).

Stack `n` holds hypotheses that cover `n` source words. It is filled in four steps:

1. `collect_edges` pairs groups of earlier hypotheses with the options of uncovered spans.
2. Cube pruning scores `pop_limit` of their combinations, the candidates.
3. The feed-forward models score the best `neural_limit` candidates, and the others are dropped.
4. Candidates with equal states are recombined, and the best `stack_size` states are kept.
"""

from typing import Any

import numpy as np

from fairseq_reorder.phrase_based.features.bits import combine_hash, count_trailing_ones
from fairseq_reorder.phrase_based.features.networks import Networks, score_symbols
from fairseq_reorder.phrase_based.features.ngrams import NgramModels, score_tokens
from fairseq_reorder.phrase_based.features.operations import generate_operations
from fairseq_reorder.phrase_based.features.reordering import (
    get_backward_orientation,
    get_forward_orientation,
    push_block,
)
from fairseq_reorder.phrase_based.search.containers import (
    push_item,
    remove_top,
)
from fairseq_reorder.phrase_based.search.edges import (
    collect_edges,
    collect_initial_edges,
    estimate_extension,
)
from fairseq_reorder.phrase_based.search.recombination import hash_group, recombine_candidates
from fairseq_reorder.phrase_based.search.records import (
    NO_HYPOTHESIS,
    ROOT,
    OptionTable,
    Sentence,
)
from fairseq_reorder.phrase_based.search.workspace import MAX_HYPOTHESIS_COUNT, Workspace
from fairseq_reorder.runtime.jit import inlined_subroutine, kernel, subroutine

# A queue item packs an edge, a hypothesis and an option's offset within the edge.
_INDEX_BITS = (MAX_HYPOTHESIS_COUNT - 1).bit_length()
_INDEX_MASK = (1 << _INDEX_BITS) - 1
# The share of a candidate's estimation error that is expected in its neighbors in the grid.
_ERROR_CORRELATION = 0.6
_ZERO: Any = np.int64(0)  # For a literal argument, numba would compile the callee twice.


@kernel
def search_stacks(
    sentence: Sentence,
    table: OptionTable,
    ngram_models: NgramModels,
    networks: Networks,
    weights: np.ndarray,
    parameters: Any,
    workspace: Workspace,
    first_groups: np.ndarray,
) -> int:
    """Build the search graph in `workspace.hypotheses`, and return the best complete hypothesis.

    `weights` are those of the sequence models. `first_groups` has an element for each stack.
    """
    hypotheses, first_index = workspace.hypotheses, np.int64(ROOT + 1)
    for covered_count in range(len(first_groups)):
        if covered_count:
            edge_count = collect_edges(
                hypotheses,
                first_groups,
                covered_count,
                table.options,
                table.option_offsets,
                sentence.phrases,
                sentence.gap_scores,
                parameters,
                workspace.edges,
                workspace.queue,
            )
        else:
            edge_count = collect_initial_edges(sentence.gap_scores, workspace.edges)
        count = _pop_candidates(
            sentence, table, ngram_models, weights, parameters, workspace, edge_count, first_index
        )
        first_index += count
        ranked = workspace.candidates
        if len(networks.layouts):
            count = _rescore_candidates(
                sentence, table, networks, weights, parameters.neural_limit, workspace, count
            )
            ranked = workspace.queue
        first_groups[covered_count] = recombine_candidates(
            hypotheses, ranked, count, parameters.stack_size, workspace.table
        )
    return first_groups[-1]


@inlined_subroutine
def _pop_candidates(
    sentence: Sentence,
    table: OptionTable,
    ngram_models: NgramModels,
    weights: np.ndarray,
    parameters: Any,
    workspace: Workspace,
    edge_count: int,
    first_index: int,
) -> int:
    """Create hypotheses from `first_index` on, in the heap `candidates`, and return their count."""
    hypotheses, edges, queue = workspace.hypotheses, workspace.edges, workspace.queue
    options, rows = table.options, workspace.rows
    queue_size = count = _ZERO
    for edge_index in range(edge_count):
        edge = edges[edge_index]
        priority = estimate_extension(hypotheses[edge.group], edge, options, edge.option_start)
        item = (edge_index << _INDEX_BITS | edge.group) << _INDEX_BITS
        queue_size = push_item(queue, queue_size, priority, item)
    while queue_size and count < parameters.pop_limit:
        item = queue[0].value
        queue_size = remove_top(queue, queue_size)
        edge, column = edges[item >> 2 * _INDEX_BITS], item & _INDEX_MASK
        predecessor, index = item >> _INDEX_BITS & _INDEX_MASK, first_index + count
        previous, hypothesis = hypotheses[predecessor], hypotheses[index]
        hypothesis.predecessor = predecessor
        hypothesis.option = option_index = edge.option_start + column
        option = options[option_index]
        _extend_coverage(previous, hypothesis, edge, len(sentence.phrases))
        row_count = generate_operations(
            previous, hypothesis, option, table.entries, sentence.first_word_row, rows
        )
        score = _score_reordering(hypotheses, hypothesis, options, parameters)
        for model in range(len(table.tokens)):
            workspace.model_scores[index, model], state = score_tokens(
                ngram_models.addresses[model],
                table.tokens[model],
                rows[:row_count],
                np.int64(workspace.ngram_states[predecessor, model]),
            )
            workspace.ngram_states[index, model] = state
            score += weights[model] * workspace.model_scores[index, model]
            hypothesis.key = combine_hash(hypothesis.key, state)
        hypothesis.score = previous.score + option.score + score
        hypothesis.total = hypothesis.score + edge.future_score + option.neural_estimate
        hypothesis.total += 0.0 if hypothesis.is_complete else option.forward_estimate
        hypothesis.total += _estimate_deferred_words(hypothesis, sentence.deletion_estimates)
        count = push_item(workspace.candidates, count, hypothesis.total, index)

        error = hypothesis.total - estimate_extension(previous, edge, options, option_index)
        error *= _ERROR_CORRELATION
        if option_index + 1 < edge.option_end:
            priority = estimate_extension(previous, edge, options, option_index + 1)
            queue_size = push_item(queue, queue_size, priority + error, item + 1)
        if not column and previous.next_in_group != NO_HYPOTHESIS:
            neighbor = previous.next_in_group
            priority = estimate_extension(hypotheses[neighbor], edge, options, option_index)
            item += neighbor - predecessor << _INDEX_BITS
            queue_size = push_item(queue, queue_size, priority + error, item)
    return count


@inlined_subroutine
def _rescore_candidates(
    sentence: Sentence,
    table: OptionTable,
    networks: Networks,
    weights: np.ndarray,
    limit: int,
    workspace: Workspace,
    candidate_count: int,
) -> int:
    """Move the best `limit` candidates to the heap `queue`, adding the networks' scores."""
    hypotheses, rows, count = workspace.hypotheses, workspace.rows, _ZERO
    while candidate_count and count < limit:
        index = workspace.candidates[0].value
        candidate_count = remove_top(workspace.candidates, candidate_count)
        hypothesis, context = hypotheses[index], workspace.contexts[index]
        previous, option = hypotheses[hypothesis.predecessor], table.options[hypothesis.option]
        row_count = generate_operations(
            previous, hypothesis, option, table.entries, sentence.first_word_row, rows
        )
        for column in range(len(context)):
            context[column] = workspace.contexts[hypothesis.predecessor, column]
        score = 0.0
        for network in range(len(networks.layouts)):
            model = len(table.tokens) + network
            workspace.model_scores[index, model] = score_symbols(
                networks,
                network,
                table.symbols,
                rows[:row_count],
                context,
                workspace.neural_cache,
                workspace.offsets,
            )
            score += weights[model] * workspace.model_scores[index, model]
        hypothesis.score += score
        hypothesis.total += score - option.neural_estimate
        for symbol in context:
            hypothesis.key = combine_hash(hypothesis.key, symbol)
        count = push_item(workspace.queue, count, hypothesis.total, index)
    return count


@subroutine
def _extend_coverage(previous: Any, hypothesis: Any, edge: Any, word_count: int) -> None:
    span_mask = (1 << edge.end - edge.start) - 1
    covered = previous.covered | span_mask << edge.start - previous.first_gap
    shift = count_trailing_ones(covered)
    hypothesis.covered, hypothesis.first_gap = covered >> shift, previous.first_gap + shift
    hypothesis.start, hypothesis.end, hypothesis.commitment = edge.start, edge.end, edge.commitment
    hypothesis.future_score, hypothesis.gap_score = edge.future_score, edge.gap_score
    hypothesis.is_complete = hypothesis.first_gap == word_count
    hypothesis.next_recombined = hypothesis.next_in_group = NO_HYPOTHESIS


@subroutine
def _score_reordering(
    hypotheses: np.ndarray, hypothesis: Any, options: np.ndarray, parameters: Any
) -> float:
    """Return the weighted distortion, orientation and gap scores, and hash their states."""
    previous, option = hypotheses[hypothesis.predecessor], options[hypothesis.option]
    hypothesis.distortion = abs(hypothesis.start - previous.end)
    hypothesis.backward_orientation = get_backward_orientation(
        previous, hypothesis.start, hypothesis.end
    )
    hypothesis.forward_orientation = get_forward_orientation(previous, hypothesis.start)
    push_block(hypotheses, hypothesis)
    key = combine_hash(hash_group(hypothesis), hypothesis.block_key)
    key = combine_hash(key, option.forward_key + hypothesis.start)
    cursor = parameters.tracks_cursor * hypothesis.cursor
    hypothesis.key = combine_hash(
        key, cursor << 32 | parameters.tracks_cept_start * hypothesis.cept_start
    )
    return (
        option.backward_scores[hypothesis.backward_orientation]
        + options[previous.option].forward_scores[hypothesis.forward_orientation]
        - parameters.distortion_weight * hypothesis.distortion
        + parameters.gap_weight * hypothesis.gap_count
        + parameters.open_gap_weight * hypothesis.open_gap_count
        + parameters.gap_width_weight * hypothesis.gap_width
    )


@inlined_subroutine
def _estimate_deferred_words(hypothesis: Any, deletion_estimates: np.ndarray) -> float:
    """Return the estimates of the pending words minus those of the words emitted in advance."""
    total, deferred = 0.0, hypothesis.deferred
    while deferred:
        bit = count_trailing_ones(~deferred)
        estimate = deletion_estimates[hypothesis.first_gap + bit]
        total += estimate if hypothesis.covered >> bit & 1 else -estimate
        deferred &= deferred - 1
    return total
