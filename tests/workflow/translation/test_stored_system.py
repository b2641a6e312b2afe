"""Tests with a stored system of each format version, which every later release must open."""

import json
from random import Random

import pytest
import torch
from grammar import translate

from fairseq_reorder.decoding.candidates import COVERAGE_FEATURE
from fairseq_reorder.decoding.chunking import MAX_CHUNK_LENGTH, split_into_chunks
from fairseq_reorder.errors import FormatError, InputError
from fairseq_reorder.runtime.cpu import limit_torch_threads
from fairseq_reorder.workflow.translation.translator import Translator


@pytest.mark.parametrize("system", [1, 2, "2-raw", 3], indirect=True)
@pytest.mark.parametrize("fast", [True, False])
def test_translations_match_stored_output(system, fast):
    sources, expected = (
        (system / f"test.{suffix}").read_text().splitlines() for suffix in ("source", "hyp")
    )
    translations = Translator(system, fast=fast).translate(sources)
    # Engines and processors round differently, which changes the ranking of near ties.
    assert sum(map(str.__eq__, translations, expected, strict=True)) >= 0.9 * len(expected)


@pytest.mark.parametrize("system", [2], indirect=True)
def test_coverage_is_highest_for_complete_translation(system):
    (translation,) = Translator(system).search(["the old fox sees the owl ."])
    by_coverage = sorted(
        translation.candidates, key=lambda candidate: candidate.features[COVERAGE_FEATURE]
    )
    assert (
        by_coverage[0].features[COVERAGE_FEATURE] < by_coverage[-1].features[COVERAGE_FEATURE] < 0
    )
    assert set(map(translate, ["old", "fox", "sees", "owl"])) <= set(by_coverage[-1].tokens)


@pytest.mark.parametrize("name", ["subwords.codes", "dict.en.txt", "translator.pt"])
def test_corruption_is_detected_without_digests(system, name):
    content = (system / name).read_bytes()
    start = content.index(b"\n", len(content) // 2) + 1
    end = content.index(b"\n", start) + 1
    replacement = bytes(end - start) if name == "translator.pt" else b""
    (system / name).write_bytes(content[:start] + replacement + content[end:])
    with pytest.raises(FormatError, match=f"{name}.* is corrupt"):
        Translator(system)


def test_translator_keeps_torch_thread_count(system):
    with limit_torch_threads(3):
        Translator(system, threads=2)
        assert torch.get_num_threads() == 3


def test_translation_succeeds_on_gpu_without_cublas(system, monkeypatch):
    monkeypatch.setattr("ctranslate2.get_cuda_device_count", lambda: 1)
    monkeypatch.setattr("fairseq_reorder.decoding.ctranslate2_engine._has_cublas", lambda: False)
    assert Translator(system).translate(["the fox sees the owl."])[0]


def test_newer_version_and_corrupt_model_raise_format_error(system):
    for name, fast in (("ctranslate2/model.bin", True), ("translator.pt", False)):
        (system / name).write_bytes((system / name).read_bytes()[:5000])
        with pytest.raises(FormatError, match=r"cannot load|corrupt"):
            Translator(system, fast=fast)
    record = json.loads((system / "system.json").read_text())
    (system / "system.json").write_text(json.dumps(record | {"version": 99}))
    with pytest.raises(FormatError, match="Upgrade"):
        Translator(system)


@pytest.mark.parametrize(
    "parser", ["https://parser.invalid", "http://localhost@parser.invalid", "spacy:os", "bllip:."]
)
def test_untrusted_parser_requires_explicit_option(system, parser):
    record = json.loads((system / "system.json").read_text())
    (system / "system.json").write_text(
        json.dumps(record | {"preordering": "rules", "parser": parser})
    )
    (system / "rules.tsurgeon").write_text("X=x\n\ndelete x")
    with pytest.raises(InputError, match="name it with --parser"):
        Translator(system)
    assert Translator(system, parser="spacy").translate([""]) == [""]


@pytest.mark.parametrize("seed", range(20))
def test_chunks_preserve_words_and_respect_max_length(seed):
    random = Random(seed)
    words = random.choices(
        [".", "word", "x" * 90, "y" * 500], [1, 300, 5, 1], k=random.randrange(400)
    )
    chunks = split_into_chunks(words, len)
    assert [word for chunk in chunks for word in chunk] == words
    assert all(len(chunk) == 1 or sum(map(len, chunk)) <= MAX_CHUNK_LENGTH for chunk in chunks)
    assert len(chunks) == 1 or sum(map(len, words)) > MAX_CHUNK_LENGTH
