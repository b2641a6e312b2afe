"""The public Python API. Importing it loads neither torch nor fairseq."""

from fairseq_reorder.alignment.aligner import Aligner
from fairseq_reorder.alignment.links import format_links, parse_gold_links, parse_links
from fairseq_reorder.alignment.ranks import target_ranks
from fairseq_reorder.data.settings import Settings
from fairseq_reorder.errors import ReorderError
from fairseq_reorder.evaluation.alignment_scores import score_links
from fairseq_reorder.evaluation.comparison import System, compare_translations
from fairseq_reorder.evaluation.order_scores import score_orders
from fairseq_reorder.evaluation.translation_scores import TranslationScorer
from fairseq_reorder.phrase_based.model import PhraseBasedModel
from fairseq_reorder.plugins.preorderers import load_preorderer
from fairseq_reorder.preorder.protocol import Preorderer, Reordering
from fairseq_reorder.streams.formatting import make_streams, write_streams
from fairseq_reorder.streams.moses_export import write_operations
from fairseq_reorder.text.escaping import strip_tags
from fairseq_reorder.text.reader import read_lines
from fairseq_reorder.text.tokenizer import Tokeniser
from fairseq_reorder.workflow.experiment.runner import run_experiment
from fairseq_reorder.workflow.prepare.pipeline import prepare
from fairseq_reorder.workflow.translation.translator import Translator

__all__ = [
    "Aligner",
    "PhraseBasedModel",
    "Preorderer",
    "ReorderError",
    "Reordering",
    "Settings",
    "System",
    "Tokeniser",
    "TranslationScorer",
    "Translator",
    "compare_translations",
    "format_links",
    "load_preorderer",
    "make_streams",
    "parse_gold_links",
    "parse_links",
    "prepare",
    "read_lines",
    "run_experiment",
    "score_links",
    "score_orders",
    "strip_tags",
    "target_ranks",
    "write_operations",
    "write_streams",
]
