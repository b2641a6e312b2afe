"""Checks parsed flags against `table.py`. Nothing here reads a file or queries a device."""

import json
from argparse import Namespace
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from fairseq.models import ARCH_MODEL_NAME_REGISTRY, MODEL_REGISTRY
from fairseq.registry import REGISTRIES

from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.models.recipes import PAIR_SCORER
from fairseq_reorder.plugins.options import table
from fairseq_reorder.plugins.options.search import SEARCH_DEFAULTS, validate_search_options
from fairseq_reorder.plugins.training.config import validate_training_config

MAXIMIZED_METRICS = ("bleu", "accuracy")
# These are implemented by fairseq-generate itself, not by the generator that --eval-bleu builds.
_COMMAND_OPTIONS = {
    *("nbest", "prefix_size", "score_reference", "constraints", "sacrebleu"),
    *("lm_path", "lm_weight", "retain_dropout", "print_alignment"),
}


def validate_flags(command: table.Command, args: Namespace, flags: Mapping[str, Any]) -> None:
    """Raise `InputError` for a flag that `command` would ignore or fail on.

    `flags` maps the name of each flag that the user set to its value.
    """
    for flag, value in flags.items():
        _validate_support(command, flag)
        _validate_value(flag, value)
    for flag in flags:
        _validate_combination(flag, flags)
    _validate_classes(args, flags)
    if command == "train":
        _validate_training(args, flags)
    if command in ("generate", "interactive"):
        _validate_generation(command, args)
    if "eval-bleu-args" in flags:
        _validate_eval_bleu_args(args.eval_bleu_args)
    if "eval-bleu-detok-args" in flags:
        _parse_json_object("eval-bleu-detok-args", args.eval_bleu_detok_args)


def _validate_support(command: table.Command, flag: str) -> None:
    if flag in table.UNSUPPORTED_FLAGS:
        raise InputError(f"--{flag} is not supported: {table.UNSUPPORTED_FLAGS[flag]}")
    commands = table.READING_COMMANDS.get(flag, (command,))
    if command not in commands:
        names = " and ".join(f"fairseq-{name}" for name in commands)
        raise InputError(f"--{flag} has no effect in fairseq-{command}; it is for {names}")


def _validate_value(flag: str, value: Any) -> None:
    if flag in table.SUPPORTED_VALUES and value not in table.SUPPORTED_VALUES[flag]:
        expected = ", ".join(map(repr, table.SUPPORTED_VALUES[flag]))
        raise InputError(f"--{flag} {value} is not supported; the supported values are {expected}")
    if flag in table.POSITIVE_FLAGS and not _is_positive(value):
        raise InputError(f"--{flag} must be positive, not {value}")
    if flag in table.PROBABILITY_FLAGS and not 0 <= value < 1:
        raise InputError(f"--{flag} must be at least 0 and less than 1, not {value}")
    for setting in (flag, f"{flag} {value}"):
        module = table.REQUIRED_MODULES.get(setting)
        if module and not find_spec(module):
            raise InputError(f"--{setting} requires the module {module}, which is not installed")


def _is_positive(value: Any) -> bool:
    if isinstance(value, str):  # fairseq converts --max-tokens-valid only after parsing.
        return value.isdigit() and int(value) > 0
    return bool(min(value if isinstance(value, list) else [value]) > 0)


def _validate_combination(flag: str, flags: Mapping[str, Any]) -> None:
    required = table.REQUIRED_FLAGS.get(flag)
    if required and required not in flags:
        raise InputError(f"--{flag} requires --{required}")
    for other in table.CONFLICTING_FLAGS.get(flag, "").split():
        if other in flags:
            raise InputError(f"--{flag} cannot be combined with --{other}")


def _validate_classes(args: Namespace, flags: Mapping[str, Any]) -> None:
    for kind, supported in table.SUPPORTED_CLASSES.items():
        flag = "arch" if kind == "model" else kind.replace("_", "-")
        if flag not in flags:
            continue
        name = _get_model_name(args) if kind == "model" else flags[flag]
        registry = MODEL_REGISTRY if kind == "model" else REGISTRIES[kind]["registry"]
        if registry[name].__module__.startswith("fairseq.") and name not in supported:
            raise InputError(
                f"--{flag} {flags[flag]} is not supported with --task {args.task}.\n"
                f"The supported {kind} types are {', '.join(supported)}."
            )


def _get_model_name(args: Namespace) -> str:
    return str(ARCH_MODEL_NAME_REGISTRY.get(args.arch, args.arch))


def _validate_training(args: Namespace, flags: Mapping[str, Any]) -> None:
    validate_training_config(args)  # type: ignore[arg-type]
    if not args.optimizer:
        raise InputError(f"--arch {args.arch} has no recipe, so it requires --optimizer")
    if (args.criterion == "model") != (_get_model_name(args) == PAIR_SCORER):
        raise InputError("--criterion model and --arch reorder_pairs require each other")
    if (args.criterion == "adaptive_loss") != ("adaptive-softmax-cutoff" in flags):
        raise InputError(
            "--criterion adaptive_loss and --adaptive-softmax-cutoff require each other"
        )
    for flag in flags:
        if flag in table.EVAL_BLEU_FLAGS and not args.eval_bleu:
            raise InputError(f"--{flag} has no effect in training without --eval-bleu")
    if args.lr_scheduler == "polynomial_decay" and not (args.total_num_update or args.max_update):
        raise InputError("--lr-scheduler polynomial_decay requires --total-num-update")
    if (
        "decoder-output-dim" in flags
        and args.decoder_output_dim != args.decoder_embed_dim
        and (args.share_all_embeddings or args.share_decoder_input_output_embed)
    ):
        raise InputError("with shared embeddings, --decoder-output-dim must be --decoder-embed-dim")
    if "decoder-freeze-embed" in flags and not (
        args.decoder_embed_path or args.share_all_embeddings
    ):
        raise InputError("--decoder-freeze-embed requires --decoder-embed-path")
    _validate_checkpoint_metric(args)


def _validate_checkpoint_metric(args: Namespace) -> None:
    metric = args.best_checkpoint_metric
    availability = {
        "bleu": ("--eval-bleu", args.eval_bleu),
        "accuracy": ("--report-accuracy", getattr(args, "report_accuracy", False)),
        "ppl": ("a cross-entropy criterion", args.criterion != "model"),
        "nll_loss": ("a label-smoothed criterion", args.criterion.startswith("label_smoothed")),
        "loss": ("", True),
    }
    if args.criterion not in table.SUPPORTED_CLASSES["criterion"]:
        return  # Another plugin's criterion logs its own metrics.
    if metric not in availability:
        raise InputError(
            f"--best-checkpoint-metric must be one of {', '.join(availability)}, not {metric}"
        )
    requirement, is_available = availability[metric]
    if not is_available:
        raise InputError(f"--best-checkpoint-metric {metric} requires {requirement}")
    if args.maximize_best_checkpoint_metric and metric not in MAXIMIZED_METRICS:
        raise InputError(
            f"--maximize-best-checkpoint-metric would select the checkpoint with the worst {metric}"
        )


def _validate_generation(command: table.Command, args: Namespace) -> None:
    validate_search_options(args)
    if not 1 <= args.nbest <= args.beam:
        raise InputError(f"--nbest ({args.nbest}) must be between 1 and --beam ({args.beam})")
    if not 0 <= args.shard_id < args.num_shards:
        raise InputError(
            f"--shard-id ({args.shard_id}) must be between 0 and {args.num_shards - 1}"
        )
    if command == "interactive" and args.print_alignment == "soft":
        raise InputError(
            "fairseq-interactive cannot format --print-alignment soft; use fairseq-generate"
        )


def _validate_eval_bleu_args(text: str) -> None:
    options = _parse_json_object("eval-bleu-args", text)
    for key, value in options.items():
        if key not in SEARCH_DEFAULTS or key in _COMMAND_OPTIONS:
            raise InputError(f"--eval-bleu-args has no search option {key!r}")
        if not isinstance(value, int | float):
            raise InputError(f"{key} in --eval-bleu-args must be a number, not {value!r}")
    validate_search_options(Namespace(**options))


def _parse_json_object(flag: str, text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise InputError(f"--{flag} must be a JSON object, not {text}")
    return value
