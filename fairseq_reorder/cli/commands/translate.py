"""The `translate` command."""

from typing import Annotated

import typer

from fairseq_reorder.cli.options import InputFile, OutputFile, Threads


def command(
    system: Annotated[
        str,
        typer.Argument(
            metavar="SYSTEM_DIR",
            help="A directory systems/NAME/SEED written by `run`, "
            "or systems/NAME for an ensemble of its seeds.",
        ),
    ],
    file: InputFile = "-",
    ensemble: Annotated[
        list[str] | None,
        typer.Option(metavar="SYSTEM_DIR", help="Add a system to an ensemble. Can be repeated."),
    ] = None,
    split_sentences: Annotated[
        bool, typer.Option(help="Translate each sentence of a raw line separately.")
    ] = True,
    beam: Annotated[
        int | None, typer.Option(min=1, max=100, help="Beam size. Defaults to the system's.")
    ] = None,
    nbest: Annotated[
        int | None,
        typer.Option(
            min=1, max=100, help="Write this many tokenized candidates in Moses n-best format."
        ),
    ] = None,
    fast: Annotated[bool, typer.Option(help="Use CTranslate2 if it is installed.")] = True,
    parser: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The parser for a system with rules. Defaults to the system's."
        ),
    ] = None,
    threads: Threads = None,
    output: OutputFile = None,
) -> None:
    """Translate text with a trained system, writing one line for each input line."""
    from fairseq_reorder.runtime.process import disable_malloc_trimming
    from fairseq_reorder.workflow.translation.file_translation import translate_file

    disable_malloc_trimming()
    translate_file(
        [system, *(ensemble or [])],
        file,
        output,
        nbest=nbest,
        beam=beam,
        threads=threads,
        fast=fast,
        parser=parser,
        split_sentences=split_sentences,
    )
