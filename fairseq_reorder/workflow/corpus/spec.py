"""Describes one corpus: its files, and the keys that override format detection."""

import os
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, StrictInt, model_validator

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.formats.detection import COMPRESSION_EXTENSIONS
from fairseq_reorder.text.formats.options import CorpusFormat
from fairseq_reorder.text.reader import StrPath

_MARKUP_EXTENSIONS = ("", ".xml", ".sgm", ".XML", ".SGM")


class CorpusSpec(BaseModel):
    """A corpus file or path prefix in `path`, or one file per language. A string is a `path`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    path: str | None = None
    source: str | None = None
    target: str | None = None
    format: CorpusFormat | None = None
    columns: tuple[StrictInt | str, StrictInt | str] | None = None
    header: bool | None = None
    quoted: bool | None = None
    languages: tuple[str, str] | None = None
    translator: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _convert_path(cls, value: Any) -> Any:
        return {"path": os.fspath(value)} if isinstance(value, str | os.PathLike) else value

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        keys = self.model_dump(exclude_none=True).keys()
        if keys != {"source", "target"} and (not self.path or keys & {"source", "target"}):
            raise ValueError("a corpus needs either `path`, or only `source` and `target`")
        return self

    def resolve_paths(self, base_directory: Path) -> Self:
        """Return a copy whose paths have `~` expanded and are joined to `base_directory`."""
        paths = self.model_dump(include={"path", "source", "target"}, exclude_none=True)
        return self.model_copy(
            update={
                key: str(base_directory / os.path.expanduser(path)) for key, path in paths.items()
            }
        )

    def is_prefix(self, source: str, target: str) -> bool:
        """Return whether `path` is the prefix of two plain files, which need no conversion."""
        return (
            self.path is not None
            and self.model_dump(exclude_none=True).keys() == {"path"}
            and all(find_suffixed_file(self.path, suffix) for suffix in (source, target))
        )

    def find_files(self, source: str, target: str) -> list[str]:
        """Return the corpus file, or the source and target files. Raises `InputError` if absent."""
        if self.path is None:
            paths = [str(self.source), str(self.target)]
            for path in paths:
                if not os.path.isfile(path):
                    raise InputError(f"cannot find the file {path}")
            return paths
        if os.path.isfile(self.path) and not self.is_prefix(source, target):
            return [self.path]
        return [self._find_language_file(suffix) for suffix in self.languages or (source, target)]

    def _find_language_file(self, suffix: str) -> str:
        for extension in _MARKUP_EXTENSIONS:
            if path := find_suffixed_file(str(self.path), suffix + extension):
                return path
        raise InputError(
            f"cannot find {self.path}.{suffix}, plain or compressed, or a corpus file {self.path}"
        )


def find_suffixed_file(prefix: StrPath, suffix: str) -> str | None:
    """Return the path of the plain or compressed file `prefix`.`suffix`, or None."""
    candidates = (f"{prefix}.{suffix}{extension}" for extension in COMPRESSION_EXTENSIONS)
    return next(filter(os.path.isfile, candidates), None)
