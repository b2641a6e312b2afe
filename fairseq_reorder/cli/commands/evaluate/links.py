"""The `evaluate links` command."""

import json
from typing import Annotated

import typer

from fairseq_reorder.cli.options import LinksFile, OutputFile


def command(
    links: LinksFile,
    gold: Annotated[
        str,
        typer.Argument(
            metavar="GOLD", help="Gold alignments: sure links as i-j, possible links as ipj or i?j."
        ),
    ],
    one_based: Annotated[
        bool | None,
        typer.Option(
            "--one-based/--zero-based",
            help="Index base of GOLD. The default is zero-based, with an error if the file "
            "appears to be one-based.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Write the scores as JSON.")] = False,
    output: OutputFile = None,
) -> None:
    """Score word alignments against gold alignments: AER, precision and recall.

    GOLD may cover only the first lines of LINKS.
    """
    from fairseq_reorder.evaluation.alignment_scores import format_link_scores, score_link_files
    from fairseq_reorder.text.writer import check_output_paths, open_output

    check_output_paths([output], [links, gold])
    scores = score_link_files(links, gold, one_based=one_based)
    with open_output(output) as writer:
        writer.write_lines(
            [json.dumps(scores._asdict()) if as_json else format_link_scores(scores)]
        )
