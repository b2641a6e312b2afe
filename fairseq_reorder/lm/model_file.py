"""Reads the file of a feed-forward reordering model, without importing torch."""

from typing import NamedTuple

import numpy as np

from fairseq_reorder.errors import FormatError
from fairseq_reorder.lm.settings import ModelSettings
from fairseq_reorder.lm.symbols import SymbolTable
from fairseq_reorder.serialization import load_archive
from fairseq_reorder.text.reader import StrPath

MODEL_KIND, MODEL_VERSION = "reordering model", 1


class StoredModel(NamedTuple):
    """The contents of a model file. The keys of `arrays` are the fields of `Network`."""

    settings: ModelSettings
    symbols: SymbolTable
    arrays: dict[str, np.ndarray]


def read_model_file(path: StrPath) -> StoredModel:
    """Read the model file at `path`. Raises `FormatError` if it is corrupt or too new."""
    _, metadata, arrays = load_archive(path, MODEL_KIND, MODEL_VERSION)
    try:
        settings = ModelSettings(**metadata["settings"])
        symbols = SymbolTable(
            metadata["source_words"], metadata["target_words"], settings.lowercase
        )
        shapes = {name: array.shape for name, array in arrays.items()}
        if shapes != _get_expected_shapes(settings, symbols):
            raise ValueError
    except KeyError, TypeError, ValueError:
        raise FormatError(
            f"{path} is a corrupt {MODEL_KIND}: its arrays do not match its metadata"
        ) from None
    return StoredModel(settings, symbols, arrays)


def _get_expected_shapes(
    settings: ModelSettings, symbols: SymbolTable
) -> dict[str, tuple[int, ...]]:
    embed_dim, hidden_dim = settings.embedding_width, settings.hidden_width
    return {
        "embeddings": (len(symbols), embed_dim),
        "hidden": (settings.source_window + settings.target_context, embed_dim, hidden_dim),
        "hidden_bias": (hidden_dim,),
        "output": (symbols.output_size, hidden_dim),
        "output_bias": (symbols.output_size,),
    }
