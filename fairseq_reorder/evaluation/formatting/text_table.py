"""Plain-text tables with aligned columns."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from fairseq_reorder.evaluation.formatting.control_characters import escape_control_characters

_COLUMN_SEPARATOR = "  "


def format_table(rows: Iterable[Sequence[str]], alignments: str) -> list[str]:
    """Format `rows` as one line each. `alignments` has a `<` or `>` for each column.

    Widths are measured in terminal cells, so CJK text aligns. Control characters are escaped.
    Unlike `rich.table`, this never wraps or truncates a cell, and never parses markup.
    """
    cells = [list(map(escape_control_characters, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return [
        _COLUMN_SEPARATOR.join(
            _pad_cell(*arguments) for arguments in zip(row, widths, alignments, strict=True)
        ).rstrip()
        for row in cells
    ]


def _pad_cell(text: str, width: int, alignment: str) -> str:
    padding = " " * (width - cell_len(text))
    return text + padding if alignment == "<" else padding + text
