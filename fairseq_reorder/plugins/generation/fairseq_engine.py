"""Beam search with a fairseq checkpoint, from dictionary ids to dictionary ids."""

import dataclasses
from argparse import Namespace
from collections.abc import Sequence

import torch
from fairseq import checkpoint_utils, utils
from fairseq.data import LanguagePairDataset, data_utils
from fairseq.models import BaseFairseqModel

from fairseq_reorder.decoding.hypotheses import SubwordHypothesis
from fairseq_reorder.plugins.tasks.split_task import SplitTask
from fairseq_reorder.runtime.device import select_device_type
from fairseq_reorder.runtime.progress import show_progress

_MAX_TOKENS_ON_CPU, _MAX_TOKENS_ON_GPU = 2000, 12_000


def build_task_args(config: type, **overrides: object) -> Namespace:
    """Return a task's arguments: the defaults of the dataclass `config`, plus `overrides`."""
    defaults = {field.name: field.default for field in dataclasses.fields(config)}
    # The defaults of these fields are interpolations of other configuration groups.
    interpolated = {"cpu": False, "required_seq_len_multiple": 1, "train_subset": "train"}
    return Namespace(**defaults | interpolated | overrides)


def load_model(task: SplitTask, checkpoint: str) -> BaseFairseqModel:
    """Load the model at the path `checkpoint`, in evaluation mode."""
    (model,), _ = checkpoint_utils.load_model_ensemble([checkpoint], task=task)
    return model.eval()


class FairseqSearch:
    """A `SubwordSearch` with the generator of `task`. On a GPU, it runs in float16.

    Several `checkpoints` form an ensemble, which averages their probabilities at each step.
    """

    def __init__(self, task: SplitTask, checkpoints: Sequence[str], beam_size: int) -> None:
        self._task = task
        self._on_gpu = select_device_type(force_cpu=task.cfg.cpu) == "cuda"
        models = [load_model(task, checkpoint) for checkpoint in checkpoints]
        self._models = [model.cuda().half() if self._on_gpu else model for model in models]
        self._generator = task.build_search(self._models, Namespace(beam=beam_size))
        self._max_length = min(min(model.max_positions()) for model in models)

    def search(self, sources: Sequence[Sequence[int]]) -> list[list[SubwordHypothesis]]:
        """Return the beam of each source, best first. It is empty if the source is too long."""
        sizes = [len(source) for source in sources]
        beams: list[list[SubwordHypothesis]] = [[] for _ in sources]
        if min(sizes, default=self._max_length + 1) > self._max_length:
            return beams
        dataset: LanguagePairDataset = self._task.build_dataset_for_inference(
            list(map(torch.as_tensor, sources)), sizes
        )
        rows = [row for row in dataset.ordered_indices() if sizes[row] <= self._max_length]
        max_tokens = _MAX_TOKENS_ON_GPU if self._on_gpu else _MAX_TOKENS_ON_CPU
        batches = data_utils.batch_by_size(
            rows, dataset.num_tokens, max_tokens=max(max_tokens, self._max_length)
        )
        with show_progress("Searching", len(rows)) as advance:
            for batch in batches:
                sample = dataset.collater([dataset[row] for row in batch])
                sample = utils.move_to_cuda(sample) if self._on_gpu else sample
                results = self._task.inference_step(self._generator, self._models, sample)
                for row, beam in zip(sample["id"].tolist(), results, strict=True):
                    beams[row] = [
                        SubwordHypothesis(
                            hypothesis["tokens"].tolist(),
                            float(hypothesis["positional_scores"].sum()),
                        )
                        for hypothesis in beam
                    ]
                advance(len(batch))
        return beams
