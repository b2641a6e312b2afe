"""Render the results as one self-contained HTML file without scripts."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from statistics import fmean
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from fairseq_reorder.evaluation.comparison_table import (
    describe_attribution,
    describe_method,
    format_p_value,
)
from fairseq_reorder.evaluation.formatting.control_characters import escape_control_characters
from fairseq_reorder.evaluation.formatting.tables import format_signed
from fairseq_reorder.evaluation.plots.plot_data import AlignmentPlot
from fairseq_reorder.evaluation.plots.svg import render_svg
from fairseq_reorder.evaluation.records import MAIN_METRIC, MIN_SEED_COUNT, Gain
from fairseq_reorder.workflow.report.charts import build_curve_panels, build_linear_axis
from fairseq_reorder.workflow.report.inputs import ModelRole
from fairseq_reorder.workflow.report.methods import build_methods_rows
from fairseq_reorder.workflow.report.results import (
    AlignedText,
    Results,
    SystemResults,
    describe_dropped_pairs,
    describe_test_sets,
)

_MISSING_VALUE = "–"
_ROLE_LABELS: dict[ModelRole, str] = {"translator": "translation model", "stage 1": "preorderer"}


class _Column(NamedTuple):
    header: str
    cells: list[str]  # One for each system.


def render_page(results: Results) -> str:
    """Render `results` as the text of `report.html`."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_sanitize_output,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": _format_number,
        "signed": format_signed,
        "p_value": format_p_value,
        "mean": fmean,
    }
    environment.globals |= {
        "get_gain_css_class": partial(_get_gain_css_class, results),
        "render_alignment": _render_alignment,
        "role_labels": _ROLE_LABELS,
    }
    gains = [gain for system in results.systems if (gain := system.scores[results.metric].gain)]
    return environment.get_template("report.html.j2").render(
        results=results,
        source_language=results.source_language or results.source,
        target_language=results.target_language or results.target,
        attribution=describe_attribution(results.attribution) if results.attribution else [],
        notes=describe_test_sets(results) + describe_dropped_pairs(results),
        main_metric=results.metric,
        other_metrics=[name for name in results.systems[0].scores if name != results.metric],
        test_set_scores=[
            [system.scores[results.metric] for system in systems]
            for systems in zip(*(test_set.systems for test_set in results.test_sets), strict=True)
        ],
        methods_rows=build_methods_rows(results),
        perplexity_columns=_build_perplexity_columns(results.systems),
        time_columns=_build_time_columns(results.systems),
        min_seed_count=MIN_SEED_COUNT,
        method=describe_method(results),
        gain_axis=build_linear_axis(
            (bound for gain in gains for bound in (gain.low, gain.high)), 6, 0.05
        ),
        has_comparisons=bool(gains),
        panels=build_curve_panels(results.systems),
    )


def _sanitize_output(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return escape_control_characters(" ".join(value.split()))
    return value


def _format_number(value: float | None, decimals: int = 1) -> str:
    if value is None or not math.isfinite(value):
        return _MISSING_VALUE
    return f"{value:z,.{decimals}f}".replace("-", "−")


def _format_duration(seconds: float | None) -> str:
    if not seconds:
        return _MISSING_VALUE
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds >= 0.1 else "< 0.1 s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _get_gain_css_class(results: Results, gain: Gain | None, metric: str = MAIN_METRIC) -> str:
    """Return `better` or `worse` for a significant `gain`, and `neutral` otherwise."""
    if not gain or not gain.is_significant:
        return "neutral"
    return "better" if (gain.mean < 0) == (metric in results.lower_is_better) else "worse"


def _build_perplexity_columns(systems: Sequence[SystemResults]) -> list[_Column]:
    columns = []
    for role, label in _ROLE_LABELS.items():
        perplexities, updates = (
            [_average_model_field(system, role, field) for system in systems]
            for field in ("valid_perplexity", "updates")
        )
        columns += [
            _Column(label.capitalize(), [_format_number(value, 2) for value in perplexities]),
            _Column("Updates", [_format_number(value, 0) for value in updates]),
        ]
    return _remove_empty_columns(columns)


def _build_time_columns(systems: Sequence[SystemResults]) -> list[_Column]:
    headers = (
        "Training set preordering",
        "Preorderer training",
        "Translation model training",
        "Test set preordering",
        "Test set decoding",
    )
    rows = [
        (
            fmean(run.corpus_preordering_seconds for run in system.training),
            _average_model_field(system, "stage 1", "seconds"),
            _average_model_field(system, "translator", "seconds"),
            # The timer also runs for a system that does not preorder.
            fmean(run.preordering_seconds for run in system.training) if system.order else None,
            fmean(run.decoding_seconds for run in system.training),
        )
        for system in systems
    ]
    return _remove_empty_columns(
        _Column(header, list(map(_format_duration, seconds)))
        for header, *seconds in zip(headers, *rows, strict=True)
    )


def _remove_empty_columns(columns: Iterable[_Column]) -> list[_Column]:
    return [column for column in columns if set(column.cells) != {_MISSING_VALUE}]


def _average_model_field(system: SystemResults, role: ModelRole, field: str) -> float | None:
    """Average `field` of the models with `role` over seeds, or return None if it is missing."""
    models = [model for run in system.training for model in run.models if model.role == role]
    values = [getattr(model, field) for model in models]
    return fmean(values) if values and None not in values else None


def _render_alignment(source: Sequence[str], text: AlignedText) -> Markup:
    return Markup(render_svg([AlignmentPlot("", source, text.words, frozenset(text.links))]))
