"""Run an experiment file, from planning its steps to its report."""

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from fairseq_reorder.errors import InputError, ReorderError
from fairseq_reorder.runtime.cpu import get_core_count
from fairseq_reorder.runtime.locks import try_acquire_lock
from fairseq_reorder.text.reader import StrPath
from fairseq_reorder.workflow.experiment.config import read_experiment
from fairseq_reorder.workflow.experiment.inputs.data_directory import DATA_DIRECTORY, DataDirectory
from fairseq_reorder.workflow.experiment.plan import REPORT_FILES, RESULTS_FILE, Plan
from fairseq_reorder.workflow.experiment.scheduler.gpus import GpuPool, detect_gpus
from fairseq_reorder.workflow.experiment.scheduler.launcher import (
    SNAKEMAKE_LOG_FILE,
    find_profile,
    launch_snakemake,
)
from fairseq_reorder.workflow.experiment.scheduler.monitor import (
    monitor_steps,
    print_cached_summaries,
)
from fairseq_reorder.workflow.experiment.scheduler.tensorboard import write_tensorboard_curves
from fairseq_reorder.workflow.experiment.schema import Experiment
from fairseq_reorder.workflow.experiment.snapshots import (
    create_snapshots,
    remove_snapshots,
    restore_paths,
)
from fairseq_reorder.workflow.experiment.steps import (
    ERROR_FILE,
    LOG_FILE,
    WORK_DIRECTORY,
    Step,
    find_pending_steps,
)
from fairseq_reorder.workflow.experiment.validation import (
    RUN_LOCK_FILE,
    check_experiment,
    check_output_directory,
    check_step_outputs,
)


def get_default_output_directory(path: StrPath) -> Path:
    """Return runs/NAME for the experiment file NAME.yaml at `path`."""
    return Path("runs", Path(path).stem)


def list_steps(path: StrPath, output_directory: StrPath) -> list[tuple[Step, bool]]:
    """Return each step of the experiment at `path`, and whether it is pending. Writes nothing."""
    with TemporaryDirectory() as data_path:
        experiment, plan, _ = _plan_experiment(
            path, Path(output_directory), lambda: Path(data_path)
        )
        pending = find_pending_steps(plan.steps, Path(output_directory, WORK_DIRECTORY))
        check_experiment(experiment, plan, pending)
    pending_directories = {step.directory for step in pending}
    return [(step, step.directory in pending_directories) for step in plan.steps]


def format_dry_run(path: StrPath, output_directory: StrPath) -> str:
    """Return one line for each step of the experiment at `path`, with its status and title."""
    return "\n".join(
        f"{'to do' if is_pending else 'done':7}{step.title}"
        for step, is_pending in list_steps(path, output_directory)
    )


def run_experiment(
    path: StrPath,
    out: StrPath,
    *,
    cores: int | None = None,
    profile: str | None = None,
    snakemake_options: Sequence[str] = (),
) -> Path:
    """Run the pending steps of the experiment at `path`, and return the path of results.json.

    `out` is the output directory. `cores` limits a local run, and defaults to all cores. `profile`
    is a Snakemake profile, or "slurm" for the bundled one. Raises `InputError` if the experiment is
    invalid or `out` is in use, and `ReorderError` if a step fails.
    """
    output_directory, work_directory = Path(out), Path(out, WORK_DIRECTORY)
    with ExitStack() as locks:

        @cache
        def lock_output_directory() -> None:
            output_directory.mkdir(parents=True, exist_ok=True)
            if not try_acquire_lock(output_directory / RUN_LOCK_FILE, locks):
                raise InputError(f"another `run` is writing to {output_directory}")

        def acquire_data_directory() -> Path:
            lock_output_directory()
            return output_directory / DATA_DIRECTORY

        experiment, plan, gpus = _plan_experiment(path, output_directory, acquire_data_directory)
        profile = profile and find_profile(profile)
        gpu_pool = None
        if pending := find_pending_steps(plan.steps, work_directory):
            check_experiment(experiment, plan, pending)
            if not profile and (gpu_count := max(step.resources.gpu for step in pending)):
                gpus = gpus or detect_gpus(True)
                if gpu_count > len(gpus):
                    raise InputError(
                        f"a step needs {gpu_count} GPUs, but this machine has {len(gpus)}"
                    )
                gpu_pool = GpuPool(free_memory_mb=gpus, slots_per_gpu=experiment.jobs_per_gpu)
        lock_output_directory()
        if experiment.tensorboard:
            locks.enter_context(write_tensorboard_curves(plan.steps, output_directory))
        print_cached_summaries(plan.steps, work_directory)
        if pending := find_pending_steps(plan.steps, work_directory):
            work_directory.mkdir(exist_ok=True)
            create_snapshots((file for step in pending for file in step.inputs), work_directory)
            for name in REPORT_FILES:  # A failed run must not leave a stale report.
                if (output_directory / name).exists():
                    (output_directory / name).replace(work_directory / f"previous-{name}")
            with launch_snakemake(
                pending, work_directory, get_core_count(cores), gpu_pool, profile, snakemake_options
            ) as process:
                monitor_steps(process, pending, work_directory)
            _check_steps_finished(pending, work_directory)
            remove_snapshots(work_directory)
    for warning in plan.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    return output_directory / RESULTS_FILE


def _plan_experiment(
    path: StrPath, output_directory: Path, acquire_data_directory: Callable[[], Path]
) -> tuple[Experiment, Plan, dict[str, int]]:
    """Return the experiment, its plan, and the free memory of each detected GPU."""
    experiment, base_directory = read_experiment(path)
    # With `gpu: true`, the steps may run on another machine.
    gpus = {} if experiment.gpu else detect_gpus(experiment.gpu)
    check_output_directory(output_directory)
    plan = Plan(
        experiment,
        base_directory,
        bool(experiment.gpu or gpus),
        DataDirectory(output_directory / DATA_DIRECTORY, acquire_data_directory),
        output_directory / WORK_DIRECTORY,
    )
    check_step_outputs(output_directory, plan)
    return experiment, plan, gpus


def _check_steps_finished(steps: Sequence[Step], work_directory: Path) -> None:
    """Raise `ReorderError`, with the error message and the log's path, if a step is unfinished."""
    unfinished = [step for step in steps if not step.is_finished(work_directory)]
    for step in unfinished:
        directory = work_directory / step.directory
        if step.get_status(work_directory) == "failed":
            message = restore_paths((directory / ERROR_FILE).read_text("utf-8"), step.inputs)
            raise ReorderError(f"{step.title}: {message}\nLog file: {directory / LOG_FILE}")
    for step in unfinished:
        if step.get_status(work_directory) == "running":
            raise ReorderError(
                f"{step.title}: the process was killed, possibly at its memory or time limit\n"
                f"Log file: {work_directory / step.directory / LOG_FILE}"
            )
    if unfinished:
        log_path = work_directory / SNAKEMAKE_LOG_FILE
        lines = log_path.read_text("utf-8", "replace").split("\n")
        start = next(
            (index for index, line in enumerate(lines) if "error" in line.lower()), len(lines)
        )
        message = " ".join(" ".join(lines[start : start + 2]).split())[:300]
        raise ReorderError(
            f"Snakemake stopped: {message or 'some steps are unfinished'}\nLog file: {log_path}"
        )
