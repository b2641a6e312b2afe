"""Maps each token to its two forms: the case-folded word and its stem."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.vocabulary import UNKNOWN_ID, Vocabulary

_STEM_LENGTH = 5
_IDEOGRAPHIC_STEM_LENGTH = 2
# Kana are above this code point too. Hangul is decomposed into jamo, which are below it.
_FIRST_IDEOGRAPH = "\u2e80"
_ACCENTS_AND_SPACES = re.compile("[\u0300-\u036f ]")


class FormVocabularies:
    """The word and stem vocabularies. Both languages share them, so equal forms have equal ids."""

    def __init__(self, words: Sequence[str] = (), stems: Sequence[str] = ()) -> None:
        self.words = Vocabulary(words)
        self.stems = Vocabulary(stems)

    def encode(self, lines: Sequence[str], *, grow: bool) -> tuple[Ragged, np.ndarray, np.ndarray]:
        """Return `lines` as rows of token type ids, and the word id and stem id of each type.

        Without `grow`, out-of-vocabulary forms get extended-vocabulary ids, valid for this call
        only.
        """
        types = Vocabulary()
        rows = types.encode(lines)
        words = [word.casefold() for word in types.get_words()]
        return (
            rows,
            _encode_forms(words, self.words, grow),
            _encode_forms(compute_stems(words), self.stems, grow),
        )


def compute_stems(words: Sequence[str]) -> list[str]:
    """Return a language-independent stem of each word: its prefix without accents."""
    unaccented_text = _ACCENTS_AND_SPACES.sub("", unicodedata.normalize("NFKD", "\n".join(words)))
    return [
        unaccented[: _STEM_LENGTH if unaccented < _FIRST_IDEOGRAPH else _IDEOGRAPHIC_STEM_LENGTH]
        or word
        for unaccented, word in zip(unaccented_text.split("\n"), words, strict=False)
    ]


def _encode_forms(forms: list[str], vocabulary: Vocabulary, grow: bool) -> np.ndarray:
    ids = vocabulary.encode(forms, grow=grow).values
    unknown_indices = np.flatnonzero(ids == UNKNOWN_ID)
    ids[unknown_indices] = (
        len(vocabulary) + Vocabulary().encode([forms[k] for k in unknown_indices.tolist()]).values
    )
    return ids
