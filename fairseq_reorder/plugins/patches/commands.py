"""Patches the error reporting and the input reading of the fairseq commands."""

import os
import sys
import traceback
from types import TracebackType
from typing import Any

from fairseq_reorder.errors import InputError, ReorderError
from fairseq_reorder.runtime.process import install_exception_hook
from fairseq_reorder.text.reader import read_sentence_batches

_COMMANDS_REQUIRING_PATH = ("fairseq-generate", "fairseq-interactive", "fairseq-validate")


def install_error_handler() -> None:
    """Print user errors without a traceback. This replaces `sys.excepthook`."""
    install_exception_hook(_is_user_error)


def _is_user_error(error: BaseException, trace: TracebackType | None) -> bool:
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(trace)]
    in_command = [name.startswith("fairseq_cli.") for name in modules]
    return (
        isinstance(error, ReorderError)
        or (isinstance(error, OSError) and any(in_command))
        or (isinstance(error, RuntimeError) and "--reset-dataloader" in str(error))
        # The commands validate their flags with `assert`.
        or (isinstance(error, AssertionError) and bool(error.args) and any(in_command[-1:]))
    )


def install_path_validation() -> None:
    """Patch `parse_args_and_arch` to raise `InputError` if a command lacks a required `--path`."""
    from fairseq import options

    original = options.parse_args_and_arch

    def parse_with_path(*args: Any, **kwargs: Any) -> Any:
        flags = original(*args, **kwargs)
        command = os.path.basename(sys.argv[0])
        if command in _COMMANDS_REQUIRING_PATH and not getattr(flags, "path", None):
            raise InputError(f"{command} requires --path, the checkpoint to load")
        return flags

    options.parse_args_and_arch = parse_with_path


def patch_interactive_reader() -> None:
    """Replace the reader of fairseq-interactive, if that command is imported.

    The original keeps a byte order mark, and ends a line at a lone carriage return.
    """
    if interactive := sys.modules.get("fairseq_cli.interactive"):
        vars(interactive)["buffered_read"] = read_sentence_batches
