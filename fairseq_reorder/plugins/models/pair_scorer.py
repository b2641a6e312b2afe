"""The learned preorderer's network as a fairseq model."""

from argparse import ArgumentParser, Namespace
from dataclasses import fields
from typing import Any

import torch
from fairseq.models import BaseFairseqModel, register_model
from fairseq.tasks import FairseqTask

from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.fairseq_types import FairseqArgs
from fairseq_reorder.plugins.models.preorderer_state import deserialize_preorderer
from fairseq_reorder.plugins.models.recipes import PAIR_SCORER
from fairseq_reorder.plugins.patches.checkpoints import read_checkpoint
from fairseq_reorder.preorder.learned import LearnedPreorderer
from fairseq_reorder.preorder.loss import compute_pair_loss
from fairseq_reorder.preorder.settings import NetworkSettings, TrainingSettings
from fairseq_reorder.preorder.training import initialize_preorderer
from fairseq_reorder.text.ragged import Ragged


@register_model(PAIR_SCORER)
class PairScorerModel(BaseFairseqModel):
    """Wraps the network for fairseq's `model` criterion. The task stores the preorderer."""

    def __init__(self, preorderer: LearnedPreorderer) -> None:
        super().__init__()
        self.network = preorderer.get_torch_network()

    @classmethod
    def add_args(cls, parser: ArgumentParser) -> None:
        """Add a flag for each field of `NetworkSettings`, and `--memory`."""
        for setting in fields(NetworkSettings):
            flag = "--" + setting.name.replace("_", "-")
            parser.add_argument(flag, type=type(setting.default), default=setting.default)
        parser.add_argument(
            "--memory",
            action="store_true",
            default=False,
            help="store the training sentences in the checkpoint for nearest-neighbor retrieval",
        )

    @classmethod
    def build_model(cls, args: Namespace, task: FairseqTask) -> PairScorerModel:
        """Wrap the preorderer of `task`. Raises `InputError` unless the task is `preordering`."""
        if not hasattr(task, "preorderer"):
            raise InputError("--arch reorder_pairs requires --task preordering")
        return cls(task.preorderer).cpu()  # fairseq chooses the device.

    def forward(
        self, features: torch.Tensor, targets: torch.Tensor, word_count: int
    ) -> dict[str, Any]:
        """Return the loss of a batch that has `word_count` source words."""
        loss = compute_pair_loss(self.network, features, targets)
        # Validation selects the best checkpoint by the order loss, without auxiliary losses.
        return {
            "losses": {"order": loss.total if self.training else loss.order},
            "sample_size": word_count,
        }


def build_preorderer(
    sentences: list[list[str]], links: Ragged, args: FairseqArgs
) -> LearnedPreorderer:
    """Return an untrained preorderer, with its vocabulary from the training `sentences`."""
    network_args = {
        setting.name: getattr(args, setting.name) for setting in fields(NetworkSettings)
    }
    settings = TrainingSettings(NetworkSettings(**network_args), memory=args.memory, seed=args.seed)
    return initialize_preorderer(sentences, links, settings)


def load_checkpoint_preorderer(path: str) -> LearnedPreorderer:
    """Load the preorderer in the `reorder_pairs` checkpoint at `path`."""
    state = read_checkpoint(path)
    preorderer = deserialize_preorderer(state.get("task_state", {}), path)
    # Averaging checkpoints changes only this copy of the weights.
    PairScorerModel(preorderer).load_state_dict(state["model"])
    return preorderer
