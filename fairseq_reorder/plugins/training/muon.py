"""Registers `runtime.muon` with fairseq as `--optimizer muon`."""

from dataclasses import dataclass, field
from typing import Any, List  # noqa: UP035

import torch
from fairseq.dataclass import FairseqDataclass
from fairseq.optim import FairseqOptimizer, register_optimizer
from omegaconf import II

from fairseq_reorder.runtime.muon import Muon, mark_as_embedding


@dataclass
class MuonConfig(FairseqDataclass):
    """The flags of `--optimizer muon`."""

    weight_decay: float = field(default=0.0, metadata={"help": "weight decay"})
    # fairseq reads this annotation at run time, and understands only `List`.
    lr: List[float] = II("optimization.lr")  # noqa: UP006, RUF009


@register_optimizer("muon", dataclass=MuonConfig)
class FairseqMuon(FairseqOptimizer):
    """Registers Muon as a fairseq optimizer."""

    def __init__(self, cfg: MuonConfig, parameters: list[torch.nn.Parameter]) -> None:
        super().__init__(cfg)
        self._optimizer = Muon(parameters, **self.optimizer_config)

    @property
    def optimizer_config(self) -> dict[str, Any]:
        return {"lr": self.cfg.lr[0], "weight_decay": self.cfg.weight_decay}

    def clip_grad_norm(self, max_norm: float, aggregate_norm_fn: Any = None) -> torch.Tensor:
        """Return the norm on the CPU, so that logging it does not wait for the optimizer step."""
        return super().clip_grad_norm(max_norm, aggregate_norm_fn).cpu()


def mark_embeddings(model: torch.nn.Module) -> None:
    """Tag the embedding parameters of `model`, so that Muon leaves them to AdamW."""
    for name, parameter in model.named_parameters():
        if "embed" in name or "output_projection" in name:
            mark_as_embedding(parameter)
