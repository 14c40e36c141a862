"""`hmc-conformance compare`: test whether two samplers are the same kernel."""

from collections.abc import Sequence
from contextlib import ExitStack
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


@click.command(short_help="Test whether two samplers are the same kernel.")
@click.argument("adapters", nargs=-1, metavar="OLD NEW")
@click.option(
    "--exec",
    "programs",
    metavar="COMMAND",
    multiple=True,
    help="A sampler in another language, in the place of OLD or of NEW.",
)
@_running.run_options
@report_options
def command(
    adapters: Sequence[str],
    programs: Sequence[str],
    problems: Sequence[str],
    **given: Any,
) -> None:
    """Test whether OLD and NEW are the same kernel. Each is named as for `check`.

    OLD may also be the JSON report of a `check`. Exits 0 if no difference is found, 1 if they
    differ, and 2 if the run could not tell.
    """
    files = {kind: given.pop(kind) for kind in FORMATS}
    samplers = [*map(Named, adapters), *(Named(name, is_program=True) for name in programs)]
    words = click.get_current_context().meta["words"]
    # Click does not keep the order of an argument and an option.
    if len(adapters) == 1 and any(
        word.startswith("--exec") for word in words[: words.index(adapters[0])]
    ):
        samplers.reverse()
    name = samplers[-1].name if samplers else "no sampler"
    run = partial(_compare, samplers, problems, given)
    deliver(run, name, files, _running.inputs(samplers, problems))


def _compare(samplers: list[Named], problems: Sequence[str], given: dict[str, Any]) -> Report:
    if len(samplers) != 2:
        raise InputError("give two samplers, OLD and NEW: each an ADAPTER, or --exec COMMAND")
    options = _running.options_of(comparing=True, **given)
    with _running.quick_imports():
        from hmc_conformance.comparison import runner

    old, new = samplers
    settings = options.settings
    words = _running.rerun_words(samplers, problems)
    with ExitStack() as stack:
        if not old.is_program and runner.is_report(old.name):
            baseline = runner.read_baseline(old.name)
            loaded = runner.settings_like(baseline, settings)
            run = partial(runner.with_baseline, baseline)
        else:
            loaded = runner.for_samplers(settings)
            pool = stack.enter_context(_running.workers(old, loaded, problems, options))
            run = partial(runner.of_samplers, (old.name, pool))
        pool = stack.enter_context(_running.workers(new, loaded, problems, options))
        report = run((new.name, pool), settings, words, stack.enter_context(progress("comparing")))
        # All that is left is to clean up and write the report.
        ignore_interruptions()
    return options.applied_to(report)
