"""Parse parentheticals separately from their sentence, and insert each as one PRN phrase.

Otherwise a dependency parser may attach the two brackets to different heads, and rules then move
words between them.
"""

from collections.abc import Callable, Iterator, Sequence

from fairseq_reorder.syntax.trees import Node

_CLOSING_BRACKETS = {"-LRB-": "-RRB-", "-LSB-": "-RSB-", "-LCB-": "-RCB-"}


def parse_parentheticals_separately(
    sentences: Sequence[Sequence[str]], parse: Callable[[list[Sequence[str]]], list[Node]]
) -> Iterator[Node]:
    """Return a tree for each sentence. `parse` is called once, with all segments."""
    segments: list[Sequence[str]] = []

    def add_segments(words: Sequence[str]) -> Callable[[list[Node]], Node]:
        """Append the segments of `words`, and return a function that assembles their tree."""
        outer_words, parentheticals = _extract_parentheticals(words)
        inner_builders = [add_segments(parenthetical[1:-1]) for _, parenthetical in parentheticals]
        index = len(segments)
        segments.extend([outer_words] if outer_words else [])

        def build_tree(trees: list[Node]) -> Node:
            tree = trees[index] if outer_words else Node("ROOT", [])
            leaves = tree.get_leaves() if parentheticals else []
            for (position, parenthetical), build_inner in reversed(
                list(zip(parentheticals, inner_builders, strict=True))
            ):
                opening, closing = (
                    Node(word, [Node(word, [])]) for word in (parenthetical[0], parenthetical[-1])
                )
                phrase = Node("PRN", [opening, *build_inner(trees).children, closing])
                _insert_after(leaves[position - 1] if position else None, phrase, tree)
            return tree

        return build_tree

    builders = [add_segments(words) for words in sentences]
    trees = parse(segments)
    return (build_tree(trees) for build_tree in builders)


def _extract_parentheticals(
    words: Sequence[str],
) -> tuple[Sequence[str], list[tuple[int, list[str]]]]:
    """Return the words outside brackets, and each outermost parenthetical with its position."""
    if _CLOSING_BRACKETS.keys().isdisjoint(words):
        return words, []
    outer_words: list[str] = []
    parentheticals = []
    index = 0
    while index < len(words):
        end = _find_closing_bracket(words, index)
        if end is None:
            outer_words.append(words[index])
        else:
            parentheticals.append((len(outer_words), list(words[index : end + 1])))
        index = (end or index) + 1
    return outer_words, parentheticals


def _find_closing_bracket(words: Sequence[str], start: int) -> int | None:
    if closing := _CLOSING_BRACKETS.get(words[start]):
        depth = 0
        for index in range(start, len(words)):
            depth += (words[index] == words[start]) - (words[index] == closing)
            if not depth:
                return index
    return None


def _insert_after(leaf: Node | None, phrase: Node, tree: Node) -> None:
    preterminal = leaf.parent if leaf else None
    parent = preterminal.parent if preterminal and preterminal.parent else tree
    parent.children.insert(parent.children.index(preterminal) + 1 if preterminal else 0, phrase)
    phrase.parent = parent
