"""Run Stanford CoreNLP's test cases, if the `shared` directory has a copy."""

import json

from fairseq_reorder.syntax.scanner import RuleSyntaxError, Scanner
from fairseq_reorder.syntax.trees import parse_tree
from fairseq_reorder.syntax.tregex.pattern import Pattern
from fairseq_reorder.syntax.tsurgeon.editing import RuleError
from fairseq_reorder.syntax.tsurgeon.grammar import OperationParser
from fairseq_reorder.syntax.tsurgeon.script import Script


def read_cases(shared, name):
    with open(shared / "reference" / "tregex" / name, encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def run_tregex_case(case):
    try:
        pattern = Pattern(case["pattern"])
    except RuleSyntaxError:
        return {"kind": "parse_error"}
    matches = list(pattern.matches(parse_tree(case["tree"])))
    return {
        "kind": "ok",
        "expected": [str(match.node) for match in matches],
        "named": [{name: str(node) for name, node in match.named.items()} for match in matches],
    }


def run_tsurgeon_case(case):
    try:
        if "operation" in case:
            OperationParser(Scanner(case["operation"], "case")).parse_operations()
            return {"kind": "ok"}
        rules = ["\n\n".join([rule["pattern"], *rule["operations"]]) for rule in case["rules"]]
        tree = Script.parse("\n\n".join(rules)).apply(parse_tree(case["tree"]))
    except RuleSyntaxError:
        return {"kind": "parse_error"}
    except RuleError:
        return {"kind": "runtime_error"}
    return {"kind": "ok", "expected": tree and str(tree)}


def test_tregex_matches_corenlp(shared):
    for case in read_cases(shared, "tregex.jsonl"):
        assert case | run_tregex_case(case) == case


def test_tsurgeon_matches_corenlp(shared):
    for case in read_cases(shared, "tsurgeon.jsonl"):
        assert case | run_tsurgeon_case(case) == case
