"""Render plots as plain text, without terminal escape sequences."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from fairseq_reorder.evaluation.plots.plot_data import (
    AlignmentPlot,
    PermutationPlot,
    Plot,
    format_word,
    get_skip_reason,
)

_MARGIN = len("before  ")


def render_text(plots: Sequence[Plot], columns: int = 100) -> str:
    """Render `plots` as text that wraps at `columns` terminal cells."""
    drawings = []
    for plot in plots:
        if reason := get_skip_reason(plot):
            lines = [f"({reason})"]
        elif isinstance(plot, AlignmentPlot):
            lines = list(_draw_alignment_matrix(plot, columns))
        else:
            lines = list(_draw_permutation(plot, columns))
        drawings.append("".join(f"{line.rstrip()}\n" for line in [plot.title, *lines]))
    return "\n".join(drawings)


def _draw_alignment_matrix(plot: AlignmentPlot, columns: int) -> Iterator[str]:
    """Yield the matrix's lines. Words come last, so wide or right-to-left text keeps it aligned."""
    source, target = list(map(format_word, plot.source)), list(map(format_word, plot.target))
    columns_per_block = max(4, (columns - max(map(cell_len, source + target))) // 2)
    for start in range(0, max(len(target), 1), columns_per_block):
        column_range = range(start, min(start + columns_per_block, len(target)))
        if start:
            yield ""
        for j in column_range:
            yield "│ " * (j - start) + "┌ " + target[j]
        for i, word in enumerate(source):
            yield "".join("■ " if (i, j) in plot.links else "· " for j in column_range) + word


def _draw_permutation(plot: PermutationPlot, columns: int) -> Iterator[str]:
    """Yield the source and output orders, with a numbered underline for each contiguous span."""
    before, after = plot.find_spans()
    for name, spans in (("before", before), ("after", after)):
        words, underline = name.ljust(_MARGIN), " " * _MARGIN
        for span in spans:
            for index in span:
                word = format_word(plot.words[index])
                if len(underline) > _MARGIN and len(underline) + cell_len(word) + 1 > columns:
                    yield from (words, underline)
                    words = underline = " " * _MARGIN
                starts_span = index == span.start or len(underline) == _MARGIN
                span_label = str(before.index(span) + 1) if starts_span else ""
                width = max(cell_len(word), len(span_label))
                words += word + " " * (width - cell_len(word) + 1)
                underline += span_label.ljust(width, "─") + (" " if index == span[-1] else "─")
        yield from (words, underline)
