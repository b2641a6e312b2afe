"""The `operations` command."""

from fairseq_reorder.cli.options import LinksFile, OneBased, OutputFile, SourceFile, TargetFile


def command(
    source: SourceFile,
    target: TargetFile,
    links: LinksFile,
    output: OutputFile = None,
    one_based: OneBased = False,
) -> None:
    """Write the operation corpus for training Moses' operation sequence model."""
    from fairseq_reorder.streams.moses_export import write_operations

    write_operations(source, target, links, output, one_based=one_based)
