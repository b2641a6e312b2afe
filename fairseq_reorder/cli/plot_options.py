"""Options shared by the `show` commands."""

from typing import Annotated, Literal

import typer

Lines = Annotated[
    str | None,
    typer.Option(metavar="3,7-9", help="Line numbers to plot, from 1. The default is 1-10."),
]
PlotFormat = Annotated[
    Literal["text", "svg", "html"] | None,
    typer.Option(
        "--format", help="Output format. The default follows the extension of --output, or is text."
    ),
]
