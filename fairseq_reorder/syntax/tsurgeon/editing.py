"""Primitive tree edits. Each keeps the parent and child references consistent."""

from fairseq_reorder.errors import ReorderError
from fairseq_reorder.syntax.trees import Node
from fairseq_reorder.syntax.tregex.compiler import Bindings


class RuleError(ReorderError):
    """A rule cannot be applied to a tree, or does not terminate."""


class EditContext:
    """A tree being edited, and the current bindings. `root` is None once the tree is deleted."""

    __slots__ = ("bindings", "nodes", "root")

    def __init__(self, root: Node) -> None:
        self.root: Node | None = root
        self.nodes = root.traverse_preorder()  # Updated after each rule application.
        self.bindings: Bindings = {}

    def get_node(self, name: str) -> Node:
        """Return the node bound to `name`. Raises `RuleError` if the name is unbound."""
        node = self.bindings.get(name)
        if node is None:
            raise RuleError(f"the name {name!r} is unbound in this match")
        return node

    def replace(self, old_node: Node, new_nodes: list[Node]) -> None:
        """Replace `old_node` with zero or more `new_nodes`."""
        parent = old_node.parent
        if parent is not None:
            index = parent.children.index(old_node)
            parent.children[index : index + 1] = new_nodes
            old_node.parent = None
        elif old_node is self.root:
            if len(new_nodes) > 1:
                raise RuleError("the root cannot be replaced by several nodes")
            self.root = new_nodes[0] if new_nodes else None
        for node in new_nodes:
            node.parent = parent

    def prune(self, node: Node) -> None:
        """Remove a node, and the ancestors that this leaves without children."""
        while node.parent and len(node.parent.children) == 1:
            node = node.parent
        self.replace(node, [])

    def attach(self, node: Node, position: str | int, anchor: Node) -> None:
        """Move `node` to `position` relative to `anchor`.

        `position` is `$+` (left sister), `$-` (right sister) or a 1-based child position, which
        counts from the end if negative. Raises `RuleError` if that position is invalid.
        """
        ancestor: Node | None = anchor
        while ancestor is not None:
            if ancestor is node:
                raise RuleError(
                    "cannot move a node to a position relative to itself or its descendant"
                )
            ancestor = ancestor.parent
        if node.parent is not None:
            node.parent.children.remove(node)
        if isinstance(position, int):
            parent = anchor
            index = position - 1 if position > 0 else len(parent.children) + 1 + position
            if not 0 <= index <= len(parent.children):
                raise RuleError(f"{parent.label!r} has too few children for position {position}")
        elif anchor.parent is None:
            raise RuleError(f"{anchor.label!r} has no parent, so it cannot have a sister")
        else:
            parent = anchor.parent
            index = parent.children.index(anchor) + (position == "$-")
        parent.children.insert(index, node)
        node.parent = parent


def set_children(parent: Node, children: list[Node]) -> None:
    """Make `children` the children of `parent`, and update their parent references."""
    parent.children = children
    for child in children:
        child.parent = parent
