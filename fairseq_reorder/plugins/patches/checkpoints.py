"""Loads checkpoints without executing code from them, and writes them atomically."""

import argparse
import ast
import io
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from fairseq_reorder.errors import FormatError, InputError, ReorderError
from fairseq_reorder.plugins.patches.stored_parser import mark_untrusted_parser
from fairseq_reorder.text.reader import StrPath
from fairseq_reorder.text.writer import atomic_write

_LITERAL_NODES = (ast.Expression, ast.Constant, ast.Tuple, ast.List, ast.Dict, ast.Load)
_ARITHMETIC_NODES = (ast.BinOp, ast.UnaryOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.USub)


def read_checkpoint(path: str) -> dict[str, Any]:
    """Load the checkpoint at `path` with `weights_only=True`.

    Tensors are memory-mapped. Raises `InputError` if the file does not exist, and `FormatError` if
    it is not a fairseq checkpoint.
    """
    with _handle_load_errors(path):
        return dict(torch.load(path, map_location="cpu", mmap=True, weights_only=True))


def write_checkpoint(state: dict[str, Any], path: StrPath) -> None:
    """Write `state` to `path` atomically."""
    # Serialize to a buffer, because torch reports a full disk as an internal error.
    torch.save(state, buffer := io.BytesIO())
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(buffer.getbuffer())


def patch_checkpoint_io() -> None:
    """Patch fairseq to load checkpoints safely, and to write and copy them atomically."""
    from fairseq import checkpoint_utils
    from fairseq.file_io import PathManager

    original_load = checkpoint_utils.load_checkpoint_to_cpu

    def load_checkpoint(
        path: str, arg_overrides: dict[str, Any] | None = None, *args: Any, **kwargs: Any
    ) -> dict[str, Any]:
        with _handle_load_errors(path):
            state: dict[str, Any] = original_load(path, arg_overrides, *args, **kwargs)
            mark_untrusted_parser(state, arg_overrides)
            return state

    def copy_file(src_path: str, dst_path: str, overwrite: bool = False) -> bool:
        with atomic_write(dst_path) as temporary_path:
            shutil.copyfile(src_path, temporary_path)
        return True

    checkpoint_utils.load_checkpoint_to_cpu = load_checkpoint
    # fairseq retries a failed save by appending to the partial file, and its copy is not atomic.
    checkpoint_utils.torch_persistent_save = lambda state, path, **_: write_checkpoint(state, path)
    PathManager.copy = staticmethod(copy_file)
    _allow_checkpoint_types()
    # fairseq passes some options to `eval`, and those options may come from a checkpoint.
    for name, module in list(sys.modules.items()):
        if name.startswith("fairseq."):
            vars(module)["eval"] = _evaluate_constants


@contextmanager
def _handle_load_errors(path: str) -> Iterator[None]:
    _allow_checkpoint_types()
    if not os.path.isfile(path):
        raise InputError(f"cannot read {path}: No such file or directory")
    try:
        yield
    except ReorderError, PermissionError, MemoryError:
        raise
    except Exception as error:  # A corrupt file can make the unpickler raise anything.
        raise FormatError(f"{path} is not a fairseq checkpoint, or is corrupt") from error


def _allow_checkpoint_types() -> None:
    """Allowlist the types that fairseq's checkpoints need under `weights_only=True`."""
    array_types = [np.ndarray, np.dtype, np.empty(0).__reduce__()[0], np.int64(0).__reduce__()[0]]
    dtype_classes = [
        type(np.dtype(name)) for name in ("bool", "int32", "int64", "float32", "float64")
    ]
    torch.serialization.add_safe_globals([argparse.Namespace, *array_types, *dtype_classes])  # type: ignore[list-item]


def _evaluate_constants(expression: str) -> Any:
    """Evaluate `expression`. Raises `InputError` unless it has only literals and arithmetic."""
    tree = ast.parse(expression.strip(), mode="eval")
    if not all(isinstance(node, _LITERAL_NODES + _ARITHMETIC_NODES) for node in ast.walk(tree)):
        raise InputError(f"an option contains code, not a literal: {expression[:80]!r}")
    return eval(compile(tree, "<option>", "eval"))
