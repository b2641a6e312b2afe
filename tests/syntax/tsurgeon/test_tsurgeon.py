import pytest

from fairseq_reorder.syntax.scanner import RuleSyntaxError
from fairseq_reorder.syntax.trees import parse_tree
from fairseq_reorder.syntax.tsurgeon.editing import RuleError
from fairseq_reorder.syntax.tsurgeon.script import Script

TREE = "(S (NP (N cats)) (VP (V eat) (O fish)))"


def apply_script(script, text=TREE):
    tree = Script.parse(script).apply(parse_tree(text))
    for node in tree.traverse_preorder() if tree else []:
        assert all(child.parent is node for child in node.children)
    return tree and str(tree)


@pytest.mark.parametrize(
    ("pattern", "operations", "expected"),
    [
        ("N=n", "delete n", "(S NP (VP (V eat) (O fish)))"),
        ("N=n", "prune n", "(S (VP (V eat) (O fish)))"),
        ("NP=a $ VP=b", "prune a b", None),
        ("VP=p", "excise p p", "(S (NP (N cats)) (V eat) (O fish))"),
        ("NP=p < N=n", "excise p n", "(S cats (VP (V eat) (O fish)))"),
        ("O=o", "relabel o OBJ % why", "(S (NP (N cats)) (VP (V eat) (OBJ fish)))"),
        ("O=o", r"relabel o /\%/", "(S (NP (N cats)) (VP (V eat) (% fish)))"),
        (
            "V=v < /^(e)/#1%first $+ O=o",
            r"relabel v /^(.)$/$1-\%{first}-={o}/",
            "(S (NP (N cats)) (VP (V-e-O eat) (O fish)))",
        ),
        ("V=v $+ O=o", "move v $- o", "(S (NP (N cats)) (VP (O fish) (V eat)))"),
        ("NP < N=n $+ VP=p", "moveprune n >-2 p", "(S (VP (V eat) (N cats) (O fish)))"),
        (
            "VP=p !< X",
            "insert (X=x a) >1 p\ninsert (Y b) >-1 x",
            "(S (NP (N cats)) (VP (X a (Y b)) (V eat) (O fish)))",
        ),
        ("O=o : N=n", "replace o n (P too)", "(S (NP (N cats)) (VP (V eat) (N cats) (P too)))"),
        ("VP < (V=v $ O=o)", "createSubtree X o v", "(S (NP (N cats)) (VP (X (V eat) (O fish))))"),
        ("NP=p", "adjoin (DP (D the) X@) p", "(S (DP (D the) (X (N cats))) (VP (V eat) (O fish)))"),
        ("NP=p < N", "adjoinH (Z X@) p", "(S (NP (X (N cats))) (VP (V eat) (O fish)))"),
        ("S=s !> __", "adjoinF (ROOT X@) s", f"(ROOT {TREE})"),
        ("N=n .. O=o", "coindex n o", "(S (NP (N-1 cats)) (VP (V eat) (O-1 fish)))"),
        (
            "V=v ?$ N=n",
            "[if exists n delete n] [if not exists n relabel v W]",
            "(S (NP (N cats)) (VP (W eat) (O fish)))",
        ),
    ],
)
def test_operation_produces_expected_tree(pattern, operations, expected):
    assert apply_script(f"{pattern}\n\n{operations}") == expected


def test_script_with_several_rules_comments_and_macros():
    script = """
        % define: NOUN = N|/^O$/
        % rule: any comment may start like this
        NOUN=noun   % on the pattern's line
          % and between its lines
          < __

        relabel noun move

        % The next pattern starts with the name of an operation.
        move=m < fish

        relabel m X

        relabel m Y
    """
    assert apply_script(script) == "(S (NP (move cats)) (VP (V eat) (Y fish)))"


@pytest.mark.parametrize(
    "rule",
    [
        "V=v\n\nrelabel v V",
        "VP=p\n\ninsert (X x) >1 p",
        "S=s < VP=p\n\ninsert s >1 p",
        "V=v\n\nadjoinF (X Y@) v",
        "/V/=v\n\nrelabel v /^(.+)$/$1$1/",
    ],
)
def test_nonterminating_rule_raises_error_with_its_name(rule):
    with pytest.raises(RuleError, match=r"rule endless \(script, line 2\)"):
        apply_script(f"% rule: endless\n{rule}")


def test_many_firings_on_large_tree_are_allowed():
    assert apply_script("a=w\n\nrelabel w b", f"(S {'a ' * 1000})") == f"(S{' b' * 1000})"


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("VP=p < V=v\n\nmove p >1 v", "relative to itself or its descendant"),
        ("S=s < NP=n\n\nmove n $+ s", "has no parent"),
        ("S=s <1 NP=n\n\nmove n >5 s", "too few children"),
        ("S ?< X=x\n\ndelete x", "'x' is unbound"),
        ("NP=n .. V=v\n\nexcise n v", "to dominate"),
        ("NP=n .. V=v\n\ncreateSubtree X n v", "to be sisters"),
    ],
)
def test_invalid_edit_raises_rule_error(rule, message):
    with pytest.raises(RuleError, match=message):
        apply_script(rule)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("% one\nNP=n\n\nmvoe n >1 n", "line 4, column 1: expected an operation"),
        ("NP=n\n\nmove n >1 m", "line 3, column 11: undefined node name 'm'"),
        ("NP=n\n\nmove n < n", "line 3, column 8: expected $+"),
        ("NP=n\n\nrelabel n A B", "line 3, column 13: expected the end of the operation"),
        ("NP=n\n\nadjoin (X Y) n", "line 3, column 8: this tree needs exactly one foot"),
        ("NP=n\ndelete n", "line 2, column 1: expected a blank line between"),
        ("A=a\n\ndelete a\n\nNP <", "line 5, column 5: expected a label"),
        ("NP=n", "line 1, column 1: this pattern has no operations"),
        ("% nothing", "contains no rules"),
        (
            "% include: absent.tsurgeon",
            "line 1, column 12: included file 'absent.tsurgeon' not found",
        ),
    ],
)
def test_syntax_error_includes_location(script, message):
    with pytest.raises(RuleSyntaxError) as error:
        Script.parse(script)
    assert message in str(error.value)


def test_empty_name_in_tree_literal_is_a_syntax_error():
    with pytest.raises(RuleSyntaxError, match="line 3, column 10"):
        Script.parse("NP=n\n\ninsert (C= c) $+ n")


def test_include_count_is_limited(tmp_path):
    for depth in range(30):
        (tmp_path / str(depth)).write_text(f"% include: {depth + 1}\n" * 2)
    (tmp_path / "30").write_text("X=x\n\ndelete x")
    with pytest.raises(RuleSyntaxError, match="more than 100 files"):
        Script.load(tmp_path / "0")


def test_a_file_cannot_include_itself(tmp_path):
    (tmp_path / "a").write_text("% include: b")
    (tmp_path / "b").write_text("% include: a")
    with pytest.raises(RuleSyntaxError, match="includes itself"):
        Script.load(tmp_path / "a")


def test_tsurgeon_command_applies_scripts_in_order(cli, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    first.write_bytes(b"\xef\xbb\xbfV=v $+ O=o\r\n\r\nmove v $- o")
    second.write_text("N=n\n\nprune n\n")
    process = cli("tsurgeon", first, "--then", second, stdin=f"{TREE}\n(N all)\n(A b)\n")
    assert process.stdout == "(S (VP (O fish) (V eat)))\n\n(A b)\n"
    second.write_text("A=a\n\nrelabel a A\n")
    error = cli("tsurgeon", second, stdin=f"{TREE}\n(A b)\n", fails=True).stderr
    assert "line 2: rule second:1 (second, line 1) would loop" in error
