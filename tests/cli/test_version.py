"""Tests of `fairseq-reorder --version`."""

from importlib.metadata import version


def test_version_option_prints_the_package_version(cli):
    assert cli("--version").stdout == f"fairseq-reorder {version('fairseq-reorder')}\n"
