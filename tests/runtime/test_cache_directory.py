import importlib.util
import os
import sys
import tempfile
from collections import namedtuple
from types import ModuleType

import numba
import pytest

from fairseq_reorder.runtime.cache_directory import find_cache_directory

KERNEL_SOURCE = """
from fairseq_reorder.runtime.jit import cached_njit

@cached_njit()
def increment(value):
    return value + 1
"""


@pytest.fixture
def fallback_directory(tmp_path, monkeypatch):
    """Make the user's cache directory unavailable, even to root, and return the fallback."""
    (tmp_path / "home").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home" / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    return tmp_path / f"fairseq-reorder-{os.geteuid()}"


def load_kernel(directory):
    (directory / "__pycache__").touch()  # A file, so that the directory cannot be created.
    (directory / "kernel.py").write_text(KERNEL_SOURCE)
    return import_kernel(directory)


def import_kernel(directory):
    spec = importlib.util.spec_from_file_location(__name__, directory / "kernel.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.increment


def test_cache_directory_defaults_to_xdg_cache_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert find_cache_directory() == tmp_path / "fairseq-reorder"


def test_kernel_is_cached_in_private_temporary_directory(tmp_path, fallback_directory):
    assert load_kernel(tmp_path)(1) == 2
    assert fallback_directory.stat().st_mode & 0o777 == 0o700
    assert len(list(fallback_directory.rglob("*.nbc"))) == 1
    assert numba.config.CACHE_DIR == ""


def test_kernel_is_not_cached_in_world_writable_directory(tmp_path, fallback_directory):
    fallback_directory.mkdir()
    fallback_directory.chmod(0o777)
    assert load_kernel(tmp_path)(1) == 2
    assert list(fallback_directory.iterdir()) == []


def test_index_that_names_a_removed_module_is_a_cache_miss(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "kernel.py").write_text(KERNEL_SOURCE.replace("value + 1", "value[0] + 1"))
    module = ModuleType("removed_module")
    module.Point = namedtuple("Point", "x", module=module.__name__)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, module.__name__, module)
        assert import_kernel(tmp_path)(module.Point(1)) == 2
    (index_path,) = tmp_path.rglob("*.nbi")
    assert b"removed_module" in index_path.read_bytes()

    assert import_kernel(tmp_path)((2,)) == 3
    kernel = import_kernel(tmp_path)
    assert kernel((3,)) == 4
    assert kernel.stats.cache_hits.total() == 1


def test_symbolic_link_is_rejected(tmp_path, fallback_directory):
    fallback_directory.symlink_to(tmp_path)
    assert find_cache_directory() is None


def test_directory_of_another_user_is_rejected(fallback_directory, monkeypatch):
    other_uid = os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: other_uid)
    assert find_cache_directory() is None
