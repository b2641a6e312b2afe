"""The `lm score` command."""

from typing import Annotated

import typer

from fairseq_reorder.cli.options import (
    LinksFile,
    OneBased,
    OutputFile,
    SourceFile,
    TargetFile,
    Threads,
)


def command(
    source: SourceFile,
    target: TargetFile,
    links: LinksFile,
    model: Annotated[str, typer.Option(metavar="M", help="A model from `lm train`.")],
    tokens: Annotated[
        bool, typer.Option("--tokens", help="Also write the target stream and its token scores.")
    ] = False,
    unnormalised: Annotated[
        bool,
        typer.Option("--unnormalised", help="Skip the softmax, for faster but approximate scores."),
    ] = False,
    output: OutputFile = None,
    one_based: OneBased = False,
    threads: Threads = None,
) -> None:
    """Write the natural log-probability of each word-aligned sentence pair."""
    from fairseq_reorder.lm.file_scoring import write_scores
    from fairseq_reorder.lm.model import ReorderingModel
    from fairseq_reorder.runtime.process import set_torch_threads
    from fairseq_reorder.text.writer import check_output_paths

    check_output_paths([output], [source, target, links, model])
    set_torch_threads(threads)
    write_scores(
        ReorderingModel.load(model),
        *(source, target, links, output),
        tokens=tokens,
        normalized=not unnormalised,
        one_based=one_based,
    )
