"""Extracts the best distinct translations from the search graph.

An A* search runs from the complete hypotheses back to the root. Its heuristic, the score of the
best hypothesis of each state, is exact. Paths that reach a state with the same target suffix are
merged, so the many derivations of one translation are not enumerated.
"""

import numpy as np

from fairseq_reorder.phrase_based.features.bits import combine_hash
from fairseq_reorder.phrase_based.search.containers import (
    EMPTY,
    HEAP_ITEM,
    clear_table,
    create_table,
    exchange_value,
    push_item,
    remove_top,
)
from fairseq_reorder.phrase_based.search.records import NO_HYPOTHESIS, ROOT
from fairseq_reorder.runtime.jit import kernel
from fairseq_reorder.text.ragged import Ragged

# One step of a path, linked to the step that follows it in the translation.
_STEP = np.dtype(
    [("hypothesis", np.int32), ("successor", np.int32), ("suffix_key", np.int64)], align=True
)
_NO_STEP = -1
_INITIAL_STEPS_PER_WORD, _MAX_STEP_COUNT = 4, 1 << 21


def extract_paths(
    hypotheses: np.ndarray, goal: int, targets: Ragged, word_count: int, nbest_size: int
) -> Ragged:
    """Return the hypothesis indices of up to `nbest_size` paths with distinct words, best first.

    `goal` is the best complete hypothesis, and `targets` has the words of each option. The list
    ends early if it needs more than `_MAX_STEP_COUNT` steps.
    """
    path_length = word_count + 1
    max_path_count = max(1, min(nbest_size, _MAX_STEP_COUNT // path_length))
    paths = np.empty(max_path_count * path_length, np.int32)
    offsets = np.zeros(max_path_count + 1, np.int64)
    step_count = min(_MAX_STEP_COUNT, _INITIAL_STEPS_PER_WORD * len(paths))
    while True:
        buffers = np.empty(step_count, _STEP), np.empty(step_count, HEAP_ITEM)
        path_count, is_exhausted = _search_paths(
            hypotheses, goal, *targets.arrays, *buffers, create_table(step_count), paths, offsets
        )
        if not is_exhausted or step_count == _MAX_STEP_COUNT:
            return Ragged(paths[: offsets[path_count]], offsets[: path_count + 1])
        step_count = min(_MAX_STEP_COUNT, 4 * step_count)


@kernel
def _search_paths(
    hypotheses: np.ndarray,
    goal: int,
    words: np.ndarray,
    word_offsets: np.ndarray,
    steps: np.ndarray,
    queue: np.ndarray,
    visited: np.ndarray,
    paths: np.ndarray,
    offsets: np.ndarray,
) -> tuple[int, bool]:
    """Fill `paths` and `offsets`. Return the path count, and whether `steps` was too short."""
    clear_table(visited)
    steps[0].hypothesis, steps[0].successor, steps[0].suffix_key = goal, _NO_STEP, 0
    step_count, path_count = 1, 0
    queue_size = push_item(queue, step_count - 1, hypotheses[goal].score, step_count - 1)
    while queue_size and path_count + 1 < len(offsets):
        score, step = queue[0].priority, queue[0].value
        queue_size = remove_top(queue, queue_size)
        while True:
            if step_count + 2 > len(steps):
                return path_count, True
            hypothesis, key = hypotheses[steps[step].hypothesis], steps[step].suffix_key
            if hypothesis.next_recombined != NO_HYPOTHESIS:
                steps[step_count] = steps[step]
                steps[step_count].hypothesis = hypothesis.next_recombined
                loss = hypothesis.score - hypotheses[hypothesis.next_recombined].score
                queue_size = push_item(queue, queue_size, score - loss, step_count)
                step_count += 1
            option = hypothesis.option
            for index in range(word_offsets[option + 1] - 1, word_offsets[option] - 1, -1):
                key = combine_hash(key, words[index])
            if exchange_value(visited, combine_hash(key, hypothesis.predecessor), step) != EMPTY:
                break
            if hypothesis.predecessor == ROOT:
                end = offsets[path_count]
                while step != _NO_STEP:
                    paths[end], step = steps[step].hypothesis, steps[step].successor
                    end += 1
                path_count += 1
                offsets[path_count] = end
                break
            steps[step_count].hypothesis = hypothesis.predecessor
            steps[step_count].successor, steps[step_count].suffix_key = step, key
            step = step_count
            step_count += 1
    return path_count, False
