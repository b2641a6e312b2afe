"""The table of preorderer kinds: how each is detected, loaded and stored in a system directory.

Importing this module loads neither torch nor fairseq.
"""

import os
import zipfile
from abc import ABC, abstractmethod

from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.patches.imports import import_fairseq_quietly
from fairseq_reorder.preorder.protocol import Preorderer
from fairseq_reorder.syntax.parsers.protocol import DEFAULT_PARSER


class PreordererKind(ABC):
    """A file format that stores a preorderer. Register an instance in `PREORDERER_KINDS`."""

    file_name: str  # The name of the preorderer's file in a system directory.
    is_pair_scorer = False  # If true, `load` returns a `LearnedPreorderer`.
    uses_parser = False
    uses_torch = False  # If true, `Translator` applies its thread count to torch while it runs.
    writes_streams = False  # If true, a system runs the file as a sequence-to-sequence model.

    def list_builtin_names(self) -> list[str]:
        """Return the names that `load` accepts in place of a path."""
        return []

    @abstractmethod
    def matches_file(self, path: str) -> bool:
        """Return whether the existing file at `path` has this format."""

    @abstractmethod
    def load(self, path: str, parser: str, threads: int | None) -> Preorderer:
        """Load the preorderer at `path`. If `threads` is None, it may use all cores."""


class RuleFileKind(PreordererKind):
    """A file of Tsurgeon rules, or a built-in rule set."""

    file_name = "rules.tsurgeon"
    uses_parser = True

    def list_builtin_names(self) -> list[str]:
        """Return the names of the built-in rule sets."""
        from fairseq_reorder.syntax.rule_sets import list_builtin_rule_sets

        return list(list_builtin_rule_sets())

    def matches_file(self, path: str) -> bool:
        """Accept every file, so that the rule parser reports the location of a syntax error."""
        return True

    def load(self, path: str, parser: str, threads: int | None) -> Preorderer:
        """Load the rules at `path`, to be applied to the trees from `parser`."""
        from fairseq_reorder.syntax.preorderer import RulePreorderer

        return RulePreorderer.load(path, parser=parser, workers=threads)


class LearnedModelKind(PreordererKind):
    """A model file from `preorder train`."""

    file_name = "preorderer.model"
    is_pair_scorer = True

    def matches_file(self, path: str) -> bool:
        """Detect safetensors by the four high bytes of its 64-bit header length, which are zero."""
        with open(path, "rb") as file:
            return file.read(8)[4:] == bytes(4)

    def load(self, path: str, parser: str, threads: int | None) -> Preorderer:
        """Load the learned preorderer at `path`."""
        from fairseq_reorder.preorder.learned import LearnedPreorderer

        return LearnedPreorderer.load(path, threads)


class CheckpointKind(PreordererKind):
    """A checkpoint from `fairseq-train --task preordering`."""

    file_name = "stage1.pt"
    is_pair_scorer = True
    uses_torch = True
    writes_streams = True

    def matches_file(self, path: str) -> bool:
        """Detect the zip archive that `torch.save` writes."""
        return zipfile.is_zipfile(path)

    def load(self, path: str, parser: str, threads: int | None) -> Preorderer:
        """Load a `reorder_pairs` checkpoint, the only architecture that predicts permutations."""
        import_fairseq_quietly()
        from fairseq_reorder.plugins.models.pair_scorer import load_checkpoint_preorderer

        return load_checkpoint_preorderer(path)


# `system.json` stores the keys. Detection tries the last row first, so the first is the fallback.
PREORDERER_KINDS: dict[str, PreordererKind] = {
    "rules": RuleFileKind(),
    "learned": LearnedModelKind(),
    "sequence": CheckpointKind(),
}


def detect_preorderer_kind(name: str) -> str:
    """Return the key in `PREORDERER_KINDS` for `name`, a path or the name of a built-in rule set.

    Raises `InputError` if `name` is neither.
    """
    builtin_keys = {
        builtin_name: key
        for key, kind in PREORDERER_KINDS.items()
        for builtin_name in kind.list_builtin_names()
    }
    if name in builtin_keys:
        return builtin_keys[name]
    if not os.path.isfile(name):
        raise InputError(f"{name} is neither a file nor a rule set ({', '.join(builtin_keys)})")
    return next(key for key, kind in reversed(PREORDERER_KINDS.items()) if kind.matches_file(name))


def load_preorderer(name: str, parser: str = DEFAULT_PARSER) -> Preorderer:
    """Load a preorderer from `name`, a path or the name of a built-in rule set.

    `parser` applies only to rules. Raises `InputError` if `name` does not exist.
    """
    return PREORDERER_KINDS[detect_preorderer_kind(name)].load(name, parser, None)
