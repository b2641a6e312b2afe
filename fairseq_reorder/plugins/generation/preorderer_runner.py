"""Loads the preorderer of `--preorderer`, and checks that it matches the translation model."""

from collections.abc import Callable
from functools import partial

import torch

from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.datasets.preordered_dataset import encode_preordered_sentences
from fairseq_reorder.plugins.generation.sequence_preorderer import SequencePreorderer
from fairseq_reorder.plugins.preorderers import (
    PREORDERER_KINDS,
    detect_preorderer_kind,
    load_preorderer,
)
from fairseq_reorder.plugins.tasks.generation_task import PreparedTask
from fairseq_reorder.plugins.tasks.preordering_task import PreorderingTask
from fairseq_reorder.plugins.tasks.record_task import RecordTask
from fairseq_reorder.plugins.tasks.task_state import read_training_record

# Maps tokenized sentences to the translation model's input, as dictionary ids.
SourceEncoder = Callable[[list[list[str]]], list[torch.Tensor]]


def load_source_encoder(task: PreparedTask, stream: str) -> SourceEncoder:
    """Return a function that preorders tokenized sentences and encodes them as `stream`.

    Raises `InputError` if the translation model was not trained for this kind of preorderer.
    """
    writes_streams = validate_preorderer(task, stream)
    return _load_sequence_encoder(task) if writes_streams else _load_permutation_encoder(task)


def validate_preorderer(task: RecordTask, stream: str) -> bool:
    """Return whether `--preorderer` writes streams, as opposed to permutations.

    Raises `InputError` if the translation model, which reads `stream`, was not trained for it.
    """
    name = task.cfg.preorderer
    writes_streams = False
    if PREORDERER_KINDS[detect_preorderer_kind(name)].writes_streams:
        record = read_training_record(name)
        if record is None or record.task != PreorderingTask.name:
            raise InputError(f"--preorderer {name} was not trained with --task preordering")
        writes_streams = record.order is None
        record.validate_same_languages(task.record, name, task.cfg.data)
        if writes_streams:
            record.validate_same_dataset(task.record, name, task.cfg.data)
            if not task.record.order and record.stream != stream:
                raise InputError(
                    f"{name} writes the {record.stream} stream, "
                    f"but the translation model reads the {stream} stream"
                )
    if writes_streams and task.record.order:
        raise InputError(
            f"{name} is a sequence-to-sequence preorderer, but the translation model was "
            f"trained on permutations (--order {task.record.order}).\nTrain it without --order."
        )
    if not writes_streams and not task.record.order:
        raise InputError(
            f"{name} predicts permutations, but the translation model was trained for a "
            "sequence-to-sequence preorderer.\nTrain it with --order."
        )
    return writes_streams


def _load_permutation_encoder(task: PreparedTask) -> SourceEncoder:
    preorderer = load_preorderer(task.cfg.preorderer, task.cfg.preorderer_parser)
    return partial(encode_preordered_sentences, preorderer, task.record.kind, task.src_dict)


def _load_sequence_encoder(task: PreparedTask) -> SourceEncoder:
    cfg = task.cfg
    preorderer = SequencePreorderer(
        cfg.preorderer,
        task.src_dict.codec,
        cfg.preorderer_beam,
        data=cfg.data,
        cpu=cfg.cpu,
        free_running=cfg.free_running,
        left_pad_source=cfg.left_pad_source,
    )
    return lambda sentences: list(map(torch.tensor, preorderer.generate_streams(sentences)))
