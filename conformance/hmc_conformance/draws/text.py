"""Text tables, read a block at a time. Every row keeps its line number, for error messages."""

import math
from collections.abc import Iterator
from itertools import chain, islice
from typing import TextIO

import numpy as np

from hmc_conformance.draws.gaps import HEADER
from hmc_conformance.draws.layout import Layout, find_layout, is_comment, is_number, split
from hmc_conformance.draws.table import Table, shown
from hmc_conformance.errors import InputError
from hmc_reference.arithmetic import Floats

# A line must have fewer characters than this.
MAX_LINE = 2**22
# This many lines, not counting comments, decide the layout.
_HEAD_LINES = 200
# The file is read about this many cells at a time.
_BLOCK_CELLS = 2**16

# Fortran writes its exponent with a D. Under a decimal comma, a point may group thousands.
_SPELLINGS = {"−": "-", "D": "e", "d": "e", "_": "?"}
_POINT = str.maketrans(_SPELLINGS)
_COMMA = str.maketrans(_SPELLINGS | {",": ".", ".": "?"})


def read_text(file: TextIO, dimension: int) -> Table:
    asides: dict[int, str] = {}
    lines = _lines(file, asides)
    head: list[str] = []
    while len(head) < _HEAD_LINES + len(asides) and (line := next(lines, "")):
        head.append(line)
    layout = find_layout(head, dimension)
    table = Table(np.empty((0, layout.width)), layout.names, labels=layout.labels, asides=asides)
    rows = _rows(islice(enumerate(chain(head, lines), 1), layout.first_line, None), layout, asides)
    codes: dict[int, dict[str, int]] = {column: {} for column in layout.labels}
    values = [table.values]
    numbers = [np.empty(0, dtype=np.int64)]
    while block := dict(islice(rows, 1 + _BLOCK_CELLS // layout.width)):
        part, kept = _at_once(block, layout) or _by_cell(block, layout, table, codes)
        values.append(part)
        numbers.append(np.array(kept, dtype=np.int64))
    table.values = np.concatenate(values)
    table.lines = np.concatenate(numbers)
    return table


def _rows(
    lines: Iterator[tuple[int, str]], layout: Layout, asides: dict[int, str]
) -> Iterator[tuple[int, str]]:
    for number, line in lines:
        text = line.strip()
        if text and number not in asides:
            # Files that were joined end to end repeat the header.
            if text == layout.header:
                asides[number] = HEADER
            else:
                yield number, line


def _lines(file: TextIO, comments: dict[int, str]) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
        if "\0" in line:
            raise InputError(
                f"line {number} is not UTF-8 text: "
                "save the draws as CSV in UTF-8, .npy, .npz or netCDF"
            )
        if len(line) == MAX_LINE:
            raise InputError(
                f"line {number} has over {MAX_LINE} characters, where a row should be one draw"
            )
        if is_comment(line):
            comments[number] = line.lstrip('"# \t').rstrip('",; \t\n')
        yield line


def _at_once(block: dict[int, str], layout: Layout) -> tuple[Floats, list[int]] | None:
    """The numbers and their lines, if the block holds nothing but rows of finite numbers."""
    if layout.labels or (layout.decimal_comma and layout.delimiter == ","):
        return None
    lines = _respelt("".join(block.values()), layout).removesuffix("\n").split("\n")
    delimiter = layout.delimiter.strip(" ") or None
    try:
        values = np.loadtxt(lines, delimiter=delimiter, quotechar='"', comments=None, ndmin=2)
    except ValueError:
        return None
    clean = values.shape == (len(block), layout.width) and np.isfinite(values).all()
    return (values, list(block)) if clean else None


def _by_cell(
    block: dict[int, str], layout: Layout, table: Table, codes: dict[int, dict[str, int]]
) -> tuple[Floats, list[int]]:
    """The same for any block. Adds to the table's flaws, and to the codes of the labels."""
    numbered = zip(block, split(block.values(), layout.delimiter), strict=True)
    rows = {line: cells for line, cells in numbered if cells}
    for line, row in rows.items():
        if len(row) != layout.width:
            raise InputError(
                f"line {line} is filled up to column {len(row)}, "
                f"but most rows have {layout.width} columns"
            )
    values = np.empty((len(rows), layout.width))
    lines = list(rows)
    for column, cells in enumerate(zip(*rows.values(), strict=True)):
        numbers = _numbers(_respelt("\n".join(cells), layout).split("\n"))
        bad = np.flatnonzero(~np.isfinite(numbers))
        if column not in table.flaws and len(bad):
            fault = _fault(cells[bad[0]], layout)
            table.flaws[column] = f"line {lines[bad[0]]}, {table.title(column)}: {fault}"
        if column in codes:
            known = codes[column]
            numbers = np.array([known.setdefault(cell, len(known)) for cell in cells], dtype=float)
        values[:, column] = numbers
    return values, lines


def _respelt(text: str, layout: Layout) -> str:
    return text.translate(_COMMA if layout.decimal_comma else _POINT)


def _numbers(cells: list[str]) -> Floats:
    try:
        return np.array(cells, dtype=float)
    except ValueError:
        return np.array([_number(cell) for cell in cells])


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan


def _fault(cell: str, layout: Layout) -> str:
    if not cell:
        return "the cell is empty"
    mark, stray = ("comma", ".") if layout.decimal_comma else ("point", ",")
    if is_number(cell) and stray in cell:
        return f"{shown(cell)} is ambiguous, since the other numbers have a decimal {mark}"
    return f"{shown(cell)} is not a finite number"
