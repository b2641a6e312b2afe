"""Measure the scheduler's overhead by repeating a finished run's steps as no-ops."""

import argparse
import tempfile
import time
from pathlib import Path

from timing import REORDER, measure

from fairseq_reorder.workflow.experiment.config import read_experiment
from fairseq_reorder.workflow.experiment.plan import Plan
from fairseq_reorder.workflow.experiment.scheduler.launcher import launch_snakemake
from fairseq_reorder.workflow.experiment.scheduler.monitor import monitor_steps
from fairseq_reorder.workflow.experiment.steps import WORK_DIRECTORY, Job, read_elapsed_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment")
    parser.add_argument("out", type=Path, help="the output directory of a run on a CPU")
    args = parser.parse_args()
    plan = Plan(*read_experiment(args.experiment), gpu=False)
    planning = measure(REORDER, "run", args.experiment, "--out", args.out).wall
    work_seconds = sum(
        read_elapsed_seconds(args.out / WORK_DIRECTORY / step.directory) for step in plan.steps
    )
    noop_steps = [step.model_copy(update={"job": Job(), "outputs": []}) for step in plan.steps]
    with tempfile.TemporaryDirectory() as temporary_directory:
        start = time.perf_counter()
        with launch_snakemake(noop_steps, Path(temporary_directory), 1, None, None, []) as process:
            monitor_steps(process, noop_steps, Path(temporary_directory))
        overhead = planning + time.perf_counter() - start
        if not all(step.is_finished(Path(temporary_directory)) for step in noop_steps):
            raise SystemExit("the no-op steps failed")
    print(f"A run with nothing to do takes {planning:.1f} s.")
    print(f"{len(noop_steps)} steps: {work_seconds:.0f} s of work, {overhead:.1f} s of overhead")


if __name__ == "__main__":
    main()
