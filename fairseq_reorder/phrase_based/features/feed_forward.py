"""The feed-forward reordering models of `lm` as a feature of the decoder."""

from dataclasses import dataclass

import numpy as np

from fairseq_reorder.errors import InputError
from fairseq_reorder.lm.examples import BOUNDARY, NgramExamples, get_operation_mask
from fairseq_reorder.lm.model_file import StoredModel, read_model_file
from fairseq_reorder.phrase_based.features.networks import NO_SYMBOL
from fairseq_reorder.phrase_based.features.operations import END_ROW
from fairseq_reorder.streams.extraction import extract_stream
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.reader import StrPath
from fairseq_reorder.text.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class FeedForwardModel:
    """An `osm`, `lexreo` or `lex` model. Its score is the unnormalized one of `ReorderingModel`."""

    stored: StoredModel

    @classmethod
    def load(cls, path: StrPath) -> FeedForwardModel:
        """Load a file that `lm train` wrote. Raises `InputError` if the model is reversed."""
        stored = read_model_file(path)
        if stored.settings.reverse:
            raise InputError(
                f"{path} predicts the source from the target, so it can only rescore n-best "
                "lists. Train the decoder's model without --reverse."
            )
        return cls(stored)

    def encode_entries(self, sequences: Ragged, vocabulary: Vocabulary) -> np.ndarray:
        """Return the (source, target) symbols that each entry adds to the two streams."""
        kind = self.stored.settings.kind
        source, target = (extract_stream(sequences, kind, side) for side in ("source", "target"))
        encoded = self.stored.symbols.encode(NgramExamples(source, target, target), vocabulary)
        symbols = np.full((len(sequences.values), 2), NO_SYMBOL, np.int32)
        operations = sequences.values[:, 0]
        symbols[get_operation_mask(kind, "source")[operations], 0] = encoded.source.values
        symbols[get_operation_mask(kind, "target")[operations], 1] = encoded.target.values
        symbols[END_ROW] = NO_SYMBOL, BOUNDARY
        return symbols
