"""Validates training flags with the parser of fairseq-train, without training."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any, NoReturn

from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins import registry  # noqa: F401
from fairseq_reorder.plugins.options.errors import report_as_flag_error

# isort: split
from fairseq import models, optim, options
from fairseq.data import Dictionary
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.optim import lr_scheduler

_PATH_FLAGS = ("encoder_embed_path", "decoder_embed_path")


def find_unknown_training_flags(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the flags in `arguments` that fairseq-train does not define, and all that it defines.

    Raises `InputError` if a defined flag has an invalid value.
    """

    def raise_input_error(message: str) -> NoReturn:
        raise InputError(message.partition(" (choose from")[0])

    parser: Any = options.get_training_parser()
    parser.error, parser.allow_abbrev = raise_input_error, False
    args, remaining_arguments = options.parse_args_and_arch(
        parser, list(arguments), parse_known=True
    )
    unknown = [argument for argument in remaining_arguments if argument.startswith("--")]
    if not unknown:
        _build_components(args)
    return unknown, _list_long_flags(parser)


def _build_components(args: Namespace) -> None:
    """Build the model, optimizer and scheduler on an empty dictionary, to run their checks."""
    if args.criterion == "adaptive_loss" or any(getattr(args, name, None) for name in _PATH_FLAGS):
        return  # These need the real dictionary.
    cfg = convert_namespace_to_omegaconf(args)
    dictionary = Dictionary()
    task = Namespace(source_dictionary=dictionary, target_dictionary=dictionary)
    with report_as_flag_error():
        model = models.build_model(cfg.model, task)
        optimizer = optim.build_optimizer(cfg.optimizer, list(model.parameters()))
        lr_scheduler.build_lr_scheduler(cfg.lr_scheduler, optimizer).step_update(0)


def _list_long_flags(parser: ArgumentParser) -> list[str]:
    return [flag for flag in parser._option_string_actions if flag.startswith("--")]
