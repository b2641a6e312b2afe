"""Apply a script to one tree, and validate the resulting reordering."""

from collections.abc import Sequence

from fairseq_reorder.preorder.protocol import Reordering
from fairseq_reorder.syntax.engine.results import ReorderingResult, RuleApplication, Status
from fairseq_reorder.syntax.trees import INSERTED, Node, get_basic_category, strip_annotations
from fairseq_reorder.syntax.tsurgeon.editing import EditContext, RuleError
from fairseq_reorder.syntax.tsurgeon.script import Script


def reorder_tree(
    script: Script, tree: Node, words: Sequence[str], trace: bool = False
) -> ReorderingResult:
    """Apply `script` to `tree` in place, and return the resulting order of `words`.

    The leaves must have word indices. The sentence keeps its order if a rule fails, deletes or
    duplicates a word, or splits a clause. With `trace`, the result includes the input tree and the
    order after each rule that fired.
    """
    tree_text = str(tree) if trace else ""
    if script.strips_annotations:
        strip_annotations(tree)
    edit_context = EditContext(tree)
    clauses = _find_clause_spans(edit_context.nodes)
    # The nodes after each rule that fired. Their reorderings are extracted only when needed.
    history: list[tuple[int, int, list[Node]]] = []
    status, reason = Status.RULE_FAILED, ""
    try:
        for rule_index, rule in enumerate(script.rules):
            if firing_count := rule.apply(edit_context):
                history.append((rule_index, firing_count, edit_context.nodes))
    except RuleError as error:
        reason = str(error)
    reordering = _extract_reordering(edit_context.nodes, len(words))
    if not reason and (reordering is None or not _keeps_clauses_contiguous(reordering, clauses)):
        # Attribute the failure to the first rule after the last valid state.
        for rule_index, _, nodes in reversed(history):
            candidate = _extract_reordering(nodes, len(words))
            if candidate and _keeps_clauses_contiguous(candidate, clauses):
                break
            failed_rule = script.rules[rule_index]
        status = Status.CLAUSE_SPLIT if reordering else Status.RULE_FAILED
        description = (
            "moves a word out of its clause" if reordering else "deletes or duplicates a word"
        )
        reason = f"{failed_rule} {description}"
    if reason or reordering is None:
        result = ReorderingResult.create_unchanged(words, status, reason)
    else:
        is_changed = reordering.insertions or reordering.permutation != list(range(len(words)))
        result = ReorderingResult(
            words, reordering, Status.REORDERED if is_changed else Status.IN_ORDER
        )
    if not trace:
        return result
    steps = [
        RuleApplication(rule_index, firing_count, _extract_reordering(nodes, len(words)))
        for rule_index, firing_count, nodes in history
    ]
    return result._replace(tree=tree_text, steps=steps)


def _extract_reordering(nodes: list[Node], word_count: int) -> Reordering | None:
    """Return the word order of `nodes` (in preorder), or None unless each word occurs once."""
    permutation: list[int] = []
    insertions: list[tuple[int, str]] = []
    for node in nodes:
        if node.word_index >= 0:
            permutation.append(node.word_index)
        elif node.word_index == INSERTED and not node.children:
            for token in node.label.split():
                insertions.append((len(permutation) + len(insertions), token))
    is_permutation = len(permutation) == word_count == len(set(permutation))
    return Reordering(permutation, insertions) if is_permutation else None


def _find_clause_spans(nodes: list[Node]) -> list[tuple[int, int]]:
    """Return the half-open range of word indices of each clause."""
    spans = []
    for node in nodes:
        if node.children and node.label[:1] == "S" and _is_maximal_clause(node):
            first, last = _get_edge_word_index(node, 0), _get_edge_word_index(node, -1)
            if first < 0 or last < 0:  # The clause starts or ends with a trace.
                word_indices = [
                    leaf.word_index for leaf in node.get_leaves() if leaf.word_index >= 0
                ] or [0]
                first, last = word_indices[0], word_indices[-1]
            spans.append((first, last + 1))
    return spans


def _is_maximal_clause(node: Node) -> bool:
    """Return whether `node` is a clause. An S directly under an SBAR is part of that clause."""
    category = get_basic_category(node.label)
    if category in ("S", "SQ", "SINV"):
        return node.parent is None or not node.parent.label.startswith("SBAR")
    return category in ("SBAR", "SBARQ")


def _get_edge_word_index(node: Node, edge: int) -> int:
    while node.children:
        node = node.children[edge]
    return node.word_index


def _keeps_clauses_contiguous(reordering: Reordering, clauses: list[tuple[int, int]]) -> bool:
    order = reordering.permutation
    positions = sorted(range(len(order)), key=order.__getitem__)
    return all(
        max(positions[start:end]) - min(positions[start:end]) < end - start
        for start, end in clauses
    )
