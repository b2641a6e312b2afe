"""Tregex relations: for `A rel B`, functions from A to its candidates B, in search order."""

from collections.abc import Callable, Container, Iterable, Iterator

from fairseq_reorder.syntax.trees import Node
from fairseq_reorder.syntax.tregex.heads import find_head_child

Step = Callable[[Node], Node | None]
Search = Callable[[Node], Iterable[Node]]


def make_child_step(position: int) -> Step:
    """Return a step to the child at `position`: 1-based, or from the end if negative."""
    index, min_child_count = position - (position > 0), abs(position)
    return lambda node: node.children[index] if len(node.children) >= min_child_count else None


def make_leaf_step(position: int) -> Step:
    """Return a step to the leaf at `position`: 1-based, or from the end if negative."""

    def get_leaf(node: Node) -> Node | None:
        leaves = _get_leaves(node)
        return leaves[position - (position > 0)] if len(leaves) >= abs(position) else None

    return get_leaf


def make_parent_step(step: Step) -> Step:
    """Return the inverse of `step`: it gives the parent if `step` maps the parent to the node."""
    return lambda node: node.parent if node.parent and step(node.parent) is node else None


def _make_transitive_closure(step: Step) -> Callable[[Node], list[Node]]:
    def search(node: Node) -> list[Node]:
        nodes = []
        while next_node := step(node):
            nodes.append(node := next_node)
        return nodes

    return search


def _get_parent(node: Node) -> Node | None:
    return node.parent


def _get_only_child(node: Node) -> Node | None:
    return node.children[0] if len(node.children) == 1 else None


def _get_next_sister(node: Node) -> Node | None:
    if node.parent is None or (sisters := node.parent.children)[-1] is node:
        return None
    return sisters[sisters.index(node) + 1]


def _get_previous_sister(node: Node) -> Node | None:
    if node.parent is None or (sisters := node.parent.children)[0] is node:
        return None
    return sisters[sisters.index(node) - 1]


def _get_sisters(node: Node) -> list[Node]:
    return [sister for sister in node.parent.children if sister is not node] if node.parent else []


def _get_right_sisters(node: Node) -> list[Node]:
    """Return the sisters to the right of `node`, rightmost first."""
    return node.parent.children[: node.parent.children.index(node) : -1] if node.parent else []


def _get_left_sisters(node: Node) -> list[Node]:
    return node.parent.children[: node.parent.children.index(node)] if node.parent else []


def _get_leaves(node: Node) -> list[Node]:
    return node.get_leaves() if node.children else []


_get_ancestors = _make_transitive_closure(_get_parent)
_get_first_child, _get_last_child = make_child_step(1), make_child_step(-1)


def _make_adjacency_search(get_sister: Step, get_edge_child: Step) -> Callable[[Node], list[Node]]:
    descend = _make_transitive_closure(get_edge_child)

    def search(node: Node) -> list[Node]:
        while not (neighbor := get_sister(node)):
            if node.parent is None:
                return []
            node = node.parent
        return [neighbor, *descend(neighbor)]

    return search


def _make_precedence_search(get_sisters: Callable[[Node], list[Node]]) -> Search:
    """Return a search over all nodes that precede or follow a node, outermost level first."""

    def search(node: Node) -> Iterator[Node]:
        for ancestor in reversed([node, *_get_ancestors(node)]):
            for sister in reversed(get_sisters(ancestor)):
                yield from sister.traverse_preorder()

    return search


_get_immediately_following = _make_adjacency_search(_get_next_sister, _get_first_child)
_get_immediately_preceding = _make_adjacency_search(_get_previous_sister, _get_last_child)


def _search_descendant_chain(node: Node, labels: Container[str]) -> list[Node]:
    nodes = []
    stack = node.children[::-1]
    while stack:
        nodes.append(node := stack.pop())
        if node.label in labels:
            stack += node.children[::-1]
    return nodes


def _search_ancestor_chain(node: Node, labels: Container[str]) -> list[Node]:
    nodes = []
    while parent := node.parent:
        nodes.append(node := parent)
        if node.label not in labels:
            break
    return nodes


def _make_chain_search(get_neighbors: Search) -> Callable[[Node, Container[str]], Iterator[Node]]:
    def search(node: Node, labels: Container[str]) -> Iterator[Node]:
        stack = list(get_neighbors(node))
        visited = set()
        while stack:
            if (node := stack.pop()) not in visited:
                visited.add(node)
                yield node
                if node.label in labels:
                    stack += get_neighbors(node)

    return search


SYNONYMS = {
    "<,": "<1",
    ">,": ">1",
    "<-": "<-1",
    ">-": ">-1",
    "<`": "<-1",
    ">`": ">-1",
    "<<`": "<<-",
    ">>`": ">>-",
    "$.": "$+",
    "$,": "$-",
    "$..": "$++",
    "$,,": "$--",
}

# Relations with at most one B. The compiler handles indexed relations and inlines `>` and `==`.
STEPS: dict[str, Step] = {
    "<:": _get_only_child,
    ">:": make_parent_step(_get_only_child),
    "<#": find_head_child,
    ">#": make_parent_step(find_head_child),
    "$+": _get_next_sister,
    "$-": _get_previous_sister,
}

SEARCHES: dict[str, Search] = {
    "<<": lambda node: node.traverse_preorder()[1:],
    ">>": _get_ancestors,
    "<<<": _get_leaves,
    "<=": lambda node: [node, *node.children],
    "<<,": _make_transitive_closure(_get_first_child),
    "<<-": _make_transitive_closure(_get_last_child),
    "<<:": _make_transitive_closure(_get_only_child),
    "<<#": _make_transitive_closure(find_head_child),
    ">>,": _make_transitive_closure(make_parent_step(_get_first_child)),
    ">>-": _make_transitive_closure(make_parent_step(_get_last_child)),
    ">>:": _make_transitive_closure(make_parent_step(_get_only_child)),
    ">>#": _make_transitive_closure(make_parent_step(find_head_child)),
    "$": _get_sisters,
    "$++": _get_right_sisters,
    "$--": _get_left_sisters,
    ".": _get_immediately_following,
    ",": _get_immediately_preceding,
    "..": _make_precedence_search(_get_right_sisters),
    ",,": _make_precedence_search(_get_left_sisters),
}

# Relations through an unbroken chain of nodes with the given labels.
CHAINS: dict[str, Callable[[Node, Container[str]], Iterable[Node]]] = {
    "<+": _search_descendant_chain,
    ">+": _search_ancestor_chain,
    ".+": _make_chain_search(_get_immediately_following),
    ",+": _make_chain_search(_get_immediately_preceding),
}
