"""A lexical scanner for patterns and operations that reports the location of syntax errors."""

import re
from typing import NoReturn

from fairseq_reorder.errors import InputError

_SPACE_AND_COMMENTS = re.compile(r"(?:\s+|%.*)*")


class RuleSyntaxError(InputError):
    """A pattern or a script is malformed. The message names the file, line and column."""


class Scanner:
    """A cursor over `text`. `name` and `first_line` identify the text in error messages."""

    def __init__(self, text: str, name: str, first_line: int = 1) -> None:
        self.text = text
        self.name = name
        self.first_line = first_line
        self.offset = 0

    def skip_whitespace(self) -> int:
        """Skip whitespace and comments, and return the offset of the next token."""
        self.offset = _SPACE_AND_COMMENTS.match(self.text, self.offset).end()  # type: ignore[union-attr]
        return self.offset

    def peek(self, pattern: str) -> re.Match[str] | None:
        """Match `pattern` at the next token without consuming it."""
        return re.compile(pattern).match(self.text, self.skip_whitespace())

    def accept(self, pattern: str) -> re.Match[str] | None:
        """Consume and return the match of `pattern` at the next token, or return None."""
        if match := self.peek(pattern):
            self.offset = match.end()
        return match

    def expect(self, pattern: str, description: str) -> re.Match[str]:
        """Consume `pattern`, or raise `RuleSyntaxError` saying that `description` was expected."""
        return self.accept(pattern) or self.fail_expected(description)

    def fail_expected(self, description: str) -> NoReturn:
        """Raise `RuleSyntaxError` with the expected `description` and the actual token."""
        start = self.offset
        if match := self.peek(r"\S{1,20}"):
            self.fail(f"expected {description}, found {match[0]!r}")
        self.fail(
            f"expected {description}, found the end of the input", len(self.text[:start].rstrip())
        )

    def fail(self, message: str, offset: int | None = None) -> NoReturn:
        """Raise `RuleSyntaxError` with the line and column of `offset` (default: the cursor)."""
        offset = self.offset if offset is None else offset
        line = self.first_line + self.text.count("\n", 0, offset)
        column = offset - self.text.rfind("\n", 0, offset)
        raise RuleSyntaxError(f"{self.name}, line {line}, column {column}: {message}")
