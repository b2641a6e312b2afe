"""Parse the text of Tsurgeon operations."""

import re
from collections.abc import Callable

import regex

from fairseq_reorder.syntax.scanner import Scanner
from fairseq_reorder.syntax.trees import INSERTED, Node
from fairseq_reorder.syntax.tregex.grammar import NAME_PATTERN
from fairseq_reorder.syntax.tregex.labels import REGEX_PATTERN, compile_java_regex
from fairseq_reorder.syntax.tregex.pattern import Pattern
from fairseq_reorder.syntax.tsurgeon import operations
from fairseq_reorder.syntax.tsurgeon.editing import EditContext
from fairseq_reorder.syntax.tsurgeon.operations import Operation, Source, Template

KEYWORD = (
    r"(?:delete|prune|excise|relabel|insert|moveprune|move|replace|createSubtree"
    r"|adjoin[HF]?|coindex|if)(?![^\s(])"
)

_ADJOIN_FACTORIES = {
    "adjoin": operations.make_adjoin,
    "adjoinH": operations.make_adjoin_to_head,
    "adjoinF": operations.make_adjoin_to_foot,
}
_TREE_LABEL = r"(?=\\.|=[^\s()@%]|[^\s()%=\\])((?:\\.|[^\s()=@%\\])*)(@?)(?:=([^\s()@%]+))?(@?)"
_PLAIN_LABEL = r"(?:\\.|[^\s\[\]%\\])+"
_REPLACEMENT_PART = re.compile(r"\$(\d)|=\{([^}]+)\}|\\?%\{([^}]+)\}|\\?(.)")


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text)


class OperationParser:
    """A parser for the operations of one rule. Each is on a separate line or in [brackets]."""

    def __init__(self, scanner: Scanner, pattern: Pattern | None = None) -> None:
        """If `pattern` is given, undefined node names and variables are syntax errors."""
        self._scanner = scanner
        self._pattern = pattern
        self._new_names: set[str] = set()

    def parse_operations(self) -> Operation:
        """Parse the entire input into one operation, or raise `RuleSyntaxError`."""
        try:
            parsed_operations = [self._parse_operation()]
            while self._scanner.peek(r"\S"):
                parsed_operations.append(self._parse_operation())
        except RecursionError:
            self._scanner.fail("the operation is nested too deeply")
        return operations.make_sequence(parsed_operations)

    def _parse_operation(self) -> Operation:
        scanner = self._scanner
        if scanner.peek(r"\["):
            group: list[Operation] = []
            while (not group or self._has_more_on_line()) and scanner.accept(r"\["):
                group.append(self._parse_operation())
                scanner.expect(r"\]", "]")
            return operations.make_sequence(group)
        operation = self._parse_arguments(scanner.expect(KEYWORD, "an operation")[0])
        if self._has_more_on_line() and not scanner.peek(r"\]"):
            scanner.fail_expected("the end of the operation")
        return operation

    def _has_more_on_line(self) -> bool:
        token_pattern = re.compile(r"[^\S\n]*[^\s%]")
        return token_pattern.match(self._scanner.text, self._scanner.offset) is not None

    def _has_argument(self) -> bool:
        return (
            self._has_more_on_line()
            and self._scanner.text[self._scanner.offset :].lstrip()[0] != "]"
        )

    def _parse_arguments(self, keyword: str) -> Operation:
        match keyword:
            case "delete":
                return operations.make_sequence(
                    list(map(operations.make_delete, self._parse_names()))
                )
            case "prune":
                return operations.make_sequence(
                    list(map(operations.make_prune, self._parse_names()))
                )
            case "coindex":
                return operations.make_coindex(self._parse_names())
            case "excise":
                return operations.make_excise(self._parse_name(), self._parse_name())
            case "relabel":
                return operations.make_relabel(self._parse_name(), self._parse_new_label())
            case "insert":
                return operations.make_insert(
                    self._parse_source(), self._parse_position(), self._parse_name()
                )
            case "move":
                return operations.make_move(
                    self._parse_name(), self._parse_position(), self._parse_name()
                )
            case "moveprune":
                return operations.make_move_and_prune(
                    self._parse_name(), self._parse_position(), self._parse_name()
                )
            case "replace":
                name, sources = self._parse_name(), [self._parse_source()]
                while self._has_argument():
                    sources.append(self._parse_source())
                return operations.make_replace(name, sources)
            case "createSubtree":
                template, first = self._parse_template(needs_foot=True), self._parse_name()
                last = self._parse_name() if self._has_argument() else first
                return operations.make_create_subtree(template, first, last)
            case "if":
                exists = not self._scanner.accept(r"not\s")
                self._scanner.expect(r"exists\b", "exists")
                name = self._scanner.expect(NAME_PATTERN, "a name")[0]
                return operations.make_conditional(name, exists, self._parse_operation())
        return _ADJOIN_FACTORIES[keyword](self._parse_template(needs_foot=True), self._parse_name())

    def _parse_name(self) -> str:
        token = self._scanner.expect(NAME_PATTERN, "the name of a node")
        self._check_name(token[0], token.start())
        return token[0]

    def _check_name(self, name: str, offset: int) -> None:
        if self._pattern and name not in self._pattern.names | self._new_names:
            self._scanner.fail(f"undefined node name {name!r}", offset)

    def _parse_names(self) -> list[str]:
        names = [self._parse_name()]
        while self._has_argument():
            names.append(self._parse_name())
        return names

    def _parse_position(self) -> str | int:
        token = self._scanner.expect(
            r"\$[+-]|>(\d{1,9}|-(?=0*[1-9])\d{1,9})(?!\d)", "$+, $-, >N or >-N"
        )
        return token[0] if token[1] is None else int(token[1]) or 1

    def _parse_source(self) -> Source:
        if self._scanner.peek(r"\("):
            return self._parse_template(needs_foot=False)
        return operations.make_copy_source(self._parse_name())

    def _parse_template(self, needs_foot: bool) -> Template:
        scanner = self._scanner
        start = scanner.skip_whitespace()
        names: dict[str, Node] = {}
        feet: list[Node] = []

        def parse_node() -> Node:
            bracketed = scanner.accept(r"\(")
            label, foot, name, trailing_foot = scanner.expect(_TREE_LABEL, "a label or )").groups()
            children = []
            while bracketed and not scanner.accept(r"\)"):
                children.append(parse_node())
            node = Node(_unescape(label), children)
            if foot or trailing_foot:
                feet.append(node)
            elif not bracketed:
                node.word_index = INSERTED
            if name:
                names[name] = node
            return node

        is_single_label = not scanner.peek(r"\(")
        tree = parse_node()
        self._new_names.update(names)
        if is_single_label:
            return Template(tree := Node(tree.label, []), dict.fromkeys(names, tree), tree)
        if needs_foot and (len(feet) != 1 or feet[0].children):
            scanner.fail("this tree needs exactly one foot: a leaf that ends in @", start)
        return Template(tree, names, feet[0] if needs_foot else None)

    def _parse_new_label(self) -> Callable[[str, EditContext], str]:
        scanner = self._scanner
        if token := scanner.accept(rf"{REGEX_PATTERN}((?:\\.|[^/\\\s])*)/"):
            return self._compile_substitution(token)
        token = scanner.accept(REGEX_PATTERN) or scanner.accept(r"\|((?:\\.|[^|\\\n])+)\|")
        label = _unescape(token[1] if token else scanner.expect(_PLAIN_LABEL, "a new label")[0])
        return lambda old_label, context: label

    def _compile_substitution(self, token: re.Match[str]) -> Callable[[str, EditContext], str]:
        expression = compile_java_regex(token[1], self._scanner, token.start())
        parts = _REPLACEMENT_PART.findall(token[2])
        for group, name, variable, _ in parts:
            if group and int(group) > expression.groups:
                self._scanner.fail(f"the expression has no group {group}", token.start(2))
            if variable and self._pattern and variable not in self._pattern.variables:
                self._scanner.fail(f"the pattern has no variable {variable!r}", token.start(2))
            if name:
                self._check_name(name, token.start(2))

        def expand_replacement(label_match: regex.Match[str], context: EditContext) -> str:
            return "".join(
                (group and label_match[int(group)])
                or (name and context.get_node(name).label)
                or (variable and context.bindings.get(f"%{variable}"))
                or literal
                for group, name, variable, literal in parts
            )

        return lambda old_label, context: expression.sub(
            lambda label_match: expand_replacement(label_match, context), old_label
        )
