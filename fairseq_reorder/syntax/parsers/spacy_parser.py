"""spaCy's dependency parser, with its output converted to constituency trees."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

from fairseq_reorder.errors import InputError
from fairseq_reorder.syntax.parsers.constituents import convert_to_constituents
from fairseq_reorder.syntax.parsers.dependencies import Dependencies
from fairseq_reorder.syntax.parsers.parentheses import parse_parentheticals_separately
from fairseq_reorder.syntax.parsers.treebank_tokens import BRACKETS
from fairseq_reorder.syntax.trees import Node

if TYPE_CHECKING:
    from spacy.tokens import Doc

_BATCH_SIZE = 32  # Small enough for the activations to stay in the processor's cache.
_MAX_VOCABULARY_SIZE = 200_000
_UNUSED_COMPONENTS = ["ner", "lemmatizer", "attribute_ruler", "senter"]
# spaCy's models were trained on untokenized text, and use whitespace as a feature.
_SURFACE_FORMS = {name: bracket for bracket, name in BRACKETS.items()} | {"``": '"', "''": '"'}
_NO_SPACE_AFTER = frozenset(["``", "`", "-LRB-", "-LSB-", "$", "-"])
_NO_SPACE_BEFORE = frozenset(
    [
        ".",
        ",",
        ";",
        ":",
        "?",
        "!",
        "%",
        "-",
        "''",
        "'",
        "-RRB-",
        "-RSB-",
        "n't",
        "'s",
        "'re",
        "'ve",
        "'ll",
        "'d",
        "'m",
    ]
)
_SENTENCE_ENDS = frozenset(".?!")


class SpacyParser:
    """A `Parser` for the spaCy `model`. Raises `InputError` unless it tags and parses English."""

    def __init__(self, model: str) -> None:
        import spacy
        from thinc.api import use_ops

        # NumPy multiplies these matrices faster than spaCy's bundled BLIS.
        with use_ops("numpy", use_blis=False):
            self._nlp = spacy.load(model, exclude=_UNUSED_COMPONENTS)
        if self._nlp.lang != "en" or not {"tagger", "parser"} <= set(self._nlp.pipe_names):
            raise InputError(f"spaCy's model {model} does not tag and parse English")

    def parse(self, sentences: Sequence[Sequence[str]]) -> Iterator[Node | None]:
        """Return the constituency tree of each sentence."""
        return parse_parentheticals_separately(sentences, self._parse_batch)

    def _parse_batch(self, sentences: list[Sequence[str]]) -> list[Node]:
        # A memory zone frees new vocabulary entries, so memory does not grow with the corpus.
        with (
            self._nlp.memory_zone()
            if len(self._nlp.vocab) > _MAX_VOCABULARY_SIZE
            else nullcontext()
        ):
            documents = self._nlp.pipe(map(self._build_document, sentences), batch_size=_BATCH_SIZE)
            return list(map(self._build_tree, sentences, list(documents), strict=True))

    def _build_tree(self, words: Sequence[str], document: Doc) -> Node:
        strings = self._nlp.vocab.strings
        tags, labels, offsets = document.to_array(["TAG", "DEP", "HEAD"]).T
        parse = Dependencies(
            words,
            [strings[tag] for tag in tags.tolist()],
            [index + offset for index, offset in enumerate(offsets.view("int64").tolist())],
            [strings[label] for label in labels.tolist()],
        )
        return convert_to_constituents(parse)

    def _build_document(self, words: Sequence[str]) -> Doc:
        from spacy.tokens import Doc

        spaces = [
            word not in _NO_SPACE_AFTER and next_word not in _NO_SPACE_BEFORE
            for word, next_word in zip(words, [*words[1:], "."], strict=True)
        ]
        # The parser may start a new sentence only after sentence-final punctuation.
        sentence_starts = [
            True,
            *(None if word in _SENTENCE_ENDS else False for word in words[:-1]),
        ]
        surface_forms = [_SURFACE_FORMS.get(word, word) for word in words]
        return Doc(self._nlp.vocab, words=surface_forms, spaces=spaces, sent_starts=sentence_starts)  # type: ignore[arg-type]
