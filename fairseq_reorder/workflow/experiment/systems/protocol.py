"""The interface of a kind of system."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from fairseq_reorder.workflow.experiment.schema import SystemEntry
from fairseq_reorder.workflow.experiment.steps import Step
from fairseq_reorder.workflow.experiment.systems.plan_builder import PlanBuilder
from fairseq_reorder.workflow.report.inputs import TrainedModel
from fairseq_reorder.workflow.translation.system_directory import Engine, Preordering


class SystemKind(Protocol):
    """Validates, trains and exports the systems of one kind.

    Every `steps` parameter receives the steps that `add_training_steps` returned, in that order.
    The methods that read files run in the work directory, after those steps have finished.
    """

    engine: Engine  # Stored in system.json. Only neural systems form ensembles.
    preordering: Preordering  # Stored in system.json, where it selects the preorderer.
    is_oracle: bool  # Whether the system's input derives from the reference.
    uses_parser: bool  # Whether the system needs the entry's parser to be installed.

    def validate_entry(self, entry: SystemEntry) -> None:
        """Raise `InputError` if `entry` sets a key that does not apply to this kind."""

    def add_training_steps(self, plan: PlanBuilder, entry: SystemEntry, seed: int) -> list[Step]:
        """Add the steps that train the system to `plan`, and return those that it is built from.

        The first step trains the translation model. Its GPU memory is also reserved for decoding.
        """

    def get_preordered_dataset_step(self, steps: Sequence[Step]) -> Step | None:
        """Return the step that prepares a preordered copy of the dataset, if there is one."""

    def export_models(self, steps: Sequence[Step], system_directory: Path) -> None:
        """Write the models to `system_directory`, which holds the vocabulary and system.json."""

    def read_training_statistics(self, steps: Sequence[Step]) -> list[TrainedModel]:
        """Return the training time and learning curve of each model, for the report."""
