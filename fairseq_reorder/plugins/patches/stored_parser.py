"""Prevents a checkpoint from selecting the parser that receives the user's text.

`from_pretrained` and fairseq-validate build their task from the checkpoint's configuration, where
`preorderer_parser` may be any URL or model directory.
"""

from collections.abc import Mapping
from typing import Any

from fairseq_reorder.errors import InputError
from fairseq_reorder.syntax.parsers.protocol import is_trusted_parser

_OPTION = "preorderer_parser"
_UNTRUSTED_PREFIX = "untrusted:"  # No parser name starts with it.


def mark_untrusted_parser(state: dict[str, Any], overrides: Mapping[str, Any] | None) -> None:
    """Disable the parser in the checkpoint `state`, unless it is trusted or named in `overrides`.

    The error is deferred to `validate_parser_trust`, since most uses of a checkpoint never parse.
    """
    overrides = overrides or {}
    user_parsers = [
        group.get(_OPTION)
        for group in (overrides, overrides.get("task"))
        if isinstance(group, Mapping)
    ]
    # fairseq reads the legacy `args` in preference to `cfg`.
    for task_args in (state.get("args"), getattr(state.get("cfg"), "task", None)):
        if (value := getattr(task_args, _OPTION, None)) is not None:
            parser = str(value)
            is_allowed = parser in user_parsers or is_trusted_parser(parser)
            # The assignment also replaces an OmegaConf interpolation with the checked value.
            setattr(task_args, _OPTION, parser if is_allowed else _UNTRUSTED_PREFIX + parser)


def validate_parser_trust(parser: str) -> None:
    """Raise `InputError` if `mark_untrusted_parser` disabled `parser`."""
    if parser.startswith(_UNTRUSTED_PREFIX):
        raise InputError(
            "the checkpoint would pass your text to the parser "
            f"{parser.removeprefix(_UNTRUSTED_PREFIX)!r}.\n"
            "If you trust it, pass it as preorderer_parser to from_pretrained, or pass "
            "--preorderer and --preorderer-parser to fairseq-validate."
        )
