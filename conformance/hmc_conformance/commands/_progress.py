"""Progress on standard error: a bar on a terminal, and now and then a line in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import click

Progress = Callable[[int, int], None]
# A log gets a line this often. A default run on a quick sampler is over before the first.
LINE_SECONDS = 20


def progress(
    doing: str = "checking", units: str = "transitions"
) -> AbstractContextManager[Progress]:
    """Gives the function to call with the units done and the budget."""
    return _bar(doing, units) if sys.stderr.isatty() else log_lines(doing, units)


@contextmanager
def log_lines(doing: str = "checking", units: str = "transitions") -> Iterator[Progress]:
    """The lines come from a thread, so that they go on while a sampler compiles or hangs."""
    started = time.monotonic()
    finished = threading.Event()
    count = ""

    def note(done: int, budget: int) -> None:
        nonlocal count
        count = f", {done:,} of {budget:,} {units}"

    def write() -> None:
        while not finished.wait(LINE_SECONDS):
            click.echo(f"{doing}: {time.monotonic() - started:.0f} s{count}", err=True)

    writer = threading.Thread(target=write, daemon=True)
    writer.start()
    try:
        yield note
    finally:
        finished.set()
        writer.join()


@contextmanager
def _bar(doing: str, units: str) -> Iterator[Progress]:
    from rich import progress as bars
    from rich.console import Console

    columns = (doing, bars.BarColumn(), bars.MofNCompleteColumn(), units)
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(doing, total=None)
        yield lambda done, budget: bar.update(task, completed=done, total=budget)
