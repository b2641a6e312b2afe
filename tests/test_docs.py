"""Runs every Python example of the documentation, and checks its relative links."""

import gzip
import re
import shutil
import tarfile
from pathlib import Path

import pytest
from grammar import write_corpus

TESTS = Path(__file__).resolve().parent
PAGES = sorted([*TESTS.parent.glob("*.md"), *TESTS.parent.glob("docs/*.md")])
EXAMPLES = {
    f"{page.name}-{index}": code
    for page in PAGES
    for index, code in enumerate(
        re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)
    )
}
# The files and directories that the examples open, and the fixtures that provide them.
MODEL_FILES = {
    "aligner": "alignment/stored/aligner-1.model",
    "osm.model": "lm/stored/model-1",
}
ARCHIVES = {
    ".": "plugins/stored/version-1.tar.xz",
    "result/systems/osm/1": "workflow/stored/system-1.tar.xz",
}


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    write_corpus(tmp_path, {"train": 200})
    for name, fixture in MODEL_FILES.items():
        shutil.copyfile(TESTS / fixture, tmp_path / name)
    preorderer = gzip.decompress((TESTS / "preorder/stored/version-1.gz").read_bytes())
    (tmp_path / "en-ja.preorderer").write_bytes(preorderer)
    for directory, fixture in ARCHIVES.items():
        with tarfile.open(TESTS / fixture) as archive:
            archive.extractall(tmp_path / directory, filter="data")
    for stage in ("stage1", "stage2"):
        (tmp_path / stage).mkdir()
        (tmp_path / f"{stage}.pt").rename(tmp_path / stage / "checkpoint_best.pt")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", EXAMPLES)
def test_python_example_runs(workspace, name):
    exec(compile(EXAMPLES[name], name, "exec"), {"__name__": "__main__"})


def get_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_relative_links_resolve():
    broken_links = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([\w./#-]+)\)", page.read_text()):
            file_name, _, anchor = link.partition("#")
            target = page.parent / file_name if file_name else page
            if not target.exists() or (anchor and anchor not in get_anchors(target)):
                broken_links.append(f"{page.name}: {link}")
    assert broken_links == []
