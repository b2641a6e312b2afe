"""Patches the start of fairseq-train: the choice of devices and the checkpoint to start from."""

import os
from collections.abc import Callable
from typing import Any

import torch
from fairseq.distributed import utils as distributed_utils
from fairseq.trainer import Trainer
from omegaconf import DictConfig

from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.options.errors import report_as_flag_error
from fairseq_reorder.plugins.options.parsing import is_prepared_task
from fairseq_reorder.plugins.tasks.backend_task import BackendTask
from fairseq_reorder.plugins.tasks.upstream.translation_task import UpstreamTranslationTask
from fairseq_reorder.runtime.device import select_device_type, validate_gpu_access

_LAST_CHECKPOINT = "checkpoint_last.pt"


def install_startup_checks() -> None:
    """Patch `call_main` and `Trainer.load_checkpoint`."""
    original_call_main, original_load = distributed_utils.call_main, Trainer.load_checkpoint

    def call_main(cfg: DictConfig, main: Callable[..., None], **kwargs: Any) -> None:
        _configure_processes(cfg)
        # Of the commands that call this function, only fairseq-train has an optimizer.
        if cfg.optimizer is not None and is_prepared_task(getattr(cfg.task, "_name", None)):
            _validate_checkpoint_paths(cfg.checkpoint)
            _validate_devices(cfg)
        original_call_main(cfg, main, **kwargs)

    def load_checkpoint(
        trainer: Trainer, filename: str, reset_optimizer: bool = False, *args: Any, **kwargs: Any
    ) -> Any:
        if not isinstance(trainer.task, BackendTask):
            return original_load(trainer, filename, reset_optimizer, *args, **kwargs)
        if os.path.isfile(filename):
            is_resuming = not reset_optimizer or _is_last_checkpoint(
                filename, trainer.cfg.checkpoint
            )
            trainer.task.validate_initial_checkpoint(filename, is_resuming)
        with report_as_flag_error():
            extra_state = original_load(trainer, filename, reset_optimizer, *args, **kwargs)
            trainer.get_lr()  # Builds the optimizer and the scheduler, which check their flags.
        return extra_state

    distributed_utils.call_main, Trainer.load_checkpoint = call_main, load_checkpoint


def install_checkpoint_conversion() -> None:
    """Patch `Trainer.state_dict` to save upstream checkpoints for fairseq-preprocess output."""
    original = Trainer.state_dict

    def build_state_dict(trainer: Trainer) -> dict[str, Any]:
        state: dict[str, Any] = original(trainer)
        if isinstance(trainer.task, UpstreamTranslationTask):
            trainer.task.convert_checkpoint_config(state["cfg"])
        return state

    Trainer.state_dict = build_state_dict


def _is_cpu_run(cfg: DictConfig) -> bool:
    return select_device_type(force_cpu=cfg.common.cpu) == "cpu"


def _configure_processes(cfg: DictConfig) -> None:
    """Make distributed training start on CPUs and under torchrun, and resume with any launcher."""
    group = cfg.distributed_training
    if "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ["WORLD_SIZE"]) > 1:
        group.distributed_init_method, group.distributed_no_spawn = "env://", True
        group.distributed_world_size = int(os.environ["WORLD_SIZE"])
        group.distributed_rank = int(os.environ["RANK"])
        group.device_id = int(os.environ["LOCAL_RANK"])
    if group.distributed_world_size == 1:
        return
    # Otherwise rank 0 broadcasts the checkpoint as a pickle, which `torch.load` rejects.
    cfg.checkpoint.load_checkpoint_on_all_dp_ranks = True
    if _is_cpu_run(cfg) and not cfg.common.tpu:
        # fairseq would spawn one process for each GPU, and so none.
        group.distributed_backend, group.ddp_backend = "gloo", "legacy_ddp"
        group.distributed_no_spawn = True


def _validate_devices(cfg: DictConfig) -> None:
    if not cfg.common.cpu:
        validate_gpu_access("pass --cpu")
    group = cfg.distributed_training
    has_launcher = (
        group.distributed_init_method
        or group.distributed_port > 0
        or {"MASTER_ADDR", "SLURM_JOB_NODELIST"} & os.environ.keys()
    )
    device_count = 1 if _is_cpu_run(cfg) else torch.cuda.device_count()
    if group.distributed_world_size > device_count and not has_launcher:
        raise InputError(
            f"--distributed-world-size ({group.distributed_world_size}) exceeds the number of "
            f"devices ({device_count}).\nStart several CPU processes or nodes with torchrun."
        )


def _is_last_checkpoint(path: str, checkpoint_cfg: DictConfig) -> bool:
    last_path = os.path.join(checkpoint_cfg.save_dir, _LAST_CHECKPOINT)
    suffixed_path = last_path.removesuffix(".pt") + f"{checkpoint_cfg.checkpoint_suffix}.pt"
    return os.path.abspath(path) in map(os.path.abspath, (last_path, suffixed_path))


def _validate_checkpoint_paths(cfg: DictConfig) -> None:
    """Raise `InputError` if the checkpoint to start from does not exist.

    fairseq would train from scratch, and exit with status 0.
    """
    paths = {"finetune-from-model": cfg.finetune_from_model, "continue-once": cfg.continue_once}
    if os.path.isfile(os.path.join(cfg.save_dir, f"checkpoint_last{cfg.checkpoint_suffix}.pt")):
        paths = {}  # These two apply to the first launch only.
    if cfg.restore_file != _LAST_CHECKPOINT and not _is_last_checkpoint(cfg.restore_file, cfg):
        paths["restore-file"] = cfg.restore_file.replace(".pt", f"{cfg.checkpoint_suffix}.pt")
    for flag, path in paths.items():
        if path and not os.path.isfile(path):
            raise InputError(f"--{flag}: cannot read {path}: No such file or directory")
