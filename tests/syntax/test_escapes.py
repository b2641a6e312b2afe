"""Escape sequences, comments and bars. The expected values were checked against CoreNLP."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_reorder.syntax.preorderer import RulePreorderer
from fairseq_reorder.syntax.scanner import RuleSyntaxError
from fairseq_reorder.syntax.trees import parse_sentence_tree, parse_tree
from fairseq_reorder.syntax.tsurgeon.script import Script

TREE = r"( (NP (JJ 50%) (NN %) (_Y \%) (-LRB- -LRB-) (X f-LRB-x-RRB-) (A\/B 1\/2) (SYM \*)))"


def find_matching_labels(pattern_text):
    (rule,) = Script.parse(f"{pattern_text} : _ROOT_=root\n\ndelete root").rules
    return [match.node.label for match in rule.pattern.matches(parse_tree(TREE))]


@pytest.mark.parametrize(
    ("pattern_text", "expected"),
    [
        (r"/^\%/", ["%"]),
        (r"/^\\%/", ["%"]),
        (r"/^\\\%/", [r"\%"]),
        (r"/^\\\\%/", [r"\%"]),
        (r"/^[\\%]$/", ["%"]),
        (r"/^\Q\%\E/", ["%"]),
        (r"/^\Q\\%\E/", [r"\%"]),
        (r"/^(N)P/#1\%letter < /^.(N)/#1\%letter", ["NP"]),
        ("JJ||NN", ["", "JJ", "NN"]),
        ("JJ||", ["JJ"]),
        ("JJ|_Y", ["JJ", "_Y"]),
        ("NP < QQ|< NN", []),
        ("NP < QQ |< NN", ["NP"]),
        ("NP < /QQ/|< NN", ["NP"]),
        ("NP < QQ\n|NN", ["NP"]),
        ("JJ|% a comment | X\nNN", ["JJ", "NN"]),
        ("/^(JJ|% a comment\nNN)$/", ["JJ", "NN"]),
        ("-LRB-", ["-LRB-"]),
        (r"/\(/", ["(", "f(x)"]),
        (r"/\//", ["A/B", "1/2"]),
        ("*", ["*"]),
    ],
)
def test_script_pattern_matches_expected_labels(pattern_text, expected):
    assert find_matching_labels(pattern_text) == expected


def test_escaped_percent_in_plain_label_is_a_syntax_error():
    with pytest.raises(RuleSyntaxError, match="needs a regular expression"):
        find_matching_labels(r"50\%")


@pytest.mark.parametrize(
    ("operation", "expected"),
    [
        (r"replace leaf (N \\%) % a comment", "(X (N %))"),
        (r"relabel leaf /\\\%/", r"(X \%)"),
        (r"relabel leaf /^.*$/a\%b/", "(X a%b)"),
        ("relabel leaf /)/", "(X -RRB-)"),
        ("relabel leaf -LRB-", "(X -LRB-)"),
    ],
)
def test_operation_edits_bracket_leaf(operation, expected):
    script = Script.parse(f"/^\\($/=leaf\n\n{operation}")
    assert str(script.apply(parse_tree("(X -LRB-)"))) == expected


@given(st.lists(st.sampled_from(["-LRB-", "=RRB=", "\\", "/", "*", "-", "a"]), min_size=1))
def test_unedited_labels_round_trip(fragments):
    label = "".join(fragments)
    tree, words = parse_sentence_tree(f"({label} {label})")
    assert words == [label]
    assert str(tree.copy()) == f"({label} {label})"


def test_rules_match_bracket_leaves_of_a_parsed_sentence(tmp_path):
    rule_path = tmp_path / "swap.tsurgeon"
    rule_path.write_text(
        "__=opening < /^\\($/ $++ (__=closing < /^\\)$/)\n\nmove opening $- closing\n"
    )
    words = ["He", "left", "(", "today", ")", "."]
    with RulePreorderer.load(str(rule_path), workers=1) as preorderer:
        (reordering,) = preorderer.reorder([words])
    assert reordering.apply(words) == ["He", "left", "today", ")", "(", "."]
