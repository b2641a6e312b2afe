"""Tests of the Markdown, LaTeX and CSV tables."""

import csv
from statistics import fmean, stdev

import pytest
from markdown_it import MarkdownIt

from fairseq_reorder.evaluation.comparison import System, compare_translations
from fairseq_reorder.evaluation.formatting.control_characters import escape_control_characters
from fairseq_reorder.evaluation.formatting.tables import Number, render_table
from fairseq_reorder.evaluation.paper_tables import render_test_set_table
from fairseq_reorder.evaluation.translation_scores import TranslationScorer

NAMES = [
    *("a|b", "a\\|b", "<b>x</b>", "&amp;", "*x* _y_ `z` ~~w~~", "[x](y)", "a\nb\r", "한국어 हिन्दी"),
    *("# x", "- x", "1. x", "> x", "---", "    x", "=1+1", "+1", "@x", " =x", "＝1", 'a,"b"'),
]


def test_markdown_cells_and_notes_parse_as_literal_text():
    lines = render_table(["h|"], [[name] for name in NAMES], "markdown", NAMES)
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse("\n".join(lines))
    inline_tokens = [token.children for token in tokens if token.type == "inline"]
    assert [[(child.type, child.content) for child in children] for children in inline_tokens] == [
        [("text", escape_control_characters(name).strip())] for name in ["h|", *NAMES, *NAMES]
    ]


def test_latex_escapes_text_and_typesets_numbers():
    rows = [
        ["[a]_1 & 5% #$ {b}", Number(-1.26, signed=True, significant=True)],
        ["*\\input~^<>|--\n", Number(30, deviation=0.52)],
    ]
    assert render_table(["system", "a_b"], rows, "latex", ["x\n\\y"])[1:] == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"system & a\_b \\",
        r"\midrule",
        r"{[}a{]}\_1 \& 5\% \#\$ \{b\} & $-1.3$\rlap{$^{*}$} \\",
        r"{*}\textbackslash{}input\textasciitilde{}\textasciicircum{}\textless{}\textgreater{}"
        r"\textbar{}-{}-\textbackslash{}n & $30.0 \pm 0.5$ \\",
        r"\bottomrule",
        r"\end{tabular}",
        r"% x\n\y",
    ]


def test_csv_has_no_formulas_and_keeps_numbers():
    rows = [[name, Number(-1.25, deviation=0.5, significant=True)] for name in NAMES]
    lines = render_table(["system", "=x"], [*rows, ["empty", None]], "csv", ["note"])
    header, *records, last_record = csv.reader(lines, quoting=csv.QUOTE_STRINGS)
    assert header == ["system", "'=x", "'=x SD", "'=x significant"]
    assert last_record == ["empty", None, None, None]
    for name, (text, *numbers) in zip(NAMES, records, strict=True):
        assert text.removeprefix("'") == escape_control_characters(name)
        assert text.strip()[0] not in "=+-@＝" and numbers == [-1.25, 0.5, 1]


def test_csv_has_no_formula_after_a_semicolon():
    assert render_table(["a;b", "a;=1"], [], "csv") == ['"a;b","a;\'=1"']


def test_test_set_table_has_the_unweighted_mean():
    runs = {"short": [["a b c d"], ["a b x d"]], "long": [["a b x x"] * 3, ["a x x x"] * 3]}
    comparisons = {
        name: compare_translations(
            ["a b c d"] * len(hypotheses[0]),
            [System("baseline", hypotheses)],
            TranslationScorer(),
            verdict_metric="ter",
        )
        for name, hypotheses in runs.items()
    }
    (row,) = csv.DictReader(render_test_set_table(comparisons, "csv"))
    assert [float(row[key]) for key in ("short", "long", "mean", "mean SD")] == pytest.approx(
        [12.5, 62.5, fmean([25, 50]), stdev([25, 50])]
    )
    header, row = render_test_set_table(comparisons, "text")[:2]
    assert header.split() == ["system", "short", "long", "mean"] and row.endswith("37.5 ±17.7")
