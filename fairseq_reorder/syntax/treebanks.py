"""Search and edit files of trees."""

from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from fairseq_reorder.errors import InputError
from fairseq_reorder.syntax.label_escapes import encode_label
from fairseq_reorder.syntax.tree_reader import read_trees
from fairseq_reorder.syntax.trees import Node, parse_tree
from fairseq_reorder.syntax.tregex.pattern import Pattern
from fairseq_reorder.syntax.tsurgeon.editing import RuleError
from fairseq_reorder.syntax.tsurgeon.script import Script
from fairseq_reorder.text.reader import StrPath, get_display_name


def search_file(
    pattern: Pattern,
    path: StrPath,
    names: Sequence[str] = (),
    *,
    whole_tree: bool = False,
    unique: bool = False,
) -> Iterator[tuple[int, list[Node | None]]]:
    """Yield each match's line number and the nodes bound to `names`, or the matched node.

    `whole_tree` yields only the first match of each tree, with the root instead of the matched
    node. `unique` yields only the first match at each node.
    """
    for name in names:
        if name not in pattern.names:
            raise InputError(f"the pattern does not define the node name {name!r}")
    for line_number, text in read_trees(path):
        if not text:
            continue
        tree = parse_tree(text)
        matches = pattern.matches(tree)
        if unique:
            matches = (
                next(node_matches) for _, node_matches in groupby(matches, lambda match: match.node)
            )
        for match in islice(matches, 1 if whole_tree else None):
            yield (
                line_number,
                [match.named.get(name) for name in names] or [tree if whole_tree else match.node],
            )


def format_match(line_number: int | None, nodes: Sequence[Node | None], leaves_only: bool) -> str:
    """Format a match as tab-separated columns, starting with `line_number` unless it is None."""
    columns = [] if line_number is None else [str(line_number)]
    for node in nodes:
        if node is None:
            columns.append("")
        elif leaves_only:
            columns.append(" ".join(encode_label(leaf.label) for leaf in node.get_leaves()))
        else:
            columns.append(str(node))
    return "\t".join(columns)


def edit_file(script: Script, path: StrPath) -> Iterator[Node | None]:
    """Yield each edited tree, or None for an empty line or a deleted tree."""
    for line_number, text in read_trees(path):
        try:
            yield script.apply(parse_tree(text)) if text else None
        except RuleError as error:
            raise RuleError(f"{get_display_name(path)}, line {line_number}: {error}") from None
