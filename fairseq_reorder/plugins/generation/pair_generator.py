"""The fairseq generator that applies a learned preorderer."""

from typing import Any

import torch

from fairseq_reorder.data.symbols import EOS, PAD
from fairseq_reorder.plugins.datasets.dictionary import StreamDictionary
from fairseq_reorder.plugins.datasets.preordered_dataset import apply_reorderings
from fairseq_reorder.plugins.generation.generators import FairseqHypothesis, build_hypothesis
from fairseq_reorder.preorder.learned import LearnedPreorderer
from fairseq_reorder.streams.tags import StreamKind


class PairGenerator:
    """Generates the source stream of the permutation that a pair scorer predicts."""

    eos = EOS

    def __init__(
        self, preorderer: LearnedPreorderer, stream: StreamKind, dictionary: StreamDictionary
    ) -> None:
        self._preorderer = preorderer
        self._stream = stream
        self._dictionary = dictionary

    def generate(
        self, models: Any, sample: dict[str, Any], **kwargs: Any
    ) -> list[list[FairseqHypothesis]]:
        """Return one hypothesis for each sentence in `sample`, with a score of zero."""
        sources = [row[row != PAD] for row in sample["net_input"]["src_tokens"].cpu()]
        reorderings = self._preorderer.reorder(map(self._dictionary.decode_words, sources))
        streams = apply_reorderings(reorderings, self._stream, self._dictionary, sources)
        return [
            [build_hypothesis(ids, torch.zeros(len(ids)), torch.tensor(0.0))] for ids in streams
        ]
