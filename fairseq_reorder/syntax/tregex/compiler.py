"""Compile Tregex conditions to Python functions that consist of nested loops.

Generated functions take a node `n`, the bindings `b` of names and variables, and `nodes`, the tree
in preorder. Their source contains no text from the pattern: labels, regular expressions and names
are passed as constants.
"""

import re
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from fairseq_reorder.syntax.trees import Node, get_basic_category
from fairseq_reorder.syntax.tregex import relations
from fairseq_reorder.syntax.tregex.grammar import (
    ANYWHERE,
    AllOf,
    AnyOf,
    Condition,
    Maybe,
    Not,
    Related,
    Target,
)
from fairseq_reorder.syntax.tregex.labels import LabelMatchCache, Labels

# Maps node names to nodes, and "%name" to the value of a variable. None means unbound.
Bindings = dict[str, Any]
Lines = list[str]
Goal = tuple[Condition, str]  # A condition, and the variable that holds its node.

_MAX_NESTING = 12  # Python allows 20 nested loops in one function.


def compile_all(condition: Condition) -> Callable[[list[Node], Bindings], Iterator[Node]]:
    """Compile a generator function that sets the bindings and yields the node of each match."""
    return _Compiler(exhaustive=True).build(condition, "yield n")


def compile_first(condition: Condition) -> Callable[[list[Node], Bindings], Node | None]:
    """Compile a function that returns the first matching node and leaves its bindings set."""
    return _Compiler(exhaustive=False).build(condition, "return n")


def _capture_variables(
    labels: Labels, label: str, variables: list[tuple[int, str]], bindings: Bindings
) -> Iterator[None]:
    """Bind `variables` to regex groups and yield once, unless one is bound to another value."""
    match = labels.search(label)
    if match is None:
        return
    new_bindings: dict[str, str] = {}
    for group, name in variables:
        value = (match[group] if group <= match.re.groups else None) or ""
        bound_value = bindings.get(f"%{name}")
        if value != (
            new_bindings.setdefault(f"%{name}", value) if bound_value is None else bound_value
        ):
            return
    bindings.update(new_bindings)
    yield
    bindings.update(dict.fromkeys(new_bindings))


def _get_bound_keys(condition: Condition) -> set[str]:
    """Return the binding keys that `condition` sets."""
    match condition:
        case Related(_, target):
            target_keys = {f"%{name}" for _, name in target.variables} | {target.name} - {""}
            return target_keys.union(*map(_get_bound_keys, target.conditions))
        case AllOf(conditions) | AnyOf(conditions):
            return set().union(*map(_get_bound_keys, conditions))
        case Maybe(inner):
            return _get_bound_keys(inner)
    return set()


def _indent(lines: Lines) -> Lines:
    return [f" {line}" for line in lines]


class _Compiler:
    def __init__(self, exhaustive: bool) -> None:
        self._exhaustive = exhaustive
        self._constants: dict[str, Any] = {
            "capture": _capture_variables,
            "category": get_basic_category,
        }
        self._functions: Lines = []
        self._id_counter = count()

    def build(self, condition: Condition, on_match: str) -> Any:
        body = self._emit_goals([(condition, "n")], [on_match], 1)
        source = [*self._functions, "def search(nodes, b):", " for n in nodes:"]
        exec("\n".join(source + _indent(_indent(body))), self._constants)
        return self._constants["search"]

    def _add_constant(self, value: object) -> str:
        name = f"c{next(self._id_counter)}"
        self._constants[name] = value
        return name

    def _add_function(self, parameters: str, body: Lines) -> str:
        name = f"f{next(self._id_counter)}"
        self._functions += [f"def {name}({parameters}, b, nodes):", *_indent(body)]
        return name

    def _emit_goals(self, goals: list[Goal], on_match: Lines, depth: int) -> Lines:
        """Return code that runs `on_match` for each solution of all `goals`."""
        if not goals:
            return on_match
        if depth > _MAX_NESTING:
            variables = ", ".join(dict.fromkeys(node for _, node in goals))
            continuation = self._add_function(variables, self._emit_goals(goals, ["yield"], 0))
            return [f"for _ in {continuation}({variables}, b, nodes):", *_indent(on_match)]
        (condition, node), *remaining_goals = goals
        if isinstance(condition, AllOf):
            return self._emit_goals(
                [(operand, node) for operand in condition.conditions] + remaining_goals,
                on_match,
                depth,
            )
        # If only the first match is needed, backtracking into a condition that binds nothing cannot
        # change the result of the remaining goals.
        needs_one_match = (
            remaining_goals and not self._exhaustive and not _get_bound_keys(condition)
        )
        if isinstance(condition, Not) or (needs_one_match and not self._is_step(condition)):
            header = [f"if {self._emit_predicate(condition, node)}:"]
        elif isinstance(condition, Related):
            header, related_node = self._emit_relation(condition, node)
            remaining_goals = [
                (operand, related_node) for operand in condition.target.conditions
            ] + remaining_goals
        elif not self._exhaustive and not _get_bound_keys(condition):
            header = [f"if {self._emit_predicate(condition, node)}:"]
        else:
            header = [f"for _ in {self._emit_alternatives(condition)}({node}, b, nodes):"]
        last_line = header[-1]
        indent_width = len(last_line) - len(last_line.lstrip()) + last_line.endswith(":")
        return header + [
            " " * indent_width + line
            for line in self._emit_goals(remaining_goals, on_match, depth + indent_width)
        ]

    def _is_step(self, condition: Condition) -> bool:
        return isinstance(condition, Related) and self._emit_step(condition.symbol, "n") is not None

    def _emit_predicate(self, condition: Condition, node: str) -> str:
        """Return a Boolean expression that tests `condition` without changing the bindings."""
        match condition:
            case Not(inner):
                return f"not ({self._emit_predicate(inner, node)})"
            case Maybe():
                return "True"
            case AnyOf(conditions):
                return " or ".join(
                    f"({self._emit_predicate(operand, node)})" for operand in conditions
                )
            case Related(symbol, target) if not _get_bound_keys(condition) and self._is_step(
                condition
            ):
                related_node = f"n{next(self._id_counter)}"
                tests = [f"({related_node} := {self._emit_step(symbol, node)}) is not None"]
                tests += [self._emit_node_test(target, related_node)]
                tests += [
                    f"({self._emit_predicate(operand, related_node)})"
                    for operand in target.conditions
                ]
                return " and ".join(tests)
            case AllOf(conditions) if not _get_bound_keys(condition):
                return " and ".join(
                    f"({self._emit_predicate(operand, node)})" for operand in conditions
                )
        exhaustive, self._exhaustive = self._exhaustive, False
        function = self._add_function("n", self._emit_goals([(condition, "n")], ["return True"], 0))
        self._exhaustive = exhaustive
        return f"{function}({node}, {'dict(b)' if _get_bound_keys(condition) else 'b'}, nodes)"

    def _emit_alternatives(self, condition: AnyOf | Maybe) -> str:
        """Define a generator of the solutions of `condition`, and return its name."""
        names = dict.fromkeys(
            name for name in _get_bound_keys(condition) if not name.startswith("%")
        )
        unbind = [f"b.update({self._add_constant(names)})"]
        if isinstance(condition, Maybe) and isinstance(condition.condition, Related):
            # An optional relation binds only its first matching node.
            first_match = self._add_function(
                "n", self._emit_goals([(condition.condition, "n")], ["return True"], 0)
            )
            body = [
                "saved = dict(b)",
                f"if not {first_match}(n, b, nodes):",
                *_indent(unbind),
                "yield",
            ]
            body += ["b.clear()", "b.update(saved)"]
        elif isinstance(condition, Maybe):
            solutions = self._emit_goals(
                [(condition.condition, "n")], ["matched = True", "yield"], 0
            )
            body = ["matched = False", *solutions, "if not matched:", *_indent([*unbind, "yield"])]
        else:
            body = []
            for alternative in condition.conditions:
                body += unbind + self._emit_goals([(alternative, "n")], ["yield"], 0)
        return self._add_function("n", body)

    def _emit_relation(self, condition: Related, node: str) -> tuple[Lines, str]:
        """Return code that opens a block for each matching related node, and its variable name."""
        target, symbol = condition.target, condition.symbol
        related_node = node if symbol == "==" else f"n{next(self._id_counter)}"
        test = self._emit_node_test(target, related_node)
        if symbol == "==":
            lines = [f"if {test}:"]
        elif step := self._emit_step(symbol, node):
            lines = [f"if ({related_node} := {step}) is not None and {test}:"]
        else:
            lines = [f"for {related_node} in {self._emit_search(condition, node)}:", f" if {test}:"]
        if target.variables:
            labels, variables = (
                self._add_constant(target.labels),
                self._add_constant(target.variables),
            )
            capture = f"for _ in capture({labels}, {related_node}.label, {variables}, b):"
            lines.append(" " * len(lines) + capture)
        if target.name:
            lines.append(
                " " * len(lines) + f"b[{self._add_constant(target.name)}] = {related_node}"
            )
        return lines, related_node

    def _emit_step(self, symbol: str, node: str) -> str | None:
        """Return an expression for the related node, or None if there can be several."""
        inline = {
            "==": node,
            ">": f"{node}.parent",
            "<1": f"({node}.children[0] if {node}.children else None)",
            "<-1": f"({node}.children[-1] if {node}.children else None)",
        }
        if symbol in inline:
            return inline[symbol]
        step = relations.STEPS.get(symbol)
        if indexed := re.fullmatch(r"(<<<|<|>)(-?\d+)", symbol):
            kind, position = indexed[1], int(indexed[2])
            step = (
                relations.make_leaf_step(position)
                if kind == "<<<"
                else relations.make_child_step(position)
            )
            step = relations.make_parent_step(step) if kind == ">" else step
        return None if step is None else f"{self._add_constant(step)}({node})"

    def _emit_search(self, condition: Related, node: str) -> str:
        if condition.symbol == "<":
            return f"{node}.children"
        if condition.symbol == ANYWHERE:
            return "nodes"
        if (chain_labels := condition.chain_labels) is None:
            return f"{self._add_constant(relations.SEARCHES[condition.symbol])}({node})"
        labels = (
            chain_labels.names
            if chain_labels.is_plain and not chain_labels.negated
            else chain_labels
        )
        chain = self._add_constant(relations.CHAINS[condition.symbol])
        return f"{chain}({node}, {self._add_constant(labels)})"

    def _emit_node_test(self, target: Target, node: str) -> str:
        labels = target.labels
        negation = "not " if labels.negated else ""
        if target.identity == "root":
            return f"{negation}{node}.parent is None"
        if target.identity:
            other = f"b.get({self._add_constant(target.referenced_name)})"
            if target.identity == "=":
                return f"{negation}{node} is {other}"
            transform = "category" if labels.by_category else ""
            return (
                f"{negation}({other} and {transform}({node}.label) == {transform}({other}.label))"
            )
        if labels.is_wildcard:
            return f"{negation}True"
        if labels.is_plain:
            return f"{node}.label {negation}in {self._add_constant(labels.names)}"
        return f"{self._add_constant(LabelMatchCache(labels))}[{node}.label]"
