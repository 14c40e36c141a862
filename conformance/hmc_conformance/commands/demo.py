"""`hmc-conformance demo`: a correct sampler and a broken one, checked alike."""

import sys
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from hmc_conformance.report import Report

# Each sampler gets this many transitions.
BUDGET = 5000
SAMPLERS = {
    "Plain": "A correct HMC sampler.",
    "TransposedFactor": "The same, with one transpose missing: a bug that Stan had until 2.18.1.",
}


@click.command(short_help="Check a correct sampler and a broken one.")
def command() -> None:
    """Check a correct sampler and a broken one. Exits 0 if the suite tells them apart."""
    from hmc_conformance import check
    from hmc_conformance.render import terminal

    reports = []
    for name, description in SAMPLERS.items():
        adapter = f"hmc_conformance.catalogue:{name}"
        click.secho(description, bold=True)
        click.echo(f"$ hmc-conformance check {adapter} --budget {BUDGET}\n")
        reports.append(check(adapter, budget=BUDGET))
        terminal.show(reports[-1])
        click.echo()
    _compare(reports)
    sys.exit(0 if [report.exit_code for report in reports] == [0, 1] else 1)


def _compare(reports: list[Report]) -> None:
    rows = [["", *SAMPLERS]]
    for checks in zip(*(report.checks for report in reports), strict=False):
        rows.append([checks[0].obligation, *(check.status for check in checks)])
    rows.append(["verdict", *(report.verdict for report in reports)])
    for row in rows:
        click.echo("".join(f"{cell:18}" for cell in row).rstrip())
