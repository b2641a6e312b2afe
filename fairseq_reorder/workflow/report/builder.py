"""Score an experiment's runs, and write its report."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from fairseq_reorder.data.layout import BASELINE_STREAM
from fairseq_reorder.data.settings import Settings
from fairseq_reorder.errors import InputError
from fairseq_reorder.evaluation.attribution import attribute_gain
from fairseq_reorder.evaluation.formatting.tables import TableFormat
from fairseq_reorder.evaluation.translation_scores import TranslationScorer
from fairseq_reorder.text.escaping import escape_word
from fairseq_reorder.text.languages import resolve_language
from fairseq_reorder.text.writer import open_outputs
from fairseq_reorder.workflow.report import groups
from fairseq_reorder.workflow.report.examples import ExampleFinder, ExampleRun
from fairseq_reorder.workflow.report.inputs import ScoringOptions, SystemRun
from fairseq_reorder.workflow.report.methods import collect_methods
from fairseq_reorder.workflow.report.page import render_page
from fairseq_reorder.workflow.report.reference_data import ReferenceData
from fairseq_reorder.workflow.report.results import (
    Results,
    SystemResults,
    Training,
    render_results_table,
)
from fairseq_reorder.workflow.report.scoring import read_system, score_systems

_TABLE_FILES: dict[str, TableFormat] = {
    "results.md": "markdown",
    "results.tex": "latex",
    "results.csv": "csv",
}


def build_translation_scorer(
    settings: Settings, target_lines: Iterable[str] = ()
) -> TranslationScorer:
    """Build the scorer of a corpus, so that a missing extra is reported before training.

    If `settings` has no target language, it is detected from the script of `target_lines`.
    """
    return TranslationScorer(
        resolve_language(settings.target_language or settings.target, target_lines),
        tokenized=settings.tokenized,
        lowercase=settings.lowercase,
        segmentation=settings.segmentation,
    )


def write_report(
    dataset_directory: Path,
    sources: Path,
    references: Path,
    runs: Sequence[SystemRun],
    output_directory: Path,
    options: ScoringOptions | None = None,
) -> None:
    """Score `runs`, and write `report.html`, `results.json` and the tables to `output_directory`.

    `sources` and `references` are the original test files, before preparation. Raises `InputError`
    if `runs` is empty or a file's line count differs from the test set's.
    """
    results = _compute_results(
        ReferenceData(dataset_directory),
        sources,
        references,
        _group_runs_by_system(runs),
        options or ScoringOptions(),
    )
    paths = (output_directory / name for name in ("report.html", "results.json", *_TABLE_FILES))
    with open_outputs(*paths) as (html_writer, json_writer, *table_writers):
        html_writer.write(render_page(results))
        json_writer.write_lines([results.model_dump_json(indent=1)])
        for writer, table_format in zip(table_writers, _TABLE_FILES.values(), strict=True):
            writer.write_lines(render_results_table(results, table_format))


def _group_runs_by_system(runs: Sequence[SystemRun]) -> list[list[SystemRun]]:
    """Group `runs` by system and sort them by seed, with the baseline first and oracles last."""
    if not runs:
        raise InputError("runs is empty; a report requires at least one system")
    systems = defaultdict(list)
    for run in runs:
        systems[run.name].append(run)
    return sorted(
        (sorted(system_runs, key=lambda run: run.seed) for system_runs in systems.values()),
        key=lambda system_runs: (system_runs[0].oracle, system_runs[0].name != BASELINE_STREAM),
    )


def _compute_results(
    reference_data: ReferenceData,
    sources: Path,
    references: Path,
    systems: list[list[SystemRun]],
    options: ScoringOptions,
) -> Results:
    manifest, settings = reference_data.manifest, reference_data.manifest.settings
    # A version 1 manifest has file suffixes instead of language codes.
    source_language = resolve_language(manifest.source_language, reference_data.sources)
    target_language = resolve_language(manifest.target_language, reference_data.references)
    scorer = build_translation_scorer(
        settings.model_copy(update={"target_language": target_language})
    )
    reference_lines = reference_data.read_parallel_lines(references)
    texts = [read_system(runs, reference_data, options) for runs in systems]
    statistics, comparison, test_sets = score_systems(reference_lines, texts, scorer, options)
    # The analyses below use only BLEU.
    statistics = [system._replace(sentence_scores={}) for system in statistics]

    rows, example_runs = [], []
    for runs, text, system_statistics, scores in zip(
        systems, texts, statistics, comparison.systems, strict=True
    ):
        first_run = runs[0]
        streams = [
            reference_data.read_parallel_lines(run.preordered) for run in runs if run.preordered
        ]
        rows.append(
            SystemResults(
                **dict(scores),
                description=first_run.description,
                stream=first_run.stream,
                order=reference_data.compute_order_quality(
                    streams, first_run.stream, allow_insertions=first_run.inserts_words
                )
                if streams
                else None,
                training=[Training.model_validate(run, from_attributes=True) for run in runs],
            )
        )
        stream = streams[0] if first_run.preordered else None
        example_runs.append(
            ExampleRun(
                first_run.name, first_run.seed, text.runs[0], system_statistics.counts[0], stream
            )
        )

    finder = ExampleFinder(
        reference_data,
        reference_data.read_parallel_lines(sources),
        reference_lines,
        options.test_sets,
    )
    compared_runs = example_runs[1:] if comparison.baseline else []
    unchanged = [" ".join(map(escape_word, line.split())) for line in reference_data.sources]
    return Results(
        **comparison.model_dump(exclude={"systems"}),
        systems=rows,
        test_sets=test_sets,
        methods=collect_methods(manifest, reference_data.layout),
        source=settings.source,
        target=settings.target,
        source_language=source_language,
        target_language=target_language,
        training_pairs=manifest.splits["train"].pairs,
        dropped_training_pairs=manifest.splits["train"].dropped,
        unaligned_fraction=reference_data.unaligned_fraction,
        attribution=attribute_gain(statistics, comparison),
        unchanged_order=reference_data.compute_order_quality([unchanged], BASELINE_STREAM),
        by_length=groups.score_by_length(statistics, reference_data.lengths),
        by_reordering=groups.score_by_reordering(statistics, reference_data.ranks),
        examples=[
            example
            for run in compared_runs
            for example in finder.find_examples(run, example_runs[0])
        ],
    )
