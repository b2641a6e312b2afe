"""GPU detection and allocation, and the resources that steps request. The GPUs are mocked."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from fairseq_reorder.errors import ReorderError
from fairseq_reorder.workflow.experiment.runner import run_experiment
from fairseq_reorder.workflow.experiment.scheduler import gpus
from fairseq_reorder.workflow.experiment.scheduler.gpus import GpuPool, detect_gpus
from fairseq_reorder.workflow.experiment.scheduler.launcher import launch_snakemake
from fairseq_reorder.workflow.experiment.scheduler.worker import GPU_POOL_VARIABLE, assign_gpus
from fairseq_reorder.workflow.experiment.steps import Job, Resources

from ..experiment_fixtures import plan_steps, plan_training_steps, write_experiment

MOCK_TORCH = """
class cuda:
    free_memory_mb = {}
    def init():
        if not cuda.free_memory_mb:
            raise RuntimeError("The NVIDIA driver on your system is too old")
    def device_count():
        return len(cuda.free_memory_mb)
    def mem_get_info(index):
        return cuda.free_memory_mb[index] << 20, None
"""


@pytest.fixture
def mock_gpus(tmp_path, monkeypatch):
    """Install an nvidia-smi that lists two GPUs, and a torch that only subprocesses import."""
    directory = tmp_path / "mocks"
    directory.mkdir()
    (directory / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Mock'\necho 'GPU 1: Mock'\n")
    (directory / "nvidia-smi").chmod(0o755)
    for variable in ("PATH", "PYTHONPATH"):
        monkeypatch.setenv(variable, str(directory), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return lambda *memory: (directory / "torch.py").write_text(MOCK_TORCH.format(list(memory)))


def make_resources(gpu_memory_mb, gpu=1):
    return Resources(threads=1, mem_mb=1, runtime=1, gpu=gpu, gpu_memory_mb=gpu_memory_mb)


def test_detection_follows_the_gpu_key_and_visible_devices(mock_gpus, monkeypatch):
    mock_gpus(16_000, 8000)
    assert detect_gpus(None) == detect_gpus(True) == {"0": 16_000, "1": 8000}
    assert detect_gpus(False) == {}
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-b,GPU-a")
    assert detect_gpus(None) == {"GPU-b": 16_000, "GPU-a": 8000}
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert detect_gpus(None) == {}


@pytest.mark.parametrize("keys", ["", "gpu: true"])
def test_gpu_that_torch_cannot_use_is_rejected_before_any_work(mock_gpus, tmp_path, keys):
    mock_gpus()
    with pytest.raises(ReorderError, match=r"driver on your system is too old\n.*gpu: false"):
        run_experiment(write_experiment(tmp_path, keys), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_more_processes_than_gpus_are_rejected(mock_gpus, tmp_path):
    mock_gpus(16_000, 16_000)
    with pytest.raises(ReorderError, match="needs 3 GPUs, but this machine has 2"):
        run_experiment(write_experiment(tmp_path, "processes: 3"), tmp_path / "out")


def test_cluster_step_fails_on_a_node_without_usable_gpu(mock_gpus):
    mock_gpus()
    with ExitStack() as locks, pytest.raises(ReorderError, match="torch cannot use one"):
        assign_gpus(make_resources(4000), locks)


def test_steps_share_the_least_occupied_gpu(tmp_path, monkeypatch):
    pool = GpuPool(free_memory_mb={"4": 16_000, "6": 16_000}, slots_per_gpu=8)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(GPU_POOL_VARIABLE, pool.model_dump_json())
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    devices = []
    with ExitStack() as locks:
        for memory in (12_000, 4000, 4000, 4000, 4000, 4000):
            assign_gpus(make_resources(memory), locks)
            devices.append(os.environ["CUDA_VISIBLE_DEVICES"])
    assert devices == ["4", "6", "6", "6", "4", "6"]


def test_multi_process_step_waits_for_whole_gpus(tmp_path, monkeypatch):
    pool = GpuPool(free_memory_mb={"0": 80_000, "1": 80_000}, slots_per_gpu=8)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gpus, "_POLL_SECONDS", 0.01)
    with ExitStack() as large_locks, ThreadPoolExecutor() as executor:
        with ExitStack() as small_locks:
            pool.acquire_devices(make_resources(4000), small_locks)
            large = executor.submit(pool.acquire_devices, make_resources(4000, 2), large_locks)
            with pytest.raises(TimeoutError):
                large.result(timeout=0.1)
        assert large.result(timeout=60) == ["0", "1"]


@pytest.mark.parametrize(
    ("flags", "gpu_memory_mb", "expected_job_count"),
    [
        ("", 80_000, 8),
        ("", 16_000, 4),
        ("", 3000, 1),
        ("arch: reorder_iwslt", 20_000, 2),
        ("arch: reorder_iwslt, max-tokens: 32000", 80_000, 1),
        ("arch: reorder_lstm", 80_000, 1),
    ],
)
def test_jobs_per_gpu_follow_the_memory_estimate(
    tmp_path, flags, gpu_memory_mb, expected_job_count
):
    path = write_experiment(tmp_path, f"systems: baseline\ntrain: {{{flags}}}")
    (step,) = plan_training_steps(path, gpu=True)
    pool = GpuPool(free_memory_mb={"0": gpu_memory_mb}, slots_per_gpu=8)
    assert 8 // pool.count_slots(step.resources) == expected_job_count


@pytest.mark.parametrize(
    ("keys", "training_minutes", "max_minutes"),
    [
        ("", 76, 240),
        ("train: {max-epoch: 20}", 720, 720),
        ("time_limit_hours: 0.5", 30, 30),
        ("time_limit_hours: 48", 2880, 2880),
    ],
)
def test_time_limit(tmp_path, keys, training_minutes, max_minutes):
    path = write_experiment(tmp_path, keys)
    assert {step.resources.runtime for step in plan_training_steps(path)} == {training_minutes}
    assert max(step.resources.runtime for step in plan_steps(path)) == max_minutes


def test_snakemake_schedules_gpu_steps_on_one_node_without_a_writable_home(tmp_path, monkeypatch):
    path = write_experiment(tmp_path, "systems: [baseline, {name: recommended, processes: 2}]")
    steps = [
        step.model_copy(update={"job": Job(), "outputs": [], "dependencies": []})
        for step in plan_training_steps(path, gpu=True)
    ]
    monkeypatch.setenv("HOME", str(path / "home"))  # Below a file, so even root cannot create it.
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    pool = GpuPool(free_memory_mb={"0": 80_000, "1": 80_000}, slots_per_gpu=8)
    with launch_snakemake(steps, tmp_path / "work", 4, pool, None, []) as process:
        assert process.wait(timeout=300) == 0
    assert all(step.is_finished(tmp_path / "work") for step in steps)
    rules = json.loads((tmp_path / "work/plan.json").read_text())
    requests = [[rule["resources"][key] for key in ("nodes", "gpu", "gpu_slots")] for rule in rules]
    assert requests == [[1, 1, 1], [1, 2, 16]]
