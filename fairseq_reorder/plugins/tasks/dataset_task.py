"""The base task for a prepared dataset: opens it, and compares checkpoints with it."""

import filecmp
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fairseq_reorder.data.manifest import open_prepared_dataset
from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.datasets.dictionary import WordDictionary
from fairseq_reorder.plugins.fairseq_types import FairseqArgs
from fairseq_reorder.plugins.patches.checkpoints import read_checkpoint
from fairseq_reorder.plugins.tasks.record_task import RecordTask
from fairseq_reorder.plugins.tasks.task_state import TrainingRecord
from fairseq_reorder.plugins.training.config import TrainingConfig


@dataclass
class PreparedTaskConfig(TrainingConfig):
    """The flags that both tasks share."""

    stream: str | None = field(
        default=None,
        metadata={"help": "baseline, lex, lexreo or osm; defaults to the checkpoint's stream"},
    )
    free_running: bool = field(
        default=False,
        metadata={"help": "do not constrain stage 1 to permutations of its input"},
    )
    word_alignments: str | None = field(
        default=None,
        metadata={
            "help": "for fairseq-preprocess output: i-j word links of the training split, "
            "or of each split if the path contains {split}"
        },
    )


class DatasetTask(RecordTask):
    """A translation task on the prepared dataset at `cfg.data`, with one joint dictionary."""

    def __init__(self, cfg: FairseqArgs) -> None:
        if not cfg.data:
            raise InputError(
                "the data argument is required: a directory from `fairseq-reorder prepare`"
            )
        if cfg.word_alignments:
            raise InputError(
                "--word-alignments is for the output of fairseq-preprocess; "
                "a prepared dataset takes alignments from `prepare --align-suffix`"
            )
        self.manifest, self.layout = open_prepared_dataset(cfg.data)
        # A system directory contains the checkpoints too.
        self.layout.verify_files(name for name in self.manifest.files if name.endswith(".pt"))
        languages = self.layout.source, self.layout.target
        requested_languages = cfg.source_lang or languages[0], cfg.target_lang or languages[1]
        if requested_languages != languages:
            raise InputError(
                f"{cfg.data} contains {'-'.join(languages)}, not {'-'.join(requested_languages)}"
            )
        cfg.source_lang, cfg.target_lang = languages
        dictionary = WordDictionary(self.layout, self.manifest.settings.lowercase)
        super().__init__(cfg, dictionary, dictionary)
        self.record = self.build_record_from_flags()

    def create_record(self, **fields: Any) -> TrainingRecord:
        """Return a record for this task and dataset, with the additional `fields`."""
        language_pair = f"{self.layout.source}-{self.layout.target}"
        return TrainingRecord(
            task=self.name, languages=language_pair, fingerprint=self.manifest.fingerprint, **fields
        )

    def validate_checkpoint_dataset(self, stored: TrainingRecord, checkpoint_name: str) -> None:
        """Raise `InputError` unless `stored` has this dataset's languages and dictionary."""
        stored.validate_same_dataset(self.record, checkpoint_name, self.cfg.data)

    def validate_upstream_dictionary(self, path: str) -> None:
        """Compare dictionary files, since an upstream checkpoint has no fingerprint."""
        task_cfg = (read_checkpoint(path).get("cfg") or {}).get("task") or {}
        data = task_cfg.get("data") if isinstance(task_cfg, dict) else task_cfg.data
        for language in (self.layout.source, self.layout.target):
            expected = self.layout.get_dictionary_path(language)
            actual = Path(str(data), expected.name)
            if not (actual.is_file() and filecmp.cmp(actual, expected, shallow=False)):
                raise InputError(
                    f"{path} was trained with the dictionary {actual},\n"
                    f"which is missing or differs from {expected}"
                )
