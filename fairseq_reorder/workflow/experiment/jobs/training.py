"""The jobs that train a model."""

import math
import os
import re
import sys
from pathlib import Path
from typing import Any, override

from fairseq_reorder.data.manifest import open_prepared_dataset
from fairseq_reorder.errors import ReorderError
from fairseq_reorder.plugins.user_dir_path import USER_DIR
from fairseq_reorder.runtime.child_processes import start_child_process
from fairseq_reorder.workflow.experiment.jobs.training_log import (
    AVERAGE_CHECKPOINT,
    BEST_CHECKPOINT,
    LAST_CHECKPOINT,
    format_training_progress,
    read_log_tail,
    read_training_totals,
)
from fairseq_reorder.workflow.experiment.jobs.training_setup import write_environment
from fairseq_reorder.workflow.experiment.steps import ATTEMPT_SEPARATOR, LOG_FILE, Job
from fairseq_reorder.workflow.experiment.systems.training_flags import format_arguments

MODEL_FILE = "model"  # The file of a model that fairseq does not train.
_INTERVAL_CHECKPOINTS = "checkpoint_*_*.pt"  # With the epoch and the update.
_ERROR_PATTERN = re.compile(
    r"^(?:\[rank\d+\]: )?(?:error: |.*: error: |(?=[\w.]+(?:Error|Exception)\b))(.*)", re.M
)
_SKIPPED_SAMPLES_PATTERN = re.compile(r"\| skipping ([\d,]+) training pairs")


class TrainWithFairseq(Job):
    """Run or resume fairseq-train on the dataset `data`, with torchrun if `processes` > 1."""

    data: str
    flags: dict[str, Any]
    processes: int
    average_count: int = 1  # The number of final checkpoints to average, if above 1.
    selects_last: bool = False  # Otherwise, whether the last checkpoint replaces the best one.

    @property
    def final_checkpoint(self) -> str:
        """The file name of the checkpoint that a system is built from."""
        if self.average_count > 1:
            return AVERAGE_CHECKPOINT
        return LAST_CHECKPOINT if self.selects_last else BEST_CHECKPOINT

    @override
    def run(self, directory: Path, threads: int) -> None:
        is_averaged = (directory / AVERAGE_CHECKPOINT).exists()
        if not is_averaged and not self._has_reached_max_update(directory):
            write_environment(directory, threads)
            launcher = ["torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
            launcher += [f"--nproc-per-node={self.processes}", "-m"]
            command = [sys.executable, "-m", *(launcher if self.processes > 1 else [])]
            command += ["fairseq_reorder.plugins.train", self.data, f"--user-dir={USER_DIR}"]
            command += [f"--save-dir={directory}", "--distributed-world-size=1"]
            threads_per_process = str(max(threads // self.processes, 1))
            environment = os.environ | {
                "OMP_NUM_THREADS": threads_per_process,
                "MKL_NUM_THREADS": threads_per_process,
            }
            child = start_child_process([*command, *format_arguments(self.flags)], env=environment)
            try:
                exit_code = child.wait()
            finally:  # Hold the step's lock until the child has stopped writing.
                child.terminate()
                child.wait()
            if exit_code:
                errors = _ERROR_PATTERN.findall(
                    read_log_tail(directory / LOG_FILE).rpartition(ATTEMPT_SEPARATOR)[2]
                )
                failure = f"was killed by signal {-exit_code}" if exit_code < 0 else "failed"
                raise ReorderError(errors[0] if errors else f"fairseq-train {failure}")
        if self.average_count > 1 and not is_averaged:
            self._average_checkpoints(directory)
        for checkpoint_path in directory.glob(_INTERVAL_CHECKPOINTS):
            checkpoint_path.unlink()

    @override
    def read_progress(self, directory: Path) -> str:
        log = read_log_tail(directory / LOG_FILE)
        return format_training_progress(log, self.flags.get("max-update"))

    @override
    def read_summary(self, directory: Path) -> list[str]:
        if not (directory / LOG_FILE).exists():
            return []
        log = (directory / LOG_FILE).read_text("utf-8", "replace")
        return [
            f"skipped {count} training pairs that exceed max-tokens or the model's maximum length"
            for count in _SKIPPED_SAMPLES_PATTERN.findall(log)[:1]
        ]

    def _average_checkpoints(self, directory: Path) -> None:
        from fairseq_reorder.plugins.models.export import average_checkpoints

        paths = {
            int(path.stem.rpartition("_")[2]): path
            for path in directory.glob(_INTERVAL_CHECKPOINTS)
        }
        paths[read_training_totals(directory)[0]] = directory / LAST_CHECKPOINT
        updates = sorted(paths)[-self.average_count :]
        print(f"Averaging the checkpoints of updates {', '.join(map(str, updates))}")
        average_checkpoints([paths[update] for update in updates], directory / AVERAGE_CHECKPOINT)

    def _has_reached_max_update(self, directory: Path) -> bool:
        """Return whether training is complete; resuming it would add one update."""
        if not (directory / LAST_CHECKPOINT).exists():
            return False
        return read_training_totals(directory)[0] >= self.flags.get("max-update", math.inf)


class TrainPreorderer(Job):
    """Train the learned preorderer on the word alignments of the dataset `data`."""

    data: str
    seed: int
    updates: int | None
    encoder: str | None = None

    @override
    def run(self, directory: Path, threads: int) -> None:
        from fairseq_reorder.preorder.settings import TrainingSettings
        from fairseq_reorder.preorder.training import train_from_files

        _, layout = open_prepared_dataset(self.data)
        settings = TrainingSettings(seed=self.seed, max_updates=self.updates)
        source = layout.get_text_path("train", layout.source)
        links = layout.get_alignment_path("train")
        train_from_files(source, links, settings, encoder=self.encoder).save(directory / MODEL_FILE)

    @override
    def read_progress(self, directory: Path) -> str:
        return "".join(
            re.findall(r"^Epoch \d+ of at most \d+", read_log_tail(directory / LOG_FILE), re.M)[-1:]
        )


class TrainReorderingModel(Job):
    """Train the feed-forward model `name` for rescoring on the dataset `data`."""

    data: str
    name: str
    seed: int
    epochs: int

    @override
    def run(self, directory: Path, threads: int) -> None:
        from fairseq_reorder.lm.settings import ModelSettings
        from fairseq_reorder.lm.training import train_from_files

        manifest, layout = open_prepared_dataset(self.data)
        kind: Any = self.name.removesuffix("-reverse")
        settings = ModelSettings(
            kind,
            lowercase=manifest.settings.lowercase,
            reverse=kind != self.name,
            epochs=self.epochs,
            seed=self.seed,
        )
        source, target = (
            layout.get_text_path("train", side) for side in (layout.source, layout.target)
        )
        train_from_files(
            (source, target, layout.get_alignment_path("train")), directory / MODEL_FILE, settings
        )
