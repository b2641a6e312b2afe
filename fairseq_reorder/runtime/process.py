"""Process-wide settings: signals, logging, garbage collection, the allocator and thread counts.

Only entry points may apply them: this package's commands and workers, and the fairseq commands.
Library code, which runs in the user's process, must not.
"""

import atexit
import ctypes
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable
from functools import cache
from types import TracebackType

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # Parameters of glibc's `mallopt`.
_MALLOC_THRESHOLD_BYTES = 1 << 30


def is_fairseq_command() -> bool:
    """Return whether the main program is a `fairseq-*` script, or its `python -m` equivalent."""
    spec = getattr(sys.modules.get("__main__"), "__spec__", None)
    module_name = spec.name if spec else ""
    return (
        os.path.basename(sys.argv[0]).startswith("fairseq-")
        or module_name.startswith("fairseq_cli.")
        or module_name == "fairseq_reorder.plugins.train"
    )


def set_up_process() -> None:
    """Configure garbage collection, logging and SIGTERM for a command or a job worker."""
    # Collection during the import of numba or torch, and at exit, takes a third of a short command.
    gc.set_threshold(200_000)
    atexit.register(skip_gc_at_exit)
    logger = logging.getLogger("fairseq_reorder")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    # Raising SystemExit runs the `finally` blocks that remove temporary files.
    signal.signal(signal.SIGTERM, lambda signal_number, frame: sys.exit(128 + signal_number))


def skip_gc_at_exit() -> None:
    """Exclude all live objects from the final garbage collection, unless triton is loaded."""
    if "triton" in sys.modules:  # Its bindings print a warning for every object that is not freed.
        gc.unfreeze()
    else:
        gc.freeze()


def freeze_gc() -> None:
    """Exclude the objects created so far, mostly torch's, from all later garbage collections."""
    gc.freeze()
    atexit.register(skip_gc_at_exit)


def tune_gc_for_trees() -> None:
    """Collect garbage frequently, for a process that parses many trees.

    Each tree is a reference cycle. Memory that is freed early is still in the CPU cache when the
    next tree reuses it.
    """
    gc.freeze()
    gc.set_threshold(2_000)


@cache
def disable_malloc_trimming() -> None:
    """Make glibc retain freed memory, so that large tensors do not page-fault at every step."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, _MALLOC_THRESHOLD_BYTES)
        mallopt(_M_TRIM_THRESHOLD, _MALLOC_THRESHOLD_BYTES)


def set_fork_start_method() -> None:
    """Fork data loader workers. With forkserver, each would import fairseq and copy the corpus."""
    import multiprocessing

    multiprocessing.set_start_method("fork", force=True)


def set_torch_threads(thread_count: int | None) -> None:
    """Set torch's intra-op thread count for the whole process. None leaves it unchanged."""
    if thread_count:
        import torch

        torch.set_num_threads(thread_count)


def limit_blas_threads() -> None:
    """Default to one OpenBLAS thread. It takes effect only before NumPy is imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def enlarge_onednn_cache() -> None:
    """Raise oneDNN's primitive cache capacity. An epoch has more shapes than its default 1,024."""
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "4096")


def install_exception_hook(
    is_user_error: Callable[[BaseException, TracebackType | None], bool],
) -> None:
    """Print uncaught exceptions that satisfy `is_user_error` without a traceback."""
    original_hook = sys.excepthook

    def handle_exception(
        error_type: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        if is_user_error(error, traceback):
            report_error(error)
        else:
            original_hook(error_type, error, traceback)

    sys.excepthook = handle_exception


def report_error(error: object) -> None:
    """Print `error` to standard error, unless it is a broken pipe, and flush standard output."""
    if not isinstance(error, BrokenPipeError):  # Normal when the output is piped to `head`.
        print(f"error: {error}", file=sys.stderr)
    try:
        sys.stdout.flush()
    except OSError:  # Python would flush again at exit, and print a second error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
