"""Checks the output of the example in docs/api.md."""

import re
from pathlib import Path

from grammar import write_corpus


def run_example(page):
    text = (Path(__file__).resolve().parents[1] / "docs" / page).read_text()
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], {})


def test_api_example_prints_expected_scores(tmp_path, monkeypatch, capsys):
    write_corpus(tmp_path, {"train": 300})
    monkeypatch.chdir(tmp_path)
    run_example("api.md")
    aer, tau, pair_count = map(float, capsys.readouterr().out.split())
    assert aer < 10
    assert 0.3 < tau < 0.9
    assert pair_count == 300
