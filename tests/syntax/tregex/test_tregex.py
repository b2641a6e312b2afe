import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_reorder.syntax.scanner import RuleSyntaxError
from fairseq_reorder.syntax.trees import parse_tree
from fairseq_reorder.syntax.tregex.pattern import Pattern

SENTENCE = (
    "(S (NP-SBJ-1 (DT the) (JJ old) (NN cat)) (VP (VBD sat) (PP (IN on) (NP (NNS mats)))) (. .))"
)

trees = st.recursive(
    st.sampled_from("AB"),
    lambda inner: st.builds(
        lambda label, children: f"({label} {' '.join(children)})",
        st.sampled_from("AB"),
        st.lists(inner, min_size=1, max_size=3),
    ),
    max_leaves=8,
).map(lambda text: parse_tree(f"(A {text})"))


def find_matching_labels(pattern, text=SENTENCE):
    return " ".join(match.node.label for match in Pattern(pattern).matches(parse_tree(text)))


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("NP", "NP"),
        ("@NP", "NP-SBJ-1 NP"),
        ("/^NN/|DT", "DT NN NNS"),
        ("!/^[A-Z.]/ > JJ|IN", "old on"),
        ("__ ># @NP", "NN NNS"),
        ("__ <<# sat", "S VP VBD"),
        ("@NP [< DT | > PP] !< JJ", "NP"),
        ("VP <... { VBD ; PP < IN }", "VP"),
        ("VP <... { VBD }", ""),
        ("S <+(VP|PP) NP", "S"),
        ("S <+(VP) NP", ""),
        ("DT .+(JJ) NN", "DT"),
        ("NN ,+(JJ) DT", "NN"),
        ("_ROOT_ <<<-2 mats", "S"),
        ("JJ : IN", "JJ"),
        ("JJ | IN < on", "JJ IN"),
        ("@NP=a .. @~a", "NP-SBJ-1"),
        (r"/^\p{Upper}+-\w+-\d$/", "NP-SBJ-1"),
        (r"/^\Q.\E$/ < __", "."),
        ("/^(N)N$/#1%x .. /^(.)NS$/#1%x", "NN"),
        ("/^(D)T$/#1%x .. /^(.)NS$/#1%x", ""),
        ("NN % a comment\n < cat", "NN"),
    ],
)
def test_pattern_matches_expected_labels(pattern, expected):
    assert find_matching_labels(pattern) == expected


def test_names_in_unmatched_alternative_are_unbound():
    actual = Pattern("@NP [< DT=det | < NNS=noun] ?< JJ=adj").matches(parse_tree(SENTENCE))
    assert [sorted(match.named) for match in actual] == [["adj", "det"], ["noun"]]


def test_the_first_conjunct_is_the_head():
    assert find_matching_labels("__ ># NP", "(NP (NN tea) (CC and) (NNS cakes))") == "NN"


def test_pattern_may_exceed_python_loop_nesting_limit():
    pattern = "A" + "".join(f" < (A=n{depth}" for depth in range(30)) + ")" * 30
    assert find_matching_labels(pattern, "(A " * 32 + "x" + ")" * 32) == "A A"


def test_labels_are_not_evaluated_as_code():
    assert find_matching_labels("""/"\\); raise/ | a'+"b""", """(X a'+"b)""") == "a'+\"b"


def build_reference_relations(root):
    """Return a reference predicate for each relation and its converse, based on node spans."""
    leaves = root.get_leaves()
    start = {node: leaves.index(node.get_leaves()[0]) for node in root.traverse_preorder()}
    end = {node: start[node] + len(node.get_leaves()) for node in start}

    def dominates(a, b):
        return b in a.traverse_preorder()[1:]

    def are_sisters(a, b):
        return a is not b and a.parent is b.parent

    def dominates_by_unary_chain(a, b):
        return dominates(a, b) and all(
            len(n.children) == 1 for n in a.traverse_preorder() if dominates(n, b)
        )

    return {
        ("<", ">"): lambda a, b: b.parent is a,
        ("<<", ">>"): dominates,
        ("<2", ">2"): lambda a, b: a.children[1:2] == [b],
        ("<-", ">-"): lambda a, b: a.children[-1:] == [b],
        ("<:", ">:"): lambda a, b: a.children == [b],
        ("<<,", ">>,"): lambda a, b: dominates(a, b) and start[a] == start[b],
        ("<<-", ">>-"): lambda a, b: dominates(a, b) and end[a] == end[b],
        ("<<:", ">>:"): dominates_by_unary_chain,
        (".", ","): lambda a, b: end[a] == start[b],
        ("..", ",,"): lambda a, b: end[a] <= start[b],
        ("$", "$"): are_sisters,
        ("$+", "$-"): lambda a, b: are_sisters(a, b) and end[a] == start[b],
        ("$++", "$--"): lambda a, b: are_sisters(a, b) and end[a] <= start[b],
        ("<+(A)", ">+(A)"): lambda a, b: (
            dominates(a, b)
            and all(n.label == "A" for n in a.traverse_preorder()[1:] if dominates(n, b))
        ),
    }


@given(trees)
def test_relations_follow_their_definitions(tree):
    for (forward, backward), is_related in build_reference_relations(tree).items():
        expected = {
            pair
            for pair in itertools.product(tree.traverse_preorder(), repeat=2)
            if is_related(*pair)
        }
        for text in (f"__=a {forward} __=b", f"__=b {backward} __=a"):
            actual = [(match.named["a"], match.named["b"]) for match in Pattern(text).matches(tree)]
            assert len(actual) == len(expected) and set(actual) == expected, text


relations = st.sampled_from(["<", ">", "<<", "$", "$+", "..", "<-", "<:"])
conditions = st.recursive(
    st.builds("{} {}".format, relations, st.sampled_from(["A", "B", "__", "B=NAME"])),
    lambda inner: st.one_of(
        st.builds("[{} | {}]".format, inner, inner),
        st.builds("{} {}".format, inner, inner),
        st.builds("{} (A {})".format, relations, inner),
        inner.map("?[{}]".format),
        inner.map(lambda text: f"![{text.replace('=NAME', '')}]"),
    ),
    max_leaves=4,
)


@given(trees, conditions)
def test_find_first_returns_first_of_all_matches(tree, condition):
    for index in range(condition.count("NAME")):
        condition = condition.replace("NAME", f"n{index}", 1)
    pattern, bindings = Pattern(f"__ {condition}"), {}
    node = pattern.find_first(tree.traverse_preorder(), bindings)
    first = next(pattern.matches(tree), None)
    assert node is (first and first.node)
    if first:
        assert {name: value for name, value in bindings.items() if value} == first.named


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("NP <", "column 5: expected a label"),
        ("NP < (DT", "column 9: expected a relation or )"),
        ("NP\n  < DT NN", "line 2, column 8: expected a relation or the end"),
        ("NP < /(/", "column 6: invalid regular expression"),
        ("NP=a < DT=a", "column 11: duplicate node name 'a'"),
        ("NP !< DT=a", "column 10: a node under a negation"),
        ("NP < =a", "column 7: undefined node name 'a'"),
        ("NP <0 DT", "column 4: positions start at 1"),
        ("/a/#1%x", "column 4: no capture group 1"),
        ("(" * 2000, "nested too deeply"),
    ],
)
def test_syntax_error_includes_location(pattern, message):
    with pytest.raises(RuleSyntaxError) as error:
        Pattern(pattern)
    assert message in str(error.value)


@given(st.text("AB <>$.,!?=|&()[]/@#%1~:_{};+-", max_size=12))
def test_arbitrary_text_compiles_or_raises_syntax_error(text):
    try:
        pattern = Pattern(text)
    except RuleSyntaxError as error:
        assert "column" in str(error)
    else:
        tree = parse_tree("(A (B A) B)")
        assert {match.node for match in pattern.matches(tree)} <= set(tree.traverse_preorder())


def test_a_huge_number_in_a_regular_expression_is_a_syntax_error():
    with pytest.raises(RuleSyntaxError, match="invalid regular expression"):
        Pattern("/\\p{" + "9" * 5000 + "}/")


def test_tregex_command_output_options(cli):
    text = f"{SENTENCE}\n\n(NP (DT a) (NN dog))\n"
    assert cli("tregex", "@NP < DT", "--words", stdin=text).stdout == "the old cat\na dog\n"
    named_output = cli(
        "tregex", "@NP < NN=n ?< JJ=j", "-n", "--name", "n", "--name", "j", stdin=text
    )
    assert named_output.stdout == "1\t(NN cat)\t(JJ old)\n3\t(NN dog)\t\n"
    assert cli("tregex", "@NP < __", "--unique", "--count", stdin=text).stdout == "3\n"
    assert cli("tregex", "/^NN/ >> S", "--whole", stdin=text).stdout == f"{SENTENCE}\n"
