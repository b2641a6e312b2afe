import contextlib
import gzip
import lzma
import os
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_reorder.errors import FormatError, InputError, ReorderError
from fairseq_reorder.serialization import load_archive, save_archive
from fairseq_reorder.text.reader import check_segmentation, read_blocks, read_lines
from fairseq_reorder.text.vocabulary import UNKNOWN_ID, Vocabulary
from fairseq_reorder.text.writer import check_output_paths, open_output

PLAIN_TEXT = "ein Häuschen\n\nzwei\n".encode()
BOM = b"\xef\xbb\xbf"


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("bom", BOM + PLAIN_TEXT),
        ("joined", BOM + PLAIN_TEXT.replace(b"zwei", BOM + b"zwei")),
        ("crlf", PLAIN_TEXT.replace(b"\n", b"\r\n")),
        ("no-final-newline", PLAIN_TEXT[:-1]),
        ("text.gz", gzip.compress(PLAIN_TEXT)),
        ("text.xz", lzma.compress(PLAIN_TEXT)),
    ],
)
def test_bom_crlf_and_compression_are_transparent(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    assert list(read_lines(tmp_path / name)) == ["ein Häuschen", "", "zwei"]


def test_only_a_line_feed_ends_a_line(tmp_path):
    (tmp_path / "text").write_bytes("a\rb\u2028c\x85d\fe\n".encode())
    assert [line.split() for line in read_lines(tmp_path / "text")] == [list("abcde")]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("latin", BOM + b"a\n" * 10_002 + b"H\xe4us\n", "latin, line 10003: not UTF-8"),
        ("wide", "a\n".encode("utf-16"), "wide, line 1: not UTF-8"),
        ("mac", PLAIN_TEXT.replace(b"\n", b"\r"), "mac ends its lines with carriage returns"),
        ("mac", PLAIN_TEXT.replace(b"\n", b"\r")[:-1], "mac ends its lines with carriage returns"),
        ("truncated.gz", gzip.compress(PLAIN_TEXT)[:-9], "cannot read .*truncated.gz"),
        ("invalid.zst", PLAIN_TEXT, "cannot read .*invalid.zst"),
        ("invalid.xz", PLAIN_TEXT, "cannot read .*invalid.xz"),
    ],
)
def test_unreadable_file_error_includes_path(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=message):
        list(read_lines(tmp_path / name))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-16", "utf-32-le"])
@pytest.mark.parametrize(
    "text",
    ["one line", "a b\r\nc\r\n", "мы тут\nда\n", "你好\n你好\n", "上に\n猫\n", "ਹਾਂ ਜੀ\nਨਾ\n"],
)
def test_utf16_is_detected_with_or_without_bom(tmp_path, text, encoding):
    (tmp_path / "text").write_bytes(text.encode(encoding))
    with pytest.raises(InputError, match="not UTF-8 but UTF-16"):
        list(read_lines(tmp_path / "text"))


@pytest.mark.parametrize("text", ["a\0b c\0\nd\ne\n", "a\rb", "a\rb\rc\nd", "\0\n"])
def test_stray_null_bytes_and_carriage_returns_stay_in_their_line(tmp_path, text):
    (tmp_path / "text").write_bytes(text.encode())
    assert list(read_lines(tmp_path / "text")) == text.removesuffix("\n").split("\n")


@pytest.mark.parametrize(("ending", "has_hint"), [("\n \n", True), ("\ny\n", False)])
def test_line_count_error_mentions_trailing_empty_lines(tmp_path, ending, has_hint):
    (tmp_path / "a").write_text("x\n")
    (tmp_path / "b").write_text("x\n" + ending)
    with pytest.raises(InputError, match="b has 3") as error_info:
        list(read_blocks(tmp_path / "a", tmp_path / "b"))
    assert ("are empty" in str(error_info.value)) == has_hint


@pytest.mark.parametrize(("short_count", "long_count"), [(0, 1), (4, 5), (3, 9)])
def test_line_count_error_includes_both_counts(tmp_path, short_count, long_count):
    (tmp_path / "a").write_text("x\n" * short_count)
    (tmp_path / "b").write_text("x\n" * long_count)
    with pytest.raises(InputError, match=f"a has {short_count}, .*b has {long_count}$"):
        list(read_blocks(tmp_path / "a", tmp_path / "b", size=2))


def test_unsegmented_text_is_rejected():
    check_segmentation(["私 は 学生 で す 。", "ありがとう", "Hello ."], "text")
    with pytest.raises(InputError, match="without spaces"):
        check_segmentation(["私は学生です。", "我们走吧！"], "text")


def test_failed_write_preserves_existing_file(tmp_path):
    path = tmp_path / "out.gz"
    with open_output(path) as writer:
        writer.write_lines(["complete"])
    with pytest.raises(KeyboardInterrupt), open_output(path) as writer:
        writer.write("part")
        raise KeyboardInterrupt
    assert gzip.decompress(path.read_bytes()) == b"complete\n"
    assert os.listdir(tmp_path) == ["out.gz"]


def test_output_path_equal_to_input_is_rejected(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "text")
    check_output_paths([os.devnull, os.devnull, "-", None], ["-"])
    with pytest.raises(InputError, match="also an input"):
        check_output_paths([tmp_path / "link"], [tmp_path / "text"])


def test_load_archive_checks_kind_and_version(tmp_path):
    save_archive(tmp_path / "model", "aligner", 2, {"a": 1}, {})
    (tmp_path / "text").write_text("not a model")
    assert load_archive(tmp_path / "model", "aligner", 2).metadata == {"a": 1}
    for name, kind, version, message in [
        ("model", "aligner", 1, "Upgrade"),
        ("model", "preorderer", 2, "of kind 'aligner'"),
        ("text", "aligner", 2, "is not a fairseq-reorder aligner"),
    ]:
        with pytest.raises(ReorderError, match=message):
            load_archive(tmp_path / name, kind, version)


def test_no_corrupt_byte_changes_an_archive_undetected(tmp_path):
    path = tmp_path / "model"
    arrays = {"weights": np.ones((2, 3), np.float32), "ids": np.arange(2), "empty": np.ones((0, 2))}
    save_archive(path, "aligner", 1, {"words": ["a", "é"], "rate": 0.5}, arrays)
    original, expected = path.read_bytes(), repr(load_archive(path, "aligner", 1).metadata)
    for offset, byte in enumerate(original):
        path.write_bytes(original[:offset] + bytes([byte ^ 1]) + original[offset + 1 :])
        with contextlib.suppress(FormatError):
            archive = load_archive(path, "aligner", 1)
            assert (archive.version, repr(archive.metadata)) == (1, expected)
            np.testing.assert_equal(archive.arrays, arrays)
    with pytest.raises(FormatError, match=r"model is corrupt.*digest"):
        load_archive(path, "aligner", 1)


def test_vocabulary_separators_match_str_isspace():
    characters = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000]
    lengths = Vocabulary().encode([f"a{c}b" for c in characters], grow=False).lengths
    assert (lengths == 2).tolist() == [c.isspace() for c in characters]


@given(st.lists(st.lists(st.text(), max_size=5), max_size=5))
def test_growing_vocabulary_round_trips(blocks):
    vocabulary = Vocabulary()
    for lines in blocks:
        expected = "".join(" ".join(line.split()) + "\n" for line in lines)
        assert vocabulary.decode(vocabulary.encode(lines)).decode() == expected
    words = [word for lines in blocks for line in lines for word in line.split()]
    assert vocabulary.get_words() == list(dict.fromkeys(words))
    assert vocabulary.encode(["never-generated"], grow=False).tolist() == [[UNKNOWN_ID]]
