"""A client for the constituency parser of a Stanford CoreNLP server."""

from collections.abc import Iterator, Sequence

from fairseq_reorder.errors import InputError
from fairseq_reorder.syntax.trees import Node, parse_tree

_PROPERTIES = {
    "annotators": "tokenize,ssplit,pos,parse",
    "tokenize.whitespace": "true",
    "ssplit.eolonly": "true",
}
_REQUEST_TIMEOUT_SECONDS = 120  # The server loads its models on the first request.


class CoreNlpParser:
    """A `Parser` that queries the server at `url`. Raises `InputError` if it is unreachable."""

    def __init__(self, url: str) -> None:
        from nltk.parse.corenlp import CoreNLPParser

        self._client = CoreNLPParser(url)
        self._check_server()

    def parse(self, sentences: Sequence[Sequence[str]]) -> Iterator[Node | None]:
        """Yield the tree of each sentence, or None if the server cannot parse it."""
        for words in sentences:
            try:
                tree = self._request_tree(words)
            except Exception:
                # Distinguish a failure on this sentence from an unreachable server.
                self._check_server()
                tree = None
            yield tree

    def _request_tree(self, words: Sequence[str]) -> Node | None:
        response = self._client.api_call(" ".join(words), _PROPERTIES, _REQUEST_TIMEOUT_SECONDS)
        (sentence,) = response["sentences"]
        tree = parse_tree(sentence["parse"])
        # CoreNLP returns a flat tree labeled X for a sentence that it cannot parse.
        return None if tree.label == "X" else tree

    def _check_server(self) -> None:
        try:
            self._request_tree(["It", "works", "."])
        except Exception as error:
            raise InputError(
                f"cannot reach a CoreNLP parser at {self._client.url} ({type(error).__name__}). "
                "Start one with: java -cp '*' edu.stanford.nlp.pipeline.StanfordCoreNLPServer"
            ) from None
