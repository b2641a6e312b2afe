"""Arguments and options that several commands share. Paths are strings, to preserve `-`."""

from typing import Annotated

import typer

SourceFile = Annotated[str, typer.Argument(metavar="SRC", help="Tokenized source text.")]
TargetFile = Annotated[str, typer.Argument(metavar="TGT", help="Tokenized target text.")]
LinksFile = Annotated[str, typer.Argument(metavar="LINKS", help="Word alignments, as i-j pairs.")]
InputFile = Annotated[
    str,
    typer.Argument(metavar="[FILE]", help="Input file; standard input by default."),
]
OutputFile = Annotated[
    str | None,
    typer.Option("--output", "-o", metavar="FILE", help="Output file; standard output by default."),
]
OneBased = Annotated[bool, typer.Option("--one-based", help="Alignment indices start at 1.")]
Seed = Annotated[int, typer.Option(min=0, help="Random seed.")]
Threads = Annotated[int | None, typer.Option(min=1, help="Number of CPU cores; all by default.")]
PhraseModelDirectory = Annotated[
    str, typer.Argument(metavar="MODEL", help="A directory that `phrase train` wrote.")
]
