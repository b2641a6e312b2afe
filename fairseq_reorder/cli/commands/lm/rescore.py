"""The `lm rescore` command."""

from typing import Annotated

import typer

from fairseq_reorder.cli.options import OutputFile, Seed, SourceFile, Threads
from fairseq_reorder.errors import InputError


def command(
    source: SourceFile,
    nbest: Annotated[
        str,
        typer.Argument(
            metavar="NBEST", help="N-best file from Moses, `translate` or fairseq-generate."
        ),
    ],
    models: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="M", help="A model from `lm train`. Repeatable."),
    ] = None,
    aligner: Annotated[
        str | None,
        typer.Option(
            metavar="M", help="A model from `align`, for hypotheses without word alignments."
        ),
    ] = None,
    valid: Annotated[
        tuple[str, str, str] | None,
        typer.Option(
            metavar="SRC NBEST REF", help="Tune the weights on these files. REF must be tokenized."
        ),
    ] = None,
    weights: Annotated[
        str | None, typer.Option(metavar="FILE", help="Use weights from --save-weights.")
    ] = None,
    save_weights: Annotated[
        str | None, typer.Option(metavar="FILE", help="Output path of the tuned weights.")
    ] = None,
    write_nbest: Annotated[
        bool, typer.Option("--list", help="Write the reranked n-best lists in the input format.")
    ] = False,
    output: OutputFile = None,
    seed: Seed = 1,
    threads: Threads = None,
) -> None:
    """Rerank n-best lists with reordering models, and write the best translations."""
    if bool(valid) == bool(weights):
        raise InputError("pass either --valid SRC NBEST REF, to tune the weights, or --weights")

    from fairseq_reorder.alignment.aligner import Aligner
    from fairseq_reorder.lm.file_scoring import tune_on_files, write_rescored_output
    from fairseq_reorder.lm.model import ReorderingModel
    from fairseq_reorder.lm.nbest import weights_file
    from fairseq_reorder.lm.rescoring import Rescorer
    from fairseq_reorder.runtime.lazy_import import defer_dynamo_import
    from fairseq_reorder.runtime.process import set_torch_threads
    from fairseq_reorder.text.writer import check_output_paths

    inputs = [source, nbest, *(valid or ()), *(models or ()), aligner, weights]
    check_output_paths([output, save_weights], inputs)
    if inputs.count("-") > 1:
        raise InputError("only one of the files can be standard input")
    defer_dynamo_import()
    set_torch_threads(threads)
    rescorer = Rescorer(
        [ReorderingModel.load(model) for model in models or ()],
        Aligner.load(aligner) if aligner else None,
        weights_file.load_weights(weights) if weights else None,
        threads,
    )
    if valid:
        tune_on_files(rescorer, *valid, seed)
    if save_weights:
        weights_file.save_weights(save_weights, rescorer.weights or {})
    write_rescored_output(rescorer, source, nbest, output, write_nbest=write_nbest)
