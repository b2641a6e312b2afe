"""The `show order` command."""

from typing import Annotated

import typer

from fairseq_reorder.cli.options import OneBased, OutputFile, SourceFile
from fairseq_reorder.cli.plot_options import Lines, PlotFormat
from fairseq_reorder.errors import InputError


def command(
    source: SourceFile,
    order: Annotated[
        str | None,
        typer.Argument(metavar="[ORDER]", help="Permutation file, or - for standard input."),
    ] = None,
    links: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Plot the oracle order derived from these word alignments."
        ),
    ] = None,
    lines: Lines = None,
    output_format: PlotFormat = None,
    one_based: OneBased = False,
    output: OutputFile = None,
) -> None:
    """Plot sentences before and after reordering."""
    from fairseq_reorder.evaluation.plots.output import write_plots
    from fairseq_reorder.evaluation.plots.plot_data import (
        read_permutation_plots,
        read_reference_order_plots,
    )
    from fairseq_reorder.text.writer import check_output_paths

    check_output_paths([output], [source, order, links])
    if order and not links:
        plots = read_permutation_plots(source, order, lines)
    elif links and not order:
        plots = read_reference_order_plots(source, links, lines, one_based=one_based)
    else:
        raise InputError("pass exactly one of ORDER and --links")
    write_plots(plots, output_format, output)
