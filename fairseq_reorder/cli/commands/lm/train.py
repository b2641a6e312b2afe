"""The `lm train` command."""

from dataclasses import fields
from typing import Annotated

import typer

from fairseq_reorder.cli.options import LinksFile, OneBased, Seed, SourceFile, TargetFile, Threads
from fairseq_reorder.lm.settings import ModelSettings
from fairseq_reorder.streams.tags import StreamKind


def command(
    source: SourceFile,
    target: TargetFile,
    links: LinksFile,
    kind: Annotated[StreamKind, typer.Option(help="The stream to model.")],
    save_model: Annotated[str, typer.Option(metavar="M", help="Output path of the model.")],
    valid: Annotated[
        tuple[str, str, str] | None,
        typer.Option(
            metavar="SRC TGT LINKS",
            help="Validation files. Default: 5% of the training pairs, at most 1,000.",
        ),
    ] = None,
    epochs: Annotated[int, typer.Option(help="Maximum epoch count.")] = ModelSettings.epochs,
    patience: Annotated[
        int, typer.Option(help="Stop after this many epochs without a lower validation perplexity.")
    ] = ModelSettings.patience,
    reverse: Annotated[
        bool, typer.Option("--reverse", help="Predict the source from the target.")
    ] = False,
    lowercase: Annotated[bool, typer.Option("--lowercase", help="Ignore case.")] = False,
    target_context: Annotated[
        int, typer.Option(help="Number of preceding target stream tokens in the context.")
    ] = ModelSettings.target_context,
    source_window: Annotated[
        int, typer.Option(help="Number of source stream tokens in the context.")
    ] = ModelSettings.source_window,
    embedding_width: int = ModelSettings.embedding_width,
    hidden_width: int = ModelSettings.hidden_width,
    source_vocabulary: int = ModelSettings.source_vocabulary,
    target_vocabulary: int = ModelSettings.target_vocabulary,
    min_count: Annotated[
        int, typer.Option(help="Map words that occur less often to the unknown word.")
    ] = ModelSettings.min_count,
    noise_samples: int = ModelSettings.noise_samples,
    batch_size: int = ModelSettings.batch_size,
    dropout: float = ModelSettings.dropout,
    learning_rate: float = ModelSettings.learning_rate,
    one_based: OneBased = False,
    seed: Seed = 1,
    threads: Threads = None,
) -> None:
    """Train a reordering model. Repeat the same command to resume an interrupted run."""
    arguments = locals()
    settings = ModelSettings(
        **{field.name: arguments[field.name] for field in fields(ModelSettings)}
    )

    from fairseq_reorder.lm.training import train_from_files
    from fairseq_reorder.runtime.process import set_torch_threads

    set_torch_threads(threads)
    train_from_files((source, target, links), save_model, settings, valid, one_based=one_based)
