"""Converts the exceptions with which fairseq's constructors reject their flags."""

from collections.abc import Iterator
from contextlib import contextmanager

from omegaconf.errors import MissingMandatoryValue

from fairseq_reorder.errors import InputError

_FLAG_ERRORS = (ValueError, TypeError, AssertionError, ZeroDivisionError, MissingMandatoryValue)


@contextmanager
def report_as_flag_error() -> Iterator[None]:
    """Re-raise a rejected flag as `InputError`, which the commands print without a traceback."""
    try:
        yield
    except Exception as error:
        if not (isinstance(error, _FLAG_ERRORS) or type(error) is Exception):
            raise
        cause = str(error).partition("\n")[0] or "an assertion failed"
        raise InputError(f"fairseq rejects these flags: {cause}") from error
