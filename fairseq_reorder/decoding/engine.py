"""The interface of a translation engine."""

from collections.abc import Sequence
from typing import Protocol

from fairseq_reorder.decoding.candidates import Candidate


class TranslationEngine(Protocol):
    """Translates sentences of words into candidates of words, with named feature scores."""

    def search(self, sources: Sequence[Sequence[str]]) -> list[list[Candidate]]:
        """Return the candidates for each source, in any order.

        A source is a preordered stream: words as `escape_word` writes them, and any reordering
        tags. A candidate has unescaped words and no tags. A source without candidates is copied.
        """
        ...
