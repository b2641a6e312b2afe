"""A synthetic experiment from which the tests build reports without training."""

import random

from fairseq_reorder.data.settings import Settings
from fairseq_reorder.workflow.prepare.pipeline import prepare
from fairseq_reorder.workflow.report.builder import write_report
from fairseq_reorder.workflow.report.inputs import (
    CurvePoint,
    ScoringOptions,
    SystemRun,
    TrainedModel,
)
from fairseq_reorder.workflow.report.results import read_results

SOURCE_MARKUP, TARGET_MARKUP = "<script>alert(1)</script>", "</svg><img/src=x>{{7*7}}"
NAME_MARKUP = '"><iframe>[red]\x1b[2J'
WORDS = {
    "Cat": "猫",
    "dog": "犬",
    "book": "本",
    "reads": "読む",
    "sees": "見る",
    "<gap>": "ギャップ",
}
WORDS |= {f"w{index}": f"語{index}" for index in range(20)}


class Experiment:
    """A synthetic corpus in which every second target sentence is reversed, with simulated runs."""

    def __init__(self, directory):
        self.directory, rng = directory, random.Random(1)
        for split in ("train", "valid", "test"):
            rows = []
            for line in range(120):
                source = [*rng.sample(list(WORDS), rng.randint(3, 10)), SOURCE_MARKUP]
                order = list(range(len(source)))[:: -1 if line % 2 else 1]
                target = [WORDS.get(source[index], TARGET_MARKUP) for index in order]
                rows.append((source, target, [f"{i}-{j}" for j, i in enumerate(order)]))
            for suffix, lines in zip(("en", "ja", "align"), zip(*rows, strict=True), strict=True):
                self.write_lines(f"{split}.{suffix}", map(" ".join, lines))
        self.references = [" ".join(target) for _, target, _ in rows]
        settings = Settings(
            source="en", target="ja", tokenized=True, lowercase=True, align_suffix="align"
        )
        prefixes = {split: directory / split for split in ("train", "valid", "test")}
        prepare(settings, directory / "data", **prefixes, threads=1)

    def write_lines(self, name, lines):
        (self.directory / name).write_text("".join(f"{line}\n" for line in lines))
        return self.directory / name

    def build_run(self, name, seed=1, error_rate=0.3, stream="baseline"):
        rng = random.Random(f"{name}{seed}")
        lines = (
            " ".join("誤り" if rng.random() < error_rate else word for word in line.split())
            for line in self.references
        )
        curve = [CurvePoint(100 * step, 90 / step, 99 / step + seed) for step in range(1, 9)]
        models, preordered = [TrainedModel("translator", 800, 61, 13 + seed, curve)], None
        if stream != "baseline":
            models.append(TrainedModel("stage 1", 800, 7000, 2.5, curve))
            reference_stream = (self.directory / f"data/text/test.{stream}.en").read_text()
            preordered = self.write_lines(f"test.{stream}", reference_stream.lower().splitlines())
        translations = self.write_lines(f"{rng.random()}.hyp", lines)
        oracle = name.startswith("oracle")
        return SystemRun(
            name, seed, NAME_MARKUP, oracle, translations, stream, preordered, models, 1, 2, 0
        )

    def build_report(self, runs, output_directory, **options):
        directory = self.directory
        write_report(
            directory / "data",
            directory / "test.en",
            directory / "test.ja",
            runs,
            output_directory,
            ScoringOptions(**options),
        )
        return read_results(output_directory / "results.json")
