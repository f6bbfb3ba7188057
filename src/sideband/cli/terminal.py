"""Progress bars, shown only on a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from sideband.core.context import Context
from sideband.core.errors import InputError


@contextmanager
def working(workers: int, scheduler: str | None) -> Iterator[Context]:
    """A context with so many processes or with a Dask cluster, whose steps show their progress."""
    if scheduler and workers > 1:
        raise InputError("give --workers or --scheduler, and not both")
    with Context().scheduler(scheduler) if scheduler else Context().workers(workers) as context:
        if not sys.stderr.isatty():
            yield context
            return
        from rich import progress
        from rich.console import Console

        columns = (
            "{task.description:<10}",
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
        )
        with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
            tasks: dict[str, progress.TaskID] = {}

            def show(label: str, done: int, total: int) -> None:
                if label not in tasks:
                    tasks[label] = bars.add_task(label)
                if not done:
                    bars.reset(tasks[label], total=total)
                bars.update(tasks[label], completed=done)

            yield replace(context, progress=show)
