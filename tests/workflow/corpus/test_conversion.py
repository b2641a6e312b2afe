"""Conversion of each corpus format to plain parallel files."""

import gzip

import pytest
from pydantic import ValidationError

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.reader import read_lines
from fairseq_reorder.workflow.corpus.conversion import write_plain_corpus
from fairseq_reorder.workflow.corpus.spec import CorpusSpec

from .corpus_samples import (
    CORPORA,
    ESCAPED_PAIRS,
    PAIRS,
    PO_HEADER,
    format_segments,
    format_table,
    format_tmx,
    format_xliff,
)


@pytest.fixture
def convert(tmp_path):
    def convert_corpus(name, text, source="en", target="ko", **keys):
        data = text.encode()
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        spec = CorpusSpec(path=name, **keys).resolve_paths(tmp_path)
        write_plain_corpus([spec], source, target, tmp_path / "output")
        return read_output(tmp_path, source, target)

    return convert_corpus


def read_output(directory, *suffixes):
    return list(zip(*(read_lines(directory / f"output.{s}") for s in suffixes), strict=True))


@pytest.mark.parametrize("name", CORPORA)
def test_format_gives_plain_pairs_in_both_directions(convert, name):
    assert convert(name, CORPORA[name]) == PAIRS
    windows_text = "\ufeff" + CORPORA[name].replace("\r", "").replace("\n", "\r\n")
    assert convert(f"{name}.gz", windows_text, "ko", "en") == [pair[::-1] for pair in PAIRS]


@pytest.mark.parametrize("name", CORPORA)
def test_other_languages_raise_error_that_names_key(convert, name):
    with pytest.raises(InputError, match=r"Set `(columns|languages):"):
        convert(name, CORPORA[name], "en", "hi")


def test_same_script_needs_header_file_name_or_columns(convert):
    text, expected = "Guten Tag\tGood day\n", [("Good day", "Guten Tag")]
    with pytest.raises(InputError, match="cannot tell which columns are en and de"):
        convert("deu.txt", text, "en", "de")
    assert convert("deu.txt", text, "en", "de", columns=[2, 1]) == expected
    assert convert("news.de-en.tsv", text, "en", "de") == expected
    assert convert("a.tsv", f"german_sentence\ten\n{text}", "en", "de") == expected
    assert convert("a.tsv", f"x\ty\n{text}", "en", "de", columns=["y", "x"]) == expected
    with pytest.raises(InputError, match="found no columns in en and de"):
        convert("a.tsv", f"fr\ten\n{text}", "en", "de")


@pytest.mark.parametrize("name, delimiter", [("a.csv", ","), ("a.tsv", "\t")])
def test_line_break_in_field_becomes_space(convert, name, delimiter):
    text = format_table([("One\ntwo", "하나"), ("Three", "셋\r\n넷")], delimiter=delimiter)
    assert convert(name, text) == [("One two", "하나"), ("Three", "셋 넷")]


def test_quotation_across_tsv_rows_stays_text(convert):
    assert convert("a.tsv", '"One\t하나\ntwo"\t둘\n') == [('"One', "하나"), ('two"', "둘")]


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("a.csv", "A,가\nB,나\nC, D,다\n", "line 3: 3 columns, expected 2"),
        ("a.csv", 'A,가\n"B,나\nC,다\n', "line 2: invalid CSV"),
        ("a.jsonl", '{"en": "a", "ko": "b"}\n[', "line 2: expected one JSON object"),
        ("a.jsonl", '{"en": "\\ud800", "ko": "b"}', "unpaired surrogate"),
        ("a.tmx", "<tmx><body>", "invalid XML"),
        ("a.tmx", format_tmx([{"en-US": "a", "en-GB": "b", "ko": "c"}]), "Set `languages"),
        ("a.po", 'msgid "a"\nmsgstr "b"\nx\n', "line 3: invalid PO"),
        ("a.po", PO_HEADER, "no translated sentence pairs"),
        ("a.csv", "en,ko\n,가\n", "no translated sentence pairs"),
        pytest.param("a.tsv", 20 * "가\tCC-BY 2.0\n", "found no columns", id="attribution"),
        ("a.sgm", '<srcset setid="a">', "has one language"),
        ("a.txt", "One sentence.\n", "is not TSV"),
    ],
)
def test_malformed_corpus_raises_error_and_writes_nothing(convert, tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        convert(name, text)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_inline_tags_become_text(convert):
    segment = "<bpt>&lt;b></bpt>A<ept>&lt;/b></ept> <hi>B</hi><!-- c -->"
    assert convert("a.tmx", format_tmx([{"en": segment, "ko": "가"}])) == [("<b>A</b> B", "가")]
    segment = '<g id="1">A</g><x id="2"/>'
    unit = f"<trans-unit><source>{segment}</source><target><mrk>가</mrk></target></trans-unit>"
    assert convert("a.xlf", format_xliff(unit)) == [(segment, "가")]


def test_po_plural_forms(convert):
    message = 'msgid "file"\nmsgid_plural "files"\nmsgstr[0] "A"\n'
    assert convert("a.po", message) == [("files", "A")]
    assert convert("a.po", message + 'msgstr[1] "B"\n') == [("file", "A"), ("files", "B")]


def test_po_batches_keep_entries_whole(convert, monkeypatch):
    monkeypatch.setattr("fairseq_reorder.text.formats.gettext.BLOCK_LINES", 1)
    assert convert("a.po", CORPORA["messages.po"]) == PAIRS


def test_entities_are_not_expanded(convert, tmp_path):
    (tmp_path / "text").write_text("external text")
    (tmp_path / "dtd").write_text('<!ENTITY e9 "external text">')
    nested = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(9))
    for declaration in (
        f'[<!ENTITY e9 SYSTEM "{tmp_path}/text">]',
        f'SYSTEM "{tmp_path}/dtd"',
        f'[<!ENTITY % p SYSTEM "{tmp_path}/dtd"> %p;]',
        f'[<!ENTITY e0 "text">{nested}]',
    ):
        with pytest.raises(InputError, match=r"&e9; is not expanded|invalid XML"):
            convert(
                "a.tmx", format_tmx([{"en": "&e9;", "ko": "가"}], f"<!DOCTYPE tmx {declaration}>")
            )


def test_file_pairs_are_concatenated(tmp_path):
    for side, code in enumerate(["en", "ko"]):
        (tmp_path / f"side{side}").write_text("".join(f"{pair[side]}\n" for pair in PAIRS))
        segments = format_segments(ESCAPED_PAIRS, side).replace(" &amp; Mary &lt;", " & Mary <")
        (tmp_path / f"a.{code}.sgm").write_text(f'<refset>\n<DOC docid="d">\n{segments}</DOC>')
    values = [
        {"source": "side0", "target": "side1"},
        "a",
        {"source": "side0", "target": "a.ko.sgm"},
    ]
    specs = [CorpusSpec.model_validate(value).resolve_paths(tmp_path) for value in values]
    assert write_plain_corpus(specs, "en", "ko", tmp_path / "output") == [4, 4, 4]
    assert read_output(tmp_path, "en", "ko") == 3 * PAIRS

    (tmp_path / "side1").write_text("가\n")
    with pytest.raises(InputError, match=r"side0 has 4, .*side1 has 1"):
        write_plain_corpus(specs, "en", "ko", tmp_path / "output")
    (tmp_path / "a.ko.sgm").write_text('<refset><doc docid="e"><seg id="1">가</seg>')
    with pytest.raises(InputError, match="not parallel"):
        write_plain_corpus(specs[1:], "en", "ko", tmp_path / "output")


@pytest.mark.parametrize("value", [{}, {"source": "a"}, {"path": "a", "target": "b"}, ""])
def test_spec_requires_path_or_both_files(value):
    with pytest.raises(ValidationError, match="either `path`"):
        CorpusSpec.model_validate(value)
