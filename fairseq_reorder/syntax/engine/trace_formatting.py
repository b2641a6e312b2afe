"""Format the trace of rule applications that `--explain` prints."""

from collections.abc import Iterator, Sequence

from fairseq_reorder.evaluation.formatting.text_table import format_table
from fairseq_reorder.syntax.engine.results import ReorderingResult


def format_trace(
    sentence_number: int, result: ReorderingResult, rule_names: Sequence[str]
) -> Iterator[str]:
    """Yield table rows for a traced `result`: its tree, each rule that fired, and its status."""
    rows = [(f"sentence {sentence_number}", " ".join(result.words))]
    if result.tree:
        rows.append(("  tree", result.tree))
    for rule_index, firing_count, reordering in result.steps:
        count_suffix = f" x{firing_count}" if firing_count > 1 else ""
        words = (
            reordering.apply(result.words) if reordering else ["(a word is missing or duplicated)"]
        )
        rows.append((f"  {rule_names[rule_index]}{count_suffix}", " ".join(words)))
    rows.append(("  result", ": ".join(filter(None, [result.status.value, result.reason]))))
    yield from format_table(rows, "<<")
