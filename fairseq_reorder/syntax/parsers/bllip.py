"""The first stage of the BLLIP (Charniak-Johnson) parser."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from fairseq_reorder.syntax.trees import Node, parse_tree

_MAX_WORDS = 397  # BLLIP rejects longer sentences.
_OVERPARSING = 5  # Search effort after the first parse. BLLIP's default, 21, is much slower.


class BllipParser:
    """A `Parser` that uses the first-stage model in `model_directory`, without the reranker."""

    def __init__(self, model_directory: Path) -> None:
        from bllipparser import RerankingParser

        self._parser = RerankingParser()
        self._parser.load_parser_model(str(model_directory), nbest=1, overparsing=_OVERPARSING)

    def parse(self, sentences: Sequence[Sequence[str]]) -> Iterator[Node | None]:
        """Yield the best tree of each sentence, or None if it is too long or has no parse."""
        for words in sentences:
            parses = self._parser.parse(list(words)) if len(words) <= _MAX_WORDS else []
            tree = parse_tree(str(parses[0].ptb_parse)) if len(parses) else None
            if tree:
                tree.label = "ROOT"
            yield tree
