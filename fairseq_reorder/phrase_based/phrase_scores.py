"""Estimates the translation probabilities and lexical weights of phrase pairs."""

import numpy as np

from fairseq_reorder.alignment.corpus import AlignedBlock
from fairseq_reorder.lm.ngram.counting import PairGroups, group_pairs
from fairseq_reorder.lm.ngram.estimation import compute_discounts, interpolate_counts
from fairseq_reorder.runtime.jit import kernel


def select_alignments(occurrences: np.ndarray, pairs: PairGroups) -> np.ndarray:
    """Return one occurrence of each pair, with the pair's most frequent word alignment."""
    members, offsets = pairs.members.arrays
    selected = np.empty(len(pairs.members), np.int32)
    _find_modes(occurrences["link_mask"][members], offsets, selected)
    return occurrences.take(members[selected])


@kernel
def _find_modes(masks: np.ndarray, offsets: np.ndarray, modes: np.ndarray) -> None:
    """Find the first index of each row's most frequent mask. Counted masks are set to 0."""
    for row in range(len(modes)):
        best_count = 0
        for start in range(offsets[row], offsets[row + 1]):
            mask, count = masks[start], 0
            if mask == 0:
                continue
            for index in range(start, offsets[row + 1]):
                if masks[index] == mask:
                    masks[index] = 0
                    count += 1
            if count > best_count:
                best_count = count
                modes[row] = start


def estimate_phrase_scores(
    corpus: AlignedBlock, pairs: PairGroups, examples: np.ndarray
) -> np.ndarray:
    """Return the four log scores of each pair, in the order of `PhrasePairs.scores`.

    The probabilities have Kneser-Ney smoothing (Foster et al. 2006). The lexical weights use the
    alignments of `examples`, which holds one occurrence of each pair.
    """
    counts = pairs.members.lengths
    discounts = compute_discounts(counts)
    scores = np.empty((len(counts), 4), np.float32)
    phrases = (pairs.first, pairs.second)
    for side, name in enumerate(("source", "target")):
        outcomes, contexts = phrases[side], phrases[1 - side]
        continuation = np.bincount(outcomes)[outcomes] / len(counts)
        probabilities, _ = interpolate_counts(
            contexts, counts, discounts, continuation, int(contexts.max()) + 1
        )
        scores[:, 2 * side] = np.log(probabilities)
        # A phrase pair contains all links of its words, so its weight is a product over a span.
        cumulative = np.cumulative_sum(_score_words(corpus, side), include_initial=True)
        starts, lengths = examples[f"{name}_start"], examples[f"{name}_length"]
        scores[:, 2 * side + 1] = cumulative[starts + lengths] - cumulative[starts]
    return scores


def _score_words(corpus: AlignedBlock, side: int) -> np.ndarray:
    """Return the log of the mean word translation probability of each token on `side` (0 or 1).

    The mean is over the words that the token is aligned to, or else over the null word.
    """
    rows = corpus.links.compute_row_indices()
    positions, other_positions = (
        corpus[k].offsets[rows] + corpus.links.values[:, k] for k in (side, 1 - side)
    )
    words, other_words = corpus[side].values, corpus[1 - side].values
    link_counts = np.bincount(positions, minlength=len(words))
    groups = group_pairs(other_words[other_positions], words[positions])
    # The other side's unaligned tokens count too, as translations to the null word.
    other_link_counts = np.bincount(other_positions, minlength=len(other_words))
    totals = np.bincount(other_words, np.maximum(other_link_counts, 1))
    link_probabilities = (groups.members.lengths / totals[groups.first])[groups.ids]
    probabilities = np.bincount(positions, link_probabilities, len(words))
    unaligned_words = words[link_counts == 0]
    null_counts = np.bincount(unaligned_words)[unaligned_words]
    probabilities[link_counts == 0] = null_counts / len(unaligned_words)
    return np.log(probabilities / np.maximum(link_counts, 1))
