"""Start Snakemake on a list of steps."""

import getpass
import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from fairseq_reorder.errors import MissingExtraError
from fairseq_reorder.runtime.child_processes import start_child_process
from fairseq_reorder.workflow.experiment.scheduler.gpus import GpuPool
from fairseq_reorder.workflow.experiment.scheduler.worker import GPU_POOL_VARIABLE
from fairseq_reorder.workflow.experiment.steps import (
    COMPLETION_MARKER,
    ERROR_FILE,
    RUNNING_MARKER,
    Step,
)

SNAKEMAKE_LOG_FILE = "snakemake.log"
_PACKAGE_DIRECTORY = Path(__file__).parent
_MEGABYTE = 1 << 20
_CANCEL_TIMEOUT_SECONDS = 120


def find_profile(name: str) -> str:
    """Resolve `--profile`: a directory, the bundled `slurm`, or a name that Snakemake looks up.

    Raises `MissingExtraError` if `slurm` is requested without its executor plugin.
    """
    if os.path.exists(name):
        return os.path.abspath(name)
    if name != "slurm":
        return name
    if find_spec("snakemake_executor_plugin_slurm") is None:
        raise MissingExtraError("Running on Slurm", "slurm")
    return str(_PACKAGE_DIRECTORY / name)


@contextmanager
def launch_snakemake(
    steps: Sequence[Step],
    work_directory: Path,
    cores: int,
    gpus: GpuPool | None,
    profile: str | None,
    options: Sequence[str],
) -> Iterator[subprocess.Popen[bytes]]:
    """Start Snakemake on `steps`, and yield its process.

    Exiting the context terminates Snakemake and its jobs. `gpus` is the pool of a local run, and
    `options` are appended to the command line.
    """
    _write_plan(steps, work_directory, gpus)
    command = [
        sys.executable,
        "-m",
        "snakemake",
        "--snakefile",
        str(_PACKAGE_DIRECTORY / "Snakefile"),
    ]
    # Step keys replace Snakemake's metadata, and the run's lock file replaces its locks.
    command += ["--nolock", "--drop-metadata", "--rerun-incomplete", "--scheduler=greedy"]
    environment = dict(os.environ)
    environment.pop("SNAKEMAKE_PROFILE", None)  # It would submit a local run to a cluster.
    # Snakemake creates a cache at startup, and the home directory may be read-only.
    environment["XDG_CACHE_HOME"] = str(work_directory.absolute() / ".snakemake" / "cache")
    try:
        getpass.getuser()
    except OSError:  # Snakemake requires a user name, which a container's UID may lack.
        environment["USER"] = str(os.geteuid())
    if profile:
        command += [f"--profile={profile}"]
    else:
        memory_mb = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // _MEGABYTE
        memory_mb = max(memory_mb, *(step.resources.mem_mb for step in steps))
        command += [f"--cores={cores}", "--resources", f"mem_mb={memory_mb}"]
        if gpus:
            command += [f"gpu_slots={len(gpus.free_memory_mb) * gpus.slots_per_gpu}"]
            environment[GPU_POOL_VARIABLE] = gpus.model_dump_json()
    with (work_directory / SNAKEMAKE_LOG_FILE).open("wb") as log:
        # On SIGTERM Snakemake waits for its jobs. Only on SIGINT does it cancel a cluster's.
        stop_signal = signal.SIGINT if profile else signal.SIGKILL
        process = start_child_process(
            [*command, *options],
            stop_signal,
            cwd=work_directory,
            env=environment,
            stdout=log,
            stderr=log,
            start_new_session=bool(profile),
        )
        try:
            yield process
        finally:
            process.send_signal(stop_signal)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_CANCEL_TIMEOUT_SECONDS)
            process.kill()
            process.wait()


def _write_plan(steps: Sequence[Step], work_directory: Path, gpus: GpuPool | None) -> None:
    rules = []
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for index, step in enumerate(steps):
        step.save(work_directory)
        for marker in (COMPLETION_MARKER, RUNNING_MARKER, ERROR_FILE):
            (work_directory / step.directory / marker).unlink(missing_ok=True)
        resources = step.resources.model_dump(exclude_defaults=True, exclude={"gpu_memory_mb"})
        resources["nodes"] = 1  # A step's processes run under one standalone torchrun.
        if gpus and step.resources.gpu:
            resources["gpu_slots"] = step.resources.gpu * gpus.count_slots(step.resources)
        rules.append(
            {
                "rule": re.sub(r"\W", "_", f"{step.directory}_{index}"),
                "step_directory": step.directory,
                "inputs": [f"{dependency}/{COMPLETION_MARKER}" for dependency in step.dependencies],
                "output": f"{step.directory}/{COMPLETION_MARKER}",
                "threads": resources.pop("threads"),
                "priority": len(steps) - index,  # Finish one system first, to fail early.
                "resources": resources,
                "cache": user_cache,
            }
        )
    (work_directory / "plan.json").write_text(json.dumps(rules, indent=1), "utf-8")
