"""The training metadata that a checkpoint stores as its task state."""

from typing import Any, Literal

from pydantic import BaseModel

from fairseq_reorder.errors import FormatError, InputError
from fairseq_reorder.plugins.patches.checkpoints import read_checkpoint
from fairseq_reorder.serialization import check_format_version
from fairseq_reorder.streams.tags import StreamKind

FORMAT_VERSION = 1
_STATE_KEY = "fairseq_reorder"


class TrainingRecord(BaseModel, frozen=True):
    """The task, dataset and input format that a checkpoint was trained with."""

    version: int = FORMAT_VERSION
    task: str
    languages: str
    fingerprint: str
    stream: StreamKind | Literal["baseline"]
    tags: str = "both"
    order: str | None = None  # Set if the source was reordered by permutations.

    @classmethod
    def from_state(cls, task_state: dict[str, Any]) -> TrainingRecord | None:
        """Parse `task_state`, or return None if it is from an upstream task.

        Raises `FormatError` if the record is corrupt or has a newer version.
        """
        if _STATE_KEY not in task_state:
            return None
        try:
            check_format_version(
                "the checkpoint", task_state[_STATE_KEY]["version"], FORMAT_VERSION
            )
            return cls.model_validate(task_state[_STATE_KEY])
        except KeyError, TypeError, ValueError:
            raise FormatError("the checkpoint's task state is corrupt") from None

    def to_state(self) -> dict[str, Any]:
        """Return the task state entry that stores this record."""
        return {_STATE_KEY: self.model_dump()}

    @property
    def kind(self) -> StreamKind:
        """The stream kind. The baseline counts as `lex`, since neither has tags."""
        return "lex" if self.stream == "baseline" else self.stream

    @property
    def flags(self) -> str:
        """The command-line flags that produce this record."""
        tags = f" --tags {self.tags}" if self.tags != "both" and not self.order else ""
        order = f" --order {self.order}" if self.order else ""
        return f"--task {self.task} --stream {self.stream}{tags}{order}"

    def validate_same_languages(
        self, other: TrainingRecord, checkpoint_name: str, data_directory: str
    ) -> None:
        """Raise `InputError` unless `other` has the same language pair."""
        if self.languages != other.languages:
            raise InputError(
                f"{checkpoint_name} was trained on {self.languages}, "
                f"but {data_directory} contains {other.languages}"
            )

    def validate_same_dataset(
        self, other: TrainingRecord, checkpoint_name: str, data_directory: str
    ) -> None:
        """Raise `InputError` unless `other` has the same languages, dictionary and subwords."""
        self.validate_same_languages(other, checkpoint_name, data_directory)
        if self.fingerprint != other.fingerprint:
            raise InputError(
                f"{checkpoint_name} was trained on another prepared dataset: "
                f"its dictionary or subwords differ from those in {data_directory}"
            )


def read_training_record(path: str) -> TrainingRecord | None:
    """Return the record of the checkpoint at `path`, or None if it is from an upstream task."""
    return TrainingRecord.from_state(read_checkpoint(path).get("task_state", {}))
