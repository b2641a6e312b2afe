"""Computes hypothesis features: decoder scores, length and reordering model scores."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from fairseq_reorder.alignment.aligner import Aligner
from fairseq_reorder.alignment.corpus import AlignedBlock
from fairseq_reorder.alignment.links import parse_links
from fairseq_reorder.errors import InputError
from fairseq_reorder.lm.hypotheses import Hypothesis
from fairseq_reorder.lm.model import ReorderingModel, encode_pairs, sum_by_pair
from fairseq_reorder.lm.symbols import UNKNOWN_TARGET
from fairseq_reorder.text.ragged import Ragged, compute_offsets

SCORE = "score"
Features = dict[str, np.ndarray]  # Maps a feature name to one value per hypothesis.


def collect_decoder_features(hypotheses: Sequence[Hypothesis]) -> Features:
    """Return the decoder's total score and named features. A missing feature has the value 0."""
    names = dict.fromkeys(name for hypothesis in hypotheses for name in hypothesis.features)
    named_features = {
        name: np.array([hypothesis.features.get(name, 0.0) for hypothesis in hypotheses])
        for name in names
    }
    return {SCORE: np.array([hypothesis.score for hypothesis in hypotheses])} | named_features


def compute_rescoring_features(
    sources: Sequence[str],
    hypotheses: Sequence[Hypothesis],
    models: Sequence[ReorderingModel],
    aligner: Aligner | None,
    threads: int | None,
) -> Features:
    """Compute the length, unaligned word counts and model scores of `hypotheses`.

    `sources` has one sentence for each hypothesis. Without `models`, only the length is computed.
    Raises `InputError` if a hypothesis has no word alignments and `aligner` is None.
    """
    targets = [hypothesis.tokens for hypothesis in hypotheses]
    if not models:
        return {"length": np.array([len(target.split()) for target in targets], float)}
    links = _get_alignments(sources, hypotheses, aligner, threads)
    block, vocabulary = encode_pairs(sources, targets, links)
    features = {"length": block.target.lengths.astype(float)} | dict(_count_unaligned_words(block))
    name_counts: Counter[str] = Counter()
    for model in models:
        name_counts[name := model.settings.name] += 1
        name += str(name_counts[name] - 1)
        examples = model.build_examples(block, vocabulary)
        features[name] = sum_by_pair(examples, model.score_examples(examples, normalized=False))
        # Out-of-vocabulary words share one symbol, which overestimates their probability.
        features[f"{name}-unknown"] = sum_by_pair(examples, examples.target_ids == UNKNOWN_TARGET)
    return features


def _get_alignments(
    sources: Sequence[str],
    hypotheses: Sequence[Hypothesis],
    aligner: Aligner | None,
    threads: int | None,
) -> Ragged:
    given_links = parse_links([hypothesis.links or "" for hypothesis in hypotheses])
    if aligner is None:
        if any(hypothesis.links is None and hypothesis.tokens.strip() for hypothesis in hypotheses):
            raise InputError(
                "the hypotheses have no word alignments. Pass --aligner, or run Moses with "
                "-print-alignment-info-in-n-best."
            )
        return given_links
    unaligned_rows = np.flatnonzero(given_links.lengths == 0).tolist()
    pairs = (
        [sources[row] for row in unaligned_rows],
        [hypotheses[row].tokens for row in unaligned_rows],
    )
    aligner.check_language_direction(*(side[:: len(unaligned_rows) // 200 + 1] for side in pairs))
    rows = np.arange(len(given_links))
    rows[unaligned_rows] = len(given_links) + np.arange(len(unaligned_rows))
    return Ragged.concatenate([given_links, aligner.align(*pairs, threads=threads)]).take(rows)


def _count_unaligned_words(block: AlignedBlock) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the unaligned word counts of each side, under their stored feature names.

    No model predicts the words of its input side, so omitting them would otherwise have no cost.
    """
    pair_indices = block.links.compute_row_indices()
    for column, (name, side) in enumerate([("source", block.source), ("target", block.target)]):
        is_unaligned = np.ones(len(side.values), np.bool_)
        is_unaligned[side.offsets[pair_indices] + block.links.values[:, column]] = False
        yield f"unlinked-{name}", np.diff(compute_offsets(is_unaligned)[side.offsets]).astype(float)
