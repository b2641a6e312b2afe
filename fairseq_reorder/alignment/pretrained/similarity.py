"""Computes the cosine similarities of the words of sentence pairs."""

from collections.abc import Iterable
from functools import cached_property
from itertools import batched
from typing import TYPE_CHECKING

import numpy as np

from fairseq_reorder.alignment.hmm.batching import MAX_SENTENCE_LENGTH
from fairseq_reorder.alignment.pretrained.reference import EncoderReference
from fairseq_reorder.runtime.progress import show_progress
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from fairseq_reorder.alignment.pretrained.encoder import WordEncoder

SentencePair = tuple[str, str]

_CHUNK_SIZE = 500  # In pairs.
_MIN_NORM = 1e-6


class SimilarityScorer:
    """Compares word embeddings after subtracting the mean embedding of each language.

    `means` has one row per side. If it is None, it is estimated from the first pairs to be scored.
    The encoder is loaded on first use.
    """

    def __init__(self, reference: EncoderReference, means: np.ndarray | None = None) -> None:
        self.reference = reference
        self.means = means

    @cached_property
    def _encoder(self) -> WordEncoder:
        from fairseq_reorder.alignment.pretrained.encoder import load_matching_encoder

        encoder = load_matching_encoder(self.reference, self.means, "aligner model")
        self.reference = encoder.reference
        return encoder

    def score_pairs(
        self, pairs: Iterable[SentencePair], threads: int | None
    ) -> dict[SentencePair, np.ndarray]:
        """Return the (source words, target words) matrix of each pair that can be aligned."""
        alignable_pairs = _select_alignable_pairs(list(dict.fromkeys(pairs)))
        similarities = {}
        with show_progress("Encoding", len(alignable_pairs)) as advance:
            for chunk in batched(alignable_pairs, _CHUNK_SIZE, strict=False):
                lines = [line for side in zip(*chunk, strict=True) for line in side]
                embeddings = self._encoder.embed_words(lines, threads)
                self._normalize_embeddings(embeddings)
                for row, pair in enumerate(chunk):
                    similarities[pair] = embeddings[row] @ embeddings[len(chunk) + row].T
                advance(len(chunk))
        return similarities

    def _normalize_embeddings(self, embeddings: Ragged) -> None:
        """Center and normalize the source rows, and then the target rows, in place."""
        sides = np.split(embeddings.values, [embeddings.offsets[len(embeddings) // 2]])
        if self.means is None:
            self.means = np.stack([vectors.mean(axis=0) for vectors in sides])
        for vectors, mean in zip(sides, self.means, strict=True):
            vectors -= mean
            vectors /= np.sqrt(np.vecdot(vectors, vectors)).clip(min=_MIN_NORM)[:, None]


def _select_alignable_pairs(pairs: list[SentencePair]) -> list[SentencePair]:
    lengths = Vocabulary().encode([line for pair in pairs for line in pair]).lengths.reshape(-1, 2)
    is_alignable = ((lengths > 0) & (lengths <= MAX_SENTENCE_LENGTH)).all(axis=1)
    return [pairs[row] for row in np.flatnonzero(is_alignable)]
