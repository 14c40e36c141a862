"""`hmc-conformance problem`: write a problem file to start from."""

import os

import click

from hmc_conformance.commands._files import STDOUT, is_stdout, write_whole
from hmc_conformance.errors import InputError

# The target is correlated and off the origin. With each mass, none of which commutes with the
# covariance, about a quarter of the proposals are rejected, and no mode is near resonance.
_TEMPLATE = """\
{
  "format_version": 1,
  "target": {
    "name": "gaussian",
    "mean": [1, -2, 0.5],
    "covariance": [[1, 0.6, -0.3], [0.6, 2, 0.5], [-0.3, 0.5, 0.8]]
  },
  "step_size": 0.75,
  "num_steps": 3,
  "mass": %s
}
"""
_MASSES = {
    "dense": [[2, -0.4, 0.6], [-0.4, 0.7, 0.2], [0.6, 0.2, 1.5]],
    "diagonal": [[2, 0, 0], [0, 0.5, 0], [0, 0, 1.5]],
    "identity": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
}


@click.command(short_help="Write a problem file to run your sampler on.")
@click.argument("file", default=STDOUT)
@click.option(
    "--mass",
    type=click.Choice(list(_MASSES)),
    default="dense",
    help="The richest mass that your sampler supports (default dense).",
)
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
def command(file: str, mass: str, force: bool) -> None:
    """Write a problem on which faults show, to FILE or to standard output.

    Run your fixed-length HMC on it, and give the chain to `hmc-conformance draws`.
    """
    if os.path.isfile(file) and not (force or is_stdout(file)):
        raise InputError(f"cannot write {file}: it exists, and only --force replaces it")
    write_whole(file, _TEMPLATE % _MASSES[mass])
