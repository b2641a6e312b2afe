"""The `evaluate order` command."""

import json
from typing import Annotated

import typer

from fairseq_reorder.cli.options import LinksFile, OneBased, OutputFile, Seed, SourceFile


def command(
    source: SourceFile,
    links: LinksFile,
    orders: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[ORDER]...",
            help="Permutation files, as written by `preorder apply --permutation`.",
        ),
    ] = None,
    one_based: OneBased = False,
    as_json: Annotated[bool, typer.Option("--json", help="Write the report as JSON.")] = False,
    seed: Seed = 1,
    output: OutputFile = None,
) -> None:
    """Score word orders against word alignments: Kendall's tau and fuzzy reordering score.

    A paired bootstrap tests the first ORDER against the unchanged order, and the others against
    the first.
    """
    from fairseq_reorder.evaluation import order_report
    from fairseq_reorder.text.writer import check_output_paths, open_output

    orders = orders or []
    check_output_paths([output], [source, links, *orders])
    report = order_report.compare_order_files(source, links, orders, one_based=one_based, seed=seed)
    with open_output(output) as writer:
        writer.write_lines(
            [json.dumps(report, indent=2)] if as_json else order_report.format_order_report(report)
        )
