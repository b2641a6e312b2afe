import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import settings

from fairseq_reorder.runtime.device import select_device_type

if "PYTEST_XDIST_WORKER" in os.environ:  # Busy-waiting threads slow down other workers.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Tests that use one of these session fixtures share an xdist worker, so that it is built once.
SHARED_FIXTURES = (
    "synthetic_corpus",
    "upstream_corpus",
    "models",
    "workspace",
    "model",
    "experiment",
)
# These groups start first, so that short groups fill the end of the run.
SLOW_GROUPS = ("synthetic_corpus", "test_runner", "models", "test_raw_text", "test_tutorial")


def pytest_configure(config):
    """Keep the order of the groups. xdist would sort them by their number of tests."""
    config.option.loadscopereorder = False


def get_group_name(item):
    return next((name for name in SHARED_FIXTURES if name in item.fixturenames), item.path.stem)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Group the tests for xdist by shared fixture, or else by module."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(get_group_name(item)))
    if "PYTEST_XDIST_WORKER" in os.environ:
        ranks = {name: rank for rank, name in enumerate(SLOW_GROUPS)}
        items.sort(key=lambda item: ranks.get(get_group_name(item), len(ranks)))


def pytest_make_parametrize_id(val, argname):
    """Omit bytes from test ids: xdist needs equal ids, and gzip data contains a timestamp."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session")
def shared():
    """Return the directory of corpora and reference outputs, or skip if it is missing."""
    directory = Path(__file__).resolve().parents[2] / "shared"
    if not (directory / "data").is_dir():
        pytest.skip("the corpora in ../shared/data are missing")
    return directory


@pytest.fixture(scope="session")
def cli():
    """Run `fairseq-reorder`. With `fails=True`, expect a short error without a traceback."""

    def run_command(*arguments, stdin=b"", fails=False):
        result = subprocess.run(
            [sys.executable, "-m", "fairseq_reorder", *map(str, arguments)],
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            capture_output=True,
        )
        result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
        assert "Traceback" not in result.stderr, result.stderr
        assert (result.returncode != 0) == fails, result.stderr
        return result

    return run_command


@pytest.fixture(scope="session")
def wait_until():
    """Poll `condition` until it is true and return its value, or fail after `timeout_seconds`."""

    def poll_condition(condition, timeout_seconds=120):
        deadline = time.monotonic() + timeout_seconds
        while not (result := condition()):
            if time.monotonic() > deadline:
                pytest.fail(f"the condition is still false after {timeout_seconds} seconds")
            time.sleep(0.01)
        return result

    return poll_condition


def pytest_runtest_setup(item):
    """Skip tests marked `gpu` if there is no CUDA device."""
    if item.get_closest_marker("gpu") and select_device_type() == "cpu":
        pytest.skip("no CUDA device")
