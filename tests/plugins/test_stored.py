"""Prepared datasets and checkpoints in each released format must give unchanged output."""

import tarfile
from pathlib import Path

import pytest


@pytest.mark.parametrize("archive", sorted(Path(__file__).with_name("stored").glob("*.tar.xz")))
def test_released_formats_give_unchanged_output(run_fairseq, tmp_path, archive):
    with tarfile.open(archive) as files:
        files.extractall(tmp_path, filter="data")
    flags = "--task", "reorder_translation", "--path", tmp_path / "stage2.pt"
    log = run_fairseq("generate", tmp_path / "data", *flags, "--preorderer", tmp_path / "stage1.pt")
    assert log.get_lines("D") == (tmp_path / "data/text/test.xx").read_text().splitlines()
    run_fairseq("validate", tmp_path / "data", *flags, "--batch-size", 9, "--valid-subset", "test")
    flags = "--task", "preordering", "--path", tmp_path / "pairs.pt"
    log = run_fairseq("generate", tmp_path / "data", *flags)
    assert log.get_lines("H") == (tmp_path / "data/text/test.lex.en").read_text().splitlines()
