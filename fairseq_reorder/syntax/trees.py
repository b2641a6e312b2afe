"""Mutable constituency trees and their bracket notation. No function here is recursive."""

import re
from functools import lru_cache

from fairseq_reorder.errors import InputError
from fairseq_reorder.syntax.label_escapes import decode_label, encode_label, may_contain_escapes

NO_WORD = -1
INSERTED = -2
EMPTY_TAG = "-NONE-"

_CATEGORY = re.compile(r"-[^-]+-|.[^-=|#^~_\[]*|", re.DOTALL)


class Node:
    """A phrase, a preterminal or a leaf.

    `word_index` is a leaf's index in the sentence, `INSERTED` for a leaf that a rule inserted, and
    otherwise `NO_WORD`.
    """

    __slots__ = ("children", "label", "parent", "word_index")

    def __init__(self, label: str, children: list[Node], word_index: int = NO_WORD) -> None:
        self.label = label
        self.children = children
        self.word_index = word_index
        self.parent: Node | None = None
        for child in children:
            child.parent = self

    def __str__(self) -> str:
        parts = []
        stack: list[Node | None] = [self]
        while stack:
            node = stack.pop()
            if node is None:
                parts.append(")")
            elif not (children := node.children):
                parts.append(f" {encode_label(node.label)}")
            elif len(children) == 1 and not children[0].children:
                parts.append(f" ({encode_label(node.label)} {encode_label(children[0].label)})")
            else:
                parts.append(f" ({encode_label(node.label)}")
                stack.append(None)
                stack += children[::-1]
        return "".join(parts)[1:]

    __repr__ = __str__

    def traverse_preorder(self) -> list[Node]:
        """Return the nodes of this subtree in preorder."""
        nodes = []
        stack = [self]
        while stack:
            node = stack.pop()
            nodes.append(node)
            children = node.children
            while children:
                if len(children) > 1:
                    stack += children[:0:-1]
                node = children[0]
                nodes.append(node)
                children = node.children
        return nodes

    def get_leaves(self) -> list[Node]:
        """Return the leaves of this subtree from left to right."""
        return [node for node in self.traverse_preorder() if not node.children]

    def copy(self) -> Node:
        """Return a deep copy of this subtree."""
        return self.copy_with_mapping()[self]

    def copy_with_mapping(self) -> dict[Node, Node]:
        """Copy this subtree, and map each of its nodes to its copy."""
        copies: dict[Node, Node] = {}
        for node in reversed(self.traverse_preorder()):
            copies[node] = Node(
                node.label, [copies[child] for child in node.children], node.word_index
            )
        return copies


@lru_cache(maxsize=4096)
def get_basic_category(label: str) -> str:
    """Return `label` without function tags and indices: NP for NP-SBJ-1, but -LRB- for -LRB-."""
    return _CATEGORY.match(label)[0]  # type: ignore[index]


def parse_tree(text: str) -> Node:
    """Parse one tree in Penn Treebank bracket notation. Raises `InputError` if it is malformed."""
    sentinel = node = Node("", [])
    prefix, *segments = text.split("(")
    if prefix.strip():
        raise InputError(f"expected a tree in brackets, found {prefix.strip()[:40]!r}")
    for segment in segments:
        child = Node("", [])
        child.parent = node
        node.children.append(child)
        node = child
        content, *suffixes = segment.split(")")
        if fields := content.split():
            node.label = fields[0]
            if len(fields) > 1:
                _add_leaves(node, fields[1:])
        for suffix in suffixes:
            if node.parent is None:
                raise InputError("a tree has too many closing brackets")
            node = node.parent
            if suffix and suffix != " ":
                _add_leaves(node, suffix.split())
    if node is not sentinel:
        raise InputError("a tree has no closing bracket")
    if len(sentinel.children) != 1:
        raise InputError(f"expected one tree, found {len(sentinel.children)} items")
    tree = sentinel.children[0]
    tree.parent = None
    if may_contain_escapes(text):
        decode_labels(tree)
    return tree


def decode_labels(tree: Node) -> None:
    """Decode the escape sequences in all labels of `tree`, so that a leaf `-LRB-` becomes `(`."""
    for node in tree.traverse_preorder():
        node.label = decode_label(node.label, is_leaf=not node.children)


def _add_leaves(node: Node, labels: list[str]) -> None:
    for label in labels:
        leaf = Node(label, [])
        leaf.parent = node
        node.children.append(leaf)


def assign_word_indices(tree: Node) -> list[str]:
    """Set `word_index` on each leaf that is not a trace, and return the words of those leaves."""
    words: list[str] = []
    for leaf in tree.get_leaves():
        if leaf.label and leaf.parent and leaf.parent.label != EMPTY_TAG:
            leaf.word_index = len(words)
            words.append(encode_label(leaf.label))
    return words


def parse_sentence_tree(text: str) -> tuple[Node, list[str]]:
    """Parse `text`, assign word indices, and return the tree and its words (none for "")."""
    tree = parse_tree(text or "()")
    tree.label = tree.label or "ROOT"
    return tree, assign_word_indices(tree)


def strip_annotations(tree: Node) -> None:
    """Remove function tags, traces and phrases that contain only traces, as in parser output."""
    for node in tree.traverse_preorder():
        if node.label == EMPTY_TAG and node.children:
            while (parent := node.parent) is not None:
                parent.children.remove(node)
                node.parent = None
                if parent.children:
                    break
                node = parent
        elif node.children:
            node.label = get_basic_category(node.label)
