"""Render a table as plain text, Markdown, LaTeX or CSV, escaping the text of every cell."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from fairseq_reorder.evaluation.formatting.control_characters import escape_control_characters
from fairseq_reorder.evaluation.formatting.text_table import format_table

TableFormat = Literal["text", "markdown", "latex", "csv"]

_CSV_DECIMALS = 6
# The start of a spreadsheet formula. In many locales, a semicolon also starts a cell.
_FORMULA_START = re.compile(r"(?:^|(?<=;))(?= *[-=+@＝＋－＠])")
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]|~$#]|:(?=//)|^[-+=]")
_MARKDOWN_LIST_NUMBER = re.compile(r"^\d+(?=[.)](?: |$))")
_HTML_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    # At the start of a row, `[` and `*` would be arguments of the preceding `\\`.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
    }
)


class Number(NamedTuple):
    """A numeric cell. `signed` shows a plus sign, and `significant` adds an asterisk."""

    value: float
    decimals: int = 1
    signed: bool = False
    deviation: float | None = None  # The standard deviation over seeds.
    significant: bool = False


Cell = str | Number | None  # None is an empty cell.


def render_table(
    header: Sequence[str],
    rows: Sequence[Sequence[Cell]],
    table_format: TableFormat,
    notes: Sequence[str] = (),
) -> list[str]:
    """Render `header` and `rows` as lines, escaping every string for `table_format`.

    Columns that contain a `Number` are right-aligned. `notes` follow the table, as paragraphs in
    Markdown and as comments in LaTeX. CSV omits them, and writes standard deviations and
    significance in separate columns.
    """
    columns = [[row[index] for row in rows] for index in range(len(header))]
    if table_format == "csv":
        return _render_csv(header, columns)
    alignments = "".join(">" if _get_numbers(column) else "<" for column in columns)
    cells = [[_format_cell(cell, table_format) for cell in row] for row in (header, *rows)]
    notes = list(map(escape_control_characters, notes))
    if table_format == "latex":
        return _render_latex(cells, alignments) + [f"% {note}" for note in notes]
    if table_format == "markdown":
        cells.insert(1, ["---:" if alignment == ">" else ":---" for alignment in alignments])
        lines = [f"| {' | '.join(row)} |" for row in cells]
        return lines + [line for note in notes for line in ("", _escape_markdown(note))]
    return format_table(cells, alignments) + (["", *notes] if notes else [])


def format_signed(difference: float, decimals: int = 1) -> str:
    """Format `difference` with an explicit sign, using the Unicode minus."""
    return f"{difference:+z.{decimals}f}".replace("-", "−")


def format_number(number: Number) -> str:
    """Format the value and deviation of `number` as plain text, without the asterisk."""
    value, decimals, signed, deviation, _ = number
    text = format_signed(value, decimals) if signed else f"{value:z.{decimals}f}".replace("-", "−")
    return text if deviation is None else f"{text} ±{deviation:.{decimals}f}"


def _get_numbers(column: Sequence[Cell]) -> list[Number]:
    return [cell for cell in column if isinstance(cell, Number)]


def _format_cell(cell: Cell, table_format: TableFormat) -> str:
    if isinstance(cell, Number):
        text = format_number(cell)
        if table_format == "latex":
            text = text.replace("−", "-").replace("±", r"\pm ")
            return f"${text}$" + r"\rlap{$^{*}$}" * cell.significant
        if table_format == "markdown":
            return text + r"\*" * cell.significant
        return text + ("*" if cell.significant else " ")
    text = escape_control_characters(cell or "")
    if table_format == "latex":
        return re.sub(r"([-',])(?=\1)", r"\1{}", text.translate(_LATEX_ESCAPES))  # No ligatures.
    return _escape_markdown(text) if table_format == "markdown" else text


def _escape_markdown(text: str) -> str:
    text = _MARKDOWN_SYNTAX.sub(r"\\\g<0>", text.strip())
    return _MARKDOWN_LIST_NUMBER.sub(r"\g<0>\\", text).translate(_HTML_ENTITIES)


def _render_latex(cells: Sequence[Sequence[str]], alignments: str) -> list[str]:
    header, *rows = (" & ".join(row) + r" \\" for row in cells)
    return [
        r"% Requires \usepackage{booktabs}",
        rf"\begin{{tabular}}{{{alignments.replace('<', 'l').replace('>', 'r')}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
    ]


def _render_csv(header: Sequence[str], columns: Sequence[Sequence[Cell]]) -> list[str]:
    csv_columns: list[list[Cell]] = []
    for name, column in zip(header, columns, strict=True):
        csv_columns.append([name, *column])
        numbers = [cell if isinstance(cell, Number) else None for cell in column]
        deviations = [number.deviation if number else None for number in numbers]
        if any(deviation is not None for deviation in deviations):
            csv_columns.append(
                [f"{name} SD", *(None if value is None else Number(value) for value in deviations)]
            )
        if any(number.significant for number in _get_numbers(column)):
            flags = (Number(int(number.significant)) if number else None for number in numbers)
            csv_columns.append([f"{name} significant", *flags])
    buffer = io.StringIO()
    csv.writer(buffer, quoting=csv.QUOTE_STRINGS).writerows(
        map(_convert_csv_cell, row) for row in zip(*csv_columns, strict=True)
    )
    return buffer.getvalue().splitlines()


def _convert_csv_cell(cell: Cell) -> str | float | None:
    if isinstance(cell, str):
        return _FORMULA_START.sub("'", escape_control_characters(cell))
    return None if cell is None else round(cell.value, _CSV_DECIMALS) + 0
