"""The `phrase decode` command."""

from typing import Annotated

import typer

from fairseq_reorder.cli.options import InputFile, OutputFile, PhraseModelDirectory, Threads


def command(
    directory: PhraseModelDirectory,
    input_path: InputFile = "-",
    output: OutputFile = None,
    nbest: Annotated[
        int | None,
        typer.Option(min=1, max=1000, help="Write a Moses n-best list with word alignments."),
    ] = None,
    distortion_limit: Annotated[
        int | None, typer.Option(help="The longest jump between phrases, in source words.")
    ] = None,
    pop_limit: Annotated[
        int | None, typer.Option(help="Hypotheses to score for each stack.")
    ] = None,
    stack_size: Annotated[
        int | None, typer.Option(help="Hypotheses to keep in each stack.")
    ] = None,
    table_limit: Annotated[
        int | None, typer.Option(help="Translations of each source phrase.")
    ] = None,
    threads: Threads = None,
) -> None:
    """Translate tokenized text. The search limits default to those stored in MODEL."""
    from fairseq_reorder.phrase_based.file_decoding import decode_file

    limits = {
        "distortion_limit": distortion_limit,
        "pop_limit": pop_limit,
        "stack_size": stack_size,
        "table_limit": table_limit,
    }
    overrides = {name: value for name, value in limits.items() if value is not None}
    decode_file(directory, input_path, output, nbest, threads, overrides)
