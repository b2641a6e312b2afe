"""Run one step. Snakemake passes the step's directory and thread count as arguments."""

import json
import os
import signal
import sys
import time
import traceback
from contextlib import ExitStack
from pathlib import Path

from fairseq_reorder.errors import ReorderError
from fairseq_reorder.runtime.child_processes import exit_with_parent
from fairseq_reorder.runtime.locks import try_acquire_lock
from fairseq_reorder.runtime.process import disable_malloc_trimming, set_up_process
from fairseq_reorder.text.writer import open_output
from fairseq_reorder.workflow.experiment.scheduler.gpus import GpuPool, detect_gpus
from fairseq_reorder.workflow.experiment.steps import (
    ATTEMPT_SEPARATOR,
    COMPLETION_MARKER,
    ERROR_FILE,
    LOG_FILE,
    RUNNING_MARKER,
    Resources,
    Step,
)

GPU_POOL_VARIABLE = "FAIRSEQ_REORDER_GPUS"  # A `GpuPool` as JSON, unless a cluster allocates GPUs.


def main(directory: Path, threads: int) -> None:
    """Run the step in `directory`, and write its completion marker or its error file."""
    exit_with_parent(exit_signal=signal.SIGTERM)
    set_up_process()
    with ExitStack() as exit_stack:
        # The worker of a killed run may still be exiting.
        try_acquire_lock(directory / "lock", exit_stack, wait=True)
        _redirect_output(exit_stack.enter_context((directory / LOG_FILE).open("ab")).fileno())
        (directory / RUNNING_MARKER).touch()
        exit_stack.callback((directory / RUNNING_MARKER).unlink, missing_ok=True)
        try:
            step = Step.load(directory)
            assign_gpus(step.resources, exit_stack)
            if step.job.runs_decoder and not step.resources.gpu:
                disable_malloc_trimming()
            start_time = time.perf_counter()
            step.job.run(directory, threads)
        except Exception as error:
            traceback.print_exc()
            message = str(error) if isinstance(error, ReorderError | OSError) else repr(error)
            (directory / ERROR_FILE).write_text(message, "utf-8")
            sys.exit(1)
        with open_output(directory / COMPLETION_MARKER) as file:
            file.write(json.dumps({"key": step.key, "seconds": time.perf_counter() - start_time}))


def assign_gpus(resources: Resources, locks: ExitStack) -> None:
    """Set `CUDA_VISIBLE_DEVICES` for a step, and reserve its local GPUs until `locks` closes.

    Snakemake limits the number of GPUs in use, but does not assign devices. On a cluster, raises
    `ReorderError` if the node has fewer GPUs than `resources.gpu`.
    """
    if not resources.gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    elif GPU_POOL_VARIABLE in os.environ:
        pool = GpuPool.model_validate_json(os.environ[GPU_POOL_VARIABLE])
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(pool.acquire_devices(resources, locks))
    elif (gpu_count := len(detect_gpus(True))) < resources.gpu:  # fairseq would use the CPU.
        raise ReorderError(f"the step needs {resources.gpu} GPUs, but its node has {gpu_count}")


def _redirect_output(file_descriptor: int) -> None:
    for stream in (sys.stdout, sys.stderr):
        os.dup2(file_descriptor, stream.fileno())
    print(f"\n{ATTEMPT_SEPARATOR}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
