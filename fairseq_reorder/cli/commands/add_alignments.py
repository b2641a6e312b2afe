"""The `add-alignments` command."""

from typing import Annotated

import typer

from fairseq_reorder.cli import rule_options
from fairseq_reorder.cli.options import Seed, Threads


def command(
    data: Annotated[
        str, typer.Argument(metavar="DATA_BIN", help="The --destdir of fairseq-preprocess.")
    ],
    source_lang: Annotated[
        str | None,
        typer.Option("--source-lang", "-s", help="Source language; from file names by default."),
    ] = None,
    target_lang: Annotated[
        str | None,
        typer.Option("--target-lang", "-t", help="Target language; from file names by default."),
    ] = None,
    order: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=MODEL|RULES",
            help="Store source permutations from a model or from rules. Repeatable.",
        ),
    ] = None,
    parser: rule_options.ParserName = None,
    seed: Seed = 1,
    threads: Threads = None,
) -> None:
    """Add word alignments and streams to the output of fairseq-preprocess.

    Missing alignments are binarized as --align-suffix does. The text files go to
    DATA_BIN/reorder/. The files of fairseq-preprocess are not changed.
    """
    from fairseq_reorder.data.settings import Settings
    from fairseq_reorder.syntax.parsers.protocol import DEFAULT_PARSER
    from fairseq_reorder.workflow.upstream_alignment import add_alignments

    orders = Settings.from_options(order=order, source="source", target="target").orders
    add_alignments(
        data,
        source_lang,
        target_lang,
        orders=orders,
        parser=parser or DEFAULT_PARSER,
        seed=seed,
        threads=threads,
    )
