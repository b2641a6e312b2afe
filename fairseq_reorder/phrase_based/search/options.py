"""Builds the translation options of a batch: their scores, estimates and operations."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fairseq_reorder.lm.ngram.model import NgramModel
from fairseq_reorder.phrase_based.features.feature_set import (
    PHRASE_FEATURES,
    REORDERING_FEATURES,
    FeatureSet,
)
from fairseq_reorder.phrase_based.features.ngrams import estimate_sequences
from fairseq_reorder.phrase_based.features.operations import ENTRY, NO_WORD, TAG_ROW_COUNT
from fairseq_reorder.phrase_based.orientations import ORIENTATIONS
from fairseq_reorder.phrase_based.search.phrase_pairs import BatchPairs
from fairseq_reorder.phrase_based.search.records import OPTION, OptionTable
from fairseq_reorder.streams import operations as op
from fairseq_reorder.streams.cepts import UNALIGNED, Cepts, extract_contiguous_cepts
from fairseq_reorder.streams.tags import BACKWARD, FORWARD, JUMP_BACK, JUMP_FORWARD, SWAP
from fairseq_reorder.text.ragged import Ragged, compute_offsets

_DIRECT_LEXICAL_WEIGHT = PHRASE_FEATURES[3]  # Of the target given the source.
_CONTEXT_DISCOUNT = 0.8  # An n-gram model's cost in context, relative to its cost without one.


class BatchOptions(NamedTuple):
    """The options of a batch. The fields after `deletion_estimates` have a row for each option."""

    table: OptionTable
    gap_estimate: float  # The OSMs' score of returning to one open gap and leaving it.
    deletion_estimates: np.ndarray  # For each token of the batch.
    target: Ragged
    links: Ragged
    features: dict[str, np.ndarray]  # The features that do not depend on the context.
    reordering_scores: np.ndarray


def select_pairs(
    pairs: BatchPairs, language_model: NgramModel, weights: Mapping[str, float], table_limit: int
) -> BatchPairs:
    """Keep each source phrase's `table_limit` best pairs, by phrase and language model scores."""
    target = pairs.block.target
    tokens = language_model.map_vocabulary(pairs.vocabulary)[target.values]
    estimates = np.empty(len(target))
    estimate_sequences(language_model.records, tokens, target.offsets, estimates)
    scores = _sum_weighted(_get_pair_features(pairs) | {"language_model": estimates}, weights)
    ranks = np.arange(len(scores)) - np.searchsorted(pairs.phrases, pairs.phrases)
    return pairs.take(np.sort(np.lexsort((-scores, pairs.phrases))[ranks < table_limit]))


def build_options(
    pairs: BatchPairs, feature_set: FeatureSet, weights: Mapping[str, float]
) -> BatchOptions:
    """Build an option from each of `pairs`."""
    source, target, links = pairs.block
    cepts = extract_contiguous_cepts(pairs.block, pairs.vocabulary)
    options = np.zeros(len(source), OPTION)
    is_unaligned = (cepts.source == UNALIGNED) & feature_set.uses_operations
    unaligned_bits = is_unaligned.astype(np.int64) << source.compute_positions().values
    options["unaligned"] = unaligned = np.diff(compute_offsets(unaligned_bits)[source.offsets])
    features = _get_pair_features(pairs)
    if "osm_deletions" in weights:
        features["osm_deletions"] = np.bitwise_count(unaligned)
    options["score"] = options["estimate"] = _sum_weighted(features, weights)
    _add_orientation_scores(options, pairs.reordering_scores, weights)

    sequences = _build_entry_sequences(pairs, cepts)
    first_pair_row = len(sequences) - len(source)  # Each earlier sequence has one entry.
    ngram_features = feature_set.ngram_features
    tokens = np.array(
        [feature.encode_entries(sequences, pairs.vocabulary) for feature in ngram_features.values()]
    )
    ngram_estimates, model_scores = np.zeros((2, len(sequences)))
    for name, model, model_tokens in zip(ngram_features, feature_set.automata, tokens, strict=True):
        estimate_sequences(model.records, model_tokens, sequences.offsets, model_scores)
        ngram_estimates += _CONTEXT_DISCOUNT * weights[name] * model_scores
    # A network predicts each target word given the source, as the direct lexical weight does. That
    # feature explains half of the variance of its scores, and the phrase probability only a sixth.
    neural_weight = sum(weights[name] for name in feature_set.neural_features)
    options["neural_estimate"] = neural_weight * features[_DIRECT_LEXICAL_WEIGHT]
    options["estimate"] += ngram_estimates[first_pair_row:] + options["neural_estimate"]
    symbols = np.empty((len(sequences.values), len(feature_set.neural_features), 2), np.int32)
    for network, feature in enumerate(feature_set.neural_features.values()):
        symbols[:, network] = feature.encode_entries(sequences, pairs.vocabulary)

    entries, rows = _select_entries(source, target, cepts)
    options["entry_start"] = first_pair_row + rows.offsets[:-1]
    options["entry_end"] = first_pair_row + rows.offsets[1:]
    entry_rows = np.concatenate([np.arange(first_pair_row), first_pair_row + rows.values])
    leading_counts = np.bitwise_count(unaligned ^ (unaligned + 1)) - 1
    column_count = pairs.span_phrases.shape[1] + 1
    list_indices = pairs.phrases * column_count + leading_counts
    order = np.lexsort((-options["estimate"], list_indices))
    option_offsets = np.searchsorted(
        list_indices[order], np.arange((pairs.phrases[-1] + 1) * column_count)
    )
    table = OptionTable(
        options[order],
        option_offsets.astype(np.int32).reshape(-1, column_count),
        np.concatenate([np.zeros(first_pair_row, ENTRY), entries]),
        np.ascontiguousarray(tokens[:, entry_rows]),
        symbols[entry_rows],
    )
    # An open gap is assumed to stay open for two more cepts.
    gap_estimate = 2 * weights.get("osm_open_gaps", 0.0)
    gap_estimate += ngram_estimates[[1 - JUMP_BACK, -JUMP_FORWARD]].sum()
    return BatchOptions(
        table,
        gap_estimate,
        ngram_estimates[TAG_ROW_COUNT + 1 : first_pair_row],
        target.take(order),
        links.take(order),
        {name: values[order] for name, values in features.items()},
        pairs.reordering_scores[order],
    )


def _get_pair_features(pairs: BatchPairs) -> dict[str, np.ndarray]:
    return dict(zip(PHRASE_FEATURES, pairs.scores.T, strict=True)) | {
        "word_penalty": -pairs.block.target.lengths,
        "phrase_penalty": pairs.block.source.lengths > 0,
        "unknown_words": pairs.is_unknown,
    }


def _sum_weighted(features: Mapping[str, np.ndarray], weights: Mapping[str, float]) -> np.ndarray:
    return np.sum([float(weights[name]) * values for name, values in features.items()], axis=0)


def _add_orientation_scores(
    options: np.ndarray, log_probabilities: np.ndarray, weights: Mapping[str, float]
) -> None:
    """Set the orientation scores of `options`, and add their expected values to the estimates."""
    scores = log_probabilities * [weights[name] for name in REORDERING_FEATURES]
    expected_scores = np.exp(log_probabilities) * scores
    count = len(ORIENTATIONS)
    for name, columns in ("backward", slice(count)), ("forward", slice(count, None)):
        options[f"{name}_scores"] = scores[:, columns]
        options[f"{name}_estimate"] = expected_scores[:, columns].sum(axis=1)
        options["estimate"] += options[f"{name}_estimate"]
    for bits in log_probabilities[:, count:].astype(np.float32).view(np.int32).T:
        options["forward_key"] = (options["forward_key"] + bits) * 0x2545F4914F6CDD1D


def _build_entry_sequences(pairs: BatchPairs, cepts: Cepts) -> Ragged:
    """Return a row for the sentence end, each tag, each token's deletion, and each phrase pair."""
    tags = -np.arange(TAG_ROW_COUNT + 1)
    tag_operations = np.where(np.isin(tags, (0, FORWARD, BACKWARD, SWAP)), op.ORIENTATION, op.MOVE)
    tags[0] = FORWARD  # A placeholder: each feature replaces the token of the sentence end.
    words = pairs.sentences.values
    operations = np.concatenate([tag_operations, np.full(len(words), op.SOURCE_ONLY)])
    entries = np.column_stack([operations, np.concatenate([tags, words])]).astype(np.int32)
    pair_sequences = op.build_operation_sequences(*pairs.block[:2], cepts)
    return Ragged.concatenate([Ragged(entries, np.arange(len(entries) + 1)), pair_sequences])


def _select_entries(source: Ragged, target: Ragged, cepts: Cepts) -> tuple[np.ndarray, Ragged]:
    """Return the `ENTRY` records of phrase pairs, and their indices in the pairs' sequences.

    Moves and source-only operations depend on the hypothesis, so they are left out. A cept's source
    words precede its target words, because they are part of the networks' context for them.
    """
    positioned = op.build_operation_sequences(source.compute_positions(), target, cepts)
    is_kept = ~np.isin(positioned.values[:, 0], (op.MOVE, op.ORIENTATION, op.SOURCE_ONLY))
    indices = Ragged(np.arange(len(is_kept)), positioned.offsets).filter_values(is_kept)
    operations, positions = positioned.values[indices.values].T
    groups = np.cumsum(np.isin(operations, (op.FIRST_TARGET, op.CONTINUE_CEPT, op.TARGET_ONLY)))
    entries = np.zeros(len(operations), ENTRY)
    entries["starts_cept"] = operations == op.FIRST_SOURCE
    entries["word"] = np.where(entries["starts_cept"], positions, NO_WORD)
    entries["word"][operations == op.CONTINUE_CEPT] = positions[operations == op.FURTHER_SOURCE]
    order = np.argsort(2 * groups + (operations <= op.FURTHER_TARGET), kind="stable")
    entries = entries[order]
    is_last = np.diff(groups, append=-1) != 0
    entries["ends_source"] = is_last & (operations != op.TARGET_ONLY)
    return entries, Ragged(indices.values[order], indices.offsets)
