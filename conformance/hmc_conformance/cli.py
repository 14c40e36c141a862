"""The `hmc-conformance` command."""

import pkgutil
from importlib import import_module

import click

from hmc_conformance import commands


@click.group()
@click.version_option(package_name="hmc-conformance")
def main() -> None:
    """Check a Hamiltonian Monte Carlo sampler against a verified reference."""


for module in pkgutil.iter_modules(commands.__path__):
    if not module.name.startswith("_"):
        main.add_command(import_module(f"{commands.__name__}.{module.name}").command, module.name)
