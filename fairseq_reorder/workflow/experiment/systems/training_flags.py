"""Derive the flags of fairseq-train for one model of an experiment."""

import math
from collections.abc import Mapping
from typing import Any

from fairseq_reorder.data.layout import BASELINE_STREAM
from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.models.recipes import ARCHITECTURES
from fairseq_reorder.workflow.experiment.config_errors import format_suggestion
from fairseq_reorder.workflow.experiment.corpus_size import CorpusSize
from fairseq_reorder.workflow.experiment.defaults import (
    get_default_max_updates,
    get_default_weight_decay,
    get_training_defaults,
    is_overfitting_expected,
)
from fairseq_reorder.workflow.experiment.schema import SystemOverrides, TrainingFlags

# The flags that `train` and `stage1` must not contain, and what sets each of them.
_RESERVED_FLAGS = {
    "max-update": "max_updates",
    "seed": "seeds",
    "distributed-world-size": "processes",
    "cpu": "gpu",
    "coverage": "decode.coverage",
    "free-running": "decode.free_running",
    "preorderer-beam": "decode.stage1_beam",
    "preorderer-parser": "a system's parser",
    "tags": "a system's tags",
    **dict.fromkeys(("task", "stream", "order", "preorderer", "oracle"), "the system's name"),
    **dict.fromkeys(("max-source-positions", "max-target-positions"), "data.max_length"),
    **dict.fromkeys(("source-lang", "target-lang"), "source and target"),
    **dict.fromkeys(("user-dir", "save-dir", "restore-file", "log-format"), "`run`"),
    **dict.fromkeys(("no-save", "no-last-checkpoints", "no-save-optimizer-state"), "`run`"),
    **dict.fromkeys(("disable-validation", "train-subset", "valid-subset"), "`run`"),
    **dict.fromkeys(("checkpoint-suffix", "checkpoint-shard-count", "continue-once"), "`run`"),
    # These would apply again whenever an interrupted step resumes.
    **dict.fromkeys(("reset-optimizer", "reset-lr-scheduler"), "`run`"),
    **dict.fromkeys(("reset-dataloader", "reset-meters"), "`run`"),
    **dict.fromkeys(("distributed-num-procs", "nprocs-per-node", "device-id"), "processes"),
    **dict.fromkeys(("distributed-init-method", "distributed-port"), "processes"),
    "distributed-rank": "processes",
}
_VALIDATION_COUNT, _MAX_SAVE_INTERVAL, _LOG_INTERVAL = 10, 2000, 50
_DISABLED_INTERVAL = 10**9
_OVERFIT_DROPOUT = 0.2
_BATCH_SIZE_FLAGS = ("max-tokens", "batch-size")
# Each of these flags keeps the best checkpoint as the default.
_BEST_CHECKPOINT_FLAGS = {"best-checkpoint-metric", "patience", "max-epoch", "finetune-from-model"}
_BLEU_SELECTION_FLAGS = {
    "eval-bleu": True,
    "eval-bleu-args": '{"beam": 1}',
    "best-checkpoint-metric": "bleu",
    "maximize-best-checkpoint-metric": True,
}


def build_model_flags(
    task_flags: Mapping[str, Any],
    user_flags: Mapping[str, Any],
    overrides: SystemOverrides,
    corpus: CorpusSize,
    gpu: bool,
) -> TrainingFlags:
    """Return all flags of one model: `task_flags`, the defaults and `user_flags`."""
    flags = {
        **task_flags,
        **build_training_flags(user_flags, overrides.max_updates, overrides.processes, corpus, gpu),
    }
    if task_flags["task"] != "reorder_translation":
        return flags
    if overrides.checkpoint_metric == "bleu":
        if flags.get("best-checkpoint-metric", "bleu") != "bleu" or flags.get("eval-bleu") is False:
            raise InputError("checkpoint_metric: bleu conflicts with the flags in `train`")
        flags = _BLEU_SELECTION_FLAGS | flags
    if flags.get("best-checkpoint-metric") == "bleu":  # Without these, fairseq fails or minimizes.
        flags |= {"eval-bleu": True, "maximize-best-checkpoint-metric": True}
    if (
        flags.get("eval-bleu")
        and task_flags["stream"] != BASELINE_STREAM
        and "order" not in task_flags
    ):
        flags["oracle"] = True  # Validation BLEU reads the reference order, as the loss does.
    if overrides.bidirectional:
        if task_flags["stream"] != BASELINE_STREAM:
            raise InputError(
                "bidirectional needs a system without preordering, such as baseline or "
                "recommended; set it on those systems only"
            )
        updates = _count_updates(
            get_recipe_flags(flags["arch"]) | flags, corpus, overrides.processes
        )
        flags.setdefault("bidirectional-updates", round(overrides.bidirectional * updates))
    return flags


def is_last_checkpoint_selected(flags: Mapping[str, Any], overrides: SystemOverrides) -> bool:
    """Return whether the model with `flags` uses its last checkpoint instead of its best one.

    On a small corpus, the validation loss rises while BLEU still improves. The last checkpoint is
    therefore the default for a new translation model whose learning rate decays to zero.
    """
    if flags["task"] != "reorder_translation":
        return False
    if overrides.checkpoint_metric != "auto":
        return overrides.checkpoint_metric == "last"
    return (
        flags.get("lr-scheduler") == "polynomial_decay"
        and flags["total-num-update"] == flags.get("max-update")
        and not flags.keys() & _BEST_CHECKPOINT_FLAGS
    )


def build_training_flags(
    user_flags: Mapping[str, Any],
    updates: int | None,
    processes: int,
    corpus: CorpusSize,
    gpu: bool,
) -> TrainingFlags:
    """Merge `user_flags` with the defaults for `corpus` and the device, and derive the schedule.

    `updates=None` selects the default training length. Raises `InputError` for a flag that is
    reserved or invalid.
    """
    for flag in user_flags.keys() & _RESERVED_FLAGS.keys():
        raise InputError(f"{flag} cannot be a training setting: {_RESERVED_FLAGS[flag]} sets it")
    if user_flags.get("store-ema"):
        raise InputError("store-ema has no effect: a system holds the weights, not their average")
    for flag in user_flags.keys() & {*_BATCH_SIZE_FLAGS, "update-freq", "max-epoch"}:
        if type(user_flags[flag]) is not int or user_flags[flag] < 1:
            raise InputError(f"{flag} must be a positive integer, not {user_flags[flag]!r}")
    defaults = get_training_defaults(corpus, gpu, user_flags.get("arch"))
    architecture = defaults.architecture
    if architecture == "reorder_pairs":
        raise InputError(
            "reorder_pairs is the model of the system `learned`; add that to `systems` instead"
        )
    recipe = get_recipe_flags(architecture)
    for flag in user_flags.keys() & recipe.keys():
        if user_flags[flag] is False:
            raise InputError(f"{flag} is part of {architecture}, and cannot be disabled")
    table_flags: TrainingFlags = {"max-tokens": defaults.max_tokens, "dropout": defaults.dropout}
    flags = {name: value for name, value in table_flags.items() if value is not None}
    flags = {**flags, **defaults.flags, "arch": architecture, **user_flags}
    effective_flags = recipe | flags
    if not (
        {"optimizer", "lr"} <= effective_flags.keys() and effective_flags.keys() & _BATCH_SIZE_FLAGS
    ):
        hint = format_suggestion(
            str(architecture), sorted(ARCHITECTURES.keys() - {"reorder_pairs"})
        )
        raise InputError(
            f"{architecture} is not an architecture with a recipe ({hint}).\n"
            "For a built-in fairseq architecture, also set optimizer, lr and max-tokens."
        )

    batch_subwords, update_frequency = (
        _estimate_batch_subwords(effective_flags, corpus),
        get_update_frequency(effective_flags),
    )
    if updates is None and "max-epoch" not in user_flags:
        # Accumulating gradients changes the number of updates, not the amount of text.
        batch_count = get_default_max_updates(corpus, batch_subwords, defaults.epochs, gpu)
        updates = math.ceil(batch_count / update_frequency)
    if updates is not None:
        flags["max-update"] = updates
    updates = _count_updates(effective_flags | flags, corpus)
    if (
        updates == flags.get("max-update")
        and effective_flags.get("lr-scheduler") == "inverse_sqrt"
        and "lr-scheduler" not in user_flags
    ):
        # When the number of updates is known, linear decay to zero outperforms inverse_sqrt.
        flags["lr-scheduler"] = "polynomial_decay"
    if flags.get("lr-scheduler") == "polynomial_decay":
        flags.setdefault("total-num-update", updates)
    if "warmup-updates" in effective_flags and not user_flags.keys() & {
        "warmup-updates",
        "lr-scheduler",
    }:
        flags["warmup-updates"] = min(effective_flags["warmup-updates"], max(updates // 5, 1))
    epochs = updates * update_frequency * batch_subwords / max(corpus.subwords, 1)
    if effective_flags["optimizer"] == "muon":
        flags.setdefault("weight-decay", get_default_weight_decay(updates, epochs))
    if architecture == "reorder_muon" and is_overfitting_expected(corpus, epochs):
        flags.setdefault("dropout", _OVERFIT_DROPOUT)
    for flag in _BATCH_SIZE_FLAGS:  # Keep the global batch size independent of `processes`.
        if processes > 1 and isinstance(effective_flags.get(flag), int):
            flags[flag] = max(effective_flags[flag] // processes, 1)
    return _build_checkpoint_flags(updates, effective_flags) | flags


def get_recipe_flags(architecture: str) -> TrainingFlags:
    """Return the default training flags of `architecture`; empty for a fairseq architecture."""
    recipe = ARCHITECTURES[architecture].recipe if architecture in ARCHITECTURES else {}
    return {name.replace("_", "-"): value for name, value in recipe.items()}


def get_update_frequency(flags: Mapping[str, Any]) -> int:
    """Return the number of batches whose gradients make one update."""
    return int(flags.get("update-freq", 1))


def format_arguments(flags: Mapping[str, Any]) -> list[str]:
    """Convert `flags` to command-line arguments, omitting those whose value is False."""
    return [
        f"--{name}" if value is True else f"--{name}={value}"
        for name, value in flags.items()
        if value is not False
    ]


def check_flags(flags: Mapping[str, Any]) -> None:
    """Raise `InputError` if the parser of fairseq-train rejects `flags`."""
    from fairseq_reorder.plugins.options.train_parser import find_unknown_training_flags

    unknown_flags, valid_flags = find_unknown_training_flags(["data", *format_arguments(flags)])
    for flag in unknown_flags:
        name = flag[2:].partition("=")[0]
        hint = format_suggestion(name, [option[2:] for option in valid_flags])
        hint = hint if hint.endswith("?") else "see `fairseq-train --help`"
        raise InputError(f"fairseq-train has no setting {name!r} for this model; {hint}")


def _count_updates(flags: Mapping[str, Any], corpus: CorpusSize, processes: int = 1) -> int:
    """Estimate the updates until `max-update` or `max-epoch`, whichever comes first."""
    limits = [flags["max-update"]] if "max-update" in flags else []
    if "max-epoch" in flags:
        subwords = _estimate_batch_subwords(flags, corpus) * get_update_frequency(flags) * processes
        limits.append(flags["max-epoch"] * corpus.subwords // subwords + 1)
    return int(min(limits))


def _estimate_batch_subwords(flags: Mapping[str, Any], corpus: CorpusSize) -> int:
    tokens, sentences = flags.get("max-tokens"), flags.get("batch-size")
    sizes = [tokens] if isinstance(tokens, int) else []
    if isinstance(sentences, int):
        sizes.append(sentences * corpus.subwords // max(corpus.pairs, 1))
    return max(min(sizes, default=1), 1)


def _build_checkpoint_flags(updates: int, flags: Mapping[str, Any]) -> TrainingFlags:
    """Return the flags for checkpointing, validation and logging."""
    interval = min(max(updates // _VALIDATION_COUNT, 1), _MAX_SAVE_INTERVAL)
    if interval > _LOG_INTERVAL:
        interval -= interval % _LOG_INTERVAL
    validates_each_epoch = (
        flags.get("lr-scheduler") == "reduce_lr_on_plateau"
    )  # It reads each epoch's loss.
    return {
        "save-interval-updates": interval,
        "keep-interval-updates": 1,
        "save-interval": _DISABLED_INTERVAL,
        "validate-interval": 1 if validates_each_epoch else _DISABLED_INTERVAL,
        "validate-interval-updates": interval,
        "no-epoch-checkpoints": True,
        "log-format": "json",
        "log-interval": min(interval, _LOG_INTERVAL),
        "num-workers": 0,
    }
