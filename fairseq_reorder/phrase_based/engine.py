"""Adapts a phrase-based model to the `TranslationEngine` interface."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairseq_reorder.data.codec import ASCII_PUNCTUATION, Codec
from fairseq_reorder.decoding.candidates import Candidate
from fairseq_reorder.phrase_based.masking import SPAN_MASK, TAG_MASK
from fairseq_reorder.phrase_based.model import PhraseBasedModel
from fairseq_reorder.phrase_based.phrase_table import PhraseTable
from fairseq_reorder.text.escaping import strip_tags
from fairseq_reorder.text.markup import parse_tag
from fairseq_reorder.text.tokenization.joiners import remove_marks
from fairseq_reorder.text.tokenization.spacing import Sentence
from fairseq_reorder.text.vocabulary import UNKNOWN_ID


class MaskedSentence(NamedTuple):
    """The decoder's input, and the original of each masked word by its index."""

    words: list[str]
    copies: dict[int, str]


def mask_sentences(
    sentences: Sequence[Sequence[str]], table: PhraseTable, codec: Codec, lowercase: bool
) -> list[MaskedSentence]:
    """Convert `sentences` to the words of `table`. Inline tags are dropped, to be inserted later.

    An unknown word is replaced by its first known variant: with ASCII punctuation, or in lowercase.
    """
    words = list({word: None for sentence in sentences for word in sentence})
    forms = {word: word.lower() if lowercase else word for word in words}
    is_known = _find_known_words(table, list(forms.values()))
    for convert in (lambda word: word.translate(ASCII_PUNCTUATION), str.lower):
        variants = [convert(forms[word]) for word in words]
        is_replaced = _find_known_words(table, variants) & ~is_known
        forms |= {words[index]: variants[index] for index in np.flatnonzero(is_replaced)}
        is_known |= is_replaced
    copied_words = set(filter(codec.is_copied, words))
    masked_sentences = []
    for sentence in sentences:
        kept = [word for word in sentence if not (word in copied_words and parse_tag(word))]
        copies = {index: word for index, word in enumerate(kept) if word in copied_words}
        masked = [SPAN_MASK if word in copied_words else forms[word] for word in kept]
        masked_sentences.append(MaskedSentence(masked, copies))
    return masked_sentences


def _find_known_words(table: PhraseTable, words: list[str]) -> np.ndarray:
    """Return a mask of the `words` that are in the vocabulary of `table`."""
    return table.vocabulary.encode(words, grow=False).values != UNKNOWN_ID


class PhraseBasedSearch:
    """A `TranslationEngine` for a `model` that was trained on masked text.

    If `codec` has a spacing table, the model's target words have joiner marks.
    """

    def __init__(
        self, model: PhraseBasedModel, codec: Codec, lowercase: bool, nbest_size: int
    ) -> None:
        self._model, self._codec, self._lowercase = model, codec, lowercase
        self._nbest_size = nbest_size
        self._weights = np.array([model.weights[name] for name in model.feature_names])

    def search(self, sources: Sequence[Sequence[str]]) -> list[list[Candidate]]:
        """Return the candidates for each source stream, best first."""
        model = self._model
        sentences = [strip_tags(" ".join(stream)).split() for stream in sources]
        masked = mask_sentences(sentences, model.models.phrase_table, self._codec, self._lowercase)
        nbest_lists = model.decode([sentence.words for sentence in masked], self._nbest_size)
        beams = []
        for source, nbest in zip(masked, nbest_lists, strict=True):
            beam = []
            weighted_features = (nbest.features * self._weights).tolist()
            for row, tokens in enumerate(nbest.translations):
                target = self._unmask_tokens(source, tokens, nbest.links[row])
                features = dict(zip(model.feature_labels, weighted_features[row], strict=True))
                beam.append(Candidate(target.words, features, joined=target.joined))
            beams.append(beam)
        return beams

    def _unmask_tokens(
        self, source: MaskedSentence, tokens: list[str], links: np.ndarray
    ) -> Sentence:
        """Replace each mask by the copied word that it is aligned to, or else drop it."""
        tokens, remaining = list(tokens), dict(source.copies)
        for source_index, target_index in links.tolist() if remaining else ():
            if source_index in remaining and SPAN_MASK in tokens[target_index]:
                word = remaining.pop(source_index)
                tokens[target_index] = tokens[target_index].replace(SPAN_MASK, word)
        strip_marks = remove_marks if self._codec.spacing else str
        tokens = [token for token in tokens if strip_marks(token) not in (SPAN_MASK, TAG_MASK, "")]
        return Sentence.from_joiners(tokens) if self._codec.spacing else Sentence.from_words(tokens)
