"""The base class of the kinds of system whose translation model is trained with fairseq."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

from fairseq_reorder.data.manifest import open_prepared_dataset
from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.models.recipes import ARCHITECTURES
from fairseq_reorder.runtime.lazy_import import lazy_imports
from fairseq_reorder.workflow.experiment.jobs.training import TrainWithFairseq
from fairseq_reorder.workflow.experiment.jobs.training_log import read_model_statistics
from fairseq_reorder.workflow.experiment.schema import SystemEntry, TrainingFlags
from fairseq_reorder.workflow.experiment.snapshots import plan_flag_snapshots
from fairseq_reorder.workflow.experiment.steps import Step, compute_digest
from fairseq_reorder.workflow.experiment.systems.plan_builder import (
    PlanBuilder,
    get_dataset_directory,
)
from fairseq_reorder.workflow.experiment.systems.training_flags import (
    build_model_flags,
    is_last_checkpoint_selected,
)
from fairseq_reorder.workflow.report.inputs import TrainedModel
from fairseq_reorder.workflow.translation.system_directory import (
    CTRANSLATE2_DIRECTORY,
    RECORD_FILE,
    TRANSLATION_MODEL_FILE,
    Engine,
    Preordering,
    SystemRecord,
)


class NeuralKind:
    """A translation model without a preorderer. Implements `SystemKind`; subclasses add one."""

    engine: Engine = "neural"
    preordering: Preordering = "none"
    is_oracle = False
    uses_parser = False
    uses_stage1_flags = False
    exported_order: str | None = None  # Overrides the `--order` in the exported checkpoint.

    def validate_entry(self, entry: SystemEntry) -> None:
        """Raise `InputError` if `entry` sets a key that has no effect on this kind."""
        if "phrase" in entry.model_fields_set:
            raise InputError(f"{entry.system} is not phrase-based; remove `phrase`")
        if entry.parser and not self.uses_parser:
            raise InputError(f"{entry.system} has no rules, so it takes no parser")
        if entry.stage1 and not self.uses_stage1_flags:
            raise InputError(f"{entry.system} trains no stage 1 with fairseq; remove `stage1`")
        if entry.tags != "both" and entry.definition.stream not in ("lexreo", "osm"):
            raise InputError(f"{entry.system} has no tags; remove `tags`")

    def add_training_steps(self, plan: PlanBuilder, entry: SystemEntry, seed: int) -> list[Step]:
        """Add the step that trains the translation model."""
        return [add_translation_model_step(plan, entry, seed, plan.prepare_step)]

    def get_preordered_dataset_step(self, steps: Sequence[Step]) -> Step | None:
        """Return None: the models train on the experiment's prepared dataset."""
        return None

    def export_models(self, steps: Sequence[Step], system_directory: Path) -> None:
        """Write the inference checkpoint, its CTranslate2 conversion and the coverage lexicon."""
        from fairseq_reorder.workflow.translation.engines import build_translation_task

        task = build_translation_task(system_directory)

        from fairseq_reorder.decoding.ctranslate2_engine import has_ctranslate2
        from fairseq_reorder.plugins.generation.fairseq_engine import load_model
        from fairseq_reorder.plugins.models import export

        checkpoint_path = system_directory / TRANSLATION_MODEL_FILE
        job = cast(TrainWithFairseq, steps[0].job)
        export.save_inference_checkpoint(
            Path(steps[0].directory, job.final_checkpoint), checkpoint_path, self.exported_order
        )
        model = load_model(task, str(checkpoint_path))
        convertible = export.is_convertible(model)
        if convertible and has_ctranslate2():
            with lazy_imports("huggingface_hub", "transformers"):  # For its other converters.
                export.export_to_ctranslate2(model, system_directory / CTRANSLATE2_DIRECTORY)
        record = SystemRecord.model_validate_json((system_directory / RECORD_FILE).read_bytes())
        write_system_record(
            system_directory, record.model_copy(update={"convertible": convertible})
        )
        build_translation_task(Path(job.data)).lexicon.save(
            open_prepared_dataset(system_directory)[1].lexicon_path
        )

    def read_training_statistics(self, steps: Sequence[Step]) -> list[TrainedModel]:
        """Return the statistics of the translation model."""
        checkpoint = cast(TrainWithFairseq, steps[0].job).final_checkpoint
        return [read_model_statistics("translator", Path(steps[0].directory), checkpoint)]


def write_system_record(system_directory: Path, record: SystemRecord) -> None:
    """Write `record` as the system.json of `system_directory`."""
    (system_directory / RECORD_FILE).write_text(record.model_dump_json(indent=2) + "\n", "utf-8")


def add_translation_model_step(
    plan: PlanBuilder, entry: SystemEntry, seed: int, dataset_step: Step, order: str | None = None
) -> Step:
    """Add the step that trains the translation model on the dataset of `dataset_step`.

    `order` names the dataset's permutations to train on, instead of the reference permutations.
    """
    stream = entry.definition.stream
    task_flags: TrainingFlags = {"task": "reorder_translation", "stream": stream}
    if entry.tags != "both":
        task_flags["tags"] = entry.tags
    if order:
        task_flags["order"] = order
    user_flags = entry.definition.flags | plan.experiment.resolve_overrides(entry).train
    if plan.base_system:
        user_flags = plan.base_system.merge_flags(user_flags)
    return add_fairseq_step(
        plan,
        entry,
        seed,
        dataset_step,
        model_name="the translation model",
        directory=f"translator-{stream}",  # Finished steps are looked up under this stored name.
        task_flags=task_flags,
        user_flags=user_flags,
    )


def add_fairseq_step(
    plan: PlanBuilder,
    entry: SystemEntry,
    seed: int,
    dataset_step: Step,
    *,
    model_name: str,
    directory: str,
    task_flags: TrainingFlags,
    user_flags: TrainingFlags,
) -> Step:
    """Add a step that runs fairseq-train. `model_name` appears in the step's title."""
    overrides = plan.experiment.resolve_overrides(entry)
    processes = overrides.processes
    flags = build_model_flags(task_flags, user_flags, overrides, plan.corpus_size, plan.gpu)
    files = plan_flag_snapshots(flags, plan.base_directory)
    flags |= {flag: file.snapshot for flag, file in files.items()}  # The paths are checksums.
    flags |= {"seed": seed, "cpu": not plan.gpu}
    dataset_key = plan.tuning_key if dataset_step is plan.prepare_step else dataset_step.key
    average_count = overrides.average_checkpoints if task_flags["task"] != "preordering" else 1
    selects_last = is_last_checkpoint_selected(flags, overrides)
    if average_count > 1:
        flags["keep-interval-updates"] = average_count
        dataset_key = compute_digest(dataset_key, average_count)
    elif selects_last:
        dataset_key = compute_digest(dataset_key, "last")
    job = TrainWithFairseq(
        data=get_dataset_directory(dataset_step),
        flags=flags,
        processes=processes,
        average_count=average_count,
        selects_last=selects_last,
    )
    return plan.add_step(
        f"Train {model_name} of {entry.name}, seed {seed}",
        directory,
        compute_digest(dataset_key, flags, processes, ARCHITECTURES.get(flags["arch"])),
        job,
        plan.estimator.estimate_training_step(flags, processes),
        [dataset_step],
        cached_output=job.final_checkpoint,
        inputs=list(files.values()),
    )
