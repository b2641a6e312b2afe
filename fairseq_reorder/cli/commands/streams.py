"""The `streams` command."""

from typing import Annotated

import typer

from fairseq_reorder.cli.options import LinksFile, OneBased, SourceFile, TargetFile
from fairseq_reorder.streams.tags import StreamKind, TagSides


def command(
    source: SourceFile,
    target: TargetFile,
    links: LinksFile,
    kind: Annotated[StreamKind, typer.Option(help="The stream to write.")],
    out_source: Annotated[str, typer.Option(metavar="FILE", help="Output file of the source.")],
    out_target: Annotated[str, typer.Option(metavar="FILE", help="Output file of the target.")],
    tags: Annotated[TagSides, typer.Option(help="The sides that carry the tags.")] = "both",
    one_based: OneBased = False,
) -> None:
    """Write the source in target order, and the target, with reordering tags."""
    from fairseq_reorder.streams.formatting import write_streams

    write_streams(
        source, target, links, kind, out_source, out_target, tags=tags, one_based=one_based
    )
