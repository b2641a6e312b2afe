import pytest

from fairseq_reorder.errors import InputError
from fairseq_reorder.syntax.tree_reader import read_trees
from fairseq_reorder.syntax.trees import parse_sentence_tree, parse_tree, strip_annotations


def write_and_read_trees(tmp_path, text):
    (tmp_path / "trees").write_text(text)
    return [(line, tree and str(parse_tree(tree))) for line, tree in read_trees(tmp_path / "trees")]


def test_a_blank_line_among_one_line_trees_is_a_sentence(tmp_path):
    assert write_and_read_trees(tmp_path, "\n(A b)\n\n(C d)(E f)\n") == [
        (1, ""),
        (2, "(A b)"),
        (3, ""),
        (4, "(C d)"),
        (4, "(E f)"),
    ]


def test_a_blank_line_among_indented_trees_is_a_separator(tmp_path):
    text = "\n( (S\n  (A b)\n\t(C d)))\n\n(E f)\n\n"
    assert write_and_read_trees(tmp_path, text) == [(2, "( (S (A b) (C d)))"), (6, "(E f)")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(A b)\n(A (B c)\n(A b)\n", "line 2: the tree has no closing"),
        ("(A b))\n", "line 1: expected a tree in brackets, found '\\)'"),
        ("(A b)\nplain text\n", "line 2: expected a tree in brackets, found 'plain'"),
        ("(A " + "b " * 600_000, "line 1: the tree does not close within"),
    ],
    ids=["unclosed", "extra-bracket", "text", "oversized"],
)
def test_malformed_tree_error_includes_line_number(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        write_and_read_trees(tmp_path, text)


def test_deep_tree_does_not_exceed_recursion_limit(tmp_path):
    text = "(A " * 5000 + "b" + ")" * 5000
    assert write_and_read_trees(tmp_path, text) == [(1, text)]
    assert str(parse_tree(text).copy()) == text


def test_traces_are_not_words():
    tree, words = parse_sentence_tree("( (S (NP-SBJ=2 (-NONE- *)) (VP-1 (VB go) (-LRB- -LRB-))))")
    strip_annotations(tree)
    assert words == ["go", "-LRB-"]
    assert str(tree) == "(ROOT (S (VP (VB go) (-LRB- -LRB-))))"
