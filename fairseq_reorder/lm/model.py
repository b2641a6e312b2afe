"""The feed-forward reordering model, which scores word-aligned sentence pairs."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np
import torch

from fairseq_reorder.alignment.corpus import AlignedBlock, encode_aligned_block
from fairseq_reorder.alignment.links import parse_links
from fairseq_reorder.lm.examples import (
    NgramExamples,
    build_ngram_examples,
    build_operation_sequences,
)
from fairseq_reorder.lm.model_file import MODEL_KIND, MODEL_VERSION, read_model_file
from fairseq_reorder.lm.network import Network
from fairseq_reorder.lm.settings import ModelSettings
from fairseq_reorder.lm.symbols import SymbolTable, is_tag_symbol
from fairseq_reorder.runtime.device import select_device_type
from fairseq_reorder.runtime.jit import cached_njit
from fairseq_reorder.serialization import save_archive
from fairseq_reorder.streams.extraction import extract_stream
from fairseq_reorder.streams.formatting import StreamFormatter
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.reader import StrPath, check_segmentation
from fairseq_reorder.text.vocabulary import Vocabulary

_DEDUPLICATION_CHUNK_SIZE = 1 << 19  # Duplicate n-grams within a chunk are scored once.
_SCORING_BATCH_SIZE = 4096


class Perplexity(NamedTuple):
    """Perplexity over all target stream tokens, over words only, and over tags only."""

    overall: float
    words: float  # The end of a sentence counts as a word.
    tags: float | None

    def __str__(self) -> str:
        tags = "" if self.tags is None else f" (words {self.words:.3f}, tags {self.tags:.3f})"
        return f"{self.overall:.3f}{tags}"


class TokenScores(NamedTuple):
    """The target stream of one sentence pair, and the log-probability of each token."""

    tokens: list[str]  # The target stream.
    log_probabilities: list[float]  # One for each token, and one for the sentence end.


@dataclass(eq=False)
class ReorderingModel:
    """Scores the target stream of a word-aligned sentence pair, given its source stream.

    `source` and `target` are tokenized lines. `links` holds lines of `i-j` links, or the result of
    `Aligner.align`. Scores are natural log-probabilities. With `normalised=False` they are logits,
    which are much faster to compute and which NCE training makes approximately normalized.
    """

    settings: ModelSettings
    symbols: SymbolTable
    network: Network

    def score(
        self,
        source: Sequence[str],
        target: Sequence[str],
        links: Sequence[str] | Ragged,
        *,
        normalised: bool = True,
    ) -> np.ndarray:
        """Return the log-probability of each pair's target stream, given its source stream."""
        return self.score_block(*encode_pairs(source, target, links), normalised)

    def score_tokens(
        self,
        source: Sequence[str],
        target: Sequence[str],
        links: Sequence[str] | Ragged,
        *,
        normalised: bool = True,
    ) -> list[TokenScores]:
        """Return each pair's target stream, with the log-probability of each token."""
        return self.score_block_tokens(*encode_pairs(source, target, links), normalised)

    def perplexity(
        self, source: Sequence[str], target: Sequence[str], links: Sequence[str] | Ragged
    ) -> Perplexity:
        """Return the perplexity of the target streams of all sentence pairs."""
        return self.compute_perplexity(self.build_examples(*encode_pairs(source, target, links)))

    def score_block(
        self, block: AlignedBlock, vocabulary: Vocabulary, normalized: bool
    ) -> np.ndarray:
        """Return the log-probability of each sentence pair of an encoded `block`."""
        examples = self.build_examples(block, vocabulary)
        return sum_by_pair(examples, self.score_examples(examples, normalized))

    def score_block_tokens(
        self, block: AlignedBlock, vocabulary: Vocabulary, normalized: bool
    ) -> list[TokenScores]:
        """Return the token scores of each sentence pair of an encoded `block`."""
        examples = self.build_examples(block, vocabulary)
        scores = Ragged(self.score_examples(examples, normalized), examples.target.offsets)
        sequences = build_operation_sequences(block, vocabulary, self.settings.reverse)
        text = StreamFormatter(vocabulary).format_stream(
            extract_stream(sequences, self.settings.kind, "target")
        )
        streams = map(str.split, text.decode().split("\n")[:-1])
        return list(map(TokenScores, streams, scores.tolist(), strict=True))

    def build_examples(self, block: AlignedBlock, vocabulary: Vocabulary) -> NgramExamples:
        """Build the examples of `block`, encoded as this model's symbols.

        Raises `InputError` if the source and target appear to be swapped, or if the source appears
        to be in another language.
        """
        sequences = build_operation_sequences(block, vocabulary, self.settings.reverse)
        examples = build_ngram_examples(sequences, self.settings.kind)
        self.symbols.validate_language_direction(examples, vocabulary)
        self.symbols.validate_source_language(block.source, vocabulary, self.settings.reverse)
        return self.symbols.encode(examples, vocabulary)

    @torch.inference_mode()
    def score_examples(self, examples: NgramExamples, normalized: bool = True) -> np.ndarray:
        """Return the log-probability of each example, or its logit if `normalized` is false."""
        scores = np.empty(len(examples.target_ids), np.float32)
        for start in range(0, len(scores), _DEDUPLICATION_CHUNK_SIZE):
            example_indices = np.arange(start, min(start + _DEDUPLICATION_CHUNK_SIZE, len(scores)))
            distinct, inverse_indices = _deduplicate_rows(
                examples.get_ngrams(example_indices, self.settings)
            )
            batches = np.split(
                distinct, range(_SCORING_BATCH_SIZE, len(distinct), _SCORING_BATCH_SIZE)
            )
            batch_scores = [self.network.score(batch, normalized) for batch in batches]
            scores[example_indices] = np.concatenate(batch_scores)[inverse_indices]
        return scores

    def compute_perplexity(self, examples: NgramExamples) -> Perplexity:
        """Return the perplexity of `examples`, a result of `build_examples`."""
        scores, is_tag = (
            torch.from_numpy(self.score_examples(examples)),
            is_tag_symbol(examples.target_ids),
        )
        overall, word_perplexity, tag_perplexity = (
            float(torch.exp(-subset_scores.double().mean()))
            for subset_scores in (scores, scores[~is_tag], scores[is_tag])
        )
        return Perplexity(overall, word_perplexity, tag_perplexity if is_tag.any() else None)

    def save(self, path: StrPath) -> None:
        """Save the model with its vocabularies sorted.

        In training, words of equal count are in order of first occurrence, which reveals text.
        """
        symbols = self.symbols
        source_words, target_words = symbols.source.get_words(), symbols.target.get_words()
        metadata = {
            "settings": asdict(self.settings),
            "source_words": sorted(source_words),
            "target_words": sorted(target_words),
        }
        old_ids = np.arange(len(symbols))
        for words, end in ((target_words, symbols.output_size), (source_words, len(symbols))):
            start = end - len(words)
            old_ids[start:end] = [
                start + k for k in sorted(range(len(words)), key=words.__getitem__)
            ]
        arrays = {name: tensor.cpu().numpy() for name, tensor in self.network._asdict().items()}
        for name in ("embeddings", "output", "output_bias"):
            arrays[name] = arrays[name][old_ids[: len(arrays[name])]]
        save_archive(path, MODEL_KIND, MODEL_VERSION, metadata, arrays)

    @classmethod
    def load(cls, path: StrPath) -> ReorderingModel:
        """Load the model file at `path`. Raises `FormatError` if it is corrupt or too new."""
        settings, symbols, arrays = read_model_file(path)
        device = select_device_type()
        tensors = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
        return cls(settings, symbols, Network(**tensors))


def encode_pairs(
    source: Sequence[str], target: Sequence[str], links: Sequence[str] | Ragged
) -> tuple[AlignedBlock, Vocabulary]:
    """Encode tokenized sentence pairs and their word alignments with a new vocabulary."""
    check_segmentation(source, "the source")
    check_segmentation(target, "the target")
    vocabulary = Vocabulary()
    parsed = links if isinstance(links, Ragged) else parse_links(links)
    return encode_aligned_block(source, target, parsed, vocabulary), vocabulary


def sum_by_pair(examples: NgramExamples, values: np.ndarray) -> np.ndarray:
    """Sum `values`, which has one element per example, over each sentence pair."""
    return np.add.reduceat(values, examples.target.offsets[:-1], dtype=float)


@cached_njit(nogil=True)
def _deduplicate_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows in order of first occurrence, and each row's index among them."""
    mask = (2 << int(math.log2(2 * len(rows)))) - 1
    table = np.full(mask + 1, -1, np.int32)
    distinct, inverse_indices, distinct_count = (
        np.empty_like(rows),
        np.empty(len(rows), np.int32),
        0,
    )
    for row in range(len(rows)):
        hash_value = 0
        for column in range(rows.shape[1]):
            distinct[distinct_count, column] = rows[row, column]
            hash_value = (hash_value + rows[row, column]) * 0x2545F4914F6CDD1D
        slot = hash_value >> 32 & mask
        while table[slot] >= 0 and not np.array_equal(distinct[table[slot]], rows[row]):
            slot = (slot + 1) & mask
        if table[slot] < 0:
            table[slot] = distinct_count
            distinct_count += 1
        inverse_indices[row] = table[slot]
    return distinct[:distinct_count], inverse_indices
