"""The interface that every preorderer implements, and its result type."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol


class Reordering(NamedTuple):
    """A permutation of one sentence, with optional inserted tokens."""

    # Entry k is the source index of output word k, excluding inserted tokens.
    permutation: Sequence[int]
    # (position in the final output, token), by ascending position.
    insertions: Sequence[tuple[int, str]] = ()

    def apply(self, words: Sequence[str]) -> list[str]:
        """Return `words` in the permuted order, with the insertions applied."""
        reordered = [words[index] for index in self.permutation]
        for position, token in self.insertions:
            reordered.insert(position, token)
        return reordered


class Preorderer(Protocol):
    """Reorders source sentences into the word order of the target language."""

    def reorder(self, sentences: Iterable[Sequence[str]]) -> Iterator[Reordering]:
        """Yield one reordering for each tokenized sentence, in input order, with bounded buffering.

        Every sentence is valid input. An empty or unsupported sentence gets the identity
        permutation.
        """
        ...
