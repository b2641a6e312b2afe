"""The `phrase tune` command."""

from typing import Annotated

import typer

from fairseq_reorder.cli.options import PhraseModelDirectory, Seed, SourceFile, Threads
from fairseq_reorder.phrase_based.settings import TuningSettings


def command(
    directory: PhraseModelDirectory,
    source: SourceFile,
    reference: Annotated[str, typer.Argument(metavar="REF", help="Tokenized references.")],
    sentences: Annotated[
        int, typer.Option(min=1, help="Tune on a sample of at most this many sentences.")
    ] = TuningSettings.tuning_sentences,
    iterations: Annotated[
        int, typer.Option(min=1, help="Maximum number of decoding passes.")
    ] = TuningSettings.tuning_iterations,
    pop_limit: Annotated[
        int, typer.Option(min=1, help="Maximum pop limit during tuning.")
    ] = TuningSettings.tuning_pop_limit,
    nbest: Annotated[
        int, typer.Option(min=1, max=1000, help="Size of each n-best list.")
    ] = TuningSettings.nbest_size,
    seed: Seed = 1,
    threads: Threads = None,
) -> None:
    """Tune the feature weights for BLEU with k-best batch MIRA, and store them in MODEL."""
    from fairseq_reorder.phrase_based.model_directory import read_model_record
    from fairseq_reorder.phrase_based.tuning import tune_weights
    from fairseq_reorder.text.reader import read_blocks

    record = read_model_record(directory)
    sources: list[list[str]] = []
    references: list[str] = []
    for _, (source_lines, reference_lines) in read_blocks(source, reference, tokenized=2):
        sources += map(str.split, source_lines)
        references += reference_lines
    result = tune_weights(
        record.load_models(record.locate_components(directory)),
        record.search,
        sources,
        references,
        TuningSettings(sentences, iterations, pop_limit, nbest),
        seed=seed,
        threads=threads,
    )
    record.model_copy(update={"weights": result.weights}).save(directory)
