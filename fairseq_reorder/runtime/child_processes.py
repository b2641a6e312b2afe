"""Child processes that exit when their parent does, even if it is killed."""

import ctypes
import os
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from typing import Any

_PR_SET_PDEATHSIG = 1
_POLL_INTERVAL_SECONDS = 0.1


def exit_with_parent(
    parent_pid: int | None = None, exit_signal: signal.Signals = signal.SIGKILL
) -> None:
    """Send `exit_signal` to this process when its parent exits.

    Pass `parent_pid` to cover a parent that exits before this call. A daemon thread polls for the
    exit, because Linux's parent-death signal also fires when only the spawning thread exits.
    """
    expected_pid = os.getppid() if parent_pid is None else parent_pid

    def watch_parent() -> None:
        while os.getppid() == expected_pid:
            time.sleep(_POLL_INTERVAL_SECONDS)
        os.kill(os.getpid(), exit_signal)

    threading.Thread(target=watch_parent, daemon=True).start()


def start_child_process(
    command: Sequence[object], exit_signal: signal.Signals = signal.SIGTERM, **popen_options: Any
) -> subprocess.Popen[bytes]:
    """Start an external `command` that, on Linux, gets `exit_signal` when this thread exits."""

    def configure_signals() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell's background job ignores SIGINT.
        # Unlike the thread of `exit_with_parent`, this setting survives `exec`.
        if prctl := getattr(ctypes.CDLL(None), "prctl", None):
            prctl(_PR_SET_PDEATHSIG, int(exit_signal))

    return subprocess.Popen(
        list(map(str, command)),
        stdin=subprocess.DEVNULL,
        preexec_fn=configure_signals,
        **popen_options,
    )
