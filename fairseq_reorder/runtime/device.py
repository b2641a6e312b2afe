"""Detects the GPUs of this machine. Importing this module loads neither torch nor fairseq."""

import os
import subprocess
from shutil import which
from typing import Literal

from fairseq_reorder.errors import InputError


def select_device_type(force_cpu: bool = False) -> Literal["cpu", "cuda"]:
    """Return "cuda" if torch can use a GPU and `force_cpu` is false, or else "cpu"."""
    import torch

    return "cuda" if not force_cpu and torch.cuda.is_available() else "cpu"


def get_visible_gpus() -> list[str]:
    """Return the GPUs that `nvidia-smi` lists, named as in `CUDA_VISIBLE_DEVICES`."""
    if not which("nvidia-smi"):
        return []
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout
    gpu_count = sum(line.startswith("GPU") for line in listing.split("\n"))
    selected = os.environ.get("CUDA_VISIBLE_DEVICES")
    if selected is None or not gpu_count:
        return [str(index) for index in range(gpu_count)]
    return [name for name in selected.split(",") if name and not name.startswith("-")]


def validate_gpu_access(remedy: str) -> None:
    """Raise `InputError` if `nvidia-smi` lists a visible GPU that torch cannot use.

    `remedy` tells the user how to select the CPU, such as "pass --cpu".
    """
    if not get_visible_gpus():
        return
    import torch

    if select_device_type() == "cpu":
        build = f"built for CUDA {torch.version.cuda}" if torch.version.cuda else "a CPU-only build"
        raise InputError(
            f"nvidia-smi lists a GPU, but torch {torch.__version__} ({build}) cannot use it.\n"
            f"Install a torch build that matches the driver, or {remedy} to train on the CPU."
        )
