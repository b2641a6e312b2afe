"""Selects the words that are replaced by placeholder symbols.

Every protected span is masked. So are aligned words in a sample of the training pairs, which trains
a model to copy a placeholder to its position even if the corpus has no protected span.
"""

from collections.abc import Mapping

import numpy as np

from fairseq_reorder.alignment.corpus import AlignedBlock
from fairseq_reorder.data.symbols import PLACEHOLDER_IDS
from fairseq_reorder.text.protected_spans import is_protected
from fairseq_reorder.text.vocabulary import Vocabulary

NOT_MASKED = -1
_SAMPLE_PAIR_COUNT = 1000
_MIN_SAMPLE_FRACTION, _MAX_SAMPLE_FRACTION = 0.02, 0.1
_MIN_WORD_COUNT = 5  # Rarer words need all their examples, and their alignments are unreliable.
_MASKS_PER_PAIR = (1, 1, 1, 2, 2, 3)


class Masker:
    """Assigns placeholders to tokens.

    `word_counts` are the counts of the training text, which may be lowercased.
    """

    def __init__(self, vocabulary: Vocabulary, word_counts: Mapping[str, int], seed: int) -> None:
        self._vocabulary = vocabulary
        self._word_counts = word_counts
        self._random = np.random.default_rng(seed)
        self._is_protected = np.empty(0, np.bool_)
        self._counts = np.empty(0, np.int64)  # 0 for a word that must not be sampled.

    def assign_placeholders(
        self, block: AlignedBlock, training_pair_count: int, unknown_words: list[int]
    ) -> np.ndarray:
        """Return a placeholder index or `NOT_MASKED` for each source token, then each target token.

        `training_pair_count` is the size of the whole split, or 0 to mask only protected spans.
        The word ids in `unknown_words` are masked where they occur on both sides of a pair.
        """
        self._analyze_new_words()
        words = np.concatenate([block.source.values, block.target.values])
        rows = np.concatenate(
            [block.source.compute_row_indices(), block.target.compute_row_indices()]
        )
        # Tokens of one pair with the same key get the same placeholder.
        keys = np.where(self._is_protected[words], words, NOT_MASKED).astype(np.int64)
        if unknown_words:
            pair_words = rows.astype(np.int64) << 32 | words
            shared = np.intersect1d(*np.split(pair_words, [len(block.source.values)]))
            is_copied = np.isin(words, unknown_words) & np.isin(pair_words, shared)
            keys[is_copied] = words[is_copied]
        if training_pair_count:
            source, target = self._sample_links(block, training_pair_count)
            keys[source] = keys[len(block.source.values) + target] = len(self._counts) + source
        masked = np.flatnonzero(keys != NOT_MASKED)
        # Ranks continue across pairs, so all placeholders are trained equally.
        _, ranks = np.unique(rows[masked] << 32 | keys[masked], return_inverse=True)
        keys[masked] = ranks % len(PLACEHOLDER_IDS)
        return keys

    def _analyze_new_words(self) -> None:
        words = self._vocabulary.get_words(len(self._counts))
        get_count = self._word_counts.get
        counts = [
            word[0].isalnum() * (get_count(word) or get_count(word.lower(), 0)) for word in words
        ]
        protected = np.array(list(map(is_protected, words)), np.bool_)
        self._counts = np.append(self._counts, np.array(counts, np.int64) * ~protected)
        self._is_protected = np.append(self._is_protected, protected)

    def _sample_links(self, block: AlignedBlock, pair_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the source and target token indices of one-to-one links, preferring rare words."""
        rows = block.links.compute_row_indices()
        source = block.source.offsets[rows] + block.links.values[:, 0]
        target = block.target.offsets[rows] + block.links.values[:, 1]
        counts = self._counts[block.source.values[source]]
        fraction = np.clip(
            _SAMPLE_PAIR_COUNT / pair_count, _MIN_SAMPLE_FRACTION, _MAX_SAMPLE_FRACTION
        )
        is_sampled = self._random.random(len(block.source)) < fraction
        mask_counts = self._random.choice(_MASKS_PER_PAIR, len(block.source))
        mask_counts = np.minimum(mask_counts, block.source.lengths // 3) * is_sampled
        eligible = np.flatnonzero(
            is_sampled[rows]
            & (np.bincount(source)[source] == 1)
            & (np.bincount(target)[target] == 1)
            & (counts >= _MIN_WORD_COUNT)
            & (self._counts[block.target.values[target]] > 0)
        )
        priorities = counts[eligible] * self._random.lognormal(size=len(eligible))
        ranked = eligible[np.lexsort((priorities, rows[eligible]))]
        ranks = np.arange(len(ranked)) - np.searchsorted(rows[ranked], rows[ranked])
        selected = ranked[ranks < mask_counts[rows[ranked]]]
        return source[selected], target[selected]
