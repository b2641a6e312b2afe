"""Checks the options of a search, from a command line, `--eval-bleu-args` or the hub interface."""

from argparse import Namespace
from collections.abc import Collection
from dataclasses import fields

from fairseq.dataclass.configs import GenerationConfig

from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.fairseq_types import FairseqArgs
from fairseq_reorder.plugins.options.table import UNSUPPORTED_FLAGS

SEARCH_DEFAULTS = {
    field.name: field.default
    for field in fields(GenerationConfig)
    if field.name not in ("_name", "no_seed_provided")
}
_STRATEGIES = ("sampling", "diverse-beam-groups", "diversity-rate", "constraints")
_REQUIRED_STRATEGIES = {
    "sampling-topk": "sampling",
    "sampling-topp": "sampling",
    "diverse-beam-strength": "diverse-beam-groups",
}


def get_search_flags(args: FairseqArgs) -> list[str]:
    """Return the names of the generation flags whose value in `args` is not the default."""
    return [
        name.replace("_", "-")
        for name, default in SEARCH_DEFAULTS.items()
        if getattr(args, name, default) != default
    ]


def get_length_penalty(args: FairseqArgs) -> float:
    """Return the exponent of the length by which a hypothesis's score is divided."""
    return 0 if getattr(args, "unnormalized", False) else getattr(args, "lenpen", 1)


def reject_other_search_flags(args: FairseqArgs, supported: Collection[str], reason: str) -> None:
    """Raise `InputError`, as "--FLAG `reason`", if `args` sets a flag outside `supported`."""
    for flag in get_search_flags(args):
        if flag not in (*supported, "beam", "sacrebleu", "no-beamable-mm"):
            raise InputError(f"--{flag} {reason}")


def validate_search_options(args: FairseqArgs) -> None:
    """Raise `InputError` for generation options that fairseq would ignore or fail on."""
    flags = get_search_flags(args)
    options = Namespace(
        **{key: getattr(args, key, default) for key, default in SEARCH_DEFAULTS.items()}
    )
    for flag in flags:
        if flag in UNSUPPORTED_FLAGS:
            raise InputError(f"--{flag} is not supported: {UNSUPPORTED_FLAGS[flag]}")
        if flag in _REQUIRED_STRATEGIES and _REQUIRED_STRATEGIES[flag] not in flags:
            raise InputError(f"--{flag} requires --{_REQUIRED_STRATEGIES[flag]}")
    strategy, *other_strategies = [flag for flag in flags if flag in _STRATEGIES] or [""]
    if other_strategies:
        raise InputError(f"--{strategy} cannot be combined with --{other_strategies[0]}")
    for flag in {"beam", "temperature", "diverse-beam-groups", "sampling-topk"} & set(flags):
        if (value := getattr(options, flag.replace("-", "_"))) <= 0:
            raise InputError(f"--{flag} must be positive, not {value}")
    if options.beam % options.diverse_beam_groups:
        raise InputError(
            f"--beam ({options.beam}) must be a multiple of "
            f"--diverse-beam-groups ({options.diverse_beam_groups})"
        )
    max_length = int(options.max_len_a + options.max_len_b)
    if options.min_len > max_length:
        raise InputError(
            f"--min-len ({options.min_len}) must not exceed --max-len-a plus --max-len-b "
            f"({max_length}), the limit for the shortest input"
        )
    if options.no_repeat_ngram_size == 1:
        raise InputError("fairseq ignores --no-repeat-ngram-size 1; it must be at least 2")
    if options.unnormalized and "lenpen" in flags:
        raise InputError("--lenpen has no effect with --unnormalized")
    if options.score_reference:
        supported = "score-reference", "print-alignment", "retain-dropout"
        reject_other_search_flags(args, supported, "has no effect with --score-reference")
