"""Progress bars, shown only when standard error is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def show_progress(
    description: str, total: float | None = None, *, enabled: bool = True
) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances the bar by the given amount."""
    if not (enabled and sys.stderr.isatty()):
        yield lambda amount: None
        return

    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda amount: bar.advance(task, amount)
