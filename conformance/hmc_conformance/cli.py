"""The `hmc-conformance` command."""

import errno
import io
import pkgutil
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from typing import Any, TextIO

import click

from hmc_conformance import commands
from hmc_conformance.commands._output import complain, report_mistake
from hmc_conformance.errors import InputError, SamplerError


class _Commands(click.Group):
    """Exit 1 says that a sampler was refuted, so nothing else may end in it."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        with redirect_stdout(_forgiving(sys.stdout)), redirect_stderr(_forgiving(sys.stderr)):
            return super().main(*args, **kwargs)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["words"] = words = list(args)
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            report_mistake(words, error.format_message())
            raise

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, SamplerError) as error:
            complain(error)
        except click.UsageError as error:
            report_mistake(ctx.meta["words"], error.format_message())
            complain(error.format_message())
        except KeyboardInterrupt:
            complain("interrupted")
        except click.ClickException, click.exceptions.Exit:
            raise
        except Exception:
            # This is a bug of ours, which is no verdict on the sampler.
            traceback.print_exc()
        raise click.exceptions.Exit(2)


class _MayGoUnread(io.FileIO):
    """A reader that leaves, as `| head` or a closed terminal does, must not change the result."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):
                raise
            return len(data)


def _forgiving(stream: TextIO) -> TextIO:
    """The same stream, with escapes for what it cannot show: not every terminal has an ε."""
    buffer = getattr(stream, "buffer", None)
    # A test's stream, or a Windows console, is left as it is.
    if type(getattr(buffer, "raw", buffer)) is not io.FileIO:
        return stream
    file = io.BufferedWriter(_MayGoUnread(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(file, stream.encoding, "backslashreplace", line_buffering=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hmc-conformance")
def main() -> None:
    """Check a Hamiltonian Monte Carlo sampler against a verified reference."""


for module in pkgutil.iter_modules(commands.__path__):
    if not module.name.startswith("_"):
        main.add_command(import_module(f"{commands.__name__}.{module.name}").command, module.name)
