"""Exceptions for user errors. Each message has one or two lines."""

import shlex
import sys


class ReorderError(Exception):
    """Base class of the errors that commands print without a traceback."""


class InputError(ReorderError):
    """A file or argument is malformed, or is inconsistent with another input."""


class FormatError(ReorderError):
    """A stored dataset or model has the wrong type, is corrupt, or is from a newer release."""


class MissingExtraError(ReorderError):
    """`feature` requires the optional dependencies in `extra`, which are not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(feature, extra)

    def __str__(self) -> str:
        from importlib.metadata import requires

        feature, extra = self.args
        # Naming the packages works with any installation method and from any directory.
        packages = [
            requirement.partition(";")[0]
            for requirement in requires("fairseq-reorder") or ()
            if requirement.endswith(f'extra == "{extra}"')
        ]
        command = shlex.join([sys.executable, "-m", "pip", "install", *packages])
        return f"{feature} needs the extra fairseq-reorder[{extra}]. Run: {command}"
