"""Trains both alignment directions jointly by expectation maximization (EM).

This is alignment by agreement (Liang, Taskar and Klein 2006). The batches depend only on the corpus
and their results are summed in order, so the model is independent of the thread count.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fairseq_reorder.alignment.hmm.batching import STEMS, WORDS, Batch
from fairseq_reorder.alignment.hmm.forward_backward import BOUNDARY_CLASS
from fairseq_reorder.alignment.hmm.link_weights import LinkWeighting
from fairseq_reorder.alignment.hmm.model import (
    MAX_JUMP_DISTANCE,
    Expectations,
    FormParameters,
    HmmModel,
    compute_expectations,
)
from fairseq_reorder.alignment.hmm.translation_table import (
    ExpectedCounts,
    argsort_stable,
    estimate_table,
)
from fairseq_reorder.text.ragged import Ragged, compute_offsets


class _Iteration(NamedTuple):
    weighting: LinkWeighting
    use_jumps: bool
    trained_levels: tuple[int, ...]


_build_weighting = LinkWeighting.with_stochastic_rounding
# The agreement weight starts at 0: early posteriors are flat, so their product would give almost
# no expected counts.
_MODEL_1 = _build_weighting(agreement_weight=0.0, min_weight=0.06, noise_factor=0.9)
_FIRST_HMM = _build_weighting(agreement_weight=0.5, min_weight=0.04, noise_factor=0.5)
_FINAL_HMM = _build_weighting(agreement_weight=0.8, min_weight=0.03, noise_factor=0.4)
EM_ITERATIONS = (
    _Iteration(_MODEL_1, use_jumps=False, trained_levels=(STEMS,)),
    _Iteration(_MODEL_1, use_jumps=False, trained_levels=(STEMS,)),
    _Iteration(_FIRST_HMM, use_jumps=True, trained_levels=(STEMS,)),
    _Iteration(_FINAL_HMM, use_jumps=True, trained_levels=(STEMS, WORDS)),
    _Iteration(_FINAL_HMM, use_jumps=True, trained_levels=(STEMS, WORDS)),
)

_LEXICALIZED_JUMP_WORD_COUNT = 400
_JUMP_FLOOR = 3e-4
_UNALIGNED_SCORE = 0.18
_LINK_COUNT_WEIGHT = 0.6  # Weight of link counts against token counts in a form's probability.

# The priors are pseudo-counts.
_FORM_PRIORS = (2.0, 8.0)  # For stems and for words.
_JUMP_PRIOR = 200.0
_UNALIGNED_PRIOR = 2.0


class _CorpusForms(NamedTuple):
    """The corpus as stem ids or as word ids."""

    ids: tuple[np.ndarray, ...]  # Of each source and each target token.
    counts: np.ndarray  # (2, forms + 1)
    source_tokens: Ragged  # A row for each form.
    prior: float

    @classmethod
    def from_batches(cls, batches: list[Batch], level_index: int, size: int) -> _CorpusForms:
        ids = tuple(
            np.concatenate([batch.ids[side][level_index] for batch in batches]) for side in (0, 1)
        )
        counts = np.stack([np.bincount(tokens, minlength=size + 1) for tokens in ids])
        source_tokens = Ragged(argsort_stable(ids[0]), compute_offsets(counts[0, :-1]))
        return cls(ids, counts, source_tokens, _FORM_PRIORS[level_index])


def train_model(
    batches: list[Batch],
    sizes: tuple[int, int],
    map_tasks: Callable,
    advance: Callable[[float], None],
) -> HmmModel:
    """Train a model on `batches`.

    `sizes` are the stem and word vocabulary sizes. `map_tasks` is an order-preserving parallel
    `map`. `advance` is called after each batch of each iteration.
    """
    corpus = [
        _CorpusForms.from_batches(batches, level_index, sizes[level_index])
        for level_index in (STEMS, WORDS)
    ]
    model = _initialize_model(batches, corpus, map_tasks)
    for iteration in EM_ITERATIONS:
        model = _run_iteration(model, iteration, batches, corpus, map_tasks, advance)
    return model


def _initialize_model(
    batches: list[Batch], corpus: list[_CorpusForms], map_tasks: Callable
) -> HmmModel:
    """Initialize the model from the co-occurrence counts of stems."""
    source_lengths, target_lengths = (
        np.concatenate([np.diff(batch.offsets[side]) for batch in batches]) for side in (0, 1)
    )
    expected_counts = ExpectedCounts(
        starts=np.repeat(compute_offsets(target_lengths)[:-1], source_lengths),
        sizes=np.repeat(target_lengths.astype(np.int16), source_lengths),
        targets=corpus[STEMS].ids[1],
        weights=np.repeat(
            np.maximum(source_lengths * target_lengths, 1).astype(np.float32) ** -0.5,
            target_lengths,
        ),
    )
    stems = _estimate_level(expected_counts, corpus[STEMS], corpus[STEMS].counts, map_tasks)
    classes = np.full(corpus[WORDS].counts.shape, BOUNDARY_CLASS + 1, np.int32)
    for side, counts in enumerate(corpus[WORDS].counts):
        frequent = np.argsort(-counts[:-1], kind="stable")[:_LEXICALIZED_JUMP_WORD_COUNT]
        classes[side, frequent] += 1 + np.arange(len(frequent))
    jumps = np.ones((2, classes.max() + 1, 2 * MAX_JUMP_DISTANCE + 1), np.float32)
    return HmmModel((stems,), np.full(classes.shape, _UNALIGNED_SCORE, np.float32), classes, jumps)


def _run_iteration(
    model: HmmModel,
    iteration: _Iteration,
    batches: list[Batch],
    corpus: list[_CorpusForms],
    map_tasks: Callable,
    advance: Callable[[float], None],
) -> HmmModel:
    def process_batch(batch: Batch) -> Expectations:
        jumps = iteration.use_jumps
        return compute_expectations(
            model, batch, iteration.weighting, use_jumps=jumps, count_jumps=jumps
        )

    # A bytearray grows in place, whereas concatenating arrays would need a second copy.
    sizes, weights = bytearray(), bytearray()
    targets = {level_index: bytearray() for level_index in iteration.trained_levels}
    link_count_buffers = bytearray(), bytearray()
    jump_counts = np.zeros(model.jumps.shape)
    for batch, expectations in zip(batches, map_tasks(process_batch, batches), strict=True):
        sizes += expectations.links.counts.data
        weights += expectations.links.weights.data
        for level_index in iteration.trained_levels:
            targets[level_index] += batch.ids[1][level_index].take(expectations.links.targets).data
        for side in (0, 1):
            link_count_buffers[side].extend(expectations.link_counts[side].data)
        if iteration.use_jumps:
            jump_counts += expectations.jump_counts
        advance(1)
    link_counts = [np.frombuffer(side, np.float32) for side in link_count_buffers]
    counts = np.frombuffer(sizes, np.int16)
    starts = compute_offsets(counts)[:-1]

    def sum_link_counts(level_index: int) -> np.ndarray:
        forms, size = corpus[level_index].ids, corpus[level_index].counts.shape[1]
        return np.stack([np.bincount(forms[side], link_counts[side], size) for side in (0, 1)])

    levels = []
    for level_index in iteration.trained_levels:
        forms = np.frombuffer(targets[level_index], np.int32)
        expected_counts = ExpectedCounts(starts, counts, forms, np.frombuffer(weights, np.float32))
        levels.append(
            _estimate_level(
                expected_counts, corpus[level_index], sum_link_counts(level_index), map_tasks
            )
        )
    unaligned_scores = _estimate_unaligned_scores(corpus[WORDS].counts, sum_link_counts(WORDS))
    jumps = _estimate_jumps(jump_counts) if iteration.use_jumps else model.jumps
    return HmmModel(tuple(levels), unaligned_scores, model.classes, jumps)


def _estimate_level(
    expected_counts: ExpectedCounts,
    forms: _CorpusForms,
    aligned_counts: np.ndarray,
    map_tasks: Callable,
) -> FormParameters:
    tokens = forms.counts.sum(axis=1, keepdims=True) + 1
    scaled_link_counts = aligned_counts * tokens / (aligned_counts.sum(axis=1, keepdims=True) + 1)
    mass = _LINK_COUNT_WEIGHT * scaled_link_counts + (1 - _LINK_COUNT_WEIGHT) * forms.counts
    smoothed = mass + forms.prior
    scales = (np.sqrt(tokens.mean()) / smoothed).astype(np.float32)
    table = estimate_table(expected_counts, forms.source_tokens, scales, map_tasks)
    # Identical source and target forms get one additional pseudo-count.
    return FormParameters(table, (mass / smoothed).astype(np.float32), scales[0] * scales[1])


def _estimate_unaligned_scores(counts: np.ndarray, aligned_counts: np.ndarray) -> np.ndarray:
    """Estimate each word's unaligned rate, relative to the mean rate of its language."""
    unaligned_counts = np.maximum(counts - aligned_counts, 0)
    mean_rate = (unaligned_counts.sum(axis=1, keepdims=True) + 1) / (
        counts.sum(axis=1, keepdims=True) + 1
    )
    rates = (unaligned_counts + _UNALIGNED_PRIOR * mean_rate) / (counts + _UNALIGNED_PRIOR)
    return (_UNALIGNED_SCORE * rates / mean_rate + 1e-4).astype(np.float32)


def _estimate_jumps(counts: np.ndarray) -> np.ndarray:
    pooled = counts.sum(axis=1, keepdims=True) + 0.1
    smoothed = counts + _JUMP_PRIOR * pooled / pooled.sum(axis=2, keepdims=True)
    return (smoothed / smoothed.sum(axis=2, keepdims=True) + _JUMP_FLOOR).astype(np.float32)
