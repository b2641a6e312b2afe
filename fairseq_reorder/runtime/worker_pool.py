"""A process pool for work that holds the GIL, such as Moses tokenization."""

import multiprocessing
import os
import signal
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager

from fairseq_reorder.runtime.child_processes import exit_with_parent


@contextmanager
def open_worker_pool(workers: int) -> Iterator[Executor]:
    """Fork `workers` processes and yield their executor. Pending tasks are canceled on exit."""
    # A spawned worker would import the caller's main script again.
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(workers, context, _initialize_worker, (os.getpid(),))
    try:
        pool.submit(int).result()  # Forks now, before numba or a progress bar starts a thread.
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _initialize_worker(parent_pid: int) -> None:
    """Ignore SIGINT, which the parent handles, and exit when the parent does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    exit_with_parent(parent_pid)
