"""Step keys identify the bytes that steps read, even if the user's files change during a run."""

import gzip
import json
import tarfile
from contextlib import chdir, contextmanager
from pathlib import Path

import pytest

from fairseq_reorder.data.manifest import open_prepared_dataset
from fairseq_reorder.errors import ReorderError
from fairseq_reorder.workflow.experiment import plan, runner
from fairseq_reorder.workflow.experiment.config import read_experiment
from fairseq_reorder.workflow.experiment.overlap_key import find_overlapping_lines
from fairseq_reorder.workflow.experiment.scheduler.monitor import print_cached_summaries
from fairseq_reorder.workflow.experiment.snapshots import create_snapshots
from fairseq_reorder.workflow.experiment.steps import COMPLETION_MARKER
from fairseq_reorder.workflow.experiment.systems import plan_builder

from ..experiment_fixtures import plan_steps, plan_training_steps, write_experiment

SYSTEMS = "systems: [baseline, {name: learned, rescore: lex}, rules-en-ja]"


def get_model_keys(path):
    return {step.key for step in plan_steps(path) if step.title.startswith(("Train", "Preorder"))}


def read_lines(path):
    return path.read_text().splitlines()


def replace_first_line(path, line):
    path.write_text("\n".join([line, *read_lines(path)[1:]]) + "\n")


def run_prepare_step(step, work_directory):
    """Run the step in this process, and return the prepared dataset's layout."""
    create_snapshots(step.inputs, work_directory)
    with chdir(work_directory):
        step.job.run(Path(step.directory), threads=1)
    (work_directory / step.directory / COMPLETION_MARKER).write_text(json.dumps({"key": step.key}))
    return open_prepared_dataset(work_directory / step.directory / "data")[1]


def test_steps_read_snapshots_when_every_input_changes_during_the_run(tmp_path, monkeypatch):
    keys = "systems: baseline\ntrain: {encoder-embed-path: vectors}"
    path = write_experiment(tmp_path, keys, "align_suffix: align")
    (tmp_path / "vectors").write_text("1 2\nfox 0.5 0.5\n")
    (tmp_path / "valid.en.gz").write_bytes(gzip.compress((tmp_path / "valid.en").read_bytes()))
    (tmp_path / "valid.en").unlink()
    originals = {file: file.read_bytes() for file in tmp_path.iterdir() if file != path}
    actual = {}

    @contextmanager
    def overwrite_inputs_and_read(steps, work_directory, *args):
        for file in originals:
            file.write_text("changed\n")
        prepare, train, *_, report = (step.job for step in steps)
        for split, prefix in prepare.prefixes.items():
            for file in work_directory.glob(f"{prefix}.*"):
                actual[tmp_path / f"{split}.{file.name.partition('.')[2]}"] = file.read_bytes()
        vectors = work_directory / train.flags["encoder-embed-path"]
        actual[tmp_path / "vectors"] = vectors.read_bytes()
        assert (work_directory / report.sources).read_bytes() == originals[tmp_path / "test.en"]
        assert (work_directory / report.references).read_bytes() == originals[tmp_path / "test.xx"]
        yield

    monkeypatch.setattr(runner, "check_experiment", lambda *args: None)
    monkeypatch.setattr(runner, "launch_snakemake", overwrite_inputs_and_read)
    monkeypatch.setattr(runner, "monitor_steps", lambda *args: None)
    monkeypatch.setattr(runner, "_check_steps_finished", lambda *args: None)
    runner.run_experiment(path, tmp_path / "out")
    assert actual == originals
    assert not (tmp_path / "out/work/inputs").exists()


def test_input_that_changes_after_planning_is_rejected(tmp_path):
    step = plan_steps(write_experiment(tmp_path))[0]
    replace_first_line(tmp_path / "test.xx", "changed")
    with pytest.raises(ReorderError, match=r"test\.xx changed while `run` was starting"):
        create_snapshots(step.inputs, tmp_path / "work")
    assert not list((tmp_path / "work").rglob("test.xx"))


def test_modified_snapshot_is_copied_again(tmp_path):
    file = plan_steps(write_experiment(tmp_path))[0].inputs[0]
    create_snapshots([file], tmp_path / "work")
    (tmp_path / "work" / file.snapshot).write_text("changed\n")
    create_snapshots([file], tmp_path / "work")
    assert (tmp_path / "work" / file.snapshot).read_bytes() == (tmp_path / "train.en").read_bytes()


def test_key_follows_the_content_of_a_file_in_a_flag(tmp_path):
    def get_key(name, content):
        (tmp_path / name).write_text(content)
        keys = f"systems: baseline\ntrain: {{finetune-from-model: {name}}}"
        return plan_training_steps(write_experiment(tmp_path, keys))[0].key

    assert get_key("a.pt", "1") == get_key("b.pt", "1") != get_key("a.pt", "2")


@pytest.mark.parametrize("keep_overlap", [False, True])
def test_test_set_changes_model_keys_only_through_dropped_pairs(tmp_path, keep_overlap):
    path = write_experiment(tmp_path, SYSTEMS, f"keep_overlap: {keep_overlap}")
    replace_first_line(tmp_path / "train.en", "thank you .")
    long_source = max(read_lines(tmp_path / "train.en"), key=len)
    original_keys = get_model_keys(path)
    replace_first_line(tmp_path / "test.xx", read_lines(tmp_path / "train.xx")[1])
    replace_first_line(tmp_path / "test.en", "thank you .")
    assert get_model_keys(path) == original_keys
    replace_first_line(tmp_path / "test.en", long_source)
    assert get_model_keys(path) & original_keys == (original_keys if keep_overlap else set())


def test_key_includes_the_overlapping_lines_that_prepare_drops_from_raw_text(tmp_path):
    path = write_experiment(tmp_path)
    path.write_text(path.read_text().replace("tokenized: true", "lowercase: true"))
    shared = ["Thank you very much.", "Yes, yes, no!", "It's the fox's owl.", "Oh, well, café?"]
    for split, lines in (("train", shared), ("test", [line.upper() for line in shared])):
        source = tmp_path / f"{split}.en"
        source.write_text("\n".join(lines + read_lines(source)[len(lines) :]) + "\n")
    experiment, base_directory = read_experiment(path)
    experiment_plan = plan.Plan(experiment, base_directory, gpu=False)
    layout = run_prepare_step(experiment_plan.steps[0], tmp_path / "work")
    line_numbers = find_overlapping_lines(experiment_plan.inputs, experiment.settings)
    assert [f"{number}\toverlap" for number in line_numbers] == read_lines(
        layout.get_dropped_lines_path("train")
    )
    assert {1, 2, 4} & set(line_numbers) == {2, 4}


def test_dataset_version_changes_every_key(tmp_path, monkeypatch):
    path = write_experiment(tmp_path, SYSTEMS)
    keys = {step.key for step in plan_steps(path)}
    monkeypatch.setattr(plan_builder, "FORMAT_VERSION", plan_builder.FORMAT_VERSION + 1)
    assert keys.isdisjoint(step.key for step in plan_steps(path))


def test_cached_dataset_reports_dropped_pairs_and_is_rebuilt_if_corrupt(tmp_path, capsys):
    path = write_experiment(tmp_path, data_keys="align_suffix: align")
    replace_first_line(tmp_path / "train.xx", "")
    step = plan_steps(path)[0]
    layout = run_prepare_step(step, tmp_path / "work")
    print_cached_summaries([step], tmp_path / "work")
    assert "dropped 1 of 50 training pairs: 1 empty" in capsys.readouterr().err
    replace_first_line(layout.get_text_path("test", "xx"), "changed")
    assert not step.is_finished(tmp_path / "work")


def test_finetune_reuses_the_vocabulary_and_architecture_of_a_system(tmp_path):
    system = tmp_path / "system"
    with tarfile.open(Path(__file__).parents[1] / "stored/system-3.tar.xz") as archive:
        archive.extractall(system, filter="data")
    path = write_experiment(tmp_path, "systems: baseline\nfinetune: system")
    path.write_text(path.read_text().replace("tokenized: true,", "").replace("xx", "hi"))
    for file in list(tmp_path.glob("*.xx")):
        file.rename(file.with_suffix(".hi"))
    prepare, train, *_ = plan_steps(path)
    layout = run_prepare_step(prepare, tmp_path / "work")
    for file in layout.vocabulary_paths:
        assert file.read_bytes() == (system / file.name).read_bytes()
    assert [file.path for file in train.inputs] == [str(system / "translator.pt")]
    assert train.job.flags["finetune-from-model"] == train.inputs[0].snapshot
    assert train.job.final_checkpoint == "checkpoint_best.pt"
    path.write_text(path.read_text() + "\ntrain: {encoder-layers: 17}")
    with pytest.raises(ReorderError, match="finetune sets encoder-layers"):
        plan_steps(path)


def test_dropping_most_pairs_stops_the_run_before_training(tmp_path):
    path = write_experiment(tmp_path, data_keys="max_length: 6")
    with pytest.raises(ReorderError, match=r"(?s)more than half.*too long") as error:
        runner.run_experiment(path, tmp_path / "out")
    assert f"training pairs in {tmp_path / 'train.en'} and" in str(error.value)
    logs = (tmp_path / "out/work").glob("*/log.txt")
    assert [log.parent.name.partition("-")[0] for log in logs] == ["prepare"]


def test_markup_in_a_reference_is_rejected_before_any_work(tmp_path):
    path = write_experiment(tmp_path)
    (tmp_path / "test.xx").write_text('<seg id="1">text</seg>\n' * 5)
    with pytest.raises(ReorderError, match=r"test\.xx is SGML or XML"):
        runner.run_experiment(path, tmp_path / "out")
    assert not (tmp_path / "out").exists()
