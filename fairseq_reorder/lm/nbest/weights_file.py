"""Reads and writes rescoring weights as versioned JSON."""

from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, FiniteFloat

from fairseq_reorder.serialization import read_versioned_json
from fairseq_reorder.text.reader import StrPath
from fairseq_reorder.text.writer import open_output


class _Weights(BaseModel):
    kind: Literal["rescoring weights"] = "rescoring weights"
    version: int = 1
    weights: dict[str, FiniteFloat]


def save_weights(path: StrPath, weights: Mapping[str, float]) -> None:
    """Write `weights`, a mapping from feature name to weight, to `path`."""
    with open_output(path) as file:
        file.write_lines([_Weights(weights=dict(weights)).model_dump_json(indent=2)])


def load_weights(path: StrPath) -> dict[str, float]:
    """Read the weights file at `path`. Raises `FormatError` if it is invalid or too new."""
    return read_versioned_json(path, _Weights, "lm rescore --save-weights").weights
