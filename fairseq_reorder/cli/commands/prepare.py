"""The `prepare` command. Most of its flags are generated from `PrepareOptions`."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from fairseq_reorder.cli.options import Threads
from fairseq_reorder.data.prepare_options import iterate_options


def _add_prepare_options(function: Callable[..., None]) -> Callable[..., None]:
    """Replace `**options` in the signature that typer reads with one parameter per option."""
    generated = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            annotation=annotation,
            default=typer.Option(
                default,
                *(option.flags or [f"--{name.replace('_', '-')}"]),
                help=option.description,
                metavar=option.metavar,
                min=option.min,
                max=option.max,
            ),
        )
        for name, annotation, default, option in iterate_options()
    ]
    *declared, _ = inspect.signature(function).parameters.values()
    required = [parameter for parameter in generated if parameter.default.default is ...]
    optional = [parameter for parameter in generated if parameter.default.default is not ...]
    vars(function)["__signature__"] = inspect.Signature([*required, *declared, *optional])
    return function


@_add_prepare_options
def command(
    *,
    trainpref: Annotated[
        str,
        typer.Option(
            metavar="PREFIX",
            help="Training data: PREFIX.LANG, or a TSV, CSV, JSONL, TMX, XLIFF, PO or XML file.",
        ),
    ],
    destdir: Annotated[str, typer.Option(metavar="DIR", help="Output directory of the dataset.")],
    validpref: Annotated[
        str | None, typer.Option(metavar="PREFIX", help="Validation data, like --trainpref.")
    ] = None,
    testpref: Annotated[
        str | None, typer.Option(metavar="PREFIX", help="Test data, like --trainpref.")
    ] = None,
    threads: Threads = None,
    **options: Any,
) -> None:
    """Tokenize, align and binarize a corpus and its streams for fairseq."""
    from fairseq_reorder.data.settings import Settings
    from fairseq_reorder.workflow.prepare.pipeline import prepare

    settings = Settings.from_options(**options)
    prepare(settings, destdir, trainpref, validpref, testpref, threads=threads)
