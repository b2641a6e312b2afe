"""Trains the learned preorderer, with early stopping on held-out sentence pairs."""

import copy
import logging
import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from fairseq_reorder.alignment.links import check_links
from fairseq_reorder.alignment.pretrained.reference import EncoderReference
from fairseq_reorder.alignment.source_corpus import read_aligned_source_corpus
from fairseq_reorder.errors import InputError
from fairseq_reorder.preorder.batching import batch_by_length
from fairseq_reorder.preorder.contextual_embeddings import ContextualEmbedder
from fairseq_reorder.preorder.features import (
    Featurizer,
    Sentences,
    collate_features,
    pad_embeddings,
)
from fairseq_reorder.preorder.learned import LearnedPreorderer, hash_sentences
from fairseq_reorder.preorder.loss import (
    PairLoss,
    collate_targets,
    compute_alignment_targets,
    compute_pair_loss,
)
from fairseq_reorder.preorder.network import PairScorer
from fairseq_reorder.preorder.retrieval import RetrievalMemory
from fairseq_reorder.preorder.settings import MAX_CHUNK_LENGTH, TrainingSettings
from fairseq_reorder.runtime.cpu import supports_native_bfloat16
from fairseq_reorder.runtime.device import select_device_type
from fairseq_reorder.runtime.early_stopping import EarlyStopping
from fairseq_reorder.runtime.muon import Muon, mark_as_embedding
from fairseq_reorder.runtime.progress import show_progress
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.reader import StrPath

logger = logging.getLogger(__name__)

# The default limits on the words processed over all epochs, and on the epoch count.
MAX_TRAINING_WORDS = 10_000_000
MAX_EPOCHS = 8
MAX_EMBEDDED_WORDS = 1_000_000  # With a pretrained encoder, whose embeddings are held in memory.

_MAX_HELD_OUT_PAIRS, _HELD_OUT_FRACTION = 1000, 0.05
_MIN_BATCHES, _MIN_BATCH_WORDS = 40, 100
_WARMUP_UPDATES = 20
_FINAL_LEARNING_RATE_FACTOR = 0.2
# The model is a moving average of the weights over about this fraction of the updates so far, so
# an epoch that ends before the learning rate has decayed also gives a good model.
_AVERAGING_FRACTION = 0.2


class _PairExamples(NamedTuple):
    features: Ragged
    targets: Ragged
    embeddings: Ragged | None

    def take(self, rows: np.ndarray) -> _PairExamples:
        embeddings = None if self.embeddings is None else self.embeddings.take(rows)
        return _PairExamples(self.features.take(rows), self.targets.take(rows), embeddings)

    @property
    def word_count(self) -> int:
        return len(self.features.values)


def train_preorderer(
    sentences: Sentences,
    links: Ragged,
    settings: TrainingSettings | None = None,
    *,
    encoder: StrPath | EncoderReference | None = None,
) -> LearnedPreorderer:
    """Train a preorderer on tokenized source `sentences` and their word alignments, `links`.

    `encoder` is the Hugging Face Hub name or the directory of a pretrained encoder, whose
    contextual embeddings the network also reads. torch's random number generator state is restored
    afterwards. Raises `InputError` if a link is out of range, if no aligned sentence has at most
    `MAX_CHUNK_LENGTH` words, or if `encoder` cannot be loaded.
    """
    settings = settings or TrainingSettings()
    if not isinstance(encoder, EncoderReference | None):
        encoder = EncoderReference(os.fspath(encoder))
    with torch.random.fork_rng():
        torch.manual_seed(settings.seed)
        model, examples = _build_model_and_examples(sentences, links, settings, encoder)
        network = model.get_torch_network().to(select_device_type())
        model.network = _train_network(network, examples, settings)
    return model


def initialize_preorderer(
    sentences: Sentences, links: Ragged, settings: TrainingSettings
) -> LearnedPreorderer:
    """Build a preorderer with an untrained network, for fairseq to train.

    The weights are drawn from torch's global random number generator, which the caller seeds.
    """
    return _build_model_and_examples(sentences, links, settings, None)[0]


def train_from_files(
    source: StrPath,
    links: StrPath,
    settings: TrainingSettings | None = None,
    *,
    one_based: bool = False,
    encoder: StrPath | None = None,
) -> LearnedPreorderer:
    """Train a preorderer on the tokenized file `source` and the word alignment file `links`."""
    return train_preorderer(
        *read_aligned_source_corpus(source, links, one_based=one_based), settings, encoder=encoder
    )


def _build_model_and_examples(
    sentences: Sentences,
    links: Ragged,
    settings: TrainingSettings,
    encoder: EncoderReference | None,
) -> tuple[LearnedPreorderer, _PairExamples]:
    """Return the untrained model and its training examples."""
    lengths = np.array([len(words) for words in sentences], np.int64)
    check_links(links, lengths, None)
    trainable_rows = _select_trainable_rows(lengths, links)
    if encoder or settings.epochs is None:
        max_words = MAX_EMBEDDED_WORDS if encoder else MAX_TRAINING_WORDS
        trainable_rows = _sample_rows(trainable_rows, lengths, max_words, settings.seed)
    training_sentences = [sentences[row] for row in trainable_rows]
    targets = compute_alignment_targets(links.take(trainable_rows), lengths[trainable_rows])

    featurizer = Featurizer.build(training_sentences)
    embedder, embeddings, context_dim = None, None, 0
    if encoder:
        embedder = ContextualEmbedder(encoder)
        embeddings = embedder.embed_sentences(training_sentences, torch.get_num_threads())
        context_dim = embeddings.values.shape[1]
    network = PairScorer(len(featurizer), settings.network, context_dim)
    memory = RetrievalMemory.build(training_sentences, targets) if settings.memory else None
    fingerprints = np.unique(hash_sentences(sentences)) if settings.memory else None
    return (
        LearnedPreorderer(network, featurizer, memory, settings, fingerprints, embedder=embedder),
        _PairExamples(featurizer.encode(training_sentences), targets, embeddings),
    )


def _select_trainable_rows(lengths: np.ndarray, links: Ragged) -> np.ndarray:
    is_aligned, is_short = links.lengths > 0, lengths <= MAX_CHUNK_LENGTH
    trainable_rows = np.flatnonzero(is_aligned & is_short)
    drop_summary = (
        f"{np.sum(~is_aligned)} without word alignments, "
        f"{np.sum(is_aligned & ~is_short)} over {MAX_CHUNK_LENGTH} words"
    )
    if not len(trainable_rows):
        raise InputError(f"no sentence pair is usable for training ({drop_summary})")
    logger.info("Training on %d sentence pairs; dropped %s", len(trainable_rows), drop_summary)
    return trainable_rows


def _sample_rows(rows: np.ndarray, lengths: np.ndarray, max_words: int, seed: int) -> np.ndarray:
    shuffled = np.random.default_rng(seed).permutation(rows)
    sample = np.sort(shuffled[np.cumsum(lengths[shuffled]) <= max_words])
    if len(sample) < len(rows):
        logger.info("Sampled %d sentence pairs, for the limit of %d words", len(sample), max_words)
    return sample


def _train_network(
    network: PairScorer, examples: _PairExamples, settings: TrainingSettings
) -> PairScorer:
    rng = np.random.default_rng(settings.seed)
    rows = rng.permutation(len(examples.features))
    held_out_size = min(_MAX_HELD_OUT_PAIRS, int(_HELD_OUT_FRACTION * len(rows)))
    training = examples.take(rows[held_out_size:])
    held_out = examples.take(rows[:held_out_size]) if held_out_size else training
    epochs = settings.epochs or min(MAX_EPOCHS, MAX_TRAINING_WORDS // training.word_count)
    if settings.max_updates:
        epoch_limit = (
            settings.max_updates * _get_batch_words(training, settings) // training.word_count
        )
        epochs = min(epochs, max(epoch_limit, 1))

    best_network, early_stopping = network, EarlyStopping(settings.patience)
    averaged_networks = _run_epochs(network, training, settings, epochs, rng)
    for epoch, averaged in enumerate(averaged_networks, 1):
        loss = _compute_held_out_loss(averaged, held_out, settings.batch_words)
        logger.info("Epoch %d of at most %d: held-out loss %.4f", epoch, epochs, loss)
        if early_stopping.record_loss(epoch, loss):
            best_network = copy.deepcopy(averaged)
        if early_stopping.should_stop(epoch):
            break
    logger.info("Kept epoch %d", early_stopping.best_epoch)
    return best_network


def _get_batch_words(examples: _PairExamples, settings: TrainingSettings) -> int:
    return min(settings.batch_words, max(examples.word_count // _MIN_BATCHES, _MIN_BATCH_WORDS))


def _run_epochs(
    network: PairScorer,
    examples: _PairExamples,
    settings: TrainingSettings,
    epochs: int,
    rng: np.random.Generator,
) -> Iterator[PairScorer]:
    """Train for `epochs` epochs, yielding the averaged network after each epoch."""
    batch_words = _get_batch_words(examples, settings)
    averaged = copy.deepcopy(network).eval().requires_grad_(False)
    weights = list(network.parameters())
    for name, weight in network.named_parameters():
        if name.startswith(("embedding", "distance")) or "_head" in name:
            mark_as_embedding(weight)
    optimizer = Muon(weights, settings.learning_rate, settings.weight_decay)
    update_count = 0
    for _ in range(epochs):
        batches = batch_by_length(examples.features.lengths, batch_words, rng)
        with show_progress("Training", len(batches)) as advance:
            for rows in batches:
                update_count += 1
                factor = _compute_schedule_factor(update_count, epochs * len(batches))
                optimizer.param_groups[0]["lr"] = factor * settings.learning_rate
                (_compute_batch_loss(network, examples.take(rows)).total / batch_words).backward()
                torch.nn.utils.clip_grad_norm_(weights, 1.0)
                optimizer.step()
                optimizer.zero_grad()
                for average, weight in zip(averaged.parameters(), weights, strict=True):
                    average.lerp_(weight.detach(), min(1, 1 / (_AVERAGING_FRACTION * update_count)))
                advance(1)
        yield averaged


def _compute_schedule_factor(update_count: int, max_updates: int) -> float:
    """Return the learning rate's factor, with linear warmup and linear decay."""
    decay_factor = 1 - (1 - _FINAL_LEARNING_RATE_FACTOR) * update_count / max_updates
    return min(update_count / _WARMUP_UPDATES, decay_factor)


@torch.no_grad()
def _compute_held_out_loss(network: PairScorer, examples: _PairExamples, batch_words: int) -> float:
    batches = batch_by_length(examples.features.lengths, batch_words)
    return (
        sum(float(_compute_batch_loss(network, examples.take(rows)).order) for rows in batches)
        / examples.word_count
    )


def _compute_batch_loss(network: PairScorer, batch: _PairExamples) -> PairLoss:
    device = next(network.parameters()).device
    features, targets = (
        collate_features(batch.features),
        collate_targets(batch.targets),
    )
    contexts = None if batch.embeddings is None else pad_embeddings(batch.embeddings)
    with torch.autocast("cpu", torch.bfloat16, enabled=supports_native_bfloat16()):
        return compute_pair_loss(network, features.to(device), targets.to(device), contexts)
