"""Run the tutorial's commands, and check the links between documentation pages."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from grammar import write_corpus

ROOT = Path(__file__).resolve().parents[1]
SMALL_MODEL_KEYS = (
    "{encoder-embed-dim: 48, decoder-embed-dim: 48, encoder-ffn-embed-dim: 96,"
    " decoder-ffn-embed-dim: 96, max-tokens: 250, lr: 0.015}"
)


def convert_to_hangul(text):
    """Replace each syllable of the demo grammar's target language with a Hangul syllable."""
    return re.sub(
        "([a-z])([aeiou])",
        lambda match: chr(0xAC00 + 28 * (5 * (ord(match[1]) - 97) + "aeiou".index(match[2]))),
        text,
    )


def test_tutorial_commands_produce_the_documented_output(tmp_path):
    write_corpus(tmp_path, {"all": 2500}, max_words=9)
    sources, targets = ((tmp_path / f"all.{side}").read_text() for side in ("en", "xx"))
    pairs = zip(sources.splitlines(), convert_to_hangul(targets).splitlines(), strict=True)
    rows = (
        f"{source}\t{target}\tCC-BY 2.0 #{index}\n" for index, (source, target) in enumerate(pairs)
    )
    (tmp_path / "kor.txt").write_text("".join(rows))
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    script, download_count = re.subn(r"(?m)^curl .*", "cp ../../kor.txt .", "".join(blocks))
    script, model_count = re.subn(r"(?m)^train: .*", f"train: {SMALL_MODEL_KEYS}", script)
    assert download_count == model_count == 1
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert re.search(r"(?s)\\begin\{tabular\}.*recommended.*\\end\{tabular\}", result.stdout)
    assert result.stdout.splitlines()[-1] == convert_to_hangul("setito rokumo navamu nuvuku .")
    results = json.loads((tmp_path / "runs/tutorial/result/results.json").read_text())
    assert [system["name"] for system in results["systems"]] == ["baseline", "recommended"]
    assert (tmp_path / "runs/tutorial/result/report.html").exists()


def test_documentation_links_resolve():
    def read_anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    broken_links = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")]:
        for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in read_anchors(target)):
                broken_links.append(f"{page.name}: {name}#{anchor}")
    assert not broken_links
