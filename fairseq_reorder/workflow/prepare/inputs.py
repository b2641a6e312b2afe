"""Locates the input files of `prepare`, and validates the settings against them."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import NamedTuple

from fairseq_reorder.data.digests import compute_file_digest
from fairseq_reorder.data.settings import GOLD_ORDER, Settings
from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.preorderers import detect_preorderer_kind
from fairseq_reorder.text.reader import StrPath
from fairseq_reorder.workflow.corpus.spec import CorpusSpec, find_suffixed_file

_NAME_PATTERN = re.compile(r"[A-Za-z0-9][\w-]*", re.ASCII)


class SplitFiles(NamedTuple):
    """The input files of one split."""

    source: str
    target: str
    links: str | None
    orders: dict[str, str]  # The paths of user-supplied permutations, by order name.
    corpus_paths: tuple[str, ...] = ()  # The user's files, if the text was converted from them.

    @property
    def paths(self) -> list[str]:
        """The paths of all the files, in the order of the fields."""
        return [self.source, self.target, *filter(None, [self.links]), *self.orders.values()]

    def compute_digests(self) -> dict[str, str]:
        """Return the SHA-256 digest of each file, by path."""
        return {path: compute_file_digest(path) for path in self.corpus_paths or self.paths}


@contextmanager
def open_inputs(
    prefixes: Mapping[str, StrPath], settings: Settings
) -> Iterator[dict[str, SplitFiles]]:
    """Yield the files of each split, like `find_inputs`, but accept corpus files as prefixes too.

    A corpus file is converted to temporary plain files, which exist until the block ends.
    """
    _check_names(settings)
    suffixes = settings.source, settings.target
    specs = {split: CorpusSpec(path=os.fspath(prefix)) for split, prefix in prefixes.items()}
    specs = {split: spec for split, spec in specs.items() if not spec.is_prefix(*suffixes)}
    if not specs:
        yield find_inputs(prefixes, settings)
        return
    from fairseq_reorder.workflow.corpus.conversion import write_plain_corpus

    corpus_paths = {split: spec.find_files(*suffixes) for split, spec in specs.items()}
    if "train" in specs and settings.align_suffix:
        raise InputError(f"--align-suffix requires plain files, not {corpus_paths['train'][0]}")
    languages = settings.source_language or suffixes[0], settings.target_language or suffixes[1]
    with TemporaryDirectory(prefix="fairseq-reorder-") as directory:
        plain_prefixes = {split: os.path.join(directory, split) for split in specs}
        try:
            for split, spec in specs.items():
                if len(corpus_paths[split]) == 1:
                    spec = spec.model_copy(update={"languages": languages})
                write_plain_corpus([spec], *suffixes, plain_prefixes[split])
            inputs = find_inputs({**prefixes, **plain_prefixes}, settings)
            for split, paths in corpus_paths.items():
                inputs[split] = inputs[split]._replace(corpus_paths=tuple(paths))
            yield inputs
        except InputError as error:
            message = str(error)
            for split, prefix in plain_prefixes.items():
                message = message.replace(prefix, os.fspath(prefixes[split]))
            raise InputError(message) from None


def find_inputs(prefixes: Mapping[str, StrPath], settings: Settings) -> dict[str, SplitFiles]:
    """Return the files of each split, given its path prefix in `prefixes`.

    Raises `InputError` if a required file is missing, or a language suffix or order name is
    invalid.
    """
    _check_names(settings)
    suffixes = {}
    for name, value in settings.orders.items():
        if find_suffixed_file(prefixes["train"], value):
            suffixes[name] = value
        else:
            try:
                detect_preorderer_kind(value)
            except InputError as error:
                raise InputError(f"{error}, and there is no {prefixes['train']}.{value}") from None

    def find_alignment_file(split: str) -> str | None:
        find = _require_file if split == "train" else find_suffixed_file
        return find(prefixes[split], settings.align_suffix) if settings.align_suffix else None

    return {
        split: SplitFiles(
            _require_file(prefix, settings.source),
            _require_file(prefix, settings.target),
            find_alignment_file(split),
            {name: _require_file(prefix, suffix) for name, suffix in suffixes.items()},
        )
        for split, prefix in prefixes.items()
    }


def _check_names(settings: Settings) -> None:
    for name in (settings.source, settings.target, *settings.orders):
        if not _NAME_PATTERN.fullmatch(name):
            raise InputError(
                f"invalid language suffix or order name {name!r}; use letters, digits, - or _"
            )
    if settings.source == settings.target:
        raise InputError(f"the source and target languages are both {settings.source}")
    if {settings.source, settings.target} & {"align", "dropped"}:
        raise InputError("the language suffixes 'align' and 'dropped' are reserved")
    if GOLD_ORDER in settings.orders:
        raise InputError(f"the order name {GOLD_ORDER!r} is reserved for the reference permutation")


def _require_file(prefix: StrPath, suffix: str) -> str:
    path = find_suffixed_file(prefix, suffix)
    if path is None:
        raise InputError(f"cannot find {prefix}.{suffix}, plain or compressed")
    return path
