"""The training dataset of the pair scorer."""

import numpy as np
import torch
from fairseq.data import FairseqDataset

from fairseq_reorder.plugins.datasets.provenance import ReferenceDataset, ReferenceProvenance
from fairseq_reorder.plugins.fairseq_types import Sample
from fairseq_reorder.preorder.features import Featurizer, collate_features
from fairseq_reorder.preorder.loss import collate_targets, compute_alignment_targets
from fairseq_reorder.preorder.settings import MAX_CHUNK_LENGTH
from fairseq_reorder.text.ragged import Ragged


class PairDataset(ReferenceDataset, FairseqDataset):
    """The source features of `split`, with training targets from its word alignments."""

    def __init__(
        self, split: str, sentences: list[list[str]], links: Ragged, featurizer: Featurizer
    ) -> None:
        super().__init__()
        self.provenance = ReferenceProvenance(split)
        self._features = featurizer.encode(sentences)
        self.sizes = self._features.lengths
        self._targets = compute_alignment_targets(links, self.sizes)
        self._usable_indices = np.flatnonzero(
            (links.lengths > 0) & (self.sizes <= MAX_CHUNK_LENGTH)
        )

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: int) -> int:
        return index

    def size(self, index: int) -> int:
        """Return the word count of the sentence at `index`."""
        return self.sizes[index]

    num_tokens = size

    def ordered_indices(self) -> np.ndarray:
        """Return the aligned sentences within the length limit, by length, with ties shuffled."""
        indices = np.random.permutation(self._usable_indices)
        return indices[np.argsort(self.sizes[indices], kind="stable")]

    def filter_indices_by_size(
        self, indices: np.ndarray, max_sizes: object
    ) -> tuple[np.ndarray, list[int]]:
        """Keep all `indices`, since `ordered_indices` already omits long sentences."""
        return indices, []

    def collater(self, samples: list[int]) -> Sample:
        """Collate the sentences whose indices are `samples`."""
        if not samples:
            return {}
        indices = np.array(samples)
        word_count = int(self.sizes[indices].sum())
        net_input = {
            "features": collate_features(self._features.take(indices)),
            "targets": collate_targets(self._targets.take(indices)),
            "word_count": word_count,
        }
        return {
            "id": torch.from_numpy(indices),
            "ntokens": word_count,
            "net_input": net_input,
            "provenance": self.provenance,
        }
