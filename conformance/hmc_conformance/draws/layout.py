"""How a text table is laid out, judged from its first lines: delimiter, header, decimal mark."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hmc_conformance.errors import InputError

_NUMBER = re.compile(r"[-+−]?((\d[\d.,]*|[.,]\d+)([edED][-+−]?\d+)?|(?i:nan|inf))")
_INTEGER = re.compile(r"[-+−]?\d+")
_SPACED = re.compile(r'[\d"] +[-+−.\d"]')
# A spreadsheet quotes a comment that has a comma, and writes a failed cell as #N/A or #NUM!.
_COMMENT = re.compile(r'\s*"?#(?!N/A|[A-Z/0]+[!?])')


class Layout(NamedTuple):
    delimiter: str
    # The data begin at this line, counting from 0.
    first_line: int
    width: int
    # This is the header as it is written, and `names` has its name for each column.
    header: str
    names: list[str] | None
    # These columns hold text.
    labels: set[int]
    decimal_comma: bool


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_comment(line: str) -> bool:
    return _COMMENT.match(line) is not None


def split(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """The cells of each line, without empty ones at the end. A comment has none."""
    dialect = csv.reader([], delimiter=delimiter, skipinitialspace=True).dialect
    for line in lines:
        if is_comment(line):
            line = ""
        elif delimiter == " ":
            line = " ".join(line.split())
        # Each line is parsed by itself, so that a stray quote cannot swallow what follows.
        cells = list(map(str.strip, next(csv.reader([line], dialect))))
        while cells and not cells[-1]:
            cells.pop()
        yield cells


def find_layout(lines: list[str], dimension: int) -> Layout:
    delimiter = _delimiter(lines, dimension)
    rows = list(split(lines, delimiter))
    widths = Counter(len(row) for row in rows if any(map(is_number, row)))
    if not widths:
        raise InputError("it does not start with rows of numbers" if lines else "it is empty")
    width = max(widths, key=lambda width: (widths[width], width))
    first = next((i for i, row in enumerate(rows) if _is_data(row, width)), len(rows))
    data = [row for row in rows[first:] if len(row) == width]
    columns = list(zip(*data, strict=True))
    labels = {j for j, cells in enumerate(columns) if not any(map(is_number, cells))}
    numbers = "".join(cell for row in data for cell in row if is_number(cell))
    header, names = _header(lines[:first], delimiter, width)
    decimal_comma = numbers.count(",") > numbers.count(".")
    return Layout(delimiter, first, width, header, names, labels, decimal_comma)


def _delimiter(lines: list[str], dimension: int) -> str:
    """What most lines are split by. A comma comes late, since it may be a decimal mark."""

    def vote(line: str) -> str:
        bare = re.sub(r'"[^"]*"', '""', line.strip())
        if dimension == 1 and re.fullmatch(r"[-−]?\d+,\d+([eE][-+]?\d+)?", bare):
            return ";"
        if marks := [mark for mark in ";|" if mark in bare]:
            return marks[0]
        if re.search(r"[^,\s] *\t", bare):
            return "\t" if not _SPACED.search(bare) else " "
        return "," if "," in bare and not _SPACED.search(bare) else " "

    filled = (line for line in lines if re.search(r"\d", line) and not is_comment(line))
    votes = Counter(map(vote, filled))
    return max(votes, key=votes.__getitem__, default=",")


def _is_data(row: list[str], width: int) -> bool:
    """Titles and headers come before the first such row."""
    numbers = list(filter(is_number, row))
    if len(numbers) == len(row) > 0 and not all(map(_INTEGER.fullmatch, row)):
        return True
    if len(row) != width:
        return False
    if not all(map(_INTEGER.fullmatch, numbers)):
        return True
    # pandas names columns 0, 1, 2. If that row was a state after all, one transition is lost.
    numbered = any(row == [str(start + i) for i in range(width)] for start in (0, 1))
    return len(numbers) == width and not numbered


def _header(lines: list[str], delimiter: str, width: int) -> tuple[str, list[str] | None]:
    """The last line above the data that fits, and the name that it gives each column."""
    for line, row in reversed(list(zip(lines, split(lines, delimiter), strict=True))):
        named = list(filter(None, row))
        # A row that repeats a word holds units, and not names.
        if row and len(row) in (width, width - 1) and len(set(named)) == len(named):
            missing = [""] * (width - len(row))
            last_is_empty = delimiter != " " and line.rstrip('"\n').endswith(delimiter)
            # R leaves out the name of its first column.
            return line.strip(), row + missing if last_is_empty else missing + row
    # NumPy writes its header as a comment.
    comment = [line.lstrip("# ") for line in lines[-1:]]
    for row in (*split(comment, delimiter), *split(comment, ",")):
        if len(row) == width:
            return "", row
    return "", None
