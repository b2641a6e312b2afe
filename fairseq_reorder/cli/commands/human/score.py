"""The `human score` command."""

from typing import Annotated

import typer

from fairseq_reorder.cli.options import OutputFile


def command(
    key: Annotated[str, typer.Argument(metavar="KEY", help="The key from `human sheet`.")],
    sheets: Annotated[
        list[str], typer.Argument(metavar="SHEET...", help="One filled sheet for each judge.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Write the result as JSON.")] = False,
    output: OutputFile = None,
) -> None:
    """Report the judges' preferences, a sign test and the agreement between judges."""
    from fairseq_reorder.evaluation.human.preferences import format_evaluation, score_sheets
    from fairseq_reorder.text.writer import check_output_paths, open_output

    check_output_paths([output], [key, *sheets])
    evaluation = score_sheets(key, sheets)
    with open_output(output) as writer:
        writer.write_lines(
            [evaluation.model_dump_json()] if as_json else format_evaluation(evaluation)
        )
