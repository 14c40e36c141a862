"""Writing a file: whole or not at all, and never over something that would be lost."""

import json
import os
import re
import shutil
import stat
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import click

from hmc_conformance.errors import InputError

PathName = str | os.PathLike[str]
STDOUT = "-"
# This is the file descriptor of standard output.
_OUTPUT = 1
# This is that of standard error.
_ERROR = 2

# A file with more bytes than this is not taken for a report.
_LARGEST_REPORT = 2**24
_VERDICTS = "conforms|invalid|differs|inconclusive|error"
# The `trajectory` command writes one of these statuses.
_STATUSES = "certified|not-certified|diverged|undefined|error"
_MARKUP = re.compile(
    r'<\?xml [^>]*>\s*<testsuites [^>]*name="hmc-conformance"'
    rf"|<!doctype html>\s*<html[^>]*>\s*<head>(\s*<meta [^>]*>)*\s*<title>({_VERDICTS}): "
)


def refuse_unwritable(path: PathName, inputs: Iterable[PathName] = ()) -> None:
    """Raise InputError now if a report could not be written there, or would cost a file."""
    if _descriptor(path):
        return
    try:
        target = Path(os.path.realpath(path))
        if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
            raise InputError(f"cannot write {path}: it is a folder")
        if _is_stream(path):
            return
        if any(same_file(path, other) for other in inputs):
            raise InputError(f"cannot write {path}: it would overwrite an input")
        # Any other error, such as a name that is too long, would stop the report too.
        with suppress(FileNotFoundError):
            if target.stat().st_size and not holds_report(path):
                raise InputError(f"cannot write {path}: it exists, and is not an earlier report")
            if not os.access(target, os.W_OK):
                raise InputError(f"cannot write {path}: it is read-only")
        probe = _beside(target)
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def holds_report(path: PathName) -> bool:
    """Whether it is a file that --json, --junit or --html wrote."""
    if _descriptor(path) or not os.path.isfile(path) or os.path.getsize(path) > _LARGEST_REPORT:
        return False
    try:
        text = Path(path).read_text("utf-8-sig")
        if _MARKUP.match(text):
            return True
        fields = json.loads(text)
    except ValueError, RecursionError:
        return False
    match fields:
        case {"format_version": int(), "verdict": str(verdict)}:
            return verdict in _VERDICTS.split("|")
        case {"format_version": int(), "status": str(status), "message": str()}:
            return status in _STATUSES.split("|")
    return False


def write_whole(path: PathName, content: str) -> None:
    """Readers see the old file or the whole new one, never a part."""
    data = content.encode()
    try:
        if descriptor := _descriptor(path):
            click.echo(data, nl=False, err=descriptor == _ERROR)
        elif _is_stream(path):
            Path(path).write_bytes(data)
        else:
            _replace(Path(os.path.realpath(path)), data)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def is_stdout(path: PathName) -> bool:
    return _descriptor(path) == _OUTPUT


def same_file(one: PathName, other: PathName) -> bool:
    if is_stdout(one) and is_stdout(other):
        return True
    if os.path.exists(one) and os.path.exists(other):
        return os.path.samefile(one, other)
    return os.path.realpath(one) == os.path.realpath(other)


def _descriptor(path: PathName) -> int | None:
    """That of standard output or error, if the path is where it goes, as /dev/stdout is.

    To open such a file again, or to replace it, would lose the rest of what is printed to it.
    """
    if path == STDOUT:
        return _OUTPUT
    for descriptor in (_OUTPUT, _ERROR):
        with suppress(OSError):
            status = os.fstat(descriptor)
            # A terminal or /dev/null has nothing to lose, and may be both streams by chance.
            if os.path.samestat(os.stat(path), status) and not stat.S_ISCHR(status.st_mode):
                return descriptor
    return None


def _replace(target: Path, data: bytes) -> None:
    draft = _beside(target)
    try:
        draft.write_bytes(data)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _is_stream(path: PathName) -> bool:
    """A pipe or a device is written to, and never replaced."""
    return os.path.exists(path) and not os.path.isfile(path)


def _beside(target: Path) -> Path:
    return target.with_name(f".{uuid.uuid4().hex}.tmp")
