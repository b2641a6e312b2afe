"""The jobs that assemble a system directory and translate the test set with it."""

import json
import shutil
from itertools import islice
from pathlib import Path
from typing import Any, override

from pydantic import Field, TypeAdapter, model_validator

from fairseq_reorder.data.layout import MANIFEST_FILE_NAME
from fairseq_reorder.data.manifest import Manifest, open_prepared_dataset
from fairseq_reorder.data.staging import create_staging_directory, publish_dataset
from fairseq_reorder.phrase_based import model_directory
from fairseq_reorder.text.writer import open_output
from fairseq_reorder.workflow.experiment.jobs.training import MODEL_FILE
from fairseq_reorder.workflow.experiment.steps import Job, Step
from fairseq_reorder.workflow.experiment.systems.kinds import SYSTEM_KINDS
from fairseq_reorder.workflow.experiment.systems.neural import write_system_record
from fairseq_reorder.workflow.report.inputs import TrainedModel
from fairseq_reorder.workflow.translation.system_directory import (
    ALIGNER_FILE,
    PHRASE_MODEL_DIRECTORY,
    RECORD_FILE,
    TEST_TRANSLATIONS_FILE,
    SystemRecord,
    get_reordering_model_file,
)

STATISTICS_FILE, TIMES_FILE, PREORDERED_FILE = "models.json", "times.json", "test.preordered"
_OUTPUT_NAMES_FILE = "outputs.txt"  # The files of the test sets that the latest run wrote.
_EDITABLE_FILES = RECORD_FILE, f"{PHRASE_MODEL_DIRECTORY}/{model_directory.RECORD_FILE}"
STATISTICS_ADAPTER = TypeAdapter(list[TrainedModel])


class BuildSystem(Job):
    """Export the trained models to `destination`, and tune decoding on the validation split."""

    runs_decoder = True

    destination: str
    kind: str  # A key of `SYSTEM_KINDS`.
    record: SystemRecord
    data: str  # The experiment's prepared dataset.
    model_data: str  # The prepared dataset that the translation model was trained on.
    training_steps: list[str]  # The directories of the steps from `add_training_steps`.
    reordering_models: list[str]  # The step directory of each of `record.rescoring_models`.
    source_stream: str

    @model_validator(mode="before")
    @classmethod
    def _convert_legacy_fields(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Convert the `translator` and `stage_one` fields in a step.json of release 0.3.0."""
        if "translator" not in fields:
            return fields
        fields = dict(fields, kind=fields["record"]["preordering"])
        directories = fields.pop("translator"), fields.pop("stage_one")
        return fields | {"training_steps": list(filter(None, directories))}

    @override
    def run(self, directory: Path, threads: int) -> None:
        from fairseq_reorder.workflow.experiment.jobs.tuning import tune_decoding

        kind, destination = SYSTEM_KINDS[self.kind], Path(self.destination)
        steps = [Step.load(Path(step_directory)) for step_directory in self.training_steps]
        with create_staging_directory(destination) as staging_directory:
            manifest = self._copy_vocabulary(staging_directory)
            write_system_record(staging_directory, self.record)
            kind.export_models(steps, staging_directory)
            self._copy_reordering_models(staging_directory, threads)
            record = tune_decoding(staging_directory, self.data, self.source_stream, threads)
            write_system_record(staging_directory, record)
            (staging_directory / MANIFEST_FILE_NAME).unlink()
            (destination / TEST_TRANSLATIONS_FILE).unlink(missing_ok=True)  # From an earlier build.
            publish_dataset(staging_directory, destination, manifest, [], _EDITABLE_FILES)
        statistics = kind.read_training_statistics(steps)
        (directory / STATISTICS_FILE).write_bytes(STATISTICS_ADAPTER.dump_json(statistics))

    def _copy_vocabulary(self, staging_directory: Path) -> Manifest:
        """Copy the subword model and dictionaries, and write a temporary manifest for tuning."""
        training_manifest, layout = open_prepared_dataset(self.model_data)
        for path in layout.vocabulary_paths:
            shutil.copyfile(path, staging_directory / path.name)
        dataset_manifest = open_prepared_dataset(self.data)[0]
        manifest = Manifest(
            version=dataset_manifest.version,
            settings=dataset_manifest.settings,
            source_language=dataset_manifest.source_language,
            target_language=dataset_manifest.target_language,
            fingerprint=training_manifest.fingerprint,
        )
        temporary_manifest = manifest.model_copy(update={"complete": True})
        (staging_directory / MANIFEST_FILE_NAME).write_text(
            temporary_manifest.model_dump_json(), "utf-8"
        )
        return manifest

    def _copy_reordering_models(self, staging_directory: Path, threads: int) -> None:
        if not self.reordering_models:
            return
        from fairseq_reorder.workflow.prepare.word_alignment import train_aligner

        for name, step_directory in zip(
            self.record.rescoring_models, self.reordering_models, strict=True
        ):
            shutil.copyfile(
                Path(step_directory, MODEL_FILE),
                staging_directory / get_reordering_model_file(name),
            )
        manifest, layout = open_prepared_dataset(self.data)
        if layout.aligner_path.exists():
            shutil.copyfile(layout.aligner_path, staging_directory / ALIGNER_FILE)
        else:  # The user supplied all word alignments.
            train_aligner(layout, manifest.settings.seed, threads).save(
                staging_directory / ALIGNER_FILE
            )


class TranslateTest(Job):
    """Translate the test split of `data` with the system in the directory `system`."""

    runs_decoder = True

    system: str
    data: str
    source_stream: str
    # By output file name, in line order. Empty for a single test set.
    line_counts: dict[str, int] = Field(default_factory=dict)

    @override
    def run(self, directory: Path, threads: int) -> None:
        from fairseq_reorder.workflow.experiment.jobs.tuning import load_translator, translate_split

        translator = load_translator(Path(self.system), threads)
        translations = translate_split(
            translator, open_prepared_dataset(self.data)[1], "test", self.source_stream
        )
        with open_output(directory / PREORDERED_FILE) as file:
            file.write_lines(" ".join(translation.stream) for translation in translations)
        times = translator.preordering_seconds, translator.decoding_seconds
        (directory / TIMES_FILE).write_text(json.dumps(times))
        write_system_record(directory, translator.record)  # The user may edit the original.
        lines = [translator.detokenize(translation.candidates[0]) for translation in translations]
        with open_output(Path(self.system, TEST_TRANSLATIONS_FILE)) as file:
            file.write_lines(lines)
        self._write_test_sets(directory, lines)

    def _write_test_sets(self, directory: Path, lines: list[str]) -> None:
        """Write each test set's slice of `lines`, and delete the files of earlier test sets."""
        names_path = directory / _OUTPUT_NAMES_FILE
        if names_path.exists():
            for name in names_path.read_text().split():
                Path(self.system, name).unlink(missing_ok=True)
        names_path.write_text("\n".join(self.line_counts))
        remaining_lines = iter(lines)
        for name, line_count in self.line_counts.items():
            with open_output(Path(self.system, name)) as file:
                file.write_lines(islice(remaining_lines, line_count))
