"""Maps words to classes, and learns classes by exchange clustering (Martin et al. 1998)."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fairseq_reorder.errors import InputError
from fairseq_reorder.lm.ngram.counting import add_boundaries, group_pairs
from fairseq_reorder.lm.ngram.estimation import compact_vocabulary
from fairseq_reorder.lm.ngram.storage import check_indices, pack_vocabulary, unpack_vocabulary
from fairseq_reorder.runtime.jit import inlined_subroutine, kernel
from fairseq_reorder.text.ragged import Ragged, compute_offsets
from fairseq_reorder.text.vocabulary import Vocabulary

MAX_CLASS_COUNT = 1000
_MAX_EPOCHS = 20
_MIN_GAIN_PER_TOKEN = 1e-3  # Clustering stops when an epoch gains less log-likelihood.
_XLOGX_TABLE_SIZE = 1 << 15


@dataclass(frozen=True, eq=False)
class WordClasses:
    """Assigns one label, a tag or a class number, to every word."""

    words: Vocabulary
    labels: Vocabulary
    label_ids: np.ndarray  # One per word, and a last one for unseen words.

    @classmethod
    def from_assignments(
        cls, words: Vocabulary, labels: Vocabulary, label_ids: np.ndarray, counts: np.ndarray
    ) -> WordClasses:
        """Give unseen words the most common label among the words with the lowest `counts`."""
        default_id = np.bincount(label_ids[counts == counts.min()]).argmax()
        return cls(words, labels, np.append(label_ids, default_id).astype(np.int32))

    def map_vocabulary(self, vocabulary: Vocabulary) -> np.ndarray:
        """Return the label id of each word of `vocabulary`."""
        # UNKNOWN_ID is -1, which selects the last label id.
        return self.label_ids[self.words.encode(vocabulary.get_words(), grow=False).values]

    def to_arrays(self, prefix: str) -> dict[str, np.ndarray]:
        """Return the arrays to store, with names that start with `prefix`."""
        return {
            f"{prefix}_words": pack_vocabulary(self.words),
            f"{prefix}_labels": pack_vocabulary(self.labels),
            f"{prefix}_label_ids": self.label_ids,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str) -> WordClasses:
        """Reverse `to_arrays`. Raises `ValueError` if the arrays are inconsistent."""
        words = unpack_vocabulary(arrays[f"{prefix}_words"])
        labels = unpack_vocabulary(arrays[f"{prefix}_labels"])
        check_indices(arrays[f"{prefix}_label_ids"], len(words) + 1, len(labels))
        return cls(words, labels, arrays[f"{prefix}_label_ids"])


def cluster_words(
    sentences: Ragged, vocabulary: Vocabulary, class_count: int = 50, seed: int = 1
) -> WordClasses:
    """Cluster the words of `sentences` to maximize the likelihood of a class bigram model.

    Raises `InputError` if `class_count` is out of range or `sentences` has no word.
    """
    if not 1 <= class_count <= MAX_CLASS_COUNT:
        raise InputError(f"class_count must be between 1 and {MAX_CLASS_COUNT}, got {class_count}")
    if not len(sentences.values):
        raise InputError("cannot learn word classes from a text without words")
    sentences, words = compact_vocabulary(sentences, vocabulary)
    # The sentence boundary is one more word, alone in one more class.
    tokens = add_boundaries(sentences, len(words), len(words))
    left = np.delete(tokens.values, tokens.offsets[1:] - 1)
    right = np.delete(tokens.values, tokens.offsets[:-1])
    classes = np.random.default_rng(seed).integers(class_count, size=len(words) + 1)
    classes[: min(class_count, len(words))] = np.arange(min(class_count, len(words)))
    classes[-1] = class_count
    size = class_count + 1
    counts = np.bincount(classes[left] * size + classes[right], minlength=size * size)
    bigrams = counts.reshape(size, size)
    state = (classes, np.stack([bigrams, bigrams.T]), bigrams.sum(axis=1))
    neighbors = _count_neighbors(left, right, len(words) + 1)
    arguments = np.arange(_XLOGX_TABLE_SIZE)
    xlogx_table = arguments * np.log(np.maximum(arguments, 1))
    buffers = (np.zeros((2, size), np.int64), np.zeros(class_count))
    for _ in range(_MAX_EPOCHS):
        gain = _exchange_words(*neighbors, *state, xlogx_table, *buffers)
        if gain < _MIN_GAIN_PER_TOKEN * len(left):
            break
    labels = Vocabulary(map(str, range(class_count)))
    return WordClasses.from_assignments(words, labels, classes[:-1], np.bincount(sentences.values))


def _count_neighbors(
    left: np.ndarray, right: np.ndarray, word_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the offsets, words and counts of a sparse matrix of neighbors.

    Row `2 * word` holds the successors of a word, and row `2 * word + 1` its predecessors.
    """
    groups = group_pairs(np.concatenate([2 * left, 2 * right + 1]), np.concatenate([right, left]))
    offsets = compute_offsets(np.bincount(groups.first, minlength=2 * word_count))
    return offsets, groups.second, groups.members.lengths


@kernel
def _exchange_words(
    offsets: np.ndarray,
    neighbors: np.ndarray,
    neighbor_counts: np.ndarray,
    classes: np.ndarray,
    bigrams: np.ndarray,
    unigrams: np.ndarray,
    xlogx_table: np.ndarray,
    context: np.ndarray,
    gains: np.ndarray,
) -> float:
    """Move each word to its best class, and return the total gain in log-likelihood.

    `bigrams` holds the class bigram counts and their transpose. `context` and `gains` are buffers.
    """
    total_gain = 0.0
    for word in range(len(classes) - 1):
        count = repeat_count = 0
        for side in range(2):
            for label in range(len(unigrams)):
                context[side, label] = 0
            count = 0
            for index in range(offsets[2 * word + side], offsets[2 * word + side + 1]):
                count += neighbor_counts[index]
                if neighbors[index] == word:
                    repeat_count = neighbor_counts[index]
                else:
                    context[side, classes[neighbors[index]]] += neighbor_counts[index]
        best = classes[word]
        _update_counts(bigrams, unigrams, context, best, -count, -repeat_count)
        for label in range(len(gains)):
            diagonal, after, before = bigrams[0, label, label], context[0, label], context[1, label]
            # The loop below adds the two diagonal terms that are subtracted here.
            gains[label] = (
                _compute_increase(xlogx_table, diagonal, after + before + repeat_count)
                - _compute_increase(xlogx_table, diagonal, after)
                - _compute_increase(xlogx_table, diagonal, before)
                - 2 * _compute_increase(xlogx_table, unigrams[label], count)
            )
        for side in range(2):
            for other in range(len(unigrams)):
                if context[side, other]:
                    for label in range(len(gains)):
                        gains[label] += _compute_increase(
                            xlogx_table, bigrams[1 - side, other, label], context[side, other]
                        )
        for label in range(len(gains)):
            if gains[label] > gains[best] + 1e-6:
                best = label
        total_gain += gains[best] - gains[classes[word]]
        classes[word] = best
        _update_counts(bigrams, unigrams, context, best, count, repeat_count)
    return total_gain


@inlined_subroutine
def _update_counts(
    bigrams: np.ndarray,
    unigrams: np.ndarray,
    context: np.ndarray,
    label: int,
    count: int,
    repeat_count: int,
) -> None:
    """Add a word to the class `label`, or remove it if `count` and `repeat_count` are negated."""
    unigrams[label] += count
    sign = 1 if count > 0 else -1
    for side in range(2):
        bigrams[side, label, label] += repeat_count
        for other in range(len(unigrams)):
            bigrams[side, label, other] += sign * context[side, other]
            bigrams[1 - side, other, label] += sign * context[side, other]


@inlined_subroutine
def _compute_increase(xlogx_table: np.ndarray, count: int, increment: int) -> float:
    """Return the change in x log x from `count` to `count + increment`."""
    total = count + increment
    if total < len(xlogx_table):
        return xlogx_table[np.uint64(total)] - xlogx_table[np.uint64(count)]
    return total * np.log(total) - count * np.log(max(count, 1)) if increment else 0.0
