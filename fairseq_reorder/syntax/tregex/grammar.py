"""Parse the text of a Tregex pattern into a tree of conditions."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from fairseq_reorder.syntax.scanner import Scanner
from fairseq_reorder.syntax.tregex.labels import REGEX_PATTERN, Labels, compile_java_regex
from fairseq_reorder.syntax.tregex.relations import CHAINS, SEARCHES, STEPS, SYNONYMS

_RESERVED = r"\s()/|@!#%&=?\[\]><~.,$:;{}"
NAME_PATTERN = f"[^{_RESERVED}_][^{_RESERVED}]*"
# CoreNLP removes a script's comments and joins a pattern's lines without a separator.
_LINE_BREAK = r"(?:(?<!\\)%.*)?\n"
_MULTILINE_REGEX = r"/((?:\\.|%.*\n|[^/\\])*+)/"
_ALTERNATIVE = f"(?:{REGEX_PATTERN}|{_MULTILINE_REGEX}|__|{NAME_PATTERN})"
_SUBSEQUENT_ALTERNATIVE = f"(?:{REGEX_PATTERN}|{_MULTILINE_REGEX}|[^{_RESERVED}]+)"
_BARS = rf"(?:{_LINE_BREAK})*\|(?:\||{_LINE_BREAK})*+"
_SYMBOLS = [*SYNONYMS, *STEPS, *SEARCHES, "<", ">", "==", "<..."]
_RELATION = "|".join(
    [
        r"(?:<<<|<|>)-?\d+",
        *(rf"{re.escape(symbol)}(?=\s*\()" for symbol in CHAINS),
        *map(re.escape, sorted(_SYMBOLS, key=len, reverse=True)),
    ]
)
_CONDITION_LOOKAHEAD = rf"(?:[!?(\[]\s*)*(?:{_RELATION})"
# Bars directly after a label are part of it unless another pattern follows them.
_LABEL_BARS = re.compile(
    rf"{_BARS}(?={_SUBSEQUENT_ALTERNATIVE}|\s*(?:{_CONDITION_LOOKAHEAD}|[)\]}}=&:;|%]|\Z))"
)

_MAX_RELATION_LENGTH = 20
ANYWHERE = ":"


@dataclass
class Target:
    """The constraints on a single node, and the name and variables that it binds."""

    labels: Labels
    # "=": the node `referenced_name`. "~": any node with the same label. "root": the root.
    identity: str = ""
    referenced_name: str = ""
    name: str = ""
    variables: list[tuple[int, str]] = field(default_factory=list)
    conditions: list[Condition] = field(default_factory=list)


@dataclass
class Related:
    """Requires a node that matches `target` and is in the relation `symbol` to the current node."""

    symbol: str
    target: Target
    chain_labels: Labels | None = None


@dataclass
class AllOf:
    """A conjunction of conditions."""

    conditions: list[Condition]


@dataclass
class AnyOf:
    """A disjunction of conditions."""

    conditions: list[Condition]


@dataclass
class Not:
    """A negated condition."""

    condition: Condition


@dataclass
class Maybe:
    """An optional condition, which binds its names if it matches."""

    condition: Condition


Condition = Related | AllOf | AnyOf | Not | Maybe


class PatternParser:
    """A recursive-descent parser for patterns. `macros` maps macro names to their labels."""

    def __init__(self, scanner: Scanner, macros: Mapping[str, Labels]) -> None:
        self._scanner = scanner
        self._macros = macros
        self._negation_depth = 0
        self.names: set[str] = set()
        self.variables: set[str] = set()

    def parse_pattern(self) -> Condition:
        """Parse the entire input, and return the condition that a matching node must satisfy."""
        try:
            condition = self._parse_alternatives(self._parse_segments, r"\|")
        except RecursionError:
            self._scanner.fail("the pattern is nested too deeply")
        if self._scanner.peek(r"\S"):
            self._scanner.fail_expected("a relation or the end of the pattern")
        return condition

    def parse_labels(self) -> Labels:
        """Parse a label description, such as `!@NP|/^V/`."""
        scanner = self._scanner
        labels = self._parse_modifiers()
        match = scanner.expect(_ALTERNATIVE, "a label, a /regular expression/ or __")
        while True:
            labels = labels.union(self._parse_alternative(match))
            bars = _LABEL_BARS.match(scanner.text, scanner.offset)
            if not bars:
                return labels
            if next_match := re.compile(_SUBSEQUENT_ALTERNATIVE).match(scanner.text, bars.end()):
                if re.sub(_LINE_BREAK, "", bars[0]) != "|":
                    labels = labels.union(Labels(frozenset([""])))
                scanner.offset, match = next_match.end(), next_match
                continue
            if not match[0].startswith("/"):  # After a regular expression, a bar is an operator.
                scanner.offset = bars.end()
            return labels

    def _parse_alternative(self, match: re.Match[str]) -> Labels:
        """Return the labels that one name or regular expression accepts."""
        scanner = self._scanner
        if match[0].startswith("/"):
            source = match[1] if match[2] is None else re.sub(_LINE_BREAK, "", match[2])
            return Labels(expressions=(compile_java_regex(source, scanner, match.start()),))
        if scanner.text.startswith(r"\%", match.end() - 1):
            scanner.fail(r"a label that contains % needs a regular expression, such as /^\%$/")
        if match[0] == "__":
            return Labels(is_wildcard=True)
        return self._macros.get(match[0], Labels(frozenset([match[0]])))

    def _parse_modifiers(self) -> Labels:
        negated = bool(self._scanner.accept("!"))
        return Labels(negated=negated, by_category=bool(self._scanner.accept("@")))

    def _parse_alternatives(
        self, parse_operand: Callable[[], Condition], separator: str
    ) -> Condition:
        """Parse operands joined by `separator`. Each has a separate scope for node names."""
        outer_names = set(self.names)
        conditions = [parse_operand()]
        all_names = self.names
        while self._scanner.accept(separator):
            self.names = set(outer_names)
            conditions.append(parse_operand())
            all_names |= self.names
        self.names = all_names
        return AnyOf(conditions) if len(conditions) > 1 else conditions[0]

    def _parse_segments(self) -> Condition:
        segments: list[Condition] = [Related("==", self._parse_target_with_conditions())]
        while self._scanner.accept(":"):
            segments.append(Related(ANYWHERE, self._parse_target_with_conditions()))
        return AllOf(segments) if len(segments) > 1 else segments[0]

    def _parse_target_with_conditions(self) -> Target:
        target = self._parse_target()
        if self._scanner.peek(_CONDITION_LOOKAHEAD):
            target.conditions.append(self._parse_disjunction())
        return target

    def _parse_target(self) -> Target:
        scanner = self._scanner
        if scanner.accept(r"\("):
            target = self._parse_target_with_conditions()
            scanner.expect(r"\)", "a relation or )")
            return target
        if scanner.peek(r"!?\s*@?\s*(?:[=~]|_ROOT_)"):
            target = Target(self._parse_modifiers(), "root")
            if not scanner.accept("_ROOT_"):
                target.identity = scanner.expect("[=~]", "= or ~")[0]
                name_match = scanner.expect(NAME_PATTERN, "a name")
                target.referenced_name = name_match[0]
                if target.referenced_name not in self.names:
                    scanner.fail(
                        f"undefined node name {target.referenced_name!r}", name_match.start()
                    )
        else:
            target = Target(self.parse_labels())
        while match := scanner.accept(rf"#(\d{{1,9}})\\?%({NAME_PATTERN})"):
            expressions = target.labels.expressions
            if target.labels.negated or not any(
                int(match[1]) <= expression.groups for expression in expressions
            ):
                scanner.fail(f"no capture group {match[1]} in this label", match.start())
            target.variables.append((int(match[1]), match[2]))
            self.variables.add(match[2])
        if scanner.accept("=(?!=)"):
            target.name = self._parse_new_name()
        return target

    def _parse_new_name(self) -> str:
        match = self._scanner.expect(NAME_PATTERN, "a name")
        if self._negation_depth:
            self._scanner.fail("a node under a negation cannot be named", match.start())
        if match[0] in self.names:
            self._scanner.fail(f"duplicate node name {match[0]!r}", match.start())
        self.names.add(match[0])
        return match[0]

    def _parse_disjunction(self) -> Condition:
        return self._parse_alternatives(
            self._parse_conjunction, rf"\|(?=(?:\s|%.*\n)*{_CONDITION_LOOKAHEAD})"
        )

    def _parse_conjunction(self) -> Condition:
        conditions = [self._parse_modified_condition()]
        while self._scanner.accept("&") or self._scanner.peek(_CONDITION_LOOKAHEAD):
            conditions.append(self._parse_modified_condition())
        return AllOf(conditions) if len(conditions) > 1 else conditions[0]

    def _parse_modified_condition(self) -> Condition:
        if self._scanner.accept(r"\?"):
            return Maybe(self._parse_condition())
        if not self._scanner.accept("!"):
            return self._parse_condition()
        self._negation_depth += 1
        condition = self._parse_condition()
        self._negation_depth -= 1
        return Not(condition)

    def _parse_condition(self) -> Condition:
        scanner = self._scanner
        if bracket := scanner.accept(r"[(\[]"):
            condition = self._parse_disjunction()
            closing = ")" if bracket[0] == "(" else "]"
            scanner.expect(re.escape(closing), f"a relation or {closing}")
            return condition
        match = scanner.expect(_RELATION, "a relation")
        symbol = SYNONYMS.get(match[0], match[0])
        if len(symbol) > _MAX_RELATION_LENGTH:
            scanner.fail("the position in this relation is too large", match.start())
        if re.fullmatch(r"\D+0+", symbol):
            scanner.fail("positions start at 1", match.start())
        if symbol == "<...":
            return self._parse_child_list()
        chain_labels = None
        if symbol in CHAINS:
            scanner.expect(r"\(", "(")
            chain_labels = self.parse_labels()
            scanner.expect(r"\)", ")")
        return Related(symbol, self._parse_target(), chain_labels)

    def _parse_child_list(self) -> Condition:
        self._scanner.expect(r"\{", "{")
        children: list[Condition] = [Related("<1", self._parse_target_with_conditions())]
        while self._scanner.accept(";"):
            children.append(Related(f"<{len(children) + 1}", self._parse_target_with_conditions()))
        self._scanner.expect(r"\}", "; or }")
        extra_child = Related(f"<{len(children) + 1}", Target(Labels(is_wildcard=True)))
        return AllOf([*children, Not(extra_child)])
