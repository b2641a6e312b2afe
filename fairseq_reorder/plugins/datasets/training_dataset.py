"""The dataset for training and validation losses, with vectorized collation."""

import numpy as np
import torch
from fairseq.data import Dictionary, LanguagePairDataset

from fairseq_reorder.data.symbols import EOS, PAD
from fairseq_reorder.plugins.datasets.provenance import ReferenceDataset, ReferenceProvenance
from fairseq_reorder.plugins.fairseq_types import FairseqArgs, Sample
from fairseq_reorder.text.ragged import Ragged


class LossDataset(ReferenceDataset, LanguagePairDataset):
    """The binarized sentence pairs of `split`. An item is its index; `collater` reads the data."""

    def __init__(
        self, split: str, source: Ragged, target: Ragged, dictionary: Dictionary, cfg: FairseqArgs
    ) -> None:
        super().__init__(
            source,
            source.lengths,
            dictionary,
            target,
            target.lengths,
            dictionary,
            left_pad_source=cfg.left_pad_source,
            left_pad_target=cfg.left_pad_target,
            pad_to_multiple=cfg.required_seq_len_multiple,
        )
        self.provenance = ReferenceProvenance(split)

    def __getitem__(self, index: int) -> int:
        return index

    def collater(self, samples: list[int], pad_to_length: dict[str, int] | None = None) -> Sample:
        """Collate the pairs whose indices are `samples`, as `LanguagePairDataset` does."""
        if not samples:
            return {}
        rows = np.array(samples)
        rows = rows[np.argsort(-self.src_sizes[rows], kind="stable")]  # An LSTM requires this.
        source, target = self.src.take(rows), self.tgt.take(rows)
        # Every row ends in EOS, so shifting the flat array right starts each row with EOS.
        shifted_target = Ragged(np.insert(target.values[:-1], 0, EOS), target.offsets)
        return {
            "id": torch.from_numpy(rows),
            "nsentences": len(rows),
            "ntokens": len(target.values),
            "net_input": {
                "src_tokens": self._pad_rows(source, self.left_pad_source),
                "src_lengths": torch.from_numpy(source.lengths),
                "prev_output_tokens": self._pad_rows(shifted_target, self.left_pad_target),
            },
            "target": self._pad_rows(target, self.left_pad_target),
            "provenance": self.provenance,
        }

    def _pad_rows(self, rows: Ragged, left_pad: bool) -> torch.Tensor:
        lengths = rows.lengths[:, None]
        padded_length = -(-lengths.max() // self.pad_to_multiple) * self.pad_to_multiple
        is_token = np.arange(padded_length)[:: -1 if left_pad else 1] < lengths
        padded = np.full(is_token.shape, PAD, np.int64)
        padded[is_token] = rows.values
        return torch.from_numpy(padded)
