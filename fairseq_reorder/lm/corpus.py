"""Builds the training and held-out examples of a reordering model."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fairseq_reorder.alignment.corpus import AlignedBlock
from fairseq_reorder.errors import InputError
from fairseq_reorder.lm.examples import (
    NgramExamples,
    build_ngram_examples,
    build_operation_sequences,
)
from fairseq_reorder.lm.settings import ModelSettings
from fairseq_reorder.lm.symbols import SymbolTable
from fairseq_reorder.streams.operations import MAX_ALIGNED_WORDS
from fairseq_reorder.text.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

_MAX_HELD_OUT_PAIRS, _HELD_OUT_FRACTION = 1000, 0.05


class TrainingCorpus(NamedTuple):
    """A symbol table, and the training and held-out examples encoded with it."""

    symbols: SymbolTable
    training: NgramExamples
    held_out: NgramExamples


def build_corpus(
    training: Iterable[AlignedBlock],
    held_out: Iterable[AlignedBlock] | None,
    vocabulary: Vocabulary,
    settings: ModelSettings,
) -> TrainingCorpus:
    """Build the symbol table and examples from aligned blocks encoded with `vocabulary`.

    If `held_out` is None, a random sample of `training` is held out. Raises `InputError` if there
    are too few usable sentence pairs, or if the held-out source and target appear to be swapped.
    """
    examples = _collect_examples(training, vocabulary, settings, "training")
    if held_out is None:
        examples, held_out_examples = _split_held_out(examples, settings.seed)
    else:
        held_out_examples = _collect_examples(held_out, vocabulary, settings, "held-out")
    symbols = SymbolTable.from_most_frequent(examples, vocabulary, settings)
    symbols.validate_language_direction(held_out_examples, vocabulary)
    return TrainingCorpus(
        symbols, symbols.encode(examples, vocabulary), symbols.encode(held_out_examples, vocabulary)
    )


def _collect_examples(
    blocks: Iterable[AlignedBlock], vocabulary: Vocabulary, settings: ModelSettings, split_name: str
) -> NgramExamples:
    chunks, pair_count, usable_count, link_count = [], 0, 0, 0
    for block in blocks:
        lengths = np.stack([block.source.lengths, block.target.lengths])
        rows = np.flatnonzero(((lengths > 0) & (lengths <= MAX_ALIGNED_WORDS)).all(axis=0))
        usable_block = AlignedBlock(*(column.take(rows) for column in block))
        sequences = build_operation_sequences(usable_block, vocabulary, settings.reverse)
        chunks.append(build_ngram_examples(sequences, settings.kind))
        pair_count += len(block.source)
        usable_count += len(rows)
        link_count += len(usable_block.links.values)
    if not link_count:
        raise InputError(
            f"none of the {pair_count} {split_name} pairs has words on both sides "
            "and word alignments"
        )
    if usable_count < pair_count:
        logger.info(
            "Dropped %d %s pairs with an empty or too long side",
            pair_count - usable_count,
            split_name,
        )
    return NgramExamples.concatenate(chunks)


def _split_held_out(examples: NgramExamples, seed: int) -> tuple[NgramExamples, NgramExamples]:
    pair_indices = np.random.default_rng(seed).permutation(len(examples.target))
    if len(pair_indices) < 2:
        raise InputError("training requires at least 2 sentence pairs, because 1 is held out")
    held_out_count = int(np.clip(_HELD_OUT_FRACTION * len(pair_indices), 1, _MAX_HELD_OUT_PAIRS))
    return examples.take(np.sort(pair_indices[held_out_count:])), examples.take(
        pair_indices[:held_out_count]
    )
