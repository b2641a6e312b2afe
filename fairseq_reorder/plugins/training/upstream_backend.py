"""Training through fairseq's own forward pass and criterion, for any model."""

from contextlib import ExitStack
from typing import Any

import torch
from fairseq.modules import MultiheadAttention
from torch import Tensor
from torch.nn import Module

from fairseq_reorder.plugins.training.backend import StepResult
from fairseq_reorder.plugins.training.batch import Batch
from fairseq_reorder.plugins.training.dropout import install_pooled_dropout
from fairseq_reorder.plugins.training.guided_alignment import GuidedLossWeights, compute_guided_loss


class UpstreamBackend:
    """Runs the criterion under autocast to `dtype`, and adds the guided alignment losses."""

    requires_packed_batches = False

    def __init__(
        self, device_type: str, dtype: torch.dtype, guided_losses: GuidedLossWeights
    ) -> None:
        self._device_type, self._dtype, self._guided_losses = device_type, dtype, guided_losses

    def prepare_model(self, model: Module) -> None:
        install_pooled_dropout(model)

    def run_forward_backward(
        self,
        model: Any,
        criterion: Any,
        sample: dict[str, Any],
        update_count: int,
        ignore_gradients: bool,
    ) -> StepResult:
        model.set_num_updates(update_count)
        autocast = torch.autocast(self._device_type, self._dtype, self._dtype != torch.float32)
        with autocast, ExitStack() as hooks:
            activations = _CapturedActivations(model, hooks) if "links" in sample else None
            loss, sample_size, logging_output = criterion(model, sample)
            if activations:
                batch = Batch.from_sample(sample)
                loss = loss + compute_guided_loss(model, activations, batch, self._guided_losses)
        (loss * 0 if ignore_gradients else loss).backward()
        return StepResult(loss, sample_size, logging_output)


class _CapturedActivations:
    """Records `Activations` through forward hooks, which last as long as `hooks`."""

    memory: Tensor

    def __init__(self, model: Any, hooks: ExitStack) -> None:
        self._query_inputs: dict[Module, Tensor] = {}
        hooks.enter_context(model.encoder.register_forward_hook(self._record_memory))
        for module in model.modules():
            if isinstance(module, MultiheadAttention):
                hook = module.register_forward_pre_hook(self._record_query, with_kwargs=True)
                hooks.enter_context(hook)

    def get_query_input(self, attention: Module) -> Tensor:
        return self._query_inputs[attention]

    def get_parameter(self, parameter: Tensor) -> Tensor:
        return parameter

    def _record_memory(self, module: Module, args: Any, output: dict[str, Any]) -> None:
        self.memory = output["encoder_out"][0].transpose(0, 1)

    def _record_query(self, module: Module, args: Any, kwargs: dict[str, Any]) -> None:
        self._query_inputs[module] = kwargs["query"].transpose(0, 1)
