"""The `preorder train` command."""

from typing import Annotated

import typer

from fairseq_reorder.alignment.pretrained.reference import RECOMMENDED_ENCODER
from fairseq_reorder.cli.options import LinksFile, OneBased, Seed, SourceFile, Threads


def command(
    source: SourceFile,
    links: LinksFile,
    save_model: Annotated[str, typer.Option(metavar="M", help="Output path of the model.")],
    epochs: Annotated[
        int | None,
        typer.Option(min=1, help="Maximum epoch count. The default depends on the corpus size."),
    ] = None,
    memory: Annotated[
        bool,
        typer.Option(
            help="Store the training sentences in the model for nearest-neighbor retrieval. "
            "Anyone who has the model can then recover them."
        ),
    ] = False,
    encoder: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|DIR",
            help=f"Also read this pretrained encoder, such as {RECOMMENDED_ENCODER}.",
        ),
    ] = None,
    one_based: OneBased = False,
    seed: Seed = 1,
    threads: Threads = None,
) -> None:
    """Train a preorderer on source sentences and their word alignments."""
    from fairseq_reorder.preorder.settings import TrainingSettings
    from fairseq_reorder.preorder.training import train_from_files
    from fairseq_reorder.runtime.lazy_import import defer_dynamo_import
    from fairseq_reorder.runtime.process import set_torch_threads
    from fairseq_reorder.text.writer import atomic_write, check_output_paths

    check_output_paths([save_model], [source, links])
    defer_dynamo_import()
    set_torch_threads(threads)
    settings = TrainingSettings(epochs=epochs, memory=memory, seed=seed)
    # Open the output first, so that an unwritable path fails before training starts.
    with atomic_write(save_model) as temporary_path:
        model = train_from_files(source, links, settings, one_based=one_based, encoder=encoder)
        model.save(temporary_path)
