"""Tests each type of subwords and `vocabulary_from`, from `prepare` to training and translation."""

import tarfile
from pathlib import Path

import pytest
import torch
from flag_cases import TRANSLATION
from flag_fixtures import BRIEF_TRAINING, get_lines

from fairseq_reorder.data.codec import Codec
from fairseq_reorder.data.manifest import open_prepared_dataset
from fairseq_reorder.data.settings import Settings
from fairseq_reorder.data.symbols import EOS, PLACEHOLDER_IDS, UNK
from fairseq_reorder.errors import FormatError, InputError
from fairseq_reorder.plugins.datasets.binarization import read_binary
from fairseq_reorder.workflow.prepare.pipeline import prepare, prepare_with_order

STORED_SYSTEMS = Path(__file__).parents[1] / "workflow" / "stored"
FROZEN_TRAINING = "--lr 1e-12 --max-update 1"


def extract_system(version, directory):
    with tarfile.open(STORED_SYSTEMS / f"system-{version}.tar.xz") as archive:
        archive.extractall(directory / "system", filter="data")
    return directory / "system"


def prepare_texts(directory, texts_by_suffix, **options):
    """Prepare the texts as both splits, with the first words of each pair aligned."""
    source, target = texts_by_suffix
    alignments = "0-0\n" * texts_by_suffix[source].count("\n")
    for suffix, text in (texts_by_suffix | {"align": alignments}).items():
        (directory / f"corpus.{suffix}").write_text(text)
    settings = Settings(
        source=source, target=target, align_suffix="align", keep_overlap=True, **options
    )
    prepare(settings, directory / "data", directory / "corpus", directory / "corpus", threads=1)
    return open_prepared_dataset(directory / "data")


def read_validation_loss(checkpoint):
    return torch.load(checkpoint)["extra_state"]["val_loss"]


@pytest.mark.parametrize(("subwords", "merges"), [("sentencepiece", 30), ("none", None)])
def test_model_trains_translates_and_fine_tunes(workspace, subwords, merges):
    data = workspace.prepare_dataset(subwords, subwords=subwords, merges=merges)
    checkpoint = workspace.train(f"{TRANSLATION} {BRIEF_TRAINING}", data)
    output = workspace.translate(f"{TRANSLATION} --path {checkpoint}", ["the fox sees ☃ ."], data)
    (translation,) = get_lines(output, "D")
    assert translation.split().count("☃") == 1
    assert "@@" not in translation

    corpus = workspace.copy_corpus(lambda text: "".join(text.splitlines(keepends=True)[:50]))
    new_data = workspace.prepare_dataset(
        f"new-{subwords}", corpus, vocabulary_from=str(data), tokenized=False, merges=None
    )
    flags = f"{TRANSLATION} {BRIEF_TRAINING} {FROZEN_TRAINING} --finetune-from-model {checkpoint}"
    loss = read_validation_loss(workspace.train(flags, new_data))
    assert loss == pytest.approx(read_validation_loss(checkpoint), abs=0.01)


@pytest.mark.parametrize(
    ("version", "target", "layer_count", "hidden_size"), [("2-raw", "fr", 1, 32), (3, "hi", 2, 64)]
)
def test_stored_system_fine_tunes_from_its_loss(
    workspace, tmp_path, version, target, layer_count, hidden_size
):
    system = extract_system(version, tmp_path)
    texts = {  # Later lines have markup, which the system's validation split lacked.
        suffix: "".join((system / name).read_text().splitlines(keepends=True)[:5])
        for suffix, name in (("en", "test.source"), (target, "test.hyp"))
    }
    _, layout = prepare_texts(tmp_path, texts, vocabulary_from=str(system))
    original, original_layout = open_prepared_dataset(system)
    sources = [original.tokenize_source(line).words for line in texts["en"].splitlines()]
    assert [sentence.words for sentence in layout.read_sentences("valid", "en")] == sources
    assert [path.read_bytes() for path in layout.vocabulary_paths] == [
        path.read_bytes() for path in original_layout.vocabulary_paths
    ]
    sizes = " ".join(
        f"--{side}-layers {layer_count} --{side}-embed-dim 32 --{side}-ffn-embed-dim {hidden_size}"
        for side in ("encoder", "decoder")
    )
    checkpoint = system / "translator.pt"
    flags = f"{TRANSLATION} --arch reorder_muon {sizes} {FROZEN_TRAINING}"
    tuned = workspace.train(f"{flags} --finetune-from-model {checkpoint}", layout.root)
    assert read_validation_loss(tuned) == pytest.approx(read_validation_loss(checkpoint), abs=0.3)

    derived = prepare_with_order(layout.root, tmp_path / "derived", {}, "spacy", threads=1)
    assert derived.fingerprint == original.fingerprint
    name = f"text/train.{target}"
    assert (tmp_path / "derived" / name).read_text() == (layout.root / name).read_text()


def test_unknown_characters_are_counted_and_replaced(tmp_path, caplog):
    prepare_texts(tmp_path, {"en": 'the "fox" sees\n', "de": 'der "Fuchs" sieht\n'})
    original = (tmp_path / "data").rename(tmp_path / "original")
    texts = {"en": "the “fox” sees ж ю\n" * 3, "de": "der „Fuchs“ sieht ю\n" * 3}
    manifest, layout = prepare_texts(tmp_path, texts, vocabulary_from=str(original))
    assert manifest.unknown_token_count == 9
    assert "9 of 39 training tokens" in caplog.text
    assert "'ж' (3)" in caplog.text
    row = read_binary(layout.get_binary_prefix("valid", "de")).tolist()[0]
    assert Codec(layout, False).decode_words(row) == ["der", '"', "Fuchs", '"', "sieht"]
    source_row = read_binary(layout.get_binary_prefix("valid", "en")).tolist()[0]
    assert source_row[-3:] == [UNK, row[-2], EOS]
    assert row[-2] in PLACEHOLDER_IDS


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("de", {}, "is for en-hi, not en-de"),
        ("hi", {"lowercase": True}, "lowercase is True, but .* lowercase False"),
        ("hi", {"merges": 10}, "merges is 10, but .* merges 2500"),
        ("hi", {"subwords": "none"}, "subwords is none, but .* subwords bpe"),
        ("hi", {"target_language": "mr"}, "target_language is mr, but .* target_language hi"),
        ("hi", {"vocabulary_from": "missing"}, "missing, which has no manifest.json"),
        ("hi", {"vocabulary_from": None, "subwords": "none", "merges": 9}, "does not apply"),
        ("hi", {"vocabulary_from": None, "subwords": "unigram"}, "cannot find unigram"),
    ],
)
def test_conflicting_settings_are_rejected(tmp_path, target, options, message):
    options = {"vocabulary_from": str(extract_system(3, tmp_path))} | options
    with pytest.raises(InputError, match=message):
        prepare_texts(tmp_path, {"en": "a\n", target: "b\n"}, **options)


def test_reused_system_is_never_replaced(tmp_path):
    system = extract_system(3, tmp_path).rename(tmp_path / "data")
    with pytest.raises(InputError, match="whose vocabulary is reused"):
        prepare_texts(tmp_path, {"en": "a\n", "hi": "b\n"}, vocabulary_from=str(system))
    assert (system / "translator.pt").exists()


def test_user_model_is_copied_and_verified(tmp_path):
    texts = {"en": 'Say "a▁b", x@@ or ﬁ!\n' * 3, "ko": '"가▁나"라고, x@@ ① 말해!\n' * 3}
    learned, layout = prepare_texts(tmp_path, texts, subwords="sentencepiece")
    user_model = layout.subword_model_path.rename(tmp_path / "user.model")
    manifest, layout = prepare_texts(tmp_path, texts, subwords=str(user_model))
    user_model.unlink()
    assert (manifest.subword_type, manifest.fingerprint) == ("sentencepiece", learned.fingerprint)
    row = read_binary(layout.get_binary_prefix("valid", "ko")).tolist()[0]
    assert Codec(layout, False).decode_sentence(row).format_text() == texts["ko"].splitlines()[0]
    layout.subword_model_path.write_bytes(b"")
    with pytest.raises(FormatError, match=r"subwords\.model is corrupt"):
        open_prepared_dataset(layout.root)
