"""The `show links` command."""

from fairseq_reorder.cli.options import LinksFile, OneBased, OutputFile, SourceFile, TargetFile
from fairseq_reorder.cli.plot_options import Lines, PlotFormat


def command(
    source: SourceFile,
    target: TargetFile,
    links: LinksFile,
    lines: Lines = None,
    output_format: PlotFormat = None,
    one_based: OneBased = False,
    output: OutputFile = None,
) -> None:
    """Plot word alignment matrices, with source words as rows and target words as columns."""
    from fairseq_reorder.evaluation.plots.output import write_plots
    from fairseq_reorder.evaluation.plots.plot_data import read_alignment_plots
    from fairseq_reorder.text.writer import check_output_paths

    check_output_paths([output], [source, target, links])
    plots = read_alignment_plots(source, target, links, lines, one_based=one_based)
    write_plots(plots, output_format, output)
