"""Detect this machine's GPUs and allocate them to the steps of a local run."""

import json
import math
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from pydantic import BaseModel

from fairseq_reorder.errors import InputError
from fairseq_reorder.runtime.device import get_visible_gpus
from fairseq_reorder.runtime.locks import try_acquire_lock
from fairseq_reorder.workflow.experiment.steps import Resources

_POLL_SECONDS = 0.5
# Runs in a subprocess, so that the caller holds no CUDA context and does not import torch.
_TORCH_PROBE = """
import torch
torch.cuda.init()
print([torch.cuda.mem_get_info(index)[0] >> 20 for index in range(torch.cuda.device_count())])
"""


def detect_gpus(requested: bool | None) -> dict[str, int]:
    """Return the free memory in MB of each GPU, by its name in `CUDA_VISIBLE_DEVICES`.

    `requested` is the experiment's `gpu` key. Raises `InputError` if it is true, or if it is None
    and nvidia-smi lists a visible GPU, but torch cannot use one.
    """
    if not (get_visible_gpus() if requested is None else requested):
        return {}
    probe = subprocess.run([sys.executable, "-c", _TORCH_PROBE], capture_output=True, text=True)
    free_memory = [] if probe.returncode else json.loads(probe.stdout.splitlines()[-1])
    if not free_memory:
        errors = [line for line in probe.stderr.splitlines() if "Error: " in line]
        torch_error = errors[-1].partition("Error: ")[2][:200] if errors else "no CUDA device"
        reason = "the experiment needs a GPU" if requested else "nvidia-smi lists a GPU"
        raise InputError(
            f"{reason}, but torch cannot use one: {torch_error}\n"
            "Install a CUDA build of torch that matches the driver, or set `gpu: false`."
        )
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else map(str, range(len(free_memory)))
    return {name.strip(): memory for name, memory in zip(names, free_memory, strict=False)}


class GpuPool(BaseModel, frozen=True):
    """The GPUs of a local run, each divided into `slots_per_gpu` equal shares of its memory."""

    free_memory_mb: dict[str, int]
    slots_per_gpu: int

    def count_slots(self, resources: Resources) -> int:
        """Return the number of slots that a step occupies on each of its GPUs."""
        if resources.gpu > 1 or resources.gpu_memory_mb is None:
            return self.slots_per_gpu
        fraction = resources.gpu_memory_mb / max(min(self.free_memory_mb.values()), 1)
        return min(math.ceil(fraction * self.slots_per_gpu), self.slots_per_gpu)

    def acquire_devices(self, resources: Resources, locks: ExitStack) -> list[str]:
        """Lock slots on the least occupied GPUs until `locks` closes, and return the GPUs' names.

        Snakemake limits only the total number of slots, so this blocks while the free ones are
        spread over too many GPUs. Lock files are created in the current directory.
        """
        slot_count = self.count_slots(resources)
        with ExitStack() as allocation:
            # Held while waiting, so that small steps cannot starve a large one.
            try_acquire_lock(Path("gpu-allocation.lock"), allocation, wait=True)
            while True:
                free_slots = self._find_free_slots()
                names = sorted(free_slots, key=lambda name: -len(free_slots[name]))[: resources.gpu]
                if all(len(free_slots[name]) >= slot_count for name in names):
                    break
                time.sleep(_POLL_SECONDS)
            for name in names:
                for path in free_slots[name][:slot_count]:
                    try_acquire_lock(path, locks, wait=True)
        return names

    def _find_free_slots(self) -> dict[str, list[Path]]:
        with ExitStack() as probes:
            return {
                name: [
                    path
                    for slot in range(self.slots_per_gpu)
                    if try_acquire_lock(path := Path(f"gpu-{index}-{slot}.lock"), probes)
                ]
                for index, name in enumerate(self.free_memory_mb)
            }
