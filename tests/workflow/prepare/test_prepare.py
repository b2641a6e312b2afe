"""Tests the filtering, validation and output files of `prepare`."""

import gzip
import json
import subprocess
import sys

import pytest
from grammar import write_corpus

from fairseq_reorder.data.manifest import open_prepared_dataset
from fairseq_reorder.data.settings import Settings
from fairseq_reorder.errors import ReorderError
from fairseq_reorder.text.escaping import strip_tags
from fairseq_reorder.workflow.prepare.pipeline import prepare

MARKUP = "||| @@ word@@ <unk> <pad> </s> <gap> <jb1> & [4] it's &amp; #fairseq:overwrite"


@pytest.fixture
def corpus(tmp_path):
    write_corpus(tmp_path, {"train": 200, "valid": 10})
    return tmp_path


def run_prepare(corpus, name="data", **settings):
    settings = Settings(**{"source": "en", "target": "xx", "tokenized": True} | settings)
    return prepare(settings, corpus / name, corpus / "train", corpus / "valid", threads=1)


def append_lines(corpus, split, **texts):
    for suffix, text in texts.items():
        with open(corpus / f"{split}.{suffix}", "a", newline="") as file:
            file.write(text + "\n")


def read_text_lines(corpus, name):
    return (corpus / "data/text" / name).read_text().split("\n")[:-1]


def read_dataset_files(directory):
    files = (
        path for path in directory.rglob("*") if path.is_file() and path.name != "manifest.json"
    )
    return {str(path.relative_to(directory)): path.read_bytes() for path in files}


def test_binaries_decode_to_stream_text_including_markup(corpus):
    from fairseq_reorder.plugins.datasets.binarization import read_binary
    from fairseq_reorder.plugins.datasets.dictionary import WordDictionary

    for _ in range(30):
        append_lines(corpus, "train", en=MARKUP, xx=MARKUP, align="0-5 5-0 3-3")
    run_prepare(corpus, align_suffix="align")
    _, layout = open_prepared_dataset(corpus / "data")
    dictionary = WordDictionary(layout, lowercase=False)
    for stream in ("lex", "lexreo", "osm"):
        for language in ("en", "xx"):
            binary = read_binary(layout.get_binary_prefix("train", language, stream))
            decoded = [" ".join(dictionary.codec.decode_stream(row)) for row in binary.tolist()]
            assert decoded == read_text_lines(corpus, f"train.{stream}.{language}")
        assert strip_tags(decoded[-1]) == MARKUP
    assert (
        dictionary.codec.decode_words(read_binary(layout.get_binary_prefix("train", "xx"))[229])
        == MARKUP.split()
    )


def test_deduplication_drops_only_duplicate_pairs(corpus):
    for en, xx in (("a b", "c"), ("a  b", "c"), ("a", "b c"), ("a b", "c")):
        append_lines(corpus, "train", en=en, xx=xx, align="0-0")
    run_prepare(corpus, align_suffix="align", deduplicate=True)
    assert open_prepared_dataset(corpus / "data")[0].splits["train"].dropped == {"duplicate": 2}
    assert read_text_lines(corpus, "train.en")[-2:] == ["a b", "a"]


@pytest.mark.parametrize("keep_overlap", [False, True])
def test_overlap_filter_compares_only_sources(corpus, keep_overlap):
    append_lines(
        corpus, "valid", en="a b c d e é\na b c d e\nq", xx="x\nx\ns t u v w x", align="\n\n"
    )
    sources = "a  b c d e e\u0301\na b c d e\nr r r r r r"
    append_lines(corpus, "train", en=sources, xx="y\nx\ns t u v w x", align="\n\n")
    manifest = run_prepare(corpus, align_suffix="align", keep_overlap=keep_overlap)
    assert manifest.splits["train"].dropped == ({} if keep_overlap else {"overlap": 1})
    assert read_text_lines(corpus, "train.dropped") == ([] if keep_overlap else ["201\toverlap"])
    assert manifest.splits["valid"].pairs == 13


def test_dropping_more_than_half_raises_with_reason(corpus):
    with pytest.raises(ReorderError, match=r"(?s)of 200 training pairs.*too long.*max_length"):
        run_prepare(corpus, max_length=7)
    for suffix in ("en", "xx", "align"):
        path = corpus / f"train.{suffix}"
        path.write_text(path.read_text() * 3)
    assert run_prepare(corpus, align_suffix="align", deduplicate=True).splits["train"].pairs == 200


@pytest.mark.parametrize(
    ("name", "get_path"),
    [
        ("subwords.codes", lambda layout: None),
        ("dict.xx.txt", lambda layout: None),
        ("text/train.align", lambda layout: layout.get_alignment_path("train")),
        ("train.en-xx.xx.bin", lambda layout: layout.get_binary_prefix("train", "xx")),
        (
            "streams/valid.osm.en-xx.en.idx",
            lambda layout: layout.get_binary_prefix("valid", "en", "osm"),
        ),
        ("orders/train.gold.bin", lambda layout: layout.verify_files()),
    ],
)
def test_corrupt_file_is_detected_when_read(corpus, name, get_path):
    run_prepare(corpus, align_suffix="align")
    path = corpus / "data" / name
    path.write_bytes(path.read_bytes()[:-8] + b"\1" * 8)
    with pytest.raises(ReorderError, match=f"{name} is corrupt"):
        get_path(open_prepared_dataset(corpus / "data")[1])


def test_learned_alignments_have_high_recall(corpus):
    run_prepare(corpus)
    for split in ("train", "valid"):
        actual, expected = (
            {
                (row, link)
                for row, line in enumerate(path.read_text().split("\n"))
                for link in line.split()
            }
            for path in (corpus / f"data/text/{split}.align", corpus / f"{split}.align")
        )
        assert len(actual & expected) > 0.85 * len(expected)


def test_only_training_pairs_are_dropped(corpus):
    for split in ("train", "valid"):
        append_lines(corpus, split, en="\na\n" + "w " * 1100, xx="b\n \nb", align="\n\n0-0")
    append_lines(corpus, "train", en="w " * 5_000_000 + "\nlast", xx="b\nb", align="0-0\n0-0")
    manifest = run_prepare(corpus, align_suffix="align", tokenized=False)
    assert manifest.splits["train"].dropped == {"empty": 2, "too long": 2}
    assert read_text_lines(corpus, "train.dropped")[1:3] == ["202\tempty", "203\ttoo long"]
    for path in (corpus / "data/text").iterdir():
        if path.suffix != ".dropped":
            assert len(read_text_lines(corpus, path.name)) == (
                201 if path.name.startswith("train") else 13
            )


def test_bom_crlf_and_compression_do_not_change_dataset(corpus, cli):
    run_prepare(corpus, "clean", align_suffix="align", tokenized=False)
    source = corpus / "train.en"
    unnormalized = "\ufeff" + source.read_text().replace(" the ", "\xa0the \t\r").replace(
        "\n", "\r\n"
    )
    source.with_suffix(".en.gz").write_bytes(gzip.compress(unnormalized.rstrip().encode()))
    source.unlink()
    flags = (
        "--trainpref",
        corpus / "train",
        "--validpref",
        corpus / "valid",
        "--align-suffix",
        "align",
    )
    cli("prepare", "-s", "en", "-t", "xx", *flags, "--destdir", corpus / "it's a $directory")
    assert read_dataset_files(corpus / "it's a $directory") == read_dataset_files(corpus / "clean")


def test_japanese_is_segmented_or_raises_if_tokenized(corpus):
    for split in ("train", "valid"):
        (corpus / f"{split}.en").write_text("I am a student.\n")
        (corpus / f"{split}.ja").write_text("私は学生です。\n")
    run_prepare(corpus, target="ja", tokenized=False)
    assert read_text_lines(corpus, "train.ja") == ["私 は 学生 です 。"]
    with pytest.raises(ReorderError, match="without spaces"):
        run_prepare(corpus, target="ja")


def test_alignments_of_untokenized_words_raise(corpus):
    (corpus / "train.en").write_text("Yes, the owl.\n")
    (corpus / "train.xx").write_text("a b c\n")
    (corpus / "train.align").write_text("0-0 2-1\n")
    with pytest.raises(ReorderError, match="Pass --tokenized"):
        run_prepare(corpus, align_suffix="align", tokenized=False)
    (corpus / "train.align").write_text("0-0 3-1 4-2\n")
    assert run_prepare(corpus, align_suffix="align", tokenized=False).complete


@pytest.mark.parametrize(
    ("added", "settings", "message"),
    [
        ({"en": "one more"}, {}, r"train.en has 201, .*train.xx has 200"),
        ({"en": "a", "xx": "b", "align": "0-3"}, {"align_suffix": "align"}, "align, line 201"),
        ({}, {"target": "fr"}, "cannot find .*train.fr"),
        ({}, {"target": "../x"}, "invalid language suffix"),
        ({}, {"orders": {"mine": "absent"}}, "there is no .*train.absent"),
        ({}, {"orders": {"mine": "align"}}, "train.align, line 1: expected a word index"),
    ],
)
def test_failed_run_reports_cause_and_preserves_dataset(corpus, added, settings, message):
    run_prepare(corpus, align_suffix="align")
    before = read_dataset_files(corpus / "data")
    append_lines(corpus, "train", **added)
    with pytest.raises(ReorderError, match=message):
        run_prepare(corpus, **settings)
    assert read_dataset_files(corpus / "data") == before
    assert open_prepared_dataset(corpus / "data")[0].complete


def test_rerun_replaces_only_manifest_files(corpus):
    run_prepare(corpus)
    (corpus / "data/text/notes.txt").write_text("mine")
    run_prepare(corpus, align_suffix="align", merges=5)
    run_prepare(corpus, "fresh", align_suffix="align", merges=5)
    assert read_dataset_files(corpus / "data") == read_dataset_files(corpus / "fresh") | {
        "text/notes.txt": b"mine"
    }


@pytest.mark.parametrize("name", ["dict.en.txt", "text/train.en", "manifest.json"])
def test_user_files_are_not_overwritten(corpus, name):
    (corpus / "data/text").mkdir(parents=True)
    (corpus / "data" / name).write_text("mine")
    with pytest.raises(ReorderError, match="was not written by `prepare`"):
        run_prepare(corpus, align_suffix="align")
    assert (corpus / "data" / name).read_text() == "mine"


def test_killed_run_leaves_no_manifest_and_rerun_succeeds(corpus, wait_until):
    flags = "-s", "en", "-t", "xx", "--trainpref", corpus / "train", "--destdir", corpus / "data"
    with subprocess.Popen([sys.executable, "-m", "fairseq_reorder", "prepare", *flags]) as process:
        wait_until(lambda: process.poll() is not None or any(corpus.glob("data/*/text/train.en")))
        assert process.poll() is None
        with pytest.raises(ReorderError, match="another `prepare`"):
            run_prepare(corpus)
        process.kill()
    with pytest.raises(ReorderError, match=r"no manifest\.json"):
        open_prepared_dataset(corpus / "data")
    assert run_prepare(corpus).complete


@pytest.mark.parametrize(
    ("change", "message"), [({"version": 99}, "Upgrade"), ({"complete": False}, "incomplete")]
)
def test_newer_or_incomplete_dataset_raises(corpus, change, message):
    run_prepare(corpus, align_suffix="align")
    path = corpus / "data/manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ReorderError, match=message):
        open_prepared_dataset(corpus / "data")
