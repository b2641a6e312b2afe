"""Reads and incrementally writes fairseq's memory-mapped datasets, and reads their links."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from fairseq_reorder.alignment.links import parse_links
from fairseq_reorder.plugins.patches.imports import import_fairseq_quietly
from fairseq_reorder.text.ragged import Ragged, compute_offsets
from fairseq_reorder.text.reader import StrPath, read_blocks

# The index of fairseq's `MMapIndexedDataset`: magic bytes, version, dtype code and row count, then
# each row's length (int32) and byte offset (int64). Importing fairseq to write it takes seconds.
_INDEX_HEADER, _INDEX_MAGIC, _INDEX_VERSION = struct.Struct("<9sQBQ"), b"MMIDIDX\0\0", 1
_DTYPE_CODES = {"uint16": 8, "uint32": 9}
_MAX_UINT16_VOCABULARY_SIZE = 65_499


@contextmanager
def open_binary_writer(
    prefix: str, vocabulary_size: int | None = None
) -> Iterator[Callable[[Ragged], None]]:
    """Yield a function that appends rows to the dataset at `prefix`, and write its index at exit.

    `vocabulary_size`, if given, selects the smallest sufficient integer type.
    """
    is_small = vocabulary_size is not None and vocabulary_size <= _MAX_UINT16_VOCABULARY_SIZE
    dtype = np.dtype(np.uint16 if is_small else np.uint32)
    sizes = [np.empty(0, np.int32)]
    Path(prefix).parent.mkdir(exist_ok=True)
    with open(f"{prefix}.bin", "wb") as data_file:

        def append_rows(rows: Ragged) -> None:
            data_file.write(rows.values.astype(dtype).tobytes())
            sizes.append(rows.lengths.astype(np.int32))

        yield append_rows
    lengths = np.concatenate(sizes)
    header = _INDEX_HEADER.pack(
        _INDEX_MAGIC, _INDEX_VERSION, _DTYPE_CODES[dtype.name], len(lengths)
    )
    byte_offsets = compute_offsets(lengths)[:-1] * dtype.itemsize
    Path(f"{prefix}.idx").write_bytes(header + lengths.tobytes() + byte_offsets.tobytes())


def read_binary(prefix: str) -> Ragged:
    """Return the rows of the dataset at `prefix`, memory-mapped."""
    import_fairseq_quietly()
    from fairseq.data import indexed_dataset

    index = indexed_dataset.MMapIndexedDataset.Index(indexed_dataset.index_file_path(prefix))
    offsets = compute_offsets(index.sizes)
    if not offsets[-1]:  # An empty file cannot be mapped.
        return Ragged(np.empty(0, index.dtype), offsets)
    mapped = np.memmap(indexed_dataset.data_file_path(prefix), index.dtype, "r")
    return Ragged(np.asarray(mapped), offsets)


def read_links(path: StrPath) -> Ragged:
    """Return the links of each line of the text file at `path`."""
    blocks = [
        parse_links(lines, str(path), first_line) for first_line, (lines,) in read_blocks(path)
    ]
    return Ragged.concatenate(blocks or [Ragged.from_rows([], 2)])
