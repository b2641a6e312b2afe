"""Copy the learning curves in the training logs to TensorBoard event files."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from threading import Event

from fairseq_reorder.errors import MissingExtraError
from fairseq_reorder.workflow.experiment.jobs.system import BuildSystem
from fairseq_reorder.workflow.experiment.jobs.training import TrainWithFairseq
from fairseq_reorder.workflow.experiment.jobs.training_log import read_scalars
from fairseq_reorder.workflow.experiment.steps import LOG_FILE, WORK_DIRECTORY, Step

TENSORBOARD_DIRECTORY = "tensorboard"
_POLL_SECONDS = 15


@contextmanager
def write_tensorboard_curves(steps: Sequence[Step], output_directory: Path) -> Iterator[None]:
    """Keep `output_directory`/tensorboard/NAME/SEED up to date while the block runs.

    The curves come from the logs, so they include steps that are finished or shared by systems.
    Raises `MissingExtraError` if TensorBoard is not installed.
    """
    if not find_spec("tensorboard"):
        raise MissingExtraError("Writing TensorBoard curves", "tensorboard")
    stop_event = Event()
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(_poll_logs, steps, output_directory, stop_event)
        try:
            yield
        finally:
            stop_event.set()
        future.result()


def _find_training_logs(steps: Sequence[Step]) -> Iterator[tuple[Path, Path]]:
    """Yield the TensorBoard run name and the log path of each fairseq model of each system."""
    jobs = {step.directory: step.job for step in steps}
    for job in jobs.values():
        if isinstance(job, BuildSystem):
            run_name = Path(*Path(job.destination).parts[-2:])
            for index, directory in enumerate(job.training_steps):
                if isinstance(jobs[directory], TrainWithFairseq):
                    yield run_name / "stage1" if index else run_name, Path(directory, LOG_FILE)


def _poll_logs(steps: Sequence[Step], output_directory: Path, stop_event: Event) -> None:
    from tensorboard.summary import Writer

    with ExitStack() as exit_stack:
        runs = []
        for run_name, log_path in _find_training_logs(steps):
            run_directory = output_directory / TENSORBOARD_DIRECTORY / run_name
            for stale_path in run_directory.glob("events.out.tfevents.*"):
                stale_path.unlink()
            writer = exit_stack.enter_context(closing(Writer(str(run_directory))))
            last_updates: dict[str, int] = {}
            runs.append((writer, output_directory / WORK_DIRECTORY / log_path, last_updates))
        is_stopped = False
        while not is_stopped:
            is_stopped = stop_event.wait(_POLL_SECONDS)
            for writer, log_path, last_updates in runs:
                for tag, update, value in read_scalars(log_path) if log_path.exists() else ():
                    if update > last_updates.get(tag, -1):
                        last_updates[tag] = update
                        writer.add_scalar(tag, value, update)
                writer.flush()
