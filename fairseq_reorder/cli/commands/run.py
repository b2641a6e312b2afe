"""The `run` command."""

from typing import Annotated

import typer


def command(
    experiment: Annotated[str, typer.Argument(metavar="EXPERIMENT.yaml")],
    snakemake_options: Annotated[
        list[str] | None, typer.Argument(metavar="[-- SNAKEMAKE OPTIONS]", show_default=False)
    ] = None,
    output_directory: Annotated[
        str | None,
        typer.Option("--out", metavar="DIR", help="Output directory. Default: runs/EXPERIMENT."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", "-n", help="List the steps without running them.")
    ] = False,
    cores: Annotated[
        int | None, typer.Option(min=1, help="Number of CPU cores. Default: all.")
    ] = None,
    profile: Annotated[
        str | None,
        typer.Option(help="A Snakemake profile, or slurm for the bundled Slurm profile."),
    ] = None,
) -> None:
    """Prepare a corpus, train each system, translate, score and write a report."""
    import sys

    from fairseq_reorder.errors import InputError
    from fairseq_reorder.workflow.experiment.plan import REPORT_FILE
    from fairseq_reorder.workflow.experiment.runner import (
        format_dry_run,
        get_default_output_directory,
        run_experiment,
    )
    from fairseq_reorder.workflow.report.results import print_results

    options = snakemake_options or []
    if options and not options[0].startswith("-"):
        raise InputError(f"expected one experiment file, but got a second: {options[0]}")
    directory = output_directory or get_default_output_directory(experiment)
    if dry_run:
        print(format_dry_run(experiment, directory))
        return
    results_path = run_experiment(
        experiment, directory, cores=cores, profile=profile, snakemake_options=options
    )
    print_results(results_path)
    print(f"Report: {results_path.with_name(REPORT_FILE)}", file=sys.stderr)
