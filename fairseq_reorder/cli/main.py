"""The entry point: discovers the commands, runs one, and reports errors without tracebacks."""

import importlib
import pkgutil
import sys
from types import ModuleType
from typing import Annotated

import typer

from fairseq_reorder.cli import commands
from fairseq_reorder.errors import ReorderError
from fairseq_reorder.runtime.process import report_error, set_up_process


def build_app() -> typer.Typer:
    """Build the Typer application from the modules in `cli.commands`."""
    app = _build_command_group(commands, "Explicit word order for machine translation.")
    app.callback()(_declare_global_options)
    return app


def main() -> None:
    """Run the command in `sys.argv`, and exit with status 1 on a user error."""
    set_up_process()
    try:
        build_app()(prog_name="fairseq-reorder")
    except (ReorderError, OSError) as error:
        report_error(error)
        sys.exit(1)
    except MemoryError:
        sys.exit("error: out of memory; use fewer or shorter lines, or reduce --threads")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"fairseq-reorder {version('fairseq-reorder')}")
        raise typer.Exit


def _declare_global_options(
    _version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    """Declare the options that precede the command name."""


def _build_command_group(package: ModuleType, summary: str | None) -> typer.Typer:
    app = typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for module_info in pkgutil.iter_modules(package.__path__):
        module = importlib.import_module(f"{package.__name__}.{module_info.name}")
        name = module_info.name.replace("_", "-")
        if module_info.ispkg:
            app.add_typer(_build_command_group(module, module.__doc__), name=name)
        else:
            app.command(name)(module.command)
    return app
