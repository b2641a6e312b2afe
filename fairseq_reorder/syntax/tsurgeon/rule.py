"""A pattern with its operations, applied until it no longer matches."""

from dataclasses import dataclass
from typing import NamedTuple

from fairseq_reorder.syntax.tregex.pattern import Pattern
from fairseq_reorder.syntax.tsurgeon.editing import EditContext, RuleError
from fairseq_reorder.syntax.tsurgeon.operations import Operation

# A rule is considered nonterminating once its firing count or the tree's node count exceeds
# _BASE_LIMIT + _LIMIT_PER_NODE * the initial node count.
_BASE_LIMIT = 200
_LIMIT_PER_NODE = 10
_MAX_SEARCHED_NODES = 20_000_000  # Per rule. Each firing searches the tree again.


class RuleExample(NamedTuple):
    """A test case from a rule file: a bracketed input tree and the expected sentence."""

    tree: str
    sentence: str  # The expected output of the entire script.


@dataclass(frozen=True)
class Rule:
    """A Tregex pattern and the operation to apply to its matches."""

    name: str
    location: str  # File and line.
    pattern: Pattern
    operation: Operation
    examples: tuple[RuleExample, ...] = ()

    def __str__(self) -> str:
        return f"rule {self.name} ({self.location})"

    def apply(self, context: EditContext) -> int:
        """Edit the first match repeatedly until none remains, and return the firing count.

        Raises `RuleError` if an operation fails or the rule does not terminate.
        """
        firing_count = 0
        find_first = self.pattern.find_first
        node_count = len(context.nodes)
        while find_first(context.nodes, bindings := {}) is not None:  # type: ignore[var-annotated]
            context.bindings = bindings
            try:
                self.operation(context)
            except RuleError as error:
                raise RuleError(f"{self} failed: {error}") from None
            context.nodes = context.root.traverse_preorder() if context.root else []
            firing_count += 1
            limit = _BASE_LIMIT + _LIMIT_PER_NODE * node_count
            if firing_count > limit or len(context.nodes) > limit:
                raise RuleError(f"{self} would loop: its pattern still matches its own result")
            if firing_count * node_count > _MAX_SEARCHED_NODES:
                raise RuleError(
                    f"{self} exceeded the search limit: "
                    f"{firing_count} firings on {node_count} nodes"
                )
        return firing_count
