"""Measure a command, with the processes that it starts."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

REORDER = str(Path(sys.executable).with_name("fairseq-reorder"))


class Usage(NamedTuple):
    wall: float
    cpu: float
    peak_mb: float  # Of the largest single process.

    def __str__(self) -> str:
        return f"{self.wall:7.2f} s wall {self.cpu:7.2f} s CPU {self.peak_mb:6.0f} MB"


def sum_usages(steps: list[Usage]) -> Usage:
    walls, cpus, peaks = zip(*steps, strict=True)
    return Usage(sum(walls), sum(cpus), max(peaks))


def measure(*command: object, stdin: Path | None = None, stdout: Path | None = None) -> Usage:
    with open(stdin or os.devnull, "rb") as source, open(stdout or os.devnull, "wb") as sink:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdin=source, stdout=sink)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Usage(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
