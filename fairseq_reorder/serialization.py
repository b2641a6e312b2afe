"""Versioned model files in safetensors format, which cannot contain code, and versioned JSON."""

import hashlib
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from fairseq_reorder.errors import FormatError, InputError
from fairseq_reorder.text.reader import StrPath, get_display_name, read_lines
from fairseq_reorder.text.writer import atomic_write

if TYPE_CHECKING:
    from pydantic import BaseModel

_HEADER_KEY = "fairseq-reorder"
_DIGEST_KEY = "sha256"


class Archive(NamedTuple):
    """The contents of a model file."""

    version: int
    metadata: dict[str, Any]
    arrays: dict[str, np.ndarray]


def save_archive(
    path: StrPath,
    kind: str,
    version: int,
    metadata: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
) -> None:
    """Write `arrays` and the JSON-serializable `metadata` atomically, with a SHA-256 digest."""
    header = {"kind": kind, "version": version, "metadata": metadata}
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    header[_DIGEST_KEY] = _compute_digest(header, contiguous)
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(
            safetensors.numpy.save(contiguous, {_HEADER_KEY: json.dumps(header)})
        )


def load_archive(path: StrPath, kind: str, max_version: int) -> Archive:
    """Load the model file at `path` and verify its digest.

    Raises `InputError` if it is missing, and `FormatError` if it is corrupt, is not of type `kind`,
    or has a version above `max_version`.
    """
    try:
        with safetensors.safe_open(path, "np") as file:
            header = json.loads((file.metadata() or {})[_HEADER_KEY])
            if header["kind"] != kind:
                raise FormatError(
                    f"{path} contains a model of kind '{header['kind']}', not '{kind}'"
                )
            check_format_version(path, header["version"], max_version)
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
            # Files written before 0.4.0 have no digest.
            digest = header.pop(_DIGEST_KEY, None)
            if digest is not None and digest != _compute_digest(header, arrays):
                raise FormatError(
                    f"{path} is corrupt: its contents do not match its SHA-256 digest. "
                    "Copy it again, or retrain it."
                )
            return Archive(header["version"], header["metadata"], arrays)
    except FileNotFoundError:
        raise InputError(f"cannot read {path}: No such file or directory") from None
    except safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError:
        raise FormatError(f"{path} is not a fairseq-reorder {kind} file, or is corrupt") from None


def _compute_digest(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> str:
    """Hash `header`, and the name, dtype, shape and bytes of each C-contiguous array."""
    digest = hashlib.sha256(json.dumps(header).encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.data)
    return digest.hexdigest()


def check_format_version(path: StrPath, version: int, max_version: int) -> None:
    """Raise `FormatError` if `version` exceeds `max_version`."""
    if version > max_version:
        raise FormatError(
            f"{path} has format version {version}, and this release reads up to {max_version}. "
            "Upgrade fairseq-reorder."
        )


def read_versioned_json[Record: BaseModel](
    path: StrPath, model: type[Record], command_name: str
) -> Record:
    """Parse the JSON file at `path` as an instance of `model`, or raise `FormatError`.

    The first field of `model` identifies the format, and its default `version` is the newest
    supported one. `command_name` is the command that writes the file, for the error message.
    """
    name, field = next(iter(model.model_fields.items()))
    try:
        stored = json.loads("\n".join(read_lines(path)))
        if stored[name] == field.default:
            check_format_version(path, stored["version"], model.model_fields["version"].default)
        return model.model_validate(stored)
    except ValueError, KeyError, TypeError, RecursionError:
        raise FormatError(
            f"{get_display_name(path)} was not written by `{command_name}`, or is corrupt"
        ) from None
