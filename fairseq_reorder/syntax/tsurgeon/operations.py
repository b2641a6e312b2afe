"""Factories for the Tsurgeon operations. Each operation edits an `EditContext` in place."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fairseq_reorder.syntax.trees import Node
from fairseq_reorder.syntax.tsurgeon.editing import EditContext, RuleError, set_children

Operation = Callable[[EditContext], None]
Source = Callable[[EditContext], Node]  # Returns a new subtree on each call.

MAX_LABEL_CHARACTERS = 100_000

_INDEX = re.compile(r".-([0-9]{1,9})$")


@dataclass
class Template:
    """A tree literal in an operation, with its named nodes and its foot node."""

    tree: Node
    names: dict[str, Node]
    foot: Node | None

    def __call__(self, context: EditContext) -> Node:
        return self.instantiate(context)[0]

    def instantiate(self, context: EditContext) -> tuple[Node, Node]:
        """Copy the tree, bind its names in `context`, and return the copy's root and foot."""
        copies = self.tree.copy_with_mapping()
        for name, node in self.names.items():
            context.bindings[name] = copies[node]
        return copies[self.tree], copies[self.foot or self.tree]


def make_copy_source(name: str) -> Source:
    """Return a source that copies the subtree bound to `name`."""
    return lambda context: context.get_node(name).copy()


def make_sequence(operations: Sequence[Operation]) -> Operation:
    """Return an operation that applies `operations` in order, unless the tree is deleted."""

    def apply(context: EditContext) -> None:
        for operation in operations:
            if context.root is not None:
                operation(context)

    return operations[0] if len(operations) == 1 else apply


def make_conditional(name: str, exists: bool, operation: Operation) -> Operation:
    """Return an operation that applies `operation` if whether `name` is bound equals `exists`."""

    def apply(context: EditContext) -> None:
        if (context.bindings.get(name) is not None) == exists:
            operation(context)

    return apply


def make_delete(name: str) -> Operation:
    """Return an operation that removes the node `name`."""
    return lambda context: context.replace(context.get_node(name), [])


def make_prune(name: str) -> Operation:
    """Return an operation that removes the node `name` and any ancestors left without children."""
    return lambda context: context.prune(context.get_node(name))


def make_excise(top_name: str, bottom_name: str) -> Operation:
    """Return an operation that replaces the node `top_name` with the children of `bottom_name`."""

    def apply(context: EditContext) -> None:
        top, bottom = context.get_node(top_name), context.get_node(bottom_name)
        ancestor: Node | None = bottom
        while ancestor is not top:
            if ancestor is None:
                raise RuleError(f"excise requires {top_name!r} to dominate {bottom_name!r}")
            ancestor = ancestor.parent
        children, bottom.children = bottom.children, []
        # Excising a root with several children would leave a forest, so it deletes the tree.
        context.replace(top, [] if top is context.root and len(children) > 1 else children)

    return apply


def make_relabel(name: str, new_label: Callable[[str, EditContext], str]) -> Operation:
    """Return an operation that sets the label of the node `name` to the result of `new_label`."""

    def apply(context: EditContext) -> None:
        node = context.get_node(name)
        node.label = new_label(node.label, context)
        if len(node.label) > MAX_LABEL_CHARACTERS:
            raise RuleError(f"the new label exceeds {MAX_LABEL_CHARACTERS:,} characters")

    return apply


def make_insert(source: Source, position: str | int, anchor: str) -> Operation:
    """Return an operation that inserts a subtree from `source` at `position` of `anchor`."""
    return lambda context: context.attach(source(context), position, context.get_node(anchor))


def make_move(name: str, position: str | int, anchor: str) -> Operation:
    """Return an operation that moves the node `name` to `position` relative to `anchor`."""
    return lambda context: context.attach(
        context.get_node(name), position, context.get_node(anchor)
    )


def make_move_and_prune(name: str, position: str | int, anchor: str) -> Operation:
    """Return a move operation that also prunes the former parent if it has no children left."""

    def apply(context: EditContext) -> None:
        node = context.get_node(name)
        parent = node.parent
        context.attach(node, position, context.get_node(anchor))
        if parent and not parent.children:
            context.prune(parent)

    return apply


def make_replace(name: str, sources: Sequence[Source]) -> Operation:
    """Return an operation that replaces the node `name` with one subtree from each source."""
    return lambda context: context.replace(
        context.get_node(name), [source(context) for source in sources]
    )


def make_create_subtree(template: Template, first_name: str, last_name: str) -> Operation:
    """Return an operation that moves a span of sisters under the foot of a copy of `template`."""

    def apply(context: EditContext) -> None:
        first, last = context.get_node(first_name), context.get_node(last_name)
        if first.parent is not last.parent:
            raise RuleError(
                f"createSubtree requires {first_name!r} and {last_name!r} to be sisters"
            )
        span = [first]
        if first.parent and first is not last:
            sisters = first.parent.children
            start, end = sorted((sisters.index(first), sisters.index(last)))
            span = sisters[start : end + 1]
            del sisters[start + 1 : end + 1]
        top, foot = template.instantiate(context)
        context.replace(span[0], [top])
        set_children(foot, span)

    return apply


def make_adjoin(template: Template, name: str) -> Operation:
    """Return an operation that replaces the node `name` with `template`.

    The node's children become the children of the template's foot.
    """

    def apply(context: EditContext) -> None:
        node = context.get_node(name)
        top, foot = template.instantiate(context)
        children, node.children = node.children, []
        set_children(foot, children)
        context.replace(node, [top])

    return apply


def make_adjoin_to_head(template: Template, name: str) -> Operation:
    """Return an adjoin operation that keeps the node `name` as the root of `template`."""

    def apply(context: EditContext) -> None:
        node = context.get_node(name)
        top, foot = template.instantiate(context)
        set_children(foot, node.children)
        set_children(node, top.children)
        _rebind_names(context, top, node)

    return apply


def make_adjoin_to_foot(template: Template, name: str) -> Operation:
    """Return an adjoin operation that keeps the node `name` as the foot of `template`."""

    def apply(context: EditContext) -> None:
        node = context.get_node(name)
        top, foot = template.instantiate(context)
        if top is not foot:
            context.replace(node, [top])
            context.replace(foot, [node])
        _rebind_names(context, foot, node)

    return apply


def _rebind_names(context: EditContext, old_node: Node, new_node: Node) -> None:
    context.bindings.update(
        {name: new_node for name, node in context.bindings.items() if node is old_node}
    )


def make_coindex(names: Sequence[str]) -> Operation:
    """Return an operation that appends an unused index to the labels of the nodes `names`."""

    def apply(context: EditContext) -> None:
        matches = (_INDEX.search(node.label) for node in context.nodes)
        index = 1 + max((int(match[1]) for match in matches if match), default=0)
        for name in names:
            context.get_node(name).label += f"-{index}"

    return apply
