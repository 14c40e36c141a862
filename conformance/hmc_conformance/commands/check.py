"""`hmc-conformance check`: run a sampler, in worker processes, against its obligations."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from hmc_conformance.commands import _running
from hmc_conformance.commands._output import FORMATS, deliver, ignore_interruptions, report_options
from hmc_conformance.commands._progress import progress
from hmc_conformance.commands._running import Named
from hmc_conformance.errors import InputError

if TYPE_CHECKING:
    from hmc_conformance.report import Report


@click.command(short_help="Check a sampler against the obligations of its claim.")
@click.argument("adapter", required=False)
@click.option("--exec", "program", metavar="COMMAND", help="Run a sampler in another language.")
@_running.run_options
@report_options
def command(
    adapter: str | None, program: str | None, problems: Sequence[str], **given: Any
) -> None:
    """Check the sampler in ADAPTER: a Python file, module:object, or a shipped adapter's name.

    Defaults come from [tool.hmc-conformance] in the nearest pyproject.toml. Exits 0 if the sampler
    conforms, 1 if it is invalid or differs, and 2 if the run is inconclusive or an error.
    """
    files = {kind: given.pop(kind) for kind in FORMATS}
    names = ((adapter, False), (program, True))
    samplers = [Named(name, is_program) for name, is_program in names if name is not None]
    run = partial(_check, samplers, problems, given)
    deliver(run, adapter or program or "no sampler", files, _running.inputs(samplers, problems))


def _check(samplers: list[Named], problems: Sequence[str], given: dict[str, Any]) -> Report:
    if len(samplers) != 1:
        raise InputError("give one sampler: an ADAPTER, or --exec COMMAND")
    options = _running.options_of(**given)
    with _running.quick_imports():
        from hmc_conformance.run import runner

    (sampler,) = samplers
    words = _running.rerun_words(samplers, problems)
    with (
        _running.workers(sampler, options.settings, problems, options) as pool,
        progress() as shown,
    ):
        report = runner.run(pool, sampler.name, options.settings, words, shown)
        # All that is left is to clean up and write the report.
        ignore_interruptions()
    return options.applied_to(report)
