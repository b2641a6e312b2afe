"""Collect the steps of an experiment, merging those that have the same key."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from fairseq_reorder.alignment.pretrained.loading import compute_directory_revision
from fairseq_reorder.data.layout import FORMAT_VERSION, MANIFEST_FILE_NAME
from fairseq_reorder.data.vocabulary_reuse import inherit_settings
from fairseq_reorder.lm.settings import ModelSettings
from fairseq_reorder.workflow.experiment.corpus_size import measure_corpus
from fairseq_reorder.workflow.experiment.defaults import get_default_experiment_merge_count
from fairseq_reorder.workflow.experiment.inputs.base_system import read_base_system
from fairseq_reorder.workflow.experiment.jobs.data import DATASET_DIRECTORY, Prepare
from fairseq_reorder.workflow.experiment.overlap_key import find_overlapping_lines
from fairseq_reorder.workflow.experiment.resources import ResourceEstimator
from fairseq_reorder.workflow.experiment.schema import Experiment
from fairseq_reorder.workflow.experiment.snapshots import plan_file_snapshot, plan_split_snapshot
from fairseq_reorder.workflow.experiment.steps import (
    InputFile,
    Job,
    Resources,
    Step,
    compute_digest,
)
from fairseq_reorder.workflow.prepare.inputs import find_inputs


class PlanBuilder:
    """The steps planned so far, starting with `prepare_step`, and the context for adding more.

    A step's key must include `train_key` if the step reads only the training split, and
    `tuning_key` if it also reads the validation split. Both depend on the test set only through
    the training pairs that overlap it.
    """

    def __init__(
        self, experiment: Experiment, base_directory: Path, gpu: bool, prefixes: Mapping[str, str]
    ) -> None:
        self.experiment, self.base_directory, self.gpu = experiment, base_directory, gpu
        self.steps_by_directory: dict[str, Step] = {}
        settings = experiment.settings
        self.base_system, vocabulary_files = None, []
        if experiment.finetune is not None:
            path = base_directory / Path(experiment.finetune).expanduser()
            self.base_system = read_base_system(path)
            vocabulary_files = self.base_system.vocabulary_files
            settings = inherit_settings(settings.model_copy(update={"vocabulary_from": str(path)}))
            snapshot_directory = self.base_system.vocabulary_directory
            settings = settings.model_copy(update={"vocabulary_from": snapshot_directory})
        self.inputs = find_inputs(prefixes, settings)
        self.snapshots = {
            split: plan_split_snapshot(split, prefixes[split], files)
            for split, files in self.inputs.items()
        }
        train, valid, test = self.snapshots.values()
        self.corpus_size = measure_corpus(self.inputs["train"])
        merges = settings.merges
        if merges is None:
            merges = get_default_experiment_merge_count(self.corpus_size)
            if settings.learns_subwords:
                settings = settings.model_copy(update={"merges": merges})
        if settings.subword_model_path:
            path = base_directory / Path(settings.subword_model_path).expanduser()
            vocabulary_files = [plan_file_snapshot(path, "data.subwords")]
            settings = settings.model_copy(update={"subwords": vocabulary_files[0].snapshot})
        encoder, encoder_revisions = self.resolve_encoder(settings.encoder)
        if encoder_revisions:
            settings = settings.model_copy(update={"encoder": encoder})
        self.settings = settings
        self.estimator = ResourceEstimator(experiment, self.corpus_size, merges, gpu)
        self.train_key = compute_digest(
            FORMAT_VERSION,
            settings.model_dump(exclude_defaults=True),
            train.checksums,
            find_overlapping_lines(self.inputs, settings),
            *encoder_revisions,
        )
        self.tuning_key = compute_digest(self.train_key, valid.checksums)
        self.prepare_step = self.add_step(
            "Prepare the corpus",
            "prepare",
            compute_digest(self.tuning_key, test.checksums),
            Prepare(
                settings=settings,
                prefixes={split: snapshot.prefix for split, snapshot in self.snapshots.items()},
            ),
            self.estimator.estimate_data_step(),
            cached_output=f"{DATASET_DIRECTORY}/{MANIFEST_FILE_NAME}",
            inputs=[*train.files, *valid.files, *test.files, *vocabulary_files],
        )
        self.dataset_directory = get_dataset_directory(self.prepare_step)

    def resolve_encoder(self, encoder: str | None) -> tuple[str | None, list[str]]:
        """Return the absolute path and the revision of a directory, or else `encoder` alone."""
        path = self.base_directory / Path(encoder or "").expanduser()
        if encoder and path.is_dir():
            return str(path.resolve()), [compute_directory_revision(path)]
        return encoder, []

    def limit_epochs(self, epochs: int, max_updates: int | None) -> int:
        """Return `epochs`, or fewer if a feed-forward model reaches `max_updates` earlier."""
        if not max_updates:
            return epochs
        example_count = max_updates * ModelSettings.batch_size
        return min(epochs, example_count // max(self.corpus_size.subwords, 1) + 1)

    def add_step(
        self,
        title: str,
        directory: str,
        key: str,
        job: Job,
        resources: Resources,
        dependencies: Sequence[Step] = (),
        *,
        cached_output: str | None = None,
        external_outputs: Sequence[str] = (),
        inputs: Sequence[InputFile] = (),
    ) -> Step:
        """Add a step and return it, or return the existing step that has the same directory.

        `cached_output` is a path inside the step's directory. With it, a prefix of `key` is
        appended to `directory`, so that systems share the step. Other steps list their
        `external_outputs`, relative to the work directory.
        """
        if cached_output:
            directory = f"{directory}-{key[:12]}"
        step = Step(
            title=title,
            directory=directory,
            key=key,
            job=job,
            resources=resources,
            dependencies=[dependency.directory for dependency in dependencies],
            inputs=list(inputs),
            outputs=[f"{directory}/{cached_output}"] if cached_output else list(external_outputs),
        )
        return self.steps_by_directory.setdefault(directory, step)


def get_dataset_directory(step: Step) -> str:
    """Return the path of the prepared dataset that `step` writes."""
    return f"{step.directory}/{DATASET_DIRECTORY}"
