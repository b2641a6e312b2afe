"""Chart geometry for the HTML report, in percentages so that charts scale with the viewport."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fairseq_reorder.workflow.report.inputs import CurvePoint, ModelRole
from fairseq_reorder.workflow.report.results import SystemResults

_MAX_CURVE_POINTS = 150
_Points = list[tuple[int, float]]


class Axis(NamedTuple):
    """The range and tick values of a chart axis."""

    low: float
    high: float
    ticks: list[float]
    logarithmic: bool = False

    def to_percent(self, value: float) -> float:
        """Convert `value` to its position along the axis, from 0 to 100."""
        low, high = self.low, self.high
        if self.logarithmic:
            low, high, value = math.log(low), math.log(high), math.log(value)
        return round(100 * (value - low) / (high - low), 2)


class CurvePanel(NamedTuple):
    """The learning curves of one model of one system, for all seeds."""

    system: SystemResults
    role: ModelRole
    x: Axis
    y: Axis
    training: list[str]  # An SVG path for each seed.
    validation: list[str]


def build_linear_axis(values: Iterable[float], max_intervals: int, margin: float = 0) -> Axis:
    """Build an axis that covers 0 and `values`, with ticks at round numbers.

    `margin` is the padding at each end, as a fraction of the range.
    """
    low, *_, high = sorted([0, 0, *values])
    span = high - low or 1
    low, high = low - margin * span, low + (1 + margin) * span
    power = 10 ** math.floor(math.log10(span / max_intervals))
    step = next(
        power * digit for digit in (1, 2, 5, 10, 20) if power * digit >= span / max_intervals
    )
    ticks = range(math.ceil(low / step), math.floor(high / step) + 1)
    return Axis(low, high, [step * tick for tick in ticks])


def build_logarithmic_axis(values: Sequence[float]) -> Axis:
    """Build a logarithmic axis that covers the positive `values`, with at most seven ticks."""
    low, high = min(values) / 1.25, max(values) * 1.25
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    for digits in (range(1, 10), (1, 2, 5), (1, 3), (1,)):
        ticks = [digit * 10.0**power for power in powers for digit in digits]
        ticks = [tick for tick in ticks if low <= tick <= high]
        if len(ticks) <= 6:
            break
    return Axis(low, high, ticks[:: len(ticks) // 7 + 1], logarithmic=True)


def build_curve_panels(systems: Sequence[SystemResults]) -> list[CurvePanel]:
    """Build a panel for each model that has a learning curve. All panels share their axes."""
    curves: dict[tuple[int, ModelRole], list[tuple[_Points, _Points]]] = {}
    roles: tuple[ModelRole, ModelRole] = ("translator", "stage 1")
    for role in roles:
        for index, system in enumerate(systems):
            for model in (model for run in system.training for model in run.models):
                if model.role == role and any(lines := _split_curve(model.curve)):
                    curves.setdefault((index, role), []).append(lines)
    points = [
        point
        for seed_curves in curves.values()
        for pair in seed_curves
        for point in pair[0] + pair[1]
    ]
    if not points:
        return []
    x = build_linear_axis((update for update, _ in points), 4)
    y = build_logarithmic_axis([perplexity for _, perplexity in points])

    def format_paths(lines: Iterable[_Points]) -> list[str]:
        # The final zero-length segment makes a single point render as a dot.
        coordinates = (
            " ".join(
                f"{x.to_percent(update):g},{100 - y.to_percent(perplexity):.2f}"
                for update, perplexity in line
            )
            for line in lines
        )
        return [f"M{line}h0" for line in coordinates if line]

    return [
        CurvePanel(systems[index], role, x, y, *map(format_paths, zip(*seed_curves, strict=True)))
        for (index, role), seed_curves in curves.items()
    ]


def _split_curve(curve: Sequence[CurvePoint]) -> tuple[_Points, _Points]:
    return (
        _filter_points((point.update, point.train_perplexity) for point in curve),
        _filter_points((point.update, point.valid_perplexity) for point in curve),
    )


def _filter_points(points: Iterable[tuple[int, float | None]]) -> _Points:
    """Drop missing and diverged perplexities, and downsample to about `_MAX_CURVE_POINTS`."""
    valid_points = [(update, value) for update, value in points if value and 0 < value < 1e12]
    return valid_points[: -1 : len(valid_points) // _MAX_CURVE_POINTS + 1] + valid_points[-1:]
