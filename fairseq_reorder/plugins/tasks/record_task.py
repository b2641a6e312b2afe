"""The base of all tasks: stores a `TrainingRecord` in checkpoints, and validates theirs."""

from typing import Any, ClassVar

from fairseq.tasks.translation import TranslationTask

from fairseq_reorder.data.layout import BASELINE_STREAM
from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.fairseq_types import FairseqArgs
from fairseq_reorder.plugins.tasks.task_state import TrainingRecord, read_training_record
from fairseq_reorder.streams.tags import STREAM_KINDS


class RecordTask(TranslationTask):
    """A task whose `record` comes from its flags, until a checkpoint replaces it."""

    name: ClassVar[str]
    record: TrainingRecord
    _is_restored = False

    def __init__(self, cfg: FairseqArgs, *dictionaries: Any) -> None:
        if cfg.stream not in (None, BASELINE_STREAM, *STREAM_KINDS):
            raise InputError(f"--stream must be baseline, lex, lexreo or osm, not {cfg.stream}")
        super().__init__(cfg, *dictionaries)

    def create_record(self, **fields: Any) -> TrainingRecord:
        """Return a record for this task and dataset, with the additional `fields`."""
        raise NotImplementedError

    def build_record_from_flags(self) -> TrainingRecord:
        """Return the record that the flags describe. Raises `InputError` if they are invalid."""
        raise NotImplementedError

    def validate_checkpoint_dataset(self, stored: TrainingRecord, checkpoint_name: str) -> None:
        """Raise `InputError` unless `stored` has the dictionaries of this task."""
        raise NotImplementedError

    def validate_upstream_dictionary(self, path: str) -> None:
        """Raise `InputError` if the upstream checkpoint at `path` has other dictionaries."""
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        """Return the task state that fairseq stores in a checkpoint."""
        return self.record.to_state()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Load checkpoint metadata. Raises `InputError` if the dataset or flags conflict."""
        stored = TrainingRecord.from_state(state_dict) or self._create_upstream_record()
        self.validate_checkpoint_dataset(stored, "the checkpoint")
        if self.conflicts_with_flags(stored) or (
            self._is_restored and stored.flags != self.record.flags
        ):
            raise InputError(
                f"the checkpoint was trained with {stored.flags}, not {self.record.flags}"
            )
        self.record, self._is_restored = stored, True

    def conflicts_with_flags(self, stored: TrainingRecord) -> bool:
        """Return whether `stored` conflicts with a flag that the user set."""
        return stored.task != self.name or bool(
            self.cfg.stream and stored.stream != self.record.stream
        )

    def validate_initial_checkpoint(self, path: str, is_resuming: bool) -> None:
        """Raise `InputError` unless training may start from the checkpoint at `path`.

        Fine-tuning requires the same dictionary. Resuming also requires the same task and stream,
        which fairseq cannot check, because both stages have the same parameter shapes.
        """
        if stored := read_training_record(path):
            self.validate_checkpoint_dataset(stored, path)
        else:
            self.validate_upstream_dictionary(path)
            stored = self._create_upstream_record()
        if is_resuming and stored.flags != self.record.flags:
            raise InputError(
                f"{path} was trained with {stored.flags}; use a different --save-dir.\n"
                "To start from those weights, use --finetune-from-model."
            )

    def _create_upstream_record(self) -> TrainingRecord:
        """Return the record that stands for a checkpoint of upstream's `translation` task."""
        record = self.create_record(stream=BASELINE_STREAM)
        return record.model_copy(update={"task": "reorder_translation"})
