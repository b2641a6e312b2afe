"""Render comparisons of translation systems as tables for a paper or a spreadsheet."""

from collections.abc import Mapping, Sequence
from statistics import fmean, stdev

from fairseq_reorder.evaluation.comparison_table import (
    build_score_cell,
    describe_method,
    format_comparison,
    format_p_value,
)
from fairseq_reorder.evaluation.formatting.tables import Cell, Number, TableFormat, render_table
from fairseq_reorder.evaluation.records import Comparison, Gain, Score


def render_comparison(comparison: Comparison, table_format: TableFormat) -> list[str]:
    """Render a row for each system, with every metric and the gain in the verdict's metric.

    CSV also has the brevity penalty and the confidence intervals. `text` is `format_comparison`.
    """
    if table_format == "text":
        return format_comparison(comparison)
    metric, is_csv = comparison.metric, table_format == "csv"
    has_gains = any(system.scores[metric].gain for system in comparison.systems)
    rows = []
    for system in comparison.systems:
        score = system.scores[metric]
        cells: list[tuple[str, Cell]] = [("system", system.label)]
        cells += [
            (name, build_score_cell(metric_score, comparison.get_decimals(name)))
            for name, metric_score in system.scores.items()
        ]
        if is_csv:
            cells += [
                ("seeds", Number(system.runs)),
                ("BP", Number(system.brevity_penalty)),
                (f"{metric} low", Number(score.low)),
                (f"{metric} high", Number(score.high)),
            ]
        if has_gains:
            cells += _build_gain_cells(score.gain, comparison, is_csv=is_csv)
        rows.append(cells)
    notes = [
        comparison.verdict.sentence,
        *comparison.verdict.caveats,
        *describe_method(comparison, brevity_penalty=False),
        *(f"{name}: {signature}" for name, signature in comparison.signatures.items()),
    ]
    header = [name for name, _ in rows[0]]
    return render_table(header, [[cell for _, cell in row] for row in rows], table_format, notes)


def render_test_set_table(
    comparisons: Mapping[str, Comparison], table_format: TableFormat, metric: str | None = None
) -> list[str]:
    """Render one `metric`, with a column for each test set and one for their unweighted mean.

    `comparisons` maps test set names to comparisons of the same systems and seeds. `metric`
    defaults to the verdict's. The mean has no significance test.
    """
    first = next(iter(comparisons.values()))
    metric = metric or first.metric
    decimals = max(comparison.get_decimals(metric) for comparison in comparisons.values())
    rows: list[list[Cell]] = []
    for systems in zip(*(comparison.systems for comparison in comparisons.values()), strict=True):
        scores = [system.scores[metric] for system in systems]
        cells = [build_score_cell(score, decimals) for score in scores]
        rows.append([systems[0].label, *cells, _build_mean_cell(scores, decimals)])
    notes = [f"{metric} on each test set, and the unweighted mean, which has no significance test."]
    notes += describe_method(first)[1:]
    notes += [
        f"{name}: {comparison.sentences:,} sentences, {comparison.signatures[metric]}"
        for name, comparison in comparisons.items()
        if metric in comparison.signatures
    ]
    return render_table(["system", *comparisons, "mean"], rows, table_format, notes)


def _build_mean_cell(scores: Sequence[Score], decimals: int) -> Number:
    seed_means = [fmean(runs) for runs in zip(*(score.runs for score in scores), strict=True)]
    deviation = stdev(seed_means) if len(seed_means) > 1 else None
    return Number(fmean(seed_means), decimals, deviation=deviation)


def _build_gain_cells(
    gain: Gain | None, comparison: Comparison, *, is_csv: bool
) -> list[tuple[str, Cell]]:
    name = f"{comparison.metric} difference"
    names = [name, f"{name} low", f"{name} high"] if is_csv else [name]
    cells: list[Cell] = [None] * (len(names) + 1)
    if gain:
        decimals, p_value = comparison.get_decimals(comparison.metric), gain.corrected_p_value
        values = (gain.mean, gain.low, gain.high)[: len(names)]
        cells = [Number(value, decimals, signed=True) for value in values]
        cells.append(Number(p_value) if is_csv else format_p_value(p_value))
    return list(zip([*names, "corrected p"], cells, strict=True))
