"""Trains a reordering model, with early stopping on held-out perplexity."""

import logging
import math
import os
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from fairseq_reorder.alignment.corpus import read_aligned_blocks
from fairseq_reorder.errors import InputError
from fairseq_reorder.lm.checkpoints import TrainingCheckpoint, TrainingProgress
from fairseq_reorder.lm.corpus import TrainingCorpus, build_corpus
from fairseq_reorder.lm.model import ReorderingModel, encode_pairs
from fairseq_reorder.lm.nce import NceOptimizer, initialize_network
from fairseq_reorder.lm.network import Network
from fairseq_reorder.lm.settings import ModelSettings
from fairseq_reorder.runtime.device import select_device_type
from fairseq_reorder.runtime.early_stopping import EarlyStopping
from fairseq_reorder.runtime.progress import show_progress
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.reader import StrPath
from fairseq_reorder.text.vocabulary import Vocabulary
from fairseq_reorder.text.writer import atomic_write, check_output_paths

logger = logging.getLogger(__name__)

AlignedFiles = tuple[StrPath, StrPath, StrPath]  # The source, target and word alignment paths.

_UPDATES_PER_CHECKPOINT = 5000  # A checkpoint is also saved between epochs.
# The model is a moving average of the weights over about this fraction of the updates so far.
# Averaging is the only dense operation on the embedding tables, so it runs at intervals.
_AVERAGING_FRACTION, _UPDATES_PER_AVERAGING = 0.2, 16
_SMOOTHING_COUNT = 0.1


def train_model(
    source: Sequence[str],
    target: Sequence[str],
    links: Sequence[str] | Ragged,
    settings: ModelSettings | None = None,
) -> ReorderingModel:
    """Train a model on tokenized sentence pairs and their word alignments, holding some out."""
    settings = settings or ModelSettings()
    block, vocabulary = encode_pairs(source, target, links)
    return Trainer(build_corpus([block], None, vocabulary, settings), settings).train()


def train_from_files(
    training: AlignedFiles,
    path: StrPath,
    settings: ModelSettings,
    held_out: AlignedFiles | None = None,
    *,
    one_based: bool = False,
) -> ReorderingModel:
    """Train a model on the `training` files, save it to `path` and return it.

    An interrupted run resumes from the file `{path}.checkpoint`, which is deleted on completion. If
    `held_out` is None, a sample of the training pairs is held out.
    """
    checkpoint = Path(f"{os.fspath(path)}.checkpoint")
    check_output_paths([path, checkpoint], [*training, *(held_out or ())])
    with atomic_write(path) as temporary_path:
        corpus = read_corpus(training, held_out, settings, one_based=one_based)
        model = Trainer(corpus, settings, checkpoint).train()
        model.save(temporary_path)
    checkpoint.unlink(missing_ok=True)
    return model


def read_corpus(
    training: AlignedFiles,
    held_out: AlignedFiles | None,
    settings: ModelSettings,
    *,
    one_based: bool = False,
) -> TrainingCorpus:
    """Read the `training` files and the optional `held_out` files, and build their examples."""
    vocabulary = Vocabulary()
    blocks = read_aligned_blocks(*training, vocabulary, one_based=one_based)
    held_out_blocks = (
        read_aligned_blocks(*held_out, vocabulary, one_based=one_based) if held_out else None
    )
    return build_corpus(blocks, held_out_blocks, vocabulary, settings)


class Trainer:
    """Trains a reordering model, resuming from and saving to the optional `checkpoint` path."""

    def __init__(
        self, corpus: TrainingCorpus, settings: ModelSettings, checkpoint: StrPath | None = None
    ) -> None:
        self._corpus, self._settings = corpus, settings
        self._batch_count = math.ceil(len(corpus.training.target_ids) / settings.batch_size)
        counts = np.bincount(corpus.training.target_ids, minlength=corpus.symbols.output_size)
        unigram = (counts + _SMOOTHING_COUNT) / np.sum(counts + _SMOOTHING_COUNT)
        # On out-of-domain held-out data, the initial model can be worse than a uniform
        # distribution.
        unigram_perplexity = np.exp(-np.log(unigram[corpus.held_out.target_ids]).mean())
        self._divergence_threshold = max(len(unigram), 2 * unigram_perplexity)
        initial_network = initialize_network(len(corpus.symbols), unigram, settings)
        self._current, self._averaged, self._best = (
            Network(*(tensor.to(select_device_type(), copy=True) for tensor in initial_network))
            for _ in range(3)
        )
        self._optimizer = NceOptimizer(self._current, unigram, settings)
        self._progress, self._checkpoint = TrainingProgress(EarlyStopping(settings.patience)), None
        if checkpoint:
            self._checkpoint = TrainingCheckpoint(
                checkpoint, corpus, settings, self._collect_tensors()
            )
            self._progress = self._checkpoint.restore(settings.epochs * self._batch_count)

    def train(self) -> ReorderingModel:
        """Train to completion, and return the averaged model of the best epoch.

        Raises `InputError` if training diverges.
        """
        corpus, settings, progress = self._corpus, self._settings, self._progress
        logger.info(
            "Training on %d pairs, %d examples; %d pairs held out",
            len(corpus.training.target),
            len(corpus.training.target_ids),
            len(corpus.held_out.target),
        )
        for epoch in range(progress.updates // self._batch_count + 1, settings.epochs + 1):
            if progress.early_stopping.should_stop(epoch - 1):
                break
            examples_per_second = self._run_epoch(epoch)
            averaged = ReorderingModel(settings, corpus.symbols, self._averaged)
            perplexity = averaged.compute_perplexity(corpus.held_out)
            logger.info(
                "Epoch %d: held-out perplexity %s; %d examples/s",
                epoch,
                perplexity,
                examples_per_second,
            )
            if progress.early_stopping.record_loss(epoch, perplexity.overall):
                for best, tensor in zip(self._best, self._averaged, strict=True):
                    best.copy_(tensor)
            if epoch < settings.epochs:
                self._save_checkpoint()
        if progress.early_stopping.best_loss > self._divergence_threshold:
            raise InputError(f"training diverged; reduce learning_rate ({settings.learning_rate})")
        logger.info("Kept epoch %d", progress.early_stopping.best_epoch)
        return ReorderingModel(settings, corpus.symbols, self._best)

    def _run_epoch(self, epoch: int) -> float:
        """Train on the remaining batches of `epoch`, and return the examples per second."""
        examples, batch_size, progress = (
            self._corpus.training,
            self._settings.batch_size,
            self._progress,
        )
        order = np.arange(
            len(examples.target_ids), dtype=np.min_scalar_type(len(examples.target_ids))
        )
        np.random.default_rng([self._settings.seed, 0, epoch]).shuffle(order)
        remaining_indices, start_time = (
            order[progress.updates % self._batch_count * batch_size :],
            time.perf_counter(),
        )
        with show_progress(f"Epoch {epoch}", len(remaining_indices)) as advance:
            for start in range(0, len(remaining_indices), batch_size):
                if start and progress.updates % _UPDATES_PER_CHECKPOINT == 0:
                    self._save_checkpoint()
                example_indices = remaining_indices[start : start + batch_size]
                self._optimizer.update(
                    examples.get_ngrams(example_indices, self._settings), progress.updates
                )
                progress.updates += 1
                self._update_average()
                advance(len(example_indices))
        return len(remaining_indices) / (time.perf_counter() - start_time)

    def _update_average(self) -> None:
        updates = self._progress.updates
        epoch_updates = (updates - 1) % self._batch_count + 1
        if epoch_updates % _UPDATES_PER_AVERAGING == 0 or epoch_updates == self._batch_count:
            pending_updates = (epoch_updates - 1) % _UPDATES_PER_AVERAGING + 1
            for average, tensor in zip(self._averaged, self._current, strict=True):
                average.lerp_(tensor, min(1, pending_updates / (_AVERAGING_FRACTION * updates)))

    def _save_checkpoint(self) -> None:
        if self._checkpoint:
            self._checkpoint.save(self._progress)

    def _collect_tensors(self) -> dict[str, torch.Tensor]:
        networks = {"current": self._current, "averaged": self._averaged, "best": self._best}
        return self._optimizer.state | {
            f"{role}.{name}": tensor
            for role, network in networks.items()
            for name, tensor in network._asdict().items()
        }
