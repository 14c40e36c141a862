"""What the commands that run samplers share: their options, and their worker processes."""

import gc
import json
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from hmc_conformance.errors import InputError

if TYPE_CHECKING:
    from hmc_conformance.config import Options
    from hmc_conformance.experiments.session import Session
    from hmc_conformance.samplers.pool import WorkerPool
    from hmc_conformance.settings import Settings

# The matrices are small: more threads would only fight the other workers for cores.
_THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
# Values arrive as text, and `Options` checks them, so that a mistake still gets a report.
_OPTIONS = [
    click.option(
        "--adapted/--no-adapted",
        default=None,
        help="Run `sample_adapted`: its own warm-up and defaults (default if it has no `sample`).",
    ),
    click.option(
        "--claim", metavar="CLAIM", help="hmc (default), nuts, hmc-family, reversible or invariant."
    ),
    click.option("--mass", metavar="KIND", help="At most dense (default), diagonal or identity."),
    click.option("--dtype", metavar="TYPE", help="float32 or float64 (default: what it returns)."),
    click.option("--seed", metavar="N", help="The seed of every random stream (default 0)."),
    click.option("--budget", metavar="TRANSITIONS", help="The most transitions to ask for."),
    click.option("--false-alarm", metavar="P", help="Its bound for the whole run (default 1e-6)."),
    click.option(
        "--only", metavar="OBLIGATION", multiple=True, help="Check only this. Repeatable."
    ),
    click.option(
        "--problem",
        "problems",
        metavar="FILE",
        multiple=True,
        help="Your own problem, as a JSON file or file.py:name. Repeatable.",
    ),
    click.option(
        "--known-failure",
        "known",
        metavar="OBLIGATION=REASON",
        multiple=True,
        help="Expect this to fail. Repeatable.",
    ),
    click.option(
        "--driver-option",
        "driver",
        metavar="NAME=VALUE",
        multiple=True,
        help="Under --adapted, pass this to the library. The value is JSON, or else text.",
    ),
    click.option("--fail-fast/--no-fail-fast", default=None, help="Stop at the first failure."),
    click.option("--trace/--no-trace", default=None, help="Read its gradient calls (default)."),
    click.option("--timeout", metavar="SECONDS", help="For one call to the adapter (default 300)."),
    click.option("--jobs", metavar="N", help="Worker processes (default 1)."),
]


class Named(NamedTuple):
    """A sampler on the command line: an adapter, or a program that `--exec` runs."""

    name: str
    is_program: bool = False

    @property
    def words(self) -> list[str]:
        return ["--exec", self.name] if self.is_program else [self.name]


def run_options[Command: Callable[..., Any]](command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def options_of(
    known: Sequence[str], only: Sequence[str], driver: Sequence[str], **given: Any
) -> Options:
    for variable in _THREAD_COUNTS:
        os.environ.setdefault(variable, "1")
    from hmc_conformance.config import read_options

    reasons = dict(entry.partition("=")[::2] for entry in known)
    given["driver_options"] = dict(map(_named_value, driver)) or None
    return read_options(Path.cwd(), known_failures=reasons or None, only=only or None, **given)


def _named_value(entry: str) -> tuple[str, Any]:
    name, equals, text = entry.partition("=")
    if not (name and equals):
        raise InputError(f"--driver-option takes NAME=VALUE, and not {entry!r}")
    # Python's own spelling of these would otherwise be text, and so always true.
    text = {"True": "true", "False": "false", "None": "null"}.get(text, text)
    try:
        return name, json.loads(text)
    except ValueError:
        return name, text


@contextmanager
def quick_imports() -> Iterator[None]:
    """Imports make no garbage, and searching them for it would double their cost."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()


def workers(
    sampler: Named, settings: Settings, problems: Sequence[str], options: Options
) -> WorkerPool[Session]:
    """They must start before the progress does, since a fork must not copy its thread."""
    from hmc_conformance.experiments.session import Session
    from hmc_conformance.process import ProcessAdapter
    from hmc_conformance.samplers.pool import WorkerPool

    adapter = ProcessAdapter(sampler.name, options.timeout) if sampler.is_program else sampler.name
    # A client's adapter keeps the time itself, so that it can report the client's stderr.
    timeout = options.timeout + 5 * sampler.is_program
    make_session = partial(Session.of_adapter, adapter, settings, problems or None)
    return WorkerPool(make_session, options.jobs, timeout)


def rerun_words(samplers: Sequence[Named], problems: Sequence[str]) -> list[str]:
    words = [word for sampler in samplers for word in sampler.words]
    return words + [word for problem in problems for word in ("--problem", problem)]


def inputs(samplers: Sequence[Named], problems: Sequence[str]) -> Iterator[str]:
    """Every word that may name a file which the run reads."""
    words = [*problems, "pyproject.toml"]
    for name, is_program in samplers:
        # If the command cannot be split, the run will say what is wrong with it.
        with suppress(ValueError):
            words += shlex.split(name) if is_program else [name]
    return filter(os.path.isfile, words)
