"""Parse Tsurgeon rule files, in which each rule is a pattern, a blank line and operations.

All extensions to Stanford's format are comments of the form `% key: value`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from fairseq_reorder.syntax.scanner import RuleSyntaxError, Scanner
from fairseq_reorder.syntax.trees import Node, strip_annotations
from fairseq_reorder.syntax.tregex.grammar import NAME_PATTERN, PatternParser
from fairseq_reorder.syntax.tregex.labels import Labels
from fairseq_reorder.syntax.tregex.pattern import Pattern
from fairseq_reorder.syntax.tsurgeon.editing import EditContext
from fairseq_reorder.syntax.tsurgeon.grammar import KEYWORD, OperationParser
from fairseq_reorder.syntax.tsurgeon.rule import Rule, RuleExample
from fairseq_reorder.text.reader import StrPath, get_display_name, read_lines, read_small_file

_MAX_FILE_CHARACTERS = 1_000_000
_MAX_INCLUDES = 100
_DIRECTIVE = re.compile(r"\s*% ?(rule|example|gives|define|include|trees): +(\S.*?)\s*")
# A pattern may begin with a label such as `move`, but then a relation follows.
_OPERATION_LOOKAHEAD = rf"(?:\[\s*)*{KEYWORD}(?!\s*[<>$.,!?=|&])"

_QUOTATION_OR_ESCAPE = re.compile(r"(\\Q.*?\\E)|\\\\%|\\.")


@dataclass
class Script:
    """An ordered list of Tsurgeon rules, with the macros that they use."""

    rules: list[Rule] = field(default_factory=list)
    # Whether function tags and traces are removed before the first rule (`% trees: plain`).
    strips_annotations: bool = False
    macros: dict[str, Labels] = field(default_factory=dict)
    include_count: int = 0

    @classmethod
    def load(cls, *paths: StrPath) -> Script:
        """Parse the rule files at `paths` in order, or raise `RuleSyntaxError`."""
        script = cls()
        for path in paths:
            _ScriptParser(script, get_display_name(path), [Path(path)]).parse_file()
        return script

    @classmethod
    def parse(cls, text: str, name: str = "script") -> Script:
        """Parse the rules in `text`. `name` identifies the text in error messages."""
        script = cls()
        _ScriptParser(script, name, [Path(name)]).parse_lines(text.split("\n"))
        return script

    def apply(self, tree: Node) -> Node | None:
        """Edit `tree` in place. Return its root, which may be new, or None if it was deleted."""
        if self.strips_annotations:
            strip_annotations(tree)
        context = EditContext(tree)
        for rule in self.rules:
            rule.apply(context)
        return context.root


def inline_includes(path: Path) -> list[str]:
    """Return the lines of the valid rule file at `path`, with its includes expanded recursively."""
    lines = []
    for line in read_lines(path):
        match = _DIRECTIVE.fullmatch(line)
        if match and match[1] == "include" and " " not in match[2]:
            lines += ["", *inline_includes(path.parent / match[2]), ""]
        else:
            lines.append(line)
    return lines


def _normalize_percent_escapes(text: str) -> str:
    r"""Rewrite the percent signs of a script so that they have the same meaning as in CoreNLP.

    CoreNLP replaces each `\%` with `%` before parsing, whatever precedes it. Our grammar reads
    `\%` as a percent sign itself, so only `\\%` and the inside of `\Q...\E` need rewriting.
    """

    def rewrite_escape(match: re.Match[str]) -> str:
        if quotation := match[1]:
            return quotation.replace(r"\%", "%")
        return r"\%" if match[0] == r"\\%" else match[0]

    return _QUOTATION_OR_ESCAPE.sub(rewrite_escape, text)


class _ScriptParser:
    def __init__(self, script: Script, name: str, include_stack: list[Path]) -> None:
        self._script = script
        self._name = name
        self._include_stack = include_stack
        self._rule_name = ""
        self._example_tree = ""
        self._examples: list[RuleExample] = []

    def parse_file(self) -> None:
        self.parse_lines(
            read_small_file(self._include_stack[-1], _MAX_FILE_CHARACTERS, "a rule file")
        )

    def parse_lines(self, lines: list[str]) -> None:
        directives_start = 0
        initial_rule_count = len(self._script.rules)
        for start, pattern_end, end in self._find_rule_spans(lines):
            self._parse_directives(lines, directives_start, start)
            self._parse_rule(lines, start, pattern_end, end)
            directives_start = start
        self._parse_directives(lines, directives_start, len(lines))
        if len(self._script.rules) == initial_rule_count and len(self._include_stack) == 1:
            raise RuleSyntaxError(f"{self._name} contains no rules")

    def _find_rule_spans(self, lines: list[str]) -> Iterator[tuple[int, int, int]]:
        """Return each rule's line indices: pattern start, pattern end and operations end."""
        spans: list[list[int]] = []
        for is_blank, group in groupby(range(len(lines)), lambda index: not lines[index].strip()):
            code_indices = (
                [] if is_blank else [index for index in group if lines[index].lstrip()[0] != "%"]
            )
            if not code_indices:
                continue
            expects_operations = spans and spans[-1][1] == spans[-1][2]
            if expects_operations or (
                spans and re.match(_OPERATION_LOOKAHEAD, lines[code_indices[0]].strip())
            ):
                spans[-1][2] = code_indices[-1] + 1
            else:
                spans.append([code_indices[0], code_indices[-1] + 1, code_indices[-1] + 1])
        return ((start, pattern_end, end) for start, pattern_end, end in spans)

    def _parse_rule(self, lines: list[str], start: int, pattern_end: int, end: int) -> None:
        for index in range(start + 1, pattern_end):
            if re.match(_OPERATION_LOOKAHEAD, lines[index].strip()):
                scanner = Scanner(lines[index], self._name, index + 1)
                scanner.fail("expected a blank line between a pattern and its operations")
        text = _normalize_percent_escapes("\n".join(lines[start:pattern_end]))
        pattern = Pattern(text, self._name, start + 1, self._script.macros)
        if pattern_end == end:
            Scanner(text, self._name, start + 1).fail("this pattern has no operations", 0)
        operations_text = _normalize_percent_escapes("\n".join(lines[pattern_end:end]))
        scanner = Scanner(operations_text, self._name, pattern_end + 1)
        operation = OperationParser(scanner, pattern).parse_operations()
        file_name = Path(self._name).name
        name = self._rule_name or f"{file_name}:{start + 1}"
        location = f"{file_name}, line {start + 1}"
        self._script.rules.append(Rule(name, location, pattern, operation, tuple(self._examples)))
        self._rule_name, self._examples = "", []

    def _parse_directives(self, lines: list[str], start: int, end: int) -> None:
        for index in range(start, end):
            if match := _DIRECTIVE.fullmatch(lines[index]):
                scanner = Scanner(_normalize_percent_escapes(lines[index]), self._name, index + 1)
                scanner.offset = match.start(2)
                self._apply_directive(match[1], match[2], scanner)

    def _apply_directive(self, key: str, value: str, scanner: Scanner) -> None:
        """Apply a directive. If `value` has the wrong form, the line is an ordinary comment."""
        if key == "rule" and re.fullmatch(r"[\w.-]+", value):
            self._rule_name = value
        elif key == "example" and value.startswith("("):
            self._example_tree = value
        elif key == "gives" and self._example_tree:
            self._examples.append(RuleExample(self._example_tree, " ".join(value.split())))
            self._example_tree = ""
        elif key == "trees" and value == "plain":
            self._script.strips_annotations = True
        elif key == "define" and (match := scanner.accept(rf"({NAME_PATTERN})\s*=")):
            if scanner.peek("[!@]"):
                scanner.fail("write ! and @ where the name is used, not in its definition")
            self._script.macros[match[1]] = PatternParser(
                scanner, self._script.macros
            ).parse_labels()
            if scanner.peek(r"\S"):
                scanner.fail_expected("the end of the definition")
        elif key == "include" and " " not in value:
            path = self._include_stack[-1].parent / value
            if path.resolve() in [file.resolve() for file in self._include_stack]:
                scanner.fail(f"{value!r} includes itself")
            if not path.is_file():
                scanner.fail(f"included file {value!r} not found")
            self._script.include_count += 1
            if self._script.include_count > _MAX_INCLUDES:
                scanner.fail(f"more than {_MAX_INCLUDES} files are included")
            _ScriptParser(self._script, str(path), [*self._include_stack, path]).parse_file()
