"""The `preordering` task (stage 1), which maps a source sentence to its source stream."""

from typing import Any

import torch
from fairseq.tasks import register_task

from fairseq_reorder.alignment.source_corpus import read_aligned_source_corpus
from fairseq_reorder.data.settings import GOLD_ORDER
from fairseq_reorder.plugins.datasets.binarization import read_binary
from fairseq_reorder.plugins.datasets.preordered_dataset import PreorderedDataset
from fairseq_reorder.plugins.datasets.upstream_corpus import is_upstream_dataset
from fairseq_reorder.plugins.fairseq_types import FairseqArgs
from fairseq_reorder.plugins.tasks.dataset_task import PreparedTaskConfig
from fairseq_reorder.plugins.tasks.generation_task import PreparedTask
from fairseq_reorder.plugins.tasks.stage_one_task import StageOneTask
from fairseq_reorder.plugins.tasks.upstream.preordering_task import UpstreamPreorderingTask
from fairseq_reorder.text.ragged import Ragged


@register_task("preordering", dataclass=PreparedTaskConfig)
class PreorderingTask(StageOneTask, PreparedTask):
    """Stage 1 on a prepared dataset."""

    @classmethod
    def setup_task(cls, cfg: FairseqArgs, **kwargs: Any) -> StageOneTask:
        """Construct this task, or `UpstreamPreorderingTask` for fairseq-preprocess output."""
        return UpstreamPreorderingTask(cfg) if is_upstream_dataset(cfg.data) else cls(cfg)

    def read_aligned_sources(self, split: str) -> tuple[list[list[str]], Ragged]:
        """Return the source sentences of `split` and their word alignments."""
        layout = self.layout
        return read_aligned_source_corpus(
            layout.get_text_path(split, layout.source), layout.get_alignment_path(split)
        )

    def read_binarized_pairs(self, split: str) -> tuple[Ragged, Ragged]:
        """Return the source sentences of `split` and their reference streams."""
        layout = self.layout
        return (
            read_binary(layout.get_binary_prefix(split, layout.source)),
            read_binary(layout.get_binary_prefix(split, layout.source, self.record.stream)),
        )

    def load_references(self, split: str) -> list[torch.Tensor]:
        """Return the ids of the reference source streams of `split`."""
        if self.preorderer:
            sources = self.load_sources(split)
            orders = read_binary(self.layout.get_order_binary_prefix(split, GOLD_ORDER))
            return PreorderedDataset(
                sources, orders, [], self.record.kind, self.src_dict
            ).to_tensors()
        streams = self.read_tokens(split, self.layout.source, self.record.stream)
        return self.tgt_dict.encode_sentences(streams, tagged=True)
