"""Scores stream tokens with feed-forward networks, one context at a time (Devlin et al. 2014).

The hidden layer is a sum of one precomputed row for each (position, symbol) of the context. A row
is computed on first use and shared by all threads. The networks are self-normalized, so a score is
one dot product with the label's output row. Each thread caches the scores.
"""

import mmap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fairseq_reorder.lm.model_file import StoredModel
from fairseq_reorder.phrase_based.features.bits import combine_hash
from fairseq_reorder.runtime import simd
from fairseq_reorder.runtime.jit import subroutine
from fairseq_reorder.runtime.simd import VECTOR_WIDTH

NO_SYMBOL = -1
CACHE_SLOT = np.dtype([("key", np.int64), ("score", np.float64)])
_BLOCK_WIDTH = 4 * VECTOR_WIDTH  # The kernels keep four vectors of hidden units in registers.
_PARAMETER_NAMES = "hidden", "hidden_bias", "output", "embeddings", "output_bias"

_LAYOUT = np.dtype(
    [
        (name, np.int64)
        for name in (
            *_PARAMETER_NAMES,  # Offsets into `parameters`.
            "first_layer",  # An offset into `first_layer`.
            "first_row",  # An offset into `is_computed`.
            "embedding_width",
            "hidden_width",  # Padded to a multiple of `_BLOCK_WIDTH`.
            "source_window",
            "context_start",  # The network's columns of a hypothesis' context.
            "context_end",
        )
    ]
)


class Networks(NamedTuple):
    """Any number of networks in flat arrays, so that the kernels are compiled only once."""

    layouts: np.ndarray
    parameters: np.ndarray
    first_layer: np.ndarray
    is_computed: np.ndarray  # For each row of `first_layer`.

    @property
    def context_width(self) -> int:
        """The total number of context symbols of the networks."""
        return int(self.layouts["context_end"].max(initial=0))


def pack_networks(models: Sequence[StoredModel]) -> Networks:
    """Copy the parameters of `models` to flat arrays, and reserve their first layers."""
    layouts = np.zeros(len(models), _LAYOUT)
    parts = [np.empty(0, np.float32)]
    row_count = first_layer_size = context_width = 0
    for layout, (settings, symbols, arrays) in zip(layouts, models, strict=True):
        padding = -settings.hidden_width % _BLOCK_WIDTH
        for name in _PARAMETER_NAMES:
            array = arrays[name]
            if name in ("hidden", "hidden_bias", "output"):
                array = np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, padding)])
            layout[name] = sum(map(len, parts))
            parts += array.ravel(), np.zeros(-array.size % VECTOR_WIDTH, np.float32)
        position_count = settings.source_window + settings.target_context
        layout["embedding_width"] = settings.embedding_width
        layout["hidden_width"] = settings.hidden_width + padding
        layout["source_window"] = settings.source_window
        layout["first_layer"], layout["first_row"] = first_layer_size, row_count
        layout["context_start"] = context_width
        layout["context_end"] = context_width = context_width + position_count
        row_count += position_count * len(symbols)
        first_layer_size += position_count * len(symbols) * (settings.hidden_width + padding)
    parameters = np.concatenate(parts, out=_reserve_floats(sum(map(len, parts))))
    return Networks(
        layouts, parameters, _reserve_floats(first_layer_size), np.zeros(row_count, np.bool_)
    )


def _reserve_floats(count: int) -> np.ndarray:
    """Return a page-aligned float32 array that uses memory only for the pages that are written."""
    buffer = mmap.mmap(-1, 4 * count + 1, mmap.MAP_PRIVATE | mmap.MAP_NORESERVE)
    return np.frombuffer(buffer, np.float32, count)


@subroutine
def score_symbols(
    networks: Networks,
    network: int,
    symbols: np.ndarray,
    rows: np.ndarray,
    context: np.ndarray,
    cache: np.ndarray,
    offsets: np.ndarray,
) -> float:
    """Return the sum of the logits of the entries `rows`, and shift their symbols into `context`.

    `symbols[row, network]` is the (source, target) symbol pair of an entry. `offsets` is a buffer
    as long as `context`.
    """
    layout = networks.layouts[network]
    start, end = layout.context_start, layout.context_end
    middle = start + layout.source_window
    total = 0.0
    for row in rows:
        source, target = symbols[row, network, 0], symbols[row, network, 1]
        if target != NO_SYMBOL:
            key = combine_hash(network, target)
            for column in range(start, end):
                key = combine_hash(key, context[column])
            slot = cache[key & len(cache) - 1]
            if slot.key != key:
                for position in range(end - start):
                    index = context[start + position] * (end - start) + position
                    offsets[position] = layout.first_layer + index * layout.hidden_width
                    if not networks.is_computed[layout.first_row + index]:
                        _compute_row(layout, networks.parameters, index, networks.first_layer)
                        # Threads that race for a row write the same values.
                        simd.fence_memory()
                        networks.is_computed[layout.first_row + index] = True
                simd.fence_memory()
                slot.key = key
                slot.score = _compute_logit(
                    layout, networks.parameters, networks.first_layer, offsets, target
                )
            total += slot.score
            for column in range(middle, end - 1):
                context[column] = context[column + 1]
            context[end - 1] = target
        if source != NO_SYMBOL:  # A tag enters the source window after it is predicted.
            for column in range(start, middle - 1):
                context[column] = context[column + 1]
            context[middle - 1] = source
    return total


@subroutine
def _compute_row(layout: Any, parameters: np.ndarray, index: int, first_layer: np.ndarray) -> None:
    """Multiply a symbol's embedding by the weights of a position, for the row `index`."""
    symbol, position = divmod(index, layout.context_end - layout.context_start)
    embedding = layout.embeddings + symbol * layout.embedding_width
    for block in range(0, layout.hidden_width, _BLOCK_WIDTH):
        first = second = third = fourth = simd.broadcast(0.0)
        offset = layout.hidden + position * layout.embedding_width * layout.hidden_width + block
        for dimension in range(layout.embedding_width):
            value = simd.broadcast(parameters[embedding + dimension])
            first = simd.multiply_add(value, simd.load_vector(parameters, offset), first)
            second = simd.multiply_add(value, simd.load_vector(parameters, offset + 16), second)
            third = simd.multiply_add(value, simd.load_vector(parameters, offset + 32), third)
            fourth = simd.multiply_add(value, simd.load_vector(parameters, offset + 48), fourth)
            offset += layout.hidden_width
        offset = layout.first_layer + index * layout.hidden_width + block
        simd.store_vector(first_layer, offset, first)
        simd.store_vector(first_layer, offset + 16, second)
        simd.store_vector(first_layer, offset + 32, third)
        simd.store_vector(first_layer, offset + 48, fourth)


@subroutine
def _compute_logit(
    layout: Any, parameters: np.ndarray, first_layer: np.ndarray, offsets: np.ndarray, label: int
) -> float:
    output = layout.output + label * layout.hidden_width
    total = simd.broadcast(0.0)
    for unit in range(0, layout.hidden_width, 2 * VECTOR_WIDTH):
        first = simd.load_vector(parameters, layout.hidden_bias + unit)
        second = simd.load_vector(parameters, layout.hidden_bias + unit + 16)
        for position in range(layout.context_end - layout.context_start):
            offset = offsets[np.uint64(position)] + unit
            first = simd.add(first, simd.load_vector(first_layer, offset))
            second = simd.add(second, simd.load_vector(first_layer, offset + 16))
        weights = simd.load_vector(parameters, output + unit)
        total = simd.multiply_add(simd.apply_relu(first), weights, total)
        weights = simd.load_vector(parameters, output + unit + 16)
        total = simd.multiply_add(simd.apply_relu(second), weights, total)
    return simd.reduce_sum(total) + parameters[layout.output_bias + label]
