"""The `Parser` protocol, and parser lookup by name."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from fairseq_reorder.errors import InputError, MissingExtraError
from fairseq_reorder.syntax.parsers import models
from fairseq_reorder.syntax.trees import Node

DEFAULT_PARSER = "spacy"
_LOOPBACK = r"https?://(localhost|127\.0\.0\.1|\[::1\])(:[0-9]+)?/?"


class Parser(Protocol):
    """A constituency parser for tokenized English."""

    def parse(self, sentences: Sequence[Sequence[str]]) -> Iterator[Node | None]:
        """Yield for each sentence a tree with one leaf per word, in order, or None on failure.

        The words are Penn Treebank tokens, and no sentence is empty.
        """
        ...


def is_trusted_parser(name: str) -> bool:
    """Return whether the parser `name` runs on this host and loads only installed models."""
    from importlib.metadata import entry_points

    if name in ("spacy", "bllip") or re.fullmatch(_LOOPBACK, name):
        return True
    return name in [f"spacy:{model}" for model in entry_points(group="spacy_models").names]


def find_parser(name: str) -> Callable[[], Parser]:
    """Check that the parser `name` is installed, and return a function that loads it.

    `name` is `spacy`, `spacy:MODEL`, `bllip`, `bllip:DIR` or a CoreNLP server's URL. Raises
    `MissingExtraError` for a missing package, and `InputError` for an unknown name or model.
    """
    kind, _, model = name.partition(":")
    if kind in ("http", "https"):
        from fairseq_reorder.syntax.parsers.corenlp import CoreNlpParser

        return partial(CoreNlpParser, name)
    if kind == "spacy":
        from fairseq_reorder.syntax.parsers.spacy_parser import SpacyParser

        if find_spec("spacy") is None:
            raise MissingExtraError("Parsing with spaCy", "spacy")
        return partial(SpacyParser, models.find_spacy_model(model or models.SPACY_MODEL))
    if kind == "bllip":
        from fairseq_reorder.syntax.parsers.bllip import BllipParser

        if find_spec("bllipparser") is None:
            raise MissingExtraError("Parsing with BLLIP", "bllip")
        return partial(BllipParser, models.find_bllip_model(Path(model) if model else None))
    raise InputError(
        f"unknown parser {name!r}; choose spacy, spacy:MODEL, bllip, bllip:DIR "
        "or the URL of a CoreNLP server"
    )
