"""Tests of the keys `ensemble`, `average_checkpoints` and `tensorboard`."""

import json

import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from fairseq_reorder.errors import InputError
from fairseq_reorder.workflow.experiment.scheduler.tensorboard import write_tensorboard_curves

from ..experiment_fixtures import plan_steps, plan_training_steps, write_experiment


def test_ensemble_is_built_from_every_seed_and_reported(tmp_path):
    keys = "seeds: [3, 5]\nsystems: [baseline, {name: osm, ensemble: true}]"
    steps = plan_steps(write_experiment(tmp_path, keys))
    jobs = {step.directory: step.job for step in steps}
    assert jobs["systems/osm-ensemble/3/build"].members == ["../systems/osm/3", "../systems/osm/5"]
    assert jobs["systems/osm-ensemble/3/test"].system == "../systems/osm-ensemble/3"
    assert {run.name for run in steps[-1].job.system_runs} == {"baseline", "osm", "osm-ensemble"}


def test_ensemble_of_one_seed_is_rejected(tmp_path):
    with pytest.raises(InputError, match="at least two seeds"):
        plan_steps(write_experiment(tmp_path, "ensemble: true"))


def test_only_the_translation_model_is_averaged(tmp_path):
    path = write_experiment(tmp_path, "systems: osm\naverage_checkpoints: 3")
    jobs = {step.job.flags["task"]: step.job for step in plan_training_steps(path)}
    assert jobs["preordering"].average_count == 1
    job = jobs["reorder_translation"]
    assert job.average_count == job.flags["keep-interval-updates"] == 3


def test_systems_that_share_a_model_each_get_its_curve(tmp_path):
    steps = plan_steps(write_experiment(tmp_path, "systems: [lex, learned]"))
    statistics = json.dumps({"valid_num_updates": "50", "valid_loss": "4.5"})
    for step in steps:
        step.save(tmp_path / "work")
        (tmp_path / "work" / step.directory / "log.txt").write_text(f"| valid | {statistics}\n" * 2)
    for _ in range(2):  # Neither a resumed step nor another run duplicates a point.
        with write_tensorboard_curves(steps, tmp_path):
            pass
    for name in ("lex/1", "lex/1/stage1", "learned/1"):
        accumulator = EventAccumulator(str(tmp_path / "tensorboard" / name))
        (event,) = accumulator.Reload().Tensors("valid/loss")
        assert (event.step, list(event.tensor_proto.float_val)) == (50, [4.5])
