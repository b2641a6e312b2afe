"""Render plots as SVG, standalone or in an HTML page.

Words are text elements, so the viewer selects a font for any script, and they can be searched and
copied.
"""

import unicodedata
from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

from rich.cells import cell_len

from fairseq_reorder.evaluation.plots.plot_data import (
    AlignmentPlot,
    PermutationPlot,
    Plot,
    format_word,
    get_skip_reason,
)

_FONT_SIZE = 14
_FONTS = "Helvetica, Arial, 'Noto Sans', sans-serif"
_CELL_SIZE, _GAP, _RIBBON_HEIGHT, _MARGIN = 22, 8, 90, 16
_TEXT_COLOR, _TITLE_COLOR, _GRID_COLOR = "#1f2937", "#6b7280", "#d1d5db"
# The Okabe-Ito colorblind-safe palette.
_COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
_HTML_TEMPLATE = """<!DOCTYPE html>
<html>
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Word order</title>
<style>figure {{ margin: 0; overflow-x: auto }}</style>
</head>
<body>
{}</body>
</html>
"""


class _Drawing(NamedTuple):
    width: float
    height: float
    elements: list[str]


def render_svg(plots: Sequence[Plot]) -> str:
    """Render `plots` as one SVG image, stacked vertically."""
    elements, width, top = [], 0.0, 0.0
    for plot in plots:
        drawing = _draw_plot(plot)
        elements += [
            _format_text(plot.title, _MARGIN, top + _MARGIN + _FONT_SIZE, fill=_TITLE_COLOR),
            f'<g transform="translate({_MARGIN} {top + _MARGIN + _CELL_SIZE:g})">',
            *drawing.elements,
            "</g>",
        ]
        width = max(width, drawing.width, _estimate_text_width(plot.title))
        top += _MARGIN + _CELL_SIZE + drawing.height
    width, height = round(width) + 2 * _MARGIN, round(top) + _MARGIN
    start_tag = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="{_FONTS}" font-size="{_FONT_SIZE}" '
        f'fill="{_TEXT_COLOR}">'
    )
    return "\n".join(
        [start_tag, _format_rectangle(0, 0, width, height, fill="white"), *elements, "</svg>\n"]
    )


def render_html(plots: Sequence[Plot]) -> str:
    """Render `plots` as an HTML page with one inline SVG image per plot."""
    return _HTML_TEMPLATE.format(
        "".join(f"<figure>\n{render_svg([plot])}</figure>\n" for plot in plots)
    )


def _draw_plot(plot: Plot) -> _Drawing:
    if reason := get_skip_reason(plot):
        return _Drawing(
            _estimate_text_width(reason), _CELL_SIZE, [_format_text(reason, 0, _FONT_SIZE)]
        )
    return (
        _draw_alignment_matrix(plot) if isinstance(plot, AlignmentPlot) else _draw_permutation(plot)
    )


def _draw_alignment_matrix(plot: AlignmentPlot) -> _Drawing:
    source, target = list(map(format_word, plot.source)), list(map(format_word, plot.target))
    left, top = (
        max(map(_estimate_text_width, side), default=0) + _GAP for side in (source, target)
    )
    width, height = len(target) * _CELL_SIZE, len(source) * _CELL_SIZE
    middle = (_CELL_SIZE + _FONT_SIZE) / 2 - 2
    grid = [f"M{left:g} {top + i * _CELL_SIZE:g}h{width}" for i in range(len(source) + 1)]
    grid += [f"M{left + j * _CELL_SIZE:g} {top:g}v{height}" for j in range(len(target) + 1)]

    elements = [_format_element("path", d="".join(grid), stroke=_GRID_COLOR, fill="none")]
    for i, j in sorted(plot.links):
        x, y = left + j * _CELL_SIZE + 2, top + i * _CELL_SIZE + 2
        tooltip = _format_element("title", escape(f"{i}-{j}: {source[i]} – {target[j]}"))
        elements.append(
            _format_rectangle(x, y, _CELL_SIZE - 4, _CELL_SIZE - 4, tooltip, fill=_COLORS[0])
        )
    for i, word in enumerate(source):
        elements.append(
            _format_text(word, left - _GAP, top + i * _CELL_SIZE + middle, text_anchor="end")
        )
    for j, word in enumerate(target):
        elements.append(_draw_column_heading(word, left + j * _CELL_SIZE, top - _GAP))
    return _Drawing(left + width, top + height, elements)


def _draw_column_heading(word: str, left: float, bottom: float) -> str:
    """Draw `word` vertically: upright characters for CJK, and rotated text for other scripts."""
    middle = left + _CELL_SIZE / 2
    if not all(unicodedata.east_asian_width(character) in "WF" for character in word):
        x = middle + _FONT_SIZE / 3
        return _format_text(word, x, bottom, transform=f"rotate(-90 {x:.1f} {bottom:g})")
    # Position each character, because few viewers other than browsers support vertical text.
    characters = "".join(
        _format_element(
            "tspan", character.replace("ー", "｜"), x=middle, y=bottom - rows_above * _FONT_SIZE
        )
        for rows_above, character in zip(reversed(range(len(word))), word, strict=True)
    )
    return _format_element("text", characters, text_anchor="middle")


def _draw_permutation(plot: PermutationPlot) -> _Drawing:
    """Draw the source and output orders, with a ribbon for each contiguous span."""
    words = list(map(format_word, plot.words))
    widths = [_estimate_text_width(word) + _GAP for word in words]
    source_offsets, output_offsets = (
        _compute_x_offsets(order, widths) for order in (range(len(words)), plot.permutation)
    )
    top, middle, bottom = _CELL_SIZE, _CELL_SIZE + _RIBBON_HEIGHT / 2, _CELL_SIZE + _RIBBON_HEIGHT

    elements = []
    for span_index, span in enumerate(plot.find_spans()[0]):
        width = sum(widths[span.start : span.stop]) - 4
        start, end = source_offsets[span.start] + 2, output_offsets[span.start] + 2
        outline = (
            f"M{start:g} 0V{top}C{start:g} {middle:g} {end:g} {middle:g} {end:g} {bottom}"
            f"v{_CELL_SIZE}h{width:g}v{-_CELL_SIZE}"
            f"C{end + width:g} {middle:g} {start + width:g} {middle:g} {start + width:g} {top}V0z"
        )
        color = _COLORS[span_index % len(_COLORS)]
        elements.append(_format_element("path", d=outline, fill=color, fill_opacity=0.3))
    for x_offsets, baseline in (
        (source_offsets, top - 6),
        (output_offsets, bottom + _CELL_SIZE - 6),
    ):
        for index, left in x_offsets.items():
            elements.append(
                _format_text(words[index], left + widths[index] / 2, baseline, text_anchor="middle")
            )
    return _Drawing(sum(widths), bottom + _CELL_SIZE, elements)


def _compute_x_offsets(order: Iterable[int], widths: Sequence[float]) -> dict[int, float]:
    x_offsets, left = {}, 0.0
    for index in order:
        x_offsets[index] = left
        left += widths[index]
    return x_offsets


def _estimate_text_width(text: str) -> int:
    """Overestimate the width of `text` in pixels, since the viewer selects the font."""

    def estimate_em_width(character: str) -> float:
        if cell_len(character) != 1:
            return cell_len(character) / 2
        if character in "mwMW@%…—жмшщюЖМШЩЮ":
            return 1.0
        return 0.8 if character.isupper() else 0.4 if character in "fijlrt.,:;'!" else 0.62

    return round(_FONT_SIZE * sum(map(estimate_em_width, text)))


def _format_text(text: str, x: float, y: float, **attributes: object) -> str:
    return _format_element("text", escape(text), x=round(x, 1), y=round(y, 1), **attributes)


def _format_rectangle(
    x: float, y: float, width: float, height: float, content: str = "", *, fill: str
) -> str:
    return _format_element("rect", content, x=x, y=y, width=width, height=height, fill=fill)


def _format_element(name: str, content: str = "", **attributes: object) -> str:
    """Format an SVG element. Neither `content` nor `attributes` is escaped."""
    attribute_text = "".join(
        f' {key.replace("_", "-")}="{value}"' for key, value in attributes.items()
    )
    return f"<{name}{attribute_text}>{content}</{name}>"
