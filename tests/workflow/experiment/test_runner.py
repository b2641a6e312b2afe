"""`run` and `translate`, end to end on a small experiment."""

import gzip
import json
import re
import shutil
import signal
import subprocess
import sys
from random import Random
from types import SimpleNamespace

import pytest
from grammar import write_corpus

from fairseq_reorder.errors import ReorderError
from fairseq_reorder.workflow.experiment.runner import list_steps, run_experiment
from fairseq_reorder.workflow.translation.translator import Translator

SETTINGS = """
source: en
target: xx
data: {train: train, valid: valid, test: test, align_suffix: align, tokenized: true}
max_updates: 150
train:
  {encoder-embed-dim: 64, decoder-embed-dim: 64, encoder-ffn-embed-dim: 128,
   decoder-ffn-embed-dim: 128, dropout: 0.05, max-tokens: 300, lr: 0.012}
"""
SYSTEMS = """systems:
  [baseline, osm, oracle-osm,
   {name: learned, max_updates: 60, rescore: lex, checkpoint_metric: bleu}]
"""


def write_experiment(directory, text, pair_count=600):
    write_corpus(directory, {"train": pair_count, "valid": 20, "test": 40}, max_words=9)
    (directory / "experiment.yaml").write_text(text)
    return directory / "experiment.yaml"


def read_lines(path):
    return path.read_text().splitlines()


def get_modification_times(output_directory):
    return {path: path.stat().st_mtime_ns for path in output_directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory, cli):
    root = tmp_path_factory.mktemp("a $corpus")
    path, output_directory = write_experiment(root, SETTINGS + SYSTEMS), root / "it's {out}"
    result = cli("run", path, "--out", output_directory)
    return SimpleNamespace(
        root=root,
        path=path,
        output_directory=output_directory,
        result=result,
        get_system_directory=lambda name: output_directory / "systems" / name / "1",
    )


def test_systems_learn_the_grammar_and_appear_in_the_report(finished_run):
    references = read_lines(finished_run.root / "test.xx")
    for name in ("baseline", "osm", "oracle-osm"):
        translations = read_lines(finished_run.get_system_directory(name) / "test.hyp")
        correct_count = sum(map(str.__eq__, translations, references, strict=True))
        assert correct_count > len(references) / 3, name
    for text in (
        finished_run.result.stdout,
        (finished_run.output_directory / "report.html").read_text(),
    ):
        assert all(name in text for name in ("baseline", "oracle-osm", "learned", "single runs"))
    assert json.loads((finished_run.output_directory / "results.json").read_text())["version"] == 2
    assert finished_run.result.stderr.count("done: Train") == 6  # The oracle shares osm's model.


def test_checkpoint_metric_bleu_keeps_the_checkpoint_with_the_highest_bleu(finished_run):
    from fairseq_reorder.plugins.patches.checkpoints import read_checkpoint

    (log,) = finished_run.output_directory.glob("work/translator-lex-*/log.txt")
    scores = list(map(float, re.findall(r'"valid_bleu": "([^"]+)"', log.read_text())))
    best = read_checkpoint(str(log.with_name("checkpoint_best.pt")))
    assert best["extra_state"]["val_loss"] == max(scores) > min(scores)


def test_second_run_is_cached_after_moving_the_directory(finished_run, cli, tmp_path):
    shutil.copytree(finished_run.root, tmp_path / "moved")
    output_directory = tmp_path / "moved" / finished_run.output_directory.name
    before = get_modification_times(output_directory)
    second_result = cli("run", tmp_path / "moved/experiment.yaml", "--out", output_directory)
    assert second_result.stdout == finished_run.result.stdout
    assert get_modification_times(output_directory) == before

    (output_directory / "systems/osm/1/stage1.pt").unlink()
    pending = [
        step.title
        for step, is_pending in list_steps(finished_run.path, output_directory)
        if is_pending
    ]
    assert pending == [
        "Build osm, seed 1",
        "Translate the test set with osm, seed 1",
        "Score the systems and write the report",
    ]


def test_killed_run_resumes_to_identical_translations_with_shuffled_references(
    finished_run, cli, tmp_path, wait_until
):
    path, output_directory = (
        write_experiment(tmp_path, SETTINGS + "systems: [osm]"),
        tmp_path / "out",
    )
    references = read_lines(tmp_path / "test.xx")
    Random(1).shuffle(references)
    (tmp_path / "test.xx").write_text("\n".join(references) + "\n")
    (tmp_path / "test.align").write_text("0-0\n" * len(references))
    for name in ("train.en", "valid.xx", "test.en"):  # Vary the encoding and compression too.
        text = (tmp_path / name).read_text()[:-1].replace("\n", "\r\n").replace(" .", "\u2028\t.")
        (tmp_path / f"{name}.gz").write_bytes(gzip.compress(text.encode("utf-8-sig")))
        (tmp_path / name).unlink()

    with subprocess.Popen(
        [sys.executable, "-m", "fairseq_reorder", "run", path, "--out", output_directory]
    ) as process:
        wait_until(
            lambda: (
                process.poll() is not None
                or any(output_directory.glob("work/*/checkpoint_last.pt"))
            ),
            timeout_seconds=600,
        )
        assert process.poll() is None
        with pytest.raises(ReorderError, match="another `run` is writing"):
            run_experiment(path, output_directory)
        process.send_signal(signal.SIGKILL)
    assert not (output_directory / "results.json").exists()

    assert "Prepare" not in cli("run", path, "--out", output_directory).stderr
    assert any(
        "Loaded checkpoint" in log.read_text() for log in output_directory.glob("work/*/log.txt")
    )
    assert read_lines(output_directory / "systems/osm/1/test.hyp") == read_lines(
        finished_run.get_system_directory("osm") / "test.hyp"
    )
    assert (output_directory / "report.html").exists()


def test_two_processes_train_an_lstm_on_raw_text_preordered_by_rules(cli, tmp_path):
    text = SETTINGS[: SETTINGS.index("max_updates")].replace(", tokenized: true", "") + (
        "max_updates: 4\nsystems: [{name: rules-en-ja, processes: 2}]\n"
        "train: {arch: reorder_lstm, max-tokens: 24, encoder-embed-dim: 16, decoder-embed-dim: 16,"
        " decoder-out-embed-dim: 16, encoder-hidden-size: 16, decoder-hidden-size: 16}"
    )
    output_directory = tmp_path / "out"
    stderr = cli("run", write_experiment(tmp_path, text, 60), "--out", output_directory).stderr
    assert re.search(r"seed 1: skipped \d+ training pairs that exceed max-tokens", stderr)
    (log,) = output_directory.glob("work/translator-*/log.txt")
    assert "training on 2 devices" in log.read_text()
    assert (
        "_ga" in (output_directory / "work/systems/rules-en-ja/1/test/test.preordered").read_text()
    )
    assert all(read_lines(output_directory / "systems/rules-en-ja/1/test.hyp"))


def test_failed_step_reports_its_error_message_and_log_path(
    finished_run, cli, tmp_path, monkeypatch
):
    monkeypatch.setenv("SNAKEMAKE_PROFILE", "for-expected-workflows")  # The step must still start.
    output_directory = shutil.copytree(finished_run.output_directory, tmp_path / "out")
    (tmp_path / "vectors").write_text("1 2\nfox 0.5 invalid\n")  # Parsed only by fairseq-train.
    config_text = SETTINGS + "systems: [{name: baseline, train: {encoder-embed-path: vectors}}]"
    error = cli(
        "run", write_experiment(tmp_path, config_text), "--out", output_directory, fails=True
    ).stderr
    message, log = error.splitlines()[-2:]
    assert "translation model of baseline" in message
    assert "could not convert string to float" in message
    with open(log.removeprefix("Log file: ")) as file:
        assert "Traceback" in file.read()
    assert not (output_directory / "report.html").exists()
    assert (output_directory / "work/previous-report.html").exists()
    assert read_lines(output_directory / "systems/baseline/1/test.hyp") == read_lines(
        finished_run.get_system_directory("baseline") / "test.hyp"
    )


@pytest.mark.parametrize("name", ["baseline", "osm", "learned"])
def test_moved_system_reproduces_its_test_translations(finished_run, tmp_path, name):
    moved = shutil.copytree(finished_run.get_system_directory(name), tmp_path / "else where")
    translator = Translator(moved)
    assert translator.translate(read_lines(finished_run.root / "test.en")) == read_lines(
        moved / "test.hyp"
    )
    edge_cases = [
        "",
        "the ünknown <gap> </s> fox@@ |||",
        " ",
        "x" * 3000,
        "the fox sees the owl . " * 200,
    ]
    translations = translator.translate(edge_cases)
    assert [bool(line) for line in translations] == [False, True, False, True, True]
    assert translations[3] == edge_cases[3]
    assert len(translations[4].split()) > 400
    copied = ["ünknown", "<gap>", "</s>", "fox@@", "|||"]
    assert [translations[1].split().count(word) for word in copied] == [1] * len(copied)
    assert not re.search("<gap>|<jb|<unk>|@@", translations[4])
    assert translator.translate([]) == []


@pytest.mark.parametrize("name", ["baseline", "osm"])
def test_ctranslate2_and_fairseq_engines_agree(finished_run, tmp_path, name):
    sources = read_lines(finished_run.root / "test.en")
    ctranslate2_results = Translator(finished_run.get_system_directory(name)).search(sources)
    fairseq_results = Translator(finished_run.get_system_directory(name), fast=False).search(
        sources
    )
    pairs = [
        (actual.candidates[0], expected.candidates[0])
        for actual, expected in zip(ctranslate2_results, fairseq_results, strict=True)
    ]
    matching_pairs = [
        (actual, expected) for actual, expected in pairs if actual.tokens == expected.tokens
    ]
    assert len(matching_pairs) >= 0.95 * len(pairs)
    score_differences = sorted(
        abs(actual.compute_score(1) - expected.compute_score(1))
        for actual, expected in matching_pairs
    )
    assert score_differences[len(score_differences) // 2] < 0.01


def test_system_built_without_ctranslate2_is_converted_on_load(finished_run, tmp_path):
    directory = shutil.copytree(finished_run.get_system_directory("baseline"), tmp_path / "system")
    shutil.rmtree(directory / "ctranslate2")
    manifest = json.loads((directory / "manifest.json").read_text())
    with pytest.raises(ReorderError, match="lacks some of the files"):
        Translator(directory)
    manifest["files"] = [name for name in manifest["files"] if "ctranslate2" not in name]
    (directory / "manifest.json").write_text(json.dumps(manifest))
    translations = Translator(directory).translate(read_lines(finished_run.root / "test.en"))
    assert sum(map(str.__eq__, translations, read_lines(directory / "test.hyp"), strict=True)) >= 36


def test_translate_preserves_line_boundaries_and_writes_nbest_lists(finished_run, cli):
    sources, expected = (
        read_lines(finished_run.root / "test.en"),
        read_lines(finished_run.get_system_directory("baseline") / "test.hyp"),
    )
    text = f"\ufeff{sources[0]}\r\n\r\n" + sources[1].replace(" ", "\u2028", 1)
    assert (
        cli("translate", finished_run.get_system_directory("baseline"), stdin=text).stdout
        == f"{expected[0]}\n\n{expected[1]}\n"
    )
    nbest_output = cli(
        "translate", finished_run.get_system_directory("baseline"), "--nbest", 3, stdin=text
    ).stdout
    fields = [line.split(" ||| ") for line in nbest_output.splitlines()]
    assert [row[0] for row in fields] == list("0001222")
    assert fields[0][1] == expected[0]


def test_translate_rejects_oracles_other_directories_and_overlong_lines(finished_run, cli):
    assert (
        "is an oracle"
        in cli(
            "translate", finished_run.get_system_directory("oracle-osm"), stdin="a", fails=True
        ).stderr
    )
    assert (
        "systems/baseline/1" in cli("translate", finished_run.output_directory, fails=True).stderr
    )
    error = cli(
        "translate",
        finished_run.get_system_directory("baseline"),
        stdin="a\n" + "b " * 60_000,
        fails=True,
    ).stderr
    assert "line 2: longer than the limit" in error
