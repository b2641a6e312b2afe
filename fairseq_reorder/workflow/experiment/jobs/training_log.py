"""Read the statistics of a fairseq-train run from its log and last checkpoint."""

import json
import math
import re
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

from fairseq_reorder.workflow.experiment.jobs.training_setup import read_training_setup
from fairseq_reorder.workflow.experiment.steps import ATTEMPT_SEPARATOR, LOG_FILE
from fairseq_reorder.workflow.report.inputs import CurvePoint, ModelRole, TrainedModel

BEST_CHECKPOINT, LAST_CHECKPOINT = "checkpoint_best.pt", "checkpoint_last.pt"
AVERAGE_CHECKPOINT = "checkpoint_average.pt"
_STATISTICS_PATTERN = re.compile(r"^.*\| (train_inner|valid) \| (\{.*\})$", re.MULTILINE)
_TAIL_BYTES = 50_000  # Holds a validation at the longest default interval.
_SCALAR_NAMES = ("loss", "nll_loss", "ppl", "bleu", "lr", "gnorm", "wps")


def read_model_statistics(
    role: ModelRole, directory: Path, checkpoint_name: str = BEST_CHECKPOINT
) -> TrainedModel:
    """Return the totals, the learning curve and the validation perplexity of `checkpoint_name`."""
    from fairseq_reorder.plugins.patches.checkpoints import read_checkpoint

    curve = read_learning_curve(directory)
    checkpoint = read_checkpoint(str(directory / checkpoint_name))
    update = checkpoint["optimizer_history"][-1]["num_updates"]
    perplexity = next((point.valid_perplexity for point in curve if point.update == update), None)
    if checkpoint_name == AVERAGE_CHECKPOINT:
        perplexity = None  # The average is not validated.
    setup = read_training_setup(directory, checkpoint)
    return TrainedModel(role, *read_training_totals(directory), perplexity, curve, setup)


def read_training_totals(directory: Path) -> tuple[int, float]:
    """Return the update count and the training time in seconds, summed over all attempts."""
    from fairseq_reorder.plugins.patches.checkpoints import read_checkpoint

    state = read_checkpoint(str(directory / LAST_CHECKPOINT))
    seconds = state["extra_state"]["previous_training_time"]
    return state["optimizer_history"][-1]["num_updates"], float(seconds)


def read_learning_curve(directory: Path) -> list[CurvePoint]:
    """Return the training and validation perplexity at each validation in the log."""
    points, train_perplexity = {}, None  # A resumed run logs some updates twice.
    for tag, stats in parse_log_statistics((directory / LOG_FILE).read_text("utf-8", "replace")):
        if tag == "train_inner":
            train_perplexity = _parse_finite_float(stats.get("ppl"))
        else:
            update = int(stats["valid_num_updates"])
            points[update] = CurvePoint(
                update, train_perplexity, _parse_finite_float(stats.get("valid_ppl"))
            )
    return [points[update] for update in sorted(points)]


def read_scalars(log_path: Path) -> Iterator[tuple[str, int, float]]:
    """Yield the tag, such as `valid/loss`, the update and the value of each logged statistic."""
    for tag, stats in parse_log_statistics(log_path.read_text("utf-8", "replace")):
        split, prefix = ("train", "") if tag == "train_inner" else ("valid", "valid_")
        for name in _SCALAR_NAMES:
            if (value := _parse_finite_float(stats.get(prefix + name))) is not None:
                yield f"{split}/{name}", int(stats[f"{prefix}num_updates"]), value


def format_training_progress(log: str, max_update: int | None) -> str:
    """Return the latest update, perplexity and validation loss in `log`, and remaining time."""
    statistics = parse_log_statistics(log.rpartition(ATTEMPT_SEPARATOR)[2])
    training = [stats for tag, stats in statistics if tag == "train_inner"]
    if not training:
        return ""
    first, latest = training[0], training[-1]
    update = int(latest["num_updates"])
    limit_suffix = f" of {max_update}" if max_update else ""
    parts = [f"update {update}{limit_suffix}", f"perplexity {latest.get('ppl')}"]
    losses = [stats["valid_loss"] for tag, stats in statistics if tag == "valid"]
    parts += [f"validation loss {loss}" for loss in losses[-1:]]
    if max_update and (update_count := update - int(first["num_updates"])):
        # Unlike the update rate that fairseq logs, `wall` includes validation and checkpointing.
        seconds_per_update = (float(latest["wall"]) - float(first["wall"])) / update_count
        parts.append(f"{timedelta(seconds=round(seconds_per_update * (max_update - update)))} left")
    return ", ".join(parts)


def _parse_finite_float(text: str | None) -> float | None:
    return float(text) if text and math.isfinite(float(text)) else None


def parse_log_statistics(log: str) -> list[tuple[str, dict[str, Any]]]:
    """Return the tag (`train_inner` or `valid`) and the values of each JSON line in `log`."""
    return [(tag, json.loads(stats)) for tag, stats in _STATISTICS_PATTERN.findall(log)]


def read_log_tail(path: Path) -> str:
    """Return the last `_TAIL_BYTES` bytes of the log at `path`, decoded."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        return file.read().decode(errors="replace")
