"""Format a comparison of translation systems as plain text."""

from collections.abc import Mapping, Sequence

from fairseq_reorder.evaluation.formatting.control_characters import escape_control_characters
from fairseq_reorder.evaluation.formatting.tables import Number, format_number, format_signed
from fairseq_reorder.evaluation.formatting.text_table import format_table
from fairseq_reorder.evaluation.records import (
    MAIN_METRIC,
    Comparison,
    Gain,
    GainAttribution,
    Score,
    SystemScores,
)


def format_comparison(comparison: Comparison, notes: Sequence[str] = ()) -> list[str]:
    """Format the verdict, then `notes`, then the tables and the signatures."""
    systems, metric = comparison.systems, comparison.metric
    metrics = [metric, *(name for name in systems[0].scores if name != metric)]
    decimals = {name: comparison.get_decimals(name) for name in metrics}
    lines = [comparison.verdict.sentence, *comparison.verdict.caveats, *notes, ""]
    lines += _format_system_table(
        ["system", "seeds", metric, "95% interval", *metrics[1:], "BP"],
        [_format_score_row(system, decimals) for system in systems],
    )
    if gain_rows := [
        _format_gain_row(system.label, gain, decimals[metric])
        for system in systems
        if (gain := system.scores[metric].gain)
    ]:
        header = [f"against {comparison.baseline}", metric, "95% interval", "corrected p"]
        lines += ["", *_format_system_table(header, gain_rows)]
    lines += ["", *describe_method(comparison)]
    lines += [f"{name}: {signature}" for name, signature in comparison.signatures.items()]
    return list(map(escape_control_characters, lines))


def describe_method(comparison: Comparison, *, brevity_penalty: bool = True) -> list[str]:
    """Return the notes that explain the score table and its significance tests.

    The first note describes the test set and the columns, including BP if `brevity_penalty` is set.
    """
    lines = [
        f"Test sentences: {comparison.sentences:,}. Bootstrap resamples: {comparison.resamples:,}. "
        f"Lower {' or '.join(comparison.lower_is_better)} is better."
        + " BP is BLEU's brevity penalty."
        * brevity_penalty
    ]
    if any(system.runs > 1 for system in comparison.systems):
        lines.append("Scores are means over seeds, ± their standard deviation.")
    if any(system.primary_score.gain for system in comparison.systems):
        lines.append(
            f"* differs from {comparison.baseline} at p < 0.05, "
            "after Holm's correction for the number of systems."
        )
    return lines


def describe_attribution(attribution: GainAttribution) -> list[str]:
    """Describe both parts of the gain of `recommended`, each with its significance test."""

    def describe_gain(gain: Gain) -> str:
        p_value = format_p_value(gain.corrected_p_value)
        return (
            f"{format_signed(gain.mean)} {MAIN_METRIC}, 95% interval {format_signed(gain.low)} to "
            f"{format_signed(gain.high)}, p {'' if '<' in p_value else '= '}{p_value}, "
            f"{'significant' if gain.is_significant else 'not significant'}."
        )

    return [
        f"The {format_signed(attribution.total.mean)} {MAIN_METRIC} difference between recommended "
        "and baseline has two components.",
        f"Word order (recommended − control): {describe_gain(attribution.word_order)}",
        f"Any auxiliary loss (control − baseline): {describe_gain(attribution.auxiliary_loss)}",
    ]


def format_p_value(p_value: float) -> str:
    """Format `p_value` with three decimals, or as `< 0.001`."""
    return "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"


def build_score_cell(score: Score, decimals: int) -> Number:
    """Build the table cell of `score`, with its standard deviation and significance."""
    is_significant = bool(score.gain and score.gain.is_significant)
    return Number(score.mean, decimals, deviation=score.deviation, significant=is_significant)


def _format_score_row(system: SystemScores, decimals: Mapping[str, int]) -> list[str]:
    """Format the metrics in `decimals`, with the confidence interval of the first."""
    cells = [build_score_cell(system.scores[name], decimals[name]) for name in decimals]
    primary_cell, *other_cells = (
        format_number(cell) + ("*" if cell.significant else " ") for cell in cells
    )
    score = system.scores[next(iter(decimals))]
    interval = " to ".join(
        format_number(Number(bound, cells[0].decimals)) for bound in (score.low, score.high)
    )
    return [
        system.label,
        str(system.runs),
        primary_cell,
        interval,
        *other_cells,
        f"{system.brevity_penalty:.3f}",
    ]


def _format_gain_row(label: str, gain: Gain, decimals: int) -> list[str]:
    mean = format_signed(gain.mean, decimals) + ("*" if gain.is_significant else " ")
    interval = f"{format_signed(gain.low, decimals)} to {format_signed(gain.high, decimals)}"
    return [label, mean, interval, format_p_value(gain.corrected_p_value)]


def _format_system_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    return format_table([header, *rows], "<".ljust(len(header), ">"))
