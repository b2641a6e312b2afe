"""The interface between a task and the code that computes a training batch's gradients."""

from typing import Any, NamedTuple, Protocol

from torch import Tensor
from torch.nn import Module


class StepResult(NamedTuple):
    """The return value of fairseq's `train_step`."""

    loss: Tensor
    sample_size: int
    logging_output: dict[str, Any]


class TrainingBackend(Protocol):
    """Computes gradients. A task selects one backend when it builds the model."""

    requires_packed_batches: bool

    def prepare_model(self, model: Module) -> None:
        """Adapt the newly built `model`, before fairseq moves it to its device."""

    def run_forward_backward(
        self,
        model: Module,
        criterion: Any,
        sample: dict[str, Any],
        update_count: int,
        ignore_gradients: bool,
    ) -> StepResult:
        """Add the gradients of `sample` to those of the parameters.

        `model` may be wrapped for distributed training. `ignore_gradients` marks the dummy batch
        of a process that has run out of data.
        """
