"""Contextual word embeddings from a frozen pretrained encoder, as an input of the pair scorer."""

from functools import cached_property
from itertools import batched
from typing import TYPE_CHECKING

import numpy as np

from fairseq_reorder.alignment.pretrained.reference import EncoderReference
from fairseq_reorder.preorder.features import Sentences
from fairseq_reorder.runtime.progress import show_progress
from fairseq_reorder.text.ragged import Ragged, compute_offsets

if TYPE_CHECKING:
    from fairseq_reorder.alignment.pretrained.encoder import WordEncoder

_CHUNK_SIZE = 1000  # In sentences.
_MIN_DEVIATION = 1e-3


class ContextualEmbedder:
    """Embeds words with the encoder `reference`, and standardizes each dimension.

    `statistics` holds the mean and the standard deviation of each dimension. If it is None, it is
    estimated from the first sentences to be embedded. The encoder is loaded on first use.
    """

    def __init__(self, reference: EncoderReference, statistics: np.ndarray | None = None) -> None:
        self.reference, self.statistics = reference, statistics

    @cached_property
    def _encoder(self) -> WordEncoder:
        from fairseq_reorder.alignment.pretrained.encoder import load_matching_encoder

        encoder = load_matching_encoder(self.reference, self.statistics, "preorderer")
        self.reference = encoder.reference
        return encoder

    def embed_sentences(self, sentences: Sentences, threads: int | None = None) -> Ragged:
        """Return one float16 vector per word, with one row per sentence."""
        offsets = compute_offsets([len(words) for words in sentences])
        values, start = np.empty((offsets[-1], self._encoder.embed_dim), np.float16), 0
        with show_progress("Encoding", len(sentences)) as advance:
            for chunk in batched(sentences, _CHUNK_SIZE, strict=False):
                # The encoder splits at whitespace, which must not change the word count.
                lines = [" ".join("".join(word.split()) or "-" for word in row) for row in chunk]
                vectors = self._encoder.embed_words(lines, threads).values
                if self.statistics is None:
                    deviations = vectors.std(0).clip(min=_MIN_DEVIATION)
                    self.statistics = np.stack([vectors.mean(0), deviations])
                mean, deviation = self.statistics
                values[start : start + len(vectors)] = (vectors - mean) / deviation
                start += len(vectors)
                advance(len(chunk))
        return Ragged(values, offsets)
