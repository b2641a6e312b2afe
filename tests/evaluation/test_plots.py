"""Tests of the `show` commands and the plot renderers."""

from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from fairseq_reorder.errors import InputError
from fairseq_reorder.evaluation.plots.plot_data import (
    AlignmentPlot,
    PermutationPlot,
    format_word,
    read_alignment_plots,
    read_permutation_plots,
)
from fairseq_reorder.evaluation.plots.svg import render_html, render_svg
from fairseq_reorder.evaluation.plots.terminal import render_text

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def input_paths(tmp_path):
    lines = {"src": "I read books", "tgt": "私 本 読む", "links": "0-0 1-2 2-1", "order": "0 2 1"}
    for name, line in lines.items():
        (tmp_path / name).write_text(f"{line}\n" * 12, encoding="utf-8")
    return [tmp_path / name for name in lines]


def test_show_links_prints_alignment_matrix(cli, input_paths):
    assert cli("show", "links", *input_paths[:3], "--lines", "2").stdout.splitlines() == [
        "line 2",
        "┌ 私",
        "│ ┌ 本",
        "│ │ ┌ 読む",
        "■ · · I",
        "· · ■ read",
        "· ■ · books",
    ]


def test_underlines_match_wide_character_width():
    plot = PermutationPlot("title", ["我", "昨天", "看", "书"], [0, 2, 3, 1])
    assert render_text([plot]).splitlines()[1:] == [
        "before  我 昨天 看 书",
        "        1─ 2─── 3────",
        "after   我 看 书 昨天",
        "        1─ 3──── 2───",
    ]


def test_wrapping_preserves_words_and_links():
    words = [f"語{index}" for index in range(60)]
    matrix = AlignmentPlot("title", words, words, frozenset((i, 59 - i) for i in range(60)))
    rendered = render_text([matrix, PermutationPlot("title", words, range(59, -1, -1))], columns=40)
    assert max(map(cell_len, rendered.splitlines())) <= 40
    assert rendered.count("■") == 60
    assert [word for word in rendered.split("after")[1].split() if "語" in word] == words[::-1]


@given(st.text().map(str.split).filter(len), st.randoms())
def test_markup_and_control_characters_are_escaped(words, random):
    words = [*words, "</text><script>", "\x1b[2J", "&amp;", "\u202e"]
    order = random.sample(range(len(words)), len(words))
    plots = [PermutationPlot("1", words, order), AlignmentPlot("2", words, words, {(0, 1)})]

    texts = [text.text for text in ElementTree.fromstring(render_svg(plots)).iter(f"{SVG}text")]
    expected = [format_word(words[index]) for index in [*range(len(words)), *order]]
    assert texts[1 : 1 + len(expected)] == expected
    assert "<script>" not in render_html(plots)
    assert not {"\x1b", "\u202e"} & set(render_text(plots))


def test_empty_and_overlong_sentences_render_skip_reason():
    plots = [PermutationPlot("1", [], []), AlignmentPlot("2", ["a"] * 1100, ["b"], frozenset())]
    for render in (render_text, render_svg):
        assert "no words" in render(plots)
        assert "1100 words; the plot limit is 200" in render(plots)


def test_lines_are_selected_by_number(input_paths):
    assert len(read_alignment_plots(*input_paths[:3])) == 10
    plots = read_permutation_plots(input_paths[0], input_paths[3], "11-99, 2")
    assert [plot.title for plot in plots] == ["line 2", "line 11", "line 12"]
    for lines, message in [("13", "has 12 lines"), ("0", "from 1"), ("3-1", "from 1")]:
        with pytest.raises(InputError, match=message):
            read_permutation_plots(input_paths[0], input_paths[3], lines)


def test_output_extension_selects_format(cli, input_paths, tmp_path):
    source, _, links, order = input_paths
    cli("show", "order", source, order, "-o", tmp_path / "a.html")
    from_links = cli("show", "order", source, "--links", links, "--format", "html").stdout
    assert from_links == (tmp_path / "a.html").read_text(encoding="utf-8")
    assert from_links.count("<svg") == 10
    result = cli("show", "order", source, order, "-o", tmp_path / "a.png", fails=True)
    assert ".svg" in result.stderr and not (tmp_path / "a.png").exists()
