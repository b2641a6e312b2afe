"""Helpers for tests that plan an experiment on the demo grammar."""

from grammar import write_corpus

from fairseq_reorder.workflow.experiment.config import read_experiment
from fairseq_reorder.workflow.experiment.plan import Plan


def write_experiment(directory, keys="", data_keys=""):
    """Write experiment.yaml, and a corpus of 50 training pairs unless one exists."""
    if not (directory / "train.en").exists():
        write_corpus(directory, {"train": 50, "valid": 5, "test": 5})
    data = f"train: train, valid: valid, test: test, tokenized: true, {data_keys}"
    path = directory / "experiment.yaml"
    path.write_text(f"source: en\ntarget: xx\ndata: {{{data}}}\n{keys}")
    return path


def plan_steps(path, gpu=False):
    """Return all steps of the experiment at `path`."""
    return Plan(*read_experiment(path), gpu).steps


def plan_training_steps(path, gpu=False):
    """Return the steps of the experiment at `path` that run fairseq-train."""
    return [step for step in plan_steps(path, gpu) if hasattr(step.job, "flags")]
