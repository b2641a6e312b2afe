"""The `align` command."""

import importlib
from typing import Annotated

import typer

from fairseq_reorder.alignment.pretrained.reference import (
    DEFAULT_ENCODER_PAIRS,
    RECOMMENDED_ENCODER,
)
from fairseq_reorder.alignment.symmetrization_methods import Symmetrization
from fairseq_reorder.cli.options import OutputFile, Seed, SourceFile, Threads
from fairseq_reorder.runtime.lazy_import import lazy_imports
from fairseq_reorder.runtime.process import limit_blas_threads


def command(
    source: SourceFile,
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="[TGT]",
            help="Tokenized target text. Without it, each line of SRC is `source ||| target`.",
        ),
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="FILE", help="Load this model instead of training.")
    ] = None,
    save_model: Annotated[
        str | None, typer.Option(metavar="FILE", help="Save the trained model to FILE.")
    ] = None,
    method: Annotated[
        Symmetrization, typer.Option(help="Symmetrization heuristic.")
    ] = Symmetrization.GROW_DIAG_FINAL_AND,
    encoder: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|DIR",
            help=f"Also use this pretrained multilingual encoder, such as {RECOMMENDED_ENCODER}.",
        ),
    ] = None,
    encoder_layer: Annotated[
        int | None, typer.Option(min=1, help="Encoder layer. The default depends on the encoder.")
    ] = None,
    encoder_pairs: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="Encode a sample of at most this many pairs.",
            show_default=str(DEFAULT_ENCODER_PAIRS),
        ),
    ] = None,
    seed: Seed = 1,
    threads: Threads = None,
    output: OutputFile = None,
) -> None:
    """Word-align parallel text, writing one line of i-j links per sentence pair.

    A pair with an empty side, or with over 1,000 words on a side, gets an empty line. A corpus of
    over 500,000 pairs is sampled with --seed for training, and every pair is still aligned.
    """
    # The aligner uses no BLAS. Its thread pool, and numba's import of `scipy.linalg` to check for
    # it, would take a fifth of the startup time.
    limit_blas_threads()
    with lazy_imports("scipy.linalg.cython_blas"):
        importlib.import_module("numba.np.arraymath")

    from fairseq_reorder.alignment.file_alignment import align_files

    align_files(
        source,
        target,
        output,
        model=model,
        save_model=save_model,
        method=method,
        seed=seed,
        threads=threads,
        encoder=encoder,
        encoder_layer=encoder_layer,
        encoder_pairs=encoder_pairs,
    )
