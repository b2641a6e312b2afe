"""An exclusive lock on a file, for mutual exclusion between processes."""

from contextlib import ExitStack
from pathlib import Path


def try_acquire_lock(path: Path, exit_stack: ExitStack, *, wait: bool = False) -> bool:
    """Lock `path` until `exit_stack` closes or the process exits, and return whether it succeeded.

    With `wait`, block until the lock is free. Forked child processes do not inherit the lock.
    """
    from filelock import FileLock, Timeout

    try:
        exit_stack.enter_context(FileLock(path, blocking=wait, thread_local=False))
    except Timeout:
        return False
    return True
