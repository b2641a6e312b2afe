"""The parameters of the HMM alignment model, and its expectation step."""

from typing import NamedTuple

import numpy as np

from fairseq_reorder.alignment.hmm import forward_backward, link_weights
from fairseq_reorder.alignment.hmm.batching import STEMS, WORDS, Batch
from fairseq_reorder.alignment.hmm.translation_table import (
    FormTokens,
    TranslationTable,
    interpolate_scores,
)
from fairseq_reorder.runtime.simd import VECTOR_WIDTH
from fairseq_reorder.text.ragged import compute_offsets

MAX_JUMP_DISTANCE = 48  # Longer jumps share the weight of this distance.


class FormParameters(NamedTuple):
    """The parameters for stems or for words. The last column is for out-of-vocabulary forms."""

    table: TranslationTable
    interpolation_weights: np.ndarray  # float32, (2, forms + 1), for the source and the target
    match_scores: np.ndarray  # float32, (forms + 1,): the bonus for a link between equal forms


class HmmModel(NamedTuple):
    """The parameters of both alignment directions."""

    levels: tuple[FormParameters, ...]  # For stems, and for words in the later EM iterations.
    unaligned_scores: np.ndarray  # float32, (2, words + 1)
    classes: np.ndarray  # int32, (2, words + 1)
    jumps: np.ndarray  # float32, (2, classes, 2 * MAX_JUMP_DISTANCE + 1)


class Expectations(NamedTuple):
    """The expected counts of one batch."""

    links: link_weights.WeightedLinks
    link_counts: tuple[np.ndarray, np.ndarray]  # For each source and each target token.
    jump_counts: np.ndarray  # Shaped like `HmmModel.jumps`.


def compute_expectations(
    model: HmmModel,
    batch: Batch,
    weighting: link_weights.LinkWeighting,
    *,
    use_jumps: bool = True,
    count_jumps: bool = False,
) -> Expectations:
    """Compute the link weights and expected counts of `batch`.

    Without `use_jumps`, the posteriors are those of IBM Model 1. `count_jumps` also accumulates the
    expected jump counts.
    """
    max_length = max(np.diff(offsets).max(initial=0) for offsets in batch.offsets)
    max_distance = max(max_length + VECTOR_WIDTH, MAX_JUMP_DISTANCE) + 1
    jumps = model.jumps.take(
        np.arange(-max_distance, max_distance) + MAX_JUMP_DISTANCE, axis=2, mode="clip"
    )
    counts = np.zeros(jumps.shape, np.float32)
    source, target = (
        forward_backward.SideArrays(
            batch.offsets[side],
            model.classes[side].take(batch.ids[side][WORDS], mode="clip"),
            model.unaligned_scores[side].take(batch.ids[side][WORDS], mode="clip"),
            jumps[side],
            counts[side],
            np.zeros(batch.offsets[side][-1], np.float32),
        )
        for side in range(2)
    )
    scores = _score_cells(model, batch)
    links = link_weights.compute_link_weights(
        scores, source, target, weighting, use_jumps=use_jumps, count_jumps=count_jumps
    )
    jump_counts = counts[
        :, :, max_distance - MAX_JUMP_DISTANCE : max_distance + MAX_JUMP_DISTANCE + 1
    ]
    return Expectations(links, (source.link_counts, target.link_counts), jump_counts)


def _score_cells(model: HmmModel, batch: Batch) -> np.ndarray:
    """Return each pair's (source words, target words) scores, backing off to stems."""
    source_lengths, target_lengths = map(np.diff, batch.offsets)
    row_widths = np.repeat(target_lengths, source_lengths)
    cell_offsets = compute_offsets(row_widths)
    rows = np.column_stack(
        [cell_offsets[:-1], np.repeat(batch.offsets[1][:-1], source_lengths), row_widths]
    )
    scores = np.ones(cell_offsets[-1], np.float32)
    for level_index, level in zip((STEMS, WORDS), model.levels, strict=False):
        source, target = (
            FormTokens(ids[level_index], interpolation_weights.take(ids[level_index], mode="clip"))
            for ids, interpolation_weights in zip(
                batch.ids, level.interpolation_weights, strict=True
            )
        )
        max_form_id = max(
            len(level.match_scores), source.ids.max(initial=0), target.ids.max(initial=0)
        )
        match_scores = level.match_scores.take(source.ids, mode="clip")
        dense_row = np.zeros(max_form_id + 1, np.float32)
        interpolate_scores(
            level.table, source, target, match_scores, batch.order, rows, dense_row, scores
        )
    return scores if batch.priors is None else scores * batch.priors
