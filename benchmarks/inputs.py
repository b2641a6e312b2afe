"""The input files of `all_commands.py`, and the description of a feature that it times."""

import json
from collections.abc import Callable
from html import escape
from itertools import cycle, islice
from pathlib import Path
from random import Random
from typing import NamedTuple

from evaluation import perturb_line

from fairseq_reorder import api
from fairseq_reorder.data.manifest import open_prepared_dataset
from fairseq_reorder.syntax.rule_sets import find_rules
from fairseq_reorder.syntax.tsurgeon.script import Script
from fairseq_reorder.workflow.experiment.steps import WORK_DIRECTORY, Step


def format_corpora(pairs: list[tuple[str, str]]) -> dict[str, list[str]]:
    """Return the lines of one corpus file for each format, by file name."""
    variant = '<tuv xml:lang="{}"><seg>{}</seg></tuv>'
    units = (
        f"<tu>{variant.format('en', escape(source))}{variant.format('ja', escape(target))}</tu>"
        for source, target in pairs
    )
    return {
        "corpus.tsv": ["en\tja", *map("\t".join, pairs)],
        "corpus.jsonl": [json.dumps({"en": source, "ja": target}) for source, target in pairs],
        "corpus.tmx": ['<tmx version="1.4"><header srclang="en"/><body>', *units, "</body></tmx>"],
    }


class Inputs:
    """A directory of files with `count` lines, in which the commands run."""

    def __init__(self, run: Path, temporary_directory: Path, count: int) -> None:
        self.directory = temporary_directory / str(count)
        self.directory.mkdir()
        step = Step.load(min((run / WORK_DIRECTORY / "systems/baseline").glob("*/build")))
        layout = open_prepared_dataset(run / WORK_DIRECTORY / step.job.data)[1]
        self.source, self.target, self.links = (
            list(islice(cycle(api.read_lines(layout.get_text_path("train", suffix))), count))
            for suffix in (layout.source, layout.target, "align")
        )
        self.words = [line.split() for line in self.source]
        random, vocabulary = Random(1), " ".join(self.target).split()
        self.perturbed = [
            [perturb_line(line, vocabulary, random) for line in self.target] for _ in "ab"
        ]
        trees = [
            example.tree
            for name in ("en-de", "en-ja")
            for rule in Script.load(find_rules(name)).rules
            for example in rule.examples
        ]
        files = {
            "text.en": self.source,
            "text.xx": self.target,
            "text.align": self.links,
            "a": self.perturbed[0],
            "b": self.perturbed[1],
            "order": [" ".join(map(str, range(len(words))[::-1])) for words in self.words],
            "trees": islice(cycle(trees), count),
            "nbest": [
                f"{row} ||| {perturb_line(line, vocabulary, random)} ||| LM0= -{rank} ||| -{rank}"
                for row, line in enumerate(self.target[:5000])
                for rank in range(10)
            ],
        }
        files |= format_corpora(list(zip(self.source, self.target, strict=True)))
        for name, lines in files.items():
            (self / name).write_text("".join(f"{line}\n" for line in lines))
        for name in ("baseline", "osm", "learned"):
            (self / name).symlink_to(min((run / "systems" / name).iterdir()))
        for name, suffix in (("en", layout.source), ("xx", layout.target), ("align", "align")):
            (self / f"train.{name}").symlink_to(layout.get_text_path("train", suffix))
        (self / "aligner").symlink_to(layout.aligner_path)

    def __truediv__(self, name: str) -> Path:
        return self.directory / name

    @property
    def files(self) -> tuple[Path, Path, Path]:
        return self / "text.en", self / "text.xx", self / "text.align"


class Peer(NamedTuple):
    name: str
    command: str
    programs: tuple[str, ...] = ()


class Feature(NamedTuple):
    medium_line_count: int
    command: str
    api: Callable[[Inputs], Callable[[], object]] | None = None  # Returns the timed call.
    peer: Peer | None = None
    setup: str = ""  # A command that runs untimed, before each timed one.
