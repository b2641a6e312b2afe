"""`--task preordering` on the output of `fairseq-preprocess`."""

import torch

from fairseq_reorder.data.settings import GOLD_ORDER
from fairseq_reorder.plugins.datasets import upstream_streams
from fairseq_reorder.plugins.datasets.preordered_dataset import PreorderedDataset
from fairseq_reorder.plugins.datasets.upstream_dictionary import UpstreamDictionary
from fairseq_reorder.plugins.tasks.stage_one_task import StageOneTask
from fairseq_reorder.plugins.tasks.upstream.base_task import UpstreamTask, convert_to_tensors
from fairseq_reorder.text.ragged import Ragged


class UpstreamPreorderingTask(StageOneTask, UpstreamTask):
    """Stage 1, with the source dictionary on both sides."""

    def get_output_dictionary(self) -> UpstreamDictionary:
        """Return the source dictionary."""
        return self.corpus.dictionaries[0]

    def read_aligned_sources(self, split: str) -> tuple[list[list[str]], Ragged]:
        """Return the source words of `split` and their word alignments."""
        return upstream_streams.read_aligned_sources(self.corpus, split, self.get_shard(split))

    def read_binarized_pairs(self, split: str) -> tuple[Ragged, Ragged]:
        """Return the source sentences of `split` and their reference streams."""
        streams, _ = upstream_streams.build_streams(
            self.corpus, split, self.record.kind, "source", self.get_shard(split)
        )
        return self.read_sources(split), streams

    def load_sources(self, split: str) -> list[torch.Tensor]:
        """Return the source ids of `split`."""
        return convert_to_tensors(self.read_sources(split))

    def load_references(self, split: str) -> list[torch.Tensor] | None:
        """Return the reference source streams of `split`, or None if it has no alignments."""
        if not self.corpus.has_alignments(split):
            return None
        if not self.preorderer:
            return convert_to_tensors(self.read_binarized_pairs(split)[1])
        orders = upstream_streams.read_permutations(self.corpus, split, GOLD_ORDER)
        return PreorderedDataset(
            self.read_sources(split), orders, [], self.record.kind, self.src_dict
        ).to_tensors()
