"""`hmc-conformance exercise`: broken samplers to repair."""

import click

from hmc_conformance.errors import InputError


@click.command(short_help="Get a broken sampler to repair.")
@click.argument("name", required=False)
@click.option("--output", "-o", metavar="FILE", help="Write it to a new file.")
@click.option("--solution", is_flag=True, help="Give the repaired sampler instead.")
def command(name: str | None, output: str | None, solution: bool) -> None:
    """List the exercises, or print the one called NAME: an adapter with one fault in it.

    Repair it until `hmc-conformance check` says that it conforms.
    """
    from hmc_conformance.catalogue.exercises import EXERCISES

    if name is None and output is None and not solution:
        for title, exercise in EXERCISES.items():
            click.echo(f"{title:10}{exercise.grade:8}{exercise.symptom}")
        click.echo("\nStart with: hmc-conformance exercise runaway --output runaway.py")
        return
    if name not in EXERCISES:
        raise InputError(f"name one of the exercises: {', '.join(EXERCISES)}")
    source = (EXERCISES[name].solution() if solution else EXERCISES[name].source()).encode()
    if output in (None, "-"):
        click.echo(source, nl=False)
        return
    try:
        with open(output, "xb") as file:
            file.write(source)
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror}") from None
