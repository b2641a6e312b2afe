"""Dropout that reuses a precomputed mask on a CPU, where sampling one costs more than a layer."""

from functools import cache, partial

import torch
from fairseq.modules import FairseqDropout
from torch import Tensor
from torch.nn import functional

_MIN_POOL_SIZE_LOG2 = 21


def apply_dropout(x: Tensor, probability: float) -> Tensor:
    """Apply dropout. On a CPU, the mask is a slice of one long mask, at a random offset."""
    if not (x.is_cpu and probability):
        return functional.dropout(x, probability)
    size = x.numel()
    pool = _build_mask_pool(probability, x.dtype, max(_MIN_POOL_SIZE_LOG2, size.bit_length() + 1))
    offset = int(torch.randint(len(pool) - size, ()))
    return x * pool[offset : offset + size].view(x.shape)


def install_pooled_dropout(model: torch.nn.Module) -> None:
    """Make each `FairseqDropout` of `model` call `apply_dropout` in training mode."""
    for module in model.modules():
        if isinstance(module, FairseqDropout) and 0 < module.p < 1:
            module.forward = partial(_run_forward, module)


def _run_forward(module: FairseqDropout, x: Tensor, inplace: bool = False) -> Tensor:
    if module.training:
        return apply_dropout(x, module.p)
    return FairseqDropout.forward(module, x, inplace)


@cache
def _build_mask_pool(probability: float, dtype: torch.dtype, size_log2: int) -> Tensor:
    # A separate generator gives a resumed run the same pool.
    samples = torch.rand(1 << size_log2, generator=torch.Generator().manual_seed(size_log2))
    return ((samples >= probability) / (1 - probability)).to(dtype)
