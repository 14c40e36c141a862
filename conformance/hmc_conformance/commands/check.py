"""`hmc-conformance check`: run a sampler, in worker processes, against its obligations."""

import gc
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hmc_conformance.commands._output import FORMATS, deliver, ignore_interruptions, report_options
from hmc_conformance.commands._progress import progress
from hmc_conformance.errors import InputError

if TYPE_CHECKING:
    from hmc_conformance.report import Report

# The matrices are small: more threads would only fight the other workers for cores.
_THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


# Values arrive as text, and `Options` checks them, so that a mistake still gets a report.
@click.command(short_help="Check a sampler against the obligations of its claim.")
@click.argument("adapter", required=False)
@click.option("--exec", "program", metavar="COMMAND", help="Run a sampler in another language.")
@click.option(
    "--adapted/--no-adapted",
    default=None,
    help="Run `sample_adapted`: its own warm-up and defaults (default if it has no `sample`).",
)
@click.option(
    "--claim", metavar="CLAIM", help="hmc (default), nuts, hmc-family, reversible or invariant."
)
@click.option("--mass", metavar="KIND", help="At most dense (default), diagonal or identity.")
@click.option("--dtype", metavar="TYPE", help="float32 or float64 (default: what it returns).")
@click.option("--seed", metavar="N", help="The seed of every random stream (default 0).")
@click.option("--budget", metavar="TRANSITIONS", help="The most transitions to ask for.")
@click.option("--false-alarm", metavar="P", help="Its bound for the whole run (default 1e-6).")
@click.option("--only", metavar="OBLIGATION", multiple=True, help="Check only this. Repeatable.")
@click.option(
    "--problem",
    "problems",
    metavar="FILE",
    multiple=True,
    help="Your own problem, as a JSON file or file.py:name. Repeatable.",
)
@click.option(
    "--known-failure",
    "known",
    metavar="OBLIGATION=REASON",
    multiple=True,
    help="Expect this to fail. Repeatable.",
)
@click.option("--fail-fast/--no-fail-fast", default=None, help="Stop at the first failure.")
@click.option("--trace/--no-trace", default=None, help="Read its gradient calls (default).")
@click.option("--timeout", metavar="SECONDS", help="For one call to the adapter (default 300).")
@click.option("--jobs", metavar="N", help="Worker processes (default 1).")
@report_options
def command(
    adapter: str | None, program: str | None, problems: Sequence[str], **given: Any
) -> None:
    """Check the sampler in ADAPTER: a Python file, module:object, or a shipped adapter's name.

    Defaults come from [tool.hmc-conformance] in the nearest pyproject.toml. Exits 0 if the sampler
    conforms, 1 if it is invalid or differs, and 2 if the run is inconclusive or an error.
    """
    for variable in _THREAD_COUNTS:
        os.environ.setdefault(variable, "1")
    files = {kind: given.pop(kind) for kind in FORMATS}
    name = adapter or program or "no sampler"
    run = partial(_check, name, adapter, program, problems, **given)
    deliver(run, name, files, _inputs(adapter, program, problems))


def _check(
    name: str,
    adapter: str | None,
    program: str | None,
    problems: Sequence[str],
    known: Sequence[str],
    only: Sequence[str],
    **given: Any,
) -> Report:
    from hmc_conformance.config import read_options

    if (adapter is None) == (program is None):
        raise InputError("give one sampler: an ADAPTER, or --exec COMMAND")
    reasons = dict(entry.partition("=")[::2] for entry in known)
    options = read_options(Path.cwd(), known_failures=reasons or None, only=only or None, **given)

    # The imports make no garbage, and searching them for it would double their cost.
    gc.disable()
    from hmc_conformance.experiments.session import Session
    from hmc_conformance.process import ProcessAdapter
    from hmc_conformance.run import runner
    from hmc_conformance.samplers.pool import WorkerPool

    gc.freeze()
    gc.enable()
    sampler = name if program is None else ProcessAdapter(program, options.timeout)
    # A client's adapter keeps the time itself, so that it can report the client's stderr.
    timeout = options.timeout + (0 if program is None else 5)
    rerun = [name] if program is None else ["--exec", program]
    rerun += [word for problem in problems for word in ("--problem", problem)]
    make_session = partial(Session.of_adapter, sampler, options.settings, problems or None)
    # The workers come first, since a fork must not copy the thread that shows progress.
    with WorkerPool(make_session, options.jobs, timeout) as pool, progress() as shown:
        report = runner.run(pool, name, options.settings, rerun, shown)
        # All that is left is to clean up and write the report.
        ignore_interruptions()
    return options.applied_to(report)


def _inputs(adapter: str | None, program: str | None, problems: Sequence[str]) -> Iterator[str]:
    """Every word that may name a file which the run reads."""
    words = [adapter or "", *problems, "pyproject.toml"]
    # If the command cannot be split, the run will say what is wrong with it.
    with suppress(ValueError):
        words += shlex.split(program or "")
    return filter(os.path.isfile, words)
