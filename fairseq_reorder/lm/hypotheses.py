"""The input types of n-best rescoring."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Hypothesis(NamedTuple):
    """One translation of a source sentence, with the decoder's scores."""

    tokens: str  # Tokenized like the training data of the reordering models.
    score: float  # The decoder's ranking score. Higher is better.
    features: Mapping[str, float] = {}  # The decoder's other scores, by feature name.
    links: str | None = None  # Word alignments to the source sentence, as `i-j` links.


NBestList = Sequence[Hypothesis]
