"""The steps of an experiment, and their state on disk.

A step's key is a digest of everything that its result depends on. The step is finished when the
completion marker in its directory holds that key. All paths are relative to OUT/work, the working
directory of every step, so that OUT can be moved.
"""

import hashlib
import importlib
import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import BaseModel, SerializeAsAny

from fairseq_reorder.data.layout import MANIFEST_FILE_NAME
from fairseq_reorder.data.manifest import open_prepared_dataset
from fairseq_reorder.errors import ReorderError

WORK_DIRECTORY = "work"
COMPLETION_MARKER, RUNNING_MARKER = "done", "running"
ERROR_FILE, LOG_FILE = "cause.txt", "log.txt"
ATTEMPT_SEPARATOR = "--- step started ---"  # Precedes the output of each attempt in the log.
_STEP_FILE = "step.json"
# The modules of `jobs/`, by the names that release 0.3.0 stored in step.json.
_LEGACY_JOB_MODULES = {
    "data_jobs": "jobs.data",
    "report_job": "jobs.report",
    "system_jobs": "jobs.system",
    "training_jobs": "jobs.training",
}
# The keys in step.json of the fields of `Step` that are stored under another name.
_STORED_FIELD_NAMES = {"directory": "folder", "dependencies": "needs", "outputs": "products"}

StepStatus = Literal["done", "running", "failed", "waiting"]


class Job(BaseModel, extra="forbid"):
    """Base class for the work of a step.

    The module, class name and fields of a subclass are stored in step.json.
    """

    runs_decoder: ClassVar[bool] = False  # Whether the job decodes with a translation model.

    def run(self, directory: Path, threads: int) -> None:
        """Run the job in the step's `directory`, which may hold an interrupted attempt's files."""

    def read_progress(self, directory: Path) -> str:
        """Return a short progress message for the running job, or an empty string."""
        return ""

    def read_summary(self, directory: Path) -> list[str]:
        """Return the lines that `run` prints once the step is finished."""
        return []


class Resources(BaseModel, frozen=True):
    """The resources that a step requests. The field names are Snakemake's."""

    threads: int
    mem_mb: int
    runtime: int  # The time limit in minutes, for a cluster's scheduler.
    gpu: int = 0
    gpu_memory_mb: int | None = None  # None requests exclusive GPUs.


class InputFile(BaseModel, frozen=True):
    """A user's file, its checksum, and the path of the copy that steps read."""

    path: str
    sha256: str
    snapshot: str


class Step(
    BaseModel,
    frozen=True,
    alias_generator=lambda name: _STORED_FIELD_NAMES.get(name, name),
    validate_by_name=True,
    serialize_by_alias=True,
):
    """A job with its cache key, directory, resources and dependencies."""

    title: str
    directory: str
    key: str
    job: SerializeAsAny[Job]
    resources: Resources
    dependencies: list[str] = []  # The directories of other steps.
    inputs: list[InputFile] = []
    outputs: list[str] = []  # The step runs again if one of these files is missing.

    @property
    def is_shared(self) -> bool:
        """Whether the directory is content-addressed, and so shared by systems and runs."""
        return not self.directory.startswith("systems/")

    def save(self, work_directory: Path) -> None:
        """Write step.json, creating the step's directory if necessary."""
        job_class = type(self.job)
        module_name = job_class.__module__.removeprefix(f"{__package__}.")
        directory = work_directory / self.directory
        directory.mkdir(parents=True, exist_ok=True)
        document = [module_name, job_class.__name__, self.model_dump()]
        (directory / _STEP_FILE).write_text(json.dumps(document, indent=1), "utf-8")

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the step.json in `directory`."""
        module_name, class_name, fields = json.loads((directory / _STEP_FILE).read_bytes())
        module_name = _LEGACY_JOB_MODULES.get(module_name, module_name)
        job_class = getattr(importlib.import_module(f"{__package__}.{module_name}"), class_name)
        return cls.model_validate(fields | {"job": job_class.model_validate(fields["job"])})

    def get_status(self, work_directory: Path) -> StepStatus:
        """Return the status that the marker files in the step's directory indicate."""
        directory = work_directory / self.directory
        if self.is_finished(work_directory):
            return "done"
        if (directory / ERROR_FILE).exists():
            return "failed"
        return "running" if (directory / RUNNING_MARKER).exists() else "waiting"

    def is_finished(self, work_directory: Path) -> bool:
        """Return whether the completion marker holds `key` and every output is valid."""
        try:
            marker = json.loads((work_directory / self.directory / COMPLETION_MARKER).read_bytes())
        except OSError, ValueError:
            return False
        return marker["key"] == self.key and all(
            _is_valid_output(work_directory / path) for path in self.outputs
        )


def _is_valid_output(path: Path) -> bool:
    """Return whether `path` exists and, for a manifest, whether its files match their digests."""
    try:
        if path.name == MANIFEST_FILE_NAME:
            open_prepared_dataset(path.parent)[1].verify_files()
    except ReorderError:
        return False
    return path.exists()


def find_pending_steps(steps: Sequence[Step], work_directory: Path) -> list[Step]:
    """Return the steps that must run to produce the results, with only their pending dependencies.

    `steps` must be in topological order.
    """
    steps_by_directory = {step.directory: step for step in steps}
    pending: set[str] = set()

    @cache  # Verifying a step's outputs reads them.
    def is_finished(directory: str) -> bool:
        return steps_by_directory[directory].is_finished(work_directory)

    for step in steps:  # Rebuilding a system invalidates the steps that depend on it.
        if not step.is_shared and (
            pending & set(step.dependencies) or not is_finished(step.directory)
        ):
            pending.add(step.directory)
    for step in reversed(steps):
        if step.directory in pending:
            pending.update(name for name in step.dependencies if not is_finished(name))
    return [
        step.model_copy(
            update={"dependencies": [name for name in step.dependencies if name in pending]}
        )
        for step in steps
        if step.directory in pending
    ]


def compute_digest(*values: object) -> str:
    """Return the SHA-256 hex digest of JSON-serializable `values`."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def read_elapsed_seconds(directory: Path) -> float:
    """Return the wall-clock time of the finished step in `directory`."""
    return json.loads((directory / COMPLETION_MARKER).read_bytes())["seconds"]
