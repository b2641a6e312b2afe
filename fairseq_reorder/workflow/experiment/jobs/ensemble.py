"""The job that combines the seeds of a system into one ensemble system."""

import shutil
from pathlib import Path
from typing import override

from fairseq_reorder.data.layout import MANIFEST_FILE_NAME
from fairseq_reorder.data.staging import create_staging_directory, publish_dataset
from fairseq_reorder.workflow.experiment.jobs.system import STATISTICS_ADAPTER, STATISTICS_FILE
from fairseq_reorder.workflow.experiment.steps import Job
from fairseq_reorder.workflow.experiment.systems.neural import write_system_record
from fairseq_reorder.workflow.translation.system_directory import (
    CTRANSLATE2_DIRECTORY,
    RECORD_FILE,
    TEST_TRANSLATIONS_FILE,
    TRANSLATION_MODEL_FILE,
    SystemRecord,
    open_system,
)


class BuildEnsemble(Job):
    """Copy the first of `members` to `destination`, add the other translation models, and tune."""

    runs_decoder = True

    destination: str
    record: SystemRecord  # The members' record before tuning.
    members: list[str]  # System directories.
    build_directories: list[str]  # The directory of the build step of each of `members`.
    data: str
    source_stream: str

    @override
    def run(self, directory: Path, threads: int) -> None:
        from fairseq_reorder.workflow.experiment.jobs.tuning import tune_decoding

        destination = Path(self.destination)
        record = self.record.model_copy(update={"ensemble_size": len(self.members)})
        manifest = open_system(self.members[0])[1].model_copy(update={"files": [], "digests": {}})
        with create_staging_directory(destination) as staging_directory:
            for name in open_system(self.members[0])[1].files:
                if Path(name).parts[0] != CTRANSLATE2_DIRECTORY:
                    shutil.copyfile(Path(self.members[0], name), staging_directory / name)
            for member, name in zip(self.members, record.translation_model_files, strict=True):
                shutil.copyfile(Path(member, TRANSLATION_MODEL_FILE), staging_directory / name)
            (staging_directory / MANIFEST_FILE_NAME).write_text(manifest.model_dump_json(), "utf-8")
            write_system_record(staging_directory, record)
            record = tune_decoding(staging_directory, self.data, self.source_stream, threads)
            write_system_record(staging_directory, record)
            (staging_directory / MANIFEST_FILE_NAME).unlink()
            (destination / TEST_TRANSLATIONS_FILE).unlink(missing_ok=True)
            manifest = manifest.model_copy(update={"complete": False})
            publish_dataset(staging_directory, destination, manifest, [], [RECORD_FILE])
        first, *others = (
            STATISTICS_ADAPTER.validate_json(Path(path, STATISTICS_FILE).read_bytes())
            for path in self.build_directories
        )
        # The ensemble has every member's translation model, and only the first one's preorderer.
        statistics = [*first, *(models[0] for models in others)]
        (directory / STATISTICS_FILE).write_bytes(STATISTICS_ADAPTER.dump_json(statistics))
