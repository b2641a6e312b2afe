"""The part of training that is independent of the dataset format: batching and the backend."""

import logging
from functools import partial
from typing import Any

import numpy as np
from fairseq.criterions import FairseqCriterion
from fairseq.data import FairseqDataset
from fairseq.data.iterators import EpochBatchIterator
from fairseq.models import BaseFairseqModel
from fairseq.optim import FairseqOptimizer
from fairseq.utils import resolve_max_positions

from fairseq_reorder.data.layout import BASELINE_STREAM
from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.datasets.packed_dataset import PackedDataset
from fairseq_reorder.plugins.datasets.training_dataset import LossDataset
from fairseq_reorder.plugins.fairseq_types import FairseqArgs, Sample
from fairseq_reorder.plugins.models.inference import optimize_for_cpu, prepare_for_inference
from fairseq_reorder.plugins.options.errors import report_as_flag_error
from fairseq_reorder.plugins.tasks.record_task import RecordTask
from fairseq_reorder.plugins.training.backend import StepResult, TrainingBackend
from fairseq_reorder.plugins.training.backend_selection import select_backend
from fairseq_reorder.plugins.training.guided_alignment import GuidedLossWeights
from fairseq_reorder.plugins.training.initialization import apply_structured_initialization
from fairseq_reorder.plugins.training.muon import mark_embeddings
from fairseq_reorder.runtime.device import select_device_type
from fairseq_reorder.text.ragged import Ragged

logger = logging.getLogger(__name__)


class BackendTask(RecordTask):
    """Builds models, and delegates training steps to a `TrainingBackend`."""

    guided_losses = GuidedLossWeights()
    backend: TrainingBackend  # Set when a model is built for training.

    def read_binarized_pairs(self, split: str) -> tuple[Ragged, Ragged]:
        """Return the source and target ids on which the loss of `split` is computed."""
        raise NotImplementedError

    def validate_training_model(self, model: BaseFairseqModel) -> None:
        """Raise `InputError` if the training flags do not apply to `model` or to the stream."""
        if self.cfg.bidirectional_updates and self.record.stream != BASELINE_STREAM:
            raise InputError("--bidirectional-updates requires --stream baseline")

    def initialize_model_state(self, cfg: FairseqArgs) -> None:
        """Create any task state that the constructor of the model `cfg` reads."""

    def build_model(self, cfg: FairseqArgs, from_checkpoint: bool = False) -> BaseFairseqModel:
        """Build the model for training, or for inference if `from_checkpoint` is true."""
        self.initialize_model_state(cfg)
        with report_as_flag_error():
            model = super().build_model(cfg, from_checkpoint)
        device_type = select_device_type(force_cpu=self.cfg.cpu)
        if device_type == "cpu":
            optimize_for_cpu(model)
        if from_checkpoint:
            model.prepare_for_inference_ = partial(prepare_for_inference, model)
        else:
            self.validate_training_model(model)
            if self.cfg.initialization == "structured":
                apply_structured_initialization(model, cfg)
            self.set_up_backend(model, cfg, device_type)
        return model

    def get_batch_iterator(
        self, dataset: FairseqDataset, *args: Any, **kwargs: Any
    ) -> EpochBatchIterator:
        """Return a batch iterator, with packed training batches if the backend requires them."""
        # fairseq silently drops the last batch unless its size is a multiple of this value.
        kwargs["required_batch_size_multiple"] = 1
        if isinstance(dataset, LossDataset) and (max_tokens := kwargs.get("max_tokens")):
            # Validation would fail on a pair that is longer than `max_tokens`.
            kwargs["max_positions"] = resolve_max_positions(kwargs.get("max_positions"), max_tokens)
        is_training = "update_epoch_batch_itr" in kwargs  # Validation does not pass this option.
        if is_training and self.backend.requires_packed_batches:
            dataset = PackedDataset(dataset, kwargs["max_tokens"])
        elif not (kwargs.get("update_epoch_batch_itr") or kwargs.get("disable_iterator_cache")):
            # The iterator caches the batches of its first epoch, so resuming would change them.
            kwargs["epoch"] = 1
        return super().get_batch_iterator(dataset, *args, **kwargs)

    def filter_indices_by_size(
        self, indices: np.ndarray, dataset: FairseqDataset, *args: Any, **kwargs: Any
    ) -> np.ndarray:
        """Also log the number of skipped training pairs, which `run` reports.

        fairseq's warning does not name the split, and every process prints it.
        """
        kept: np.ndarray = super().filter_indices_by_size(indices, dataset, *args, **kwargs)
        unpacked = dataset.dataset if isinstance(dataset, PackedDataset) else dataset
        if len(kept) < len(indices) and unpacked is self.datasets.get(self.cfg.train_subset):
            logger.info(f"skipping {len(indices) - len(kept):,} training pairs")
        return kept

    def set_up_backend(self, model: BaseFairseqModel, cfg: FairseqArgs, device_type: str) -> None:
        """Select the training backend for `model` and its flags `cfg`, and adapt `model` to it."""
        mark_embeddings(model)
        self.backend = select_backend(
            model, cfg, self.cfg, device_type, self.guided_losses, self._count_target_tokens
        )
        self.backend.prepare_model(model)

    def train_step(
        self,
        sample: Sample,
        model: BaseFairseqModel,
        criterion: FairseqCriterion,
        optimizer: FairseqOptimizer,
        update_num: int,
        ignore_grad: bool = False,
    ) -> StepResult:
        """Accumulate the gradients of `sample` through the backend."""
        return self.backend.run_forward_backward(model, criterion, sample, update_num, ignore_grad)

    def _count_target_tokens(self) -> np.ndarray:
        target = self.read_binarized_pairs(self.cfg.train_subset)[1]
        return np.bincount(target.values, minlength=len(self.tgt_dict))
