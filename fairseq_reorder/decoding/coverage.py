"""A subword translation lexicon, and the coverage score that it gives a translation.

Neural models tend to omit source words. The coverage score penalizes hypotheses that do.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fairseq_reorder.errors import FormatError
from fairseq_reorder.serialization import load_archive, save_archive
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.reader import StrPath

_KIND, _VERSION = "lexicon", 1
_ARRAY_NAMES = "pairs", "chances"  # The stored names of the fields of `Lexicon`.
_PROBABILITY_FLOOR = 0.01  # Bounds the penalty for one omitted subword.
_PRUNING_THRESHOLD = _PROBABILITY_FLOOR / 10
_ID_BITS = 32


class Lexicon(NamedTuple):
    """The probability that an occurrence of a target subword is aligned to a source subword."""

    pairs: np.ndarray  # Sorted keys, each of which packs a source id and a target id.
    probabilities: np.ndarray

    @classmethod
    def from_links(cls, blocks: Iterable[tuple[Ragged, Ragged, Ragged]]) -> Lexicon:
        """Estimate a lexicon from `blocks` of source ids, target ids and subword alignments."""
        aligned_pairs, target_ids = [], []
        for source, target, links in blocks:
            rows = links.compute_row_indices()
            sources = source.values[source.offsets[rows] + links.values[:, 0]]
            targets = target.values[target.offsets[rows] + links.values[:, 1]]
            aligned_pairs.append(_pack_pairs(sources, targets))
            target_ids.append(target.values)
        pairs, counts = np.unique(np.concatenate(aligned_pairs), return_counts=True)
        target_counts = np.bincount(np.concatenate(target_ids))[pairs % (1 << _ID_BITS)]
        probabilities = counts / (target_counts + 1)
        keep_mask = probabilities >= _PRUNING_THRESHOLD
        # The sentinel exceeds every key, so a binary search always returns a valid index.
        pairs = np.append(pairs[keep_mask], np.iinfo(np.int64).max)
        return cls(pairs, np.append(probabilities[keep_mask], 0).astype(np.float32))

    def compute_coverage(
        self, source: Sequence[int], translations: Sequence[Sequence[int]]
    ) -> list[float]:
        """Return for each translation the sum of each source subword's best log-probability."""
        if not translations:
            return []
        rows = Ragged.from_rows(translations)  # No row is empty, since each ends in EOS.
        target_ids, columns = np.unique(rows.values, return_inverse=True)
        probabilities = self._get_probabilities(np.array(source[:-1], np.int64), target_ids)
        best = np.maximum.reduceat(probabilities[:, columns], rows.offsets[:-1], axis=1)
        return np.log(best + _PROBABILITY_FLOOR).sum(0).tolist()

    def score_word_pairs(
        self, source_words: Sequence[Sequence[int]], target_words: Sequence[Sequence[int]]
    ) -> np.ndarray:
        """Return the probability that each source word is aligned to each target word.

        A word is a list of subword ids. The score is the mean over the target word's subwords.
        """
        if not source_words or not target_words:
            return np.zeros((len(source_words), len(target_words)))
        source, target = Ragged.from_rows(source_words), Ragged.from_rows(target_words)
        probabilities = self._get_probabilities(source.values, target.values)
        by_source_word = np.maximum.reduceat(probabilities, source.offsets[:-1])
        return np.add.reduceat(by_source_word, target.offsets[:-1], axis=1) / target.lengths

    def _get_probabilities(self, source_ids: np.ndarray, target_ids: np.ndarray) -> np.ndarray:
        keys = _pack_pairs(source_ids[:, None], target_ids)
        indices = np.searchsorted(self.pairs, keys)
        return self.probabilities[indices] * (self.pairs[indices] == keys)

    def save(self, path: StrPath) -> None:
        """Write the lexicon to `path`."""
        save_archive(path, _KIND, _VERSION, {}, dict(zip(_ARRAY_NAMES, self, strict=True)))

    @classmethod
    def load(cls, path: StrPath) -> Lexicon:
        """Read the lexicon at `path`. Raises `FormatError` if it is corrupt."""
        arrays = load_archive(path, _KIND, _VERSION).arrays
        pairs, probabilities = (arrays.get(name, np.empty(0)) for name in _ARRAY_NAMES)
        if pairs.shape != probabilities.shape or pairs[-1:].tolist() != [np.iinfo(np.int64).max]:
            raise FormatError(f"{path} is a corrupt {_KIND}")
        return cls(pairs, probabilities)


class CoverageScorer(NamedTuple):
    """Computes the coverage feature, for the fairseq commands and for `Translator`."""

    lexicon: Lexicon | None
    weight: float

    def compute_scores(
        self, source_ids: Sequence[int], hypotheses: Sequence[Sequence[int]]
    ) -> list[float]:
        """Return the weighted coverage of each hypothesis, or zeros without a lexicon or weight."""
        if self.lexicon is None or not self.weight:
            return [0.0] * len(hypotheses)
        coverages = self.lexicon.compute_coverage(source_ids, hypotheses)
        return [self.weight * coverage for coverage in coverages]


def _pack_pairs(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return sources.astype(np.int64) << _ID_BITS | targets
