"""`run` and `translate` on raw French and Hindi: spacing, protected spans and unseen characters."""

import json
import re
import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from raw_corpus import NOUNS, VERBS, format_sentences, write_raw_corpus
from sacrebleu import corpus_bleu

from fairseq_reorder.errors import FormatError
from fairseq_reorder.plugins.user_dir_path import USER_DIR
from fairseq_reorder.workflow.experiment.runner import run_experiment
from fairseq_reorder.workflow.translation.translator import Translator

EXPERIMENT = """
source: {source}
target: {target}
data: {{train: train, valid: valid, test: test}}
systems: [{system}]
max_updates: 300
decode: {{lenpen: 1}}
train:
  {{encoder-embed-dim: 64, decoder-embed-dim: 64, encoder-ffn-embed-dim: 128,
   decoder-ffn-embed-dim: 128, dropout: 0.05, max-tokens: 400, lr: 0.012}}
"""
COPIED_WORDS = [
    "https://example.com/a_b?q=1",
    "Ann.Lee@example.org",
    "%s",
    "%(num)d",
    "{name}",
    "{{n}}",
    "${x}",
    '<x id="1"/>',
    "🍣",
    "Łódź",
    "Наташа",
]


@pytest.fixture(scope="module", params=[("hi", "fr", "baseline"), ("fr", "hi", "lex")], ids=str)
def system(request, tmp_path_factory):
    source, target, name = request.param
    directory = tmp_path_factory.mktemp("raw")
    write_raw_corpus(directory, {"train": 2000, "valid": 20, "test": 60})
    experiment = directory / "experiment.yaml"
    experiment.write_text(EXPERIMENT.format(source=source, target=target, system=name))
    run_experiment(experiment, directory / "out")
    return directory / "out/systems" / name / "1"


@pytest.fixture(scope="module")
def translator(system):
    return Translator(system, threads=1)


def translate_rows(translator, rows):
    settings = translator.settings
    hypotheses = translator.translate([row[settings.source] for row in rows])
    return hypotheses, [row[settings.target] for row in rows]


def count_matches(hypotheses, references):
    return sum(map(str.__eq__, hypotheses, references, strict=True))


def test_run_restores_the_spacing(system, translator):
    references = (system.parents[3] / f"test.{translator.settings.target}").read_text().splitlines()
    hypotheses = (system / "test.hyp").read_text().splitlines()
    assert corpus_bleu(hypotheses, [references]).score > 95
    assert count_matches(hypotheses, references) >= 0.9 * len(references)


def test_words_absent_from_training_are_copied_once_in_position(translator):
    pairs = list(zip(COPIED_WORDS, COPIED_WORDS[3:] + COPIED_WORDS[:3], strict=True))
    rows = [
        format_sentences(index % 4, NOUNS[index], VERBS[index % 4], [word] * 3)
        for index, word in enumerate(COPIED_WORDS)
    ]
    rows += [format_sentences(0, [first] * 3, VERBS[0], [second] * 3) for first, second in pairs]
    hypotheses, references = translate_rows(translator, rows)
    for hypothesis, reference in zip(hypotheses, references, strict=True):
        assert all(hypothesis.count(word) == reference.count(word) for word in COPIED_WORDS)
    # A placeholder stands for a noun or a name, so it may get a French article.
    articles = re.compile("le |l’")
    without_articles = (
        [articles.sub("", line) for line in side] for side in (hypotheses, references)
    )
    assert count_matches(*without_articles) >= 0.8 * len(references)


def test_paired_tags_enclose_the_translated_words(translator):
    subject = [f'<a href="#x">{phrase}</a>' for phrase in NOUNS[10]]
    direct_object = [f"<b><i>{phrase}</i></b>" for phrase in NOUNS[11]]
    row = format_sentences(1, subject, VERBS[1], direct_object)
    rows = [row, {language: f"<p>{text}</p>" for language, text in row.items()}]
    hypotheses, references = translate_rows(translator, rows)
    assert hypotheses == references


def test_lines_without_a_translatable_word_pass_through(translator):
    lines = ["{a}/{b}", "", "🍣🍣", "Привет, мир!", "<br><br/>", "￭ ▁"]
    assert translator.translate(lines) == lines


def test_long_line_preserves_every_protected_span(translator):
    rows = [format_sentences(0, NOUNS[4], VERBS[0], [f"{{n{i}}}"] * 3) for i in range(120)]
    (hypothesis,) = translator.translate([" ".join(r[translator.settings.source] for r in rows)])
    assert all(hypothesis.count(f"{{n{i}}}") == 1 for i in range(120))


def test_nfd_input_gives_the_same_translation(translator):
    line = format_sentences(2, NOUNS[8], VERBS[3], ["Łódź"] * 3)[translator.settings.source]
    composed, decomposed = translator.translate([line, unicodedata.normalize("NFD", line)])
    assert composed == decomposed


def test_fairseq_interactive_gives_the_same_translations(system, translator):
    direct_objects = [["{name}"] * 3, ["🍣"] * 3, [f"<b>{phrase}</b>" for phrase in NOUNS[11]]]
    rows = [
        format_sentences(index, NOUNS[index], VERBS[index], direct_object)
        for index, direct_object in enumerate([*direct_objects, NOUNS[0]])
    ]
    lines = [row[translator.settings.source] for row in rows]
    command = [Path(sys.executable).with_name("fairseq-interactive"), system, "--buffer-size=9"]
    command += [f"--user-dir={USER_DIR}", "--task=reorder_translation", "--batch-size=9"]
    command += [f"--path={system / 'translator.pt'}", "--print-alignment"]
    if translator.record.preordering == "sequence":
        command.append(f"--preorderer={system / 'stage1.pt'}")
    output = subprocess.check_output(command, input="\n".join(lines), text=True)
    hypotheses = re.findall(r"^D-\d+\t.*\t(.*)", output, re.MULTILINE)
    expected = translator.translate(lines)
    assert hypotheses[:2] + hypotheses[3:] == expected[:2] + expected[3:]
    assert re.findall("</?b>", hypotheses[2]) == ["<b>", "</b>"]


@pytest.mark.parametrize("name", ["translator.pt", "ctranslate2/model.bin", "spacing.txt"])
def test_changed_byte_is_detected(system, tmp_path, name):
    shutil.copytree(system, tmp_path, dirs_exist_ok=True)
    assert json.loads((tmp_path / "system.json").read_text())["version"] == 3
    content = bytearray((tmp_path / name).read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / name).write_bytes(content)
    with pytest.raises(FormatError, match=f"{name} is corrupt"):
        Translator(tmp_path)
