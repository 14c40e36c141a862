"""From whatever the user hands over to tables. A file is known by its first bytes, not its name."""

import bz2
import csv
import gzip
import io
import lzma
import os
import tempfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hmc_conformance.draws import arrays
from hmc_conformance.draws.named import from_named
from hmc_conformance.draws.table import Table
from hmc_conformance.draws.text import read_text
from hmc_conformance.errors import InputError

# A file may unpack to at most this many bytes, since a small one can unpack to any size.
MAX_UNPACKED = 2**29
_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


def list_sources(draws: Any) -> list[tuple[str, Any]]:
    """Each file or array, with its name. A list of rows is one array."""
    several = isinstance(draws, list | tuple) and any(map(_is_chain, draws[:1]))
    sources = list(draws) if several else [draws]
    seen: set[str] = set()
    for path in filter(_is_path, sources):
        real = os.path.realpath(path)
        # The evidence of a repeated file would count twice.
        if real in seen:
            raise InputError(f"{path} is given twice")
        seen.add(real)
    unnamed = "chain {}" if several else "the array"
    return [
        (os.fspath(source) if _is_path(source) else unnamed.format(number), source)
        for number, source in enumerate(sources, 1)
    ]


def read_table(source: Any, dimension: int, wanted: Sequence[str] | None) -> Table:
    if _is_path(source):
        try:
            with _unpacked(Path(source)) as (path, file):
                return _read_file(path, file, dimension, wanted)
        except OSError as error:
            raise InputError(error.strerror) from None
        except csv.Error as error:
            raise InputError(f"it is not a table: {error}") from None
    if hasattr(source, "iloc"):
        return arrays.from_frame(source.to_frame() if source.ndim == 1 else source)
    if hasattr(source, "dims") or hasattr(source, "groups"):
        return arrays.from_groups(source)
    if isinstance(source, Mapping):
        return from_named(source, dimension, wanted)
    return arrays.from_array(source)


@contextmanager
def _unpacked(path: Path) -> Iterator[tuple[Path, io.BufferedReader]]:
    """The open file, or if it is compressed, a temporary one that holds its contents."""
    with path.open("rb") as file:
        fitting = (opener for mark, opener in _OPENERS.items() if file.peek().startswith(mark))
        opener = next(fitting, None)
        if opener is None:
            yield path, file
            return
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            path = Path(folder, "draws")
            with opener(file) as packed, path.open("wb") as copy:
                try:
                    while copy.write(packed.read(2**20)):
                        _refuse_too_large(copy.tell())
                except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                    raise InputError(f"it cannot be unpacked: {error}") from None
            with path.open("rb") as unpacked:
                yield path, unpacked


def _read_file(
    path: Path, file: io.BufferedReader, dimension: int, wanted: Sequence[str] | None
) -> Table:
    if file.peek().startswith(b"\x93NUMPY"):
        return arrays.read_npy(path)
    if file.peek().startswith(b"\x89HDF"):
        return arrays.read_netcdf(path)
    if file.peek().startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return from_named(_read_npz(file), dimension, wanted)
    with io.TextIOWrapper(file, "utf-8-sig", errors="replace") as text:
        return read_text(text, dimension)


def _read_npz(file: io.BufferedReader) -> dict[str, Any]:
    try:
        with np.load(file, allow_pickle=False) as archive:
            members = archive.zip.infolist()
            _refuse_too_large(sum(member.file_size for member in members))
            if not all(member.filename.endswith(".npy") for member in members):
                raise InputError(
                    "it is a zip archive but no .npz file: unpack it, or save it as CSV"
                )
            return dict(archive)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"it is not a readable .npz file of numbers: {error}") from None


def _refuse_too_large(size: int) -> None:
    if size > MAX_UNPACKED:
        raise InputError(f"it unpacks to over {MAX_UNPACKED >> 20} MiB: give the unpacked file")


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _is_chain(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return any(np.iterable(row) for row in item[:1])
    return (
        _is_path(item)
        or isinstance(item, Mapping)
        or hasattr(item, "groups")
        or getattr(item, "ndim", 0) > 1
    )
