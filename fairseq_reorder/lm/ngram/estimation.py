"""Estimates interpolated modified Kneser-Ney models (Chen & Goodman 1998; Heafield et al. 2013)."""

from collections.abc import Iterator

import numpy as np

from fairseq_reorder.errors import InputError
from fairseq_reorder.lm.ngram.automaton import (
    END_TOKEN,
    SPECIAL_TOKENS,
    START_TOKEN,
    NgramTrie,
    compile_automaton,
)
from fairseq_reorder.lm.ngram.counting import NgramCounts, add_boundaries, count_ngrams
from fairseq_reorder.lm.ngram.model import NgramModel
from fairseq_reorder.text.ragged import Ragged, compute_offsets
from fairseq_reorder.text.vocabulary import Vocabulary

MAX_ORDER = 16
_FALLBACK_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)


def train_ngram_model(
    sentences: Ragged, vocabulary: Vocabulary, order: int = 5, *, prune_order: int | None = None
) -> NgramModel:
    """Estimate a model of `sentences`, whose values are ids of `vocabulary`.

    N-grams of order `prune_order` or above that occur once are dropped. Raises `InputError` if
    there is no sentence or an order is out of range.
    """
    if not 1 <= order <= MAX_ORDER:
        raise InputError(f"the n-gram order must be between 1 and {MAX_ORDER}, got {order}")
    if prune_order is not None and prune_order < 2:
        raise InputError(f"prune_order must be at least 2, got {prune_order}")
    if not len(sentences):
        raise InputError("cannot train an n-gram model without sentences")
    word_ids, model_vocabulary = compact_vocabulary(sentences, vocabulary)
    tokens = Ragged(word_ids.values + len(SPECIAL_TOKENS), word_ids.offsets)
    levels = count_ngrams(
        add_boundaries(tokens, START_TOKEN, END_TOKEN),
        len(SPECIAL_TOKENS) + len(model_vocabulary),
        order,
    )
    trie = _estimate_trie(levels, prune_order or order + 1)
    return NgramModel(compile_automaton(trie), model_vocabulary, order)


def compact_vocabulary(sentences: Ragged, vocabulary: Vocabulary) -> tuple[Ragged, Vocabulary]:
    """Encode `sentences` with a new vocabulary of only their words, the most frequent first."""
    counts = np.bincount(sentences.values, minlength=len(vocabulary))
    old_ids = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].astype(np.int32)
    new_ids = np.empty(len(vocabulary), np.int32)
    new_ids[old_ids] = np.arange(len(old_ids))
    words = vocabulary.decode(Ragged(old_ids, np.array([0, len(old_ids)]))).decode()
    return Ragged(new_ids[sentences.values], sentences.offsets), Vocabulary([words])


def compute_discounts(counts: np.ndarray) -> np.ndarray:
    """Return the amount to subtract from each of `counts`.

    The three discounts come from the counts of counts. They are 0.5, 1 and 1.5 if those give no
    valid estimate, as with a small corpus or a vocabulary of tags.
    """
    frequencies = np.bincount(np.minimum(counts, 5), minlength=6)
    discounts = np.array(_FALLBACK_DISCOUNTS)
    if frequencies[1:4].all():
        ratio = frequencies[1] / (frequencies[1] + 2 * frequencies[2])
        estimates = [k - (k + 1) * ratio * frequencies[k + 1] / frequencies[k] for k in (1, 2, 3)]
        if min(estimates) > 0:
            discounts[1:] = estimates
    return discounts[np.minimum(counts, 3)]


def interpolate_counts(
    contexts: np.ndarray,
    counts: np.ndarray,
    discounts: np.ndarray,
    lower_probabilities: np.ndarray,
    context_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the probability of each event given its context, and each context's backoff weight.

    The discounted mass of a context is distributed according to `lower_probabilities`.
    """
    totals = np.bincount(contexts, counts, context_count)
    masses = np.bincount(contexts, discounts, context_count)
    probabilities = (counts - discounts + masses[contexts] * lower_probabilities) / totals[contexts]
    return probabilities, np.divide(masses, totals, out=np.ones(context_count), where=totals > 0)


def _adjust_counts(levels: Iterator[NgramCounts]) -> Iterator[tuple[NgramCounts, np.ndarray]]:
    """Yield each level with its Kneser-Ney counts: the numbers of distinct left extensions."""
    level = next(levels)
    level.counts[START_TOKEN] = 0
    for next_level in levels:
        extension_counts = np.bincount(next_level.suffixes, minlength=len(level.counts))
        # Only an n-gram that starts with <s> has no left extension. It keeps its count.
        yield level, np.where(extension_counts > 0, extension_counts, level.counts)
        level = next_level
    yield level, level.counts


def _estimate_trie(levels: Iterator[NgramCounts], prune_order: int) -> NgramTrie:
    root = np.zeros(1, np.int32)
    prefixes, suffixes, tokens = [root], [root], [root]
    log_probabilities = [np.zeros(1, np.float32)]
    backoffs = []
    # These describe all n-grams of the previous order, including the pruned ones.
    nodes, is_kept, probabilities = root, np.ones(1, np.bool_), np.ones(1)
    for order, (level, counts) in enumerate(_adjust_counts(levels), 1):
        if order == 1:
            probabilities /= len(counts) - 1  # Uniform over all tokens except <s>.
        is_pruned = (level.counts == 1) & (order >= prune_order)
        discounts = np.where(is_pruned, counts, compute_discounts(counts))
        probabilities, weights = interpolate_counts(
            level.prefixes, counts, discounts, probabilities[level.suffixes], len(nodes)
        )
        backoffs.append(np.log(weights[is_kept]).astype(np.float32))
        is_kept = ~is_pruned
        prefixes.append(nodes[level.prefixes[is_kept]])
        suffixes.append(nodes[level.suffixes[is_kept]])
        nodes = (compute_offsets(is_kept)[:-1] + sum(map(len, tokens))).astype(np.int32)
        tokens.append(level.tokens[is_kept])
        log_probabilities.append(np.log(probabilities[is_kept]).astype(np.float32))
    backoffs.append(np.zeros(len(tokens[-1]), np.float32))
    log_probabilities[1][START_TOKEN] = 0
    columns: list[list] = [prefixes, suffixes, tokens, log_probabilities, backoffs]
    return NgramTrie(*map(np.concatenate, columns))
