"""Trains the phrase table and the language model from tokenized, word-aligned text."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairseq_reorder.alignment.corpus import AlignedBlock, read_aligned_blocks
from fairseq_reorder.errors import InputError
from fairseq_reorder.lm.ngram.counting import group_pairs
from fairseq_reorder.lm.ngram.estimation import compact_vocabulary, train_ngram_model
from fairseq_reorder.lm.ngram.model import NgramModel
from fairseq_reorder.phrase_based.extraction import MAX_PHRASE_LENGTH, extract_phrase_pairs
from fairseq_reorder.phrase_based.phrase_scores import estimate_phrase_scores, select_alignments
from fairseq_reorder.phrase_based.phrase_table import PhraseTable
from fairseq_reorder.phrase_based.phrase_trie import index_phrases, prune_trie
from fairseq_reorder.phrase_based.reordering_table import estimate_reordering_scores
from fairseq_reorder.text.ragged import Ragged, compute_offsets
from fairseq_reorder.text.reader import StrPath, get_display_name, read_blocks
from fairseq_reorder.text.vocabulary import Vocabulary

# The weights of the four scores when the translations of a source phrase are ranked for pruning.
_PRUNING_WEIGHTS = np.array([0.5, 0.25, 1.0, 0.25], np.float32)


class TrainingCorpus(NamedTuple):
    """Aligned sentence pairs, and the number of pairs dropped for an empty or overlong side."""

    pairs: AlignedBlock
    vocabulary: Vocabulary
    dropped_count: int


def read_training_corpus(
    source: StrPath,
    target: StrPath,
    links: StrPath,
    *,
    max_sentence_length: int = 100,
    one_based: bool = False,
) -> TrainingCorpus:
    """Read the pairs with 1 to `max_sentence_length` words on each side.

    Raises `InputError` if there is none, or if the files are inconsistent.
    """
    vocabulary = Vocabulary()
    blocks, dropped_count = [], 0
    for block in read_aligned_blocks(source, target, links, vocabulary, one_based=one_based):
        lengths = np.stack([block.source.lengths, block.target.lengths])
        rows = np.flatnonzero(((lengths > 0) & (lengths <= max_sentence_length)).all(axis=0))
        dropped_count += len(block.source) - len(rows)
        if len(rows):
            blocks.append([column.take(rows) for column in block])
    if not blocks:
        raise InputError(
            f"{get_display_name(source)} and {get_display_name(target)} have no sentence pair "
            f"with 1 to {max_sentence_length} words on each side"
        )
    pairs = AlignedBlock(*map(Ragged.concatenate, zip(*blocks, strict=True)))
    return TrainingCorpus(pairs, vocabulary, dropped_count)


def train_phrase_table(
    corpus: AlignedBlock, vocabulary: Vocabulary, max_phrase_length: int = 5, table_limit: int = 100
) -> PhraseTable:
    """Extract and score phrase pairs, and keep the best `table_limit` for each source phrase.

    Raises `InputError` if a limit is out of range or `corpus` yields no phrase pair.
    """
    if not 1 <= max_phrase_length <= MAX_PHRASE_LENGTH:
        raise InputError(
            f"max_phrase_length must be between 1 and {MAX_PHRASE_LENGTH}, got {max_phrase_length}"
        )
    if table_limit < 1:
        raise InputError(f"table_limit must be at least 1, got {table_limit}")
    occurrences = extract_phrase_pairs(corpus, max_phrase_length)
    if not len(occurrences):
        raise InputError(
            f"the word alignments yield no phrase pair of up to {max_phrase_length} words"
        )
    source_trie, source_nodes = index_phrases(
        corpus.source, occurrences["source_start"], occurrences["source_length"]
    )
    target_trie, target_nodes = index_phrases(
        corpus.target, occurrences["target_start"], occurrences["target_length"]
    )
    pairs = group_pairs(source_nodes, target_nodes)
    examples = select_alignments(occurrences, pairs)
    scores = estimate_phrase_scores(corpus, pairs, examples)
    selected = _select_best_pairs(pairs.first, scores, table_limit)
    source_trie, source_nodes = prune_trie(source_trie, pairs.first[selected])
    target_trie, target_nodes = prune_trie(target_trie, pairs.second[selected])
    return PhraseTable(
        vocabulary,
        max_phrase_length,
        source_trie,
        target_trie,
        compute_offsets(np.bincount(source_nodes, minlength=len(source_trie))).astype(np.int32),
        target_nodes,
        examples["link_mask"][selected],
        scores.take(selected, axis=0).astype(np.float16),
        *estimate_reordering_scores(occurrences, pairs, selected),
    )


def _select_best_pairs(sources: np.ndarray, scores: np.ndarray, table_limit: int) -> np.ndarray:
    """Return the indices of each source phrase's best pairs, best first. `sources` is sorted."""
    costs = np.abs(np.einsum("ij,j->i", scores, _PRUNING_WEIGHTS))
    # Non-negative floats have the same order as their bit patterns.
    ranking = np.argsort(sources.astype(np.int64) << 32 | costs.view(np.int32), kind="stable")
    ranks = np.arange(len(sources)) - compute_offsets(np.bincount(sources))[sources]
    return ranking[ranks < table_limit]


def train_language_model(
    target: Ragged, vocabulary: Vocabulary, order: int = 5, monolingual: Sequence[StrPath] = ()
) -> NgramModel:
    """Estimate a model of `target` and the non-empty lines of tokenized `monolingual` files."""
    target, vocabulary = compact_vocabulary(target, vocabulary)
    blocks = [target]
    for path in monolingual:
        for _, (lines,) in read_blocks(path, tokenized=1):
            sentences = vocabulary.encode(lines)
            blocks.append(sentences.take(np.flatnonzero(sentences.lengths)))
    return train_ngram_model(Ragged.concatenate(blocks), vocabulary, order)
