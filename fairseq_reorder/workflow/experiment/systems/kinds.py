"""The kinds of system. A new kind is a `SystemKind` class and a row of `SYSTEM_KINDS`."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import override

from fairseq_reorder.data.settings import GOLD_ORDER
from fairseq_reorder.plugins.preorderers import PREORDERER_KINDS
from fairseq_reorder.workflow.experiment.jobs.data import RULE_ORDER
from fairseq_reorder.workflow.experiment.jobs.training import MODEL_FILE
from fairseq_reorder.workflow.experiment.jobs.training_log import (
    BEST_CHECKPOINT,
    read_model_statistics,
)
from fairseq_reorder.workflow.experiment.schema import SystemEntry
from fairseq_reorder.workflow.experiment.steps import Step, read_elapsed_seconds
from fairseq_reorder.workflow.experiment.systems.neural import (
    NeuralKind,
    add_fairseq_step,
    add_translation_model_step,
)
from fairseq_reorder.workflow.experiment.systems.phrase_based import PhraseBasedKind
from fairseq_reorder.workflow.experiment.systems.plan_builder import PlanBuilder
from fairseq_reorder.workflow.experiment.systems.preorderer_steps import (
    add_learned_preorderer_step,
    add_rules_step,
)
from fairseq_reorder.workflow.experiment.systems.protocol import SystemKind
from fairseq_reorder.workflow.report.inputs import TrainedModel
from fairseq_reorder.workflow.translation.system_directory import Preordering


class OracleKind(NeuralKind):
    """A translation model that reads the reference stream."""

    preordering: Preordering = "oracle"
    is_oracle = True


class SequencePreorderingKind(NeuralKind):
    """A sequence-to-sequence preorderer (stage 1), followed by a translation model."""

    preordering: Preordering = "sequence"
    uses_stage1_flags = True

    @override
    def add_training_steps(self, plan: PlanBuilder, entry: SystemEntry, seed: int) -> list[Step]:
        preorderer_step = add_fairseq_step(
            plan,
            entry,
            seed,
            plan.prepare_step,
            model_name="stage 1",
            directory=f"stage1-{entry.source_stream}",
            task_flags={"task": "preordering", "stream": entry.source_stream},
            user_flags=plan.experiment.resolve_overrides(entry).stage1,
        )
        return [*super().add_training_steps(plan, entry, seed), preorderer_step]

    @override
    def export_models(self, steps: Sequence[Step], system_directory: Path) -> None:
        super().export_models(steps, system_directory)

        from fairseq_reorder.plugins.models.export import save_inference_checkpoint

        save_inference_checkpoint(
            Path(steps[1].directory, BEST_CHECKPOINT),
            system_directory / PREORDERER_KINDS[self.preordering].file_name,
        )

    @override
    def read_training_statistics(self, steps: Sequence[Step]) -> list[TrainedModel]:
        preorderer = read_model_statistics("stage 1", Path(steps[1].directory))
        return [*super().read_training_statistics(steps), preorderer]


class LearnedPreorderingKind(NeuralKind):
    """The learned preorderer, followed by a translation model."""

    preordering: Preordering = "learned"
    # The lex stream is in the gold order, so this kind shares the translation model of `lex`.
    exported_order = GOLD_ORDER

    @override
    def add_training_steps(self, plan: PlanBuilder, entry: SystemEntry, seed: int) -> list[Step]:
        preorderer_step = add_learned_preorderer_step(plan, entry, seed)
        return [*super().add_training_steps(plan, entry, seed), preorderer_step]

    @override
    def export_models(self, steps: Sequence[Step], system_directory: Path) -> None:
        super().export_models(steps, system_directory)
        destination = system_directory / PREORDERER_KINDS[self.preordering].file_name
        shutil.copyfile(Path(steps[1].directory, MODEL_FILE), destination)

    @override
    def read_training_statistics(self, steps: Sequence[Step]) -> list[TrainedModel]:
        elapsed_seconds = read_elapsed_seconds(Path(steps[1].directory))
        preorderer = TrainedModel("stage 1", None, elapsed_seconds, None, [])
        return [*super().read_training_statistics(steps), preorderer]


class RulePreorderingKind(NeuralKind):
    """Tsurgeon rules, followed by a translation model that is trained on their output."""

    preordering: Preordering = "rules"
    uses_parser = True

    @override
    def add_training_steps(self, plan: PlanBuilder, entry: SystemEntry, seed: int) -> list[Step]:
        rules_step = add_rules_step(plan, entry)
        return [add_translation_model_step(plan, entry, seed, rules_step, RULE_ORDER), rules_step]

    @override
    def get_preordered_dataset_step(self, steps: Sequence[Step]) -> Step:
        return steps[1]

    @override
    def export_models(self, steps: Sequence[Step], system_directory: Path) -> None:
        super().export_models(steps, system_directory)
        file_name = PREORDERER_KINDS[self.preordering].file_name
        shutil.copyfile(Path(steps[1].directory, file_name), system_directory / file_name)


# The keys are the values of `SystemDefinition.kind`, and are stored in step.json.
SYSTEM_KINDS: dict[str, SystemKind] = {
    "none": NeuralKind(),
    "oracle": OracleKind(),
    "sequence": SequencePreorderingKind(),
    "learned": LearnedPreorderingKind(),
    "rules": RulePreorderingKind(),
    "phrase": PhraseBasedKind("none"),
    "phrase-learned": PhraseBasedKind("learned"),
    "phrase-rules": PhraseBasedKind("rules"),
}
