"""A training dataset with subword-level alignments, for guided alignment."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from fairseq_reorder.alignment.projection import project_links
from fairseq_reorder.data.symbols import PAD
from fairseq_reorder.decoding.coverage import Lexicon
from fairseq_reorder.plugins.datasets.binarization import read_links
from fairseq_reorder.plugins.datasets.training_dataset import LossDataset
from fairseq_reorder.plugins.fairseq_types import Sample
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.reader import BLOCK_LINES, StrPath

_MAX_LEXICON_PAIRS = 500_000


class ProjectedAlignmentDataset(LossDataset):
    """Sentence pairs whose word-level `links` are projected onto subwords.

    `word_end_finders` has a function for each side, which marks the last subword of each word.
    """

    use_diagonal_alignments = False  # Move each link to the diagonal, which removes word order.

    def __init__(
        self, links: Ragged, word_end_finders: Sequence[Callable[[Ragged], Ragged]], *args: Any
    ) -> None:
        super().__init__(*args)
        self._links, self._word_end_finders = links, word_end_finders

    def estimate_lexicon(self) -> Lexicon:
        """Return the lexicon of at most `_MAX_LEXICON_PAIRS` evenly spaced pairs."""
        indices = np.arange(0, len(self), len(self) // _MAX_LEXICON_PAIRS + 1)
        return Lexicon.from_links(
            map(self.get_aligned_pairs, np.array_split(indices, len(indices) // BLOCK_LINES + 1))
        )

    def get_aligned_pairs(self, indices: np.ndarray) -> tuple[Ragged, Ragged, Ragged]:
        """Return the source ids, target ids and subword alignments of the pairs at `indices`."""
        source, target = self.src.take(indices), self.tgt.take(indices)
        word_ends = [self._word_end_finders[0](source), self._word_end_finders[1](target)]
        links = self._links.take(indices)
        if self.use_diagonal_alignments:
            # The count of word ends includes EOS.
            word_counts = (
                np.add.reduceat(side.values, side.offsets[:-1]) - 1 for side in word_ends
            )
            links = _move_to_diagonal(links, *word_counts)
        return source, target, project_links(links, *word_ends)

    def collater(self, samples: list[int], pad_to_length: dict[str, int] | None = None) -> Sample:
        """Collate a batch, adding `links`: booleans of shape (batch, target, source)."""
        if not (batch := super().collater(samples)):
            return batch
        links = self.get_aligned_pairs(batch["id"].numpy())[2]
        rows, sides = (
            links.compute_row_indices(),
            (batch["net_input"]["src_tokens"], batch["target"]),
        )
        left_padding = np.column_stack([(side.numpy() != PAD).argmax(1) for side in sides])
        sources, targets = (links.values + left_padding[rows]).T
        matrix = np.zeros((*sides[1].shape, sides[0].size(1)), np.bool_)
        matrix[rows, targets, sources] = True
        return batch | {"links": torch.from_numpy(matrix)}


class AlignedDataset(ProjectedAlignmentDataset):
    """The pairs of a prepared dataset, with the word alignments at `alignment_path`."""

    def __init__(self, alignment_path: StrPath, *args: Any) -> None:
        super().__init__(read_links(alignment_path), [self._find_word_ends] * 2, *args)

    def _find_word_ends(self, rows: Ragged) -> Ragged:
        return Ragged(~self.src_dict.codec.continues_word(rows.values), rows.offsets)


def _move_to_diagonal(
    links: Ragged, source_lengths: np.ndarray, target_lengths: np.ndarray
) -> Ragged:
    """Align each aligned source word to the target word at the same relative position."""
    pairs, sources = links.compute_row_indices(), links.values[:, 0]
    targets = (2 * sources + 1) * target_lengths[pairs] // (2 * source_lengths[pairs])
    return Ragged(np.column_stack([sources, targets]).astype(np.int32), links.offsets)
