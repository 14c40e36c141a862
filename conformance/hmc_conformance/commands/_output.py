"""How a command ends: its files, its text and its exit code.

A command that judges a sampler takes `@report_options` and ends in `deliver`. One that writes some
other file uses `refuse_unwritable` and `write_whole`. An InputError that escapes any command
becomes one line and exit 2 (see cli.py).
"""

import os
import shutil
import sys
import traceback
import uuid
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import click

from hmc_conformance.errors import InputError, SamplerError
from hmc_conformance.render.text import log_safe, visible

if TYPE_CHECKING:
    from hmc_conformance.report import Report

Command = TypeVar("Command", bound=Callable[..., Any])
PathName = str | os.PathLike[str]
FORMATS = {"json": "JSON", "junit": "JUnit XML", "html": "one HTML page"}
STDOUT = "-"


def report_options(command: Command) -> Command:
    """Adds --json, --junit and --html, which arrive as `json`, `junit` and `html`."""
    for name, title in reversed(FORMATS.items()):
        described = f"Write the report as {title} (- for standard output)."
        command = click.option(f"--{name}", metavar="FILE", help=described)(command)
    return command


def deliver(
    make_report: Callable[[], "Report"],
    name: str,
    files: Mapping[str, PathName | None],
    inputs: Iterable[PathName] = (),
) -> NoReturn:
    """Refuse bad paths, make the report, write and print it, and exit with its code.

    `files` maps formats to paths. `name` is the sampler's, for when `make_report` raises.
    """
    accepted: dict[str, PathName] = {}
    inputs = list(inputs)
    try:
        for kind, path in files.items():
            if path is not None:
                refuse_unwritable(path, inputs)
                if any(_same(path, other) for other in accepted.values()):
                    raise InputError(f"cannot write {path}: it is given for two reports")
                accepted[kind] = path
        report = make_report()
    except (InputError, SamplerError) as error:
        report = _error_report(name, error)
    except KeyboardInterrupt:
        report = _error_report(name, SamplerError("interrupted"))
    except Exception as error:  # an earlier run's report must not be left to pass for this one
        cause = f"the run broke off with {type(error).__name__}"
        report = _error_report(name, SamplerError(cause, None, traceback.format_exc()))
    try:
        for kind, path in accepted.items():
            write_whole(path, import_module(f"hmc_conformance.render.{kind}").render(report))
    finally:  # a full disk must not lose the verdict
        _print(report, beside_a_file=STDOUT in accepted.values())
    sys.exit(report.exit_code)


def complain(cause: object) -> None:
    click.echo(log_safe(f"error: {visible(str(cause))}"), err=True)


def refuse_unwritable(path: PathName, inputs: Iterable[PathName] = ()) -> None:
    """Raise InputError now if `write_whole` would fail later, or would replace an input."""
    if path == STDOUT:
        return
    try:
        target = Path(os.path.realpath(path))
        if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
            raise InputError(f"cannot write {path}: it is a folder")
        if _is_stream(path):
            return
        # Any Python file may be one that the adapter imports.
        if (target.suffix == ".py" and target.exists()) or any(_same(path, i) for i in inputs):
            raise InputError(f"cannot write {path}: it would overwrite an input")
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"cannot write {path}: it is read-only")
        (probe := _beside(target)).touch()
        probe.unlink()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def write_whole(path: PathName, content: str) -> None:
    """Readers see the old file or the whole new one, never a part."""
    data = content.encode()
    try:
        if path == STDOUT:
            click.echo(data, nl=False)
        elif _is_stream(path):
            Path(path).write_bytes(data)
        else:
            _replace(Path(os.path.realpath(path)), data)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _error_report(name: str, error: InputError | SamplerError) -> "Report":
    from hmc_conformance.engine.verdicts import error_report
    from hmc_conformance.settings import Settings

    return error_report(name, Settings.of(), error)


def _replace(target: Path, data: bytes) -> None:
    draft = _beside(target)
    try:
        draft.write_bytes(data)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _print(report: "Report", beside_a_file: bool) -> None:
    from hmc_conformance.render import terminal

    error = report.error
    nothing_checked = not any(check.status in ("pass", "fail") for check in report.checks)
    if error and not error.detail and nothing_checked:
        complain(error.cause + (f" (problem: {error.problem})" if error.problem else ""))
        return
    stream = sys.stderr if beside_a_file else sys.stdout
    try:
        terminal.show(report, stream)
    except BrokenPipeError:  # `| head` must not change the exit code, now or in the last flush
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _is_stream(path: PathName) -> bool:
    """A pipe or a device is written to, and never replaced."""
    return os.path.exists(path) and not os.path.isfile(path)


def _same(one: PathName, other: PathName) -> bool:
    if os.path.exists(one) and os.path.exists(other):
        return os.path.samefile(one, other)
    return os.path.realpath(one) == os.path.realpath(other)


def _beside(target: Path) -> Path:
    return target.with_name(f".{uuid.uuid4().hex}.tmp")
