"""Fixtures shared by the tests of the report."""

import pytest

from .synthetic_experiment import Experiment


@pytest.fixture(scope="session")
def experiment(tmp_path_factory):
    return Experiment(tmp_path_factory.mktemp("experiment"))
