import logging
import random
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from fairseq_reorder.errors import FormatError, InputError
from fairseq_reorder.lm import training
from fairseq_reorder.lm.nce import NceOptimizer
from fairseq_reorder.lm.training import train_from_files, train_model


@pytest.fixture
def training_files(generate_pairs, write_lines):
    return tuple(
        map(write_lines, ("source", "target", "links"), generate_pairs(150, 1), strict=True)
    )


@pytest.fixture(autouse=True)
def capture_info_logs(caplog):
    caplog.set_level(logging.INFO, "fairseq_reorder")


def train_until_interrupted(monkeypatch, interrupt_index, *args):
    update = NceOptimizer.update

    def update_or_interrupt(self, ngrams, update_index):
        if update_index == interrupt_index:
            raise KeyboardInterrupt
        update(self, ngrams, update_index)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(NceOptimizer, "update", update_or_interrupt)
        train_from_files(*args)


@pytest.mark.parametrize("kind", ["osm", "lexreo", "lex"])
def test_each_stream_kind_reaches_low_perplexity(generate_pairs, small_settings, kind):
    perplexity = train_model(
        *generate_pairs(400, 1), replace(small_settings, kind=kind)
    ).perplexity(*generate_pairs(50, 2))
    assert perplexity.words < 2
    assert (perplexity.tags is None) == (kind == "lex")


@pytest.mark.parametrize("interrupt_index", [9, 22, 47])
def test_resumed_training_matches_uninterrupted_training(
    training_files, small_settings, tmp_path, monkeypatch, caplog, interrupt_index
):
    monkeypatch.setattr(training, "_UPDATES_PER_CHECKPOINT", 7)
    train_from_files(training_files, tmp_path / "uninterrupted", small_settings)
    train_until_interrupted(
        monkeypatch, interrupt_index, training_files, tmp_path / "resumed", small_settings
    )
    assert not (tmp_path / "resumed").exists()
    train_from_files(training_files, tmp_path / "resumed", small_settings)
    assert "Resuming" in caplog.text
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "uninterrupted").read_bytes()
    assert not list(tmp_path.glob("*.checkpoint"))


def test_checkpoint_format_version_1_resumes(training_files, small_settings, tmp_path, caplog):
    shutil.copyfile(Path(__file__).with_name("stored") / "checkpoint-1", tmp_path / "m.checkpoint")
    train_from_files(
        training_files, tmp_path / "m", replace(small_settings, embedding_width=4, hidden_width=8)
    )
    assert "Resuming after update" in caplog.text


@pytest.mark.parametrize("overrides", [{"seed": 2}, {"hidden_width": 8}, {"epochs": 1}])
def test_stale_checkpoint_is_ignored(
    training_files, small_settings, tmp_path, monkeypatch, overrides
):
    train_until_interrupted(monkeypatch, 50, training_files, tmp_path / "stale", small_settings)
    for name in ("stale", "fresh"):
        train_from_files(training_files, tmp_path / name, replace(small_settings, **overrides))
    assert (tmp_path / "stale").read_bytes() == (tmp_path / "fresh").read_bytes()


def test_foreign_file_at_checkpoint_path_is_preserved(
    training_files, small_settings, write_lines, tmp_path
):
    user_file = write_lines("m.checkpoint", ["notes"])
    with pytest.raises(FormatError):
        train_from_files(training_files, tmp_path / "m", small_settings)
    assert user_file.read_text() == "notes\n"


def test_training_stops_early_and_keeps_best_epoch(
    training_files, small_settings, generate_pairs, write_lines, tmp_path, caplog
):
    source, target, links = generate_pairs(30, 2)
    shuffled_target = [
        " ".join(random.Random(1).sample(line.split(), len(line.split()))) for line in target
    ]
    held_out = tuple(map(write_lines, "abc", (source, shuffled_target, links), strict=True))
    model = train_from_files(
        training_files, tmp_path / "m", replace(small_settings, epochs=25), held_out
    )
    perplexities = [record.args[1].overall for record in caplog.records if "Epoch" in record.msg]
    assert (
        len(perplexities)
        == perplexities.index(min(perplexities)) + 1 + small_settings.patience
        < 25
    )
    assert model.perplexity(source, shuffled_target, links).overall == pytest.approx(
        min(perplexities)
    )


def test_unusable_pairs_are_dropped_and_counted(generate_pairs, small_settings, caplog):
    extra = ["", "n1", "n1 " * 10_001], ["Tn1", "", "Tn1"], ["", "", "0-0"]
    columns = (
        column + extra_lines
        for column, extra_lines in zip(generate_pairs(40, 1), extra, strict=True)
    )
    train_model(*columns, replace(small_settings, epochs=1))
    assert "Dropped 3 training pairs" in caplog.text


@pytest.mark.parametrize(
    "pairs", [([], [], []), (["a"], ["b"], ["0-0"]), (["a"] * 9, ["b"] * 9, [""] * 9)]
)
def test_insufficient_data_raises_input_error(small_settings, pairs):
    with pytest.raises(InputError):
        train_model(*pairs, small_settings)


def test_divergence_raises_input_error(generate_pairs, small_settings):
    with pytest.raises(InputError, match="diverged"):
        train_model(*generate_pairs(100, 1), replace(small_settings, learning_rate=50))


def test_train_and_score_commands(cli, training_files, tmp_path):
    path = tmp_path / "a model"
    sizes = "--hidden-width", 16, "--embedding-width", 8, "--batch-size", 50, "--epochs", 2
    training_run = cli(
        "lm",
        "train",
        *training_files,
        "--valid",
        *training_files,
        "--kind",
        "osm",
        "--save-model",
        path,
        *sizes,
    )
    assert "(words " in training_run.stderr
    model = training.ReorderingModel.load(path)
    assert model.settings.hidden_width == 16
    expected = model.score(*(file.read_text().splitlines() for file in training_files))
    lines = cli("lm", "score", *training_files, "--model", path).stdout.splitlines()
    assert list(map(float, lines)) == pytest.approx(expected, abs=1e-3)
