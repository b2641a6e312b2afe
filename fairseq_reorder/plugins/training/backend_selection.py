"""Selects the training backend and its data type from the model, the flags and the device."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.training.backend import TrainingBackend
from fairseq_reorder.plugins.training.compilation import compile_function, skip_compilation
from fairseq_reorder.plugins.training.config import TrainingConfig
from fairseq_reorder.plugins.training.guided_alignment import GuidedLossWeights
from fairseq_reorder.plugins.training.sampled_softmax import compute_sampling_probabilities
from fairseq_reorder.plugins.training.transformer import is_standard_transformer
from fairseq_reorder.plugins.training.transformer_backend import Objective, TransformerBackend
from fairseq_reorder.plugins.training.upstream_backend import UpstreamBackend
from fairseq_reorder.runtime.cpu import supports_native_bfloat16

logger = logging.getLogger(__name__)

_TRANSFORMER_BACKEND_FLAGS = ("consistency_weight", "bidirectional_updates")


def select_backend(
    model: Any,
    flags: Any,
    config: TrainingConfig,
    device_type: str,
    guided_losses: GuidedLossWeights,
    count_target_tokens: Callable[[], np.ndarray],
) -> TrainingBackend:
    """Return the backend that trains `model` under the command line `flags` of fairseq-train.

    Raises `InputError` if `config` requests something that the backend cannot do.
    """
    name = _select_backend_name(model, flags, config, device_type)
    dtype = _select_dtype(config.precision, device_type, has_loss_scaling=name != "upstream")
    logger.info(f"training backend: {name}, in {dtype} on {device_type}")
    if name == "upstream":
        return UpstreamBackend(device_type, dtype, guided_losses)

    probabilities = None
    if name == "padded" and device_type == "cpu" and not config.consistency_weight:
        counts = torch.from_numpy(count_target_tokens())
        probabilities = (
            torch.ones(len(counts))
            if config.full_softmax
            else compute_sampling_probabilities(counts)
        )
    objective = Objective(
        flags.label_smoothing,
        guided_losses,
        config.consistency_weight,
        config.token_cutoff,
        config.bidirectional_updates,
        probabilities,
    )
    return TransformerBackend(
        objective,
        dtype,
        packed=name == "packed",
        compiler=compile_function if config.torch_compile else skip_compilation,
        use_cuda_graph=config.cuda_graphs,
    )


def _select_backend_name(model: Any, flags: Any, config: TrainingConfig, device_type: str) -> str:
    is_supported = (
        is_standard_transformer(model)
        and getattr(flags, "criterion", None) == "label_smoothed_cross_entropy"
        and not (flags.report_accuracy or flags.ignore_prefix_size)
    )
    can_pack = is_supported and bool(flags.max_tokens) and not flags.batch_size
    name = config.training_backend
    if name == "auto":
        name = "packed" if can_pack and device_type == "cuda" else "padded"
        name = name if is_supported else "upstream"
    requirement = "a standard Transformer and --criterion label_smoothed_cross_entropy"
    if name != "upstream" and not is_supported:
        raise InputError(f"--training-backend {name} requires {requirement}")
    if name == "packed" and not can_pack:
        raise InputError("--training-backend packed requires --max-tokens, without --batch-size")
    if name != "packed" and config.torch_compile:
        raise InputError(f"--torch-compile requires --training-backend packed, not {name}")
    if config.cuda_graphs and (name, device_type) != ("packed", "cuda"):
        raise InputError("--cuda-graphs requires a GPU and --training-backend packed")
    for flag in _TRANSFORMER_BACKEND_FLAGS:
        if name == "upstream" and getattr(config, flag):
            raise InputError(
                f"--{flag.replace('_', '-')} requires {requirement}, "
                "and a --training-backend other than upstream"
            )
    return name


def _select_dtype(precision: str, device_type: str, has_loss_scaling: bool) -> torch.dtype:
    if precision == "float16" and not (has_loss_scaling and device_type == "cuda"):
        raise InputError("--precision float16 requires a GPU and a standard Transformer")
    if precision != "auto":
        return getattr(torch, precision)
    if device_type == "cpu":
        return torch.bfloat16 if supports_native_bfloat16() else torch.float32
    if _supports_bfloat16():
        return torch.bfloat16
    return torch.float16 if has_loss_scaling else torch.float32


def _supports_bfloat16() -> bool:
    return torch.cuda.is_bf16_supported(including_emulation=False)
