"""The Muon optimizer: orthogonalized momentum for the hidden matrices, and AdamW for the rest.

The method is Keller Jordan's Muon. Its steps are scaled to the size of AdamW's, as in Liu et al.
2025, so that one learning rate serves both. torch's implementation takes one matrix at a time,
and always multiplies in bfloat16, which is slow for small models on a CPU.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch

from fairseq_reorder.runtime.cpu import supports_native_bfloat16

_MOMENTUM, _SECOND_MOMENT = 0.9, 0.98
_ITERATIONS = 4
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.775, 2.0315
_ADAM_UPDATE_RMS = 0.2
_EMBEDDING = "embedding"


def mark_as_embedding(parameter: torch.nn.Parameter) -> None:
    """Tag `parameter`, so that `Muon` updates it with AdamW even if it is a matrix."""
    vars(parameter)["param_group"] = _EMBEDDING


def orthogonalize_matrices(matrices: torch.Tensor) -> torch.Tensor:
    """Orthogonalize (N, rows, columns) matrices approximately, by Newton-Schulz iteration."""
    if matrices.size(1) > matrices.size(2):
        return orthogonalize_matrices(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    has_bfloat16 = supports_native_bfloat16() if x.is_cpu else torch.cuda.is_bf16_supported(False)
    x = (x.bfloat16() if has_bfloat16 else x).contiguous()
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=_CUBIC, alpha=_QUINTIC), x, beta=_LINEAR)
    return x.to(matrices.dtype)


class Muon(torch.optim.AdamW):
    """Updates matrices with Muon, and vectors and marked embeddings with AdamW."""

    def __init__(
        self, parameters: Iterable[torch.nn.Parameter], lr: float, weight_decay: float
    ) -> None:
        betas = _MOMENTUM, _SECOND_MOMENT
        super().__init__(parameters, lr, betas, weight_decay=weight_decay, fused=True)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for parameter in group["params"]:
            is_hidden = parameter.dim() == 2 and getattr(parameter, "param_group", "") != _EMBEDDING
            if is_hidden and parameter.grad is not None:
                by_shape[parameter.shape].append(parameter)
        for shape, matrices in by_shape.items():
            gradients = [matrix.grad for matrix in matrices]
            momenta = list(map(self._get_momentum, matrices))
            torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
            torch._foreach_lerp_(gradients, momenta, _MOMENTUM)  # Nesterov momentum.
            steps = orthogonalize_matrices(torch.stack(gradients)).contiguous()
            size = group["lr"] * _ADAM_UPDATE_RMS * max(shape) ** 0.5
            torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(matrices, steps.unbind(), alpha=size)
            for matrix in matrices:
                matrix.grad = None  # AdamW skips parameters without a gradient.
        super().step()

    def _get_momentum(self, matrix: torch.Tensor) -> torch.Tensor:
        state = self.state[matrix]
        if not state:  # AdamW expects a step in every state that it loads.
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(matrix))
        return state["momentum"]
