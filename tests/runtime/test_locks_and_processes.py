"""Tests of the file lock and of exiting with the parent process."""

import subprocess
import sys
from contextlib import ExitStack

from fairseq_reorder.runtime.locks import try_acquire_lock

TIMEOUT_SECONDS = 60
# The child exits at end of input. The parent exits without releasing the lock.
FORK_WITH_LOCK = """
import contextlib, os, pathlib, sys
from fairseq_reorder.runtime.locks import try_acquire_lock
exit_stack = contextlib.ExitStack()
assert try_acquire_lock(pathlib.Path(sys.argv[1]), exit_stack)
if os.fork() == 0:
    print("forked", flush=True)
    sys.stdin.read()
os._exit(0)
"""
FORK_AND_EXIT = """
import os, time
from fairseq_reorder.runtime.child_processes import exit_with_parent
parent_pid = os.getpid()
if os.fork() == 0:
    exit_with_parent(parent_pid)
    time.sleep(30)
    print("orphaned")
"""


def test_lock_is_exclusive_until_released(tmp_path):
    with ExitStack() as first_stack, ExitStack() as second_stack:
        assert try_acquire_lock(tmp_path / "lock", first_stack)
        assert not try_acquire_lock(tmp_path / "lock", second_stack)
        first_stack.close()
        assert try_acquire_lock(tmp_path / "lock", second_stack)


def test_forked_child_does_not_inherit_lock(tmp_path):
    command = [sys.executable, "-c", FORK_WITH_LOCK, tmp_path / "lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"forked\n"
        assert parent.wait(TIMEOUT_SECONDS) == 0
        with ExitStack() as exit_stack:
            assert try_acquire_lock(tmp_path / "lock", exit_stack)


def test_child_exits_with_parent():
    command = [sys.executable, "-c", FORK_AND_EXIT]
    assert subprocess.check_output(command, timeout=TIMEOUT_SECONDS) == b""
