"""Write plots to a file or to standard output."""

import shutil
from collections.abc import Sequence
from pathlib import PurePath

from fairseq_reorder.errors import InputError
from fairseq_reorder.evaluation.plots.plot_data import Plot
from fairseq_reorder.evaluation.plots.svg import render_html, render_svg
from fairseq_reorder.evaluation.plots.terminal import render_text
from fairseq_reorder.text.writer import open_output

_FORMAT_BY_SUFFIX = {"": "text", ".txt": "text", ".svg": "svg", ".html": "html", ".htm": "html"}


def write_plots(plots: Sequence[Plot], output_format: str | None, output_path: str | None) -> None:
    """Write `plots` as `text`, `svg` or `html` to `output_path`, or to standard output if None.

    If `output_format` is None, it is inferred from the file extension. Raises `InputError` if
    the extension is unknown.
    """
    output_format = output_format or _FORMAT_BY_SUFFIX.get(
        PurePath(output_path or "").suffix.lower()
    )
    if output_format is None:
        raise InputError(
            f"cannot infer the format of {output_path}: "
            "use the extension .svg, .html or .txt, or pass --format"
        )
    with open_output(output_path) as writer:
        if output_format == "text":
            writer.write(render_text(plots, shutil.get_terminal_size((100, 0)).columns))
        else:
            writer.write(render_svg(plots) if output_format == "svg" else render_html(plots))
