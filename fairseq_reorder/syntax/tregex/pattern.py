"""A compiled Tregex pattern."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from fairseq_reorder.syntax.scanner import Scanner
from fairseq_reorder.syntax.trees import Node
from fairseq_reorder.syntax.tregex.compiler import Bindings, compile_all, compile_first
from fairseq_reorder.syntax.tregex.grammar import PatternParser
from fairseq_reorder.syntax.tregex.labels import Labels


class Match(NamedTuple):
    """The matching node, the nodes bound to names, and the values of the regex variables."""

    node: Node
    named: dict[str, Node]
    variables: dict[str, str]


class Pattern:
    """A compiled Tregex pattern.

    Raises `RuleSyntaxError` if `text` is malformed. `name` and `first_line` identify the text in
    that error. `macros` maps macro names to their labels.
    """

    def __init__(
        self,
        text: str,
        name: str = "pattern",
        first_line: int = 1,
        macros: Mapping[str, Labels] | None = None,
    ) -> None:
        scanner = Scanner(text, name, first_line)
        parser = PatternParser(scanner, macros or {})
        condition = parser.parse_pattern()
        self.names = frozenset(parser.names)
        self.variables = frozenset(parser.variables)
        try:
            self._find_all = compile_all(condition)
            self.find_first = compile_first(condition)
        except RecursionError, SyntaxError, MemoryError:
            scanner.fail("the pattern is too large", 0)

    def matches(self, tree: Node) -> Iterator[Match]:
        """Yield every match in `tree`, in preorder of the matching nodes."""
        bindings: Bindings = {}
        for node in self._find_all(tree.traverse_preorder(), bindings):
            bound = [(key, value) for key, value in bindings.items() if value is not None]
            yield Match(
                node,
                {key: value for key, value in bound if key[0] != "%"},
                {key[1:]: value for key, value in bound if key[0] == "%"},
            )
