"""The stored format of step.json, and the extension point for kinds of system."""

import json
from pathlib import Path

import pytest

from fairseq_reorder.workflow.experiment import schema
from fairseq_reorder.workflow.experiment.steps import Job, Step, compute_digest
from fairseq_reorder.workflow.experiment.systems.kinds import SYSTEM_KINDS
from fairseq_reorder.workflow.experiment.systems.neural import NeuralKind
from fairseq_reorder.workflow.experiment.systems.registry import SystemDefinition

from ..experiment_fixtures import plan_steps, write_experiment

# One step.json for each job class, as release 0.3.0 wrote them.
RELEASED_STEPS = json.loads((Path(__file__).parents[1] / "stored/steps-0.3.0.json").read_bytes())


@pytest.mark.parametrize("document", RELEASED_STEPS, ids=lambda document: document[1])
def test_step_from_release_0_3_0_loads(tmp_path, document):
    (tmp_path / "step.json").write_text(json.dumps(document))
    step = Step.load(tmp_path)
    _, class_name, fields = document
    assert type(step.job).__name__ == class_name
    assert (step.key, step.directory) == (fields["key"], fields["folder"])
    assert (step.dependencies, step.outputs) == (fields["needs"], fields["products"])
    job_fields = dict(fields["job"])
    if class_name == "BuildSystem":
        assert step.job.kind == job_fields["record"]["preordering"]
        assert step.job.training_steps == [
            job_fields.pop("translator"),
            job_fields.pop("stage_one"),
        ]
    assert (
        step.job.model_dump(include=set(job_fields) | {"system_runs"}, exclude_unset=True)
        == job_fields
    )


def test_saved_steps_load_unchanged(tmp_path):
    path = write_experiment(tmp_path, "systems: [osm, {name: learned, rescore: lex}, rules-en-ja]")
    for step in plan_steps(path):
        step.save(tmp_path / "work")
        assert Step.load(tmp_path / "work" / step.directory).model_dump() == step.model_dump()


def test_new_kind_is_planned_from_one_class_and_one_row(tmp_path, monkeypatch):
    class CountingKind(NeuralKind):
        def add_training_steps(self, plan, entry, seed):
            key, resources = compute_digest(plan.train_key), plan.estimator.estimate_data_step()
            return [plan.add_step("Count", "counts", key, Job(), resources, cached_output="table")]

    definitions = {"counts": SystemDefinition("Counts", kind="counting")}
    monkeypatch.setitem(SYSTEM_KINDS, "counting", CountingKind())
    monkeypatch.setattr(schema, "get_system_definitions", lambda: definitions)
    _, count_step, build_step, *_ = plan_steps(write_experiment(tmp_path, "systems: counts"))
    assert (build_step.job.kind, build_step.job.training_steps) == (
        "counting",
        [count_step.directory],
    )
    assert count_step.directory in build_step.dependencies


def test_preorderer_step_depends_on_its_encoder(tmp_path):
    encoder = Path(__file__).parents[2] / "alignment/stored/encoder"
    (tmp_path / "encoder").symlink_to(encoder)
    systems = "systems: [learned, {name: pretrained, system: learned, encoder: encoder}]"
    steps = plan_steps(write_experiment(tmp_path, systems))
    jobs = [step.job for step in steps if step.directory.startswith("preorderer-")]
    assert [job.encoder for job in jobs] == [None, str(encoder.resolve())]
