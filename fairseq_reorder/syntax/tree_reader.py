"""Split a file into bracketed trees, each of which may span several lines."""

import re
from collections.abc import Iterator

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.reader import StrPath, get_display_name, read_lines

MAX_TREE_CHARACTERS = 1_000_000
MAX_TREE_DEPTH = 5000  # Search time can be quadratic in the depth.

_NOT_BRACKETS = bytes(set(range(256)) - set(b"()"))
_BRACKET_OR_ATOM = re.compile(r"[()]|[^\s()]+")


def read_trees(path: StrPath) -> Iterator[tuple[int, str]]:
    """Yield each tree's first line number and its text, which `parse_tree` accepts.

    In a file with one tree per line, a blank line yields "", so that the output stays parallel to
    other files. After a multiline tree, blank lines are only separators. Raises `InputError` for
    unbalanced brackets, or a tree that exceeds `MAX_TREE_CHARACTERS` or `MAX_TREE_DEPTH`.
    """
    file_name = get_display_name(path)
    blank_line_numbers: list[int] = []
    has_multiline_trees = False
    pending_lines: list[str] = []
    depth = first_line = character_count = 0
    for line_number, line in enumerate(read_lines(path), 1):
        line = line.strip()
        if not depth:
            if not line:
                blank_line_numbers.append(line_number)
                continue
            first_line, character_count = line_number, 0
        character_count += len(line)
        if character_count > MAX_TREE_CHARACTERS:
            raise InputError(
                f"{file_name}, line {first_line}: the tree does not close within "
                f"{MAX_TREE_CHARACTERS:,} characters"
            )
        complete_trees = []
        if not depth and _is_single_tree(line):
            complete_trees.append((line_number, line))
        else:
            start = 0
            for token in _BRACKET_OR_ATOM.finditer(line):
                if not depth and token[0] != "(":
                    raise InputError(
                        f"{file_name}, line {line_number}: expected a tree in brackets, "
                        f"found {token[0][:40]!r}"
                    )
                depth += (token[0] == "(") - (token[0] == ")")
                if depth > MAX_TREE_DEPTH:
                    raise InputError(
                        f"{file_name}, line {first_line}: the tree is deeper than "
                        f"{MAX_TREE_DEPTH:,}, or does not close"
                    )
                if not depth:
                    complete_trees.append(
                        (first_line, " ".join([*pending_lines, line[start : token.end()]]))
                    )
                    pending_lines, first_line, start = [], line_number, token.end()
            if depth:
                pending_lines.append(line[start:])
                has_multiline_trees = True
        if not has_multiline_trees:
            yield from ((blank_line_number, "") for blank_line_number in blank_line_numbers)
        blank_line_numbers.clear()
        yield from complete_trees
    if depth:
        raise InputError(f"{file_name}, line {first_line}: the tree has no closing bracket")
    if not has_multiline_trees:
        yield from ((blank_line_number, "") for blank_line_number in blank_line_numbers)


def _is_single_tree(line: str) -> bool:
    """Return whether the first and last characters of `line` are a matching pair of brackets."""
    if line[0] != "(" or line[-1] != ")":
        return False
    brackets = line[1:-1].encode().translate(None, _NOT_BRACKETS)
    for _ in range(200):  # Deeper trees fall back to the tokenizing loop.
        if b"()" not in brackets:
            break
        brackets = brackets.replace(b"()", b"")
    return not brackets
