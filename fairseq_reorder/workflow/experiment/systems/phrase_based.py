"""The kind of system whose translation model is phrase-based."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Literal, cast

from fairseq_reorder.errors import InputError
from fairseq_reorder.phrase_based.model_directory import (
    BASE_COMPONENTS,
    PHRASE_TABLE,
    RECORD_FILE,
    ModelRecord,
    get_component_path,
)
from fairseq_reorder.phrase_based.search.settings import SearchSettings
from fairseq_reorder.phrase_based.settings import TableSettings, TuningSettings
from fairseq_reorder.plugins.preorderers import PREORDERER_KINDS
from fairseq_reorder.workflow.experiment.jobs.data import RULE_ORDER
from fairseq_reorder.workflow.experiment.jobs.phrase_corpus import (
    LEXICON_FILE,
    PhraseText,
    WritePhraseCorpus,
)
from fairseq_reorder.workflow.experiment.jobs.phrase_training import (
    TUNING_FILE,
    TrainPhraseTables,
    TunePhraseWeights,
)
from fairseq_reorder.workflow.experiment.jobs.training import MODEL_FILE
from fairseq_reorder.workflow.experiment.schema import SystemEntry
from fairseq_reorder.workflow.experiment.snapshots import plan_file_snapshot
from fairseq_reorder.workflow.experiment.steps import Step, compute_digest, read_elapsed_seconds
from fairseq_reorder.workflow.experiment.systems.phrase_features import add_feature_step
from fairseq_reorder.workflow.experiment.systems.plan_builder import (
    PlanBuilder,
    get_dataset_directory,
)
from fairseq_reorder.workflow.experiment.systems.preorderer_steps import (
    add_learned_preorderer_step,
    add_rules_step,
)
from fairseq_reorder.workflow.report.inputs import Setting, TrainedModel
from fairseq_reorder.workflow.translation.system_directory import (
    PHRASE_MODEL_DIRECTORY,
    Engine,
    Preordering,
)

_APPLICABLE_KEYS = {"name", "system", "phrase", "rules", "parser", "encoder", "max_updates"}


class PhraseBasedKind:
    """A phrase-based model, after an optional preorderer. Implements `SystemKind`.

    The seed affects only tuning, so all seeds share the models. The steps are tuning, the corpus,
    the tables, any further feature model and any preorderer, in that order.
    """

    engine: Engine = "phrase"
    is_oracle = False

    def __init__(self, preordering: Literal["none", "learned", "rules"]) -> None:
        self.preordering: Preordering = preordering
        self.uses_parser = preordering == "rules"

    def validate_entry(self, entry: SystemEntry) -> None:
        """Raise `InputError` if `entry` sets a key of neural systems, or an unused `parser`."""
        if keys := sorted(entry.model_fields_set - _APPLICABLE_KEYS):
            raise InputError(f"{entry.system} is phrase-based; remove `{keys[0]}`")
        if entry.parser and not self.uses_parser:
            raise InputError(f"{entry.system} has no rules, so it takes no parser")

    def add_training_steps(self, plan: PlanBuilder, entry: SystemEntry, seed: int) -> list[Step]:
        """Add the steps that preorder the corpus, train the models and tune the weights."""
        options = plan.experiment.resolve_overrides(entry).phrase
        text, preorderer_steps = self._add_preorderer_steps(plan, entry)
        text_steps = [plan.prepare_step, *preorderer_steps]
        resources = plan.estimator.estimate_phrase_step()
        corpus_step = plan.add_step(
            f"Write the training text of {entry.name}",
            "phrase-corpus",
            compute_digest(plan.train_key, [step.key for step in preorderer_steps]),
            WritePhraseCorpus(text=text),
            resources,
            text_steps,
            cached_output=LEXICON_FILE,
        )
        settings = options.build_settings(TableSettings)
        files = [
            plan_file_snapshot(plan.base_directory / Path(path).expanduser(), "monolingual")
            for path in options.monolingual
        ]
        snapshots = [file.snapshot for file in files]  # The paths are checksums.
        tables_step = plan.add_step(
            f"Train the phrase table and n-gram models of {entry.name}",
            "phrase-tables",
            compute_digest(corpus_step.key, asdict(settings), snapshots),
            TrainPhraseTables(
                corpus=corpus_step.directory, settings=settings, text=text, monolingual=snapshots
            ),
            resources,
            [corpus_step, *text_steps],
            cached_output=get_component_path("", PHRASE_TABLE).name,
            inputs=files,
        )
        model_steps = dict.fromkeys(BASE_COMPONENTS, tables_step)
        record = ModelRecord(search=options.build_settings(SearchSettings))
        feature_steps = []
        if feature := entry.definition.phrase_feature:
            feature_steps = [add_feature_step(plan, entry, corpus_step)]
            model_steps[feature] = feature_steps[0]
            field = "neural_models" if feature.startswith("neural") else "class_models"
            record = record.model_copy(update={field: [feature]})
        job = TunePhraseWeights(
            text=text,
            record=record,
            component_paths={
                name: str(get_component_path(step.directory, name))
                for name, step in model_steps.items()
            },
            settings=options.build_settings(TuningSettings),
            seed=seed,
        )
        tuning_step = plan.add_step(
            f"Tune {entry.name}, seed {seed}",
            "phrase-weights",
            compute_digest(plan.tuning_key, job.model_dump(exclude={"text"})),
            job,
            resources,
            [tables_step, *feature_steps, *text_steps],
            cached_output=RECORD_FILE,
        )
        return [tuning_step, corpus_step, tables_step, *feature_steps, *preorderer_steps]

    def _add_preorderer_steps(
        self, plan: PlanBuilder, entry: SystemEntry
    ) -> tuple[PhraseText, list[Step]]:
        if self.preordering == "rules":
            step = add_rules_step(plan, entry)
            return PhraseText(data=get_dataset_directory(step), order=RULE_ORDER), [step]
        if self.preordering == "learned":
            step = add_learned_preorderer_step(plan, entry, plan.settings.seed)
            path = f"{step.directory}/{MODEL_FILE}"
            return PhraseText(data=plan.dataset_directory, preorderer=path), [step]
        return PhraseText(data=plan.dataset_directory), []

    def get_preordered_dataset_step(self, steps: Sequence[Step]) -> Step | None:
        """Return the step that applies the rules, if there is one."""
        return steps[-1] if self.uses_parser else None

    def export_models(self, steps: Sequence[Step], system_directory: Path) -> None:
        """Copy the phrase-based model, the lexicon and any preorderer."""
        model_directory = system_directory / PHRASE_MODEL_DIRECTORY
        model_directory.mkdir()
        for name, path in cast(TunePhraseWeights, steps[0].job).component_paths.items():
            shutil.copyfile(path, get_component_path(model_directory, name))
        shutil.copyfile(Path(steps[0].directory, RECORD_FILE), model_directory / RECORD_FILE)
        shutil.copyfile(Path(steps[1].directory, LEXICON_FILE), system_directory / LEXICON_FILE)
        if kind := PREORDERER_KINDS.get(self.preordering):
            file_name = kind.file_name if self.uses_parser else MODEL_FILE
            shutil.copyfile(Path(steps[-1].directory, file_name), system_directory / kind.file_name)

    def read_training_statistics(self, steps: Sequence[Step]) -> list[TrainedModel]:
        """Return the time and the settings of training and tuning, and the preorderer's time."""
        seconds = [read_elapsed_seconds(Path(step.directory)) for step in steps]
        preorderer_seconds = seconds.pop() if self.preordering != "none" else None
        models = [
            TrainedModel("translator", None, sum(seconds), None, [], None, _collect_settings(steps))
        ]
        if self.preordering == "learned" and preorderer_seconds is not None:
            models.append(TrainedModel("stage 1", None, preorderer_seconds, None, []))
        return models


def _collect_settings(steps: Sequence[Step]) -> dict[str, dict[str, Setting]]:
    """Return the settings for the report's methods section, by its labels."""
    tuning, tables = cast(TunePhraseWeights, steps[0].job), cast(TrainPhraseTables, steps[2].job)
    result = json.loads(Path(steps[0].directory, TUNING_FILE).read_bytes())
    groups: dict[str, dict[str, Setting]] = {
        "phrase-based models": dict.fromkeys(tuning.record.components, True)
        | asdict(tables.settings)
        | ({"monolingual_files": len(tables.monolingual)} if tables.monolingual else {}),
        "stack search": asdict(tuning.record.search),
        "tuning": {
            "k-best batch MIRA": True,
            "sentences": result["sentence_count"],
            "nbest_size": tuning.settings.nbest_size,
            "pop_limit": min(tuning.settings.tuning_pop_limit, tuning.record.search.pop_limit),
        },
        "tuning iterations": {
            f"{len(result['bleu_scores'])}"
            + ("" if result["has_converged"] else " (not converged)"): True
        },
    }
    for step in steps[3:]:
        if settings := getattr(step.job, "report_settings", None):
            groups["feature model"] = settings
    return groups
