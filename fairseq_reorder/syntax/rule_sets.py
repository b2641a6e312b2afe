"""Locate the built-in rule sets, which are the files in `rules/`."""

import os
from pathlib import Path

from fairseq_reorder.errors import InputError

_RULES_DIRECTORY = Path(__file__).with_name("rules")
_SUFFIX = ".tsurgeon"


def list_builtin_rule_sets() -> list[str]:
    """Return the names of the built-in rule sets, sorted."""
    return sorted(path.stem for path in _RULES_DIRECTORY.glob(f"*{_SUFFIX}"))


def find_rules(name_or_path: str | os.PathLike[str]) -> Path:
    """Return the path of a built-in rule set or a rule file, or raise `InputError`."""
    if name_or_path in list_builtin_rule_sets():
        return _RULES_DIRECTORY / f"{name_or_path}{_SUFFIX}"
    if not os.path.isfile(name_or_path):
        raise InputError(
            f"{os.fspath(name_or_path)} is neither a rule file nor one of the rule sets "
            + ", ".join(list_builtin_rule_sets())
        )
    return Path(name_or_path).absolute()
