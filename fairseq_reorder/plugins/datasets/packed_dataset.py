"""Training batches of one fixed shape, with several sentence pairs in each row."""

from typing import Any

import numpy as np
import torch
from fairseq.data import BaseWrapperDataset

from fairseq_reorder.plugins.datasets.aligned_dataset import ProjectedAlignmentDataset
from fairseq_reorder.plugins.datasets.training_dataset import LossDataset
from fairseq_reorder.plugins.training.batch import PADDING
from fairseq_reorder.runtime.jit import kernel
from fairseq_reorder.text.ragged import Ragged

_LENGTH_MULTIPLE = 64
_MIN_TOKEN_COVERAGE = 0.99  # The fraction of tokens whose pairs must fit in a row.
_OPEN_ROW_COUNT = 64


class PackedDataset(BaseWrapperDataset):
    """Packs the pairs of `dataset` into batches of at most `max_tokens` positions on each side.

    Pairs that are longer than a row go into separate batches with other shapes. The pairs are
    shuffled and packed again in each epoch.
    """

    def __init__(self, dataset: LossDataset, max_tokens: int) -> None:
        super().__init__(dataset)
        self._lengths = np.column_stack([dataset.src_sizes, dataset.tgt_sizes]).astype(np.int64)
        row_length = min(_choose_row_length(self._lengths.max(1)), max_tokens)
        self.batch_shape = max_tokens // row_length, row_length

    @property
    def can_reuse_epoch_itr_across_epochs(self) -> bool:
        return False

    def ordered_indices(self) -> np.ndarray:
        return np.random.permutation(len(self))  # fairseq seeds this with the epoch.

    def filter_indices_by_size(self, indices: np.ndarray, max_sizes: Any) -> Any:
        return self.dataset.filter_indices_by_size(indices, max_sizes)

    def batch_by_size(self, indices: np.ndarray, **options: Any) -> list[np.ndarray]:
        """Split `indices` into batches. Each batch lists its pairs in row order."""
        row_count, row_length = self.batch_shape
        max_lengths = self._lengths[indices].max(1)
        fitting = indices[max_lengths <= row_length]
        batches = []
        if len(fitting):
            rows = _assign_rows(self._lengths[fitting], row_length, _OPEN_ROW_COUNT)[:, 0]
            order, total_rows = np.argsort(rows, kind="stable"), rows.max() + 1
            batch_count = -(-total_rows // row_count)
            first_rows = np.arange(1, batch_count) * total_rows // batch_count
            batches = np.split(fitting[order], np.searchsorted(rows[order], first_rows))
        by_length = np.argsort(max_lengths, kind="stable")[len(fitting) :]
        if len(by_length):
            batches += self.dataset.batch_by_size(indices[by_length], **options)
        return batches

    def collater(self, samples: list[int]) -> dict[str, Any]:
        """Return the two sides in the layout of `Batch`, and the alignments if there are any."""
        if not samples:
            return {}
        indices = np.array(samples)
        lengths = self._lengths[indices]
        row_count, row_length = self.batch_shape
        if lengths.max() > row_length:
            row_count, row_length = 0, _round_up_length(lengths.max())
        # With one open row, pairs in row order need no more rows than `batch_by_size` gave them.
        offsets = _assign_rows(lengths, row_length, 1)
        rows = offsets[:, 0]
        shape = max(row_count, rows.max() + 1), row_length
        sides = self.dataset.src.take(indices), self.dataset.tgt.take(indices)
        sample = {
            "id": torch.from_numpy(indices),
            "nsentences": len(indices),
            "ntokens": len(sides[1].values),
            "packed": [
                _pack_side(side, rows, offsets[:, column], shape)
                for column, side in enumerate(sides, 1)
            ],
            "has_fixed_shape": shape == self.batch_shape,
        }
        if isinstance(self.dataset, ProjectedAlignmentDataset):
            links = self.dataset.get_aligned_pairs(indices)[2]
            pairs = links.compute_row_indices()
            source_columns, target_columns = (links.values + offsets[pairs, 1:]).T
            matrix = np.zeros((*shape, row_length), np.bool_)
            matrix[rows[pairs], target_columns, source_columns] = True
            sample["links"] = torch.from_numpy(matrix)
        return sample


def _round_up_length(length: int) -> int:
    return int(-(-length // _LENGTH_MULTIPLE) * _LENGTH_MULTIPLE)


def _choose_row_length(pair_lengths: np.ndarray) -> int:
    token_counts = np.bincount(pair_lengths, pair_lengths).cumsum()
    return _round_up_length(int(token_counts.searchsorted(_MIN_TOKEN_COVERAGE * token_counts[-1])))


def _pack_side(
    sentences: Ragged, rows: np.ndarray, offsets: np.ndarray, shape: tuple[int, int]
) -> torch.Tensor:
    segments, positions = sentences.compute_row_indices(), sentences.compute_positions().values
    side = np.empty((len(PADDING), *shape), np.int64)
    side[:] = np.array(PADDING)[:, None, None]
    side[:, rows[segments], offsets[segments] + positions] = sentences.values, positions, segments
    return torch.from_numpy(side)


def _assign_rows(lengths: np.ndarray, row_length: int, open_row_count: int) -> np.ndarray:
    """Return the row, source offset and target offset of each pair of `lengths`."""
    assignments = np.empty((len(lengths), 3), np.int64)
    _run_first_fit(lengths, row_length, open_row_count, np.zeros_like(lengths), assignments)
    return assignments


@kernel
def _run_first_fit(
    lengths: np.ndarray,
    row_length: int,
    open_row_count: int,
    used: np.ndarray,
    assignments: np.ndarray,
) -> None:
    """Put each pair into the first of the last `open_row_count` rows that has capacity for it."""
    row_count = 0
    for index in range(len(lengths)):
        source_length, target_length = lengths[index, 0], lengths[index, 1]
        row = max(row_count - open_row_count, 0)
        while max(used[row, 0] + source_length, used[row, 1] + target_length) > row_length:
            row += 1
        row_count = max(row_count, row + 1)
        assignments[index, 0] = row
        assignments[index, 1], assignments[index, 2] = used[row, 0], used[row, 1]
        used[row, 0] += source_length
        used[row, 1] += target_length
