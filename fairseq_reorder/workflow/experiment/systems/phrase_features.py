"""Plans the further model of a phrase-based system: an OSM over tags or classes, or a network."""

from pathlib import Path
from typing import cast

from fairseq_reorder.lm.settings import ModelSettings
from fairseq_reorder.phrase_based.model_directory import CLASS_MODEL, TAG_MODEL, get_component_path
from fairseq_reorder.phrase_based.settings import TableSettings
from fairseq_reorder.streams.tags import StreamKind
from fairseq_reorder.text.languages import normalize_language_code
from fairseq_reorder.workflow.experiment.jobs.phrase_training import (
    TrainClassModel,
    TrainNeuralFeature,
    TrainTagModel,
)
from fairseq_reorder.workflow.experiment.schema import SystemEntry
from fairseq_reorder.workflow.experiment.snapshots import plan_file_snapshot
from fairseq_reorder.workflow.experiment.steps import InputFile, Job, Step, compute_digest
from fairseq_reorder.workflow.experiment.systems.plan_builder import PlanBuilder

_WEB_MODEL_LANGUAGES = ("en", "zh")  # spaCy names its other models after news text.


def add_feature_step(plan: PlanBuilder, entry: SystemEntry, corpus_step: Step) -> Step:
    """Add the step that trains the `phrase_feature` of `entry`.

    Raises `InputError` if a file of tags is missing.
    """
    overrides = plan.experiment.resolve_overrides(entry)
    name, options, seed = str(entry.definition.phrase_feature), overrides.phrase, plan.settings.seed
    corpus, settings = corpus_step.directory, options.build_settings(TableSettings)
    resources, files = plan.estimator.estimate_phrase_step(), list[InputFile]()
    job: Job
    if name == CLASS_MODEL:
        job = TrainClassModel(
            corpus=corpus, settings=settings, class_count=options.classes, seed=seed
        )
    elif name == TAG_MODEL:
        data = plan.settings
        taggers = [
            _resolve_tagger(plan, tagger, language, files)
            for tagger, language in (
                (options.source_tagger, data.source_language or data.source),
                (options.target_tagger, data.target_language or data.target),
            )
        ]
        job = TrainTagModel(corpus=corpus, settings=settings, taggers=taggers)
    else:
        epochs = plan.limit_epochs(options.neural_epochs, overrides.max_updates)
        kind = cast(StreamKind, name.removeprefix("neural_"))
        job = TrainNeuralFeature(
            corpus=corpus, settings=ModelSettings(kind, epochs=epochs, seed=seed)
        )
        resources = plan.estimator.estimate_model_step(240 + plan.corpus_size.pairs // 1000)
    return plan.add_step(
        f"Train the {name.replace('_', '-')} model of {entry.name}",
        f"phrase-{name.replace('_', '-')}",
        compute_digest(corpus_step.key, job.model_dump()),
        job,
        resources,
        [corpus_step],
        cached_output=get_component_path("", name).name,
        inputs=files,
    )


def _resolve_tagger(
    plan: PlanBuilder, tagger: str | tuple[str, str] | None, language: str, files: list[InputFile]
) -> str | tuple[str, str]:
    """Return a spaCy model, or the snapshots of a text and its tags, which extend `files`."""
    if isinstance(tagger, tuple):
        text, tags = (
            plan_file_snapshot(plan.base_directory / Path(path).expanduser(), "tagger")
            for path in tagger
        )
        files += [text, tags]
        return text.snapshot, tags.snapshot
    if tagger is None:
        code = normalize_language_code(language) or language
        tagger = f"{code}_core_{'web' if code in _WEB_MODEL_LANGUAGES else 'news'}_sm"
    directory = plan.base_directory / Path(tagger).expanduser()
    return str(directory) if directory.is_dir() else tagger
