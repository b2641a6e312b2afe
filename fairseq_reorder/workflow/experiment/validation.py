"""Preflight checks for errors that would fail a late step or overwrite a user's file."""

from collections.abc import Sequence
from pathlib import Path

from fairseq_reorder.errors import InputError
from fairseq_reorder.evaluation.records import resolve_metric_name
from fairseq_reorder.syntax.parsers.models import find_spacy_model
from fairseq_reorder.syntax.parsers.protocol import DEFAULT_PARSER, find_parser
from fairseq_reorder.text.format_detection import check_plain_text
from fairseq_reorder.text.languages import UNDETERMINED, resolve_language
from fairseq_reorder.text.reader import read_lines
from fairseq_reorder.text.writer import check_output_paths
from fairseq_reorder.workflow.experiment.jobs.phrase_training import TrainTagModel
from fairseq_reorder.workflow.experiment.jobs.training import TrainWithFairseq
from fairseq_reorder.workflow.experiment.plan import (
    REPORT_FILES,
    REPORT_STEP_DIRECTORY,
    TABLE_FILES,
    Plan,
)
from fairseq_reorder.workflow.experiment.schema import Experiment
from fairseq_reorder.workflow.experiment.steps import WORK_DIRECTORY, Step
from fairseq_reorder.workflow.experiment.systems.kinds import SYSTEM_KINDS
from fairseq_reorder.workflow.experiment.systems.training_flags import check_flags

# The lock file in OUT. It also marks the report, `systems` and `work` as written by `run`.
RUN_LOCK_FILE = ".fairseq-reorder-run"


def check_experiment(experiment: Experiment, plan: Plan, pending: Sequence[Step]) -> None:
    """Check the inputs, languages and parsers, and the taggers and flags of `pending` steps.

    Raises `InputError`, or `MissingExtraError` if an optional dependency is not installed.
    """
    from fairseq_reorder.workflow.report.builder import build_translation_scorer

    for files in plan.inputs.values():
        for path in (files.source, files.target):
            check_plain_text(read_lines(path), path)
    train = plan.inputs["train"]
    scorer = build_translation_scorer(plan.settings, read_lines(train.target))
    resolve_metric_name(experiment.metric, [*scorer.metrics, *experiment.sentence_scores])
    language_code = plan.settings.source_language or experiment.source
    language = resolve_language(language_code, read_lines(train.source))
    # A suffix such as `src` may denote English, but a two-letter suffix is a language code.
    may_be_english = language == "en" or (language == UNDETERMINED and len(language_code) != 2)
    for entry in experiment.systems:
        if entry.definition.rules and not may_be_english:
            raise InputError(f"{entry.system} reorders English, but the source is {language_code}")
        if SYSTEM_KINDS[entry.definition.kind].uses_parser:
            find_parser(entry.parser or DEFAULT_PARSER)
        architecture = experiment.resolve_overrides(entry).train.get("arch")
        if "guide-attention" in entry.definition.flags and "lstm" in str(architecture):
            raise InputError(f"{entry.system} needs a Transformer, not {architecture}")
    for step in pending:
        for tagger in step.job.taggers if isinstance(step.job, TrainTagModel) else ():
            if isinstance(tagger, str):
                find_spacy_model(tagger)
    if experiment.finetune or any(
        section.train or section.stage1 for section in (experiment, *experiment.systems)
    ):
        for step in pending:
            if isinstance(step.job, TrainWithFairseq):
                check_flags(step.job.flags)


def check_step_outputs(output_directory: Path, plan: Plan) -> None:
    """Raise `InputError` if an output of `plan` is also one of its inputs."""
    inputs = [file.path for step in plan.steps for file in step.inputs]
    outputs = [
        output_directory / WORK_DIRECTORY / path for step in plan.steps for path in step.outputs
    ]
    check_output_paths(outputs, inputs)


def check_output_directory(output_directory: Path) -> None:
    """Raise `InputError` if a run would overwrite a file that `run` did not write."""
    names = [*REPORT_FILES, "systems", WORK_DIRECTORY]
    if (output_directory / RUN_LOCK_FILE).exists():
        try:  # Release 0.3.0 wrote no tables, so those in its output directory are the user's.
            outputs = Step.load(output_directory / WORK_DIRECTORY / REPORT_STEP_DIRECTORY).outputs
        except OSError, ValueError:
            outputs = []
        names = [name for name in TABLE_FILES if f"../{name}" not in outputs]
    for name in names:
        if (output_directory / name).exists():
            raise InputError(
                f"{output_directory / name} was not written by `run`; "
                "move it or choose another --out"
            )
