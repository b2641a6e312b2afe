"""The buffers in which one thread searches."""

from typing import NamedTuple

import numpy as np

from fairseq_reorder.phrase_based.features.networks import CACHE_SLOT, Networks
from fairseq_reorder.phrase_based.features.ngrams import NgramModels
from fairseq_reorder.phrase_based.features.reordering import NO_BLOCK
from fairseq_reorder.phrase_based.search.containers import HEAP_ITEM, create_table
from fairseq_reorder.phrase_based.search.records import (
    EDGE,
    HYPOTHESIS,
    NO_HYPOTHESIS,
    ROOT,
    OptionTable,
)

MAX_HYPOTHESIS_COUNT = 1 << 20
_CACHE_SIZE = 1 << 16
_MAX_GENERATED_ROW_COUNT = 256  # The tags and the source-only operations of one phrase.


class Workspace(NamedTuple):
    """The buffers of one thread. The first four have a row for each hypothesis."""

    hypotheses: np.ndarray
    model_scores: np.ndarray  # The last phrase's score under each n-gram model, then each network.
    ngram_states: np.ndarray
    contexts: np.ndarray  # The networks' context symbols.
    edges: np.ndarray
    queue: np.ndarray
    candidates: np.ndarray
    table: np.ndarray
    rows: np.ndarray
    neural_cache: np.ndarray
    offsets: np.ndarray


def create_workspace(
    table: OptionTable, ngram_models: NgramModels, networks: Networks, pop_limit: int
) -> Workspace:
    """Allocate a workspace. Its rows use memory only once a search reaches them."""
    ngram_count = len(ngram_models.initial_states)
    max_entry_count = (table.options["entry_end"] - table.options["entry_start"]).max()
    workspace = Workspace(
        np.zeros(MAX_HYPOTHESIS_COUNT, HYPOTHESIS),
        np.zeros((MAX_HYPOTHESIS_COUNT, ngram_count + len(networks.layouts)), np.float32),
        np.zeros((MAX_HYPOTHESIS_COUNT, ngram_count), np.int32),
        np.zeros((MAX_HYPOTHESIS_COUNT, networks.context_width), np.int32),
        np.empty(pop_limit, EDGE),
        np.empty(2 * pop_limit + 1, HEAP_ITEM),
        np.empty(pop_limit, HEAP_ITEM),
        create_table(2 * pop_limit),
        np.empty(max_entry_count + _MAX_GENERATED_ROW_COUNT, np.int32),
        np.zeros(_CACHE_SIZE, CACHE_SLOT),
        np.empty(networks.context_width, np.int64),
    )
    root = workspace.hypotheses[ROOT]
    root["block_below"], root["next_in_group"] = NO_BLOCK, NO_HYPOTHESIS
    workspace.ngram_states[ROOT] = ngram_models.initial_states
    return workspace
