"""The `human sheet` command."""

from typing import Annotated

import typer

from fairseq_reorder.cli.options import OutputFile, Seed


def command(
    source: Annotated[str, typer.Argument(metavar="SRC", help="Source text.")],
    systems: Annotated[
        list[str], typer.Argument(metavar="NAME=FILE NAME=FILE", help="The two translations.")
    ],
    key: Annotated[
        str, typer.Option(metavar="FILE", help="Output file for the key. Keep it from the judges.")
    ],
    reference: Annotated[
        str | None, typer.Option(metavar="FILE", help="Show this reference to the judges.")
    ] = None,
    sample: Annotated[int, typer.Option(min=1, help="Maximum number of sentences.")] = 250,
    seed: Seed = 1,
    output: OutputFile = None,
) -> None:
    """Write a CSV sheet with two systems' translations in random columns and random order."""
    from fairseq_reorder.evaluation.human.sheet import write_sheet
    from fairseq_reorder.evaluation.system_files import parse_systems

    write_sheet(
        source,
        parse_systems(systems),
        output or "-",
        key,
        reference=reference,
        sample_size=sample,
        seed=seed,
    )
