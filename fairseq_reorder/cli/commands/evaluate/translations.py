"""The `evaluate translations` command."""

from typing import Annotated, Literal

import typer

from fairseq_reorder.cli.options import OutputFile, Seed, Threads
from fairseq_reorder.errors import InputError


def command(
    reference: Annotated[str, typer.Argument(metavar="REF", help="The reference translations.")],
    systems: Annotated[
        list[str],
        typer.Argument(
            metavar="SYSTEM...",
            help="FILE, or NAME=FILE,FILE,... with one file for each training seed, or "
            "NAME='runs/*.hyp'. The first non-oracle system is the baseline.",
        ),
    ],
    extra_references: Annotated[
        list[str] | None,
        typer.Option("--reference", metavar="FILE", help="A further reference. Repeatable."),
    ] = None,
    language: Annotated[
        str,
        typer.Option(
            "--language", "-l", metavar="CODE", help="Target language, which selects the tokenizer."
        ),
    ] = "",
    tokenized: Annotated[
        bool, typer.Option("--tokenized", help="The text is already tokenized; split it at spaces.")
    ] = False,
    lowercase: Annotated[bool, typer.Option("--lowercase", help="Ignore case.")] = False,
    characters: Annotated[
        bool, typer.Option("--characters", help="Score Japanese by characters, without MeCab.")
    ] = False,
    oracles: Annotated[
        list[str] | None,
        typer.Option(
            "--oracle",
            metavar="NAME",
            help="Mark a system whose input derives from the reference, to exclude it from the "
            "summary. Implied for names that start with `oracle`. Repeatable.",
        ),
    ] = None,
    metric: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="The metric of the verdict: BLEU, chrF, TER, RIBES, word-F, or one from --scores.",
        ),
    ] = "BLEU",
    scores: Annotated[
        list[str] | None,
        typer.Option(
            metavar="METRIC=FILE,...",
            help="Add sentence scores: the output of comet-score, or one file of numbers for each "
            "hypothesis file, in order. {} stands for each hypothesis path, as in COMET={}.comet. "
            "Repeatable.",
        ),
    ] = None,
    lower_is_better: Annotated[
        list[str] | None,
        typer.Option(
            metavar="METRIC", help="A metric from --scores that measures errors. Repeatable."
        ),
    ] = None,
    output_format: Annotated[
        Literal["text", "json", "markdown", "latex", "csv"] | None,
        typer.Option("--format", help="Output format; text by default."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format json.")] = False,
    seed: Seed = 1,
    threads: Threads = None,
    output: OutputFile = None,
) -> None:
    """Score translations: BLEU, chrF, TER, RIBES and the word F-measure.

    A paired bootstrap tests each SYSTEM against the first. If both have at least three seeds, the
    test also accounts for the variance between training seeds.
    """
    from fairseq_reorder.evaluation.paper_tables import render_comparison
    from fairseq_reorder.evaluation.system_files import (
        compare_translation_files,
        parse_score_files,
        parse_systems,
    )
    from fairseq_reorder.text.writer import check_output_paths, open_output

    if as_json and output_format not in (None, "json"):
        raise InputError(f"--json conflicts with --format {output_format}")
    output_format = output_format or ("json" if as_json else "text")
    references = [reference, *(extra_references or [])]
    system_files = parse_systems(systems, oracles or [])
    hypothesis_paths = [path for system in system_files for path in system.paths]
    score_files = parse_score_files(scores or [], hypothesis_paths)
    score_paths = [path for paths in score_files.values() for path in paths]
    check_output_paths([output], [*references, *hypothesis_paths, *score_paths])
    comparison = compare_translation_files(
        references,
        system_files,
        language,
        tokenized=tokenized,
        lowercase=lowercase,
        segmentation="characters" if characters else "words",
        score_files=score_files,
        verdict_metric=metric,
        lower_is_better=lower_is_better or [],
        seed=seed,
        threads=threads,
    )
    with open_output(output) as writer:
        writer.write_lines(
            [comparison.model_dump_json(indent=2)]
            if output_format == "json"
            else render_comparison(comparison, output_format)
        )
