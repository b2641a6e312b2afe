"""Fixtures for the tests of translating."""

import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def system(tmp_path, request):
    """Extract a stored system. The parameter is its format version, 1 by default."""
    name = f"system-{getattr(request, 'param', 1)}.tar.xz"
    with tarfile.open(Path(__file__).parent.with_name("stored") / name) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path
