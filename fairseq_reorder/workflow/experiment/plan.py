"""Convert an experiment to a graph of steps."""

from importlib.metadata import version
from pathlib import Path

from fairseq_reorder.data.layout import MANIFEST_FILE_NAME
from fairseq_reorder.decoding.ctranslate2_engine import has_ctranslate2
from fairseq_reorder.evaluation.records import MAIN_METRIC, normalize_metric_name
from fairseq_reorder.lm.settings import ModelSettings
from fairseq_reorder.syntax.parsers.protocol import DEFAULT_PARSER
from fairseq_reorder.workflow.experiment.inputs.corpora import Corpora, resolve_corpora
from fairseq_reorder.workflow.experiment.inputs.data_directory import DataDirectory
from fairseq_reorder.workflow.experiment.inputs.sentence_scores import (
    SentenceScores,
    find_sentence_scores,
)
from fairseq_reorder.workflow.experiment.jobs.report import PlannedSystemRun, Report
from fairseq_reorder.workflow.experiment.jobs.system import BuildSystem, TranslateTest
from fairseq_reorder.workflow.experiment.jobs.training import MODEL_FILE, TrainReorderingModel
from fairseq_reorder.workflow.experiment.schema import Experiment, SystemEntry
from fairseq_reorder.workflow.experiment.steps import Step, compute_digest, find_pending_steps
from fairseq_reorder.workflow.experiment.systems.ensemble import add_ensemble_steps
from fairseq_reorder.workflow.experiment.systems.kinds import SYSTEM_KINDS
from fairseq_reorder.workflow.experiment.systems.plan_builder import (
    PlanBuilder,
    get_dataset_directory,
)
from fairseq_reorder.workflow.report.inputs import TestSetInfo
from fairseq_reorder.workflow.translation.system_directory import (
    PHRASE_DECODING,
    TEST_TRANSLATIONS_FILE,
    SystemRecord,
)

REPORT_FILE, RESULTS_FILE = "report.html", "results.json"
TABLE_FILES = ("results.md", "results.tex", "results.csv")
REPORT_FILES = (REPORT_FILE, RESULTS_FILE, *TABLE_FILES)
REPORT_STEP_DIRECTORY = "systems/report"


class Plan:
    """The `steps` of an experiment in topological order, and the `inputs` of each split.

    `gpu` selects the training defaults and resources. Corpora that need conversion require
    `data_directory`, and sentence scores require the `work_directory` of the earlier run;
    `warnings` names the omitted scores. Raises `InputError` if an input file is missing or a
    training flag is invalid.
    """

    def __init__(
        self,
        experiment: Experiment,
        base_directory: Path,
        gpu: bool,
        data_directory: DataDirectory | None = None,
        work_directory: Path | None = None,
    ) -> None:
        corpora = resolve_corpora(experiment, base_directory, data_directory)
        builder = PlanBuilder(experiment, base_directory, gpu, corpora.prefixes)
        system_runs = [
            _add_system_steps(builder, entry, seed, corpora.test_sets)
            for seed in experiment.seeds
            for entry in experiment.systems
        ]
        for entry in experiment.systems:
            is_neural = SYSTEM_KINDS[entry.definition.kind].engine == "neural"
            if is_neural and experiment.resolve_overrides(entry).ensemble:
                members = [run for run in system_runs if run.name == entry.name]
                system_runs.append(add_ensemble_steps(builder, members))
        scores = SentenceScores({}, [])
        if experiment.sentence_scores and work_directory:
            translations = _find_current_translations(builder, system_runs, work_directory)
            scores = find_sentence_scores(experiment, base_directory, translations)
        _add_report_step(builder, system_runs, corpora, scores)
        self.inputs, self.settings, self.warnings = (
            builder.inputs,
            builder.settings,
            scores.warnings,
        )
        self.steps = list(builder.steps_by_directory.values())


def _find_current_translations(
    plan: PlanBuilder, system_runs: list[PlannedSystemRun], work_directory: Path
) -> dict[tuple[str, int], Path | None]:
    """Return the test.hyp of each system name and seed, or None if its step is pending."""
    pending = find_pending_steps(list(plan.steps_by_directory.values()), work_directory)
    pending_directories = {step.directory for step in pending}
    return {
        (run.name, run.seed): None
        if run.test_directory in pending_directories
        else work_directory / run.system_directory / TEST_TRANSLATIONS_FILE
        for run in system_runs
    }


def _add_system_steps(
    plan: PlanBuilder, entry: SystemEntry, seed: int, test_sets: list[TestSetInfo]
) -> PlannedSystemRun:
    """Add the steps that train and build one system, and translate the test set with it."""
    kind = SYSTEM_KINDS[entry.definition.kind]
    overrides = plan.experiment.resolve_overrides(entry)
    training_steps = kind.add_training_steps(plan, entry, seed)
    preordered_dataset_step = kind.get_preordered_dataset_step(training_steps)
    rescoring_steps = {
        name: _add_reordering_model_step(plan, name, seed, overrides.max_updates)
        for name in entry.rescore
    }
    model_steps = [*training_steps, *rescoring_steps.values()]
    is_neural = kind.engine == "neural"
    record = SystemRecord(
        engine=kind.engine,
        preordering=kind.preordering,
        parser=entry.parser or DEFAULT_PARSER,
        decoding=overrides.decode if is_neural else PHRASE_DECODING,
        rescoring_models=list(rescoring_steps),
    )
    resources = training_steps[0].resources
    if is_neural:
        resources = plan.estimator.estimate_model_step(240, resources.gpu_memory_mb)
    label, destination = f"{entry.name}, seed {seed}", f"../systems/{entry.name}/{seed}"
    build_step = plan.add_step(
        f"Build {label}",
        f"systems/{entry.name}/{seed}/build",
        compute_digest([step.key for step in model_steps], record.model_dump(), has_ctranslate2()),
        BuildSystem(
            destination=destination,
            kind=entry.definition.kind,
            record=record,
            data=plan.dataset_directory,
            model_data=get_dataset_directory(preordered_dataset_step or plan.prepare_step),
            training_steps=[step.directory for step in training_steps],
            reordering_models=[step.directory for step in rescoring_steps.values()],
            source_stream=entry.source_stream,
        ),
        resources,
        [plan.prepare_step, *model_steps],
        external_outputs=[f"{destination}/{MANIFEST_FILE_NAME}"],
    )
    line_counts = {f"test.{info.name}.hyp": info.line_count for info in test_sets}
    line_counts = line_counts if len(test_sets) > 1 else {}
    test_step = plan.add_step(
        f"Translate the test set with {label}",
        f"systems/{entry.name}/{seed}/test",
        compute_digest(build_step.key, plan.prepare_step.key, *line_counts.items()),
        TranslateTest(
            system=destination,
            data=plan.dataset_directory,
            source_stream=entry.source_stream,
            line_counts=line_counts,
        ),
        resources,
        [plan.prepare_step, build_step],
        external_outputs=[
            f"{destination}/{name}" for name in (TEST_TRANSLATIONS_FILE, *line_counts)
        ],
    )
    return PlannedSystemRun(
        name=entry.name,
        seed=seed,
        description=entry.description,
        oracle=kind.is_oracle,
        stream=entry.source_stream,
        system_directory=destination,
        build_directory=build_step.directory,
        test_directory=test_step.directory,
        rules_directory=preordered_dataset_step.directory if preordered_dataset_step else None,
    )


def _add_reordering_model_step(
    plan: PlanBuilder, name: str, seed: int, max_updates: int | None
) -> Step:
    epochs = plan.limit_epochs(ModelSettings.epochs, max_updates)
    return plan.add_step(
        f"Train the {name} model for rescoring, seed {seed}",
        f"lm-{name}",
        compute_digest(plan.train_key, name, seed, epochs),
        TrainReorderingModel(data=plan.dataset_directory, name=name, seed=seed, epochs=epochs),
        plan.estimator.estimate_model_step(240 + plan.corpus_size.pairs // 1000),
        [plan.prepare_step],
        cached_output=MODEL_FILE,
    )


def _add_report_step(
    plan: PlanBuilder, system_runs: list[PlannedSystemRun], corpora: Corpora, scores: SentenceScores
) -> None:
    experiment = plan.experiment
    sources, references = plan.snapshots["test"].files[:2]
    test_steps = [plan.steps_by_directory[run.test_directory] for run in system_runs]
    omitted = map(normalize_metric_name, experiment.sentence_scores.keys() - scores.files.keys())
    job = Report(
        data=plan.dataset_directory,
        sources=sources.snapshot,
        references=references.snapshot,
        system_runs=system_runs,
        test_sets=corpora.test_sets,
        metric=MAIN_METRIC
        if normalize_metric_name(experiment.metric) in omitted
        else experiment.metric,
        sentence_scores={
            metric: {name: [file.snapshot for file in files] for name, files in systems.items()}
            for metric, systems in scores.files.items()
        },
        lower_is_better=[
            metric for metric in scores.files if experiment.sentence_scores[metric].lower_is_better
        ],
    )
    score_files = [
        file for systems in scores.files.values() for files in systems.values() for file in files
    ]
    plan.add_step(
        "Score the systems and write the report",
        REPORT_STEP_DIRECTORY,
        # The paths of the snapshots in `job` contain their checksums.
        compute_digest(
            [step.key for step in test_steps], job.model_dump(), version("fairseq-reorder")
        ),
        job,
        plan.estimator.estimate_report_step(),
        [plan.prepare_step, *test_steps],
        external_outputs=[f"../{name}" for name in REPORT_FILES],
        inputs=[sources, references, *corpora.reference_files, *score_files],
    )
