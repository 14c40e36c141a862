"""`hmc-conformance explain`: an obligation's section of the spec, in the terminal."""

import click

from hmc_conformance.errors import InputError


@click.command(short_help="Show what an obligation says, and why it matters.")
@click.argument("obligation", required=False)
def command(obligation: str | None) -> None:
    """Show the statement, proof, check and counterexample of OBLIGATION, or list them all.

    Into a pipe or a file it writes the Markdown itself, so that the code can be copied and run.
    """
    from rich.console import Console
    from rich.markdown import Markdown

    from hmc_spec.obligations import OBLIGATIONS
    from hmc_spec.sections import section

    if obligation is None:
        for name, described in OBLIGATIONS.items():
            click.echo(f"{name:18}{described.statement}")
    elif obligation not in OBLIGATIONS:
        raise InputError(f"there is no obligation {obligation!r}: use {', '.join(OBLIGATIONS)}")
    elif (console := Console()).is_terminal:
        console.print(Markdown(section(obligation)), width=100)
    else:
        click.echo(section(obligation), nl=False)
