"""A backoff n-gram model with its vocabulary, and its file format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairseq_reorder.lm.ngram import automaton
from fairseq_reorder.lm.ngram.automaton import RECORD_SIZE, SPECIAL_TOKENS, START_TOKEN
from fairseq_reorder.lm.ngram.storage import load_model, pack_vocabulary, unpack_vocabulary
from fairseq_reorder.serialization import save_archive
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.reader import StrPath
from fairseq_reorder.text.vocabulary import UNKNOWN_ID, Vocabulary

_KIND, _VERSION = "n-gram model", 1


@dataclass(frozen=True, eq=False)
class NgramModel:
    """An n-gram model for `automaton.score_token`.

    The tokens of the words of `vocabulary` follow `SPECIAL_TOKENS`, so the text `<s>` is a word.
    """

    records: np.ndarray
    vocabulary: Vocabulary
    order: int

    @property
    def start_state(self) -> int:
        """The state after `<s>`."""
        return int(self.records[RECORD_SIZE * (START_TOKEN + 1) + 2])

    def encode(self, lines: Sequence[str]) -> Ragged:
        """Return the tokens of each line, with `UNKNOWN_TOKEN` for an unseen word."""
        ids, offsets = self.vocabulary.encode(lines, grow=False).arrays
        tokens = np.where(ids == UNKNOWN_ID, automaton.UNKNOWN_TOKEN, ids + len(SPECIAL_TOKENS))
        return Ragged(tokens, offsets)

    def map_vocabulary(self, vocabulary: Vocabulary) -> np.ndarray:
        """Return the token of each word of `vocabulary`."""
        return self.encode(vocabulary.get_words()).values

    def score_sentences(self, tokens: Ragged) -> np.ndarray:
        """Return the natural log-probability of each row of `tokens`, including `</s>`."""
        totals = np.zeros(len(tokens))
        automaton.score_rows(self.records, self.start_state, *tokens.arrays, totals)
        return totals

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays to store."""
        words = pack_vocabulary(self.vocabulary)
        return {"records": self.records, "words": words, "order": np.array(self.order, np.int64)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> NgramModel:
        """Reverse `to_arrays`. Raises `ValueError` if the arrays are inconsistent."""
        # NumPy allocates the copy in huge pages, which makes random queries faster.
        records = arrays["records"].copy()
        model = cls(records, unpack_vocabulary(arrays["words"]), int(arrays["order"]))
        automaton.find_headers(model.records)
        if model.records[0] != len(SPECIAL_TOKENS) + len(model.vocabulary):
            raise ValueError("the unigram count differs from the vocabulary size")
        return model

    def save(self, path: StrPath) -> None:
        """Write the model to `path`."""
        save_archive(path, _KIND, _VERSION, {}, self.to_arrays())

    @classmethod
    def load(cls, path: StrPath) -> NgramModel:
        """Load the model at `path`. Raises `FormatError` if the file is not a valid model."""
        return load_model(path, _KIND, _VERSION, cls.from_arrays)
