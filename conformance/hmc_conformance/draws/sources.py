"""From whatever the user hands over to tables. A file is known by its first bytes, not its name."""

import csv
import io
import os
from pathlib import Path
from typing import Any

import numpy as np

from hmc_conformance.draws import arrays
from hmc_conformance.draws.table import Table
from hmc_conformance.draws.text import read_text
from hmc_conformance.errors import InputError


def list_sources(draws: Any) -> list[tuple[str, Any]]:
    """Each file or array, with its name. A list of rows is one array."""
    several = isinstance(draws, list | tuple) and any(map(_is_chain, draws[:1]))
    sources = list(draws) if several else [draws]
    seen: set[str] = set()
    for path in filter(_is_path, sources):
        if (real := os.path.realpath(path)) in seen:  # its evidence would count twice
            raise InputError(f"{path} is given twice")
        seen.add(real)
    unnamed = "chain {}" if several else "the array"
    return [
        (os.fspath(source) if _is_path(source) else unnamed.format(number), source)
        for number, source in enumerate(sources, 1)
    ]


def read_table(source: Any, dimension: int) -> Table:
    if _is_path(source):
        return _read_file(Path(source), dimension)
    if hasattr(source, "iloc"):
        return arrays.from_frame(source.to_frame() if source.ndim == 1 else source)
    if hasattr(source, "dims") or hasattr(source, "groups"):
        return arrays.from_groups(source)
    return arrays.from_array(source)


def _read_file(path: Path, dimension: int) -> Table:
    try:
        with path.open("rb") as file:
            if file.peek().startswith(b"\x93NUMPY"):
                return arrays.read_npy(path)
            if file.peek().startswith(b"\x89HDF"):
                return arrays.read_netcdf(path)
            with io.TextIOWrapper(file, "utf-8-sig", errors="replace") as text:
                return read_text(text, dimension)
    except OSError as error:
        raise InputError(error.strerror) from None
    except csv.Error as error:
        raise InputError(f"it is not a table: {error}") from None


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _is_chain(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return any(np.iterable(row) for row in item[:1])
    return _is_path(item) or hasattr(item, "groups") or getattr(item, "ndim", 0) > 1
