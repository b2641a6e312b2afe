"""The job that scores the systems and writes the report."""

import json
from pathlib import Path
from typing import override

from pydantic import BaseModel, ConfigDict, Field

from fairseq_reorder.workflow.experiment.jobs.system import (
    PREORDERED_FILE,
    STATISTICS_ADAPTER,
    STATISTICS_FILE,
    TIMES_FILE,
)
from fairseq_reorder.workflow.experiment.steps import Job, read_elapsed_seconds
from fairseq_reorder.workflow.report.inputs import (
    ScoringOptions,
    Setting,
    StreamName,
    SystemRun,
    TestSetInfo,
)
from fairseq_reorder.workflow.translation.system_directory import (
    RECORD_FILE,
    TEST_TRANSLATIONS_FILE,
    SystemRecord,
)

# These keys are stored in step.json, and are part of the report step's digest.
_STORED_FIELD_NAMES = {
    "system_directory": "system",
    "build_directory": "built",
    "test_directory": "translated",
    "rules_directory": "ruled",
    "system_runs": "entrants",
}
_ALIAS_CONFIG = ConfigDict(
    alias_generator=lambda name: _STORED_FIELD_NAMES.get(name, name),
    validate_by_name=True,
    serialize_by_alias=True,
)


class PlannedSystemRun(BaseModel, frozen=True):
    """One system with one seed, and the directories in which its steps write their results."""

    model_config = _ALIAS_CONFIG

    name: str
    seed: int
    description: str
    oracle: bool
    stream: StreamName
    system_directory: str
    build_directory: str
    test_directory: str
    rules_directory: str | None

    def read_results(self) -> SystemRun:
        """Read the results of the finished steps."""
        preordering_seconds, decoding_seconds = json.loads(
            Path(self.test_directory, TIMES_FILE).read_bytes()
        )
        return SystemRun(
            name=self.name,
            seed=self.seed,
            description=self.description,
            oracle=self.oracle,
            translations=Path(self.system_directory, TEST_TRANSLATIONS_FILE),
            stream=self.stream,
            preordered=None
            if self.stream == "baseline"
            else Path(self.test_directory, PREORDERED_FILE),
            models=STATISTICS_ADAPTER.validate_json(
                Path(self.build_directory, STATISTICS_FILE).read_bytes()
            ),
            preordering_seconds=preordering_seconds,
            decoding_seconds=decoding_seconds,
            corpus_preordering_seconds=read_elapsed_seconds(Path(self.rules_directory))
            if self.rules_directory
            else 0,
            inserts_words=self.rules_directory is not None,
            decoding=self._read_decoding(),
        )

    def _read_decoding(self) -> dict[str, Setting] | None:
        """Read the search settings that apply to the system, if the test step recorded them."""
        path = Path(self.test_directory, RECORD_FILE)
        if not path.exists():
            return None
        record = SystemRecord.model_validate_json(path.read_bytes())
        if record.engine == "phrase":  # Its `TrainedModel` has the search settings.
            return None
        settings = record.decoding.model_dump(exclude_none=True)
        if not record.preorderer_kind or record.uses_parser:
            del settings["stage1_beam"], settings["free_running"]
        if record.ensemble_size > 1:
            settings["ensemble_size"] = record.ensemble_size
        if record.rescoring_models:
            settings["rescoring_models"] = ", ".join(record.rescoring_models)
        return settings


class Report(Job):
    """Score `system_runs` against `references`, and write the report and its tables."""

    model_config = _ALIAS_CONFIG

    data: str
    sources: str
    references: str
    system_runs: list[PlannedSystemRun]
    # The fields of `ScoringOptions`.
    test_sets: list[TestSetInfo] = Field(default_factory=list)
    metric: str = "BLEU"
    sentence_scores: dict[str, dict[str, list[str]]] = Field(default_factory=dict)
    lower_is_better: list[str] = Field(default_factory=list)

    @override
    def run(self, directory: Path, threads: int) -> None:
        from fairseq_reorder.workflow.report.builder import write_report

        runs = [run.read_results() for run in self.system_runs]
        options = ScoringOptions(
            self.test_sets, self.metric, self.sentence_scores, self.lower_is_better
        )
        write_report(
            Path(self.data), Path(self.sources), Path(self.references), runs, Path(".."), options
        )
