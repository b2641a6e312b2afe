import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_reorder.errors import InputError
from fairseq_reorder.lm.nbest.formats import read_nbest

FAIRSEQ_OUTPUT = [
    "2025-01-01 | INFO | fairseq_cli.generate | loading",
    "S-1\tb",
    "T-1\tB.",
    "H-1\t-1.0\tB ||| .",
    "D-1\t-1.0\tB |||.",
    "P-1\t-1.0 -2.0",
    "H-1\t-2.0\t",
    "D-1\t-2.0\t",
    "P-1\t-2.0",
    "S-0\ta",
    "H-0\t-0.5\tA",
    "Generate test with beam=5: BLEU4 = 1",
]


def read_single_entry(path):
    ((_, _, (entry,)),) = read_nbest(path)
    return entry


@pytest.mark.parametrize(
    ("suffix", "links"),
    [
        ("", None),
        (" ||| 0-1 1-0 ", "0-1 1-0"),
        (" ||| 1=0 0=1", None),
        (" ||| 0-1=0-1 ||| 0-1 1-0 ", "0-1 1-0"),
        (" ||| 0-1 1-0  ||| the input", "0-1 1-0"),
        (" ||| ", ""),
    ],
)
def test_moses_fields_are_parsed_and_formatted(write_lines, suffix, links):
    line = f"0 ||| x y  ||| LM0= -3 TM0= -1 2e-1 WT_a~x= 1 ||| -4.5{suffix}"
    entry = read_single_entry(write_lines("list", [line]))
    tokens, score, features, actual_links = entry.hypothesis
    assert (tokens.split(), score) == (["x", "y"], -4.5)
    assert features == {"LM0": -3, "TM0": -1, "TM0.2": 0.2}
    assert (actual_links and actual_links.strip()) == links
    assert entry.format_lines(-4.5, {}) == [line]
    assert entry.format_lines(1, {"osm0": -2}) == [line.replace("||| -4.5", "osm0= -2 ||| 1")]


def test_moses_features_without_labels_are_parsed(write_lines):
    assert read_single_entry(write_lines("list", ["0 ||| 7 ||| -1 ||| -2"])).hypothesis[1:3] == (
        -2,
        {"Feature": -1},
    )


@given(st.lists(st.sampled_from(["|||", "||||", "a|||b", "3", "0-1", "LM0=", "nan"]), max_size=7))
def test_separators_in_translation_are_preserved(tmp_path_factory, tokens):
    path = tmp_path_factory.getbasetemp() / "separators"
    for suffix in ("", " ||| 0-0"):
        path.write_text(f"0 ||| {' '.join(tokens)} ||| Translator0= -3 ||| -1{suffix}\n")
        entry = read_single_entry(path)
        assert (entry.translation.split(), entry.hypothesis.score) == (tokens, -1)


def test_fairseq_output_is_sorted_and_converted(write_lines):
    first, second = read_nbest(write_lines("list", FAIRSEQ_OUTPUT))
    assert (first.line_index, first.entries[0].translation) == (0, "A")
    assert [entry.translation for entry in second.entries] == ["B |||.", ""]
    tokens, score, features, _ = second.entries[0].hypothesis
    assert (tokens, score) == ("B ||| .", -math.log(2))
    assert features == pytest.approx({"Translator0": -3 * math.log(2)})
    assert second.header_lines == FAIRSEQ_OUTPUT[1:3]
    assert second.entries[0].format_lines(-4 * math.log(2), {}) == [
        "H-1\t-4\tB ||| .",
        "D-1\t-4\tB |||.",
        FAIRSEQ_OUTPUT[5],
    ]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["plain text"], "neither"),
        (["0 ||| a ||| F= 1 ||| 1", "0 ||| a ||| F= 1"], "line 2: expected"),
        (["0 ||| a ||| F= 1 ||| nan"], "finite"),
        (["1 ||| a ||| F= 1 ||| 1", "0 ||| a ||| F= 1 ||| 1"], "line 2: sentence 0 follows 1"),
        (["0 ||| a |0-0|  ||| WordPenalty0= -1 ||| 1"], "report-segmentation"),
        (["H-0\tx\ta"], "line 1: expected a finite"),
        (FAIRSEQ_OUTPUT * 2, "duplicate sentence id 1"),
    ],
)
def test_malformed_nbest_file_raises_input_error(write_lines, lines, message):
    with pytest.raises(InputError, match=message):
        list(read_nbest(write_lines("list", lines)))
