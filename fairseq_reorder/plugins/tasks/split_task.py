"""Loads the splits of a task, and keeps the references out of the input of generation.

A split has two datasets. The input of the loss dataset may derive from the reference. The
generation dataset is built from the source alone, like interactive input.
"""

from typing import Any

import numpy as np
import torch
from fairseq.data import FairseqDataset, LanguagePairDataset
from fairseq.data.iterators import EpochBatchIterator
from fairseq.models import BaseFairseqModel
from fairseq.utils import apply_to_sample
from sacrebleu.metrics import BLEUScore

from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.datasets.provenance import ReferenceDataset, get_reference_provenance
from fairseq_reorder.plugins.datasets.training_dataset import LossDataset
from fairseq_reorder.plugins.fairseq_types import FairseqArgs, Sample
from fairseq_reorder.plugins.generation.generators import FairseqGenerator, FairseqHypothesis
from fairseq_reorder.plugins.tasks.backend_task import BackendTask


class SplitTask(BackendTask):
    """Builds the loss dataset and the generation dataset of each split."""

    def __init__(self, cfg: FairseqArgs, *dictionaries: Any) -> None:
        super().__init__(cfg, *dictionaries)
        self._generation_datasets: dict[str, LanguagePairDataset] = {}

    def load_sources(self, split: str) -> list[torch.Tensor]:
        """Return the model's input ids for generating `split`."""
        raise NotImplementedError

    def load_references(self, split: str) -> list[torch.Tensor] | None:
        """Return the ids of the reference outputs of `split`, or None if it has none."""
        raise NotImplementedError

    def register_sources(self, split: str, sources: list[torch.Tensor]) -> None:
        """Record whatever the generator needs to know about the `sources` of `split`."""

    def build_search(
        self, models: list[BaseFairseqModel], args: FairseqArgs, **kwargs: Any
    ) -> FairseqGenerator:
        """Return the generator without validating `args`, for callers that encode the input."""
        raise NotImplementedError

    def build_loss_dataset(self, split: str) -> FairseqDataset:
        """Return the dataset on which the loss of `split` is computed."""
        return LossDataset(split, *self.read_binarized_pairs(split), self.src_dict, self.cfg)

    def load_dataset(self, split: str, epoch: int | None = None, **kwargs: Any) -> None:
        """Load the generation dataset of `split` for fairseq-generate, or else its loss dataset."""
        # Only fairseq-generate passes the checkpoint's configuration and no epoch.
        is_generating = epoch is None and kwargs.get("task_cfg") is not None
        self.datasets[split] = (
            self._get_generation_dataset(split) if is_generating else self.build_loss_dataset(split)
        )

    def _get_generation_dataset(self, split: str) -> LanguagePairDataset:
        if split not in self._generation_datasets:
            sources = self.load_sources(split)
            self.register_sources(split, sources)
            sizes = np.array([len(source) for source in sources])
            references = self.load_references(split)
            # Source sizes replace the target sizes, so that batching is independent of references.
            self._generation_datasets[split] = LanguagePairDataset(
                sources,
                sizes,
                self.src_dict,
                references,
                None if references is None else sizes,
                self.tgt_dict,
                left_pad_source=self.cfg.left_pad_source,
                shuffle=False,
            )
        return self._generation_datasets[split]

    def filter_indices_by_size(
        self,
        indices: np.ndarray,
        dataset: FairseqDataset,
        max_positions: Any = None,
        ignore_invalid_inputs: bool = False,
    ) -> np.ndarray:
        """Drop examples that exceed `max_positions`.

        For generation input, raises `InputError` instead, unless `ignore_invalid_inputs` is true.
        """
        if not ignore_invalid_inputs and not isinstance(dataset, ReferenceDataset):
            _, oversized_indices = dataset.filter_indices_by_size(indices, max_positions)
            if len(oversized_indices):
                index = min(oversized_indices)
                location = "a line" if dataset.tgt is None else f"line {index + 1}"
                raise InputError(
                    f"{location} has {dataset.src_sizes[index]} subwords, "
                    f"and the model's limit is {max_positions[0]}.\nSplit it into sentences, or "
                    "skip it with --skip-invalid-size-inputs-valid-test."
                )
        return super().filter_indices_by_size(indices, dataset, max_positions, True)

    def get_batch_iterator(
        self, dataset: FairseqDataset, *args: Any, **kwargs: Any
    ) -> EpochBatchIterator:
        """Return a batch iterator. In generation, `max_tokens` grows to fit the longest line."""
        if not isinstance(dataset, ReferenceDataset) and kwargs.get("max_tokens"):
            # In generation, a line that is longer than --max-tokens would fail an assertion.
            kwargs["max_tokens"] = int(np.max(dataset.src_sizes, initial=kwargs["max_tokens"]))
        return super().get_batch_iterator(dataset, *args, **kwargs)

    def inference_step(
        self,
        generator: FairseqGenerator,
        models: list[BaseFairseqModel],
        sample: Sample,
        *args: Any,
        **kwargs: Any,
    ) -> list[list[FairseqHypothesis]]:
        """Generate outputs, from the source alone if `sample` derives from references."""
        if (provenance := get_reference_provenance(sample)) is None:
            return super().inference_step(generator, models, sample, *args, **kwargs)
        indices = sample["id"].tolist()
        dataset = self._get_generation_dataset(provenance.split)
        source_only_batch = dataset.collater([dataset[index] for index in indices])
        source_only_batch = apply_to_sample(
            lambda tensor: tensor.to(sample["id"].device), source_only_batch
        )
        results = self.inference_step(generator, models, source_only_batch, *args, **kwargs)
        results_by_index = dict(zip(source_only_batch["id"].tolist(), results, strict=True))
        return [results_by_index[index] for index in indices]

    def _inference_with_bleu(
        self, generator: FairseqGenerator, sample: Sample, model: BaseFairseqModel
    ) -> BLEUScore:
        if provenance := get_reference_provenance(sample):
            references = self._get_generation_dataset(provenance.split).tgt
            sample = sample | {"target": [references[index] for index in sample["id"].tolist()]}
        return super()._inference_with_bleu(generator, sample, model)
