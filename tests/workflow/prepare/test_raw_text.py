"""Tests `prepare` on raw text: spacing marks, placeholders, Unicode forms and language codes."""

import unicodedata

import pytest
from raw_corpus import write_raw_corpus

from fairseq_reorder.data.codec import Codec
from fairseq_reorder.data.manifest import open_prepared_dataset
from fairseq_reorder.data.settings import Settings
from fairseq_reorder.data.symbols import JOIN_ID, PLACEHOLDER_IDS, SPACE_ID
from fairseq_reorder.errors import InputError
from fairseq_reorder.text.tokenizer import Tokeniser
from fairseq_reorder.workflow.prepare.pipeline import prepare, prepare_with_order


def prepare_lines(directory, lines_by_suffix, **settings):
    """Prepare `lines_by_suffix`, whose first two keys are the source and target suffixes."""
    directory.mkdir(exist_ok=True)
    for suffix, lines in lines_by_suffix.items():
        (directory / f"train.{suffix}").write_text("".join(f"{line}\n" for line in lines))
    source, target, *_ = lines_by_suffix
    settings = Settings(source=source, target=target, **settings)
    prepare(settings, directory / "data", directory / "train", threads=1)
    return open_prepared_dataset(directory / "data")


def read_rows(layout, split, suffix, stream="baseline"):
    from fairseq_reorder.plugins.datasets.binarization import read_binary

    return read_binary(layout.get_binary_prefix(split, suffix, stream)).tolist()


@pytest.fixture(scope="module", params=[False, True], ids=["cased", "lowercase"])
def dataset(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("raw")
    write_raw_corpus(directory, {"train": 400, "valid": 40})
    settings = Settings(source="fr", target="en", lowercase=request.param)
    prepare(settings, directory / "data", directory / "train", directory / "valid", threads=1)
    manifest, layout = open_prepared_dataset(directory / "data")
    return manifest, layout, Codec(layout, request.param)


@pytest.mark.parametrize("stream", ["baseline", "osm"])
def test_target_binaries_decode_to_the_raw_text(dataset, stream):
    manifest, layout, codec = dataset
    expected = (layout.root.parent / "valid.en").read_text()
    expected = expected.lower() if manifest.settings.lowercase else expected
    rows = read_rows(layout, "valid", "en", stream)
    assert [codec.decode_sentence(row).format_text() for row in rows] == expected.splitlines()


def test_only_ambiguous_boundaries_get_a_mark(dataset):
    _, layout, codec = dataset
    sentences, rows = layout.read_sentences("valid", "en"), read_rows(layout, "valid", "en")
    assert list(map(codec.encode_sentence, sentences)) == rows
    for sentence, row in zip(sentences, rows, strict=True):
        assert ('"' in sentence.words) == (JOIN_ID in row or SPACE_ID in row)
        assert sum(~codec.continues_word(row)) == len(sentence.words) + 1


def test_sampled_pairs_have_the_same_placeholders_on_both_sides(dataset):
    _, layout, _ = dataset
    source, target = (
        [sorted(filter(PLACEHOLDER_IDS.__contains__, row)) for row in rows]
        for rows in (read_rows(layout, "train", "fr", "lex"), read_rows(layout, "train", "en"))
    )
    assert source == target
    assert 20 < sum(map(bool, source)) < 60


def test_preparing_again_with_an_order_keeps_the_spacing(dataset, tmp_path):
    manifest, layout, _ = dataset
    new_manifest = prepare_with_order(layout.root, tmp_path, {}, manifest.settings.parser, 1)
    assert new_manifest.fingerprint == manifest.fingerprint
    assert new_manifest.digests["train.fr-en.en.bin"] == manifest.digests["train.fr-en.en.bin"]


def test_training_spans_become_placeholders(tmp_path):
    lines = {"en": ["mail a@b.org or %s"] * 3, "de": ["%s oder a@b.org"] * 3}
    _, layout = prepare_lines(tmp_path, lines)
    source, target = (read_rows(layout, "train", suffix)[0] for suffix in lines)
    assert {source[1], source[3]} < set(PLACEHOLDER_IDS)
    assert source[1] == target[2] != source[3] == target[0]
    assert "org" not in layout.get_dictionary_path("en").read_text()


@pytest.mark.parametrize("tokenized", [False, True])
def test_nfd_and_nfc_give_the_same_dataset(tmp_path, tokenized):
    digests = []
    for form in ("NFC", "NFD"):
        lines = {"vi": ["Tiếng Việt đẹp ."], "ko": ["한국어 공부 ."]}
        lines = {key: [unicodedata.normalize(form, line)] * 3 for key, (line,) in lines.items()}
        manifest, _ = prepare_lines(tmp_path / form, lines, tokenized=tokenized)
        assert manifest.tokenize_source(lines["vi"][0]).words[0] == "Tiếng"
        digests.append(manifest.digests)
    assert digests[0] == digests[1]


@pytest.mark.parametrize(
    ("suffixes", "settings", "expected"),
    [
        (("eng", "kor_Hang"), {}, ("en", "ko")),
        (("pt-BR", "kor"), {}, ("pt", "ko")),
        (("src", "tgt"), {}, ("und", "ko")),
        (("src", "tgt"), {"source_language": "fra"}, ("fr", "ko")),
    ],
)
def test_manifest_stores_the_resolved_languages(tmp_path, suffixes, settings, expected):
    lines = dict(zip(suffixes, (["I like it."], ["나는 그것을 좋아해."]), strict=True))
    manifest, layout = prepare_lines(tmp_path, lines, **settings)
    assert (manifest.source_language, manifest.target_language) == expected
    (row,) = read_rows(layout, "train", suffixes[1])
    assert Codec(layout, False).decode_sentence(row).format_text() == "나는 그것을 좋아해."


def test_unknown_language_name_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"'French'.* is not a language code"):
        prepare_lines(tmp_path, {"src": ["a"], "tgt": ["b"]}, source_language="French")


def test_words_are_copied_by_their_unknown_characters(tmp_path):
    lines = {"ko": ["가 나 다 가나다 나가 it's"], "en": ["a b c"]}
    codec = Codec(prepare_lines(tmp_path, lines)[1], False)
    words = ["가뷁다", "’s", "뷁", "가뷁", "가🍣다", "Łódź", "%s"]
    assert list(filter(codec.is_copied, words)) == words[2:]


def test_alignments_of_version_1_tokens_are_rejected(tmp_path):
    lines = {"en": ["See you at 10:30 today."] * 4, "de": ["Bis heute um 10:30."] * 4}

    def align_last_tokens(version):
        counts = [len(Tokeniser(key, version=version).tokenise(lines[key][0])) for key in lines]
        return lines | {"align": [f"0-0 {counts[0] - 1}-{counts[1] - 1}"] * 4}

    with pytest.raises(InputError, match=r"tokens of release 0\.3\.0"):
        prepare_lines(tmp_path, align_last_tokens(1), align_suffix="align")
    assert prepare_lines(tmp_path, align_last_tokens(2), align_suffix="align")[0].complete
