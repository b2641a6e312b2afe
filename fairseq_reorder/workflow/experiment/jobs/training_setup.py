"""Record and read the hardware, versions and hyperparameters of a training step."""

import platform
import re
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from fairseq_reorder.workflow.experiment.steps import ATTEMPT_SEPARATOR, LOG_FILE
from fairseq_reorder.workflow.report.inputs import Environment, Setting, TrainingSetup

_ENVIRONMENT_FILE = "environment.json"
_ENVIRONMENT_ADAPTER = TypeAdapter(Environment)
_CPU_INFO_PATH = Path("/proc/cpuinfo")
_PACKAGES = "fairseq-reorder", "fairseq-fixed", "torch"
# An allowlist, because other flags may hold paths and host names.
_REPORTED_FLAGS = re.compile(
    r"(en|de)coder_(layers|embed_dim|ffn_embed_dim|attention_heads|normalize_before)"
    r"|share_all_embeddings|(attention_|activation_)?dropout|label_smoothing|weight_decay"
    r"|optimizer|lr|lr_scheduler|warmup_updates|clip_norm|max_tokens|batch_size|update_freq"
    r"|guide_(attention|order|words)|diagonal_alignments|consistency_weight|token_cutoff"
    r"|initialization|bidirectional_updates|best_checkpoint_metric"
)


def write_environment(directory: Path, threads: int) -> None:
    """Record this machine's CPU model and package versions in the step's `directory`."""
    cpu_info = _CPU_INFO_PATH.read_text("utf-8", "replace") if _CPU_INFO_PATH.exists() else ""
    cpu = _find_last_match(r"^model name\s*: (.+)", cpu_info) or platform.machine()
    versions = {"Python": platform.python_version()} | {name: version(name) for name in _PACKAGES}
    environment = Environment(cpu, threads, versions)
    (directory / _ENVIRONMENT_FILE).write_bytes(_ENVIRONMENT_ADAPTER.dump_json(environment))


def read_training_setup(directory: Path, checkpoint: Mapping[str, Any]) -> TrainingSetup:
    """Read the setup of the fairseq-train step in `directory`, given its final `checkpoint`.

    For a resumed step, the hardware and precision are those of the last attempt that trained.
    """
    full_log = (directory / LOG_FILE).read_text("utf-8", "replace")
    averaged = _find_last_match(r"^Averaging the checkpoints of updates ([\d, ]+)$", full_log)
    attempts = full_log.split(ATTEMPT_SEPARATOR)
    log = next((text for text in reversed(attempts) if "| training on " in text), "")
    parameters = _find_last_match(r"\| num\. shared model params: ([\d,]+)", log)
    processes = _find_last_match(r"\| training on (\d+) devices", log)
    flags = vars(checkpoint["cfg"]["model"])
    environment_path = directory / _ENVIRONMENT_FILE
    return TrainingSetup(
        architecture=flags["arch"],
        parameters=int(parameters.replace(",", "")) if parameters else None,
        flags={
            name.replace("_", "-"): _convert_flag_value(value)
            for name, value in flags.items()
            if _REPORTED_FLAGS.fullmatch(name) and value is not None
        },
        precision=_find_last_match(r"\| training backend: .*, in torch\.(\w+)", log),
        gpus=re.findall(r"\| rank +\d+: capabilities = .* ; name = (.*\S)", log),
        processes=int(processes) if processes else None,
        environment=_ENVIRONMENT_ADAPTER.validate_json(environment_path.read_bytes())
        if environment_path.exists()
        else None,
        checkpoint_updates=tuple(map(int, averaged.split(", ")))
        if averaged
        else (checkpoint["optimizer_history"][-1]["num_updates"],),
    )


def _find_last_match(pattern: str, text: str) -> str | None:
    return next(reversed(re.findall(pattern, text, re.MULTILINE)), None)


def _convert_flag_value(value: Setting | list[Setting]) -> Setting:
    """Convert a list with one value for each epoch, such as `lr`, to a scalar or a string."""
    if isinstance(value, list):
        return value[0] if len(value) == 1 else ",".join(map(str, value))
    return value
