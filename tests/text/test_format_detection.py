import pytest

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.format_detection import check_plain_text
from fairseq_reorder.text.reader import read_blocks, read_lines

SENTENCES = [" ".join(["some", "more", "words"] * (1 + row % 4)) + "." for row in range(30)]
SEGMENTS = [f'<seg id="{row}">{line}</seg>' for row, line in enumerate(SENTENCES)]


@pytest.mark.parametrize(
    "lines",
    [
        ['<refset setid="a">', '<DOC docid="b">', "<p>", *SEGMENTS, "</p>", "</DOC>", "</refset>"],
        SEGMENTS[:1],
        [line.replace("<", "< ") for line in SEGMENTS],
        ["<url>u</url>", "<keywords>k</keywords>", "<talkid>1</talkid>", *SENTENCES],
        ['<?xml version="1.0"?>', "<text>", *(f"  <s>{line}</s>" for line in SENTENCES)],
    ],
)
def test_markup_is_rejected(lines):
    with pytest.raises(InputError, match=r"^corpus is SGML or XML"):
        check_plain_text(lines, "corpus")


@pytest.mark.parametrize(
    "lines",
    [
        [f"{line}\t{line}" for line in SENTENCES],
        [f"{line} \t {line}" for line in SENTENCES],
        [f"{row}\t{line}" for row, line in enumerate(SENTENCES)],
        ["\t".join([line] * (1 + row % 3)) for row, line in enumerate(SENTENCES)],
        ["\t".join(["私は昨日その本を図書館で読みました。"] * 5)] * 2,
        ["猫だ。\t猫です。", "", "犬だ。\t犬です。"],
    ],
)
def test_tab_separated_columns_are_rejected(lines):
    with pytest.raises(InputError, match=r"^corpus has tab-separated columns"):
        check_plain_text(lines, "corpus")


@pytest.mark.parametrize(
    "lines",
    [
        [],
        ["a stray\ttab"],
        ["a stray\ttab", "and\tanother", *SENTENCES],
        [f"{line}\u2028\t." for line in SENTENCES],
        [f"\t{line}\t" for line in SENTENCES],
        [line.replace(" ", "\t") for line in SENTENCES],
        [line.replace(" ", " \t", 1 + row % 2) for row, line in enumerate(SENTENCES)],
        [f'<g id="1">{line}</g>' for line in SENTENCES],
        [f"<p><b>{line}</b></p>" for line in SENTENCES],
        [SEGMENTS[0], *SENTENCES],
        ['<?xml version="1.0"?> starts a file.', *SENTENCES],
    ],
)
def test_stray_tabs_and_inline_tags_are_accepted(tmp_path, lines):
    (tmp_path / "text").write_text("".join(f"{line}\n" for line in lines))
    blocks = read_blocks(tmp_path / "text", tokenized=1)
    assert [line for block in blocks for line in block.columns[0]] == lines


def test_readers_of_tokenized_text_reject_markup(tmp_path):
    (tmp_path / "text").write_text("\n".join(SEGMENTS))
    with pytest.raises(InputError, match="text is SGML or XML"):
        list(read_blocks(tmp_path / "text", tokenized=1))


def test_real_xml_is_rejected_and_real_text_is_accepted(shared):
    for path in (shared / "data/ntrex-sample").glob("*.txt"):
        check_plain_text(read_lines(path), path.name)
    path = shared / "data/iwslt14-full/IWSLT14.TED.tst2012.de-en.en.xml"
    with pytest.raises(InputError, match="SGML or XML"):
        check_plain_text(read_lines(path), path.name)
