"""Plan the ensemble of a system's seeds."""

from collections.abc import Sequence
from typing import cast

from fairseq_reorder.data.layout import MANIFEST_FILE_NAME
from fairseq_reorder.errors import InputError
from fairseq_reorder.workflow.experiment.jobs.ensemble import BuildEnsemble
from fairseq_reorder.workflow.experiment.jobs.report import PlannedSystemRun
from fairseq_reorder.workflow.experiment.jobs.system import BuildSystem
from fairseq_reorder.workflow.experiment.steps import compute_digest
from fairseq_reorder.workflow.experiment.systems.plan_builder import PlanBuilder


def add_ensemble_steps(plan: PlanBuilder, members: Sequence[PlannedSystemRun]) -> PlannedSystemRun:
    """Add the steps that build and test the system NAME-ensemble from the seeds in `members`.

    Raises `InputError` if there is only one seed, or if another system has that name.
    """
    first = members[0]
    name = f"{first.name}-ensemble"
    if len(members) < 2:
        raise InputError("ensemble requires at least two seeds, such as `seeds: [1, 2, 3]`")
    if any(entry.name.lower() == name.lower() for entry in plan.experiment.systems):
        raise InputError(f"name {name!r} is reserved for the ensemble of {first.name}")
    member_steps = [plan.steps_by_directory[member.build_directory] for member in members]
    member_job = cast(BuildSystem, member_steps[0].job)
    directory = f"systems/{name}/{first.seed}"
    destination, resources = f"../{directory}", member_steps[0].resources
    resources = resources.model_copy(update={"runtime": resources.runtime * len(members)})
    build_step = plan.add_step(
        f"Build {name}",
        f"{directory}/build",
        compute_digest([step.key for step in member_steps]),
        BuildEnsemble(
            destination=destination,
            record=member_job.record,
            members=[member.system_directory for member in members],
            build_directories=[member.build_directory for member in members],
            data=member_job.data,
            source_stream=member_job.source_stream,
        ),
        resources,
        [plan.prepare_step, *member_steps],
        external_outputs=[f"{destination}/{MANIFEST_FILE_NAME}"],
    )
    member_test_step = plan.steps_by_directory[first.test_directory]
    test_step = plan.add_step(
        f"Translate the test set with {name}",
        f"{directory}/test",
        compute_digest(build_step.key, member_test_step.key),
        member_test_step.job.model_copy(update={"system": destination}),
        resources,
        [plan.prepare_step, build_step],
        external_outputs=[
            path.replace(first.system_directory, destination) for path in member_test_step.outputs
        ],
    )
    seeds = ", ".join(str(member.seed) for member in members)
    return first.model_copy(
        update={
            "name": name,
            "description": f"{first.description}; ensemble of seeds {seeds}",
            "system_directory": destination,
            "build_directory": build_step.directory,
            "test_directory": test_step.directory,
        }
    )
