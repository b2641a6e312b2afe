"""A thread pool for work that releases the GIL, such as numba kernels."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from fairseq_reorder.runtime.cpu import get_core_count


@contextmanager
def open_thread_map(threads: int | None) -> Iterator[Callable]:
    """Yield an order-preserving parallel `map`. Pending tasks are canceled on exit."""
    pool = ThreadPoolExecutor(get_core_count(threads))
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)
