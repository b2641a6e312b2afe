"""Corpus conversion, test sets and sentence scores in an experiment, without training."""

import os

import pytest

from fairseq_reorder.errors import InputError
from fairseq_reorder.workflow.experiment.config import read_experiment
from fairseq_reorder.workflow.experiment.inputs import corpora
from fairseq_reorder.workflow.experiment.inputs.data_directory import DataDirectory
from fairseq_reorder.workflow.experiment.inputs.sentence_scores import find_sentence_scores
from fairseq_reorder.workflow.experiment.plan import Plan
from fairseq_reorder.workflow.experiment.runner import list_steps
from fairseq_reorder.workflow.experiment.validation import RUN_LOCK_FILE, check_output_directory

from ..experiment_fixtures import write_experiment


@pytest.fixture
def plan_experiment(tmp_path):
    path = write_experiment(tmp_path)
    for split in ("train", "valid", "test"):
        columns = [(tmp_path / f"{split}.{side}").read_text().splitlines() for side in ("en", "xx")]
        rows = (f"{source}\t{target}\n" for source, target in zip(*columns, strict=True))
        (tmp_path / f"{split}.tsv").write_text("".join(["en\txx\n", *rows]))

    def build_plan(data, keys="systems: baseline"):
        path.write_text(f"source: en\ntarget: xx\ndata: {{{data}}}\n{keys}")
        data_directory = DataDirectory(tmp_path / "data", lambda: tmp_path / "data")
        return Plan(*read_experiment(path), False, data_directory, tmp_path / "work")

    return build_plan


def get_keys(plan):
    return [step.key for step in plan.steps]


def test_converted_files_give_the_keys_of_the_plain_files(plan_experiment):
    expected = get_keys(plan_experiment("train: train, valid: valid, test: test"))
    assert (
        get_keys(plan_experiment("train: train.tsv, valid: valid.tsv, test: test.tsv")) == expected
    )


def test_split_is_cached_and_can_be_reused_as_input(plan_experiment, tmp_path, monkeypatch):
    keys = get_keys(plan_experiment("corpus: [train.tsv, valid]"))
    assert sum(len(path.read_text().splitlines()) for path in tmp_path.glob("data/*.en")) == 55
    with monkeypatch.context() as patch:
        patch.delattr(corpora, "write_plain_corpus")
        assert get_keys(plan_experiment("corpus: [train.tsv, valid]")) == keys
    assert (
        get_keys(plan_experiment("train: data/train, valid: data/valid, test: data/test")) == keys
    )
    with pytest.raises(InputError, match="is also an input"):
        plan_experiment("corpus: [data/train, test]")
    assert get_keys(plan_experiment("corpus: train.tsv"))[0] != keys[0]


def test_edited_file_is_not_overwritten(plan_experiment, tmp_path):
    plan_experiment("corpus: train.tsv")
    (tmp_path / "data/test.xx").write_text("edited\n")
    with pytest.raises(InputError, match=r"test\.xx was edited"):
        plan_experiment("corpus: train.tsv")
    assert (tmp_path / "data/test.xx").read_text() == "edited\n"


def test_table_that_run_did_not_write_is_not_overwritten(plan_experiment, tmp_path):
    (tmp_path / RUN_LOCK_FILE).touch()
    (tmp_path / "results.tex").touch()
    with pytest.raises(InputError, match=r"results\.tex was not written by `run`"):
        check_output_directory(tmp_path)
    plan_experiment("corpus: train.tsv").steps[-1].save(tmp_path / "work")
    check_output_directory(tmp_path)


def test_dry_run_writes_nothing_and_lists_the_default_systems(plan_experiment, tmp_path):
    plan_experiment("corpus: train.tsv", "")
    report = list_steps(tmp_path / "experiment.yaml", tmp_path / "out")[-1][0].job
    assert [run.name for run in report.system_runs] == ["baseline", "recommended", "learned", "osm"]
    assert not (tmp_path / "out").exists()


def test_each_test_set_has_its_output_file_and_references(plan_experiment):
    data = "corpus: train, test: {2012: train.tsv, b: {path: test, references: valid.xx}}"
    *_, translate, report = plan_experiment(data + ", keep_overlap: true").steps
    assert translate.job.line_counts == {"test.2012.hyp": 50, "test.b.hyp": 5}
    assert [info.extra_references for info in report.job.test_sets] == [
        (),
        (report.inputs[-1].snapshot,),
    ]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("corpus: train, train: train", "exactly one of the keys corpus and train"),
        ("corpus: {path: train.tsv, colums: [1, 2]}", "did you mean columns"),
        ("corpus: train, test: [test, valid]", "name each test set"),
        ("corpus: train, test: {../up: test}", "invalid test set name"),
        ("corpus: train, test: {path: test, references: train.xx}", "50 lines, but .* has 5"),
        ("corpus: train, align_suffix: align", "align_suffix requires"),
    ],
)
def test_invalid_data_key_is_rejected(plan_experiment, data, message):
    with pytest.raises(InputError, match=message):
        plan_experiment(data)


def test_only_current_sentence_scores_are_used(plan_experiment, tmp_path):
    keys = "systems: baseline\nmetric: comet\nsentence_scores: {COMET: '{system}.{seed}.txt'}"
    plan = plan_experiment("corpus: train.tsv", keys)
    assert plan.steps[-1].job.metric == "BLEU"
    assert "baseline.1.txt does not exist" in plan.warnings[0]
    experiment, _ = read_experiment(tmp_path / "experiment.yaml")
    translations = {("baseline", 1): tmp_path / "test.xx"}
    (tmp_path / "baseline.1.txt").write_text("0.5\n" * 5)
    assert list(find_sentence_scores(experiment, tmp_path, translations).files) == ["COMET"]
    assert not find_sentence_scores(experiment, tmp_path, {("baseline", 1): None}).files
    os.utime(tmp_path / "baseline.1.txt", (0, 0))
    assert not find_sentence_scores(experiment, tmp_path, translations).files
