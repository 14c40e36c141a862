"""`hmc-conformance draws`: judge chains that were saved to files."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from hmc_conformance.commands._output import FORMATS, deliver, report_options
from hmc_conformance.commands._progress import log_lines
from hmc_conformance.errors import InputError

if TYPE_CHECKING:
    from hmc_conformance.report import Report


# Values arrive as text, and are checked later, so that a mistake still gets a report.
@click.command(short_help="Check a fixed-length HMC from files of its draws.")
@click.argument("files", metavar="FILE...", nargs=-1)
@click.option("--problem", metavar="FILE", help="The problem that the sampler ran on (required).")
@click.option("--columns", metavar="A,B", help="The state's columns, by name or number from 1.")
@click.option("--seed", metavar="N", help="The seed of the reference's moves (default 0).")
@click.option("--false-alarm", metavar="P", help="Its bound for the whole run (default 1e-6).")
@report_options
def command(files: Sequence[str], problem: str | None, **given: Any) -> None:
    """Check that each row of each FILE is one HMC transition after the row before it.

    A FILE is CmdStan CSV, a plain table, .npy or ArviZ netCDF. Exits 0 if the draws conform, 1 if
    they do not, and 2 if the run is inconclusive or an error.
    """
    reports = {kind: given.pop(kind) for kind in FORMATS}

    def judge() -> Report:
        from hmc_conformance.draws import check_draws

        if not files:
            raise InputError("give one or more files of draws")
        if problem is None:
            raise InputError("give --problem FILE (`hmc-conformance problem` writes one)")
        options = {name: value for name, value in given.items() if value is not None}
        with log_lines():
            return check_draws(files, problem, **options)

    deliver(judge, " ".join(files) or "no draws", reports, [*files, *filter(None, [problem])])
