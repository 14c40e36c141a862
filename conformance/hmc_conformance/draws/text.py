"""Text tables, read a block at a time. Every row keeps its line number, for error messages."""

import math
from collections.abc import Iterator
from itertools import chain, islice
from typing import TextIO

import numpy as np

from hmc_conformance.draws.layout import Layout, find_layout, is_comment, is_number, split
from hmc_conformance.draws.table import Table, shown
from hmc_conformance.errors import InputError
from hmc_reference.arithmetic import Floats

MAX_LINE = 2**22
_HEAD = 200  # lines, not counting comments, that decide the layout
_BLOCK = 2**16  # cells

# Fortran writes its exponent with a D. Under a decimal comma, a point may group thousands.
_SPELLINGS = {"−": "-", "D": "e", "d": "e", "_": "?"}
_POINT = str.maketrans(_SPELLINGS)
_COMMA = str.maketrans(_SPELLINGS | {",": ".", ".": "?"})


def read_text(file: TextIO, dimension: int) -> Table:
    comments: list[str] = []
    lines = _lines(file, comments)
    head: list[str] = []
    while len(head) < _HEAD + len(comments) and (line := next(lines, "")):
        head.append(line)
    layout = find_layout(head, dimension)
    table = Table(np.empty((0, layout.width)), layout.names, comments=comments)
    rows = _rows(chain(head, lines), layout)
    codes: dict[int, dict[str, int]] = {column: {} for column in layout.labels}
    values, numbers = [table.values], [np.empty(0, dtype=np.int64)]
    while block := list(islice(rows, 1 + _BLOCK // layout.width)):
        values.append(_convert(block, layout, table, codes))
        numbers.append(np.array([number for number, _ in block]))
    table.values, table.lines = np.concatenate(values), np.concatenate(numbers)
    return table


def _lines(file: TextIO, comments: list[str]) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
        if "\0" in line:
            raise InputError(
                f"line {number} is not UTF-8 text: save the draws as CSV in UTF-8, .npy or netCDF"
            )
        if len(line) == MAX_LINE:
            raise InputError(
                f"line {number} has over {MAX_LINE} characters, where a row should be one draw"
            )
        if is_comment(line):
            comments.append(line.lstrip('"# \t').rstrip('",; \t\n'))
        yield line


def _rows(lines: Iterator[str], layout: Layout) -> Iterator[tuple[int, list[str]]]:
    body = islice(lines, layout.first_line, None)
    for number, cells in enumerate(split(body, layout.delimiter), layout.first_line + 1):
        if not cells or cells == layout.header:  # files joined end to end repeat it
            continue
        if len(cells) != layout.width:
            raise InputError(
                f"line {number} is filled up to column {len(cells)}, "
                f"but most rows have {layout.width} columns"
            )
        yield number, cells


def _convert(
    block: list[tuple[int, list[str]]],
    layout: Layout,
    table: Table,
    codes: dict[int, dict[str, int]],
) -> Floats:
    """The block's numbers. Adds to the table's flaws, and to the codes of the labels."""
    values = np.empty((len(block), layout.width))
    spelling = _COMMA if layout.decimal_comma else _POINT
    for column, cells in enumerate(zip(*(cells for _, cells in block), strict=True)):
        numbers = _numbers("\n".join(cells).translate(spelling).split("\n"))
        if column not in table.flaws and len(bad := np.flatnonzero(~np.isfinite(numbers))):
            line, cell = block[bad[0]][0], cells[bad[0]]
            table.flaws[column] = f"line {line}, {table.title(column)}: {_fault(cell, layout)}"
        if (known := codes.get(column)) is not None:
            numbers = np.array([known.setdefault(cell, len(known)) for cell in cells], dtype=float)
        values[:, column] = numbers
    return values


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
