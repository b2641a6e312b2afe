"""A binary max-heap and an open-addressing hash table, both in preallocated record arrays."""

import numpy as np

from fairseq_reorder.runtime.jit import inlined_subroutine, subroutine

HEAP_ITEM = np.dtype([("priority", np.float64), ("value", np.int64)])
TABLE_SLOT = np.dtype([("key", np.int64), ("value", np.int64)])
EMPTY = -1  # The value of an unused slot.


@subroutine
def push_item(heap: np.ndarray, size: int, priority: float, value: int) -> int:
    """Add an item to the first `size` elements of `heap`, and return the new size."""
    index = np.uint64(size)
    while index:
        parent = (index - np.uint64(1)) >> np.uint64(1)
        if heap[parent].priority >= priority:
            break
        heap[index] = heap[parent]
        index = parent
    heap[index].priority, heap[index].value = priority, value
    return size + 1


@subroutine
def replace_top(heap: np.ndarray, size: int, priority: float, value: int) -> None:
    """Replace `heap[0]`, the item with the highest priority."""
    index, child = np.uint64(0), np.uint64(1)
    while child < np.uint64(size):
        sibling = child + np.uint64(child + np.uint64(1) < np.uint64(size))
        child += np.uint64(heap[sibling].priority > heap[child].priority)
        if heap[child].priority <= priority:
            break
        heap[index] = heap[child]
        index, child = child, child + child + np.uint64(1)
    heap[index].priority, heap[index].value = priority, value


@inlined_subroutine
def remove_top(heap: np.ndarray, size: int) -> int:
    """Remove `heap[0]`, and return the new size."""
    replace_top(heap, size - 1, heap[size - 1].priority, heap[size - 1].value)
    return size - 1


def create_table(max_key_count: int) -> np.ndarray:
    """Allocate an uninitialized hash table with a load factor of at most 0.5."""
    return np.empty(2 << max_key_count.bit_length(), TABLE_SLOT)


@subroutine
def clear_table(table: np.ndarray) -> None:
    """Mark every slot of `table` as `EMPTY`."""
    for slot in range(len(table)):
        table[slot].value = EMPTY


@subroutine
def exchange_value(table: np.ndarray, key: int, value: int) -> int:
    """Store `value` for `key`, a result of `combine_hash`. Return its previous value or `EMPTY`."""
    mask = len(table) - 1
    slot = key & mask
    while table[slot].value != EMPTY and table[slot].key != key:
        slot = (slot + 1) & mask
    previous = table[slot].value
    table[slot].key, table[slot].value = key, value
    return previous
