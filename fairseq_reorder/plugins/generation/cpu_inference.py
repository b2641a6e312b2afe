"""Speeds up validation and generation on a CPU, without changing the precision."""

from functools import partial

import torch
from fairseq.modules import MultiheadAttention

from fairseq_reorder.runtime.linear import apply_onednn_linear


def install_onednn_inference(model: torch.nn.Module) -> None:
    """Make the linear layers of `model` use oneDNN whenever gradients are disabled."""
    for module in model.modules():
        if type(module) is torch.nn.Linear:
            module.forward = partial(_apply_linear, module)  # type: ignore[method-assign]
        elif isinstance(module, MultiheadAttention):
            # This makes it call its linear layers instead of torch's fused attention.
            module.skip_embed_dim_check = True


def _apply_linear(module: torch.nn.Linear, inputs: torch.Tensor) -> torch.Tensor:
    linear = torch.nn.functional.linear if torch.is_grad_enabled() else apply_onednn_linear
    return linear(inputs, module.weight, module.bias)
