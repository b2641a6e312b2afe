"""Mixed-precision working copies of a Transformer's weights, and the buffer of their gradients.

The model keeps its float32 parameters, so checkpoints and optimizers are fairseq's own. The
copies of one attention's projections are adjacent, so that they form a single matrix.
"""

from collections.abc import Sequence
from itertools import chain

import torch
from fairseq.modules import MultiheadAttention
from torch import Tensor, nn

type ParameterGroup = list[Tensor]


class WorkingWeights:
    """The leaf tensors of one forward and backward pass."""

    def __init__(self, parameters: ParameterGroups, dtype: torch.dtype) -> None:
        self.dtype = dtype
        with torch.no_grad():
            flat = _concatenate(list(chain(*parameters.projections))).to(dtype)
        sizes = [sum(map(torch.numel, group)) for group in parameters.projections]
        self._projections = [
            chunk.view(-1, *group[0].shape[1:]).detach().requires_grad_()
            for group, chunk in zip(parameters.projections, flat.split(sizes), strict=True)
        ]
        self._others = [parameter.detach().requires_grad_() for parameter in parameters.others]
        self._leaves = [*self._projections, *self._others]
        self._locations = parameters.locations

    def get_group(self, parameter: Tensor) -> Tensor:
        """Return the working copy of the concatenated group that contains `parameter`."""
        return self._leaves[self._locations[parameter][0]]

    def get_parameter(self, parameter: Tensor) -> Tensor:
        """Return the working copy of `parameter` alone."""
        index, offset = self._locations[parameter]
        return self._leaves[index][offset : offset + len(parameter)]

    def compute_gradients(self, loss: Tensor) -> list[Tensor]:
        """Return the flat gradients of the projections and of the other parameters."""
        gradients = torch.autograd.grad(loss, self._leaves, materialize_grads=True)
        count = len(self._projections)
        return [_concatenate(gradients[:count]), _concatenate(gradients[count:])]


class ParameterGroups:
    """The parameters of `model` in the order of their flat gradient buffer."""

    def __init__(self, model: nn.Module) -> None:
        self.projections = _group_projections(model)
        grouped = set(chain(*self.projections))
        self.others: ParameterGroup = [p for p in model.parameters() if p not in grouped]
        groups = [*self.projections, *([parameter] for parameter in self.others)]
        # The index of each parameter's group, and its first row in that group.
        self.locations = {
            parameter: (index, sum(map(len, group[:position])))
            for index, group in enumerate(groups)
            for position, parameter in enumerate(group)
        }
        sizes = list(map(torch.numel, self.locations))
        self.gradient_buffer = self.others[0].new_zeros(sum(sizes))
        self._gradients = [
            (parameter, chunk.view_as(parameter))
            for parameter, chunk in zip(
                self.locations, self.gradient_buffer.split(sizes), strict=True
            )
            if parameter.requires_grad
        ]

    def accumulate_gradients(self, gradients: Sequence[Tensor], scale: float) -> None:
        """Add `scale` times the flat `gradients` to the `grad` of each parameter."""
        if self._gradients[0][0].grad is None:  # The optimizer has reset them.
            self.gradient_buffer.zero_()
            for parameter, gradient in self._gradients:
                parameter.grad = gradient
        chunks = self.gradient_buffer.split(list(map(len, gradients)))
        for chunk, gradient in zip(chunks, gradients, strict=True):
            chunk.add_(gradient, alpha=scale)


def _group_projections(model: nn.Module) -> list[ParameterGroup]:
    fused_layers: list[Sequence[nn.Module]] = []
    for name, module in model.named_modules():
        if isinstance(module, MultiheadAttention):
            inputs = [module.q_proj, module.k_proj, module.v_proj]
            fused_layers += [inputs] if module.self_attention else [inputs[:1], inputs[1:]]
        elif name.endswith((".out_proj", ".fc1", ".fc2")):
            fused_layers.append([module])
    return [
        [getattr(layer, name) for layer in layers]
        for layers in fused_layers
        for name in ("weight", "bias")
    ]


def _concatenate(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])
