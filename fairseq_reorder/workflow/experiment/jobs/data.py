"""The jobs that write prepared datasets."""

from pathlib import Path
from typing import override

from fairseq_reorder.data.manifest import read_manifest
from fairseq_reorder.data.settings import Settings
from fairseq_reorder.plugins.preorderers import PREORDERER_KINDS
from fairseq_reorder.workflow.experiment.steps import Job

DATASET_DIRECTORY = "data"  # The prepared dataset, relative to the directory of its step.
RULE_ORDER = "rules"


class Prepare(Job):
    """Run `prepare` on the splits whose path prefixes are `prefixes`."""

    settings: Settings
    prefixes: dict[str, str]

    @override
    def run(self, directory: Path, threads: int) -> None:
        from fairseq_reorder.workflow.prepare.pipeline import prepare

        prepare(self.settings, directory / DATASET_DIRECTORY, **self.prefixes, threads=threads)

    @override
    def read_summary(self, directory: Path) -> list[str]:
        record = read_manifest(directory / DATASET_DIRECTORY).splits["train"]
        dropped_count = sum(record.dropped.values())
        counts = f"{dropped_count} of {record.pairs + dropped_count} training pairs"
        return [f"dropped {counts}: {record.format_dropped()}"] if dropped_count else []


class ApplyRules(Job):
    """Prepare the dataset `data` again, with the permutations and inserted words of `rules`."""

    data: str
    rules: list[str]
    parser: str

    @override
    def run(self, directory: Path, threads: int) -> None:
        from fairseq_reorder.workflow.prepare.pipeline import prepare_with_order

        rule_file = directory / PREORDERER_KINDS["rules"].file_name
        rule_file.write_text("\n".join(self.rules) + "\n", "utf-8")
        orders = {RULE_ORDER: str(rule_file)}
        prepare_with_order(self.data, directory / DATASET_DIRECTORY, orders, self.parser, threads)
