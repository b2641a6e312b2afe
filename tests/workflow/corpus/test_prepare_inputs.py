"""`prepare` with corpus files instead of prefixes."""

import json

import pytest

from fairseq_reorder.data.settings import Settings
from fairseq_reorder.errors import InputError
from fairseq_reorder.workflow.prepare.pipeline import prepare

from . import corpus_samples

PAIRS = [
    (f'Tom said "{index} cats".', f"톰은 고양이 {index} 마리라고 했다.") for index in range(30)
]


def test_corpus_files_give_dataset_of_plain_files(tmp_path):
    splits = {"train": PAIRS[:20], "valid": PAIRS[20:25], "test": PAIRS[25:]}
    for split, pairs in splits.items():
        for suffix, lines in zip(("en", "ko"), zip(*pairs, strict=True), strict=True):
            (tmp_path / f"{split}.{suffix}").write_text("\n".join(lines))
    units = (
        f'<tu><tuv lang="en"><seg>{en}</seg></tuv><tuv lang="ko"><seg>{ko}</seg></tuv></tu>'
        for en, ko in splits["test"]
    )
    files = {
        tmp_path / "a.tsv": "\n".join(f"{ko}\t{en}" for en, ko in splits["train"]),
        tmp_path / "b.jsonl": "\n".join(json.dumps({"en": a, "ko": b}) for a, b in splits["valid"]),
        tmp_path / "c.tmx": f"<tmx>{''.join(units)}</tmx>",
    }
    for path, text in files.items():
        path.write_text(text)
    settings = Settings(source="en", target="ko")
    expected = prepare(settings, tmp_path / "plain", *(tmp_path / s for s in splits), threads=1)
    actual = prepare(settings, tmp_path / "converted", *files, threads=1)
    assert actual.digests == expected.digests != {}
    assert [path for record in actual.splits.values() for path in record.inputs] == [
        str(path) for path in files
    ]


@pytest.fixture(scope="module")
def prepare_samples(tmp_path_factory):
    def compute_digests(files, path):
        directory = tmp_path_factory.mktemp("format")
        for name, text in files.items():
            (directory / name).write_text(text, newline="")
        settings = Settings(source="en", target="ko", keep_overlap=True)
        paths = [directory / path] * 3
        return prepare(settings, directory / "data", *paths, threads=1).digests

    return compute_digests


def format_sides(extension):
    format_side = corpus_samples.SIDE_FORMATTERS[extension]
    return {f"a.{code}{extension}": format_side(side) for side, code in enumerate(["en", "ko"])}


@pytest.fixture(scope="module")
def plain_digests(prepare_samples):
    return prepare_samples(format_sides(""), "a")


@pytest.mark.parametrize("name", [*corpus_samples.CORPORA, ".sgm", ".SGM", ".xml"])
def test_every_format_gives_dataset_of_plain_files(prepare_samples, plain_digests, name):
    if name in corpus_samples.CORPORA:
        actual = prepare_samples({name: corpus_samples.CORPORA[name]}, name)
    else:
        actual = prepare_samples(format_sides(name), "a")
    assert actual == plain_digests != {}


def test_error_names_corpus_file_instead_of_temporary_file(tmp_path):
    (tmp_path / "a.tsv").write_text(f"Go\t가\n{'x' * 100_001}\t가\n")
    with pytest.raises(InputError, match=r"a\.tsv\.en, line 2: longer than"):
        prepare(
            Settings(source="en", target="ko"),
            tmp_path / "data",
            *2 * [tmp_path / "a.tsv"],
            threads=1,
        )
