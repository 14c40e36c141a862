"""How a command ends: its files, its text and its exit code.

A command that judges a sampler takes `@report_options` and ends in `deliver`. An InputError that
escapes any command becomes one line and exit 2 (see cli.py).
"""

import json
import signal
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any, NoReturn

import click

from hmc_conformance.commands._files import (
    PathName,
    holds_report,
    is_stdout,
    refuse_unwritable,
    same_file,
    write_whole,
)
from hmc_conformance.errors import InputError, SamplerError
from hmc_conformance.render.text import log_safe, visible

if TYPE_CHECKING:
    from hmc_conformance.report import Report

FORMATS = {"json": "JSON", "junit": "JUnit XML", "html": "one HTML page"}
UNFINISHED = "the run has not finished, or was killed"
# These signals come from Ctrl-C, from CI when it cancels a job, and from a terminal that closes.
_INTERRUPTIONS = [
    number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")
]


def report_options[Command: Callable[..., Any]](command: Command) -> Command:
    """Adds --json, --junit and --html, which arrive as `json`, `junit` and `html`."""
    for name, title in reversed(FORMATS.items()):
        described = f"Write the report as {title} (- for standard output)."
        command = click.option(f"--{name}", metavar="FILE", help=described)(command)
    return command


def deliver(
    make_report: Callable[[], Report],
    name: str,
    files: Mapping[str, PathName | None],
    inputs: Iterable[PathName] = (),
) -> NoReturn:
    """Refuse bad paths, make the report, write and print it, and exit with its code.

    `files` maps formats to paths. `name` is the sampler's, for when `make_report` raises.
    """
    accepted, refusals = _sorted_paths(files.items(), list(inputs))
    with held_interruptions() as release:
        try:
            # However this run ends, an earlier one's report must not pass for its own.
            earlier = [(kind, path) for kind, path in accepted if holds_report(path)]
            _write(_error_report(name, SamplerError(UNFINISHED)), earlier)
            if refusals:
                raise refusals[0]
            release()
            report = make_report()
        except (InputError, SamplerError, KeyboardInterrupt) as error:
            report = _error_report(name, error)
        except Exception as error:
            cause = f"the run broke off with {type(error).__name__}"
            report = _error_report(name, SamplerError(cause, None, traceback.format_exc()))
        ignore_interruptions()
        try:
            _write(report, accepted)
        finally:
            # A full disk must not lose the verdict.
            _print(report, beside_a_file=any(is_stdout(path) for _, path in accepted))
    sys.exit(report.exit_code)


def report_mistake(words: Sequence[str], cause: str) -> None:
    """Write the error to each report that is named on a command line which cannot be parsed."""
    named = []
    for word, following in zip(words, [*words[1:], "--"], strict=False):
        option, equals, value = word.partition("=")
        if option in [f"--{kind}" for kind in FORMATS] and (equals or following[:2] != "--"):
            named.append((option.removeprefix("--"), value if equals else following))
    # Any further mistake is ignored, since the first is the one to show.
    with suppress(InputError):
        for kind, path in _sorted_paths(named, [])[0]:
            if words[0] == "trajectory":
                write_trajectory(path, {"status": "error", "message": cause})
            else:
                _write(_error_report("no sampler", InputError(cause)), [(kind, path)])


def write_trajectory(path: PathName, result: dict[str, Any]) -> None:
    write_whole(path, json.dumps({"format_version": 1} | result, indent=2) + "\n")


def complain(cause: object) -> None:
    click.echo(log_safe(f"error: {visible(str(cause))}"), err=True)


@contextmanager
def held_interruptions() -> Iterator[Callable[[], None]]:
    """Hold back the signals to end. Once they are released, the first is a KeyboardInterrupt."""
    came: list[object] = []
    released = False

    def interrupt(*signalled: object) -> None:
        came.extend(signalled)
        if released and came:
            # A second interruption must not lose the report.
            ignore_interruptions()
            raise KeyboardInterrupt

    def release() -> None:
        nonlocal released
        released = True
        interrupt()

    handlers = {number: signal.getsignal(number) for number in _INTERRUPTIONS}
    for number, handler in handlers.items():
        # A hang-up that is being ignored, as under `nohup`, stays ignored.
        if (number.name, handler) != ("SIGHUP", signal.SIG_IGN):
            signal.signal(number, interrupt)
    try:
        yield release
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def ignore_interruptions() -> None:
    for number in _INTERRUPTIONS:
        signal.signal(number, signal.SIG_IGN)


def _sorted_paths(
    files: Iterable[tuple[str, PathName | None]], inputs: Sequence[PathName]
) -> tuple[list[tuple[str, PathName]], list[InputError]]:
    """The formats and paths that can be written, and what is wrong with the others."""
    accepted: list[tuple[str, PathName]] = []
    refusals = []
    for kind, path in files:
        if path is None:
            continue
        try:
            refuse_unwritable(path, inputs)
            if any(same_file(path, other) for _, other in accepted):
                raise InputError(f"cannot write {path}: it is given for two reports")
            accepted.append((kind, path))
        except InputError as error:
            refusals.append(error)
    return accepted, refusals


def _write(report: Report, files: Iterable[tuple[str, PathName]]) -> None:
    for kind, path in files:
        write_whole(path, import_module(f"hmc_conformance.render.{kind}").render(report))


def _error_report(name: str, error: BaseException) -> Report:
    from hmc_conformance.run.reporting import error_report
    from hmc_conformance.settings import Settings

    return error_report(name, Settings.of(), error)


def _print(report: Report, beside_a_file: bool) -> None:
    from hmc_conformance.render import terminal

    error = report.error
    nothing_checked = not any(check.status in ("pass", "fail") for check in report.checks)
    if error and not error.detail and nothing_checked:
        complain(error.cause + (f" (problem: {error.problem})" if error.problem else ""))
    else:
        terminal.show(report, sys.stderr if beside_a_file else sys.stdout)
