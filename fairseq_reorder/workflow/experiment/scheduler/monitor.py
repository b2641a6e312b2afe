"""Print the progress of running steps."""

import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.text import Text

from fairseq_reorder.workflow.experiment.steps import Step

_POLL_SECONDS = 0.5
_PROGRESS_INTERVAL_SECONDS = 60  # Used when stderr is not a terminal.


def print_cached_summaries(steps: Sequence[Step], work_directory: Path) -> None:
    """Print the summaries of the steps that an earlier run finished."""
    console = Console(stderr=True)
    for step in steps:
        if step.is_shared and step.is_finished(work_directory):
            _print_summary(console, step, work_directory)


def _print_summary(console: Console, step: Step, work_directory: Path) -> None:
    for line in step.job.read_summary(work_directory / step.directory):
        console.out(f"{step.title}: {line}", highlight=False)


def monitor_steps(
    process: subprocess.Popen[bytes], steps: Sequence[Step], work_directory: Path
) -> None:
    """Print the status changes and progress of `steps` to stderr until `process` exits."""
    console = Console(stderr=True)
    statuses = {step.directory: "waiting" for step in steps}
    start_times: dict[str, float] = {}
    last_progress_time = time.monotonic()

    def format_progress(step: Step) -> str:
        elapsed = timedelta(seconds=round(time.monotonic() - start_times[step.directory]))
        with suppress(OSError, ValueError):  # A log may be read in the middle of a line.
            if statuses[step.directory] == "running" and (
                detail := step.job.read_progress(work_directory / step.directory)
            ):
                return f"{step.title} ({elapsed}; {detail})"
        return f"{step.title} ({elapsed})"

    with Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False) as live:
        has_exited = False
        while not has_exited:
            with suppress(subprocess.TimeoutExpired):
                has_exited = process.wait(_POLL_SECONDS) is not None
            for step in steps:
                if (
                    statuses[step.directory] == "done"
                    or (status := step.get_status(work_directory)) == statuses[step.directory]
                ):
                    continue
                statuses[step.directory] = status
                start_times.setdefault(step.directory, time.monotonic())
                done_count = list(statuses.values()).count("done")
                if status in ("done", "failed"):
                    console.out(
                        f"[{done_count}/{len(steps)}] {status}: {format_progress(step)}",
                        highlight=False,
                    )
                    if status == "done":
                        _print_summary(console, step, work_directory)
                elif status == "running" and not console.is_terminal:
                    console.out(f"started: {step.title}", highlight=False)
            running = [step for step in steps if statuses[step.directory] == "running"]
            if console.is_terminal:
                live.update(Text("\n".join(map(format_progress, running))), refresh=True)
            elif time.monotonic() - last_progress_time > _PROGRESS_INTERVAL_SECONDS:
                last_progress_time = time.monotonic()
                for step in running:
                    console.out(f"running: {format_progress(step)}", highlight=False)
