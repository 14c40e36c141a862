"""The `hmc-conformance` command."""

import io
import pkgutil
import sys
import traceback
from importlib import import_module
from typing import Any

import click

from hmc_conformance import commands
from hmc_conformance.commands._output import complain
from hmc_conformance.errors import InputError, SamplerError


class _Commands(click.Group):
    """Exit 1 says that a sampler was refuted, so nothing else may end in it."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # not every terminal has an ε
            sys.stdout.reconfigure(errors="backslashreplace")
        return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, SamplerError) as error:
            complain(error)
        except click.UsageError as error:
            complain(error.format_message())
        except KeyboardInterrupt:
            complain("interrupted")
        except (click.ClickException, click.exceptions.Exit):
            raise
        except Exception:  # a bug of ours, which is no verdict on the sampler
            traceback.print_exc()
        raise click.exceptions.Exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hmc-conformance")
def main() -> None:
    """Check a Hamiltonian Monte Carlo sampler against a verified reference."""


for module in pkgutil.iter_modules(commands.__path__):
    if not module.name.startswith("_"):
        main.add_command(import_module(f"{commands.__name__}.{module.name}").command, module.name)
