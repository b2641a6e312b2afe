"""`phrase train`, `phrase tune` and `phrase decode`, and the stored model directory."""

import json
import shutil
from pathlib import Path

import pytest
from grammar import write_corpus

from fairseq_reorder.cli.commands.phrase import decode, train, tune
from fairseq_reorder.errors import FormatError, InputError
from fairseq_reorder.lm.nbest.formats import read_nbest
from fairseq_reorder.lm.ngram.arpa import read_arpa
from fairseq_reorder.phrase_based.model import PhraseBasedModel

STORED = Path(__file__).with_name("stored")
NEURAL_MODEL = str(STORED.parents[1] / "lm/stored/model-1")
TRAINING_FILES = "train.en", "train.xx", "train.align"


@pytest.fixture(autouse=True)
def corpus(tmp_path, monkeypatch):
    write_corpus(tmp_path, {"train": 150, "valid": 20})
    monkeypatch.chdir(tmp_path)


def test_stored_model_gives_the_stored_translations():
    decode.command(str(STORED / "model-1"), str(STORED / "model-1.source"), "output")
    assert Path("output").read_text() == (STORED / "model-1.output").read_text()


def test_tuned_model_writes_nbest_lists_that_rescoring_reads():
    train.command(
        *TRAINING_FILES, "model", classes=5, tags=TRAINING_FILES[:2], neural_model=[NEURAL_MODEL]
    )
    tune.command("model", "valid.en", "valid.xx", iterations=2, pop_limit=20, nbest=10)
    decode.command("model", "valid.en", "nbest", nbest=3, pop_limit=20)
    weights = json.loads(Path("model/phrase.json").read_text())["weights"]
    assert list(weights)[-3:] == ["osm_pos", "osm_classes", "neural_osm"]
    nbest_lists = list(read_nbest("nbest"))
    assert [len(nbest.entries) for nbest in nbest_lists] == [3] * 20
    hypothesis = nbest_lists[0].entries[0].hypothesis
    products = map(float.__mul__, weights.values(), hypothesis.features.values(), strict=True)
    assert sum(products) == pytest.approx(hypothesis.score, abs=1e-3)
    assert "-" in hypothesis.links


def test_retraining_replaces_the_model_and_keeps_other_files():
    train.command(*TRAINING_FILES, "model", classes=5)
    Path("model/notes.txt").write_text("notes")
    train.command(*TRAINING_FILES, "model")
    assert {path.name for path in Path("model").iterdir()} == {
        "language_model.model",
        "notes.txt",
        "osm.model",
        "phrase.json",
        "phrase_table.model",
    }


def test_arpa_file_replaces_the_language_model():
    path = str(STORED.parents[1] / "lm/ngram/stored/lmplz.arpa")
    train.command(*TRAINING_FILES, "model", arpa=path)
    stored_model = PhraseBasedModel("model").models.language_model
    assert stored_model.records.tolist() == read_arpa(path).records.tolist()


def test_training_does_not_overwrite_a_foreign_file():
    shutil.copyfile(NEURAL_MODEL, "osm.model")
    with pytest.raises(InputError, match=r"osm\.model was not written by `phrase train`"):
        train.command(*TRAINING_FILES, ".")
    assert Path("osm.model").read_bytes() == Path(NEURAL_MODEL).read_bytes()


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ({"version": 2}, FormatError, "Upgrade"),
        ({"neural_models": ["../other"]}, FormatError, "corrupt"),
        ({"search": {"pop_limit": 0}}, InputError, "pop_limit"),
        ({"weights": {"osm": 1}}, InputError, "differ in"),
    ],
)
def test_invalid_record_is_rejected(fields, error, message):
    path = Path(shutil.copytree(STORED / "model-1", "model"), "phrase.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))
    with pytest.raises(error, match=message):
        PhraseBasedModel("model").decode([["a"]])
