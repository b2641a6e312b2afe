"""Encodes sentence pairs and splits them into batches that fit in the CPU cache."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairseq_reorder.alignment.hmm.translation_table import argsort_stable, split_row_ranges
from fairseq_reorder.alignment.hmm.word_forms import FormVocabularies
from fairseq_reorder.text.ragged import Ragged, compute_offsets

MAX_SENTENCE_LENGTH = 1000  # A pair with a longer side is neither trained on nor aligned.
STEMS, WORDS = 0, 1
_BATCH_CELL_COUNT = 1 << 19
_CHUNK_SIZE = 20_000


class Batch(NamedTuple):
    """Encoded sentence pairs. A pair that cannot be aligned is empty on both sides."""

    offsets: tuple[np.ndarray, np.ndarray]  # int64, (pairs + 1,), for the source and the target
    ids: tuple[np.ndarray, np.ndarray]  # int32, (2, tokens): the stems and the words of each side
    order: np.ndarray  # int32: the source tokens, sorted by stem and then by word
    priors: np.ndarray | None = None  # float32: each pair's (source words, target words) matrix


def build_batches(
    source: Sequence[str],
    target: Sequence[str],
    vocabularies: FormVocabularies,
    *,
    grow: bool,
    priors: Sequence[np.ndarray] = (),
) -> tuple[list[Batch], int]:
    """Return at least one batch, and the number of pairs that exceed `MAX_SENTENCE_LENGTH`.

    With `grow`, new words and stems are added to `vocabularies`. `priors` has the link priors
    of every pair or of none. With priors, no pair may be empty or too long.
    """
    batches, too_long_count = [], 0
    for chunk_start in range(0, max(len(source), 1), _CHUNK_SIZE):
        chunk = slice(chunk_start, chunk_start + _CHUNK_SIZE)
        rows, words, stems = vocabularies.encode([*source[chunk], *target[chunk]], grow=grow)
        lengths = rows.lengths.reshape(2, -1)
        within_limit = (lengths <= MAX_SENTENCE_LENGTH).all(axis=0)
        usable = within_limit & lengths.all(axis=0)
        too_long_count += int(np.count_nonzero(~within_limit))
        if not usable.all():
            rows = rows.filter_values(np.repeat(np.tile(usable, 2), rows.lengths))
        forms = np.stack([stems, words])
        ranks = np.empty(len(words), np.int64)
        ranks[np.lexsort([words, stems])] = np.arange(len(words))
        cell_offsets = compute_offsets(lengths.prod(axis=0) * usable)
        for start, stop in split_row_ranges(cell_offsets, _BATCH_CELL_COUNT):
            sources, targets = (
                _slice_rows(rows, start + k, stop + k) for k in (0, len(cell_offsets) - 1)
            )
            order = argsort_stable(ranks[sources.values])
            ids = forms.take(sources.values, axis=1), forms.take(targets.values, axis=1)
            matrices = priors[chunk_start + start : chunk_start + stop]
            cells = np.concatenate(matrices, axis=None) if matrices else None
            batches.append(Batch((sources.offsets, targets.offsets), ids, order, cells))
    return batches, too_long_count


def _slice_rows(rows: Ragged, start: int, stop: int) -> Ragged:
    offsets = rows.offsets[start : stop + 1]
    return Ragged(rows.values[offsets[0] : offsets[-1]], offsets - offsets[0])
