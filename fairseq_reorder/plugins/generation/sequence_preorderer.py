"""Runs a sequence-to-sequence preorderer, for the fairseq commands and for `Translator`."""

from collections.abc import Sequence

from fairseq_reorder.data.codec import Codec
from fairseq_reorder.plugins.generation.fairseq_engine import FairseqSearch, build_task_args
from fairseq_reorder.plugins.tasks.dataset_task import PreparedTaskConfig
from fairseq_reorder.plugins.tasks.preordering_task import PreorderingTask


class SequencePreorderer:
    """Generates source streams with a checkpoint of the `preordering` task.

    `codec` must be the translation model's, so that both models assign the same
    extended-vocabulary ids. `task_options` are fields of `PreparedTaskConfig`.
    """

    def __init__(
        self, checkpoint_path: str, codec: Codec, beam_size: int, **task_options: object
    ) -> None:
        task = PreorderingTask(build_task_args(PreparedTaskConfig, **task_options))
        task.src_dict.codec = self._codec = codec
        self._search = FairseqSearch(task, [checkpoint_path], beam_size)

    def generate_streams(self, sentences: Sequence[Sequence[str]]) -> list[list[int]]:
        """Return the best stream of each tokenized sentence, as dictionary ids.

        A sentence with an empty beam, such as one that is too long for the model, keeps its order.
        """
        sources = self._codec.encode(sentences)
        beams = self._search.search(sources)
        return [beam[0].ids if beam else ids for ids, beam in zip(sources, beams, strict=True)]
