"""Saves and restores the state of an interrupted training run."""

import hashlib
import logging
import os
from dataclasses import dataclass, replace

import torch

from fairseq_reorder.lm.corpus import TrainingCorpus
from fairseq_reorder.lm.settings import ModelSettings
from fairseq_reorder.runtime.early_stopping import EarlyStopping
from fairseq_reorder.serialization import load_archive, save_archive
from fairseq_reorder.text.reader import StrPath

logger = logging.getLogger(__name__)

_KIND, _VERSION = "reordering model checkpoint", 1


@dataclass
class TrainingProgress:
    """The update count and early stopping state of a training run."""

    early_stopping: EarlyStopping  # Its loss is the validation perplexity.
    updates: int = 0


class TrainingCheckpoint:
    """A checkpoint file at `path`, from which `tensors` are restored in place."""

    def __init__(
        self,
        path: StrPath,
        corpus: TrainingCorpus,
        settings: ModelSettings,
        tensors: dict[str, torch.Tensor],
    ) -> None:
        self._path, self._tensors, self._patience = path, tensors, settings.patience
        # Only `epochs` and `patience` may change between runs. The fingerprint hashes the repr of
        # `ModelSettings`, so renaming that class or its fields invalidates stored checkpoints.
        invariants = (
            replace(settings, epochs=1, patience=1),
            len(corpus.symbols),
            corpus.symbols.output_size,
        )
        digest = hashlib.sha256(repr(invariants).encode())
        for column in (*corpus.training, *corpus.held_out):
            digest.update(column.values.data)
            digest.update(column.offsets.data)
        self._fingerprint = digest.hexdigest()

    def save(self, progress: TrainingProgress) -> None:
        """Write `progress` and the current values of the tensors to the checkpoint file."""
        stored_progress = {
            "updates": progress.updates,
            "best_epoch": progress.early_stopping.best_epoch,
            "best_perplexity": progress.early_stopping.best_loss,
        }
        metadata = {"fingerprint": self._fingerprint, "progress": stored_progress}
        arrays = {name: tensor.cpu().numpy() for name, tensor in self._tensors.items()}
        save_archive(self._path, _KIND, _VERSION, metadata, arrays)

    def restore(self, max_updates: int) -> TrainingProgress:
        """Load the checkpoint into the tensors, and return its progress.

        Returns the initial progress if the file does not exist, was saved with other data or
        settings, or has more than `max_updates` updates. Raises `FormatError` if the file is not a
        checkpoint.
        """
        if not os.path.exists(self._path):
            return TrainingProgress(EarlyStopping(self._patience))
        _, metadata, arrays = load_archive(self._path, _KIND, _VERSION)
        stored_progress = metadata["progress"]
        early_stopping = EarlyStopping(
            self._patience, stored_progress["best_epoch"], stored_progress["best_perplexity"]
        )
        progress = TrainingProgress(early_stopping, stored_progress["updates"])
        if metadata["fingerprint"] != self._fingerprint or progress.updates > max_updates:
            logger.info("Ignoring checkpoint %s: its data or settings differ", self._path)
            return TrainingProgress(EarlyStopping(self._patience))
        for name, tensor in self._tensors.items():
            tensor.copy_(torch.from_numpy(arrays[name]))
        logger.info("Resuming after update %d", progress.updates)
        return progress
