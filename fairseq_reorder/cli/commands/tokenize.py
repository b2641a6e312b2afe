"""The `tokenize` command."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, cast

import typer

from fairseq_reorder.cli.options import InputFile, OutputFile, Threads
from fairseq_reorder.errors import InputError

if TYPE_CHECKING:
    from fairseq_reorder.text.tokenizer import Segmentation, TokenizerVersion

_LINES_PER_TASK = 1000


def command(
    language: Annotated[
        str,
        typer.Option(
            "--language",
            "-l",
            help="Language code, such as de, jpn or pt-BR. For an unknown code, "
            "the language is detected from the script.",
        ),
    ],
    file: InputFile = "-",
    joiners: Annotated[
        bool,
        typer.Option(
            "--joiners", help="Mark adjacent tokens with joiners, so that --undo is exact."
        ),
    ] = False,
    characters: Annotated[
        bool,
        typer.Option("--characters", help="Split scripts without spaces into characters."),
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Detokenize instead.")] = False,
    tokenizer_version: Annotated[
        int, typer.Option(min=1, max=2, help="Version 1 is the tokenizer of release 0.3.0.")
    ] = 2,
    output: OutputFile = None,
    threads: Threads = None,
) -> None:
    """Tokenize raw text as `prepare` does, or detokenize it."""
    from fairseq_reorder.runtime.cpu import get_core_count
    from fairseq_reorder.runtime.worker_pool import open_worker_pool
    from fairseq_reorder.text.raw_text import convert_line, read_raw_batches
    from fairseq_reorder.text.writer import check_output_paths, open_output

    if joiners and tokenizer_version == 1:
        raise InputError("--joiners needs --tokenizer-version 2")
    check_output_paths([output], [file])
    version = cast("TokenizerVersion", tokenizer_version)
    segmentation: Segmentation = "characters" if characters else "words"
    with open_worker_pool(get_core_count(threads)) as pool, open_output(output) as writer:
        for resolved_language, lines in read_raw_batches(file, language, version):
            convert = partial(convert_line, resolved_language, segmentation, version, joiners, undo)
            writer.write_lines(pool.map(convert, lines, chunksize=_LINES_PER_TASK))
