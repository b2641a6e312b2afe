import random

import pytest

from fairseq_reorder.errors import InputError
from fairseq_reorder.syntax.engine.reordering import reorder_tree
from fairseq_reorder.syntax.engine.results import Status
from fairseq_reorder.syntax.rule_examples import check_examples
from fairseq_reorder.syntax.rule_sets import find_rules, list_builtin_rule_sets
from fairseq_reorder.syntax.tree_reader import read_trees
from fairseq_reorder.syntax.trees import parse_sentence_tree
from fairseq_reorder.syntax.tsurgeon.script import Script

NESTED_CLAUSE_TREE = "(S (NP he) (VP (V said) (SBAR (IN that) (S (NP she) (VP (V left))))))"


@pytest.fixture(scope="module", params=list_builtin_rule_sets())
def script(request):
    return Script.load(find_rules(request.param))


def apply_rules(rules, tree=NESTED_CLAUSE_TREE):
    return reorder_tree(Script.parse(rules), *parse_sentence_tree(tree))


def test_every_rule_has_a_passing_example(script):
    assert all(rule.examples for rule in script.rules)
    assert check_examples(script) >= len(script.rules)


def test_example_with_wrong_output_or_no_firing_is_reported():
    rule = "% example: (S (A a) (B b))\n% gives: {}\n{}=x $+ __=y\n\nmove x $- y"
    with pytest.raises(InputError, match="expected 'a b', got 'b a'"):
        check_examples(Script.parse(rule.format("a b", "A")))
    with pytest.raises(InputError, match="does not fire"):
        check_examples(Script.parse(rule.format("a b", "C")))


def assert_valid_reordering(script, text):
    tree, words = parse_sentence_tree(text)
    result = reorder_tree(script, tree, words)
    assert not result.reason, text
    assert sorted(result.reordering.permutation) == list(range(len(words)))
    assert {token for _, token in result.reordering.insertions} <= {"_ga"}


def test_rule_set_terminates_on_treebank(script, shared):
    for split in ("valid", "test"):
        for _, text in read_trees(shared / "data" / "trees-masc" / f"{split}.trees.gz"):
            assert_valid_reordering(script, text)


def generate_random_tree(rng, depth):
    preterminals = (
        "VBZ is,VBZ has,VBD did,VB read,VBG going,VBN seen,MD can,TO to,RB not,RB so,IN of,IN if,"
        "CC and,NN lot,PRP 's,UH please,WRB where,: ;,. .,`` ``,'' '',-NONE- *"
    )
    if depth == 0 or (depth < 4 and rng.random() < 0.4):
        return f"({rng.choice([*preterminals.split(','), ', ,'])})"
    label = rng.choice(
        [
            "S",
            "S",
            "VP",
            "VP",
            "VP",
            "NP",
            "NP",
            "PP",
            "SBAR",
            "SQ",
            "SBARQ",
            "ADJP",
            "ADVP",
            "PRT",
            "WHNP",
            "INTJ",
        ]
    )
    children = [generate_random_tree(rng, depth - 1) for _ in range(rng.randint(1, 4))]
    return f"({label} {' '.join(children)})"


def test_rule_set_terminates_on_random_trees(script):
    rng = random.Random(1)
    for _ in range(1500):
        assert_valid_reordering(script, generate_random_tree(rng, 4))


def test_move_out_of_clause_leaves_order_unchanged():
    result = apply_rules("% rule: raise\nS=top <1 (NP < he) << (V=v < left)\n\nmove v >1 top")
    assert result.status is Status.CLAUSE_SPLIT
    assert result.reason.startswith("rule raise ")
    assert result.reordering.permutation == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("operation", ["prune c", "insert c $+ c"])
def test_deleted_or_duplicated_word_leaves_order_unchanged(operation):
    result = apply_rules(f"V=v\n\nrelabel v W\n\n% rule: invalid-edit\nIN=c !$ IN\n\n{operation}")
    assert result.status is Status.RULE_FAILED
    assert "invalid-edit" in result.reason
    assert result.reordering.permutation == [0, 1, 2, 3, 4]


def test_copy_and_delete_moves_word_and_relabel_preserves_token():
    rules = "IN=c < that=w $+ S=s\n\nrelabel w dass\ninsert c $- s\ndelete c\ninsert (X to) $- s"
    result = apply_rules(rules)
    assert result.reordering == ([0, 1, 3, 4, 2], [(4, "to")])
    assert result.reordering.apply(result.words) == ["he", "said", "she", "left", "to", "that"]


def test_phrase_emptied_by_move_is_not_output():
    result = apply_rules("VP=p <: V=v $- NP=n\n\nmove v $+ n")
    assert " ".join(result.reordering.apply(result.words)) == "he said that left she"
