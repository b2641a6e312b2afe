"""The flags of `--task reorder_translation`."""

from dataclasses import dataclass, field

from fairseq_reorder.plugins.tasks.dataset_task import PreparedTaskConfig
from fairseq_reorder.syntax.parsers.protocol import DEFAULT_PARSER


@dataclass
class ReorderTranslationConfig(PreparedTaskConfig):
    """The translation task's flags, in addition to those that both tasks share."""

    tags: str | None = field(
        default=None,
        metadata={"help": "the sides that carry tags: both (default), source or target"},
    )
    order: str | None = field(
        default=None,
        metadata={
            "help": "reorder the source by this order from `prepare`, or gold for the oracle order"
        },
    )
    preorderer: str | None = field(
        default=None,
        metadata={"help": "stage 1: a checkpoint, a `preorder train` model, or rules"},
    )
    preorderer_beam: int = field(default=5, metadata={"help": "beam size of stage 1"})
    preorderer_parser: str = field(
        default=DEFAULT_PARSER, metadata={"help": "the parser for a rule-based preorderer"}
    )
    guide_attention: float = field(
        default=0.0,
        metadata={"help": "weight of the guided alignment loss on one cross-attention head"},
    )
    guide_order: float = field(
        default=0.0,
        metadata={
            "help": "weight of the losses that supervise two heads with the target word order"
        },
    )
    guide_words: float = field(
        default=0.0,
        metadata={"help": "weight of the loss that predicts aligned target words from the encoder"},
    )
    diagonal_alignments: bool = field(
        default=False,
        metadata={"help": "as a control, train the --guide-* losses on diagonal alignments"},
    )
    coverage: float = field(
        default=0.0,
        metadata={"help": "weight of the source coverage score in reranking the beam"},
    )
    oracle: bool = field(
        default=False,
        metadata={"help": "translate the oracle stream, which derives from the reference"},
    )
