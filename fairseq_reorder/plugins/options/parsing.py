"""Wraps fairseq's argument parser, to validate and normalize the flags of the two tasks."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fairseq import options
from fairseq.tasks import TASK_REGISTRY

from fairseq_reorder.data.manifest import read_manifest
from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.datasets.upstream_corpus import is_upstream_dataset
from fairseq_reorder.plugins.options.table import SUPPORTED_VALUES, Command
from fairseq_reorder.plugins.options.upstream import (
    normalize_upstream_flags,
    validate_upstream_flags,
)
from fairseq_reorder.plugins.options.validation import MAXIMIZED_METRICS, validate_flags
from fairseq_reorder.plugins.tasks.generation_task import RAW_TEXT_CONFLICT, PreparedTask
from fairseq_reorder.runtime.device import select_device_type

_HALF_PRECISION_FLAGS = ("fp16", "memory-efficient-fp16", "amp")
_BFLOAT16_FLAGS = ("bf16", "memory-efficient-bf16")
# The first of these flags that a parser defines identifies its command.
_COMMAND_MARKERS: dict[str, Command] = {
    "--max-epoch": "train",
    "--buffer-size": "interactive",
    "--beam": "generate",
    "--path": "validate",
}


def is_prepared_task(name: str | None) -> bool:
    """Return whether `name` is the registered name of one of this package's tasks."""
    return issubclass(TASK_REGISTRY.get(name, object), PreparedTask)


def install_flag_validation() -> None:
    """Patch `parse_args_and_arch`. Command lines for other tasks are parsed as before."""
    original = options.parse_args_and_arch

    def parse_and_validate(
        parser: ArgumentParser, input_args: Sequence[str] | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        common_args, _ = parser.parse_known_args(input_args)
        command = _get_command(parser)
        if not (command and is_prepared_task(common_args.task)) or kwargs.get("suppress_defaults"):
            return original(parser, input_args, *args, **kwargs)
        arguments = sys.argv[1:] if input_args is None else input_args
        _validate_before_parsing(command, common_args)
        result = original(parser, input_args, *args, **kwargs)
        parsed = result[0] if isinstance(result, tuple) else result
        flags = _get_user_flags(parser, parsed, arguments)
        if command != "train":
            _reject_model_flags(command, parser, flags)
        is_upstream = is_upstream_dataset(parsed.data)
        (validate_upstream_flags if is_upstream else validate_flags)(command, parsed, flags)
        parsed.tpu = False  # fairseq sets it for --bf16.
        if command == "train":
            _normalize_training_flags(parsed, flags)
        if command == "generate":
            _normalize_generation_flags(parsed)
        if is_upstream:
            normalize_upstream_flags(parsed, flags)
        else:
            _normalize_text_flags(command, parsed, flags)
        return result

    options.parse_args_and_arch = parse_and_validate


def _get_command(parser: ArgumentParser) -> Command | None:
    actions = parser._option_string_actions
    return next((command for flag, command in _COMMAND_MARKERS.items() if flag in actions), None)


def _validate_before_parsing(command: Command, args: Namespace) -> None:
    """Raise `InputError` for the flags on which fairseq's parser fails with a traceback."""
    if command == "train" and not args.arch:
        raise InputError("fairseq-train requires --arch, such as --arch reorder_muon")
    if args.profile and command == "train" and select_device_type() == "cpu":
        raise InputError("--profile requires a GPU")
    uses_bfloat16 = args.bf16 or args.memory_efficient_bf16
    if (args.fp16 or args.memory_efficient_fp16) and (uses_bfloat16 or args.tpu):
        raise InputError(f"--fp16 cannot be combined with --{'bf16' if uses_bfloat16 else 'tpu'}")


def _get_user_flags(
    parser: ArgumentParser, args: Namespace, arguments: Sequence[str]
) -> dict[str, Any]:
    """Return the value of each flag in `arguments` by long name, omitting default values."""
    flags = {}
    for argument in arguments:
        if action := parser._option_string_actions.get(argument.partition("=")[0]):
            flag = next(name[2:] for name in action.option_strings if name.startswith("--"))
            value = getattr(args, action.dest)
            if action.nargs == 0 or value != action.default or flag in SUPPORTED_VALUES:
                flags[flag] = value
    return flags


def _reject_model_flags(command: Command, parser: ArgumentParser, flags: Mapping[str, Any]) -> None:
    """Reject model flags such as --dropout, which fairseq-generate accepts and ignores."""
    for group in parser._action_groups:
        if group.title == "Model-specific configuration":
            for action in group._group_actions:
                if (flag := action.option_strings[0][2:]) in flags:
                    raise InputError(
                        f"--{flag} has no effect in fairseq-{command}; use --model-overrides"
                    )


def _normalize_training_flags(args: Namespace, flags: Mapping[str, Any]) -> None:
    """Map fairseq's precision flags to --precision, and disable its optimizer wrappers."""
    for flag in (*_HALF_PRECISION_FLAGS, *_BFLOAT16_FLAGS):
        if flag in flags:
            if args.precision == "float32" or (
                args.precision == "float16" and flag in _BFLOAT16_FLAGS
            ):
                raise InputError(f"--{flag} cannot be combined with --precision {args.precision}")
            if flag in _BFLOAT16_FLAGS:
                args.precision = "bfloat16"
        setattr(args, flag.replace("-", "_"), False)
    if args.cpu and "distributed-world-size" not in flags and not args.distributed_init_method:
        args.distributed_world_size = 1  # The default is the number of GPUs.
    if args.lr_scheduler == "polynomial_decay":
        args.total_num_update = args.total_num_update or args.max_update
    if args.criterion == "adaptive_loss" and "ddp-backend" not in flags:
        args.ddp_backend = "legacy_ddp"  # The criterion requires it, even on one device.
    if args.best_checkpoint_metric in MAXIMIZED_METRICS:
        args.maximize_best_checkpoint_metric = True


def _configure_tokenizer(args: Namespace) -> None:
    if not args.tokenizer:
        return
    settings = read_manifest(args.data).settings
    if not settings.tokenized:
        raise InputError(f"--tokenizer {RAW_TEXT_CONFLICT}")
    # The Moses tokenizer requires both, and the task takes them from the dataset.
    args.source_lang = args.source_lang or settings.source
    args.target_lang = args.target_lang or settings.target


def _normalize_generation_flags(args: Namespace) -> None:
    if args.num_shards > 1:  # fairseq-generate shards its input by these two instead.
        args.distributed_world_size, args.distributed_rank = args.num_shards, args.shard_id
    if args.lm_path and not Path(args.data, "dict.txt").is_file():
        raise InputError(
            f"--lm-path requires the language model's dictionary at {args.data}/dict.txt,\n"
            "as a copy of the target dictionary in that directory"
        )
    if args.sacrebleu:
        if args.scoring not in ("bleu", "sacrebleu"):
            raise InputError(f"--sacrebleu cannot be combined with --scoring {args.scoring}")
        args.scoring = "sacrebleu"


def _normalize_text_flags(command: Command, args: Namespace, flags: Mapping[str, Any]) -> None:
    """Adapt the tokenizers of input and scoring to a prepared dataset."""
    if command in ("generate", "interactive"):
        _configure_tokenizer(args)
    if command != "generate":
        return
    splits_at_spaces = args.scoring == "bleu" and args.post_process
    if args.task == "reorder_translation" and (
        splits_at_spaces or args.scoring in ("sacrebleu", "wer")
    ):
        _select_scoring_tokenizer(args, flags)


def _select_scoring_tokenizer(args: Namespace, flags: Mapping[str, Any]) -> None:
    """Score raw text with the tokenizer of its language; the defaults need spaces between words."""
    from fairseq_reorder.evaluation.translation_scores import TranslationScorer

    manifest = read_manifest(args.data)
    settings = manifest.settings
    if settings.tokenized or {"sacrebleu-tokenizer", "wer-tokenizer"} & flags.keys():
        return
    scorer = TranslationScorer(manifest.target_language, segmentation=settings.segmentation)
    if (name := scorer.tokenizer_name) != "13a":
        args.scoring = "sacrebleu" if args.scoring == "bleu" else args.scoring
        args.sacrebleu_tokenizer = args.wer_tokenizer = name
